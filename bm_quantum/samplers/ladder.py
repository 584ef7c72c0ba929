"""Parallel tempering with alternating swaps and a ladder that tunes itself (Syed and others, 2022)."""

import math
from dataclasses import dataclass

import numpy as np

from bm_quantum.kernels import gibbs
from bm_quantum.kernels.lanes import ALL_LANES, LANES
from bm_quantum.kernels.network import Network
from bm_quantum.samplers.annealing import without_base
from bm_quantum.samplers.chains import ChainSampler

_REJECTION_PER_RUNG = 0.5


@dataclass
class Ladder:
    """Chains at rising β. Each of a block's 64 lanes is a ladder of its own; one rung is plain Gibbs.

    Attributes:
        states: Packed, with shape (rungs, blocks, units). The last rung is at β = 1.
        rejections: For each neighbouring pair of rungs, the summed share of swaps refused.
        offers: How many times each pair has been offered swaps.
        renewed: Bits, shaped (rungs, blocks), of the chains that have been at the hottest rung.
    """

    betas: np.ndarray
    states: np.ndarray
    rejections: np.ndarray
    offers: np.ndarray
    renewed: np.ndarray

    @classmethod
    def start(cls, betas: np.ndarray, states: np.ndarray) -> Ladder:
        pairs = len(betas) - 1
        return cls(betas, states, np.zeros(pairs), np.zeros(pairs), np.zeros(states.shape[:2], np.uint64))

    @property
    def swap_rates(self) -> np.ndarray:
        return 1 - self.rejections / np.maximum(self.offers, 1)

    @property
    def renewed_share(self) -> float:
        return float(np.bitwise_count(self.renewed[-1]).mean() / LANES)

    def swap(self, network: Network, rng: np.random.Generator, base: np.ndarray | None = None) -> None:
        """Offer swaps to the even pairs of rungs, and then to the odd."""
        rungs, blocks, units = self.states.shape
        energies = gibbs.energies(without_base(network, base), self.states.reshape(rungs * blocks, units))
        self.renewed[0] = ALL_LANES
        for parity in range(min(2, rungs - 1)):
            self._swap(slice(parity, rungs - 1, 2), slice(parity + 1, rungs, 2), energies.reshape(rungs, -1), rng)

    def sweep(
        self,
        sampler: ChainSampler,
        network: Network,
        rng: np.random.Generator,
        num_sweeps: int,
        base: np.ndarray | None = None,
    ) -> None:
        rungs, blocks, units = self.states.shape
        flat = self.states.reshape(rungs * blocks, units)
        sampler.advance(network, flat, rng, num_sweeps, beta=np.repeat(self.betas, blocks), base=base)

    def retuned(self, most_rungs: int, fewest_rungs: int = 3) -> Ladder:
        """A ladder whose neighbouring rungs refuse equal shares of swaps, with as many rungs as that needs."""
        barrier = np.concatenate([[0], np.cumsum(1 - self.swap_rates + 1e-6)])
        rungs = min(most_rungs, max(fewest_rungs, math.ceil(barrier[-1] / _REJECTION_PER_RUNG) + 1))
        positions = np.interp(np.linspace(0, barrier[-1], rungs), barrier, np.arange(len(barrier)))
        betas = np.interp(positions, np.arange(len(barrier)), self.betas)
        return Ladder.start(betas, self.states[np.round(positions).astype(np.intp)])

    def _swap(self, hot: slice, cold: slice, energies: np.ndarray, rng: np.random.Generator) -> None:
        rise = energies[cold] - energies[hot]
        accepted = (self.betas[hot] - self.betas[cold])[:, None] * rise < rng.standard_exponential(rise.shape)
        self.rejections[hot] += 1 - np.count_nonzero(accepted, axis=1) / accepted.shape[1]
        self.offers[hot] += 1
        rise *= accepted
        energies[hot] += rise
        energies[cold] -= rise
        mask = np.packbits(accepted, axis=1, bitorder="little").view(np.uint64)
        for words, lanes in ((self.states, mask[:, :, None]), (self.renewed, mask)):
            difference = (words[hot] ^ words[cold]) & lanes
            words[hot] ^= difference
            words[cold] ^= difference
