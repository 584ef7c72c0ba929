"""The shape of the L2 penalty: Σw²/2 for two-valued columns, and its like for categorical ones.

A category's weights are differences from its reference value, so Σw² would pull every value towards that one. Here
the penalty is a Gaussian prior on how any two values differ in their effect, whichever is the reference. For unordered
values every such difference has the variance of a plain weight. For numbers and bins that is so on average, and
neighbours differ less.
"""

import numpy as np

from bm_quantum.kernels.runtime import kernel
from bm_quantum.model.coding import Variable
from bm_quantum.model.machine import BoltzmannMachine


class Ridge:
    """The penalty w·Qw / 2 on one machine's weights.

    Attributes:
        is_plain: Q is the identity: there are no categories or, as on a device's own graph, only some of their values
            are linked.
    """

    def __init__(self, model: BoltzmannMachine) -> None:
        topology = self._topology = model.graph.topology
        self.is_plain = not len(topology.groups)
        if not self.is_plain:
            widths, pairs = np.diff(topology.bounds), topology.of_variables
            self.is_plain = (widths[pairs.first] * widths[pairs.second]).sum() != topology.num_links
        if self.is_plain:
            return
        visible = iter(model.variables)
        is_hidden = model.graph.is_hidden[topology.bounds[:-1]]
        blocks = [_precision(Variable(None) if hidden else next(visible)) for hidden in is_hidden]
        self._entries = np.concatenate([block.ravel() for block in blocks])
        row_lengths = widths[topology.variable_of]
        self._row_starts = np.cumsum(row_lengths) - row_lengths
        # In each order, the links from one unit to a group are side by side.
        self._orders = np.lexsort((topology.first, topology.second)), np.lexsort((topology.second, topology.first))

    def slopes(self, weights: np.ndarray) -> np.ndarray:
        """Qw."""
        if self.is_plain:
            return weights
        for ends, order in zip((self._topology.first, self._topology.second), self._orders, strict=True):
            weights = _mix_within_groups(weights, order, ends, self._topology.spans, self._row_starts, self._entries)
        return weights

    def value(self, weights: np.ndarray) -> float:
        return float((weights * self.slopes(weights)).sum() / 2)


def _precision(variable: Variable) -> np.ndarray:
    """The inverse of the prior covariance of its values' differences from the reference."""
    ranks = np.arange(len(variable.values))
    distances = np.abs(ranks[:, None] - ranks)
    # An ordered column has equal parts of an effect for each value, a random walk, and a straight line.
    parts = [distances > 0, distances, distances**2] if variable.is_ordered else [distances > 0]
    variances = np.mean([part / part[distances > 0].mean() for part in parts], axis=0)
    has_a_unit = ranks != variable.reference
    to_reference = variances[has_a_unit, variable.reference]
    covariances = (to_reference[:, None] + to_reference - variances[np.ix_(has_a_unit, has_a_unit)]) / 2
    return np.linalg.inv(covariances)


@kernel
def _mix_within_groups(
    weights: np.ndarray,
    order: np.ndarray,
    ends: np.ndarray,
    spans: np.ndarray,
    row_starts: np.ndarray,
    entries: np.ndarray,
) -> np.ndarray:
    """Multiply by each variable's precision at one end of the links."""
    result = np.zeros(len(weights))
    for place in range(len(order)):
        unit = np.int64(ends[order[place]])
        first_place = place - (unit - spans[unit, 0])
        for offset in range(spans[unit, 1] - spans[unit, 0]):
            result[order[place]] += entries[row_starts[unit] + offset] * weights[order[first_place + offset]]
    return result
