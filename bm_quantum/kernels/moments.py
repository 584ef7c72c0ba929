"""Moments of packed states, in the order of the parameters: each ⟨x_i⟩, then each link's ⟨x_i x_j⟩."""

from typing import Any

import numpy as np

from bm_quantum.kernels import groups, lanes
from bm_quantum.kernels.gibbs import NONE_CLAMPED, field
from bm_quantum.kernels.lanes import ALL_LANES, LANES, PARTIAL_SUMS
from bm_quantum.kernels.network import Network, Topology
from bm_quantum.kernels.runtime import borrowed, inlined, kernel, spread
from bm_quantum.kernels.tiles import (
    FIRST_SHARED,
    FIRST_UNIT,
    LAST_SHARED,
    SQUARE,
    add_pair_sums,
    forget_tile,
    new_scratch,
)

# Few enough blocks to stay in the cache, and for float32 sums to stay accurate.
_WORDS_PER_PASS = 2**15
_MOST_BLOCKS_PER_PASS = 64
_ROWS_AT_ONCE = 16


class MomentCounter:
    """Averages over chains, with each `smoothed` unit's bit replaced by its probability given the rest.

    ⟨x_i x_j⟩ = ⟨x_i · P(x_j = 1 | rest)⟩ holds on any graph, so each link is counted at one end, its owner.
    Where the smoothed units have only clamped neighbours, this is the closed-form expectation.
    """

    def __init__(self, topology: Topology, smoothed: np.ndarray | None = None, *, owners: np.ndarray | None = None):
        self.smoothed = np.zeros(topology.num_units, bool) if smoothed is None else smoothed.copy()
        if owners is None:
            only_first = self.smoothed[topology.first] & ~self.smoothed[topology.second]
            owners = np.where(only_first, topology.first, topology.second)
        self._topology, self._owners = topology, owners
        self._plans: dict[bool, tuple[Any, ...]] = {}

    def _plan(self, is_tiled: bool) -> tuple[Any, ...]:
        """The links that are counted one by one, under their owners, and the runs of units that threads take."""
        topology, tiles = self._topology, self._topology.tiling.tiles
        heads, owned = np.arange(topology.num_units), topology.listed_under(self._owners)
        counts, by_tile = np.diff(owned.starts).astype(np.int64), np.zeros(topology.num_units, bool)
        kept = np.ones(len(owned.links), bool)
        for head in np.unique(tiles[tiles[:, LAST_SHARED] > 0, FIRST_UNIT]) if is_tiled else ():
            members = np.flatnonzero((tiles[:, FIRST_UNIT] == head) & (tiles[:, LAST_SHARED] > 0))
            slots = slice(owned.starts[head], owned.starts[members[-1] + 1])
            outside = (owned.neighbours[slots] < head) | (owned.neighbours[slots] > members[-1])
            heads[members] = head
            shared = int(tiles[head, LAST_SHARED] - tiles[head, FIRST_SHARED])
            if self.smoothed[members].all() and outside.sum() == len(members) * shared:
                by_tile[members], kept[slots] = True, ~outside
        work, bounds = np.cumsum(counts + 4), np.append(np.unique(heads), topology.num_units)
        cuts = np.searchsorted(work, np.linspace(0, work[-1] if len(work) else 0, 33), side="right")
        counting = (*owned.without(~kept), topology.tiling.links, self.smoothed, by_tile)
        return counting, bounds, np.searchsorted(bounds, cuts)

    def __call__(
        self, network: Network, states: np.ndarray, weights: np.ndarray | None = None, free: np.ndarray = NONE_CLAMPED
    ) -> np.ndarray:
        """Return the moments. `weights`, if given, may stop short of the last block's end."""
        shares = np.zeros(0 if weights is None else len(states) * LANES, np.float32)
        if weights is not None:
            shares[: len(weights)] = weights / weights.max()
        if len(self._topology.groups):
            # Given the rest, a unit whose rival is on has no chance, and so counts as held.
            is_open = ~groups.barred(states, self._topology.bounds)
            free = is_open & free if len(free) else is_open
        totals, terms = np.zeros(len(network.parameters)), network.field_terms
        if (is_tiled := bool(len(terms.tiles))) not in self._plans:
            self._plans[is_tiled] = self._plan(is_tiled)
        counting, bounds, cuts = self._plans[is_tiled]
        stride = min(_MOST_BLOCKS_PER_PASS, max(4, _WORDS_PER_PASS // (network.num_units + 1)))

        def add(blocks: slice, chains: slice) -> None:
            batch = (states[blocks], free[blocks], shares[chains])

            def task(a: int, b: int) -> None:
                scratch = new_scratch(terms.tiles)
                _add_moments(*terms, scratch, *counting, *batch, bounds[cuts[a] : cuts[b] + 1], totals)

            spread(task, len(cuts) - 1, len(batch[0]) * network.topology.sweep_work / len(cuts))

        for first in range(0, len(states), stride):
            add(slice(first, first + stride), slice(first * LANES, (first + stride) * LANES))
        totals *= 1 / (len(states) * LANES if weights is None else shares.sum(dtype=np.float64))
        return totals


@kernel
def _add_moments(
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    leading: np.ndarray,
    trailing: np.ndarray,
    tiles: np.ndarray,
    shared: np.ndarray,
    shared_weights: np.ndarray,
    scratch: np.ndarray,
    owned_starts: np.ndarray,
    others: np.ndarray,
    links: np.ndarray,
    shared_links: np.ndarray,
    smoothed: np.ndarray,
    by_tile: np.ndarray,
    states: np.ndarray,
    free: np.ndarray,
    shares: np.ndarray,
    bounds: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Each pair of `bounds` holds a tile, or one unit that is in none."""
    terms = borrowed((starts, neighbours, weights, leading, trailing, tiles, shared, shared_weights, scratch))
    states, scratch = borrowed((states, scratch))
    link_totals = totals[len(smoothed) :]
    most = 0
    for part in range(len(bounds) - 1):
        most = max(most, len(links[owned_starts[bounds[part]] : owned_starts[bounds[part + 1]]]))
    sums = np.zeros(PARTIAL_SUMS * (LANES + most), np.float32)
    activities = np.zeros(SQUARE if len(tiles) else 0, np.float32)
    for part in range(len(bounds) - 1):
        first, last, is_plain = bounds[part], bounds[part + 1], not len(shares)
        own_others, own_links = others[owned_starts[first] :], links[owned_starts[first] : owned_starts[last]]
        for unit in range(first, last):
            is_plain &= not smoothed[unit]
        if is_plain:
            for unit in range(first, last):
                totals[unit] += _count_both_on(states, unit, unit)
                for slot in range(owned_starts[unit], owned_starts[unit + 1]):
                    link_totals[links[slot]] += _count_both_on(states, unit, others[slot])
            continue
        begin = np.int64(tiles[first, FIRST_SHARED]) if by_tile[first] else 0
        end = np.int64(tiles[first, LAST_SHARED]) if by_tile[first] else 0
        pair_rows, pair_links = np.zeros((end - begin, LANES), np.float32), shared_links[begin:end]
        for block in range(len(states)):
            state, slot = states[block], 0
            forget_tile(scratch)
            for unit in range(first, last):
                activity = lanes.choose(state[unit], 1.0, 0.0)
                if smoothed[unit]:
                    chance = lanes.logistic(field(terms, state, unit))
                    activity = lanes.choose(free[block, unit] if len(free) else ALL_LANES, chance, activity)
                if len(shares):
                    activity = lanes.multiply_add(activity, lanes.load(shares, block * LANES), 0.0)
                if by_tile[first]:
                    lanes.store_row(activities, LANES * (unit - first), activity)
                activity = lanes.summable(activity)
                lanes.sum_where(sums, PARTIAL_SUMS * (unit - first), activity, ALL_LANES)
                for _ in range(owned_starts[unit], owned_starts[unit + 1]):
                    lanes.sum_where(sums, PARTIAL_SUMS * (LANES + slot), activity, state[own_others[slot]])
                    slot += 1
            if by_tile[first]:
                add_pair_sums(pair_rows, activities, state, shared[begin:end], scratch)
        for slot in range(len(own_links)):
            link_totals[own_links[slot]] += lanes.collect(sums, PARTIAL_SUMS * (LANES + slot))
        for unit in range(first, last):
            totals[unit] += lanes.collect(sums, PARTIAL_SUMS * (unit - first))
        # A unit's links lie side by side, so a few rows at a time keep both arrays in the cache.
        for top in range(0, end - begin, _ROWS_AT_ONCE):
            for column in range(np.uint64(last - first)):
                for row in range(np.uint64(top), np.uint64(min(top + _ROWS_AT_ONCE, end - begin))):
                    link_totals[pair_links[row, column]] += pair_rows[row, column]


@inlined
def _count_both_on(states: np.ndarray, unit: int, other: int) -> int:
    count = 0
    for block in range(len(states)):
        count += lanes.count_set(states[block, unit] & states[block, other])
    return count
