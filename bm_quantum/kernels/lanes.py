"""Vector arithmetic on 64 chains at once, written as plain LLVM so that it compiles for any CPU.

A unit's state in 64 chains is one uint64 *word*. A quantity with a value for each chain, such as the
unit's field, is a *lanes* value that stays in registers: 64 float32, or 32 float64 for half a word.

The inner loop of everything is "add w to the lanes whose bit is set". Each byte of the word is moved into
a float's exponent, and one bit of it is kept. That float is zero or a power of two, so an AND and a
multiply-add do the work with no mask registers. Each lane then carries a known power of two, which
`unscaled` removes exactly. Lanes are ordered by bit and then by byte; `load` and `store` hide that.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 64
ALL_LANES = np.uint64(2**64 - 1)
NO_LANES = np.uint64(0)
PARTIAL_SUMS = 8
RANDOM_WORDS = 64
_BITS_OF_A_NIBBLE = 4

_I8, _I16, _I32, _I64 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64)


@dataclass(frozen=True)
class _Format:
    scalar: Any
    real: Any
    whole: Any
    mantissa_bits: int
    exponent_bias: int
    word_bytes: int
    # Weights come multiplied by this, so that their product with the smallest power of two is not denormal.
    prescale: float

    @property
    def count(self) -> int:
        return 8 * self.word_bytes

    @property
    def bit_of_lane(self) -> list[int]:
        return [lane // self.word_bytes for lane in range(self.count)]

    @property
    def exponent_of_lane(self) -> list[int]:
        """The biased exponent of the power of two that stands for a set bit."""
        return [1 << (bit % _BITS_OF_A_NIBBLE) for bit in self.bit_of_lane]

    @property
    def chain_of_lane(self) -> list[int]:
        return [8 * (lane % self.word_bytes) + bit for lane, bit in enumerate(self.bit_of_lane)]

    def reals(self, values: float | list[float]) -> Any:
        return _constant(self.real, values if isinstance(values, list) else [values] * self.count)

    def wholes(self, values: int | list[int]) -> Any:
        return _constant(self.whole, values if isinstance(values, list) else [values] * self.count)


_SINGLE = _Format(types.float32, ir.FloatType(), _I32, 23, 127, 8, 2.0**56)
_DOUBLE = _Format(types.float64, ir.DoubleType(), _I64, 52, 1023, 4, 2.0**900)
SINGLE_PRESCALE, DOUBLE_PRESCALE = _SINGLE.prescale, _DOUBLE.prescale


class _Lanes(types.Type):
    def __init__(self, layout: _Format) -> None:
        self.layout = layout
        super().__init__(name=f"Lanes({layout.scalar})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(lanes.layout.real, lanes.layout.count))


_singles, _doubles = _Lanes(_SINGLE), _Lanes(_DOUBLE)


def _constant(element: Any, values: list[Any]) -> Any:
    return ir.Constant(ir.VectorType(element, len(values)), values)


def _pick(builder: Any, vector: Any, positions: Any, second: Any = None) -> Any:
    return builder.shuffle_vector(vector, vector if second is None else second, _constant(_I32, list(positions)))


def _broadcast(builder: Any, value: Any, count: int) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, _I32(0))
    return _pick(builder, single, [0] * count)


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


def _fold(builder: Any, vector: Any, combine: Any, count: int) -> Any:
    while vector.type.count > count:
        half = vector.type.count // 2
        vector = combine(_pick(builder, vector, range(half)), _pick(builder, vector, range(half, 2 * half)))
    return vector


def _address(context: Any, builder: Any, array_type: Any, array: Any, start: Any, vector_type: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), vector_type.as_pointer())


def _powers_where_set(builder: Any, layout: _Format, word: Any) -> Any:
    size = layout.word_bytes
    octets = _pick(builder, builder.bitcast(word, ir.VectorType(_I8, 8)), range(size))
    widened = builder.zext(octets, ir.VectorType(layout.whole, size))
    # Each half of a byte takes its turn in the exponent, since four masks stay in registers and eight would not.
    shifts = (layout.mantissa_bits, layout.mantissa_bits - _BITS_OF_A_NIBBLE)
    low, high = (builder.shl(widened, _constant(layout.whole, [shift] * size)) for shift in shifts)
    positions = [lane % size + size * (bit >= _BITS_OF_A_NIBBLE) for lane, bit in enumerate(layout.bit_of_lane)]
    masks = layout.wholes([exponent << layout.mantissa_bits for exponent in layout.exponent_of_lane])
    kept = builder.and_(_pick(builder, low, positions, high), masks)
    return builder.bitcast(kept, ir.VectorType(layout.real, layout.count))


def _inverse_powers(layout: _Format, prescale: float) -> Any:
    return layout.reals([2.0 ** (layout.exponent_bias - exponent) / prescale for exponent in layout.exponent_of_lane])


def _odds_against(builder: Any, log_odds: Any) -> Any:
    """exp(−log_odds), to float32's precision, saturating at 2**±60."""

    def reals(value: float) -> Any:
        return _SINGLE.reals(float(np.float32(value)))

    highest, lowest = reals(60 * np.log(2)), reals(-60 * np.log(2))
    log_odds = builder.select(builder.fcmp_ordered("<", log_odds, highest), log_odds, highest)
    log_odds = builder.select(builder.fcmp_ordered(">", log_odds, lowest), log_odds, lowest)
    to_bits, rounder = reals(-np.log2(np.e)), reals(1.5 * 2**23)
    rounded = _multiply_add(builder, log_odds, to_bits, rounder)  # its lowest bits hold the nearest whole number
    fraction = _multiply_add(builder, log_odds, to_bits, builder.fsub(rounder, rounded))
    fit = np.polynomial.Chebyshev.interpolate(np.exp2, 5, [-0.5, 0.5]).convert(kind=np.polynomial.Polynomial)
    power = reals(fit.coef[5])
    for coefficient in (*fit.coef[4:0:-1], 1.0):
        power = _multiply_add(builder, power, fraction, reals(coefficient))
    wholes = ir.VectorType(_I32, LANES)
    exponent = builder.shl(builder.bitcast(rounded, wholes), _SINGLE.wholes(23))
    return builder.bitcast(builder.add(builder.bitcast(power, wholes), exponent), power.type)


