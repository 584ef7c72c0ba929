"""Energies of packed states with some units summed out, precise enough to reweight chains by."""

import math
from typing import Any

import numpy as np

from bm_quantum.kernels import gibbs, lanes
from bm_quantum.kernels.conditionals import split_unknowns
from bm_quantum.kernels.gibbs import field
from bm_quantum.kernels.lanes import LANES, NO_LANES
from bm_quantum.kernels.network import Network, Topology
from bm_quantum.kernels.runtime import borrowed, inlined, kernel, spread
from bm_quantum.kernels.tiles import forget_tile, new_scratch

# A unit is summed out, or kept with links to other kept units, or kept with only its bias to count.
_SUMMED, _LINKED, _LONE = range(3)
# A product of this many factors of 1/2 or more cannot underflow in float32.
_UNITS_PER_PRODUCT = 96


class FreeEnergy:
    """F(x) = −log Σ exp(−E) over the `summed` units, which must have no links among themselves."""

    def __init__(self, topology: Topology, summed: np.ndarray) -> None:
        joins_kept_units = ~summed[topology.first] & ~summed[topology.second]
        is_linked = topology.sum_at_units(joins_kept_units) > 0
        self._roles = np.select([summed, is_linked], [_SUMMED, _LINKED], _LONE).astype(np.int8)
        self._sums_any = bool(summed.any())

    @classmethod
    def of_rows(cls, topology: Topology, is_hidden: np.ndarray) -> FreeEnergy:
        """With as many hidden units summed out as can be, which is all of them if they are unlinked."""
        return cls(topology, unlinked_units(topology, is_hidden))

    def __call__(self, network: Network, states: np.ndarray) -> np.ndarray:
        return _evaluate(network, states, self._roles) if self._sums_any else rough_energies(network, states)


def rough_energies(network: Network, states: np.ndarray) -> np.ndarray:
    """As `gibbs.energies`, but on dense layers three times quicker and to float32's precision."""
    if not len(network.topology.tiling.tiles) or not len(network.field_terms.tiles):
        return gibbs.energies(network, states)
    return _evaluate(network, states, np.full(network.num_units, _LINKED, np.int8))


def softplus_sums(starts: np.ndarray, rows: np.ndarray, shifts: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """For each slice between `starts`, and each chain, Σ softplus(gaps[row] + shift) over its `rows` and `shifts`."""
    result = np.zeros((len(starts) - 1, gaps.shape[1]))
    starts, rows, shifts = starts.astype(np.int64), rows.astype(np.int64), shifts.astype(np.float32)

    def task(a: int, b: int) -> None:
        _softplus_sums(starts[a : b + 1], rows, shifts, gaps, result[a:b])

    spread(task, len(result), len(rows) * gaps.shape[1] / (4 * len(result)))
    return result


def unlinked_units(topology: Topology, candidates: np.ndarray) -> np.ndarray:
    """A mask of as many `candidates` as a greedy search finds with no links among them. None is in a group."""
    starts, neighbours, _ = topology.adjacency
    candidates = candidates & ~topology.is_grouped
    if not (candidates[topology.first] & candidates[topology.second]).any():
        return candidates
    order, num_left_out = split_unknowns(starts, neighbours, -candidates.astype(np.int8))
    chosen = np.zeros(topology.num_units, bool)
    chosen[order[num_left_out:]] = True
    return chosen


def leading_units(topology: Topology) -> np.ndarray:
    """A mask of the lone units that a sweep redraws before any neighbour reads them, so whose values never matter."""
    is_leading = ~topology.is_grouped
    is_leading[np.maximum(topology.first, topology.second)] = False
    return is_leading


def _evaluate(network: Network, states: np.ndarray, roles: np.ndarray) -> np.ndarray:
    terms, result = network.field_terms, np.zeros(len(states) * LANES)

    def task(a: int, b: int) -> None:
        _free_energies(*terms, new_scratch(terms.tiles), roles, states[a:b], result[a * LANES :])

    spread(task, len(states), network.topology.sweep_work / 2)
    return result


@inlined
def _add_softplus(total: Any, product: Any, gap: Any) -> tuple[Any, Any]:
    """softplus(gap) = max(gap, 0) − log logistic(|gap|), whose logs are taken of products."""
    size = lanes.absolute(gap)
    return lanes.multiply_add(lanes.add(gap, size), 0.5, total), lanes.multiply_add(product, lanes.logistic(size), 0.0)


@inlined
def _collect(total: Any, product: Any, parts: np.ndarray, result: np.ndarray, sign: float) -> None:
    """Add `sign` times a sum by `_add_softplus` to the first 64 of `result`. `parts` is scratch space."""
    lanes.store(parts, 0, total)
    lanes.store(parts, LANES, product)
    for chain in range(LANES):
        result[chain] += sign * (parts[chain] - math.log(parts[LANES + chain]))


@kernel
def _softplus_sums(
    starts: np.ndarray, rows: np.ndarray, shifts: np.ndarray, gaps: np.ndarray, result: np.ndarray
) -> None:
    parts = np.empty(2 * LANES, np.float32)
    for number in range(len(result)):
        for chain in range(0, gaps.shape[1], LANES):
            for first in range(starts[number], starts[number + 1], _UNITS_PER_PRODUCT):
                total = lanes.splat(np.float32(0))
                product = lanes.splat(np.float32(1))
                for slot in range(first, min(first + _UNITS_PER_PRODUCT, starts[number + 1])):
                    gap = lanes.load(gaps, rows[slot] * gaps.shape[1] + chain)
                    total, product = _add_softplus(total, product, lanes.multiply_add(gap, 1.0, shifts[slot]))
                _collect(total, product, parts, result[number, chain:], 1.0)


@kernel
def _free_energies(
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    leading: np.ndarray,
    trailing: np.ndarray,
    tiles: np.ndarray,
    shared: np.ndarray,
    shared_weights: np.ndarray,
    scratch: np.ndarray,
    roles: np.ndarray,
    states: np.ndarray,
    result: np.ndarray,
) -> None:
    terms = borrowed((starts, neighbours, weights, leading, trailing, tiles, shared, shared_weights, scratch))
    kept = np.empty(len(roles), np.uint64)
    parts = np.empty(2 * LANES, np.float32)
    for block in range(len(states)):
        for unit in range(len(roles)):
            kept[unit] = NO_LANES if roles[unit] == _SUMMED else states[block, unit]
        forget_tile(scratch)
        for first in range(0, len(roles), _UNITS_PER_PRODUCT):
            total = lanes.splat(np.float32(0))
            product = lanes.splat(np.float32(1))
            for unit in range(first, min(first + _UNITS_PER_PRODUCT, len(roles))):
                bias = trailing[unit] + leading[unit] / lanes.SINGLE_PRESCALE
                if roles[unit] == _LONE:
                    total = lanes.add(total, lanes.choose(kept[unit], bias, 0.0))
                    continue
                gap = field(terms, kept, unit)
                if roles[unit] == _LINKED:
                    # Each link is met from both ends.
                    twice = lanes.multiply_add(gap, 1.0, bias)
                    total = lanes.multiply_add(twice, lanes.choose(kept[unit], 0.5, 0.0), total)
                else:
                    total, product = _add_softplus(total, product, gap)
            _collect(total, product, parts, result[block * LANES :], -1.0)
