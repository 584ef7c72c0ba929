"""The free phase of contrastive divergence (Hinton, 2002)."""

import numpy as np

from bm_quantum.kernels import bits
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.moments import MomentCounter
from bm_quantum.kernels.network import Network
from bm_quantum.learning.phases.base import Batch, Care, Report
from bm_quantum.model.graph import Graph
from bm_quantum.samplers.chains import ChainSampler


class ContrastiveDivergence:
    """Chains that start afresh at the batch's rows on every step, and so need no state."""

    def __init__(self, graph: Graph, sampler: ChainSampler, num_chains: int, sweeps: int) -> None:
        self._sampler, self._sweeps = sampler, sweeps
        self._num_blocks = bits.count_blocks(num_chains)
        self._count = MomentCounter(graph.topology, graph.is_hidden)

    def init(self) -> None:
        return None

    def step(
        self, state: None, network: Network, batch: Batch, rng: np.random.Generator, care: Care
    ) -> tuple[None, np.ndarray, Report]:
        blocks = np.arange(max(self._num_blocks, len(batch.states))) % len(batch.states)
        weights = None if batch.weights is None else batch.weights.reshape(-1, LANES)[blocks].ravel()
        states = batch.completed(network, rng)[blocks]
        self._sampler.advance(network, states, rng, self._sweeps)
        return None, self._count(network, states, weights), Report(states, {})

    def restart(self, state: None) -> None:
        return None
