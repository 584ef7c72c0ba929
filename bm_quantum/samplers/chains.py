"""The samplers that run Markov chains: our own Gibbs kernel, and dwave-neal."""

import math
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from bm_quantum.errors import InputError
from bm_quantum.kernels import bits, gibbs, lone
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.network import Network
from bm_quantum.model.constraints import mended, without_groups
from bm_quantum.model.conversions import bqm_from_vectors, to_spins
from bm_quantum.samplers import equilibrium
from bm_quantum.samplers.annealing import anneal, without_base
from bm_quantum.samplers.local import Capabilities, LocalSampler
from bm_quantum.samplers.samplesets import Draws, read_sampleset
from bm_quantum.samplers.second_opinion import checked

__all__ = ["GibbsSampler", "NealSampler"]

_SWEEPS_PER_TEMPERATURE = 3
_FINAL_SWEEPS = 32
_WORK_OF_A_SPARE_POPULATION = 1.5e6


def coin_flips(network: Network, num_blocks: int, rng: np.random.Generator) -> np.ndarray:
    """Packed states, with every possible one equally likely."""
    states = bits.random_states(num_blocks, network.num_units, rng)
    if len(network.topology.groups):
        gibbs.sweep(network, states, rng, beta=0.0)
    return states


class ChainSampler(LocalSampler):
    """A sampler that can continue chains, which training then keeps from step to step.

    Attributes:
        slowness: About how many times longer a sweep takes than on our own kernel.
    """

    options: ClassVar[tuple[str, ...]] = ("num_sweeps", "initial_states", "effort")
    capabilities = Capabilities(continues_chains=True, takes_hints=True)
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
            return self.draw_in_equilibrium(network, num_reads, rng, **options)
        if others := sorted(options.keys() & {"start", "effort"}):
            raise InputError(f"{others[0]} cannot be combined with num_sweeps or initial_states; give one.")
        num_sweeps, states = options.get("num_sweeps", 1000), options.get("initial_states")
        start, warm_up = ("random", num_sweeps // 2) if states is None else ("given", 0)
        if states is None:
            states = coin_flips(network, bits.count_blocks(num_reads), rng)
        states = self.run_chains(network, states, num_reads, rng, num_sweeps, warm_up)
        return Draws(states, num_reads, {"start": start, "num_sweeps": num_sweeps})

    def run_chains(
        self, network: Network, states: np.ndarray, count: int, rng: np.random.Generator, num_sweeps: int, warm_up: int
    ) -> np.ndarray:
        """Return the states once the first `count` of them have been swept."""
        self.advance(network, states, rng, num_sweeps, warm_up=warm_up)
        return states

    @abstractmethod
    def draw_in_equilibrium(self, network: Network, num_reads: int, rng: np.random.Generator, **options: Any) -> Draws:
        """The default draws, which know their precision."""

    def cool(
        self, network: Network, states: np.ndarray, start: float, num_reads: int, rng: np.random.Generator
    ) -> Draws:
        """Anneal a population from equilibrium at β = `start`, and pick `num_reads` of it."""

        def move(population: np.ndarray, beta: float) -> None:
            self.advance(network, population, rng, _SWEEPS_PER_TEMPERATURE, beta=beta)

        # The stride grows with the model so that the number of steps stays bounded.
        stride = max(0.25, math.sqrt(network.num_units) / 200)
        annealed = anneal(network, states, rng, move, stride=stride, start=start)
        # Chains of one family are alike, so sweep them apart.
        states = bits.take(annealed.states, rng.choice(len(annealed.states) * LANES, num_reads, replace=False))
        self.advance(network, states, rng, _FINAL_SWEEPS)
        num_sweeps = annealed.steps * _SWEEPS_PER_TEMPERATURE + _FINAL_SWEEPS
        return Draws(states, num_reads, {"start": "annealed", "num_sweeps": num_sweeps})


class GibbsSampler(ChainSampler):
    """Gibbs sampling on a vectorised, threaded kernel.

    By default the draws are exact where that is affordable. Otherwise they come from chains that are seen to mix, or
    from bridges that agree. `info["start"]` says which, and `info["effective_reads"]` and `info["moment_error"]` give
    their precision.

    `sample` also takes:
        num_sweeps: Run each read as a chain of its own for this many sweeps in all. From a random start,
            β rises over the first half of them.
        initial_states: Start the chains here, repeated as needed, and hold β fixed.
        start: "annealed" rules out exact methods, whatever the model's size.
        effort: The most work to spend on a hard model; 1 is a minute or two on two cores. If that is too little,
            there is a `QualityWarning`.
    """

    name = "gibbs"
    options: ClassVar[tuple[str, ...]] = (*ChainSampler.options, "start")
    capabilities = Capabilities(continues_chains=True, may_be_exact=True, takes_hints=True)
    advance = staticmethod(gibbs.sweep)

    def draw_in_equilibrium(self, network: Network, num_reads: int, rng: np.random.Generator, **options: Any) -> Draws:
        request = equilibrium.Request(options.get("hints"), options.get("effort", 1.0))
        if "start" in options:
            if options["start"] != "annealed":
                raise InputError(f'start must be "annealed" or left out, not {options["start"]!r}.')
            request = request._replace(most_exact_work=0.0)
        return equilibrium.draw(network, num_reads, rng, request)

    def run_chains(
        self, network: Network, states: np.ndarray, count: int, rng: np.random.Generator, num_sweeps: int, warm_up: int
    ) -> np.ndarray:
        if count > lone.MOST_CHAINS or len(network.topology.groups):
            return super().run_chains(network, states, count, rng, num_sweeps, warm_up)
        rows = bits.unpack(states, count)
        for row in rows:
            lone.sweep_lone_chain(network, row, rng, num_sweeps, warm_up)
        return bits.pack(rows)


class NealSampler(ChainSampler):
    """dwave-neal, set up to give the model's distribution and not its ground states.

    Neal makes every move, with Gibbs updates, inside population annealing. Its reads are then set beside the default
    draws of `GibbsSampler`, which replace them if they differ. `info["replaced"]` says whether they did.
    """

    name = "neal"
    slowness = 32

    def __init__(self, annealer: Any = None) -> None:
        from dwave.samplers import SimulatedAnnealingSampler

        self._annealer = annealer or SimulatedAnnealingSampler()

    def draw_in_equilibrium(self, network: Network, num_reads: int, rng: np.random.Generator, **options: Any) -> Draws:
        # Chains of one family are alike, so where it is cheap the reads are picked from a larger population.
        affordable = int(_WORK_OF_A_SPARE_POPULATION / self.slowness / network.topology.sweep_work)
        wanted = bits.count_blocks(num_reads)
        blocks = max(wanted, min(affordable, max(4 * wanted, 128)))
        own = self.cool(network, coin_flips(network, blocks, rng), 0.0, num_reads, rng)
        return checked(network, own, rng, **options)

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
            tempered = without_groups(tempered)
            bqm = bqm_from_vectors(tempered.topology, *to_spins(tempered), "SPIN", None)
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
            rows = read_sampleset(reads, units)[0][spare:]
            states[betas == value] = bits.pack(mended(network, rows, rng))
