"""A table before its values are coded as bits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bm_quantum.errors import InputError
from bm_quantum.limits import MAX_TABLE_CELLS, check_limit


class Factor(NamedTuple):
    """A column whose row r holds `cells[codes[r]]`. A code of −1 is a gap."""

    codes: np.ndarray
    cells: Sequence[Any]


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

    def refuse(self, column: int, row: int, problem: str) -> InputError:
        name = self.names[column]
        where = f"column {column + 1}" if self.is_file and not self.has_header else f"column {name!r}"
        return InputError(
            f"{self.locate(row).capitalize()}, {where}: {problem}. Correct it, pick other columns "
            "(--columns, or columns= in read_data), or split numbers at a --threshold (threshold=)."
        )


def as_table(data: Any) -> Table:
    """Wrap a DataFrame, an array, nested lists or a sparse matrix. A vector is one row."""
    if isinstance(data, Table):
        return data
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

    if isinstance(values, np.ndarray):
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
    try:
        codes, cells = pd.factorize(values)
    except TypeError:
        raise InputError("Each cell of the data must be one number or word.") from None
    return Factor(codes, list(cells))


def _from_frame(frame: Any) -> Table:
    names = list(frame.columns)
    kinds = {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in set(frame.dtypes)}
    numbers = frame.to_numpy() if kinds <= set("iuf") or kinds == {"b"} else None
    has_header = names != list(range(len(names)))
    return Table(names, has_header, len(frame), lambda index: factor(frame.iloc[:, index]), numbers)
