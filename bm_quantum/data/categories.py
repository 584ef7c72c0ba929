"""Columns with several values: as the positions of those values, and from a user's one-hot columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bm_quantum.data import bins
from bm_quantum.data.cells import meaning, needs_own_letters, spelling
from bm_quantum.data.table import GAP, Factor, Table
from bm_quantum.data.two_valued import code_two_valued
from bm_quantum.errors import InputError
from bm_quantum.model.coding import Variable

# The value of a row that has none of a group of one-hot columns on.
NONE_ON = "(none)"
_UNKNOWN = -2
_MOST_VALUES_TO_LIST = 8


def positions_of_values(table: Table, index: int, variable: Variable) -> np.ndarray:
    """For each row, the position of its cell among the variable's values, or `GAP`."""
    codes, cells, _ = table.column(index)
    found = np.full(len(cells), _UNKNOWN)
    if bins.are_bins(variable.values):
        found = _with_bins(variable, found, table.numbers_of(index))
    left = np.flatnonzero(found == _UNKNOWN)
    found[left] = _find(variable, [cells[code] for code in left.tolist()])
    positions = np.append(found, GAP)[codes]
    for row in np.flatnonzero(positions == _UNKNOWN)[:1].tolist():
        if variable.one_hot:
            raise table.refuse(index, row, "none of its one-hot columns is on, which was never so in training")
        problem = f"{spelling(cells[codes[row]])!r} is none of the values in training ({listed(variable.values)})"
        raise table.refuse(index, row, problem, "Correct it, or leave it empty")
    return positions


def position_of_value(variable: Variable, value: Any) -> int:
    """Of one that the user has typed, which must be no gap."""
    found, number = _find(variable, [value]), meaning(value)
    if isinstance(number, float) and bins.are_bins(variable.values):
        found = _with_bins(variable, found, np.array([number]))
    if found[0] < 0:
        raise InputError(f"{value!r} is none of the values of {variable.name!r}, which are {listed(variable.values)}.")
    return int(found[0])


def from_one_hot(table: Table, positions: Sequence[int], names: Sequence[object]) -> Factor:
    """One column in place of those at `positions`, whose cells are the one of their `names` that is on."""
    sources = table.pick(positions)
    rows, _ = code_two_valued(sources)
    is_on = rows > 0
    for row in np.flatnonzero(is_on.sum(axis=1) > 1)[:1].tolist():
        first, second = np.flatnonzero(is_on[row])[:2].tolist()
        problem = f"it is on together with {sources.names[first]!r}, so they are not one-hot"
        raise sources.refuse(second, row, problem, "Correct the row, or the group")
    codes = np.select([is_on.any(axis=1), (rows == GAP).any(axis=1)], [is_on.argmax(axis=1), GAP], len(positions))
    has_none_on = (codes == len(positions)).any()
    return Factor(codes, [*names, NONE_ON] if has_none_on else list(names), is_declared=True)


def listed(values: Sequence[object]) -> str:
    """For a message."""
    some = ", ".join(map(str, values[:_MOST_VALUES_TO_LIST]))
    more = len(values) - _MOST_VALUES_TO_LIST
    return f"{some} and {more:,} more" if more > 0 else some


def _find(variable: Variable, cells: Sequence[Any]) -> np.ndarray:
    """The position of each among the variable's values; or `GAP`, or `_UNKNOWN`."""
    is_literal = needs_own_letters([*variable.values, *cells])
    by_meaning = {meaning(value, is_literal): position for position, value in enumerate(variable.values)} | {None: GAP}
    # A one-hot column's name stands for nothing but itself, even if it is "NA".
    by_name = {name: position for position, name in enumerate(variable.one_hot)}
    return np.array([by_name.get(cell, by_meaning.get(meaning(cell, is_literal), _UNKNOWN)) for cell in cells], int)


def _with_bins(variable: Variable, found: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    in_bins = bins.find_bins(variable.values, numbers)
    return np.where((found == _UNKNOWN) & (in_bins >= 0), in_bins, found)
