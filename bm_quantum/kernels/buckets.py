"""Bucket elimination (Dechter, 1999) in float64, on units that are summed out in the order of their numbers.

A *tree* is what `find_separators` returns. A table has an entry for each state of a unit's separator, in which
member k is bit k. So a child's highest bit is its parent, and its other members are among the parent's own.
A *graph* is the starts, neighbours and weights of an adjacency list, and the biases.
"""

from typing import Any

import numpy as np
from numba.typed import List

from bm_quantum.kernels import lanes
from bm_quantum.kernels.enumeration import exp_of_negative, fill_sums
from bm_quantum.kernels.gibbs import seed_lanes
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.runtime import inlined, kernel

# Tables are worked through in pieces that stay in the fastest cache.
_LOW_BITS = 9
_ATANH_SERIES = tuple(2 / power for power in range(23, 0, -2))


@kernel
def new_tables(size: int) -> Any:
    tables, nothing = List(), np.zeros(0)
    for _ in range(size):
        tables.append(nothing)
    return tables


@kernel
def sum_out(tree: tuple, graph: tuple, tables: Any, first: int, last: int, gaps: np.ndarray, at: np.ndarray) -> float:
    """Replace the children's tables of log masses by the parent's, for a range of units. Return what log Z gains.

    Unless `gaps` is empty, it gets each unit's log odds given each state of its separator, from `at[unit]` on.
    """
    bounds, members, _, _ = tree
    starts, neighbours, weights, biases = graph
    off, on, pulls = np.empty(1 << _LOW_BITS), np.empty(1 << _LOW_BITS), np.empty(LANES)
    log_z, nothing = 0.0, np.zeros(0)
    for unit in range(first, last):
        separator = members[bounds[unit] : bounds[unit + 1]]
        low = min(len(separator), _LOW_BITS)
        piece = 1 << low
        for bit in range(len(separator)):
            pulls[bit] = 0.0
        for slot in range(starts[unit], starts[unit + 1]):
            if neighbours[slot] > unit:
                pulls[_bit_of(separator, neighbours[slot])] = weights[slot]

        kin, strides, offsets = _map_children(tree, unit, low)
        table = np.empty(1 << len(separator))
        for start in range(0, len(table), piece):
            fill_sums(on, biases[unit] + _sum_over_bits(pulls, start), pulls, low)
            for state in range(piece):
                off[state] = 0.0
            for number in range(len(kin)):
                theirs, shift = tables[kin[number]], _sum_over_bits(strides[number], start)
                when_off, when_on, offset = theirs[shift:], theirs[shift + len(theirs) // 2 :], offsets[number]
                for state in range(piece):
                    off[state] += when_off[offset[state]]
                    on[state] += when_on[offset[state]]
            _add_in_logs(off, on, table[start : start + piece])
            if len(gaps):
                kept = gaps[at[unit] + start :]
                for state in range(piece):
                    kept[state] = on[state] - off[state]

        for child in kin:
            tables[child] = nothing
        if len(separator):
            tables[unit] = table
        else:
            log_z += table[0]
    return log_z


@kernel
def spread_chances(
    tree: tuple, graph: tuple, tables: Any, first: int, last: int, gaps: np.ndarray, at: np.ndarray, moments: tuple
) -> None:
    """Go back down the tree with the chance of each state of each separator.

    `moments` gets the units' means, and for each slot that leads to a higher unit the chance that both are on.
    """
    bounds, members, _, _ = tree
    starts, neighbours, _, _ = graph
    means, both_on = moments
    on, nothing = np.empty(1 << _LOW_BITS), np.zeros(0)
    for unit in range(last - 1, first - 1, -1):
        separator = members[bounds[unit] : bounds[unit + 1]]
        low = min(len(separator), _LOW_BITS)
        piece = 1 << low
        table = tables[unit] if len(separator) else np.ones(1)
        kin, strides, offsets = _map_children(tree, unit, low)
        for child in kin:
            tables[child] = np.zeros(1 << (bounds[child + 1] - bounds[child]))

        for start in range(0, len(table), piece):
            chances, log_odds = table[start:], gaps[at[unit] + start :]
            for state in range(piece):
                odds = exp_of_negative(-abs(log_odds[state]))
                on[state] = chances[state] * (1.0 if log_odds[state] > 0 else odds) / (1 + odds)
            means[unit] += on[:piece].sum()
            for slot in range(starts[unit], starts[unit + 1]):
                if neighbours[slot] > unit:
                    bit, total = _bit_of(separator, neighbours[slot]), 0.0
                    for state in range(piece):
                        total += on[state] * (((start + state) >> bit) & 1)
                    both_on[slot] += total
            for number in range(len(kin)):
                theirs, shift = tables[kin[number]], _sum_over_bits(strides[number], start)
                when_off, when_on, offset = theirs[shift:], theirs[shift + len(theirs) // 2 :], offsets[number]
                for state in range(piece):
                    when_off[offset[state]] += chances[state] - on[state]
                    when_on[offset[state]] += on[state]
        tables[unit] = nothing


@kernel
def draw_backwards(tree: tuple, gaps: np.ndarray, at: np.ndarray, seeds: np.ndarray, states: np.ndarray) -> None:
    """Fill packed `states` with independent draws, each unit given its separator."""
    bounds, members, _, _ = tree
    random_state = np.empty(lanes.RANDOM_WORDS, np.uint32)
    entries, log_odds = np.empty(LANES, np.uint64), np.empty(LANES, np.float32)
    for block in range(len(states)):
        seed_lanes(random_state, seeds[block])
        for unit in range(states.shape[1] - 1, -1, -1):
            for lane in range(LANES):
                entries[lane] = at[unit]
            for bit in range(bounds[unit + 1] - bounds[unit]):
                word = states[block, members[bounds[unit] + bit]]
                for lane in range(LANES):
                    entries[lane] += ((word >> np.uint64(lane)) & np.uint64(1)) << np.uint64(bit)
            for lane in range(LANES):
                log_odds[lane] = gaps[entries[lane]]
            states[block, unit] = lanes.draw(lanes.load(log_odds, 0), random_state)


@kernel
def _map_children(tree: tuple, unit: int, low: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The unit's children; what each bit of its table adds to an index of theirs; and that, for each low part."""
    bounds, members, children, siblings = tree
    separator = members[bounds[unit] : bounds[unit + 1]]
    count, child = 0, children[unit]
    while child >= 0:
        count += 1
        child = siblings[child]
    kin, strides = np.empty(count, np.int64), np.zeros((count, len(separator) + 1), np.int64)
    offsets = np.zeros((count, 1 << low), np.uint32)
    for number in range(count):
        child = siblings[child] if number else children[unit]
        kin[number] = child
        for bit in range(bounds[child + 1] - bounds[child] - 1):
            strides[number, _bit_of(separator, members[bounds[child] + bit])] = 1 << bit
        for bit in range(low):
            for state in range(1 << bit):
                offsets[number, (1 << bit) + state] = offsets[number, state] + strides[number, bit]
    return kin, strides, offsets


@kernel
def _add_in_logs(first: np.ndarray, second: np.ndarray, sums: np.ndarray) -> None:
    """logaddexp, in a form that vectorises: log(1 + y) is 2 atanh(y / (2 + y))."""
    for index in range(len(sums)):
        odds = exp_of_negative(-abs(first[index] - second[index]))
        ratio, series = odds / (2 + odds), 0.0
        for coefficient in _ATANH_SERIES:
            series = series * (ratio * ratio) + coefficient
        larger = first[index] if first[index] > second[index] else second[index]
        sums[index] = larger + ratio * series


@inlined
def _bit_of(separator: np.ndarray, unit: int) -> int:
    bit = 0
    while separator[bit] != unit:
        bit += 1
    return bit


@inlined
def _sum_over_bits(terms: np.ndarray, number: int) -> Any:
    total, bit = terms.dtype.type(0), 0
    while number >> bit:
        if (number >> bit) & 1:
            total += terms[bit]
        bit += 1
    return total
