"""The weight penalty that tunes itself on rows kept out of training.

At a penalised optimum the training gradient is λw. Scaling w up or down then changes the likelihood of other
rows at the rate w·(m_other − m_training) + λ|w|², which is zero for λ = w·(m_training − m_other) / |w|².
That needs only clamped moments, and no log Z.
"""

from dataclasses import dataclass, replace

import numpy as np

from bm_quantum.kernels.network import Network
from bm_quantum.learning import defaults
from bm_quantum.learning.phases.clamped import ClampedPhase


@dataclass(frozen=True)
class PenaltyState:
    """The L2 penalty now in force.

    Attributes:
        held_out_chains: The state of the clamped phase on the rows that are kept out.
    """

    l2: float
    held_out_chains: np.ndarray
    tunings: int = 0


@dataclass(frozen=True)
class PenaltyTuner:
    """Moves the penalty towards the balance.

    Attributes:
        least: The penalty to begin with, below which it never falls.
        interval: The number of updates between tunings.
    """

    held_out: ClampedPhase
    least: float
    interval: int

    def init(self, network: Network, rng: np.random.Generator) -> PenaltyState:
        return PenaltyState(self.least, self.held_out.init(network, rng))

    def update(
        self,
        state: PenaltyState,
        network: Network,
        training_moments: np.ndarray,
        centres: np.ndarray,
        rng: np.random.Generator,
    ) -> PenaltyState:
        held_out_moments, _ = self.held_out.step(state.held_out_chains, network, rng, defaults.BLOCKS_TO_TUNE_ON)
        unit_gaps, link_gaps = np.split(training_moments - held_out_moments, [network.num_units])
        first, second = network.topology.first, network.topology.second
        centred_gaps = link_gaps - centres[first] * unit_gaps[second] - centres[second] * unit_gaps[first]
        balance = float((network.weights * centred_gaps).sum() / max(1e-12, np.square(network.weights).sum()))
        l2 = state.l2 + defaults.tuning_gain(state.tunings) * (balance - state.l2)
        return replace(state, l2=min(max(l2, self.least), defaults.MOST_PENALTY), tunings=state.tunings + 1)
