"""Sets of units that are cheap to flip together and costly to flip in turn: how to find them, and to flip them.

A *graph* is the starts, neighbours and weights of an adjacency list, and the biases. Energies are summed in
float64, because a constraint's penalty must cancel between the units of a set.
"""

import math

import numpy as np

from bm_quantum.kernels import lanes
from bm_quantum.kernels.gibbs import seed_lanes
from bm_quantum.kernels.lanes import ALL_LANES, DOUBLE_PRESCALE, LANES
from bm_quantum.kernels.runtime import borrowed, kernel

_HALF = LANES // 2


@kernel
def follow_flips(
    graph: tuple,
    rows: np.ndarray,
    first_flips: np.ndarray,
    least_barrier: float,
    most_cost: float,
    sets: np.ndarray,
    barriers: np.ndarray,
) -> None:
    """From each row, make each of its `first_flips`, and go on by the best flip nearby (Kernighan and Lin, 1970).

    A trial ends when it has come down from a barrier to within `most_cost` of the start. Its row of `sets` then gets
    the flipped units, and `barriers` the height above both ends. Otherwise that stays zero.
    """
    starts, neighbours, weights, biases = graph
    size = len(biases)
    gaps, own_gaps, nearby = np.empty(size), np.empty(size), np.empty(size, np.int64)
    met_in, flipped_in = np.full(size, -1), np.full(size, -1)
    for number in range(len(rows)):
        row = rows[number]
        for unit in range(size):
            gap = biases[unit]
            for slot in range(starts[unit], starts[unit + 1]):
                gap += weights[slot] * row[neighbours[slot]]
            gaps[unit] = gap

        for attempt in range(first_flips.shape[1]):
            trial = number * first_flips.shape[1] + attempt
            unit, num_nearby, peak = first_flips[number, attempt], 0, 0.0
            cost = gaps[unit] * (2 * row[unit] - 1)
            for length in range(sets.shape[1]):
                sets[trial, length], flipped_in[unit], peak = unit, trial, max(peak, cost)
                if cost < most_cost and peak - max(cost, 0.0) > least_barrier:
                    barriers[trial] = peak - max(cost, 0.0)
                    break
                for slot in range(starts[unit], starts[unit + 1]):
                    other = neighbours[slot]
                    if met_in[other] != trial:
                        met_in[other], own_gaps[other], nearby[num_nearby] = trial, gaps[other], other
                        num_nearby += 1
                    own_gaps[other] += weights[slot] * (1 - 2 * row[unit])
                least = math.inf
                for other in nearby[:num_nearby]:
                    own_cost = own_gaps[other] * (2 * row[other] - 1)
                    if own_cost < least and flipped_in[other] != trial:
                        least, unit = own_cost, int(other)
                if least == math.inf:
                    break
                cost += least


@kernel
def flip_sets(
    graph: tuple,
    bounds: np.ndarray,
    members: np.ndarray,
    offers: np.ndarray,
    beta: float,
    base: np.ndarray,
    components: np.ndarray,
    states: np.ndarray,
    seeds: np.ndarray,
    accepted: np.ndarray,
) -> None:
    """Offer each block the sets in `offers`, by Metropolis's rule, and count the chains that take each.

    `beta`, `base` and `components` are as in `gibbs.sweep`.
    """
    starts, neighbours, weights, biases = borrowed(graph)
    random_state = np.empty(lanes.RANDOM_WORDS, np.uint32)
    gains, log_ratios = np.empty(LANES), np.empty(LANES, np.float32)
    for block in range(len(states)):
        seed_lanes(random_state, seeds[block])
        state = states[block]
        for turn in range(len(offers)):
            first, last = bounds[offers[turn]], bounds[offers[turn] + 1]
            base_gain = lanes.splat(np.float32(0))
            constant = 0.0
            low, high = lanes.splat(0.0), lanes.splat(0.0)
            for member in range(first, last):
                unit = members[member]
                own, when_on = state[unit], -2 * biases[unit]
                # A flip gains (1 − 2x)(b + Σ w y), and (1 − 2x) y is (x xor y) − x.
                for slot in range(starts[unit], starts[unit + 1]):
                    unlike, weight = own ^ state[neighbours[slot]], DOUBLE_PRESCALE * weights[slot]
                    low = lanes.add_where(low, weight, unlike)
                    high = lanes.add_where(high, weight, unlike >> np.uint64(_HALF))
                    when_on -= weights[slot]
                low = lanes.add_where(low, DOUBLE_PRESCALE * when_on, own)
                high = lanes.add_where(high, DOUBLE_PRESCALE * when_on, own >> np.uint64(_HALF))
                constant += biases[unit]
                if len(components):
                    own_base = lanes.gather(base, unit * base.shape[1], components, block * LANES)
                else:
                    own_base = lanes.splat(base[unit, 0])
                base_gain = lanes.multiply_add(own_base, lanes.choose(own, -1.0, 1.0), base_gain)
                state[unit] = own ^ ALL_LANES

            lanes.store(gains, 0, lanes.unscaled(low))
            lanes.store(gains, _HALF, lanes.unscaled(high))
            for lane in range(LANES):
                log_ratios[lane] = beta * (gains[lane] + constant)
            log_ratio = lanes.multiply_add(base_gain, 1 - beta, lanes.load(log_ratios, 0))
            taken = lanes.accept(log_ratio, 1.0, random_state)
            for member in range(first, last):
                state[members[member]] ^= ~taken
            accepted[block, turn] = lanes.count_set(taken)
