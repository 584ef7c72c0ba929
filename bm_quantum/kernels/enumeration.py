"""Exact sums over states, in float64.

A problem here is dense: the first k units are *enumerated*, and the rest, which have no links among
themselves, are *summed* in closed form. `links[i, j]` joins unit i to enumerated unit j. A state's number
has a low part, for which tables are built once, and a high part, which shifts those tables.
"""

import math

import numpy as np

from bm_quantum.kernels.lanes import lowest_bits_as_power_of_two
from bm_quantum.kernels.runtime import inlined, kernel, subroutine

_SAFE_EXPONENT = 300.0
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))


@inlined
def count_low_bits(num_enumerated: int, num_units: int) -> int:
    return min(num_enumerated, 10 if num_units == num_enumerated else 8)


@kernel
def sum_states(
    biases: np.ndarray,
    links: np.ndarray,
    highs: np.ndarray,
    log_masses: np.ndarray,
    moments: np.ndarray,
    draw_starts: np.ndarray,
    draws: np.ndarray,
) -> float:
    """Return log Σ exp(−E) over the states with the listed high parts, and fill each part's `log_masses`.

    Unless empty, `moments[i, j]` gets ⟨x_i x_j⟩ for j < i and its last column ⟨x_i⟩, within those states.
    Unless empty, `draws[draw_starts[h]:draw_starts[h + 1]]` turns from uniform variates into the numbers
    of states drawn from the h-th part.
    """
    num_units, enumerated = links.shape
    low = count_low_bits(enumerated, num_units)
    size = 1 << low
    own, scratch, weights, low_totals = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size)
    factors, shifted = np.zeros((num_units - enumerated, size)), np.zeros(num_units)
    for bit in range(low):
        fill_sums(scratch, biases[bit], links[bit], bit)
        for state in range(1 << bit):
            own[(1 << bit) + state] = own[state] + scratch[state]
    reach, rise = np.zeros(num_units), np.zeros(num_units)
    for unit in range(enumerated, num_units):
        factor = factors[unit - enumerated]
        factor[0] = 1.0
        for bit in range(low):
            reach[unit] += abs(links[unit, bit])
            rise[unit] += max(links[unit, bit], 0.0)
            step = math.exp(links[unit, bit])
            for state in range(1 << bit):
                factor[(1 << bit) + state] = factor[state] * step

    top, total = -math.inf, 0.0
    for part in range(len(highs)):
        high, constant = highs[part], 0.0
        for unit in range(num_units):
            shifted[unit] = biases[unit]
            for bit in range(low, enumerated):
                shifted[unit] += links[unit, bit] * ((high >> (bit - low)) & 1)
        for bit in range(low, enumerated):
            constant += 0.5 * (biases[bit] + shifted[bit]) * ((high >> (bit - low)) & 1)
        for bit in range(low):
            scratch[bit] = shifted[bit] - biases[bit]
        fill_sums(weights, constant, scratch, low)
        for state in range(size):
            weights[state] += own[state]
        if num_units > enumerated:
            _add_summed_units(weights, scratch, shifted, links, factors, reach, rise, low)

        peak = _exponentiate(weights, scratch, low)
        mass = scratch[0]
        log_masses[part] = peak + math.log(mass)
        if peak > top:
            shrink, top = math.exp(top - peak), peak
            total *= shrink
            _scale(low_totals, shrink)
            _scale(moments.reshape(-1), shrink)
        share = math.exp(peak - top)
        total += share * mass
        if len(draws):
            _draw(weights, high << low, draws[draw_starts[part] : draw_starts[part + 1]])
        if len(moments):
            for state in range(size):
                low_totals[state] += share * weights[state]
            for bit in range(low, enumerated):
                if (high >> (bit - low)) & 1:
                    _add_pairs(moments[bit], scratch, share, high, low)
            for unit in range(enumerated, num_units):
                fill_sums(scratch, shifted[unit], links[unit], low)
                for state in range(size):
                    odds = exp_of_negative(-abs(scratch[state]))
                    scratch[state] = weights[state] * (1.0 if scratch[state] > 0 else odds) / (1 + odds)
                _fold(scratch, low)
                _add_pairs(moments[unit], scratch, share, high, low)

    if len(moments):
        for bit in range(low):
            for state in range(size):
                scratch[state] = low_totals[state] * ((state >> bit) & 1)
            _fold(scratch, low)
            _add_pairs(moments[bit], scratch, 1.0, np.int64(0), low)
        _scale(moments.reshape(-1), 1 / total)
    return top + math.log(total)


