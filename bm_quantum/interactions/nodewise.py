"""Error covariances column by column, for a machine with too many links to treat together.

A column's own parameters are those of its regression on the others. That regression has less information than the
whole likelihood, so its errors are a little wide, and are the same where couplings are weak.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from bm_quantum.inference.columns import Columns
from bm_quantum.interactions.curvature import Curvature, LocalErrors, precision_in_force
from bm_quantum.interactions.shrinkage import Evidence, Prior
from bm_quantum.kernels import bits
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.moments import MomentCounter
from bm_quantum.kernels.network import Network
from bm_quantum.learning.completions import completed, resampled
from bm_quantum.learning.rows import Rows

# The prior is fitted to an even spread of this many columns, which hold a thousand weights or more.
_COLUMNS_FOR_THE_PRIOR = 48


class NodewiseErrors:
    """The covariance of a fit's errors, from packed `draws` of the model and its `penalty_root`.

    Attributes:
        precision: As in `Curvature`.
    """

    def __init__(
        self, network: Network, root: csr_array, draws: np.ndarray, rows: Rows, rng: np.random.Generator
    ) -> None:
        self._network, self._root, self._observations = network, root, rows.size
        self._draws = bits.unpack(draws).T.copy()
        values = resampled(rows, LANES * len(draws), rng)
        self._known = bits.pack(values >= 0).T.copy()
        count = MomentCounter(network.topology)
        data_moments = count(network, completed(network, values, rng))
        gradient = rows.size * (data_moments - count(network, draws))
        self.precision = precision_in_force(network, gradient, data_moments[: network.num_units], root)

    def by_column(self, columns: Columns) -> Iterator[LocalErrors]:
        """For each column, the errors of `columns.parameters_at` it."""
        some_columns = range(0, columns.count, 1 + columns.count // _COLUMNS_FOR_THE_PRIOR)
        some = [self._curvature(columns, each).evidence(self._parameters(columns, each)) for each in some_columns]
        prior = Prior.fitted_to(Evidence(*map(np.concatenate, zip(*some, strict=True))))
        for column in range(columns.count):
            curvature = self._curvature(columns, column)
            true_weights = prior.posterior(curvature.evidence(self._parameters(columns, column)))
            # The inverse of an estimated matrix is too large on average, by this share.
            inflation = curvature.degrees_of_freedom / self._draws.shape[1]
            errors = curvature.errors_at(np.arange(len(curvature.inverse)), *true_weights)
            yield errors._replace(spread=errors.spread / (1 + inflation))

    def _parameters(self, columns: Columns, column: int) -> np.ndarray:
        return self._network.parameters[columns.parameters_at(column)]

    def _curvature(self, columns: Columns, column: int) -> Curvature:
        """The information is the mean, over the draws, of the statistics' covariance given the other columns."""
        starts, neighbours, _ = self._network.topology.adjacency
        units = range(columns.bounds[column], columns.bounds[column + 1])
        # A unit stands among its own predictors for the constant that its bias multiplies.
        predictors = np.concatenate([np.r_[unit, neighbours[starts[unit] : starts[unit + 1]]] for unit in units])
        is_weight = columns.of_unit[predictors] != column
        owners = np.cumsum(~is_weight) - 1
        features = self._draws[predictors].astype(np.float32)
        features[~is_weight] = 1

        spans = np.split(np.arange(len(predictors)), np.flatnonzero(~is_weight)[1:])
        parameters = self._parameters(columns, column).astype(np.float32)
        log_odds = np.array([parameters[span] @ features[span] for span in spans], np.float64)
        log_norms = np.logaddexp(0, np.logaddexp.reduce(log_odds))
        chances = np.exp(log_odds - log_norms)

        # A value is chosen by a series of coin flips: this one, or a later one or the reference. Each flip adds a sum
        # of squares, which rounding cannot make negative in any direction.
        information = np.zeros((len(predictors),) * 2)
        for value, chance in enumerate(chances):
            later = chances[value + 1 :]
            rest = later.sum(axis=0) + np.exp(-log_norms) + 1e-300
            spread = np.sqrt(chance * rest / (chance + rest))
            scales = np.vstack([np.zeros_like(chances[:value]), spread, -spread * later / rest])
            scores = features * (scales if len(units) == 1 else scales[owners])
            information += scores @ scores.T
        information *= self._observations / self._draws.shape[1]

        # A link is seen only in the rows that have both of its ends.
        seen = np.bitwise_count(self._known[predictors] & self._known[units[0]]).sum(axis=1) / self._draws.shape[1]
        information *= np.sqrt(np.outer(seen, seen))
        places = columns.parameters_at(column)
        return Curvature.of(information, is_weight, self.precision, self._root[places][:, places])