def _random_wholes(builder: Any, address: Any) -> Any:
    """Two steps of sixteen xoshiro128+ generators (Blackman and Vigna, 2018).

    Each output serves two chains, the second with its halves swapped. Either one sees 32 random bits, and the 16
    that all but settle its draw are its own.
    """

    def shifts(bits: int) -> Any:
        return _constant(_I32, [bits] * 16)

    slots = [builder.gep(address, [_I32(slot)]) for slot in range(4)]
    a, b, c, d = (builder.load(slot, align=4) for slot in slots)
    outputs = []
    for _ in range(2):
        outputs.append(builder.add(a, d))
        c, d = builder.xor(c, a), builder.xor(d, b)
        a, b, c = builder.xor(a, d), builder.xor(b, c), builder.xor(c, builder.shl(b, shifts(9)))
        d = builder.or_(builder.shl(d, shifts(11)), builder.lshr(d, shifts(21)))
    for slot, value in zip(slots, (a, b, c, d), strict=True):
        builder.store(value, slot, align=4)
    wholes = _pick(builder, outputs[0], range(32), outputs[1])
    halves = builder.bitcast(wholes, ir.VectorType(_I16, 64))
    swapped = builder.bitcast(_pick(builder, halves, [half ^ 1 for half in range(64)]), wholes.type)
    return _pick(builder, wholes, range(64), swapped)


def _uniform_variates(context: Any, builder: Any, state_type: Any, random_state: Any) -> Any:
    """Between 0 and 1. They stop 2**-23 short of either end, so an overwhelming field is never disobeyed."""
    address = _address(context, builder, state_type, random_state, _I32(0), ir.VectorType(_I32, 16))
    signed = builder.sitofp(_random_wholes(builder, address), ir.VectorType(_SINGLE.real, LANES))
    return _multiply_add(builder, signed, _SINGLE.reals(2.0**-32 * (1 - 2.0**-22)), _SINGLE.reals(0.5))


def _word(builder: Any, is_set: Any) -> Any:
    bits = builder.select(is_set, _SINGLE.wholes([1 << bit for bit in _SINGLE.bit_of_lane]), _SINGLE.wholes(0))
    octets = builder.trunc(_fold(builder, bits, builder.or_, 8), ir.VectorType(_I8, 8))
    return builder.bitcast(octets, _I64)


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """The same float32 or float64 in every lane."""
    lanes = _singles if value == types.float32 else _doubles
    return lanes(lanes.layout.scalar), lambda _, builder, __, args: _broadcast(builder, args[0], lanes.layout.count)


@intrinsic
def add_where(_: Any, total: Any, prescaled_weight: Any, word: Any) -> Any:
    """Add a weight in the chains whose bit is set. Read the sum with `unscaled`."""
    layout = total.layout

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        weight = _broadcast(builder, args[1], layout.count)
        return _multiply_add(builder, _powers_where_set(builder, layout, args[2]), weight, args[0])

    return total(total, layout.scalar, types.uint64), emit


