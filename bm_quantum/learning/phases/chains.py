"""The free phase from Markov chains that go on from step to step (Tieleman, 2008), with two additions.

*Weights.* An update changes each chain's free energy by a known amount. Kept as an importance weight, that change
moves mass between modes that no chain can cross, at once and with no lag (Carbone and others, 2023).

*Renewal.* Weights cannot find a mode that has no chain, and their errors add up. So independent draws regularly
take the place of some chains: exact ones, or else a population bridged from the data and the chains themselves.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from bm_quantum.kernels import bits
from bm_quantum.kernels.free_energy import FreeEnergy, leading_units
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.moments import MomentCounter
from bm_quantum.kernels.network import Network
from bm_quantum.learning import defaults
from bm_quantum.learning.phases.base import Batch, Report, no_states
from bm_quantum.model.graph import Graph
from bm_quantum.samplers.annealing import RESAMPLE_BELOW, effective_share, resample
from bm_quantum.samplers.bridge import bridge
from bm_quantum.samplers.chains import ChainSampler
from bm_quantum.samplers.enumeration import Enumeration


@dataclass(frozen=True)
class Chains:
    """A weighted population, which is empty until the first step.

    Attributes:
        free_energies: Of the states, at the parameters under which they were last swept.
        steps_to_renewal: How long until independent draws next come in.
        is_careful: There has been a setback, which shows that the chains cannot keep up by mixing.
    """

    states: np.ndarray
    log_weights: np.ndarray
    free_energies: np.ndarray
    steps_to_renewal: int = 0
    is_careful: bool = False

    @property
    def weights(self) -> np.ndarray:
        return np.exp(self.log_weights - self.log_weights.max())


class WeightedChains:
    """Chains that carry importance weights, and are renewed by independent draws.

    Args:
        sampler: What sweeps the chains.
        step_work: The work of a whole step of training, of which renewals take a fixed share.
    """

    def __init__(self, graph: Graph, sampler: ChainSampler, num_chains: int, sweeps: int, step_work: float) -> None:
        self.topology, self.sampler, self.sweeps = graph.topology, sampler, sweeps
        self.num_blocks = bits.count_blocks(num_chains)
        self._step_work = step_work
        self._free_energy = FreeEnergy(graph.topology, leading_units(graph.topology))
        self._count = MomentCounter(graph.topology, graph.is_hidden if graph.hidden else ~graph.is_hidden)

    def init(self) -> Chains:
        return Chains(no_states(self.topology.num_units), np.zeros(0), np.zeros(0))

    def step(
        self, chains: Chains, network: Network, batch: Batch, rng: np.random.Generator
    ) -> tuple[Chains, np.ndarray, Report]:
        return self.swept(self.updated(chains, network, batch, rng), network, rng)

    def restart(self, chains: Chains) -> Chains:
        return replace(self.init(), is_careful=True)

    def updated(self, chains: Chains, network: Network, batch: Batch, rng: np.random.Generator) -> Chains:
        """The population for new parameters, before any sweep."""
        if not len(chains.states):
            return self._first_population(chains, network, batch, rng)
        chains = self._reweighted(chains, network, rng)
        if chains.steps_to_renewal > 0:
            return chains
        draws, families, work = self._independent_draws(chains, network, batch, rng, defaults.RENEWAL_STRIDE)
        # Draws of one family are worth a single chain, so a poor bridge does little harm.
        renewed = admit(chains, draws, len(draws) * LANES, round(families), rng)
        return replace(renewed, steps_to_renewal=self._steps_to_earn(work))

    def swept(self, chains: Chains, network: Network, rng: np.random.Generator) -> tuple[Chains, np.ndarray, Report]:
        """Sweep the states in place, and count their moments."""
        states, weights = chains.states, chains.weights
        self.sampler.advance(network, states, rng, self.sweeps)
        free_energies = self._free_energy(network, states)
        chains = Chains(states, chains.log_weights, free_energies, chains.steps_to_renewal - 1, chains.is_careful)
        return chains, self._count(network, states, weights), Report(states, {})

    def _first_population(self, chains: Chains, network: Network, batch: Batch, rng: np.random.Generator) -> Chains:
        draws, _, _ = self._independent_draws(chains, network, batch, rng, defaults.FIRST_STRIDE)
        num_chains = self.num_blocks * LANES
        states = bits.take(draws, np.resize(rng.permutation(len(draws) * LANES), num_chains))
        zeros = np.zeros(num_chains)
        return Chains(states, zeros, zeros, defaults.STEPS_TO_FIRST_RENEWAL, chains.is_careful)

    def _reweighted(self, chains: Chains, network: Network, rng: np.random.Generator) -> Chains:
        gains = chains.free_energies - self._free_energy(network, chains.states)
        power = 1.0 if chains.is_careful else defaults.WEIGHT_POWER
        # One long step must not leave all the weight to a few chains.
        power = min(power, defaults.MOST_WEIGHT_SPREAD / max(gains.std(), 1e-300))
        chains = replace(chains, log_weights=chains.log_weights + power * gains)
        weights = chains.weights
        if effective_share(weights) >= RESAMPLE_BELOW:
            return chains
        survivors = rng.permutation(resample(weights[None], rng))
        return replace(chains, states=bits.take(chains.states, survivors), log_weights=np.zeros(len(survivors)))

    def _independent_draws(
        self, chains: Chains, network: Network, batch: Batch, rng: np.random.Generator, stride: float
    ) -> tuple[np.ndarray, float, float]:
        """Packed draws by the quicker method, how many of them are unrelated, and the work that they took."""
        enumeration = Enumeration(network)
        components = defaults.mixture_components(chains.is_careful)
        if enumeration.work <= defaults.bridge_work(self.topology, components, defaults.STEPS_OF_A_SHORT_BRIDGE):
            draws = enumeration.draw(self.num_blocks, rng)
            return draws, len(draws) * LANES, enumeration.work + defaults.WORK_AROUND_A_STEP
        num_blocks = defaults.BLOCKS_OF_A_BRIDGE
        hints = np.concatenate([batch.completed(network, rng)[: 2 * num_blocks], chains.states[:num_blocks]])
        most_steps = defaults.MOST_STEPS_OF_A_BRIDGE
        run = bridge(network, hints, num_blocks, rng, components=components, stride=stride, most_steps=most_steps)
        return run.states, run.families, defaults.bridge_work(self.topology, components, run.steps)

    def _steps_to_earn(self, work: float) -> int:
        return math.ceil(work / (defaults.SHARE_FOR_RENEWAL * self._step_work))


def admit(chains: Chains, draws: np.ndarray, num_draws: int, count: int, rng: np.random.Generator) -> Chains:
    """Put `count` of the first `num_draws` packed draws in the places of as many chains, at the mean weight.

    Both sets stand for the same distribution, so their mixture does too.
    """
    num_chains = len(chains.log_weights)
    places = rng.permutation(num_chains)[: min(count, num_draws)]
    sources = np.arange(num_chains)
    sources[places] = num_chains + rng.permutation(num_draws)[: len(places)]
    log_weights = chains.log_weights.copy()
    log_weights[places] = log_weights.max() + math.log(chains.weights.mean())
    states = bits.take(np.concatenate([chains.states, draws]), sources)
    return replace(chains, states=states, log_weights=log_weights)
