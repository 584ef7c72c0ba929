"""A table before its values are coded as bits."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bm_quantum.data.bins import are_bins
from bm_quantum.data.cells import may_be_thousands, meaning
from bm_quantum.errors import InputError
from bm_quantum.limits import MAX_TABLE_CELLS, check_limit

GAP = -1
COUNTS = "num_occurrences"
_REMEDY = (
    "Correct it, pick other columns (--drop or --columns), say how to read numbers (--bins, --threshold or --weights), "
    "or keep each value (--categories); in Python, read_data has the same options"
)


class Factor(NamedTuple):
    """A column whose row r holds `cells[codes[r]]`. A code of −1 is a gap.

    Attributes:
        is_declared: The cells are a Categorical's, so they are in order, and some may be in no row.
    """

    codes: np.ndarray
    cells: Sequence[Any]
    is_declared: bool = False


@dataclass(frozen=True)
class Table:
    """Columns that are factored only when asked for.

    Attributes:
        names: The columns' names; their positions, if the table has no header.
        numbers: All the values, if they came as one numeric array.
        locate: Says where a row is, for a message.
    """

    names: Sequence[Any]
    has_header: bool
    num_rows: int
    column: Callable[[int], Factor]
    numbers: np.ndarray | None = None
    locate: Callable[[int], str] = "row {}".format
    is_file: bool = False

    def __post_init__(self) -> None:
        if not self.num_rows or not len(self.names):
            raise InputError("The data has no rows of values; give at least one.")
        check_limit("cells", self.num_rows * len(self.names), MAX_TABLE_CELLS)

    @staticmethod
    def joined(columns: Sequence[Table]) -> Table:
        """From tables of one column each."""
        names = [table.names[0] for table in columns]
        return replace(columns[0], names=names, column=lambda index: columns[index].column(0), numbers=None)

    def with_one_column(self, name: Any, column: Factor) -> Table:
        return replace(self, names=[name], column=lambda _: column, numbers=None)

    def cached(self) -> Table:
        """The same table, which factors each column once. An array of numbers may be too large for that."""
        return self if self.numbers is not None else replace(self, column=functools.cache(self.column))

    def numbers_of(self, index: int) -> np.ndarray:
        """The number in each of a column's distinct cells, or NaN."""
        self.refuse_thousands(index)
        values = map(meaning, self.column(index).cells)
        return np.array([value if isinstance(value, float) else np.nan for value in values])

    def refuse_thousands(self, index: int) -> None:
        codes, cells, _ = self.column(index)
        for cell in may_be_thousands(cells)[:1]:
            row = int(np.argmax(codes == cells.index(cell)))
            problem = f"the mark in {cell!r} could be for thousands or decimals"
            raise self.refuse(
                index, row, problem, "Save the column with no marks for thousands, or with another number of decimals"
            )

    def is_blank(self) -> np.ndarray:
        """For each row, whether it is all gaps, as those are that a spreadsheet leaves under a table."""
        is_blank = np.ones(self.num_rows, bool)
        for index in range(len(self.names)):
            codes, cells, _ = self.column(index)
            is_blank &= np.array([*(meaning(cell) is None for cell in cells), True])[codes]
            if not is_blank.any():
                break
        return is_blank

    def pick(self, positions: Sequence[int]) -> Table:
        if list(positions) == list(range(len(self.names))):
            return self
        return replace(
            self,
            names=[self.names[position] for position in positions],
            column=lambda index: self.column(positions[index]),
            numbers=None if self.numbers is None else self.numbers[:, positions],
        )

    def find(self, names: Sequence[Any]) -> list[int | None]:
        """Each name's position. A file's header is text, so 3 finds "3"."""
        exact = {name: position for position, name in enumerate(self.names)}
        spelt = {str(name): position for position, name in enumerate(self.names)}
        found = [exact.get(name, spelt.get(str(name), spelt.get(f"'{name}"))) for name in names]
        if len(exact) < len(self.names):
            for name in (name for name in names if list(self.names).count(name) > 1):
                raise InputError(f"Two columns are named {name!r}; rename one.")
        return found

    def positions(self, names: Sequence[Any]) -> list[int]:
        """As `find`, where each must be there."""
        found = self.find(names) if len(names) else []
        if None in found:
            known = ", ".join(map(repr, self.names[:8]))
            raise InputError(f"There is no column {names[found.index(None)]!r}; the columns begin {known}.")
        return [position for position in found if position is not None]

    def refuse(self, column: int, row: int, problem: str, remedy: str = _REMEDY) -> InputError:
        """A column with no header is named by its position from 0, as the options take it."""
        where = f"column {self.names[column]!r}" + ("" if self.has_header else " (counting from 0)")
        place = self.locate(row)
        return InputError(f"{place[0].upper()}{place[1:]}, {where}: {problem}. {remedy}.")


def as_table(data: Any) -> Table:
    """Wrap a DataFrame, an array, nested lists, a sparse matrix or a SampleSet. A vector is one row."""
    if isinstance(data, Table):
        return data
    if hasattr(data, "to_pandas_dataframe"):
        data = _frame_of_samples(data)
    if hasattr(data, "to_frame"):
        data = data.to_frame().T
    if hasattr(data, "iloc"):
        return _from_frame(data)
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        raise InputError(f"Expected an array or a DataFrame, not a path; pass read_data({str(data)!r}).")
    if hasattr(data, "toarray"):
        check_limit("cells", data.shape[0] * data.shape[-1], MAX_TABLE_CELLS)
        data = data.toarray()
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), np.nan, data.data)
    try:
        array = np.asarray(data)
    except ValueError:
        raise InputError("The data's rows differ in length; give each a value or NaN in every column.") from None
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufOUS":
        raise InputError(f"The data must be a table of rows, not {array.dtype} of shape {array.shape}.")
    array = np.atleast_2d(array.astype(str) if array.dtype.kind == "S" else array)
    numbers = array if array.dtype.kind in "biuf" else None
    return Table(range(array.shape[1]), False, len(array), lambda index: factor(array[:, index]), numbers)


def factor(values: Any) -> Factor:
    import pandas as pd

    if isinstance(values.dtype, pd.CategoricalDtype) and _has_own_categories(values.dtype):
        return Factor(np.asarray(values.array.codes, np.int32), list(values.dtype.categories), is_declared=True)
    if isinstance(values, np.ndarray):
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
    try:
        codes, cells = pd.factorize(values)
    except TypeError:
        raise InputError("Each cell of the data must be one number or word.") from None
    return Factor(codes, list(cells))


def _has_own_categories(dtype: Any) -> bool:
    """Two words are read like any others, since a Categorical's order seldom says which is on."""
    return len(dtype.categories) > 2 or (len(dtype.categories) == 2 and are_bins(list(map(str, dtype.categories))))


def _frame_of_samples(sampleset: Any) -> Any:
    import pandas as pd

    frame = pd.DataFrame(sampleset.record.sample > 0, columns=pd.Index(sampleset.variables, tupleize_cols=False))
    return pd.concat([frame.astype(np.int8), pd.Series(sampleset.record.num_occurrences, name=COUNTS)], axis=1)


def _from_frame(frame: Any) -> Table:
    names = list(frame.columns)
    kinds = {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in set(frame.dtypes)}
    numbers = frame.to_numpy() if kinds <= set("iuf") or kinds == {"b"} else None
    has_header = names != list(range(len(names)))
    return Table(names, has_header, len(frame), lambda index: factor(frame.iloc[:, index]), numbers)
