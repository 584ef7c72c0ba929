"""The shape of the L2 penalty: Σw²/2 for two-valued columns, and its like for categorical ones.

A category's weights are differences from its reference value, so Σw² would pull every value towards that one. Here
the penalty is a Gaussian prior on how any two values differ in their effect, whichever is the reference. For unordered
values every such difference has the variance of a plain weight. For numbers and bins that is so on average, and
neighbours differ less. Call that prior's precision Q.

Two columns may also all but fix each other, as a region and its towns' sizes do, among many that are hardly related.
So each pair's w·Qw goes through a pseudo-Huber function, which is convex and eases off for a strong pair.
"""

import numpy as np

from bm_quantum.kernels.ridge import mix_within_groups
from bm_quantum.model.coding import Variable
from bm_quantum.model.machine import BoltzmannMachine

# The typical weight of a pair, past which its penalty grows as its norm and not as the square: a weak association.
_KNEE = 0.25


class Ridge:
    """The penalty on one machine's weights, before it is multiplied by `l2`.

    Attributes:
        is_plain: It is Σw²/2: there are no categories or, as on a device's own graph, only some of their values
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
        self._pair_of = topology.pair_of_link
        self._pair_sizes = np.bincount(self._pair_of)

    def slopes(self, weights: np.ndarray) -> np.ndarray:
        """The penalty's gradient."""
        if self.is_plain:
            return weights
        mixed = self._mixed(weights)
        return mixed / self._easing(weights, mixed)[self._pair_of]

    def value(self, weights: np.ndarray) -> float:
        if self.is_plain:
            return float(np.square(weights).sum() / 2)
        easing = self._easing(weights, self._mixed(weights))
        return float(_KNEE**2 * (self._pair_sizes * (easing - 1)).sum())

    def _mixed(self, weights: np.ndarray) -> np.ndarray:
        """Qw."""
        for ends, order in zip((self._topology.first, self._topology.second), self._orders, strict=True):
            weights = mix_within_groups(weights, order, ends, self._topology.spans, self._row_starts, self._entries)
        return weights

    def _easing(self, weights: np.ndarray, mixed: np.ndarray) -> np.ndarray:
        """For each pair of variables, what the pull of the plain Gaussian prior is divided by."""
        mean_squares = np.bincount(self._pair_of, weights * mixed) / self._pair_sizes
        return np.sqrt(1 + mean_squares / _KNEE**2)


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
