"""Products of two of a machine's statistics, which are its units and its linked pairs of units."""

import numpy as np

from bm_quantum.kernels.lanes import count_set
from bm_quantum.kernels.runtime import kernel, spread

# The tile of statistics that each other one is compared with stays in a 32 kB cache.
BLOCKS_PER_PASS, _STATISTICS_PER_TILE = 256, 16


def add_coincidences(statistics: np.ndarray, factor: float, totals: np.ndarray) -> None:
    """Add `factor` times the number of states in which both of two statistics are 1, to the lower triangle.

    `statistics` is shaped (statistics, blocks), with 64 states to a block.
    """
    num_tiles = -(-len(statistics) // _STATISTICS_PER_TILE)

    def run(first_tile: int, last_tile: int) -> None:
        _add_coincidences(statistics, factor, totals, first_tile, last_tile)

    spread(run, num_tiles, _STATISTICS_PER_TILE * statistics.size / 8)


@kernel
def _add_coincidences(statistics: np.ndarray, factor: float, totals: np.ndarray, first: int, last: int) -> None:
    size, num_blocks = statistics.shape
    num_tiles = -(-size // _STATISTICS_PER_TILE)
    for turn in range(first, last):
        # Long and short tiles alternate, so that threads have equal shares of the triangle.
        tile = turn // 2 if turn % 2 == 0 else num_tiles - 1 - turn // 2
        start = tile * _STATISTICS_PER_TILE
        for row in range(start, size):
            own = statistics[row]
            for column in range(start, min(start + _STATISTICS_PER_TILE, row + 1)):
                other = statistics[column]
                count = 0
                for block in range(num_blocks):
                    count += count_set(own[block] & other[block])
                totals[row, column] += factor * count


@kernel
def complete_exactly(
    chances: np.ndarray, ons: np.ndarray, gaps: np.ndarray, counts: np.ndarray, masks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Share each row's count among the states that agree with it. Rows, states and statistics are bit masks.

    Returns each state's total count, and each row's expected statistics.
    """
    totals, expected = np.zeros(len(chances)), np.zeros((len(ons), len(masks)))
    for row in range(len(ons)):
        mass = 0.0
        for is_sharing in (False, True):
            filling = gaps[row]
            while True:
                state = ons[row] | filling
                if not is_sharing:
                    mass += chances[state]
                elif chances[state] > 0:
                    share = chances[state] / mass
                    totals[state] += counts[row] * share
                    for index in range(len(masks)):
                        expected[row, index] += share * ((state & masks[index]) == masks[index])
                if filling == 0:
                    break
                filling = (filling - 1) & gaps[row]
    return totals, expected
