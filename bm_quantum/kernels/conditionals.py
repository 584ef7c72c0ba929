"""Exact sums over the unknown units of rows, in which a negative value means unknown."""

import numpy as np

from bm_quantum.kernels.enumeration import count_low_bits, sum_states
from bm_quantum.kernels.network import Network
from bm_quantum.kernels.runtime import kernel, spread

_FEWEST_WORTH_SUMMING = 4


def sum_unknowns(
    network: Network, rows: np.ndarray, most_work: float, *, chances: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's log Σ exp(−E), and if asked each unit's chance of being on.

    A row whose sum would take more than `most_work` terms gets NaN.
    """
    graph = network.graph
    rows = np.require(rows, np.int8, ["C", "W"])
    log_masses, on = np.full(len(rows), np.nan), np.full(rows.shape if chances else (0, 0), np.nan)
    unknown = int((rows[:: len(rows) // 100 + 1] < 0).sum(axis=1).max(initial=0))
    work = network.topology.sweep_work + min(most_work, 2.0 ** min(unknown, 60))

    def task(first: int, last: int) -> None:
        _sum_unknowns(*graph, rows[first:last], float(most_work), log_masses[first:last], on[first:last])

    spread(task, len(rows), work)
    return log_masses, on


@kernel
def split_unknowns(starts: np.ndarray, neighbours: np.ndarray, row: np.ndarray) -> tuple[np.ndarray, int]:
    """Order the unknown units: those to enumerate, and how many they are, then an unlinked set to sum."""
    size = len(row)
    # A bucket sort by the number of unknown neighbours, since the unlinked set is best begun with the fewest.
    heads, following, unknown = np.zeros(size + 1, np.int64), np.zeros(size, np.int64), 0
    for unit in range(size):
        if row[unit] < 0:
            degree = 0
            for slot in range(starts[unit], starts[unit + 1]):
                degree += row[neighbours[slot]] < 0
            following[unit], heads[degree] = heads[degree], unit + 1
            unknown += 1
    order, blocked, enumerated, summed = np.zeros(unknown, np.int64), np.zeros(size, np.int64), 0, 0
    for degree in range(size + 1):
        unit = heads[degree] - 1
        while unit >= 0:
            if blocked[unit]:
                order[enumerated] = unit
                enumerated += 1
            else:
                summed += 1
                order[unknown - summed] = unit
                for slot in range(starts[unit], starts[unit + 1]):
                    blocked[neighbours[slot]] = 1
            unit = following[unit] - 1
    return order, unknown if summed < _FEWEST_WORTH_SUMMING and unknown < 31 else enumerated


@kernel
def dense_links(
    starts: np.ndarray, neighbours: np.ndarray, weights: np.ndarray, order: np.ndarray, enumerated: int
) -> np.ndarray:
    position, links = np.zeros(len(starts), np.int64), np.zeros((len(order), enumerated))
    for index in range(len(order)):
        position[order[index]] = index + 1
    for column in range(enumerated):
        for slot in range(starts[order[column]], starts[order[column] + 1]):
            if position[neighbours[slot]]:
                links[position[neighbours[slot]] - 1, column] = weights[slot]
    return links


@kernel
def _sum_unknowns(
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    biases: np.ndarray,
    rows: np.ndarray,
    most_work: float,
    log_masses: np.ndarray,
    chances: np.ndarray,
) -> None:
    size = len(biases)
    gaps, nothing = np.zeros(size), np.zeros(0, np.int64)
    order, enumerated, links, feasible = nothing, 0, np.zeros((0, 0)), False
    for index in range(len(rows)):
        row, same_gaps = rows[index], index > 0
        for unit in range(size):
            same_gaps &= (row[unit] < 0) == (rows[index - 1, unit] < 0)
            gaps[unit] = biases[unit]
        if not same_gaps:
            order, enumerated = split_unknowns(starts, neighbours, row)
            work = (1 << min(enumerated, 50)) * (len(order) - enumerated + 1.0)
            feasible = enumerated == 0 or work <= most_work
            if feasible:
                links = dense_links(starts, neighbours, weights, order, enumerated)
        if not feasible:
            continue
        for unit in range(size):
            if row[unit] > 0:
                for slot in range(starts[unit], starts[unit + 1]):
                    gaps[neighbours[slot]] += weights[slot]
        known = 0.0
        for unit in range(size):
            known += 0.5 * (biases[unit] + gaps[unit]) * (row[unit] > 0)
        shifted = np.zeros(len(order))
        for position in range(len(order)):
            shifted[position] = gaps[order[position]]
        highs = np.zeros(1 << (enumerated - count_low_bits(enumerated, len(order))), np.int64)
        for high in range(len(highs)):
            highs[high] = high
        moments = np.zeros((len(order) if len(chances) else 0, enumerated + 1))
        part_masses = np.zeros(len(highs))
        log_masses[index] = known + sum_states(shifted, links, highs, part_masses, moments, nothing, gaps[:0])
        if len(chances):
            for unit in range(size):
                chances[index, unit] = row[unit]
            for position in range(len(order)):
                chances[index, order[position]] = moments[position, enumerated]
