"""Dense layers, 64 units at a time, by the method of four Russians (Arlazarov and others, 1970).

A *tile* is up to 64 consecutive units with the same neighbours outside it. The pull of those neighbours on
the tile is a product of a matrix of bits with one of weights, and so are the moments of their links. With a
table of the 16 sums of four rows, one addition does the work of four multiply-adds.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bm_quantum.kernels import groups, lanes
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.runtime import inlined, kernel

FIRST_UNIT, FIRST_SHARED, LAST_SHARED, FIRST_INNER, LAST_INNER = range(5)
SQUARE = LANES * LANES
# Scratch space holds a note of which tile is loaded, its pulls, their transpose, and the tables.
PULLS, _SUMS, _TABLES = LANES, LANES + SQUARE, LANES + 2 * SQUARE
_FEWEST_UNITS, _FEWEST_SHARED = 32, 48
_TABLES_AT_ONCE = 4


class Tiling(NamedTuple):
    """Both arrays are empty if there are no tiles.

    Attributes:
        tiles: For each unit: its tile's first unit, the tile's range in `shared`, and the range of the unit's
            own slots that lie within the tile. All zero for a unit in no tile.
        shared: Each tile's outside neighbours, and below them each one's slot for the tile's first unit.
    """

    tiles: np.ndarray
    shared: np.ndarray


NO_TILING = Tiling(np.zeros((0, 5), np.uint32), np.zeros((2, 0), np.uint32))


def find_tiling(starts: np.ndarray, neighbours: np.ndarray, bounds: np.ndarray) -> Tiling:
    """`bounds` are those of the variables, whose units are not linked to each other."""
    degrees = np.diff(starts)
    if np.count_nonzero(degrees >= _FEWEST_SHARED) < _FEWEST_UNITS:
        return NO_TILING
    size = len(degrees)
    keys = np.repeat(np.arange(size) * size, degrees) + neighbours
    if (keys[1:] <= keys[:-1]).any():
        return NO_TILING
    # Equal sums of random 64-bit tags stand for equal sets of neighbours.
    tags = np.random.default_rng(0).bit_generator.random_raw(size)
    sums = np.diff(np.insert(np.cumsum(tags[neighbours]), 0, 0)[starts])
    sums_with_own = sums + groups.for_units(groups.sums(tags, bounds), bounds)
    is_twin = ((np.diff(sums) == 0) | (np.diff(sums_with_own) == 0)) & (degrees[1:] >= _FEWEST_SHARED)
    runs = np.flatnonzero(np.diff(is_twin, prepend=False, append=False)).reshape(-1, 2)
    tiles, shared, count = np.zeros((size, 5), np.uint32), [], 0
    for first, last in runs[runs[:, 1] - runs[:, 0] >= _FEWEST_UNITS - 1]:
        for units in _cut_into_tiles(first, last + 1, bounds):
            others = neighbours[starts[units[0]] : starts[units[0] + 1]].astype(np.int64)
            others = others[(others < units[0]) | (others > units[-1])]
            if len(others) >= _FEWEST_SHARED:
                shared.append([others, np.searchsorted(keys, others * size + units[0])])
                tiles[units, :FIRST_INNER] = units[0], count, (count := count + len(others))
                tiles[units, FIRST_INNER:] = np.searchsorted(keys, units[:, None] * size + [units[0], units[-1] + 1])
    return Tiling(tiles, np.concatenate(shared, axis=1).astype(np.uint32)) if shared else NO_TILING


def _cut_into_tiles(start: int, stop: int, bounds: np.ndarray) -> Iterator[np.ndarray]:
    """About equal runs of whole variables. A variable too wide for a tile is in none."""
    start = bounds[np.searchsorted(bounds, start)]
    while start < stop:
        even_width = math.ceil((stop - start) / math.ceil((stop - start) / LANES))
        # The first bound at or past an even share if that fits, and otherwise the last that does.
        place = np.searchsorted(bounds, start + even_width)
        end = bounds[place] if bounds[place] <= min(stop, start + LANES) else bounds[place - 1]
        if end > start:
            yield np.arange(start, end)
        start = end if end > start else bounds[place]


def new_scratch(tiles: np.ndarray) -> np.ndarray:
    if not len(tiles):
        return np.zeros(1, np.float32)
    space = np.zeros(_TABLES + 16 * LANES * _TABLES_AT_ONCE + 16, np.float32)
    return space[-space.ctypes.data % 64 // 4 :]


@inlined
def forget_tile(scratch: np.ndarray) -> None:
    scratch[0] = -1


@kernel
def load_tile(
    tiles: np.ndarray,
    member: int,
    shared: np.ndarray,
    prescaled_weights: np.ndarray,
    state: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Leave in `scratch`, from `PULLS` on, each of the tile's units' pull from outside it, as lanes."""
    tile, words, sums = tiles[member], np.empty(LANES, np.uint64), scratch[_SUMS:_TABLES]
    for index in range(SQUARE):
        sums[index] = 0
    for first in range(np.int64(tile[FIRST_SHARED]), np.int64(tile[LAST_SHARED]), LANES):
        others, slots = shared[0][first : tile[LAST_SHARED]][:LANES], shared[1][first : tile[LAST_SHARED]][:LANES]
        for row in range(LANES):
            words[row] = state[others[row]] if row < len(others) else lanes.NO_LANES
        _transpose_bits(words)
        _add_selected_rows(sums, words, prescaled_weights, slots, scratch)
    for unit in range(LANES):
        lanes.store_row(scratch, PULLS + unit * LANES, lanes.load_strided(sums, unit, LANES))
    scratch[0] = tile[FIRST_UNIT]


