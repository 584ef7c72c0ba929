"""Gibbs sweeps, fields and energies of packed states.

Variables are updated one after another, a group all at once; the parallelism is across chains. Each block of 64 chains
has its own random stream, so the result does not depend on the number of threads.
"""

from typing import Any

import numpy as np

from bm_quantum.kernels import lanes
from bm_quantum.kernels.lanes import ALL_LANES, DOUBLE_PRESCALE, LANES, NO_LANES, SINGLE_PRESCALE
from bm_quantum.kernels.network import Network
from bm_quantum.kernels.runtime import WORK_BETWEEN_INTERRUPTS, borrowed, inlined, kernel, spread
from bm_quantum.kernels.tiles import FIRST_UNIT, LAST_SHARED, PULLS, forget_tile, load_tile, new_scratch

NONE_CLAMPED = np.zeros((0, 0), np.uint64)
NO_COMPONENTS = np.zeros(0, np.uint32)
_HALF = LANES // 2
_NEVER = -1e30
# This many multiples of the step, each within ±8, add up within the 24 bits of a float32. Rounding errors would not
# cancel where many units have one bias, and would move log Z by 0.01 at a thousand units.
_TERMS_OF_AN_EXACT_SUM, _EXACT_STEP = 512, 2.0**-12


def sweep(
    network: Network,
    states: np.ndarray,
    rng: np.random.Generator,
    num_sweeps: int = 1,
    *,
    beta: float | np.ndarray = 1.0,
    warm_up: int = 0,
    free: np.ndarray = NONE_CLAMPED,
    base: np.ndarray | None = None,
    base_share: float | None = None,
    components: np.ndarray = NO_COMPONENTS,
) -> None:
    """Advance `states` in place, towards p(x) ∝ exp(−β·E(x) + (1 − β)·base·x).

    Args:
        beta: One value, or one for each block.
        warm_up: β rises in equal steps to its value over this many of the sweeps.
        free: Shaped like `states`; a clear bit holds that unit of that chain at its value.
        base: The biases of the independent units that the chains become at β = 0.
        base_share: What `base` is multiplied by, in place of 1 − β.
        components: Where `base` is shaped (units, components), each chain's column of it, as uint32.
    """
    terms, work = network.field_terms, network.topology.sweep_work
    betas = np.full(len(states), beta, np.float64)
    base_biases = base_columns(network, base)

    def run(first: int, last: int) -> None:
        seeds = rng.bit_generator.random_raw(len(states))

        def task(a: int, b: int) -> None:
            private = np.empty(network.num_units + 8, np.uint64)[:-8]  # shares no cache line with another thread
            _sweep(
                *terms,
                new_scratch(terms.tiles),
                network.topology.spans,
                base_biases,
                np.nan if base_share is None else base_share,
                components[a * LANES : b * LANES],
                states[a:b],
                free[a:b],
                seeds[a:b],
                betas[a:b],
                first,
                last,
                warm_up,
                private,
            )

        spread(task, len(states), work * (last - first))

    stride = max(1, WORK_BETWEEN_INTERRUPTS // work)
    for first in range(0, num_sweeps, stride):
        run(first, min(first + stride, num_sweeps))


def base_columns(network: Network, base: np.ndarray | None) -> np.ndarray:
    """The `base` of `sweep` as kernels take it: float32, shaped (units, components)."""
    base = np.zeros(network.num_units, np.float32) if base is None else np.ascontiguousarray(base, np.float32)
    return base[:, None] if base.ndim == 1 else base


def energies(network: Network, states: np.ndarray) -> np.ndarray:
    """Each chain's energy, in float64."""
    result, topology = np.empty(len(states) * LANES), network.topology

    def task(a: int, b: int) -> None:
        _energies(topology.first, topology.second, network.parameters, states[a:b], result[a * LANES :])

    spread(task, len(states), topology.sweep_work)
    return result


def rounded(coefficients: np.ndarray) -> np.ndarray:
    """The nearest float32 values, for coefficients within ±8, whose linear sums have no rounding error."""
    return (np.round(coefficients / _EXACT_STEP) * _EXACT_STEP).astype(np.float32)


def linear_sums(coefficients: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Σ coefficient · bit, for each column of float32 `coefficients` and each chain; exact if they are `rounded`."""
    result = np.zeros((coefficients.shape[1], len(states) * LANES))
    spread(lambda a, b: _linear_sums(coefficients, states, a, b, result), len(states), coefficients.size)
    return result


def own_linear_sums(base: np.ndarray, components: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Σ bias · bit for each chain, with its own column of `base` as in `sweep`. It is exact if that is `rounded`."""
    result = np.zeros(len(states) * LANES)

    def task(a: int, b: int) -> None:
        _own_linear_sums(base, components[a * LANES :], states[a:b], result[a * LANES :])

    spread(task, len(states), 16 * states.shape[1])
    return result


def fields(network: Network, states: np.ndarray, units: np.ndarray, *, as_spins: bool = False) -> np.ndarray:
    """The energy gaps of `units` in each chain, as float32 of shape (units, chains); or else tanh(gap / 2)."""
    result, terms = np.empty((len(units), len(states) * LANES), np.float32), network.field_terms
    units = units.astype(np.intp)

    def task(a: int, b: int) -> None:
        _fields(*terms, new_scratch(terms.tiles), states, units[a:b], as_spins, result[a:b])

    spread(task, len(units), len(states) * network.topology.sweep_work / max(1, network.num_units))
    return result


@inlined
def field(terms: tuple[np.ndarray, ...], state: np.ndarray, unit: int) -> Any:
    """The unit's energy gap, E(off) − E(on), in each of a block's chains, from the `FieldTerms` and scratch space.

    Call `forget_tile` whenever `state` has changed outside the unit's tile, other than by visiting units in order.
    """
    starts, neighbours, weights, leading_biases, trailing_biases, tiles, shared, shared_weights, scratch = terms
    is_tiled = len(tiles) and tiles[unit, LAST_SHARED]
    if is_tiled and scratch[0] != tiles[unit, FIRST_UNIT]:
        load_tile(tiles[unit], shared, shared_weights, state, scratch)
    total = lanes.add_where(lanes.splat(np.float32(0)), leading_biases[unit], ALL_LANES)
    for slot in range(starts[unit], starts[unit + 1]):
        total = lanes.add_where(total, weights[slot], state[neighbours[slot]])
    total = lanes.multiply_add(lanes.unscaled(total), 1.0, trailing_biases[unit])
    if is_tiled:
        pull = lanes.load_row(scratch, PULLS + LANES * (np.int64(unit) - np.int64(tiles[unit, FIRST_UNIT])))
        total = lanes.add(total, pull)
    return total


@inlined
def seed_lanes(random_state: np.ndarray, seed: np.uint64) -> None:
    """Fill `lanes.RANDOM_WORDS` uint32 from one seed, by SplitMix64 (Steele, Lea and Flood, 2014)."""
    for slot in range(lanes.RANDOM_WORDS):
        mixed = seed + np.uint64(slot + 1) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        random_state[slot] = mixed >> np.uint64(32)


@inlined
def _open_contest(contest: np.ndarray, state: np.ndarray, free: np.ndarray, block: int, start: int, stop: int) -> Any:
    """Begin a group's update, with its reference value in the lead. Return the chains that hold one of its units on.

    `contest` keeps the highest log-odds so far, and the sum of the odds relative to that.
    """
    lanes.store_row(contest, 0, lanes.splat(np.float32(0)))
    lanes.store_row(contest, LANES, lanes.splat(np.float32(1)))
    settled = NO_LANES
    for unit in range(start, stop if len(free) else start):
        settled |= state[unit] & ~free[block, unit]
    return settled


@inlined
def _challenge(contest: np.ndarray, log_odds: Any, entrants: Any, random_state: np.ndarray) -> Any:
    """The chains in which a unit takes the lead, by its share of the odds so far. The last leader is a fair draw."""
    log_odds = lanes.choose(entrants, log_odds, _NEVER)
    old_peak = lanes.load_row(contest, 0)
    peak = lanes.maximum(old_peak, log_odds)
    odds = lanes.odds_ratio(log_odds, peak)
    total = lanes.multiply_add(lanes.load_row(contest, LANES), lanes.odds_ratio(old_peak, peak), odds)
    lanes.store_row(contest, 0, peak)
    lanes.store_row(contest, LANES, total)
    return lanes.draw_share(odds, total, random_state) & entrants


# Kernels take the field terms one by one, because Numba is slow to work out a tuple's type on each call.
@kernel
def _sweep(
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    leading: np.ndarray,
    trailing: np.ndarray,
    tiles: np.ndarray,
    shared: np.ndarray,
    shared_weights: np.ndarray,
    scratch: np.ndarray,
    spans: np.ndarray,
    base: np.ndarray,
    base_share: float,
    components: np.ndarray,
    states: np.ndarray,
    free: np.ndarray,
    seeds: np.ndarray,
    betas: np.ndarray,
    first_sweep: int,
    last_sweep: int,
    warm_up: int,
    private: np.ndarray,
) -> None:
    terms = borrowed((starts, neighbours, weights, leading, trailing, tiles, shared, shared_weights, scratch))
    random_state = np.empty(lanes.RANDOM_WORDS, np.uint32)
    contest = np.empty(2 * LANES, np.float32)
    state, spans, free = borrowed((private, spans, free))
    for block in range(len(states)):
        seed_lanes(random_state, seeds[block])
        settled = NO_LANES
        for unit in range(len(state)):
            state[unit] = states[block, unit]
        for step in range(first_sweep, last_sweep):
            beta = betas[block] * (step + 1) / warm_up if step < warm_up else betas[block]
            share = 1 - beta if np.isnan(base_share) else base_share
            forget_tile(scratch)
            for unit in range(len(state)):
                movable = free[block, unit] if len(free) else ALL_LANES
                is_grouped = len(spans) and spans[unit, 1] - spans[unit, 0] > 1
                if is_grouped and unit == spans[unit, 0]:
                    settled = _open_contest(contest, state, free, block, unit, spans[unit, 1])
                if movable:
                    gap = field(terms, state, unit)
                    if len(components):
                        own_base = lanes.gather(base, unit * base.shape[1], components, block * LANES)
                        log_odds = lanes.multiply_add(gap, beta, lanes.multiply_add(own_base, share, 0.0))
                    else:
                        log_odds = lanes.multiply_add(gap, beta, share * base[unit, 0])
                    if is_grouped:
                        drawn = _challenge(contest, log_odds, movable & ~settled, random_state)
                        for rival in range(spans[unit, 0], unit):
                            state[rival] &= ~drawn
                    else:
                        drawn = lanes.draw(log_odds, random_state)
                    state[unit] ^= (state[unit] ^ drawn) & movable
        for unit in range(len(state)):
            states[block, unit] = state[unit]


@kernel
def _energies(
    first: np.ndarray, second: np.ndarray, parameters: np.ndarray, states: np.ndarray, result: np.ndarray
) -> None:
    weights = parameters[states.shape[1] :]
    for half in range(2 * len(states)):
        state, shift = states[half >> 1], np.uint64(_HALF * (half & 1))
        total = lanes.splat(0.0)
        for unit in range(len(state)):
            total = lanes.add_where(total, -DOUBLE_PRESCALE * parameters[unit], state[unit] >> shift)
        for link in range(len(weights)):
            both = state[first[link]] & state[second[link]]
            total = lanes.add_where(total, -DOUBLE_PRESCALE * weights[link], both >> shift)
        lanes.store(result, half * _HALF, lanes.unscaled(total))


@kernel
def _linear_sums(coefficients: np.ndarray, states: np.ndarray, start: int, stop: int, result: np.ndarray) -> None:
    part = np.empty(LANES, np.float32)
    for first in range(0, states.shape[1], _TERMS_OF_AN_EXACT_SUM):
        units = range(np.uint64(first), np.uint64(min(first + _TERMS_OF_AN_EXACT_SUM, states.shape[1])))
        for column in range(len(result)):
            for block in range(start, stop):
                total = lanes.splat(np.float32(0))
                for unit in units:
                    prescaled = np.float32(SINGLE_PRESCALE) * coefficients[unit, column]
                    total = lanes.add_where(total, prescaled, states[block, unit])
                lanes.store(part, 0, lanes.unscaled(total))
                sums = result[column, block * LANES :]
                for chain in range(LANES):
                    sums[chain] += part[chain]


@kernel
def _own_linear_sums(base: np.ndarray, components: np.ndarray, states: np.ndarray, result: np.ndarray) -> None:
    part = np.empty(LANES, np.float32)
    for block in range(len(states)):
        for first in range(0, states.shape[1], _TERMS_OF_AN_EXACT_SUM):
            total = lanes.splat(np.float32(0))
            for unit in range(first, min(first + _TERMS_OF_AN_EXACT_SUM, states.shape[1])):
                own_base = lanes.gather(base, unit * base.shape[1], components, block * LANES)
                total = lanes.add(total, lanes.choose(states[block, unit], own_base, 0.0))
            lanes.store(part, 0, total)
            for chain in range(LANES):
                result[block * LANES + chain] += part[chain]


@kernel
def _fields(
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    leading: np.ndarray,
    trailing: np.ndarray,
    tiles: np.ndarray,
    shared: np.ndarray,
    shared_weights: np.ndarray,
    scratch: np.ndarray,
    states: np.ndarray,
    units: np.ndarray,
    as_spins: bool,
    result: np.ndarray,
) -> None:
    terms = borrowed((starts, neighbours, weights, leading, trailing, tiles, shared, shared_weights, scratch))
    states, result = borrowed((states, result))
    for block in range(len(states)):
        forget_tile(scratch)
        for row in range(len(units)):
            value = field(terms, states[block], units[row])
            if as_spins:
                value = lanes.multiply_add(lanes.logistic(value), 2.0, -1.0)
            lanes.store(result, row * result.shape[1] + block * LANES, value)
