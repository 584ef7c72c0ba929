"""Dense layers, 64 units at a time.

A *tile* is up to 64 consecutive units with the same neighbours outside it, which are its *shared* units. Each of those
has a row of 64 weights. The pull on the tile in one chain is the sum of the rows of the shared units that are on, and
the moments of those links are sums of rows too. So the work falls with the share of units that are on, or off.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bm_quantum.kernels import groups, lanes
from bm_quantum.kernels.lanes import ALL_LANES, LANES, NO_LANES
from bm_quantum.kernels.runtime import borrowed, inlined, kernel, spread, subroutine

FIRST_UNIT, FIRST_SHARED, LAST_SHARED = range(3)
SQUARE = LANES * LANES
# Scratch space holds a note of which tile is loaded, its pulls as lanes, and the same with a row for each chain.
PULLS, _BY_CHAIN = LANES, LANES + SQUARE
# A narrower or shallower tile is slower than its links are one by one.
_FEWEST_UNITS, _FEWEST_SHARED = 20, 16
_CACHE_LINE = 64
# Rows are summed 64 at a time. Where weights are this small, the total is then rounded an eighth as much.
_LARGEST_SMALL_WEIGHT, _SHARE_OF_ROUNDING = 32.0, 1 / 8
NO_WEIGHTS = np.zeros(0, np.float32)


class Tiling(NamedTuple):
    """The arrays are empty if there are no tiles.

    Attributes:
        tiles: For each unit: its tile's first unit, and the tile's range in `shared`. All zero for a unit in no tile.
        shared, bounds: Each tile's outside neighbours, and where each tile's begin and the last one's end.
        links: For each of those, a row of its links to the tile's units. A narrow tile's last link fills the row.
        is_tiled: For each slot of the adjacency, whether it is among those links.
    """

    tiles: np.ndarray
    shared: np.ndarray
    bounds: np.ndarray
    links: np.ndarray
    is_tiled: np.ndarray


_NONE = np.zeros(0, np.uint32)
NO_TILING = Tiling(_NONE.reshape(0, 3), _NONE, _NONE, _NONE.reshape(0, LANES), np.zeros(0, bool))


def find_tiling(starts: np.ndarray, neighbours: np.ndarray, links: np.ndarray, bounds: np.ndarray) -> Tiling:
    """From an adjacency. `bounds` are those of the variables, whose units are not linked to each other."""
    degrees = np.diff(starts)
    if np.count_nonzero(degrees >= _FEWEST_SHARED) < _FEWEST_UNITS:
        return NO_TILING
    size = len(degrees)
    keys = np.repeat(np.arange(size) * size, degrees) + neighbours
    if (keys[1:] <= keys[:-1]).any():
        return NO_TILING

    tiles, is_tiled = np.zeros((size, 3), np.uint32), np.zeros(len(links), bool)
    shared, rows_of_links, num_shared = [], [], 0
    for first, stop in _runs_of_twins(starts, neighbours, bounds):
        for units in _cut_into_tiles(first, stop, bounds):
            slots = slice(starts[units[0]], starts[units[-1] + 1])
            is_outside = (neighbours[slots] < units[0]) | (neighbours[slots] > units[-1])
            own_links = links[slots][is_outside].reshape(len(units), -1).T
            if len(units) < _FEWEST_UNITS or len(own_links) < _FEWEST_SHARED:
                continue
            tiles[units] = units[0], num_shared, num_shared + len(own_links)
            is_tiled[slots] = is_outside
            shared.append(neighbours[slots][is_outside][: len(own_links)])
            rows_of_links.append(np.pad(own_links, ((0, 0), (0, LANES - len(units))), "edge"))
            num_shared += len(own_links)
    if not shared:
        return NO_TILING
    shared_bounds = np.cumsum([0, *map(len, shared)])
    return Tiling(
        tiles, np.concatenate(shared), shared_bounds, np.ascontiguousarray(np.concatenate(rows_of_links)), is_tiled
    )


def _runs_of_twins(starts: np.ndarray, neighbours: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The start and stop of each long run of units that have the same neighbours, themselves aside."""
    # Equal sums of random 64-bit tags stand for equal sets of neighbours.
    tags = np.random.default_rng(0).bit_generator.random_raw(len(starts) - 1)
    sums = np.diff(np.insert(np.cumsum(tags[neighbours]), 0, 0)[starts])
    sums_with_own = sums + groups.for_units(groups.sums(tags, bounds), bounds)
    is_like_the_next = (np.diff(sums) == 0) | (np.diff(sums_with_own) == 0)
    is_like_the_next &= np.diff(starts)[1:] >= _FEWEST_SHARED
    runs = np.flatnonzero(np.diff(is_like_the_next, prepend=False, append=False)).reshape(-1, 2)
    runs[:, 1] += 1
    return runs[runs[:, 1] - runs[:, 0] >= _FEWEST_UNITS]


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


