"""Tell when a machine with no hidden units has converged, and take a small one the rest of the way exactly.

Its likelihood has one peak, where the model's moments equal the data's. So what is left of the gradient, measured
in the standard errors of the data's own moments, says whether more training could matter.
"""

from dataclasses import dataclass

import numpy as np

from bm_quantum.kernels.network import Network
from bm_quantum.learning import defaults
from bm_quantum.model.ridge import Ridge
from bm_quantum.samplers.exact import require_exact_method


@dataclass(frozen=True)
class ConvergenceState:
    """The moments gathered since the last review, and its verdict.

    Attributes:
        data_sum, model_sum: Of both phases' moments over the last `count` updates, added to in place.
        misfit: At the last review, the root mean square of the penalised gradient, in standard errors.
    """

    data_sum: np.ndarray
    model_sum: np.ndarray
    count: int = 0
    misfit: float | None = None

    @property
    def has_converged(self) -> bool:
        return self.misfit is not None and self.misfit <= defaults.MISFIT_OF_CONVERGENCE


@dataclass(frozen=True)
class Convergence:
    """The test of convergence.

    Attributes:
        observations: How many the data's moments rest on.
    """

    num_parameters: int
    observations: float
    l1: float
    ridge: Ridge

    def init(self, misfit: float | None = None) -> ConvergenceState:
        return ConvergenceState(np.zeros(self.num_parameters), np.zeros(self.num_parameters), 0, misfit)

    def update(self, state: ConvergenceState, data_moments: np.ndarray, model_moments: np.ndarray) -> ConvergenceState:
        data_sum = np.add(state.data_sum, data_moments, out=state.data_sum)
        model_sum = np.add(state.model_sum, model_moments, out=state.model_sum)
        return ConvergenceState(data_sum, model_sum, state.count + 1, state.misfit)

    def reviewed(
        self, state: ConvergenceState, network: Network, pseudo_moments: np.ndarray, l2: float
    ) -> ConvergenceState:
        """Judge the moments that have been gathered, and start gathering afresh."""
        if not state.count:
            return state
        data_moments = state.data_sum / state.count
        slopes = data_moments + pseudo_moments - state.model_sum / state.count
        link_slopes = slopes[network.num_units :] - l2 * self.ridge.slopes(network.weights)
        # At a weight of zero, the L1 penalty balances any slope up to its own size.
        l1_pull = np.where(
            network.weights == 0, link_slopes.clip(-self.l1, self.l1), self.l1 * np.sign(network.weights)
        )
        slopes[network.num_units :] = link_slopes - l1_pull
        variances = (np.abs(data_moments * (1 - data_moments)) + 1 / self.observations) / self.observations
        return self.init(float(np.sqrt(np.mean(slopes**2 / variances))))


def exact_optimum(
    network: Network, target_moments: np.ndarray, l1: float, l2: float, ridge: Ridge
) -> tuple[Network, np.ndarray]:
    """Maximise the penalised likelihood by L-BFGS on exact moments, starting from `network`. Also return its moments.

    Each parameter is written as a difference of two that are never negative, which makes the L1 penalty smooth.
    """
    from scipy.optimize import minimize  # slow to import, and most runs never need it

    is_weight = np.arange(len(network.parameters)) >= network.num_units

    def loss_and_gradient(halves: np.ndarray) -> tuple[float, np.ndarray]:
        positive, negative = np.split(halves, 2)
        parameters = positive - negative
        log_z, moments = require_exact_method(Network(network.topology, parameters)).log_partition_and_moments()
        weights = parameters[is_weight]
        penalty = l1 * ((positive + negative) * is_weight).sum() + l2 * ridge.value(weights)
        loss = log_z - (parameters * target_moments).sum() + penalty
        slopes = moments - target_moments
        slopes[is_weight] += l2 * ridge.slopes(weights)
        return loss, np.concatenate([l1 * is_weight + slopes, l1 * is_weight - slopes])

    start = np.concatenate([network.parameters, -network.parameters]).clip(min=0)
    options = {"ftol": 0, "gtol": defaults.EXACT_GRADIENT_TOLERANCE, "maxfun": defaults.MOST_EXACT_EVALUATIONS}
    bounds = [(0, defaults.LARGEST_EXACT_PARAMETER)] * len(start)
    found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    positive, negative = np.split(found.x, 2)
    optimum = Network(network.topology, positive - negative)
    return optimum, require_exact_method(optimum).log_partition_and_moments()[1]
