"""Turn a table's values into bits: int8 rows of 0, 1, or −1 for a gap. docs/formats.md states the rules."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bm_quantum.data.cells import NO, NUMBER_PAIRS, YES, Meaning, meaning, spelling
from bm_quantum.data.table import Factor, Table, as_table
from bm_quantum.errors import InputError
from bm_quantum.model.graph import Column, Label, index_labels
from bm_quantum.model.machine import BoltzmannMachine, check_model

GAP = -1
_CELLS_PER_PASS = 2**20


class Coded(NamedTuple):
    rows: np.ndarray
    coding: tuple[Column, ...]


class Coding(tuple[Column, ...]):
    """Kept in a DataFrame's `attrs`, which pandas copies deeply at every operation unless told not to."""

    def __deepcopy__(self, memo: Any) -> Coding:
        return self


def code_for(model: BoltzmannMachine, data: Any) -> Coded:
    """Code `data` with a column for each of the model's visible units, in their order."""
    check_model(model)
    table = as_table(data)
    table = table.pick(match_columns(model, table))
    # A frame from `read_data` holds bits, and remembers what they stood for.
    remembered = {column[0]: Column(*column) for column in getattr(data, "attrs", {}).get("coding", ())}
    if all(name in remembered for name in table.names) and (rows := _plain_bits(table)) is not None:
        own = tuple(remembered[name] for name in table.names)
        return Coded(_recode(rows, own, model.coding, table), model.coding) if model.coding else Coded(rows, own)
    return code_table(table, model.coding)


def match_columns(model: BoltzmannMachine, table: Table) -> Sequence[int]:
    """The table's column for each visible unit: by name where both have names, otherwise by position."""
    size, stored = len(model.visible), [column.name for column in model.coding or ()]
    is_numbered = list(model.visible) == list(range(size)) and stored in ([], list(range(size)))
    if table.has_header:
        for names in filter(None, (model.visible, stored)):
            if None not in (positions := table.find(names)):
                return [position for position in positions if position is not None]
        if not is_numbered:
            absent = names[positions.index(None)]
            raise InputError(f"The data has no column {absent!r}; the model needs one for each visible unit.")
    if len(table.names) != size:
        raise InputError(f"The data has {len(table.names)} columns, but the model has {size} visible units.")
    return range(size)


def labels_of_columns(model: BoltzmannMachine, names: Sequence[Label]) -> Sequence[Label]:
    """`names` themselves, unless they are no labels but do name the columns that the model was trained on."""
    given = index_labels(names).keys()
    by_column = {column.name: label for column, label in zip(model.coding or (), model.visible, strict=False)}
    if given <= set(model.visible) or not given <= by_column.keys():
        return names
    return tuple(by_column[name] for name in names)


def code_table(table: Table, coding: Sequence[Column] | None = None, threshold: float | None = None) -> Coded:
    """Code by a model's `coding`, or work one out. Numbers above `threshold` are on."""
    plain = tuple(Column(name, 0, 1) for name in table.names)
    if threshold is not None and table.numbers is not None:
        rows = np.where(np.isnan(table.numbers), np.int8(GAP), (table.numbers > threshold).view(np.int8))
        return Coded(rows, tuple(coding or plain))
    if (bits := _plain_bits(table)) is not None and not _is_in_ones_and_twos(bits, coding, table):
        return Coded(bits, tuple(coding or plain))

    factors = [_split(table.column(index), threshold) for index in range(len(table.names))]
    meanings = [[meaning(cell) for cell in column.cells] for column in factors]
    pair = _number_pair(meanings)
    columns, found = np.empty((len(factors), table.num_rows), np.int8), []
    for index, (column, values) in enumerate(zip(factors, meanings, strict=True)):
        known = coding[index] if coding else _infer_column(table, index, column, values, pair)
        lookup = _lookup(known, values, pair)
        for code in (code for code, value in enumerate(values) if value not in lookup):
            problem = f"{spelling(column.cells[code])!r} is neither {known.off!r} nor {known.on!r}"
            raise table.refuse(index, int(np.argmax(column.codes == code)), problem)
        np.array([*(lookup[value] for value in values), GAP], np.int8).take(column.codes, out=columns[index])
        found.append(known)
    return Coded(columns.T, tuple(found))


def _plain_bits(table: Table) -> np.ndarray | None:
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


def _split(column: Factor, threshold: float | None) -> Factor:
    if threshold is None:
        return column
    values = zip(column.cells, map(meaning, column.cells), strict=True)
    cells = [int(value > threshold) if isinstance(value, float) else cell for cell, value in values]
    return Factor(column.codes, cells)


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


def _lookup(column: Column, values: Sequence[Meaning], pair: tuple[float, ...]) -> dict[Meaning, int]:
    """Bits for the values: by the column's own coding, or by a common one if they all follow that."""
    present, off, on = set(values) - {None}, meaning(column.off), meaning(column.on)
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


def _recode(rows: np.ndarray, own: Sequence[Column], wanted: Sequence[Column], table: Table) -> np.ndarray:
    """Bits that stand for `own` words, as bits for `wanted` ones."""
    only_ones = rows.all() and all(column[1:] == (0, 1) for column in own)
    for index, (mine, theirs) in enumerate(zip(own, wanted, strict=True)):
        words = [meaning(mine.off), meaning(mine.on)]
        if words == [0.0, 1.0] and meaning(theirs.off) == 1.0 and only_ones:
            words = [None, 1.0]  # a file of nothing but 1s was taken for 0s and 1s
        elif mine[1:] == theirs[1:] or tuple(words) in (*NUMBER_PAIRS, (NO, YES)):
            continue
        lookup = _lookup(theirs, words, NUMBER_PAIRS[0])
        for bit, word in enumerate(words):
            if word not in lookup and (rows[:, index] == bit).any():
                problem = f"{mine[1 + bit]!r} is neither {theirs.off!r} nor {theirs.on!r}"
                raise table.refuse(index, int(np.argmax(rows[:, index] == bit)), problem)
        rows[:, index] = np.array([*(lookup.get(word, GAP) for word in words), GAP])[rows[:, index]]
    return rows
