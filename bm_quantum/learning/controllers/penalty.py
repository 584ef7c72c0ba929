"""The weight penalty that tunes itself on rows kept out of training.

At a penalised optimum the training gradient is λw. Scaling w up or down then changes the likelihood of other
rows at the rate w·(m_other − m_training) + λ|w|², which is zero for λ = w·(m_training − m_other) / |w|².
That needs only clamped moments, and no log Z. The numerator is a mean over the other rows, so a few of them leave
it uncertain, and it is never taken to be smaller than they can resolve.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from bm_quantum.kernels.free_energy import FreeEnergy
from bm_quantum.kernels.network import Network
from bm_quantum.learning import defaults
from bm_quantum.learning.objective import Objective
from bm_quantum.learning.phases.base import Batch
from bm_quantum.learning.phases.clamped import ClampedPhase
from bm_quantum.model.graph import Graph
from bm_quantum.model.ridge import Ridge

_SMALL_STEP = 0.05


@dataclass(frozen=True)
class PenaltyState:
    """The L2 penalty now in force.

    Attributes:
        held_out_chains: The state of the clamped phase on the rows that are kept out.
    """

    l2: float
    held_out_chains: np.ndarray
    tunings: int = 0


class PenaltyTuner:
    """Moves the penalty towards the balance.

    Args:
        least: The penalty to begin with, below which it never falls.
        interval: The number of updates between tunings.
        luck: The standard error of a mean over the held-out rows, in standard deviations of one row.
    """

    def __init__(
        self,
        graph: Graph,
        objective: Objective,
        ridge: Ridge,
        held_out: ClampedPhase,
        least: float,
        interval: int,
        luck: float,
    ) -> None:
        self._objective, self._ridge = objective, ridge
        self._held_out, self._least, self.interval, self._luck = held_out, least, interval, luck
        self._free_energy = FreeEnergy.of_rows(graph.topology, graph.is_hidden)

    def init(self, network: Network, rng: np.random.Generator) -> PenaltyState:
        return PenaltyState(self._least, self._held_out.init(network, rng))

    def update(
        self,
        state: PenaltyState,
        network: Network,
        training_moments: np.ndarray,
        centres: np.ndarray,
        rng: np.random.Generator,
    ) -> PenaltyState:
        held_out_moments, batch = self._held_out.step(state.held_out_chains, network, rng, defaults.BLOCKS_TO_TUNE_ON)
        held_out_moments = self._objective.blended(held_out_moments, network, batch, rng)
        # The change of parameters that scales the weights up, about the units' centres.
        growth = np.concatenate([-network.topology.pulls(network.weights, centres), network.weights])
        gap = float((growth * (training_moments - held_out_moments)).sum())
        if self._luck:
            gap = max(gap, defaults.LEAST_GAP_IN_STANDARD_ERRORS * self._luck * self._spread(network, growth, batch))
        balance = gap / max(1e-12, float((network.weights * self._ridge.slopes(network.weights)).sum()))
        l2 = state.l2 + defaults.tuning_gain(state.tunings) * (balance - state.l2)
        return replace(state, l2=min(max(l2, self._least), defaults.MOST_PENALTY), tunings=state.tunings + 1)

    def _spread(self, network: Network, growth: np.ndarray, batch: Batch) -> float:
        """Of each row's part in the gap, which is the slope of its log p along `growth`."""
        grown = Network(network.topology, network.parameters + _SMALL_STEP * growth)
        slopes = (self._free_energy(network, batch.states) - self._free_energy(grown, batch.states)) / _SMALL_STEP
        spread = float(np.sqrt(np.cov(slopes, aweights=batch.weights, ddof=0)))
        generative = self._objective.generative
        return math.hypot(generative * spread, (1 - generative) * min(spread, defaults.SPREAD_OF_A_PREDICTION))
