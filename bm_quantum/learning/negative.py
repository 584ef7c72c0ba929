"""The negative phase from local samplers: the machine's moments when it runs free."""

from typing import Protocol

import numpy as np

from bm_quantum.inference.partition import independent_biases
from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.lanes import ALL_LANES, LANES
from bm_quantum.kernels.moments import MomentCounter
from bm_quantum.kernels.network import Network, Topology
from bm_quantum.learning.positive import PositivePhase
from bm_quantum.learning.state import State
from bm_quantum.model.graph import Graph
from bm_quantum.samplers.chains import ChainSampler
from bm_quantum.samplers.enumeration import Enumeration
from bm_quantum.samplers.exact import require_exact_method
from bm_quantum.samplers.ladder import Ladder
from bm_quantum.samplers.source import Source

_STEPS_BETWEEN_CHECKS = 200
_STEPS_OF_A_CHECK = 10
_WORK_OF_THE_SWEEPS, _MOST_SWEEPS = 1.2e5, 16
_MOST_MEMORY = 0.3
_LARGEST_SWING, _LEAST_CAUTION = 0.15, 0.05
_FIRST_RUNGS, _MOST_RUNGS = 6, 24
_WORK_OF_A_LADDER = 1e6
_SWEEPS_OF_A_LADDER = 10


class NegativePhase(Protocol):
    name: str
    work: float

    def moments(self, network: Network, state: State) -> np.ndarray | None:
        """The model's moments, or None if this step must go without."""


class ExactMoments:
    name = "exact moments"

    def __init__(self, network: Network) -> None:
        self.work = 4 * require_exact_method(network).work

    def moments(self, network: Network, state: State) -> np.ndarray:
        return require_exact_method(network).log_partition_and_moments()[1]


class FreshReads:
    """New draws for every gradient, for an optimiser that is not ours and so cannot wait for reads."""

    name = "fresh reads"

    def __init__(self, graph: Graph, source: Source, num_reads: int) -> None:
        self._labels, self._source, self._num_reads = graph.labels, source, num_reads
        self._count, self.work = MomentCounter(graph.topology), num_reads / LANES * graph.topology.sweep_work

    def moments(self, network: Network, state: State) -> np.ndarray:
        draws = self._source.draw(network, self._labels, self._num_reads, state.rng)
        return self._count(network, draws.states, np.ones(draws.num_reads))


class PseudoLikelihood:
    """Besag's (1975) stand-in for the likelihood of complete rows. It needs no samples at all."""

    name = "pseudo-likelihood"

    def __init__(self, topology: Topology, positive: PositivePhase) -> None:
        every_unit = np.ones(topology.num_units, bool)
        self._counters = [MomentCounter(topology, every_unit, owners=end) for end in (topology.first, topology.second)]
        self._positive = positive
        self.work = 4.0 * len(positive.start) * topology.sweep_work

    def moments(self, network: Network, state: State) -> np.ndarray:
        return self._positive.pseudo_likelihood_moments(network, self._counters)


