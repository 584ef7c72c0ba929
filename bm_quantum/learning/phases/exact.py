"""The free phase by enumeration or elimination, and its absence."""

import numpy as np

from bm_quantum.kernels.network import Network
from bm_quantum.learning.phases.base import Batch, Care, Report, no_states
from bm_quantum.samplers.exact import require_exact_method


class ExactMoments:
    """It has no state."""

    def init(self) -> None:
        return None

    def step(
        self, state: None, network: Network, batch: Batch, rng: np.random.Generator, care: Care
    ) -> tuple[None, np.ndarray, Report]:
        _, moments = require_exact_method(network).log_partition_and_moments()
        return None, moments, Report(no_states(network.num_units), {})

    def restart(self, state: None) -> None:
        return None


class NoMoments(ExactMoments):
    """For an objective with no generative part, which gives the moments no weight."""

    def step(
        self, state: None, network: Network, batch: Batch, rng: np.random.Generator, care: Care
    ) -> tuple[None, np.ndarray, Report]:
        return None, np.zeros(len(network.parameters)), Report(no_states(network.num_units), {})
