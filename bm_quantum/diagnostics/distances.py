"""How far samples are from a model's distribution, beside how far perfect draws would be."""

import math
from typing import Any, NamedTuple

import numpy as np

from bm_quantum.diagnostics.temperature import Temperature, global_temperature
from bm_quantum.kernels import gibbs
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.moments import MomentCounter
from bm_quantum.kernels.network import Network
from bm_quantum.samplers.enumeration import enumeration_of

_WORK_OF_A_QUICK_FIT = 2e6
# Some hundredths of a second, which is little beside the job whose reads it measures.
_WORK_OF_A_THERMOMETER = 3e7
_SWEEPS_TO_RELAX = 16
_MOST_QUICK_BLOCKS = 128
_TOLERATED_MOMENT_ERROR = 0.02


class Divergence(NamedTuple):
    total_variation: float
    kl: float


def divergence(log_chances: np.ndarray, counts: np.ndarray) -> Divergence:
    """Between the model and samples, from the model's log p of each distinct sampled state and its count."""
    shares = counts / counts.sum()
    excess = np.maximum(shares - np.exp(log_chances), 0)
    return Divergence(float(excess.sum()), float((shares * (np.log(shares) - log_chances)).sum()))


def distinct_rows(rows: np.ndarray, counts: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The position of one of each distinct row, and how often that row occurred."""
    packed = np.packbits(rows, axis=1)
    packed = np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8)))
    keys = packed.view(np.uint64 if packed.shape[1] == 8 else f"V{packed.shape[1]}").ravel()
    _, groups = np.unique(keys, return_inverse=True)
    positions = np.empty(groups.max() + 1, np.intp)
    positions[groups] = np.arange(len(groups))
    return positions, np.bincount(groups, counts)


def moment_error(moments: np.ndarray, reference: np.ndarray, num_reads: float) -> tuple[float, float]:
    """The root mean square error of `moments`, and what as many perfect draws would show."""
    noise = np.mean(reference * (1 - reference)) / num_reads
    return math.sqrt(np.mean((moments - reference) ** 2)), math.sqrt(max(noise, 0.0))


def quick_fit(network: Network, states: np.ndarray, num_reads: int, rng: np.random.Generator) -> dict[str, Any]:
    """A check of a few thousand reads that takes milliseconds.

    They are compared with exact draws or, for a larger model, with themselves after some Gibbs sweeps, which
    would leave true samples' moments unchanged. The second way cannot see a wrong balance between modes.
    """
    pair, count = _Pair(network, states, num_reads, _WORK_OF_A_QUICK_FIT, rng), MomentCounter(network.topology)
    ours = count(network, pair.reads, np.ones(pair.num_reads))
    theirs = count(network, pair.draws, np.ones(pair.num_draws))
    error, noise = moment_error(ours, theirs, 1 / (1 / pair.num_reads + 1 / pair.num_draws))
    return {
        "reference": "exact" if pair.is_exact else "relaxed",
        "moment_error": error,
        "moment_noise": noise,
        "energy_beta": pair.global_temperature(network, 1.0).beta,
        "passed": bool(error <= math.hypot(3 * noise, _TOLERATED_MOMENT_ERROR)),
    }


def quick_global_temperature(
    network: Network, states: np.ndarray, num_reads: int, expected: float, rng: np.random.Generator
) -> Temperature:
    """The β that matches the mean energy of reads whose β should be about `expected`.

    The reference is as in `quick_fit`, so for a larger model this sees only what some sweeps can change.
    """
    pair = _Pair(network.scaled(expected), states, num_reads, _WORK_OF_A_THERMOMETER, rng)
    return pair.global_temperature(network, expected)


class _Pair:
    """As many of the reads as `work` allows, and draws from `target` to set beside them. Both are packed."""

    def __init__(
        self, target: Network, states: np.ndarray, num_reads: int, work: float, rng: np.random.Generator
    ) -> None:
        affordable = work / target.topology.sweep_work / _SWEEPS_TO_RELAX
        self.reads = states[: int(np.clip(affordable, 2, _MOST_QUICK_BLOCKS))]
        self.num_reads, enumeration = min(num_reads, len(self.reads) * LANES), enumeration_of(target)
        self.is_exact = enumeration.work <= work
        if self.is_exact:
            self.draws, self.num_draws = enumeration.draw(_MOST_QUICK_BLOCKS, rng), _MOST_QUICK_BLOCKS * LANES
        else:
            self.draws, self.num_draws = self.reads.copy(), self.num_reads
            gibbs.sweep(target, self.draws, rng, _SWEEPS_TO_RELAX)

    def global_temperature(self, network: Network, at: float) -> Temperature:
        """The reads' β for `network`, of which the target is `at` times."""
        ours = gibbs.energies(network, self.reads)[: self.num_reads]
        theirs = gibbs.energies(network, self.draws)[: self.num_draws]
        return global_temperature(ours, np.ones(self.num_reads), theirs, at)