@intrinsic
def unscaled(_: Any, total: Any) -> Any:
    """The true value of a sum made by `add_where`."""
    factors = _inverse_powers(total.layout, total.layout.prescale)
    return total(total), lambda _, builder, __, args: builder.fmul(args[0], factors)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, where `b` and `c` are lanes or scalars."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _multiply_add(builder, *(_broadcast(builder, arg, a.layout.count) for arg in args))

    return a(a, *(a if term == a else a.layout.scalar for term in (b, c))), emit


@intrinsic
def choose(_: Any, word: Any, where_set: Any, where_clear: Any) -> Any:
    """Take each chain's value from one of two lanes or scalars, by its bit."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        is_set = builder.fcmp_ordered(">", _powers_where_set(builder, _SINGLE, args[0]), _SINGLE.reals(0.0))
        return builder.select(is_set, *(_broadcast(builder, arg, LANES) for arg in args[1:]))

    terms = (_singles if term == _singles else types.float32 for term in (where_set, where_clear))
    return _singles(types.uint64, *terms), emit


@intrinsic
def logistic(_: Any, log_odds: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        one = _SINGLE.reals(1.0)
        return builder.fdiv(one, builder.fadd(one, _odds_against(builder, args[0])))

    return _singles(_singles), emit


@intrinsic
def draw(_: Any, log_odds: Any, random_state: Any) -> Any:
    """A word whose bits are set with probability logistic(log_odds), to within 2**-22."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        uniform = _uniform_variates(context, builder, random_state, args[1])
        product = _multiply_add(builder, uniform, _odds_against(builder, args[0]), uniform)
        return _word(builder, builder.fcmp_ordered("<", product, _SINGLE.reals(1.0)))

    return types.uint64(_singles, random_state), emit


@intrinsic
def draw_share(_: Any, part: Any, whole: Any, random_state: Any) -> Any:
    """A word whose bits are set with probability part / whole."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        uniform = _uniform_variates(context, builder, random_state, args[2])
        return _word(builder, builder.fcmp_ordered("<", builder.fmul(uniform, args[1]), args[0]))

    return types.uint64(_singles, _singles, random_state), emit


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return a(a, a), lambda _, builder, __, args: builder.select(builder.fcmp_ordered(">", *args), *args)


@intrinsic
def odds_ratio(_: Any, log_odds: Any, other_log_odds: Any) -> Any:
    """exp(log_odds − other_log_odds)."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _odds_against(builder, builder.fsub(args[1], args[0]))

    return _singles(_singles, _singles), emit


@intrinsic
def accept(_: Any, log_ratio: Any, chance: Any, random_state: Any) -> Any:
    """Metropolis's rule: a word whose bits are set with probability chance · min(1, exp(log_ratio))."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        uniform = _uniform_variates(context, builder, random_state, args[2])
        against, one = _odds_against(builder, args[0]), _SINGLE.reals(1.0)
        against = builder.select(builder.fcmp_ordered(">", against, one), against, one)
        limit = _broadcast(builder, args[1], LANES)
        return _word(builder, builder.fcmp_ordered("<", builder.fmul(uniform, against), limit))

    return types.uint64(_singles, types.float32, random_state), emit


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """Read 64 chains' values from a contiguous float32 array."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], ir.VectorType(_SINGLE.real, LANES))
        return _pick(builder, builder.load(address, align=4), _SINGLE.chain_of_lane)

    return _singles(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, start: Any, values: Any) -> Any:
    """Write each chain's value to a contiguous array of the lanes' precision."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], args[2].type)
        builder.store(_pick(builder, args[2], np.argsort(values.layout.chain_of_lane).tolist()), address, align=4)

    return (types.void(array, types.intp, values), emit) if array.dtype == values.layout.scalar else None


@intrinsic
def load_row(_: Any, array: Any, start: Any) -> Any:
    """Read 64 float32 in the lanes' own order, as `store_row` wrote them."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], ir.VectorType(_SINGLE.real, LANES))
        return builder.load(address, align=4)

    return _singles(array, types.intp), emit


@intrinsic
def store_row(_: Any, array: Any, start: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1], args[2].type), align=4)

    return types.void(array, types.intp, _singles), emit