def gather_shared_weights(tiling: Tiling, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The shared units' rows, and the size of a plain float32 sum that would be rounded as badly as any pull."""
    if not len(tiling.tiles):
        return NO_WEIGHTS, 0.0
    gathered, num_tiles = aligned(tiling.links.size), len(tiling.bounds) - 1

    def task(a: int, b: int) -> float:
        return _gather_rows(tiling.bounds[a : b + 1], tiling.links, weights, gathered)

    return gathered, max(spread(task, num_tiles, tiling.links.size / num_tiles / 2))


@kernel
def _gather_rows(bounds: np.ndarray, links: np.ndarray, weights: np.ndarray, gathered: np.ndarray) -> float:
    reaches, largest = np.empty(LANES, np.float32), 0.0
    for tile in range(len(bounds) - 1):
        for column in range(LANES):
            reaches[column] = 0
        for row in range(bounds[tile], bounds[tile + 1]):
            own = gathered[row * LANES : (row + 1) * LANES]
            for column in range(LANES):
                own[column] = weights[links[row, column]]
            for column in range(LANES):
                size = abs(own[column])
                reaches[column] += size if size > _LARGEST_SMALL_WEIGHT else np.float32(_SHARE_OF_ROUNDING) * size
        for column in range(LANES):
            largest = max(largest, reaches[column])
    return largest


def aligned(size: int) -> np.ndarray:
    """Empty float32 space that begins with a cache line, so that no load of a row straddles two."""
    space = np.empty(size + _CACHE_LINE // 4, np.float32)
    first = -space.ctypes.data % _CACHE_LINE // 4
    return space[first : first + size]


def new_scratch(tiles: np.ndarray) -> np.ndarray:
    return aligned(_BY_CHAIN + SQUARE) if len(tiles) else np.empty(1, np.float32)


@inlined
def forget_tile(scratch: np.ndarray) -> None:
    scratch[0] = -1


@subroutine
def load_tile(
    tile: np.ndarray, shared: np.ndarray, shared_weights: np.ndarray, state: np.ndarray, scratch: np.ndarray
) -> None:
    """Leave in `scratch`, from `PULLS` on, each of the tile's units' pull from outside it, as lanes."""
    words, by_chain = np.empty(LANES, np.uint64), scratch[_BY_CHAIN:]
    for chain in range(LANES):
        lanes.store_row(by_chain, chain * LANES, lanes.splat(np.float32(0)))
    for first in range(np.int64(tile[FIRST_SHARED]), np.int64(tile[LAST_SHARED]), LANES):
        num_rows = min(LANES, int(tile[LAST_SHARED]) - first)
        for row in range(LANES):
            words[row] = state[shared[first + row]] if row < num_rows else NO_LANES
        _transpose_bits(words)
        _add_selected_rows(by_chain, words, shared_weights[first * LANES : (first + num_rows) * LANES])
    for bit in range(8):
        for unit in range(0, LANES, 8):
            lanes.transpose_eight(
                scratch, PULLS + unit * LANES + 8 * bit, LANES, by_chain, bit * LANES + unit, 8 * LANES
            )
    scratch[0] = tile[FIRST_UNIT]


@subroutine
def add_pair_sums(
    pair_rows: np.ndarray, activities: np.ndarray, state: np.ndarray, others: np.ndarray, scratch: np.ndarray
) -> None:
    """To each other unit's row, add the tile's activities in the chains where that unit is on.

    `activities` holds lanes for each of the tile's units.
    """
    selectors, by_chain = np.empty(len(others), np.uint64), scratch[_BY_CHAIN:]
    for row in range(len(others)):
        selectors[row] = state[others[row]]
    for bit in range(8):
        for unit in range(0, LANES, 8):
            lanes.transpose_eight(by_chain, bit * LANES + unit, 8 * LANES, activities, unit * LANES + 8 * bit, LANES)
    _add_selected_rows(pair_rows.ravel(), selectors, by_chain)


@subroutine
def _add_selected_rows(totals: np.ndarray, selectors: np.ndarray, rows: np.ndarray) -> None:
    """To row r of `totals`, add row k of `rows` for each set bit k of `selectors[r]`. Rows are 64 long."""
    totals, selectors, rows = borrowed((totals, selectors, rows))
    num_rows = len(rows) // LANES
    every_row = ALL_LANES >> np.uint64(LANES - num_rows)
    sum_of_all = lanes.splat(np.float32(0))
    for row in range(num_rows):
        sum_of_all = lanes.add(sum_of_all, lanes.load_row(rows, row * LANES))
    for index in range(len(selectors)):
        # Where most rows are selected, it is quicker to take the others from the sum of all.
        is_most = 2 * lanes.count_set(selectors[index]) > num_rows
        pending = selectors[index] ^ (every_row * np.uint64(is_most))
        part = lanes.splat(np.float32(0))
        while pending:
            part = lanes.add(part, lanes.load_row(rows, lanes.lowest_set(pending) * LANES))
            pending &= pending - np.uint64(1)
        if is_most:
            part = lanes.multiply_add(part, -1.0, sum_of_all)
        lanes.store_row(totals, index * LANES, lanes.add(lanes.load_row(totals, index * LANES), part))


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
