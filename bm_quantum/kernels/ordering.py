"""Orders in which to sum units out, and the tables that an order needs.

Summing a unit out links all its remaining neighbours, its *separator*, and takes a table with an entry for each of
their states. The largest separator is the order's *width*.
"""

import heapq

import numpy as np

from bm_quantum.kernels.runtime import kernel

_NONE = np.int64(-1)


@kernel
def least_fill_order(starts: np.ndarray, neighbours: np.ndarray, most_width: int, most_entries: float) -> np.ndarray:
    """Always take the unit that adds the fewest links. The order is cut short once it passes either limit."""
    size = len(starts) - 1
    # Each unit's neighbours are a linked list of (neighbour, next cell), in which new links can be entered.
    cells, heads, degrees = [(_NONE, _NONE)], np.zeros(size, np.int64), np.zeros(size, np.int64)
    links = {_NONE}
    for unit in range(size):
        for slot in range(starts[unit], starts[unit + 1]):
            _link(unit, np.int64(neighbours[slot]), cells, heads, degrees, links)

    is_gone, fills = np.zeros(size, np.bool_), np.full(size, _NONE)
    queue, order = [(0, 0)], np.empty(size, np.int64)
    heapq.heappop(queue)
    changed, count, entries = np.arange(size), 0, 0.0
    while entries <= most_entries:
        for other in changed:
            fills[other] = _NONE
            if degrees[other] <= most_width:
                fills[other] = _count_missing_links(_remaining(other, cells, heads, degrees, is_gone), links, size)
                heapq.heappush(queue, (int(fills[other]), int(other)))
        while queue and (is_gone[queue[0][1]] or fills[queue[0][1]] != queue[0][0]):
            heapq.heappop(queue)
        if not queue:
            break
        unit = heapq.heappop(queue)[1]
        changed = _remaining(unit, cells, heads, degrees, is_gone)
        is_gone[unit] = True
        order[count] = unit
        count += 1
        entries += 2.0 ** len(changed)
        for one in changed:
            degrees[one] -= 1
            for other in changed:
                if one != other and one * size + other not in links:
                    _link(one, other, cells, heads, degrees, links)
    return order[:count]


@kernel
def find_separators(
    starts: np.ndarray, neighbours: np.ndarray, most_width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For units that are summed out in the order of their numbers. All four are empty if that is too wide.

    Returns where each separator starts; their members, highest first; and the tree of tables, as each unit's first
    child and next sibling. A unit's parent is the lowest member of its separator.
    """
    size = len(starts) - 1
    bounds, members = np.zeros(size + 1, np.int64), np.empty(size + most_width + 1, np.int64)
    children, siblings, entered_by = np.full(size, _NONE), np.full(size, _NONE), np.full(size, _NONE)
    found = np.empty(size, np.int64)
    for unit in range(size):
        width = 0
        for slot in range(starts[unit], starts[unit + 1]):
            if neighbours[slot] > unit:
                found[width] = neighbours[slot]
                entered_by[neighbours[slot]] = unit
                width += 1
        child = children[unit]
        while child != _NONE:
            for member in members[bounds[child] : bounds[child + 1] - 1]:
                if entered_by[member] != unit:
                    found[width] = member
                    entered_by[member] = unit
                    width += 1
            child = siblings[child]
        if width > most_width:
            return bounds[:0], members[:0], children[:0], siblings[:0]

        bounds[unit + 1] = bounds[unit] + width
        if bounds[unit + 1] > len(members):
            members = np.concatenate((members, members))
        for member in found[:width]:
            rank = 0
            for other in found[:width]:
                rank += other > member
            members[bounds[unit] + rank] = member
        if width:
            parent = members[bounds[unit + 1] - 1]
            siblings[unit] = children[parent]
            children[parent] = unit
    return bounds, members, children, siblings


@kernel
def _link(unit: int, other: int, cells: list, heads: np.ndarray, degrees: np.ndarray, links: set) -> None:
    cells.append((other, heads[unit]))
    heads[unit] = len(cells) - 1
    degrees[unit] += 1
    links.add(unit * len(heads) + other)


@kernel
def _remaining(unit: int, cells: list, heads: np.ndarray, degrees: np.ndarray, is_gone: np.ndarray) -> np.ndarray:
    """The unit's neighbours that are not yet summed out."""
    found, count, cell = np.empty(degrees[unit], np.int64), 0, heads[unit]
    while count < len(found):
        other, cell = cells[cell]
        if not is_gone[other]:
            found[count] = other
            count += 1
    return found


@kernel
def _count_missing_links(units: np.ndarray, links: set, size: int) -> int:
    missing = 0
    for first in range(len(units)):
        for second in range(first):
            missing += units[first] * size + units[second] not in links
    return missing
