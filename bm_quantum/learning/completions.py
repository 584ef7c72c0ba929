"""Quick draws of the gaps in many rows at once, for sums over all of them."""

import numpy as np

from bm_quantum.kernels import gibbs
from bm_quantum.kernels.network import Network
from bm_quantum.learning import defaults
from bm_quantum.learning.rows import Rows
from bm_quantum.samplers.bridge import copies_of_rows

# Twice what training gives a row's chain, which has later visits in which to catch up.
_SWEEPS = 2 * defaults.SWEEPS_TO_SETTLE_A_ROW


def resampled(rows: Rows, count: int, rng: np.random.Generator) -> np.ndarray:
    """That many rows, among which each of `rows` has its share as nearly as can be."""
    return rows.values[rows.fair_picks(count, rng)]


def completed(network: Network, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Packed states that have the rows' known values, and a draw of the others."""
    states, free, _ = copies_of_rows(values, 1, rng)
    gibbs.sweep(network, states, rng, _SWEEPS, warm_up=_SWEEPS // 2, free=free)
    return states
