"""The reads under audit, of every unit or of some, and the measures by which they are set beside true draws."""

import math
from functools import cached_property

import numpy as np

from bm_quantum.diagnostics.distances import distinct_rows
from bm_quantum.diagnostics.independence import effective_reads
from bm_quantum.diagnostics.kinship import family_of_copies, family_of_likenesses
from bm_quantum.diagnostics.marginal import Marginal
from bm_quantum.diagnostics.temperature import (
    Temperature,
    flip_costs,
    global_temperature,
    local_temperature,
    typical_cost,
)
from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.lanes import ALL_LANES, LANES
from bm_quantum.kernels.moments import MomentCounter
from bm_quantum.kernels.network import Network, Topology
from bm_quantum.model.graph import canonical_links

_MOST_FLIPS = 10_000_000
# A marginal's temperature is found in NumPy, by some tens of passes over this many values.
_MOST_MARGINAL_VALUES = 2_000_000
_FEWEST_ROWS_TO_FLIP = 16
_MOST_PAIRS = 5000
_NUM_HINTS, _SWEEPS_TO_COMPLETE, _SWEEPS_APART = 512, 8, 32


class Reads:
    """Reads of every unit, as distinct rows with counts, and what can be said of them with no reference.

    Attributes:
        effective: How many independent reads they are worth: by their order in time, by their kinship, and by
            what their sampler `claimed`, whichever is the least.
        has_kin: Whether their kinship set that.
        local: Their β from single flips.
        excited, frozen_share: The number of reads that a flip would make likelier, and the share that none would.
    """

    def __init__(
        self, network: Network, rows: np.ndarray, counts: np.ndarray, claimed: float, rng: np.random.Generator
    ) -> None:
        self.network, self.size = network, int(counts.sum())
        states = bits.pack(rows)
        energies = self._energies_in_order(states)[: len(rows)]
        positions, self.counts = distinct_rows(rows, counts)
        self.states = bits.take(states, positions)
        steps = np.diff(energies)
        is_sorted = steps.min(initial=0) > -1e-9 or steps.max(initial=0) < 1e-9
        # Merging or sorting loses the order in time, and with it any sign of correlation.
        self.has_time_order = bool((counts == 1).all() and not is_sorted)
        self.effective = min(claimed, effective_reads(rows, energies) if self.has_time_order else float(self.size))

        if len(positions) <= self._most_rows_to_flip:
            chosen, weights = positions, self.counts
        else:
            chosen = np.linspace(0, len(rows) - 1, self._most_rows_to_flip + 1).astype(int)
            weights = counts[chosen].astype(np.float64)
        local, costs = self._local_temperature(bits.take(states, chosen), weights)
        self.excited = int(weights @ (costs < -1e-5 * typical_cost(costs)).any(axis=0))
        self.frozen_share = 1 - self.excited / weights.sum()
        # Frozen reads are alike because they are frozen, and sweeps would not part them.
        unrelated = self.size / (self._family_size(local.beta, rng) if local.beta and local.beta > 0 else 1)
        self.has_kin = unrelated < self.effective / 1.2
        self.effective = max(1.0, min(self.effective, unrelated))
        self.local = self._widened(local)

    @cached_property
    def moments(self) -> np.ndarray:
        return self.moments_of(self.states, self.counts)

    def as_read(self, states: np.ndarray) -> np.ndarray:
        """What a read would show of states of every unit. The other methods take states of this kind."""
        return states

    def moments_of(self, states: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
        return MomentCounter(self.network.topology)(self.network, states, counts)

    def energies_of(self, states: np.ndarray, beta: float) -> np.ndarray | None:
        """−log p of each state at β, but for log Z; or None if that is out of reach."""
        return beta * gibbs.energies(self.network, states)

    def energy_temperature(self, reference: np.ndarray, beta: float) -> Temperature:
        """The β that matches their mean energy, from `reference`, which are true draws at `beta`."""
        ours = gibbs.energies(self.network, self.states)[: len(self.counts)]
        return self._widened(global_temperature(ours, self.counts, gibbs.energies(self.network, reference), beta))

    def as_hints(self, rng: np.random.Generator) -> np.ndarray:
        """Packed states of every unit, in the modes that the reads show."""
        return self._completed(bits.take(self.states, rng.integers(len(self.counts), size=_NUM_HINTS)), rng)

    def _completed(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return states

    def _family_size(self, beta: float, rng: np.random.Generator) -> float:
        def parted(states: np.ndarray) -> np.ndarray:
            whole = self._completed(states.copy(), rng)
            gibbs.sweep(self.network, whole, rng, _SWEEPS_APART, beta=beta)
            return self.as_read(whole)

        def costs(states: np.ndarray, count: int) -> np.ndarray:
            return beta * self._flip_costs(states, count, beta)

        of_copies = family_of_copies(
            self.states, self.counts, self._energies_in_order(self.states), costs, self._most_rows_to_flip
        )
        return max(of_copies, family_of_likenesses(self.states, self.counts, parted, rng))

    def _flip_costs(self, states: np.ndarray, count: int, beta: float) -> np.ndarray:
        return flip_costs(self.network, states, count)

    @property
    def _most_rows_to_flip(self) -> int:
        return _MOST_FLIPS // self.network.num_units

    def _energies_in_order(self, states: np.ndarray) -> np.ndarray:
        """What a sampler would have sorted the rows by."""
        return gibbs.energies(self.network, states)

    def _local_temperature(self, states: np.ndarray, counts: np.ndarray) -> tuple[Temperature, np.ndarray]:
        """With the cost of each flip, shaped (units, rows)."""
        costs = flip_costs(self.network, states, len(counts))
        return local_temperature(costs, counts), costs

    def _widened(self, temperature: Temperature) -> Temperature:
        """With an error bar that allows for correlation between reads."""
        if temperature.stderr is None:
            return temperature
        return Temperature(float(temperature.beta or 0), temperature.stderr * math.sqrt(self.size / self.effective))


class VisibleReads(Reads):
    """Reads of the units in `is_read` alone. If the rest are linked to each other, only moments can be compared."""

    def __init__(
        self,
        network: Network,
        is_read: np.ndarray,
        rows: np.ndarray,
        counts: np.ndarray,
        claimed: float,
        rng: np.random.Generator,
    ) -> None:
        topology, self._is_read = network.topology, is_read
        is_summable = (is_read[topology.first] | is_read[topology.second]).all()
        self.marginal = Marginal(network, is_read) if is_summable else None
        self._pairs = _pairs_to_compare(rows.shape[1])
        super().__init__(network, rows, counts, claimed, rng)

    def as_read(self, states: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(states[:, self._is_read])

    def moments_of(self, states: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
        unweighted = Network(self._pairs, np.zeros(self._pairs.num_units + self._pairs.num_links))
        return MomentCounter(self._pairs)(unweighted, states, counts)

    def energies_of(self, states: np.ndarray, beta: float) -> np.ndarray | None:
        if self.marginal is None:
            return None
        parts = np.array_split(states, min(len(states), math.ceil(len(states) * LANES / self._most_rows_to_weigh)))
        return np.concatenate([self.marginal.free_energies(bits.unpack(part), beta) for part in parts])

    def energy_temperature(self, reference: np.ndarray, beta: float) -> Temperature:
        if self.marginal is None:
            return Temperature()
        rows, counts = bits.unpack(self.states, len(self.counts)), self.counts
        if len(rows) > self._most_rows_to_weigh:
            ranks = np.linspace(0, self.size - 1, self._most_rows_to_weigh)
            rows, counts = rows[np.searchsorted(np.cumsum(counts), ranks, "right")], np.ones(len(ranks))
        draws = bits.unpack(reference[: bits.count_blocks(self._most_rows_to_weigh)])
        return self._widened(self.marginal.global_temperature(rows, counts, draws, beta))

    def _completed(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        whole = bits.random_states(len(states), self.network.num_units, rng)
        whole[:, self._is_read] = states
        free = np.tile(~self._is_read * ALL_LANES, (len(states), 1))
        gibbs.sweep(self.network, whole, rng, _SWEEPS_TO_COMPLETE, free=free)
        return whole

    def _flip_costs(self, states: np.ndarray, count: int, beta: float) -> np.ndarray:
        assert self.marginal is not None  # with none there is no temperature, and kin are not looked for
        return self.marginal.flip_costs(bits.unpack(states, count), beta).T

    @property
    def _most_rows_to_weigh(self) -> int:
        return max(LANES, _MOST_MARGINAL_VALUES // self.network.num_units)

    @property
    def _most_rows_to_flip(self) -> int:
        return max(_FEWEST_ROWS_TO_FLIP, _MOST_MARGINAL_VALUES // (self.marginal.flip_work if self.marginal else 1))

    def _energies_in_order(self, states: np.ndarray) -> np.ndarray:
        energies = self.energies_of(states, 1.0)
        return bits.unpack(states).sum(axis=1, dtype=np.float64) if energies is None else energies

    def _local_temperature(self, states: np.ndarray, counts: np.ndarray) -> tuple[Temperature, np.ndarray]:
        if self.marginal is None:
            return Temperature(), -np.ones((1, len(counts)))  # nothing shows that any read is frozen
        rows = bits.unpack(states, len(counts))
        local = self.marginal.local_temperature(rows, counts)
        return local, self.marginal.flip_costs(rows, local.beta or 1.0).T


def _pairs_to_compare(size: int) -> Topology:
    """Unread units may tie any two read ones together, so every pair, or else a fixed spread of them."""
    if size * (size - 1) // 2 <= _MOST_PAIRS:
        return canonical_links(size, *np.triu_indices(size, 1))[0]
    first, second = np.random.default_rng(0).integers(size, size=(2, _MOST_PAIRS))
    return canonical_links(size, first[first != second], second[first != second])[0]
