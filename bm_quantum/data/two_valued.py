"""Columns of two values, as int8 rows of 0, 1, or −1 for a gap. docs/tables.md says which value is on."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from bm_quantum.data.cells import NO, NUMBER_PAIRS, YES, Meaning, meaning, needs_own_letters, spelling
from bm_quantum.data.table import GAP, Factor, Table
from bm_quantum.errors import InputError
from bm_quantum.model.coding import Column

_CELLS_PER_PASS = 2**20


def code_two_valued(table: Table, coding: Sequence[Column] | None = None) -> tuple[np.ndarray, Sequence[Column]]:
    """Code by a model's `coding`, or work one out."""
    if (bits := plain_bits(table)) is not None and not _is_in_ones_and_twos(bits, coding, table):
        return bits, coding or [Column(name, 0, 1) for name in table.names]

    factors = [table.column(index) for index in range(len(table.names))]
    are_literal = [_is_literal(column, coding[index] if coding else None) for index, column in enumerate(factors)]
    meanings = [
        [meaning(cell, is_literal) for cell in column.cells]
        for column, is_literal in zip(factors, are_literal, strict=True)
    ]
    pair = _number_pair(meanings)
    columns, found = np.empty((len(factors), table.num_rows), np.int8), []
    for index, (column, values) in enumerate(zip(factors, meanings, strict=True)):
        known = coding[index] if coding else _infer_column(table, index, column, values, pair)
        lookup = _lookup(known, values, pair, are_literal[index])
        for code in (code for code, value in enumerate(values) if value not in lookup and code in column.codes):
            problem = f"{spelling(column.cells[code])!r} is neither {known.off!r} nor {known.on!r}"
            raise table.refuse(index, int(np.argmax(column.codes == code)), problem)
        np.array([*(lookup.get(value, GAP) for value in values), GAP], np.int8).take(column.codes, out=columns[index])
        found.append(known)
    return columns.T, found


def plain_bits(table: Table) -> np.ndarray | None:
    """The rows, if the table is one array of 0, 1 and NaN."""
    if table.numbers is None:
        return None
    rows, stride = np.empty(table.numbers.shape, np.int8), _CELLS_PER_PASS // len(table.names) + 1
    for start in range(0, len(rows), stride):
        part = table.numbers[start : start + stride]
        on, gap = part == 1, part != part
        if np.count_nonzero(on) + np.count_nonzero(gap) + np.count_nonzero(part == 0) < part.size:
            return None
        rows[start : start + stride] = on.view(np.int8) - gap.view(np.int8)
    return rows


def _is_in_ones_and_twos(rows: np.ndarray, coding: Sequence[Column] | None, table: Table) -> bool:
    """Whether a 1 here means off, as it does where the model was trained on 1 and 2."""
    doubtful = rows[:, [index for index, column in enumerate(coding or ()) if meaning(column.off) == 1.0]]
    if (doubtful == 0).any() or not (doubtful == 1).any():
        return False
    if table.is_file:
        return True
    raise InputError(
        "The model was trained on columns where 1 is off, and here they hold only 1, which could be off or "
        "on. Pass True and False, or add a row that holds the other value."
    )


def _is_literal(column: Factor, known: Column | None) -> bool:
    """A model's yes and no may come back in any other words for them, but its other words only as themselves."""
    if known is None or (meaning(known.off), meaning(known.on)) == (NO, YES):
        return needs_own_letters(column.cells)
    return needs_own_letters([known.off, known.on, *column.cells])


def _number_pair(meanings: list[list[Meaning]]) -> tuple[float, ...]:
    """The numbers for off and on that fit most columns, which settles what a constant column means."""
    sets = Counter(frozenset(value for value in values if isinstance(value, float)) for values in meanings)
    everything = tuple(sorted(frozenset().union(*sets)))
    pairs = [*NUMBER_PAIRS, everything] if len(everything) == 2 else NUMBER_PAIRS
    return max(pairs, key=lambda pair: sum(count for numbers, count in sets.items() if numbers <= set(pair)))


