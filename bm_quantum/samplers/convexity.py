"""Whether links are so weak that a network has one mode, whatever values its other units are held at.

The mean-field free energy is convex if no eigenvalue of the weights, scaled by the most that their ends can vary,
reaches 1. Held units only shift the biases, and can only lower the eigenvalues. So one test serves a whole table.
"""

import numpy as np
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from bm_quantum.kernels.network import Network

# Nearer to 1 there is still one mode, but how slowly it mixes depends on the biases.
_LARGEST_EIGENVALUE, _TOLERANCE = 0.9, 0.01
_MOST_RESTARTS = 20
# Of a lone unit, and of any direction among units of which at most one is on.
_VARIANCE_OF_A_BIT, _VARIANCE_OF_A_CATEGORY = 0.25, 0.5


def has_one_mode(network: Network, is_free: np.ndarray, is_exclusive: np.ndarray) -> bool:
    """For the units in the mask `is_free`. `is_exclusive` marks those that stand for values of a category."""
    scales = is_free * np.sqrt(np.where(is_exclusive, _VARIANCE_OF_A_CATEGORY, _VARIANCE_OF_A_BIT))

    def shifted_product(vector: np.ndarray) -> np.ndarray:
        # The shift puts the limit at about 2, where a relative tolerance means something.
        return vector + scales * network.topology.pulls(network.weights, scales * vector)

    if network.num_units < 2:
        return True
    matrix = LinearOperator((network.num_units,) * 2, shifted_product, dtype=float)
    try:
        largest = eigsh(matrix, 1, which="LA", tol=_TOLERANCE, maxiter=_MOST_RESTARTS, return_eigenvectors=False, rng=0)
    except ArpackError:
        return False
    return bool(largest[0] - 1 < _LARGEST_EIGENVALUE)
