"""Rows of 0/1 values packed as *states*: a uint64 array (blocks, units) with 64 rows to a block."""

import numpy as np

from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.runtime import kernel, spread

_ONE = np.uint64(1)


def count_blocks(num_rows: int) -> int:
    return -(-num_rows // LANES)


def are_states(array: np.ndarray, num_units: int) -> bool:
    return array.dtype == np.uint64 and array.shape[1:] == (num_units,) and len(array) > 0


def random_states(num_blocks: int, num_units: int, rng: np.random.Generator) -> np.ndarray:
    return rng.bit_generator.random_raw((num_blocks, num_units))


def pack(rows: np.ndarray, value: int = 1) -> np.ndarray:
    """Set a bit wherever `rows` equals `value`. The last block is filled up with zeros."""
    rows = np.require(rows, np.int8, ["C", "W"])
    states = np.zeros((count_blocks(len(rows)), rows.shape[1]), np.uint64)
    spread(lambda a, b: _pack(rows[a * LANES : b * LANES], value, states[a:b]), len(states), 16 * rows.shape[1])
    return states


def unpack(states: np.ndarray, num_rows: int | None = None) -> np.ndarray:
    """The first `num_rows` rows, as int8."""
    rows = np.empty((len(states) * LANES if num_rows is None else num_rows, states.shape[1]), np.int8)
    spread(lambda a, b: _unpack(states[a:b], rows[a * LANES : b * LANES]), len(states), 16 * rows.shape[1])
    return rows


def take(states: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The states of the listed rows."""
    taken = np.zeros((count_blocks(len(rows)), states.shape[1]), np.uint64)
    spread(lambda a, b: _take(states, rows[a * LANES : b * LANES], taken[a:b]), len(taken), 16 * taken.shape[1])
    return taken


def repeated(states: np.ndarray, num_rows: int, num_blocks: int) -> np.ndarray:
    """Whole blocks of the first `num_rows` rows, repeated as needed."""
    return take(states, np.arange(num_blocks * LANES) % num_rows)


def some_blocks(states: np.ndarray, most_blocks: int) -> np.ndarray:
    """An even spread of at most that many blocks."""
    return states[:: max(1, -(-len(states) // most_blocks))]


def means(states: np.ndarray, num_rows: int | None = None) -> np.ndarray:
    """The share of the chains, or of the first `num_rows`, in which each unit is on."""
    num_rows = len(states) * LANES if num_rows is None else num_rows
    whole_blocks, rest = divmod(num_rows, LANES)
    counts = np.bitwise_count(states[:whole_blocks]).sum(axis=0)
    if rest:
        counts += np.bitwise_count(states[whole_blocks] & np.uint64(2**rest - 1))
    return counts / num_rows


def correlation(before: np.ndarray, after: np.ndarray) -> float:
    """How well chains' states predict their own later ones: 0 if they mix, and 1 if they are stuck."""
    then, now, both = means(before), means(after), means(before & after)
    return float((both - then * now).sum() / max(1e-9, ((then + now) / 2 - then * now).sum()))


def row_keys(rows: np.ndarray) -> np.ndarray:
    """One value for each int8 row, which sorts as its bytes do. With no gaps, a value takes one bit."""
    content = np.packbits(rows, axis=1) if rows.min(initial=0) == 0 else rows
    return np.ascontiguousarray(content).view(f"V{content.shape[1]}").ravel()


def column_counts(rows: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each column, the sum of `counts` over the rows that have it on, and over those with no gap there."""
    return _column_counts(np.require(rows, np.int8, ["C", "W"]), counts)


@kernel
def _column_counts(rows: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    on, known = np.zeros(rows.shape[1]), np.zeros(rows.shape[1])
    for row in range(len(rows)):
        count = counts[row]
        for column in range(rows.shape[1]):
            on[column] += count if rows[row, column] > 0 else 0.0
            known[column] += count if rows[row, column] >= 0 else 0.0
    return on, known


@kernel
def _pack(rows: np.ndarray, value: int, states: np.ndarray) -> None:
    for row in range(len(rows)):
        block, lane = row >> 6, np.uint64(row & 63)
        for unit in range(rows.shape[1]):
            states[block, unit] |= np.uint64(rows[row, unit] == value) << lane


@kernel
def _unpack(states: np.ndarray, rows: np.ndarray) -> None:
    for row in range(len(rows)):
        block, lane = row >> 6, np.uint64(row & 63)
        for unit in range(rows.shape[1]):
            rows[row, unit] = (states[block, unit] >> lane) & _ONE


@kernel
def _take(states: np.ndarray, rows: np.ndarray, taken: np.ndarray) -> None:
    for row in range(len(rows)):
        source, source_lane = states[rows[row] >> 6], np.uint64(rows[row] & 63)
        target, lane = taken[row >> 6], np.uint64(row & 63)
        for unit in range(len(source)):
            target[unit] |= ((source[unit] >> source_lane) & _ONE) << lane