def _infer_column(table: Table, index: int, column: Factor, values: list[Meaning], pair: tuple[float, ...]) -> Column:
    name, cells = table.names[index], dict(zip(values[::-1], column.cells[::-1], strict=True))
    present = set(values) - {None}
    for off, on in (pair, (NO, YES)):
        if present <= {off, on}:
            return Column(name, spelling(cells.get(off, off)), spelling(cells.get(on, on)))
    counts: Counter[Any] = Counter()
    for value, count in zip(values, np.bincount(column.codes + 1, minlength=len(values) + 1)[1:], strict=True):
        counts[value] += count * (value is not None)
    usual = [value for value, count in counts.most_common(2) if count]
    if all(isinstance(value, str) for value in usual):
        words = [spelling(cells[word]) for word in sorted(usual, key=lambda word: (word == YES, word != NO, word))]
        return Column(name, words[0], words[1] if len(words) > 1 else None)
    # Other numbers must each recur, since a lone 2 among 0s and 1s is a slip.
    is_whole = all(isinstance(value, float) and value.is_integer() and counts[value] > 1 for value in usual)
    return Column(name, *map(spelling, sorted(usual) if is_whole and len(usual) == 2 else pair))


def _lookup(column: Column, values: Sequence[Meaning], pair: tuple[float, ...], is_literal: bool) -> dict[Meaning, int]:
    """Bits for the values: by the column's own coding, or by a common one if they all follow that."""
    present, off, on = set(values) - {None}, meaning(column.off, is_literal), meaning(column.on, is_literal)
    if on is None:  # only one word has been seen so far
        on = next((value for value in values if value not in (off, None) and isinstance(value, str)), None)
    own = {off: 0, on: 1, None: GAP}
    common: list[dict[Meaning, int]] = [{NO: 0, YES: 1, None: GAP}, {pair[0]: 0, pair[1]: 1, None: GAP}]
    is_conventional = (off, on) in (*NUMBER_PAIRS, (NO, YES))
    if is_conventional and present <= common[1].keys() and pair in NUMBER_PAIRS and (off, on) != (1.0, 2.0):
        return common[1]
    bits: dict[Meaning, int] = {0.0: 0, 1.0: 1, None: GAP}
    options = [own, *common] if is_conventional else [own, common[0], bits]
    return next((lookup for lookup in options if present <= lookup.keys()), own)


def recoded(rows: np.ndarray, own: Sequence[Column], wanted: Sequence[Column], table: Table) -> np.ndarray:
    """Bits that stand for `own` words, as bits for `wanted` ones."""
    only_ones = rows.all() and all(column[1:] == (0, 1) for column in own)
    for index, (mine, theirs) in enumerate(zip(own, wanted, strict=True)):
        is_literal = needs_own_letters(mine[1:]) or needs_own_letters(theirs[1:])
        words = [meaning(mine.off, is_literal), meaning(mine.on, is_literal)]
        if words == [0.0, 1.0] and meaning(theirs.off) == 1.0 and only_ones:
            words = [None, 1.0]  # a file of nothing but 1s was taken for 0s and 1s
        elif mine[1:] == theirs[1:] or tuple(words) in (*NUMBER_PAIRS, (NO, YES)):
            continue
        lookup = _lookup(theirs, words, NUMBER_PAIRS[0], is_literal)
        for bit, word in enumerate(words):
            if word not in lookup and (rows[:, index] == bit).any():
                problem = f"{mine[1 + bit]!r} is neither {theirs.off!r} nor {theirs.on!r}"
                raise table.refuse(index, int(np.argmax(rows[:, index] == bit)), problem)
        rows[:, index] = np.array([*(lookup.get(word, GAP) for word in words), GAP])[rows[:, index]]
    return rows
