"""Test reads against true draws from the model at one temperature."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import rel_entr

from bm_quantum.diagnostics.distances import Divergence, distinct_rows, divergence, moment_error
from bm_quantum.diagnostics.independence import effective_reads
from bm_quantum.diagnostics.temperature import Temperature, flip_costs, global_temperature, local_temperature
from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.moments import MomentCounter
from bm_quantum.kernels.network import Network
from bm_quantum.samplers.exact import exact_method
from bm_quantum.samplers.tempering import TemperingSampler

# Each of the four tests wrongly fails true samples at most this often.
_FALSE_ALARMS = 0.005
_STANDARD_ERRORS = 3.5
_FEWEST_FOR_A_LOCAL_TEST = 50
_MOST_FLIPS = 10_000_000
_WORK_OF_EXACT_DRAWS, _WORK_OF_A_TEMPERED_SWEEP = 5e9, 5e5
_REFERENCE_VALUES = 20_000_000
_MOST_REPLICAS = 4


class Reads:
    """The reads under audit, as distinct rows with counts, and what can be said of them with no reference."""

    def __init__(self, network: Network, rows: np.ndarray, counts: np.ndarray) -> None:
        self.network, self.size = network, int(counts.sum())
        states = bits.pack(rows)
        energies = gibbs.energies(network, states)[: len(rows)]
        positions, self.counts = distinct_rows(rows, counts)
        self.states, self.energies = bits.take(states, positions), energies[positions]
        steps = np.diff(energies)
        is_sorted = steps.min(initial=0) > -1e-9 or steps.max(initial=0) < 1e-9
        # Merging or sorting loses the order in time, and with it any sign of correlation.
        self.has_time_order = bool((counts == 1).all() and not is_sorted)
        self.effective = effective_reads(rows, energies) if self.has_time_order else float(self.size)

        some = len(positions) if len(positions) * network.num_units <= _MOST_FLIPS else 0
        chosen = positions if some else np.linspace(0, len(rows) - 1, _MOST_FLIPS // network.num_units + 1).astype(int)
        weights = self.counts if some else counts[chosen].astype(np.float64)
        costs = flip_costs(network, bits.take(states, chosen), len(chosen))
        is_excited = (costs < -1e-5 * np.abs(costs).mean()).any(axis=0)
        self.excited = int(weights @ is_excited)
        self.frozen_share = 1 - self.excited / weights.sum()
        self.local = self.widened(local_temperature(costs, weights))

    def widened(self, temperature: Temperature) -> Temperature:
        """With an error bar that allows for correlation between reads."""
        if temperature.stderr is None:
            return temperature
        return Temperature(float(temperature.beta or 0), temperature.stderr * math.sqrt(self.size / self.effective))

    @cached_property
    def moments(self) -> np.ndarray:
        return MomentCounter(self.network.topology)(self.network, self.states, self.counts)


@dataclass(frozen=True)
class Comparison:
    """`failures` says in words how the reads differ from the reference, which is exact or tempered draws."""

    reference: str
    energy: Temperature
    moment_error: float
    perfect_moment_error: float
    divergence: Divergence | None
    perfect_divergence: Divergence | None
    failures: tuple[str, ...]


def compare(reads: Reads, beta: float, rng: np.random.Generator) -> Comparison:
    network, size = reads.network, max(1, round(reads.effective))
    target = network.scaled(beta)
    if method := exact_method(target, _WORK_OF_EXACT_DRAWS):
        wanted = max(size, min(max(_MOST_REPLICAS * size, 2**16), _REFERENCE_VALUES // network.num_units))
        kind, states = "exact", method.draw(bits.count_blocks(wanted), rng)
    else:
        blocks = int(np.clip(_WORK_OF_A_TEMPERED_SWEEP / network.topology.sweep_work, 16, 512))
        states, _, info = TemperingSampler().draw(target, blocks * LANES, rng)
        kind = "tempered" if info["mixed"] else "unmixed"
    energies, moments = gibbs.energies(network, states), MomentCounter(network.topology)(network, states)

    failures = []
    local, stderr = reads.local
    is_testable = min(reads.excited, size) >= _FEWEST_FOR_A_LOCAL_TEST
    if is_testable and local is not None and stderr is not None and abs(local - beta) > _STANDARD_ERRORS * stderr:
        failures.append(f"single flips show β = {reads.local}")
    levels = np.unique(np.quantile(energies[: 2**18], [0, 0.05, 0.25, 0.5, 0.75, 0.95, 0.999])) + 1e-7
    below = np.array(
        [[reads.counts @ (reads.energies <= level) / reads.size, np.mean(energies <= level)] for level in levels]
    )
    if _shares_differ(below[:, 0], below[:, 1], size, len(energies)):
        is_low = np.average(reads.energies, weights=reads.counts) < energies.mean()
        failures.append(f"their energies are too {'low' if is_low else 'high'}")
    if _shares_differ(reads.moments, moments, size, len(energies)):
        failures.append(f"a mean or pair moment is off by {np.abs(reads.moments - moments).max():.2g}")

    own = perfect = None
    if method:
        log_z, replicas = method.log_partition(), min(_MOST_REPLICAS, len(energies) // size)
        own, figures = divergence(-beta * reads.energies - log_z, reads.counts), []
        for start, rows in enumerate(np.split(bits.unpack(states, replicas * size), replicas)):
            positions, counts = distinct_rows(rows)
            figures.append(divergence(-beta * energies[start * size + positions] - log_z, counts))
        perfect = Divergence(*np.mean(figures, axis=0).tolist())
        # McDiarmid's bound, since one read moves total variation by at most 1 / size.
        if own[0] - perfect[0] > math.sqrt(-math.log(_FALSE_ALARMS) * (1 + 1 / replicas) / (2 * size)):
            failures.append(f"total variation is {own[0]:.3f} where perfect draws show {perfect[0]:.3f}")

    energy = reads.widened(global_temperature(reads.energies, reads.counts, energies, beta))
    errors = moment_error(reads.moments, moments, 1 / (1 / size + 1 / len(energies)))
    return Comparison(kind, energy, *errors, own, perfect, tuple(failures))


def _shares_differ(ours: np.ndarray, theirs: np.ndarray, our_size: int, their_size: int) -> bool:
    """A likelihood-ratio test of each pair of shares, by Chernoff's bound, which holds for rare events too."""
    ours, theirs = ours.clip(0, 1), theirs.clip(0, 1)
    pooled = np.clip((our_size * ours + their_size * theirs) / (our_size + their_size), 1e-15, 1 - 1e-15)
    surprise = sum(
        size * (rel_entr(share, pooled) + rel_entr(1 - share, 1 - pooled))
        for share, size in ((ours, our_size), (theirs, their_size))
    )
    return bool(np.max(surprise) > math.log(len(ours) / _FALSE_ALARMS))
