"""Parallel tempering as a sampler."""

import math
from typing import Any, ClassVar

import numpy as np

from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.network import Network
from bm_quantum.samplers.chains import GibbsSampler
from bm_quantum.samplers.ladder import Ladder
from bm_quantum.samplers.local import Capabilities, LocalSampler
from bm_quantum.samplers.samplesets import Draws
from bm_quantum.samplers.second_opinion import checked

__all__ = ["TemperingSampler"]

_MOST_RUNGS = 48
_TUNING_ROUNDS = (4, 4, 8, 8, 16, 32)
_RENEWALS_BEFORE_READING, _READS_OF_A_LADDER = 3, 32
_FORGOTTEN = 0.1
_RENEWED_SHARE = 0.9
_SWEEPS_PER_ROUND = 2
_WORK_OF_A_ROUND = 4e6
_WORK_OF_A_RENEWAL = 1e9


class TemperingSampler(LocalSampler):
    """Parallel tempering on the Gibbs kernel, for models whose modes are far apart.

    The ladder chooses its own temperatures. It then runs until the chains at β = 1 have several times been
    replaced by ones from β = 0. `info["mixed"]` is false if it ran out of effort first. No ladder finds a narrow mode,
    so the reads are set beside the default draws of `GibbsSampler`, which replace them if they differ.
    `info["replaced"]` says whether they did.

    `sample` also takes:
        num_sweeps: After tuning, give each read a ladder of its own for this many sweeps, and check nothing.
        effort: As for `GibbsSampler`.
    """

    name = "tempering"
    options: ClassVar[tuple[str, ...]] = ("num_sweeps", "effort")
    capabilities = Capabilities(tempers=True, takes_hints=True)

    def draw(self, network: Network, num_reads: int, rng: np.random.Generator, **options: Any) -> Draws:
        ladder, wanted = _tuned_ladder(network, rng), bits.count_blocks(num_reads)
        work = len(ladder.betas) * network.topology.sweep_work
        shared_width = min(math.ceil(wanted / _READS_OF_A_LADDER), max(2, int(_WORK_OF_A_ROUND / work)))
        width = wanted if "num_sweeps" in options else shared_width
        ladder = Ladder.start(ladder.betas, np.repeat(ladder.states, width, axis=1))
        if "num_sweeps" in options:
            for _ in range(math.ceil(options["num_sweeps"] / _SWEEPS_PER_ROUND)):
                _run_round(ladder, network, rng)
            states, mixed = ladder.states[-1], ladder.renewed_share >= _RENEWED_SHARE
        else:
            most_rounds = max(32, min(1000, int(_WORK_OF_A_RENEWAL / (work * width * _SWEEPS_PER_ROUND))))
            mixed = all(_renew(ladder, network, rng, most_rounds) for _ in range(_RENEWALS_BEFORE_READING))
            reads = [ladder.states[-1].copy()]
            interval = 2 * _rounds_to_forget(ladder, network, rng, most_rounds // 4) if width < wanted else 0
            while len(reads) * width < wanted:
                for _ in range(interval):
                    _run_round(ladder, network, rng)
                reads.append(ladder.states[-1].copy())
            states = np.concatenate(reads)[:wanted]
        info = {"betas": ladder.betas.tolist(), "swap_rates": ladder.swap_rates.tolist(), "mixed": mixed}
        own = Draws(states, num_reads, info)
        return own if "num_sweeps" in options else checked(network, own, rng, **options)


def _tuned_ladder(network: Network, rng: np.random.Generator) -> Ladder:
    states = bits.random_states(1, network.num_units, rng)
    hottest = 1 / max(2.0, float(gibbs.energies(network, states).std()))
    rungs = min(_MOST_RUNGS - 1, 2 + round(-2 * math.log(hottest)))
    betas = np.concatenate([[0], np.geomspace(hottest, 1, rungs)])
    ladder = Ladder.start(betas, bits.random_states(len(betas), network.num_units, rng)[:, None].copy())
    for rounds in _TUNING_ROUNDS:
        for _ in range(rounds):
            _run_round(ladder, network, rng)
        ladder = ladder.retuned(_MOST_RUNGS)
    return ladder


def _renew(ladder: Ladder, network: Network, rng: np.random.Generator, most_rounds: int) -> bool:
    """Run until nearly every chain at β = 1 has been at β = 0 since the call began."""
    ladder.renewed[:] = 0
    for _ in range(most_rounds):
        _run_round(ladder, network, rng)
        if ladder.renewed_share >= _RENEWED_SHARE:
            return True
    return False


def _rounds_to_forget(ladder: Ladder, network: Network, rng: np.random.Generator, most_rounds: int) -> int:
    before = ladder.states[-1].copy()
    for rounds in range(1, most_rounds):
        _run_round(ladder, network, rng)
        if rounds > 1 and bits.correlation(before, ladder.states[-1]) < _FORGOTTEN:
            return rounds
    return most_rounds


def _run_round(ladder: Ladder, network: Network, rng: np.random.Generator) -> None:
    ladder.swap(network, rng)
    ladder.sweep(GibbsSampler(), network, rng, _SWEEPS_PER_ROUND)