@inlined
def exp_of_negative(x: float) -> float:
    """exp(x) for x ≤ 0, in a form that vectorises, which the C library's does not."""
    x = x if x > -700.0 else -700.0
    rounded = x * 1.4426950408889634 + 1.5 * 2.0**52
    rest, series = x - (rounded - 1.5 * 2.0**52) * 0.6931471805599453, 0.0
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    return series * lowest_bits_as_power_of_two(rounded)


@subroutine
def _scale(values: np.ndarray, factor: float) -> None:
    for index in range(len(values)):
        values[index] *= factor


@kernel
def fill_sums(sums: np.ndarray, start: float, terms: np.ndarray, num_bits: int) -> None:
    """sums[state] = start + the terms of the state's set bits."""
    sums[0] = start
    for bit in range(num_bits):
        upper, term = sums[1 << bit :], terms[bit]
        for state in range(1 << bit):
            upper[state] = sums[state] + term


@subroutine
def _fold(values: np.ndarray, num_bits: int) -> None:
    """Leave the total in values[0], and in values[1 << bit] the total of the states with that bit set."""
    for bit in range(num_bits - 1, -1, -1):
        upper = values[1 << bit :]
        for state in range(1 << bit):
            values[state] += upper[state]
        for level in range(bit - 1, -1, -1):
            rest = upper[1 << level :]
            for state in range(1 << level):
                upper[state] += rest[state]


@subroutine
def _exponentiate(log_weights: np.ndarray, folded: np.ndarray, num_bits: int) -> float:
    """Turn log weights into weights whose largest is 1, fold a copy, and return the log of that unit."""
    for state in range(len(folded)):
        folded[state] = log_weights[state]
    for bit in range(num_bits - 1, -1, -1):
        upper = folded[1 << bit :]
        for state in range(1 << bit):
            folded[state] = upper[state] if upper[state] > folded[state] else folded[state]
    peak = folded[0]
    for state in range(len(folded)):
        folded[state] = log_weights[state] = exp_of_negative(log_weights[state] - peak)
    _fold(folded, num_bits)
    return peak


@subroutine
def _add_summed_units(
    log_weights: np.ndarray,
    product: np.ndarray,
    shifted: np.ndarray,
    links: np.ndarray,
    factors: np.ndarray,
    reach: np.ndarray,
    rise: np.ndarray,
    low: int,
) -> None:
    """Add Σ log(1 + exp(gap)), multiplying the factors for as long as their product cannot overflow."""
    num_units, enumerated = links.shape
    unit = enumerated
    while unit < num_units:
        if reach[unit] + abs(shifted[unit]) > _SAFE_EXPONENT:
            fill_sums(product, shifted[unit], links[unit], low)
            for state in range(len(product)):
                log_weights[state] += max(product[state], 0.0) + math.log1p(math.exp(-abs(product[state])))
            unit += 1
            continue
        for state in range(len(product)):
            product[state] = 1.0
        room = 400.0
        while unit < num_units and room > 0 and reach[unit] + abs(shifted[unit]) <= _SAFE_EXPONENT:
            odds, factor = math.exp(shifted[unit]), factors[unit - enumerated]
            for state in range(len(product)):
                product[state] *= 1 + odds * factor[state]
            room -= max(shifted[unit] + rise[unit], 0.0) + 0.7
            unit += 1
        for state in range(len(product)):
            log_weights[state] += math.log(product[state])


@subroutine
def _add_pairs(moments: np.ndarray, folded: np.ndarray, share: float, high: int, low: int) -> None:
    for bit in range(low):
        moments[bit] += share * folded[1 << bit]
    for bit in range(low, len(moments) - 1):
        moments[bit] += share * folded[0] * ((high >> (bit - low)) & 1)
    moments[-1] += share * folded[0]


@subroutine
def _draw(weights: np.ndarray, first_state: int, draws: np.ndarray) -> None:
    for state in range(1, len(weights)):
        weights[state] += weights[state - 1]
    for index in range(len(draws)):
        target, state, step = draws[index] * weights[-1], 0, len(weights) >> 1
        while step:
            state += step * (weights[state + step - 1] <= target)
            step >>= 1
        draws[index] = first_state + state
