"""Adam on the centred gradient."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bm_quantum.kernels.adam import MOMENTUM_DECAY, Pace, centred_adam_step
from bm_quantum.kernels.network import Network, Topology
from bm_quantum.learning import defaults
from bm_quantum.model.ridge import Ridge


@dataclass(frozen=True)
class AdamState:
    """What Adam remembers.

    Attributes:
        momentum, variance: Running averages over `updates` gradients, which are advanced in place.
        centres: The running mean of each unit when the data is clamped.
    """

    momentum: np.ndarray
    variance: np.ndarray
    centres: np.ndarray
    updates: int = 0


@dataclass(frozen=True)
class Adam:
    """The optimiser of one graph.

    Attributes:
        pseudo_counts: Added to the units' clamped means, to smooth those of rare and constant columns.
    """

    topology: Topology
    pseudo_counts: np.ndarray
    l1: float
    ridge: Ridge

    def init(self, centres: np.ndarray) -> AdamState:
        momentum, variance = np.zeros((2, self.topology.num_units + self.topology.num_links), np.float32)
        return AdamState(momentum, variance, centres)

    def step(
        self,
        state: AdamState,
        network: Network,
        data_moments: np.ndarray,
        gradient: np.ndarray,
        *,
        rate: float,
        l2: float,
        weight_limit: float | None,
    ) -> tuple[AdamState, Network]:
        """The next state and the network that it proposes. `gradient` is used up."""
        updates = state.updates + 1
        centres = state.centres + defaults.CENTRE_DECAY * (data_moments[: network.num_units] - state.centres)
        if not self.ridge.is_plain:
            gradient[network.num_units :] -= l2 * self.ridge.slopes(network.weights)
            l2 = 0.0  # the kernel applies only the plain kind
        unbiased_rate = rate / (1 - MOMENTUM_DECAY**updates)
        pace = Pace(unbiased_rate, 1 / defaults.adam_memory(updates), self.l1, l2, weight_limit or math.inf)
        parameters = centred_adam_step(
            network, centres, self.pseudo_counts, gradient, state.momentum, state.variance, pace
        )
        return AdamState(state.momentum, state.variance, centres, updates), Network(self.topology, parameters)

    def restart(self, state: AdamState) -> AdamState:
        return replace(state, momentum=np.zeros_like(state.momentum))

    def pseudo_moments(self, centres: np.ndarray) -> np.ndarray:
        """What the pseudo-counts add to the data's moments. They move means, and leave covariances alone."""
        first, second, counts = self.topology.first, self.topology.second, self.pseudo_counts
        return np.concatenate([counts, centres[first] * counts[second] + centres[second] * counts[first]])