@intrinsic
def transpose_eight(
    _: Any, target: Any, start: Any, stride: Any, source: Any, from_start: Any, from_stride: Any
) -> Any:
    """Copy a square of eight float32 by eight, with its rows as columns. A stride is the step from row to row."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        def address(array_type: Any, array: Any, first: Any, step: Any, row: int) -> Any:
            offset = builder.add(first, builder.mul(step, _I64(row)))
            return _address(context, builder, array_type, array, offset, ir.VectorType(_SINGLE.real, 8))

        rows = [builder.load(address(source, args[3], args[4], args[5], row), align=4) for row in range(8)]
        # Swap the off-diagonal halves of ever larger squares.
        for width in (1, 2, 4):
            for upper in (row for row in range(8) if not row & width):
                pair = rows[upper], rows[upper + width]
                kept = [8 + column - width if column & width else column for column in range(8)]
                rows[upper] = _pick(builder, pair[0], kept, pair[1])
                rows[upper + width] = _pick(builder, pair[0], [position + width for position in kept], pair[1])
        for row, values in enumerate(rows):
            builder.store(values, address(target, args[0], args[1], args[2], row), align=4)

    return types.void(target, types.intp, types.intp, source, types.intp, types.intp), emit


@intrinsic
def gather(_: Any, array: Any, start: Any, offsets: Any, first_chain: Any) -> Any:
    """For each chain, the float32 at `start` plus that chain's entry in the uint32 array `offsets`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        first_value = _address(context, builder, array, args[0], args[1], _SINGLE.real)
        first_offset = _address(context, builder, offsets, args[2], args[3], _I32)
        values = _SINGLE.reals(0.0)
        for lane, chain in enumerate(_SINGLE.chain_of_lane):
            offset = builder.zext(builder.load(builder.gep(first_offset, [_I64(chain)])), _I64)
            values = builder.insert_element(values, builder.load(builder.gep(first_value, [offset])), _I32(lane))
        return values

    return (_singles(array, types.intp, offsets, types.intp), emit) if offsets.dtype == types.uint32 else None


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    return a(a, a), lambda _, builder, __, args: builder.fadd(*args)


@intrinsic
def absolute(_: Any, values: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        wholes = builder.bitcast(args[0], ir.VectorType(_I32, LANES))
        return builder.bitcast(builder.and_(wholes, _SINGLE.wholes(2**31 - 1)), args[0].type)

    return _singles(_singles), emit


@intrinsic
def summable(_: Any, values: Any) -> Any:
    """Prepare values of at most 1 for `sum_where`."""
    factors = _inverse_powers(_SINGLE, 1.0)
    return _singles(_singles), lambda _, builder, __, args: builder.fmul(args[0], factors)


@intrinsic
def sum_where(_: Any, partial_sums: Any, start: Any, values: Any, word: Any) -> Any:
    """Add the `summable` values of the chains whose bit is set to eight float32 partial sums."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = _address(context, builder, partial_sums, args[0], args[1], ir.VectorType(_SINGLE.real, PARTIAL_SUMS))
        powers = _powers_where_set(builder, _SINGLE, args[3])
        total = builder.load(address, align=4)
        for first in range(0, LANES, PARTIAL_SUMS):
            part = range(first, first + PARTIAL_SUMS)
            total = _multiply_add(builder, _pick(builder, powers, part), _pick(builder, args[2], part), total)
        builder.store(total, address, align=4)

    return types.void(partial_sums, types.intp, _singles, types.uint64), emit


@intrinsic
def collect(_: Any, partial_sums: Any, start: Any) -> Any:
    """Return the total of eight partial sums, and clear them."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = _address(context, builder, partial_sums, args[0], args[1], ir.VectorType(_SINGLE.real, PARTIAL_SUMS))
        total = _fold(builder, builder.load(address, align=4), builder.fadd, 1)
        builder.store(_constant(_SINGLE.real, [0.0] * PARTIAL_SUMS), address, align=4)
        return builder.extract_element(total, _I32(0))

    return types.float32(partial_sums, types.intp), emit


@intrinsic
def count_set(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def lowest_set(_: Any, word: Any) -> Any:
    """The position of the lowest bit that is set, of which there must be one."""
    return types.int64(types.uint64), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(1))


@intrinsic
def lowest_bits_as_power_of_two(_: Any, value: Any) -> Any:
    """2**k, for a float64 whose lowest mantissa bits hold k."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        biased = builder.add(builder.bitcast(args[0], _I64), _I64(_DOUBLE.exponent_bias))
        return builder.bitcast(builder.shl(biased, _I64(_DOUBLE.mantissa_bits)), _DOUBLE.real)

    return types.float64(types.float64), emit
