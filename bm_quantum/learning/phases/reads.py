"""The free phase from a sampler that gives batches of reads, such as an annealer."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bm_quantum.kernels import bits
from bm_quantum.kernels.free_energy import FreeEnergy, unlinked_units
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.moments import MomentCounter
from bm_quantum.kernels.network import Network
from bm_quantum.learning import defaults
from bm_quantum.learning.phases.base import Batch, Care, Report, no_states
from bm_quantum.learning.phases.chains import Chains, WeightedChains, admit
from bm_quantum.learning.phases.supply import Supply, SupplyState
from bm_quantum.model.graph import Graph
from bm_quantum.samplers.annealing import effective_share

WEIGHTS_ARE_OUT_OF_RANGE = "the model has outgrown the device's ranges"


@dataclass(frozen=True)
class SeededState:
    supply: SupplyState
    chains: Chains


class SeededChains:
    """Each batch of reads takes the place of up to half of the weighted chains, which go on locally."""

    def __init__(self, chains: WeightedChains, supply: Supply) -> None:
        self._chains, self._supply = chains, supply

    def init(self) -> SeededState:
        return SeededState(SupplyState(), self._chains.init())

    def step(
        self, state: SeededState, network: Network, batch: Batch, rng: np.random.Generator, care: Care
    ) -> tuple[SeededState, np.ndarray, Report]:
        chains = self._chains.updated(state.chains, network, batch, rng, care)
        supply = state.supply
        notes: dict[str, Any] = {}
        if self._supply.is_due(supply):
            supply, draws, notes = self._supply.submit(supply, network, rng)
            if draws is not None:
                chains = admit(chains, draws.states, draws.num_reads, len(chains.log_weights) // 2, rng)
        chains, moments, _ = self._chains.swept(chains, network, rng)
        state = SeededState(replace(supply, step=supply.step + 1), chains)
        return state, moments, Report(chains.states, notes, is_new_batch=bool(notes))

    def restart(self, state: SeededState) -> SeededState:
        return replace(state, chains=self._chains.restart(state.chains))


@dataclass(frozen=True)
class ReadsState:
    """The last few batches, oldest first.

    Attributes:
        reads: Packed, one batch straight after another.
        free_energies: Each read's, at the parameters that it was drawn from.
        batch_sizes: The number of reads in each batch.
        anchor: The model's parameters when the newest batch arrived.
        is_used_up: The model has moved too far from there, so updates wait for the next batch.
    """

    supply: SupplyState
    reads: np.ndarray
    free_energies: np.ndarray
    batch_sizes: np.ndarray
    anchor: np.ndarray
    is_used_up: bool = True
    weight_limit: float | None = None


class ReweightedReads:
    """The reads alone, never swept. Importance weights let a batch serve many updates.

    Even weights cannot show that a batch is still good, since they say nothing of the states that no read has. The
    data's rows see those, so the model may move only so far by either measure.
    """

    def __init__(self, graph: Graph, supply: Supply) -> None:
        self._topology, self._supply = graph.topology, supply
        # The more units are summed out, the more even the weights are, and the less a rare unit is missed.
        summed = unlinked_units(graph.topology, np.ones(len(graph.labels), bool))
        self._free_energy = FreeEnergy(graph.topology, summed)
        self._count = MomentCounter(graph.topology, summed)
        self._row_free_energy = FreeEnergy.of_rows(graph.topology, graph.is_hidden)

    def init(self) -> ReadsState:
        anchor = np.zeros(self._topology.num_units + self._topology.num_links)
        return ReadsState(
            SupplyState(), no_states(self._topology.num_units), np.zeros(0), np.zeros(0, np.int64), anchor
        )

    def step(
        self, state: ReadsState, network: Network, batch: Batch, rng: np.random.Generator, care: Care
    ) -> tuple[ReadsState, np.ndarray | None, Report]:
        notes: dict[str, Any] = {}
        if self._supply.is_due(state.supply):
            state, notes = self._with_new_reads(state, network, rng)
        state = replace(state, supply=replace(state.supply, step=state.supply.step + 1))
        whole_blocks = state.reads[: len(state.free_energies) // LANES]
        report = Report(whole_blocks, notes, bool(notes), state.weight_limit, state.supply.end_reason)
        if state.is_used_up:
            return state, None, report

        weights, newest_share = self._weights(state, network)
        notes["effective_share"] = newest_share
        is_uneven = newest_share < defaults.LEAST_EFFECTIVE_SHARE
        if is_uneven and report.is_new_batch:
            return self.restart(state), None, report._replace(stop_reason=WEIGHTS_ARE_OUT_OF_RANGE)
        if is_uneven or self._distance(state, network, batch) > defaults.REACH_OF_A_BATCH:
            return self.restart(state), None, report
        return state, self._count(network, state.reads, weights), report

    def restart(self, state: ReadsState) -> ReadsState:
        return replace(state, is_used_up=True)

    def _with_new_reads(
        self, state: ReadsState, network: Network, rng: np.random.Generator
    ) -> tuple[ReadsState, dict[str, Any]]:
        # Weights are bounded at every step, so what is left to shrink is slight, and reweighting undoes it.
        share_that_fits, weight_limit = self._supply.limits(network, rng)
        submitted = network.scaled(share_that_fits)
        supply, draws, notes = self._supply.submit(state.supply, submitted, rng)
        if draws is None:
            return self.restart(replace(state, supply=supply)), notes
        batch_sizes = np.append(state.batch_sizes, draws.num_reads)[-defaults.POOLED_BATCHES :]
        kept = slice(-batch_sizes.sum(), None)
        rows = [bits.unpack(state.reads, len(state.free_energies)), bits.unpack(draws.states, draws.num_reads)]
        reads = bits.pack(np.concatenate(rows)[kept])
        new_free_energies = self._free_energy(submitted, draws.states)[: draws.num_reads]
        free_energies = np.append(state.free_energies, new_free_energies)[kept]
        return ReadsState(supply, reads, free_energies, batch_sizes, network.parameters, False, weight_limit), notes

    def _weights(self, state: ReadsState, network: Network) -> tuple[np.ndarray, float]:
        """Each batch counts by its effective size. Also return the effective share of the newest."""
        log_weights = state.free_energies - self._free_energy(network, state.reads)[: len(state.free_energies)]
        parts = []
        for batch_log_weights in np.split(log_weights, np.cumsum(state.batch_sizes[:-1])):
            weights = np.exp(batch_log_weights - batch_log_weights.max())
            share = float(effective_share(weights))
            parts.append(weights * (share / weights.mean()))
        return np.concatenate(parts), share

    def _distance(self, state: ReadsState, network: Network, batch: Batch) -> float:
        """The spread, over the data's rows, of the change in log p since the newest reads were drawn."""
        anchor = Network(self._topology, state.anchor)
        change = self._row_free_energy(anchor, batch.states) - self._row_free_energy(network, batch.states)
        return float(change.std())