class ContrastiveDivergence:
    """Chains that start afresh at the data on every step (Hinton, 2002)."""

    def __init__(self, graph: Graph, sampler: ChainSampler, positive: PositivePhase, chains: int, sweeps: int) -> None:
        self._sampler, self._positive, self._sweeps = sampler, positive, sweeps
        self._chains = bits.count_blocks(chains) * LANES
        self._hidden = np.tile(np.where(graph.is_hidden, ALL_LANES, np.uint64(0)), (self._chains // LANES, 1))
        self._count = MomentCounter(graph.topology, graph.is_hidden)
        self.name = f"CD-{sweeps}"
        self.work = float(len(self._hidden) * graph.topology.sweep_work * (sweeps * sampler.slowness + 2))

    def moments(self, network: Network, state: State) -> np.ndarray:
        chains = self._positive.batch(network, state, self._chains)
        gibbs.sweep(network, chains, state.rng, free=self._hidden)
        self._sampler.advance(network, chains, state.rng, self._sweeps)
        return self._count(network, chains)


class PersistentChains:
    """Chains that continue from step to step (Tieleman, 2008), and turn to tempering if they stop mixing."""

    name = "persistent chains"

    def __init__(self, graph: Graph, sampler: ChainSampler, chains: int, *, tempered: bool) -> None:
        self._sampler, self._tempered, self._blocks = sampler, tempered, bits.count_blocks(chains)
        self._count = MomentCounter(graph.topology, graph.is_hidden if graph.hidden else ~graph.is_hidden)
        self._block_work = block_work = graph.topology.sweep_work * sampler.slowness
        affordable = _WORK_OF_A_LADDER / block_work
        self._most_rungs = int(min(_MOST_RUNGS, max(affordable, _FIRST_RUNGS * 2 * tempered)))
        may_temper = self._most_rungs >= _FIRST_RUNGS
        # Without hidden units a ladder is seldom needed.
        sweeps = _SWEEPS_OF_A_LADDER / (1 if graph.hidden else 2) if may_temper else 3
        self.work = max(_WORK_OF_THE_SWEEPS, self._blocks * block_work * sweeps)

    def moments(self, network: Network, state: State) -> np.ndarray:
        if state.ladder is None:
            state.ladder = self._first_ladder(network, state)
        elif state.updates % _STEPS_BETWEEN_CHECKS == 0:
            state.ladder = self._reviewed(state.ladder, network, state)
        rungs = len(state.ladder.betas)
        base = independent_biases(state.centres) if rungs > 1 else None
        if rungs > 1 and state.updates % 2:
            state.ladder.swap(network, state.rng, base)
        state.ladder.sweep(self._sampler, network, state.rng, self._sweeps(state.ladder), base)
        return self._count(network, state.ladder.states[-1])

    def _sweeps(self, ladder: Ladder) -> int:
        """Chains that lag behind the parameters make training swing to and fro, so cheap sweeps are not spared."""
        rungs, blocks, _ = ladder.states.shape
        return int(min(_MOST_SWEEPS, max(1 + (rungs == 1), _WORK_OF_THE_SWEEPS / (rungs * blocks * self._block_work))))

    def _first_ladder(self, network: Network, state: State) -> Ladder:
        states = bits.random_states(self._blocks, network.num_units, state.rng)
        self._sampler.advance(network, states, state.rng, 50, warm_up=40, base=independent_biases(state.centres))
        # Chains that begin again after a setback have shown that they need a ladder.
        is_tempered = self._tempered or (state.updates > 0 and state.caution < 1 and self._most_rungs >= _FIRST_RUNGS)
        state.notes["rungs"] = rungs = _FIRST_RUNGS if is_tempered else 1
        return _ladder_from(states, rungs)

    def _reviewed(self, ladder: Ladder, network: Network, state: State) -> Ladder:
        if len(ladder.betas) > 1:
            damp_swings(state, ladder.states[-1])
            ladder = ladder.retuned(self._most_rungs)
        else:
            state.notes["chain_memory"] = memory = self._memory(network, ladder, state.rng)
            if memory > _MOST_MEMORY and self._most_rungs >= _FIRST_RUNGS:
                # Tempered chains are worth more each, so half as many will do.
                ladder = _ladder_from(ladder.states[0, : (self._blocks + 1) // 2], _FIRST_RUNGS)
        exact = Enumeration(network)
        if len(ladder.betas) > 1 and self._sampler.slowness == 1 and exact.work < self.work * _STEPS_BETWEEN_CHECKS / 2:
            # Exact draws find the modes that even a ladder misses.
            ladder.states[-1] = exact.draw(ladder.states.shape[1], state.rng)
        state.notes["rungs"] = len(ladder.betas)
        return ladder

    def _memory(self, network: Network, ladder: Ladder, rng: np.random.Generator) -> float:
        states, before = ladder.states[0], ladder.states[0].copy()
        self._sampler.advance(network, states, rng, _STEPS_OF_A_CHECK * self._sweeps(ladder))
        return bits.correlation(before, states)


def damp_swings(state: State, draws: np.ndarray) -> None:
    """Draws far from the data mean that modes are being overshot, one after another. Slow down until that ends."""
    means = np.bitwise_count(draws).mean(axis=0) / LANES
    swing = np.sqrt(np.mean((means - state.centres) ** 2))
    if swing > _LARGEST_SWING:
        state.caution = max(min(state.caution, _LEAST_CAUTION), 0.6 * state.caution)
    elif swing < _LARGEST_SWING / 2:
        state.caution = min(1.0, 1.2 * state.caution)


def _ladder_from(states: np.ndarray, rungs: int) -> Ladder:
    return Ladder.start(np.linspace(1, 0, rungs)[::-1].copy(), np.repeat(states[None], rungs, axis=0))
