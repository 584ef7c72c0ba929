"""The penalty in force, written as a plain sum of squares of other coordinates."""

import numpy as np
import scipy.sparse

from bm_quantum.inference.columns import Columns
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.model.ridge import Ridge

# So small a weight is not eased, and its slope is one column of the prior's precision.
_PROBE = 1e-6


def penalty_root(model: BoltzmannMachine, columns: Columns) -> scipy.sparse.csr_array:
    """R, over all the parameters, such that the penalty pulls on the weights w by RᵀRw, as it did at the fit.

    It mixes only the weights of one pair of columns, and is the identity where there are no categories.
    """
    ridge, weights, num_units = Ridge(model), model.network.weights, model.network.num_units
    root = scipy.sparse.eye_array(len(model.network.parameters), format="csr")
    if ridge.is_plain or not len(weights):
        return root
    links = [columns.links(pair) for pair in range(len(columns.first))]
    precisions = [np.empty((len(own), len(own))) for own in links]
    # Pairs do not mix, so one probe serves them all.
    for place in range(max(map(len, links))):
        probed = [pair for pair, own in enumerate(links) if place < len(own)]
        probe = np.zeros(len(weights))
        probe[[links[pair][place] for pair in probed]] = _PROBE
        response = ridge.slopes(probe) / _PROBE
        for pair in probed:
            precisions[pair][place] = response[links[pair]]

    slopes, blocks = ridge.slopes(weights), [root[:num_units, :num_units]]
    for own, precision in zip(links, precisions, strict=True):
        uneased = weights[own] @ precision @ weights[own]
        share = weights[own] @ slopes[own] / uneased if uneased > 0 else 1.0
        variances, axes = np.linalg.eigh(share * precision)
        blocks.append((axes * np.sqrt(variances)) @ axes.T)
    places = np.r_[np.arange(num_units), num_units + np.argsort(np.concatenate(links))]
    return scipy.sparse.csr_array(scipy.sparse.block_diag(blocks))[places][:, places]
