"""A weighted population, made of islands that never exchanged chains, whose differences give its error bars."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp, softmax

from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.free_energy import rough_energies
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.network import Network
from bm_quantum.samplers.annealing import resample
from bm_quantum.samplers.precision import LEAST_VARIANCE

SMALLEST_ISLAND = 16
# In standard errors, for log Z and for the worst of many moments.
_CHANCE_GAP, _CHANCE_GAP_OF_MOMENTS = 3.0, 5.0
_MOST_NOISE_UPWARDS = 1.5
# Weights that look even may hide a kind of chain so rare that about this many were due, and none came.
_UNSEEN_CHAINS = 2


@dataclass(frozen=True)
class Population:
    """Packed states at β = 1, in equal islands.

    Attributes:
        log_masses: Each island's part of the estimate of Z. Within an island, chains weigh the same.
        strata: Islands with the same number began alike, so they differ only by chance.
        moments, variances: The means of the units and of some links, and the variances of those estimates.
        num_sweeps: How many each chain has had.
    """

    states: np.ndarray
    log_masses: np.ndarray
    strata: np.ndarray
    moments: np.ndarray
    variances: np.ndarray
    stderr: float
    num_sweeps: int

    @classmethod
    def of(
        cls, network: Network, states: np.ndarray, log_masses: np.ndarray, strata: np.ndarray, num_sweeps: int
    ) -> Population:
        shares = _shares_of(log_masses)
        own_moments = _moments_of_islands(network, states, len(shares))
        moments = shares @ own_moments
        pulls = (shares / (1 - shares))[:, None] * (own_moments - moments)
        variances = _variance_of_sum(pulls, strata)
        unseen = _UNSEEN_CHAINS / (len(states) * LANES)
        stderr = math.hypot(stderr_of_islands(log_masses, strata), unseen, _rounding_of_energies(network, states))
        return cls(states, log_masses, strata, moments, variances, stderr, num_sweeps)

    @property
    def log_z(self) -> float:
        return float(logsumexp(self.log_masses))

    @property
    def num_chains(self) -> int:
        return len(self.states) * LANES

    @property
    def effective_size(self) -> float:
        """The number of independent draws that would give its least certain moment as precisely."""
        worst = (self.variances / (self.moments * (1 - self.moments) + LEAST_VARIANCE)).max()
        return max(1.0, 1 / max(float(worst), 1 / self.num_chains))

    def joined(self, other: Population, network: Network) -> Population:
        """The two as one, each with half the say. Their islands must be of one size."""
        states = np.concatenate([self.states, other.states])
        log_masses = np.concatenate([self.log_masses, other.log_masses]) - math.log(2)
        strata = np.concatenate([self.strata, self.strata.max() + 1 + other.strata])
        return Population.of(network, states, log_masses, strata, self.num_sweeps)

    def doubted(self, log_z_gap: float, moment_gaps: np.ndarray) -> Population:
        """With error bars that also cover these gaps."""
        return replace(self, stderr=math.hypot(self.stderr, log_z_gap), variances=self.variances + moment_gaps**2)

    def shortfall(self, other: Population) -> tuple[float, np.ndarray]:
        """How much mass the other found that this lacks, beyond chance: as log Z, and as each moment's error.

        A run can miss mass but not invent it, so a run that shows *less* of something is no evidence against this one.
        """
        gap, noise = other.log_z - self.log_z, math.hypot(self.stderr, other.stderr)
        # However noisy the other is, an unbiased estimate of Z is k nats too high with a chance under exp(−k).
        noise = min(noise, self.stderr + _MOST_NOISE_UPWARDS)
        log_z_gap = gap if gap > _CHANCE_GAP * noise else 0.0
        # Take the least that the other's mass could well be.
        ratio = math.exp(min(0.0, gap - 2 * noise))
        noises = np.sqrt(self.variances + ratio**2 * other.variances + 1e-5)
        more_on = ratio * other.moments - self.moments
        more_off = ratio * (1 - other.moments) - (1 - self.moments)
        gaps = np.maximum(more_on, more_off)
        return log_z_gap, np.maximum(gaps * (gaps > _CHANCE_GAP_OF_MOMENTS * noises), min(0.5, log_z_gap / 2))

    def pick(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Equally weighted states in a random order, with as few repeats as the weights allow."""
        island_size = self.num_chains // len(self.log_masses)
        chosen = resample(np.repeat(softmax(self.log_masses), island_size)[None], rng, count)
        return bits.take(self.states, rng.permutation(chosen))

    def worth_of(self, count: int) -> float:
        """How many independent draws `count` picked ones are worth."""
        noise_of_picking = max(0.0, 1 / count - 1 / self.num_chains)
        return min(count, 1 / (1 / self.effective_size + noise_of_picking))


def stderr_of_islands(log_masses: np.ndarray, strata: np.ndarray) -> float:
    """Of the log of their total mass. `strata` is as in `Population`, sorted, with at least two islands in each."""
    shares, sizes = _shares_of(log_masses), np.bincount(strata)
    plain = float(_variance_of_sum(shares[:, None], strata)[0])
    # Estimates of Z are skewed, so the few large ones that set their variance may be missing. Their logs show it.
    mean_logs = np.bincount(strata, log_masses) / sizes
    spreads = np.bincount(strata, (log_masses - mean_logs[strata]) ** 2) / (sizes - 1)
    skewed = np.minimum(spreads * (1 + spreads / 2) / sizes, 4 * spreads) @ np.bincount(strata, shares) ** 2
    return math.sqrt(max(plain, float(skewed)))


def _shares_of(log_masses: np.ndarray) -> np.ndarray:
    """With no weight at all, the others could not show how far one dominant island is from them."""
    return softmax(np.maximum(log_masses, log_masses.max() - 15))


def _moments_of_islands(network: Network, states: np.ndarray, num_islands: int) -> np.ndarray:
    """Links count too, since symmetry may make every unit's mean right while the pattern is wrong."""
    topology = network.topology
    some = slice(None, None, 1 + topology.num_links // topology.num_units)
    words = np.concatenate([states, states[:, topology.first[some]] & states[:, topology.second[some]]], axis=1)
    quarters = np.bitwise_count(np.ascontiguousarray(words).view(np.uint16)).reshape(len(words), -1, 4)
    counts = quarters.transpose(0, 2, 1).reshape(num_islands, -1, words.shape[1])
    return counts.sum(axis=1, dtype=np.int32) / (counts.shape[1] * SMALLEST_ISLAND)


def _rounding_of_energies(network: Network, states: np.ndarray) -> float:
    """Weights come from rough energies, whose errors every island shares."""
    some = bits.take(states, np.arange(LANES) * len(states))
    return float(np.abs(rough_energies(network, some) - gibbs.energies(network, some)).mean())


def _variance_of_sum(terms: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Of each column's sum, for independent rows that are alike within a stratum. `strata` is sorted."""
    sizes = np.bincount(strata)
    means = np.add.reduceat(terms, np.cumsum(sizes) - sizes) / sizes[:, None]
    return (sizes / (sizes - 1))[strata] @ (terms - means[strata]) ** 2
