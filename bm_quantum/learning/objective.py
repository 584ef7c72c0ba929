"""What training climbs: the likelihood of whole rows, that of the targets given the rest, or a blend."""

import numpy as np

from bm_quantum.kernels.network import Network
from bm_quantum.learning.phases.base import Batch
from bm_quantum.learning.phases.conditional import conditional_phase
from bm_quantum.model.graph import Graph


class Objective:
    """generative · log p(row) + (1 − generative) · log p(targets | inputs), as in Larochelle and Bengio (2008)."""

    def __init__(self, graph: Graph, generative: float) -> None:
        self.generative = generative
        self._conditional = conditional_phase(graph) if generative < 1 else None

    def blended(self, moments: np.ndarray, network: Network, batch: Batch, rng: np.random.Generator) -> np.ndarray:
        """Weigh `moments`, which are the likelihood's gradient or its clamped part, with the conditional gradient."""
        if self._conditional is None:
            return moments
        gradient = self._conditional.gradient(network, batch, rng)
        gradient *= 1 - self.generative
        gradient += self.generative * moments
        return gradient