@kernel
def add_pair_sums(
    pair_sums: np.ndarray, activities: np.ndarray, state: np.ndarray, others: np.ndarray, scratch: np.ndarray
) -> None:
    """To each other unit's row, add the tile's activities in the chains where that unit is on.

    The first half of `activities` holds lanes for each unit; the second is overwritten with a row for each chain.
    """
    selectors, row_starts = np.empty(len(others), np.uint64), np.empty(LANES, np.uint32)
    for row in range(len(others)):
        selectors[row] = state[others[row]]
    for lane in range(LANES):
        row_starts[lanes.CHAIN_OF_LANE[lane]] = SQUARE + lane * LANES
        for unit in range(LANES):
            activities[SQUARE + lane * LANES + unit] = activities[unit * LANES + lane]
    _add_selected_rows(pair_sums, selectors, activities, row_starts, scratch)


@kernel
def _add_selected_rows(
    totals: np.ndarray, selectors: np.ndarray, values: np.ndarray, row_starts: np.ndarray, scratch: np.ndarray
) -> None:
    """To row r of `totals`, add the k-th row of `values` for each set bit k of `selectors[r]`. Rows are 64 long."""
    for first in range(0, len(row_starts), 4 * _TABLES_AT_ONCE):
        for bit in range(4 * _TABLES_AT_ONCE):
            row = lanes.load_row(values, np.int64(row_starts[min(first + bit, len(row_starts) - 1)]))
            table, filled = _TABLES + (bit >> 2) * 16 * LANES, LANES << (bit & 3)
            for entry in range(table, table + filled, LANES):
                lanes.store_row(scratch, entry + filled, lanes.add(lanes.load_row(scratch, entry), row))
        for index in range(len(selectors)):
            chosen = np.int64((selectors[index] >> np.uint64(first)) & np.uint64(16**_TABLES_AT_ONCE - 1))
            if chosen:
                total = lanes.load_row(totals, index * LANES)
                for table in range(_TABLES_AT_ONCE):
                    sum_of_four = _TABLES + (16 * table + ((chosen >> 4 * table) & 15)) * LANES
                    total = lanes.add(total, lanes.load_row(scratch, sum_of_four))
                lanes.store_row(totals, index * LANES, total)


@inlined
def _transpose_bits(words: np.ndarray) -> None:
    """Swap the off-diagonal halves of ever smaller squares."""
    width, mask = LANES // 2, np.uint64(0xFFFFFFFF)
    while width:
        for start in range(0, LANES, 2 * width):
            for row in range(start, start + width):
                swapped = ((words[row] >> np.uint64(width)) ^ words[row + width]) & mask
                words[row] ^= swapped << np.uint64(width)
                words[row + width] ^= swapped
        width >>= 1
        mask ^= mask << np.uint64(width)
