"""Find the title, header and index column among the first rows of a sheet or a text file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bm_quantum.data.cells import USUAL_VALUES, meaning
from bm_quantum.data.table import Table
from bm_quantum.errors import InputError

ROWS_TO_INSPECT = 60
Row = Sequence[Any]


class Outline(NamedTuple):
    first_row: int
    width: int
    header: list[str] | None


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells; of equally common ones, the latest."""
    return Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]


def find_outline(rows: Sequence[Row]) -> Outline:
    """Outline the first rows of a file, none of which is blank."""
    width = usual_width(rows)
    values = [[meaning(cell) for cell in row] for row in rows]
    first = 0
    while first < len(rows) and _is_text(values[first], [row for row in values[first + 1 :] if len(row) == width]):
        first += 1
        if first < len(rows) and all(value is None for value in values[first]) and _is_title(rows[first - 1], width):
            first += 1  # the empty row that a spreadsheet keeps under a title
    if first == len(rows):
        # Rows of words that never recur would all pass for headers.
        if len(rows) < 3:
            raise InputError("The data has no rows of values; give at least one under the header.")
        first = 1
    above = rows[first - 1] if first else []
    if not above or len(above) not in (width, width - 1) or _is_title(above, width):
        return Outline(first, width, None)
    # R leaves out the cell above its row names.
    if len(above) < width and len({row[0] for row in rows[first:]}) < len(rows) - first:
        raise InputError(f"The header has {len(above)} names, but the rows have {width} values; name every column.")
    return Outline(first, width, [""] * (width - len(above)) + [_as_name(cell) for cell in above])


def drop_unnamed(table: Table) -> Table:
    """Leave out an index column, and the empty ones that a trailing separator or a margin makes."""
    names = [str(name) for name in table.names]
    unnamed = [not table.has_header or name == "" or name.startswith("Unnamed: ") for name in names]
    kept = [
        index
        for index in range(len(names))
        if not (unnamed[index] and table.has_header and all(meaning(c) is None for c in table.column(index).cells))
    ]
    if not table.has_header and len(kept) > 1 and all(cell == "" for cell in table.column(kept[-1]).cells):
        kept.pop()
    while len(kept) > 1 and unnamed[kept[0]] and _is_index(table, kept[0]):
        kept.pop(0)
    table = table.pick(kept)
    if not table.has_header or [str(name) for name in table.names] == [str(n) for n in range(len(kept))]:
        return replace(table, names=range(len(kept)), has_header=False)
    return table


def _is_index(table: Table, index: int) -> bool:
    codes, cells, _ = table.column(index)
    if table.has_header:
        return len(cells) > 2 or len(cells) == table.num_rows
    numbers = [meaning(cell) for cell in cells]
    if not 2 < len(cells) == table.num_rows or not all(isinstance(number, float) for number in numbers):
        return False
    counted = np.array(numbers)[codes]
    return counted[0] in (0, 1) and bool((np.diff(counted) == 1).all())


def _as_name(cell: Any) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def _is_title(row: Row, width: int) -> bool:
    return width > 1 and sum(meaning(cell) is not None for cell in row) <= (width > 2 or len(row) == 1 or row[1] == "")


def _is_text(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row is a title or a header: most of its cells are unlike the values below them."""
    filled = [value for value in row if value is not None]
    counts_up = filled in ([*range(len(filled))], [*range(1, len(filled) + 1)])
    if counts_up and (len(filled) > 2 or (filled and below and row[0] is None and below[-1][0] not in USUAL_VALUES)):
        return True
    if below and len(row) != len(below[0]):
        return any(isinstance(value, str) and value not in USUAL_VALUES for value in row)
    columns = [{other[index] for other in below} - {None} for index in range(len(row))]
    unlike = sum(_is_unlike(value, column) for value, column in zip(row, columns, strict=True) if value is not None)
    return 2 * unlike > len(filled)


def _is_unlike(value: Any, column: set[Any]) -> bool:
    if value in column:
        return False
    if column and not any(type(other) is type(value) for other in column):
        return True
    if isinstance(value, float):
        return value not in USUAL_VALUES and bool(column) and column <= USUAL_VALUES and value.is_integer()
    return value not in USUAL_VALUES
