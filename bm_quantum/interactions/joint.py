"""Error covariances from the information of all the parameters together."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
from scipy.sparse import csr_array

from bm_quantum.inference.columns import Columns
from bm_quantum.interactions.curvature import Curvature, LocalErrors, precision_in_force
from bm_quantum.interactions.information import Covariance
from bm_quantum.interactions.shrinkage import Prior
from bm_quantum.kernels.network import Network

# The distance from the optimum is itself measured with noise, and counts only where it is clear of that.
_MARGIN_IN_STANDARD_ERRORS = 3
# In standard errors. Over a shorter way than this, the information hardly changes.
_WAY_WORTH_ANOTHER_LOOK = 0.1
# With fewer, a count is uncertain by half of itself or more.
_FEWEST_CASES_DRAWN = 4


class JointErrors:
    """The covariance of a fit's errors.

    Args:
        root: From `penalty_root`.
        covariances: Gives a network's free and clamped covariances, whose difference is its information.
        repeats: How many more calls of it the work allows.

    Attributes:
        precision: As in `Curvature`.
        distance: The root mean square distance from the optimum, in standard errors. The errors include it.

    Raises:
        LinAlgError: If the penalised likelihood has no peak here.
    """

    def __init__(
        self,
        network: Network,
        root: csr_array,
        covariances: Callable[[Network], tuple[Covariance, Covariance]],
        observations: float,
        *,
        repeats: int,
    ) -> None:
        self._network, self._root, self._observations = network, root, observations
        self._is_weight = np.arange(len(network.parameters)) >= network.num_units
        free, clamped = covariances(network)
        means = clamped.total[: network.num_units] / observations
        self.precision = precision_in_force(network, clamped.total - free.total, means, root)
        self._invert(free, clamped)
        self.distance, self._step_left = self._way_to_the_optimum(free, clamped)

        # Weaker weights make more varied rows, so a shrunken model has more information than the true one. What
        # relates the two is the information between them.
        halfway = np.zeros(len(network.parameters))
        for _ in range(repeats):
            before, halfway = halfway, self._curvature.shrinkage(self._true_weights[0]) / 2
            if self._in_standard_errors(halfway - before) < _WAY_WORTH_ANOTHER_LOOK:
                break
            with suppress(np.linalg.LinAlgError):
                self._invert(*covariances(Network(network.topology, network.parameters + halfway)))

    def by_column(self, columns: Columns) -> Iterator[LocalErrors]:
        """For each column, the errors of `columns.parameters_at` it."""
        for column in range(columns.count):
            places = columns.parameters_at(column)
            errors = self._curvature.errors_at(places, *self._true_weights)
            unfinished = np.outer(self._step_left[places], self._step_left[places])
            yield errors._replace(spread=errors.spread / (1 + self._inflation) + unfinished)

    def _invert(self, free: Covariance, clamped: Covariance) -> None:
        information = free.matrix - clamped.matrix
        # A pair that the draws all but miss has as much information as the rows have cases of it.
        is_missed = free.total / self._observations < _FEWEST_CASES_DRAWN / free.num_draws
        information[np.diag_indices_from(information)] += is_missed * (clamped.total - free.total).clip(min=0)
        self._curvature = Curvature.of(information, self._is_weight, self.precision, self._root)
        evidence = self._curvature.evidence(self._network.parameters)
        self._true_weights = Prior.fitted_to(evidence).posterior(evidence)
        # The inverse of an estimated matrix is too large on average, to second order by this share.
        excess = sum(self._trace(each) ** 2 / each.num_draws for each in (free, clamped))
        self._inflation = excess / self._curvature.degrees_of_freedom

    def _way_to_the_optimum(self, free: Covariance, clamped: Covariance) -> tuple[float, np.ndarray]:
        """The length and the step of Newton's method, less what the noise in the gradient accounts for."""
        pull = self._root.T @ (self._is_weight * (self._root @ self._network.parameters))
        gradient = clamped.total - free.total - self.precision * pull
        step = self._curvature.inverse @ gradient
        # Noise comes from the draws, from the completions, and from the choice of rows if those are too few.
        rows_per_draw, rows_per_completion = (self._observations / each.num_draws for each in (free, clamped))
        noise = self._trace(free) * (rows_per_draw + rows_per_completion * min(1, rows_per_completion / 4))
        noise += self._trace(clamped) * rows_per_completion / 2
        noise *= (1 + _MARGIN_IN_STANDARD_ERRORS * math.sqrt(2 / len(step))) / len(step)
        measured = self._in_standard_errors(step)
        distance = math.sqrt(max(0.0, measured**2 - noise))
        return distance, step * (distance / measured if distance else 0)

    def _trace(self, covariance: Covariance) -> float:
        """Of its product with the inverse of the penalised information."""
        return float(np.vdot(self._curvature.inverse, covariance.matrix))

    def _in_standard_errors(self, change: np.ndarray) -> float:
        return math.sqrt(np.mean(np.square(change) / self._curvature.inverse.diagonal()))
