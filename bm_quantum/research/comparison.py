"""Test reads against true draws from the model at one temperature."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import rel_entr

from bm_quantum.diagnostics.distances import Divergence, distinct_rows, divergence, moment_error
from bm_quantum.diagnostics.temperature import Temperature
from bm_quantum.kernels import bits
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.network import Network
from bm_quantum.research.reads import Reads
from bm_quantum.samplers import equilibrium
from bm_quantum.samplers.exact import exact_method
from bm_quantum.samplers.precision import is_imprecise

# Each of the four tests wrongly fails true samples at most this often.
_FALSE_ALARMS = 0.005
_STANDARD_ERRORS = 3.5
_FEWEST_FOR_A_LOCAL_TEST = 50
_WORK_OF_EXACT_DRAWS, _WORK_OF_A_SWEEP = 5e9, 5e5
_FEWEST_BLOCKS, _MOST_BLOCKS = 16, 512
# As in `equilibrium.Request`. An audit may need three references, and a hopeless one is of no use.
_EFFORT, _PATIENCE = 0.5, 20.0
_REFERENCE_VALUES = 20_000_000
_MOST_REPLICAS = 4


@dataclass(frozen=True)
class Comparison:
    """`failures` says in words how the reads differ from true draws. An "unmixed" reference is not used."""

    reference: str
    energy: Temperature
    moment_error: float
    perfect_moment_error: float
    divergence: Divergence | None
    perfect_divergence: Divergence | None
    failures: tuple[str, ...]


def compare(reads: Reads, beta: float, rng: np.random.Generator) -> Comparison:
    network, size = reads.network, max(1, round(reads.effective))
    target = network.scaled(beta).without_idle_links()
    if method := exact_method(target, _WORK_OF_EXACT_DRAWS):
        wanted = max(size, min(max(_MOST_REPLICAS * size, 2**16), _REFERENCE_VALUES // network.num_units))
        kind, states = "exact", method.draw(bits.count_blocks(wanted), rng)
        worth = float(len(states) * LANES)
    else:
        kind, states, worth = _sampled_reference(reads, target, rng)
    states, num_draws = reads.as_read(states), len(states) * LANES
    moments, energies = reads.moments_of(states), reads.energies_of(states, beta)
    own_energies = reads.energies_of(reads.states, beta)

    failures = []
    local, stderr = reads.local
    is_testable = min(reads.excited, size) >= _FEWEST_FOR_A_LOCAL_TEST
    if is_testable and local is not None and stderr is not None and abs(local - beta) > _STANDARD_ERRORS * stderr:
        failures.append(f"single flips show β = {reads.local}")
    errors = moment_error(reads.moments, moments, 1 / (1 / size + 1 / worth))
    if kind == "unmixed":
        return Comparison(kind, Temperature(), *errors, None, None, tuple(failures))
    if energies is not None and own_energies is not None:
        own_energies = own_energies[: len(reads.counts)]
        failures += _energy_failures(own_energies, reads.counts, size, energies, worth)
    if _shares_differ(reads.moments, moments, size, worth):
        failures.append(f"a mean or pair moment is off by {np.abs(reads.moments - moments).max():.2g}")

    own = perfect = None
    if method and energies is not None and own_energies is not None:
        log_z, replicas = method.log_partition(), min(_MOST_REPLICAS, num_draws // size)
        own, figures = divergence(-own_energies - log_z, reads.counts), []
        for start, rows in enumerate(np.split(bits.unpack(states, replicas * size), replicas)):
            positions, counts = distinct_rows(rows)
            figures.append(divergence(-energies[start * size + positions] - log_z, counts))
        perfect = Divergence(*np.mean(figures, axis=0).tolist())
        # McDiarmid's bound, since one read moves total variation by at most 1 / size.
        if own[0] - perfect[0] > math.sqrt(-math.log(_FALSE_ALARMS) * (1 + 1 / replicas) / (2 * size)):
            failures.append(f"total variation is {own[0]:.3f} where perfect draws show {perfect[0]:.3f}")

    return Comparison(kind, reads.energy_temperature(states, beta), *errors, own, perfect, tuple(failures))


def _sampled_reference(reads: Reads, target: Network, rng: np.random.Generator) -> tuple[str, np.ndarray, float]:
    """Its kind, packed draws, and how many independent ones they are worth. Any mode that the reads show is a hint."""
    affordable = np.clip(_WORK_OF_A_SWEEP / target.topology.sweep_work, _FEWEST_BLOCKS, _MOST_BLOCKS)
    num_blocks = int(np.clip(bits.count_blocks(_MOST_REPLICAS * reads.size), _FEWEST_BLOCKS, affordable))
    request = equilibrium.Request(reads.as_hints(rng), _EFFORT, patience=_PATIENCE)
    draws = equilibrium.draw(target, num_blocks * LANES, rng, request)
    kind = "unmixed" if is_imprecise(draws) else "exact" if draws.info["start"] == "exact" else "sampled"
    return kind, draws.states, draws.info["effective_reads"]


def _energy_failures(ours: np.ndarray, counts: np.ndarray, size: int, theirs: np.ndarray, worth: float) -> list[str]:
    """Compare the shares that lie under several levels of energy."""
    levels = np.unique(np.quantile(theirs[: 2**18], [0, 0.05, 0.25, 0.5, 0.75, 0.95, 0.999])) + 1e-7
    our_shares = np.array([np.average(ours <= level, weights=counts) for level in levels])
    their_shares = np.array([np.mean(theirs <= level) for level in levels])
    if not _shares_differ(our_shares, their_shares, size, worth):
        return []
    return [f"their energies are too {'low' if np.average(ours, weights=counts) < theirs.mean() else 'high'}"]


def _shares_differ(ours: np.ndarray, theirs: np.ndarray, our_size: int, their_size: float) -> bool:
    """A likelihood-ratio test of each pair of shares, by Chernoff's bound, which holds for rare events too."""
    ours, theirs = ours.clip(0, 1), theirs.clip(0, 1)
    pooled = np.clip((our_size * ours + their_size * theirs) / (our_size + their_size), 1e-15, 1 - 1e-15)
    surprise = sum(
        size * (rel_entr(share, pooled) + rel_entr(1 - share, 1 - pooled))
        for share, size in ((ours, our_size), (theirs, their_size))
    )
    return bool(np.max(surprise) > math.log(len(ours) / _FALSE_ALARMS))
