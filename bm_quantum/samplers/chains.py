"""The samplers that run Markov chains: our own Gibbs kernel, and dwave-neal."""

import math
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from bm_quantum.errors import InputError
from bm_quantum.kernels import bits, gibbs, lone
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.network import Network
from bm_quantum.model.conversions import bqm_from_vectors, to_spins
from bm_quantum.samplers import bridge as bridging
from bm_quantum.samplers.annealing import Annealed, anneal, pooled, without_base
from bm_quantum.samplers.enumeration import Enumeration
from bm_quantum.samplers.local import Capabilities, LocalSampler
from bm_quantum.samplers.samplesets import Draws, read_sampleset

__all__ = ["GibbsSampler", "NealSampler"]

_SWEEPS_PER_TEMPERATURE = 3
_FINAL_SWEEPS = 32
# The shares of two far-apart modes of a trained machine then come out to within about 0.05.
_FEWEST_BRIDGED_BLOCKS, _STRIDE_FROM_HINTS = 16, 0.04
_WORK_OF_AN_EXACT_START = 5e7
_WORK_OF_A_SPARE_POPULATION = 1.5e6


class ChainSampler(LocalSampler):
    """A sampler that can continue chains, which training then keeps from step to step.

    Attributes:
        slowness: About how many times longer a sweep takes than on our own kernel.
    """

    options: ClassVar[tuple[str, ...]] = ("num_sweeps", "initial_states")
    capabilities = Capabilities(continues_chains=True)
    slowness: ClassVar[int] = 1

    @abstractmethod
    def advance(
        self,
        network: Network,
        states: np.ndarray,
        rng: np.random.Generator,
        num_sweeps: int = 1,
        *,
        beta: float | np.ndarray = 1.0,
        warm_up: int = 0,
        base: np.ndarray | None = None,
    ) -> None:
        """Sweep packed states in place, as `gibbs.sweep` does."""

    def draw(self, network: Network, num_reads: int, rng: np.random.Generator, **options: Any) -> Draws:
        if "num_sweeps" not in options and "initial_states" not in options:
            return self.draw_in_equilibrium(network, num_reads, rng)
        num_sweeps, states = options.get("num_sweeps", 1000), options.get("initial_states")
        start, warm_up = ("random", num_sweeps // 2) if states is None else ("given", 0)
        if states is None:
            states = bits.random_states(bits.count_blocks(num_reads), network.num_units, rng)
        states = self.run_chains(network, states, num_reads, rng, num_sweeps, warm_up)
        return Draws(states, num_reads, {"start": start, "num_sweeps": num_sweeps})

    def run_chains(
        self, network: Network, states: np.ndarray, count: int, rng: np.random.Generator, num_sweeps: int, warm_up: int
    ) -> np.ndarray:
        """Return the states once the first `count` of them have been swept."""
        self.advance(network, states, rng, num_sweeps, warm_up=warm_up)
        return states

    def draw_in_equilibrium(self, network: Network, num_reads: int, rng: np.random.Generator) -> Draws:
        # Chains of one family are alike, so where it is cheap the reads are picked from a larger population.
        affordable = int(_WORK_OF_A_SPARE_POPULATION / self.slowness / network.topology.sweep_work)
        wanted = bits.count_blocks(num_reads)
        blocks = max(wanted, min(affordable, max(4 * wanted, 128)))
        return self.cool(network, bits.random_states(blocks, network.num_units, rng), 0.0, num_reads, rng)

    def cool(
        self, network: Network, states: np.ndarray, start: float, num_reads: int, rng: np.random.Generator
    ) -> Draws:
        """Anneal a population from equilibrium at β = `start`, and pick `num_reads` of it."""

        def move(population: np.ndarray, beta: float) -> None:
            self.advance(network, population, rng, _SWEEPS_PER_TEMPERATURE, beta=beta)

        # The stride grows with the model so that the number of steps stays bounded.
        stride = max(0.25, math.sqrt(network.num_units) / 200)
        annealed = anneal(network, states, rng, move, stride=stride, start=start)
        return self._picked(network, annealed, "annealed", num_reads, rng, _SWEEPS_PER_TEMPERATURE)

    def _picked(
        self, network: Network, run: Annealed, start: str, num_reads: int, rng: np.random.Generator, sweeps_each: int
    ) -> Draws:
        """Reads from an annealed population, swept apart from their kin."""
        states = bits.take(run.states, rng.choice(len(run.states) * LANES, num_reads, replace=False))
        self.advance(network, states, rng, _FINAL_SWEEPS)
        info = {"start": start, "num_sweeps": run.steps * sweeps_each + _FINAL_SWEEPS, "families": run.families}
        return Draws(states, num_reads, info)


class GibbsSampler(ChainSampler):
    """Gibbs sampling on a vectorised, threaded kernel.

    By default the chains start in equilibrium: from exact draws where the model is small enough, otherwise
    by population annealing. `info["start"]` says which.

    `sample` also takes:
        num_sweeps: Run each read as a chain of its own for this many sweeps in all. From a random start,
            β rises over the first half of them.
        initial_states: Start the chains here, repeated as needed, and hold β fixed.
        start: "annealed" asks for population annealing whatever the model's size.
    """

    name = "gibbs"
    options: ClassVar[tuple[str, ...]] = (*ChainSampler.options, "start")
    capabilities = Capabilities(continues_chains=True, may_be_exact=True, takes_hints=True)
    advance = staticmethod(gibbs.sweep)

    def draw(self, network: Network, num_reads: int, rng: np.random.Generator, **options: Any) -> Draws:
        if options and options.keys() != {"start"}:
            if "start" in options:
                raise InputError("start cannot be combined with num_sweeps or initial_states; give one.")
            return super().draw(network, num_reads, rng, **options)
        if options.get("start", "annealed") != "annealed":
            raise InputError(f'start must be "annealed" or left out, not {options["start"]!r}.')
        if options or (enumeration := Enumeration(network)).work > _WORK_OF_AN_EXACT_START:
            return self.draw_in_equilibrium(network, num_reads, rng)
        states = enumeration.draw(bits.count_blocks(num_reads), rng)
        self.advance(network, states, rng)
        return Draws(states, num_reads, {"start": "exact", "num_sweeps": 1})

    def draw_from_hints(self, network: Network, hints: np.ndarray, num_reads: int, rng: np.random.Generator) -> Draws:
        """As `draw`, but a model that is too large for exact draws is bridged to from packed `hints`."""
        if Enumeration(network).work <= _WORK_OF_AN_EXACT_START:
            return self.draw(network, num_reads, rng)
        num_blocks = max(bits.count_blocks(num_reads), _FEWEST_BRIDGED_BLOCKS)
        stride = max(_STRIDE_FROM_HINTS, math.sqrt(network.num_units) / 800)
        run = pooled(bridging.bridge(network, hints, num_blocks, rng, components=LANES, stride=stride), rng)
        return self._picked(network, run, "hints", num_reads, rng, bridging.SWEEPS_PER_TEMPERATURE)

    def run_chains(
        self, network: Network, states: np.ndarray, count: int, rng: np.random.Generator, num_sweeps: int, warm_up: int
    ) -> np.ndarray:
        if count > lone.MOST_CHAINS:
            return super().run_chains(network, states, count, rng, num_sweeps, warm_up)
        rows = bits.unpack(states, count)
        for row in rows:
            lone.sweep_lone_chain(network, row, rng, num_sweeps, warm_up)
        return bits.pack(rows)


class NealSampler(ChainSampler):
    """dwave-neal, set up to give the model's distribution and not its ground states.

    Neal makes every move, with Gibbs updates, inside the same population annealing as `GibbsSampler`.
    """

    name = "neal"
    slowness = 32

    def __init__(self, annealer: Any = None) -> None:
        from dwave.samplers import SimulatedAnnealingSampler

        self._annealer = annealer or SimulatedAnnealingSampler()

    def advance(
        self,
        network: Network,
        states: np.ndarray,
        rng: np.random.Generator,
        num_sweeps: int = 1,
        *,
        beta: float | np.ndarray = 1.0,
        warm_up: int = 0,
        base: np.ndarray | None = None,
    ) -> None:
        betas, units = np.full(len(states), beta), range(network.num_units)
        schedule = np.minimum(1.0, np.arange(1, num_sweeps + 1) / max(warm_up, 1))
        # Neal's generator starts cold and forces its first updates, so spare reads take those.
        spare = math.ceil(LANES / (network.num_units * num_sweeps))
        for value in np.unique(betas):
            tempered = without_base(without_base(network, base).scaled(value), None if base is None else -base)
            bqm = bqm_from_vectors(network.topology, *to_spins(tempered), "SPIN", None)
            spins = 2 * bits.unpack(states[betas == value]) - 1
            spins = np.concatenate([spins[:spare], spins])
            reads = self._annealer.sample(
                bqm,
                initial_states=(spins, units),
                beta_schedule_type="custom",
                beta_schedule=schedule,
                proposal_acceptance_criteria="Gibbs",
                seed=int(rng.integers(1, 2**31)),
            )
            states[betas == value] = bits.pack(read_sampleset(reads, units)[0][spare:])
