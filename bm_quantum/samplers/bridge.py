"""Draws and log Z from hints: states that lie in the model's modes, though in the wrong proportions.

Annealing from coin flips misses narrow modes. Here a mixture q of independent units is fitted to the hints, and
a population drawn from q is annealed to the model. The density of q is known, so importance weights set each
mode's share. The hints only have to find the modes.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from bm_quantum.kernels import bits, gibbs, groups
from bm_quantum.kernels.free_energy import rough_energies
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.network import Network
from bm_quantum.samplers.annealing import Annealed, Weighed, follow
from bm_quantum.samplers.mixture import Mixture, fit_mixture, independent_biases, mean_field_biases
from bm_quantum.samplers.moves import Moves

SWEEPS_PER_TEMPERATURE = 2
# Scouts then cost about half as much as a short bridge. With a third as many they found little.
_SWEEPS_OF_A_SCOUT = 40
# With its known values held, a row is nearly always close to independent units, so a short way will do.
_SWEEPS_TO_SETTLE_A_ROW, _STRIDE_OF_A_ROW, _MOST_STEPS_OF_A_ROW = 12, 0.3, 24


def bridge(
    network: Network,
    hints: np.ndarray,
    num_blocks: int,
    rng: np.random.Generator,
    *,
    components: int,
    stride: float,
    most_steps: float = math.inf,
    islands_each: int = 1,
) -> Annealed:
    """Anneal new chains to the network. `pooled` turns them into plain draws and one estimate of log Z.

    Each component starts an island of chains, which is a population of its own. Half way, modes that q fits badly
    have little weight, and resampling among all the chains would lose them.

    Args:
        hints: Packed states.
        num_blocks: How many chains there are in all.
        components: A power of two that divides the number of chains.
        stride, most_steps: As in `follow`.
        islands_each: How many islands in a row each component starts.
    """
    mixture = fit_mixture(network, np.concatenate([hints, _scouts(network, hints, rng)]), components)
    islands = np.repeat(np.arange(components), islands_each)
    return cross(network, mixture, islands, num_blocks, rng, stride=stride, most_steps=most_steps)


def cross(
    network: Network,
    mixture: Mixture,
    islands: np.ndarray,
    num_blocks: int,
    rng: np.random.Generator,
    *,
    stride: float,
    moves: Moves | None = None,
    **pace: Any,
) -> Annealed:
    """Anneal from a mixture to the network. The mean of the islands' ratios is an estimate of Z.

    Args:
        islands: The component that each is drawn from, in proportion to the mixture's shares.
        moves: Offered at each temperature, besides the sweeps.
        stride, pace: As in `follow`.
    """
    components = np.repeat(islands.astype(np.uint32), num_blocks * LANES // len(islands))
    states = np.zeros((num_blocks, network.num_units), np.uint64)
    gibbs.sweep(network, states, rng, beta=0.0, base=mixture.biases, components=components)
    path = _MixturePath(network, mixture, moves, rng)
    return follow(path, states, rng, populations=len(islands), stride=stride, longest_step=stride / 2, **pace)


def bridge_rows(
    network: Network, rows: np.ndarray, copies: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's log Σ exp(−E) over its negative values, and its variance, from independent units fitted to it."""
    states, free, owners = copies_of_rows(rows, copies, rng)
    gibbs.sweep(network, states, rng, _SWEEPS_TO_SETTLE_A_ROW, warm_up=_SWEEPS_TO_SETTLE_A_ROW // 2, free=free)
    biases = mean_field_biases(network, states, owners)
    limits = {"stride": _STRIDE_OF_A_ROW, "most_steps": _MOST_STEPS_OF_A_ROW}
    run, log_norms = _follow_rows(network, rows, biases, (states, free, owners), copies, rng, **limits)
    return run.log_ratios[: len(rows)] + log_norms, run.variances[: len(rows)]


def cross_rows(
    network: Network,
    rows: np.ndarray,
    biases: np.ndarray,
    copies: int,
    island_size: int,
    stride: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """For each row, each island's estimate of its log Σ exp(−E). `copies` must fill whole blocks."""
    chains = copies_of_rows(rows, copies, rng)
    run, log_norms = _follow_rows(network, rows, biases, chains, island_size, rng, stride=stride, longest_step=0.5)
    return run.log_ratios.reshape(len(rows), -1) + log_norms[:, None]


def _follow_rows(
    network: Network,
    rows: np.ndarray,
    biases: np.ndarray,
    chains: tuple[np.ndarray, np.ndarray, np.ndarray],
    island_size: int,
    rng: np.random.Generator,
    **limits: Any,
) -> tuple[Annealed, np.ndarray]:
    """Anneal each row's chains from independent units with its column of `biases`. Also return those units' log Z."""
    states, free, owners = chains
    is_unknown = (rows < 0).T
    biases = np.ascontiguousarray(biases * is_unknown)
    gibbs.sweep(network, states, rng, beta=0.0, free=free, base=biases, components=owners)
    path = _RowPath(network, biases, owners, free, rng)
    run = follow(path, states, rng, populations=len(owners) // island_size, **limits)
    bounds = network.topology.bounds
    return run, (groups.log_norms(biases.astype(np.float64), bounds) * is_unknown[bounds[:-1]]).sum(axis=0)


def copies_of_rows(
    rows: np.ndarray, copies: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Chains for each row, with coin flips for its negative values; which bits those are; and each chain's row."""
    num_blocks = bits.count_blocks(len(rows) * copies)
    owners = np.minimum(np.arange(num_blocks * LANES) // copies, len(rows) - 1)
    free = bits.take(bits.pack(rows < 0), owners)
    coin_flips = bits.random_states(num_blocks, rows.shape[1], rng)
    states = bits.take(bits.pack(rows), owners) | (coin_flips & free)
    return states, free, owners.astype(np.uint32)


def _scouts(network: Network, hints: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A block of chains, cooled quickly from independent units, to find modes that no hint lies in."""
    base = independent_biases(network, bits.means(hints))
    scouts = hints[:1].copy()
    gibbs.sweep(network, scouts, rng, _SWEEPS_OF_A_SCOUT, warm_up=_SWEEPS_OF_A_SCOUT, base=base)
    return scouts


@dataclass(frozen=True)
class _MixturePath:
    """p_t(x) ∝ Σ_k q(k, x)^(1 − t) · (exp(−E(x)) / K)^t. Given its component k, a chain takes plain sweeps."""

    network: Network
    mixture: Mixture
    moves: Moves | None
    rng: np.random.Generator

    def __call__(self, states: np.ndarray) -> Weighed:
        nearest, shortfalls = self.mixture.log_joints(states)
        target = -rough_energies(self.network, states) - math.log(len(shortfalls))

        def at(t: float) -> np.ndarray:
            is_plain = t == 1 or len(shortfalls) == 1
            others = math.log(len(shortfalls)) if is_plain else np.log(_odds(shortfalls, t).sum(axis=0))
            return (1 - t) * nearest + others + t * target

        return Weighed(at, lambda moved, t, chosen: self._move(moved, t, shortfalls[:, chosen]))

    def _move(self, states: np.ndarray, t: float, shortfalls: np.ndarray) -> None:
        base, components = self.mixture.biases, self._draw_components(shortfalls, t)
        if self.moves:
            self.moves.offer(states, self.rng, t, base, components)
        gibbs.sweep(self.network, states, self.rng, SWEEPS_PER_TEMPERATURE, beta=t, base=base, components=components)

    def _draw_components(self, shortfalls: np.ndarray, t: float) -> np.ndarray:
        if len(shortfalls) == 1:
            return gibbs.NO_COMPONENTS
        edges = _odds(shortfalls, t)
        # Several times as quick as NumPy's cumsum down columns.
        for earlier, later in pairwise(edges):
            later += earlier
        picks = edges[-1] * self.rng.random(edges.shape[1], np.float32)
        return (edges[:-1] < picks).sum(axis=0, dtype=np.uint32)


def _odds(shortfalls: np.ndarray, t: float) -> np.ndarray:
    """Of each component against a chain's nearest. The floor keeps clear of denormal numbers, which are slow."""
    return np.exp(np.maximum(np.float32(1 - t) * shortfalls, -60))


@dataclass(frozen=True)
class _RowPath:
    """From each row's own column of `biases` to the network, with the row's known values held."""

    network: Network
    biases: np.ndarray
    owners: np.ndarray
    free: np.ndarray
    rng: np.random.Generator

    def __call__(self, states: np.ndarray) -> Weighed:
        start = gibbs.own_linear_sums(self.biases, self.owners, states)
        change = -rough_energies(self.network, states) - start
        return Weighed(lambda t: t * change, lambda moved, t, _: self._move(moved, t))

    def _move(self, states: np.ndarray, t: float) -> None:
        gibbs.sweep(self.network, states, self.rng, beta=t, free=self.free, base=self.biases, components=self.owners)
