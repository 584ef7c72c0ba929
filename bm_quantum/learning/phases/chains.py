"""The free phase from Markov chains that go on from step to step (Tieleman, 2008), with two additions.

*Weights.* An update changes each chain's free energy by a known amount. Kept as an importance weight, that change
moves mass between modes that no chain can cross, at once and with no lag.

*Renewal.* Weights cannot find a mode that has no chain, and their errors add up. So independent draws regularly
come in: exact ones, or else chains bridged from the data's rows and the old chains.

A *careful* step trusts only those two. Weights count in full, and each renewal replaces every chain. The bridge's
islands are kept apart, so a mode keeps its chains however little mass it has for a while. That is right at any
barrier. In a *bold* step chains live long and are only partly weighted, so that the gradient drives them over barriers.
Where that works it learns faster, and the loop falls back on care where it does not.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bm_quantum.kernels import bits
from bm_quantum.kernels.free_energy import FreeEnergy, leading_units
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.moments import MomentCounter
from bm_quantum.kernels.network import Network
from bm_quantum.learning import defaults
from bm_quantum.learning.phases.base import Batch, Care, Report, no_states
from bm_quantum.learning.recipe import Recipe
from bm_quantum.model.graph import Graph
from bm_quantum.samplers.annealing import RESAMPLE_BELOW, Annealed, effective_share, pooled, resample
from bm_quantum.samplers.bridge import bridge
from bm_quantum.samplers.chains import ChainSampler
from bm_quantum.samplers.enumeration import enumeration_of


@dataclass(frozen=True)
class Chains:
    """A weighted population, which is empty until the first step.

    Attributes:
        free_energies: Of the states, at the parameters under which they were last swept.
        steps_to_renewal: How long until independent draws next come in.
        islands: The chains form this many equal groups, and are resampled only within their own.
    """

    states: np.ndarray
    log_weights: np.ndarray
    free_energies: np.ndarray
    steps_to_renewal: int = 0
    islands: int = 1

    @property
    def weights(self) -> np.ndarray:
        return np.exp(self.log_weights - self.log_weights.max())


class WeightedChains:
    """Chains that carry importance weights, are swept by `sampler`, and are renewed by independent draws."""

    def __init__(self, graph: Graph, sampler: ChainSampler, recipe: Recipe) -> None:
        self.topology, self.sampler, self._recipe = graph.topology, sampler, recipe
        self.num_blocks = bits.count_blocks(recipe.num_chains)
        self._bridge_blocks = defaults.bridge_blocks(recipe.components)
        self._free_energy = FreeEnergy(graph.topology, leading_units(graph.topology))
        self._count = MomentCounter(graph.topology, graph.is_hidden if graph.hidden else ~graph.is_hidden)

    def init(self) -> Chains:
        return Chains(no_states(self.topology.num_units), np.zeros(0), np.zeros(0))

    def step(
        self, chains: Chains, network: Network, batch: Batch, rng: np.random.Generator, care: Care
    ) -> tuple[Chains, np.ndarray, Report]:
        return self.swept(self.updated(chains, network, batch, rng, care), network, rng)

    def restart(self, chains: Chains) -> Chains:
        return self.init()

    def updated(self, chains: Chains, network: Network, batch: Batch, rng: np.random.Generator, care: Care) -> Chains:
        """The population for new parameters, before any sweep."""
        is_due = chains.steps_to_renewal <= 0
        replaces_all = care in (Care.CAREFUL, Care.FINE)
        if is_due and (replaces_all or self._is_quick_to_enumerate or not len(chains.states)):
            return self._replaced(chains, network, batch, rng, care)
        chains = self._reweighted(chains, network, defaults.WEIGHT_POWER if care is Care.BOLD else 1.0)
        if not replaces_all and chains.islands > 1:
            chains = _merged(chains, self.num_blocks * LANES, rng)
        chains = _resampled_if_uneven(chains, rng)
        return self._partly_renewed(chains, network, batch, rng) if is_due and care is Care.BOLD else chains

    def swept(self, chains: Chains, network: Network, rng: np.random.Generator) -> tuple[Chains, np.ndarray, Report]:
        """Sweep the states in place, and count their moments."""
        states = chains.states
        self.sampler.advance(network, states, rng, self._recipe.sweeps)
        free_energies = self._free_energy(network, states)
        chains = Chains(states, chains.log_weights, free_energies, chains.steps_to_renewal - 1, chains.islands)
        return chains, self._count(network, states, chains.weights), Report(states, {})

    def _reweighted(self, chains: Chains, network: Network, power: float) -> Chains:
        gains = chains.free_energies - self._free_energy(network, chains.states)
        # One long step must not leave all of an island's weight to a few chains.
        spread = math.sqrt(gains.reshape(chains.islands, -1).var(axis=1).mean())
        power = min(power, defaults.MOST_WEIGHT_SPREAD / max(spread, 1e-300))
        log_weights = chains.log_weights + power * gains
        return Chains(chains.states, log_weights, chains.free_energies, chains.steps_to_renewal, chains.islands)

    def _replaced(self, chains: Chains, network: Network, batch: Batch, rng: np.random.Generator, care: Care) -> Chains:
        if self._is_quick_to_enumerate:
            enumeration = enumeration_of(network)
            zeros = np.zeros(self.num_blocks * LANES)
            pause = self._steps_to_earn(enumeration.work + defaults.WORK_AROUND_A_STEP)
            return Chains(enumeration.draw(self.num_blocks, rng), zeros, zeros, pause)
        num_blocks = self._bridge_blocks * math.ceil(self.num_blocks / self._bridge_blocks)
        # A finer bridge comes as often as any other, since the shares follow the mean of the last few.
        fineness = defaults.FINENESS if care is Care.FINE else 1
        run, work = self._bridge(chains, network, batch, num_blocks, defaults.RENEWAL_STRIDE / fineness, rng)
        pause = self._steps_to_earn(work / fineness)
        islands = len(run.log_ratios)
        log_weights = np.repeat(run.log_ratios, num_blocks * LANES // islands)
        return Chains(run.states, log_weights, np.zeros(len(log_weights)), pause, islands)

    def _partly_renewed(self, chains: Chains, network: Network, batch: Batch, rng: np.random.Generator) -> Chains:
        """Draws of one family are worth a single chain, so a poor bridge does little harm."""
        run, work = self._bridge(chains, network, batch, self._bridge_blocks, defaults.RENEWAL_STRIDE, rng)
        run = pooled(run, rng)
        chains = admit(chains, run.states, len(run.states) * LANES, round(run.families), rng)
        pause = self._steps_to_earn(work, defaults.share_for_partial_renewal(run.families))
        return replace(chains, steps_to_renewal=pause)

    def _bridge(
        self, chains: Chains, network: Network, batch: Batch, num_blocks: int, stride: float, rng: np.random.Generator
    ) -> tuple[Annealed, float]:
        """The new chains, and the work that they took."""
        rows = batch.completed(network, rng)
        hints = np.concatenate([bits.some_blocks(states, self._bridge_blocks) for states in (rows, chains.states)])
        components, most_steps = self._recipe.components, defaults.MOST_STEPS_OF_A_BRIDGE
        run = bridge(network, hints, num_blocks, rng, components=components, stride=stride, most_steps=most_steps)
        return run, defaults.bridge_work(self.topology, components, num_blocks, run.steps)

    @cached_property
    def _is_quick_to_enumerate(self) -> bool:
        steps = defaults.STEPS_OF_A_SHORT_BRIDGE
        bridge_work = defaults.bridge_work(self.topology, self._recipe.components, self._bridge_blocks, steps)
        any_network = Network(self.topology, np.zeros(self.topology.num_units + self.topology.num_links))
        return enumeration_of(any_network).work <= bridge_work

    def _steps_to_earn(self, work: float, share: float = defaults.SHARE_FOR_RENEWAL) -> int:
        return math.ceil(work / (share * self._recipe.step_work))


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


def _resampled_if_uneven(chains: Chains, rng: np.random.Generator) -> Chains:
    """Each island keeps its total weight."""
    log_weights = chains.log_weights.reshape(chains.islands, -1)
    peaks = log_weights.max(axis=1, keepdims=True)
    weights = np.exp(log_weights - peaks)
    if effective_share(weights).mean() >= RESAMPLE_BELOW:
        return chains
    island_log_weights = peaks[:, 0] - peaks.max() + np.log(weights.mean(axis=1))
    states = bits.take(chains.states, resample(weights, rng))
    return replace(chains, states=states, log_weights=np.repeat(island_log_weights, weights.shape[1]))


def _merged(chains: Chains, num_chains: int, rng: np.random.Generator) -> Chains:
    """One island of equal chains."""
    survivors = rng.permutation(resample(chains.weights[None], rng))[:num_chains]
    zeros = np.zeros(num_chains)
    return Chains(bits.take(chains.states, survivors), zeros, zeros, chains.steps_to_renewal)
