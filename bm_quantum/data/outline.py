"""Find the title, header and index column among the first rows of a sheet or a text file."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bm_quantum.data.cells import meaning
from bm_quantum.data.evidence import ENOUGH_ROWS, LIKELY, SURE, Row, cast_votes, counts_up
from bm_quantum.data.table import Table
from bm_quantum.errors import InputError

ROWS_TO_INSPECT = 100
_MOST_TITLE_ROWS = 30
# An index may repeat, as after a resample, but it has more values than a question has answers.
_MOST_ANSWERS = 12

logger = logging.getLogger("bm_quantum")


class Outline(NamedTuple):
    first_row: int
    width: int
    header: list[str] | None


def usual_width(rows: Sequence[Sequence[Any]]) -> int:
    """The commonest number of cells; of equally common ones, the latest."""
    return Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]


def find_outline(numbered_rows: Iterable[tuple[int, Sequence[Any]]]) -> Outline:
    """Outline the first rows of a file, each with its line number. None is a blank line.

    Raises:
        InputError: If there are no values, two headers, or too few names.
    """
    top = _Top([Row.of(line, cells) for line, cells in numbered_rows])
    header = top.find_header()
    if header is None:
        first = top.count_titles()
        if first == len(top.rows):
            raise _no_values()
        top.note_doubt(first)
        return Outline(first, top.width, None)
    if header + 1 == len(top.rows):
        raise _no_values()
    if top.is_surely_names(header + 1):
        upper, lower = top.rows[header : header + 2]
        raise InputError(
            f"Line {lower.line} ({_preview(lower)}) looks like a second header, or a row of units, under line "
            f"{upper.line} ({_preview(upper)}). Keep one row of names, and delete the other."
        )
    return Outline(header + 1, top.width, top.names(header))


class _Top:
    """The first rows of a file. Methods take a position among them."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        self.width = usual_width([row.cells for row in rows])
        self._most_filled = max(len(row.filled) for row in rows if len(row.cells) == self.width)

    def find_header(self) -> int | None:
        """The first row that is laid out like a header, if its cells are names."""
        candidates = range(min(len(self.rows), _MOST_TITLE_ROWS))
        position = next((each for each in candidates if self._is_full(each) and not self._is_heading(each)), None)
        if position is not None and self._is_names(position):
            # Rows that are mostly gaps may be values, and then it takes more to call them titles.
            are_titles_above = all(min(self._votes(above), default=0) >= 0 for above in range(position))
            if are_titles_above or self.is_surely_names(position):
                return position
        # Otherwise it can only be a header that leaves many columns unnamed.
        last = self.count_titles() - 1
        if last >= 0 and len(self.rows[last].cells) == self.width and len(self.rows[last].filled) > 1:
            return last
        return None

    def count_titles(self) -> int:
        """The number of rows above the values, where no full row names the columns."""
        count = 0
        while count < len(self.rows) and self._is_title(count):
            count += 1
        return count

    def is_surely_names(self, position: int) -> bool:
        """Whether no cell is like a value, and chance could hardly have made them all so."""
        if position >= len(self.rows) or len(self.rows[position].cells) != self.width:
            return False
        votes = self._votes(position)
        if not votes or min(votes) < 0:
            return False
        if max(votes) == SURE:
            return True
        return len(self._below(position)) >= ENOUGH_ROWS and sum(votes) >= 2 * LIKELY and min(votes) > 0

    def names(self, position: int) -> list[str]:
        names = [cell.strip() for cell in self._aligned(position).cells]
        row, below = self.rows[position], self._below(position)
        # R leaves out the cell above its row names, which never recur.
        if len(row.cells) < self.width and not names[0] and len({other.cells[0] for other in below}) < len(below):
            raise InputError(
                f"The header has {len(row.cells)} names, but the rows have {self.width} values; name every column."
            )
        return names

    def note_doubt(self, position: int) -> None:
        """Say so if the first row of values could as well be a header."""
        row, votes = self.rows[position], self._votes(position)
        is_a_run = len(row.values) > 2 and counts_up(row.values)
        if is_a_run or (sum(votes) == 0 and any(votes)):
            logger.warning(
                "Line %d (%s) is read as values. If it is a header, use names that are unlike the values.",
                row.line,
                _preview(row),
            )

    def _is_names(self, position: int) -> bool:
        votes = self._votes(position)
        if any(votes):
            return sum(votes) > 0
        # Nothing recurs below these words, so go by custom.
        return self.rows[position].has_own_words

    def _is_full(self, position: int) -> bool:
        row = self._aligned(position)
        if len(row.cells) != self.width or len(self.rows[position].cells) == 1 < self.width:
            return False
        return 2 * len(row.filled) > self._most_filled or (len(row.cells) == 2 and bool(row.cells[1].strip()))

    def _is_heading(self, position: int) -> bool:
        """Whether a full row is a sentence that has separators in it, or groups the names under it."""
        row = self.rows[position]
        if position + 1 == len(self.rows) or min(self._votes(position + 1), default=-1) < 0:
            return len(row.cells) < self.width and self._is_prose(position)
        lower = self.rows[position + 1]
        has_fewer_names = len(set(row.filled)) < len(set(lower.filled)) - (not self._aligned(position).cells[0])
        is_remark = self._is_prose(position) or row.cells[0].startswith("#") or row.cells[0].endswith(":")
        if self.width == 1:
            is_remark = " " in row.cells[0].strip() and " " not in lower.cells[0].strip()
        is_short = len(row.cells) < self.width
        return (has_fewer_names or is_remark or is_short) and self.is_surely_names(position + 1)

    def _is_prose(self, position: int) -> bool:
        """Whether a space follows each separator here, though none does in the last row."""
        cells, last = self.rows[position].cells[1:], self.rows[-1].cells[1:]
        is_spaced = bool(cells) and all(cell.startswith(" ") for cell in cells)
        return is_spaced and not any(cell.startswith(" ") for cell in last)

    def _is_title(self, position: int) -> bool:
        row = self.rows[position]
        if not row.filled:  # the empty row that a spreadsheet keeps under a title
            return position > 0
        if not row.has_own_words:
            return False
        if self._is_full(position):
            return self._is_heading(position)
        below = self._below(position)
        votes = cast_votes(Row(row.line, row.cells[: self.width], row.values[: self.width]), below)
        if len(row.cells) != self.width:
            return min(votes, default=0) >= 0 or self._is_prose(position) or row.cells[0].startswith("#")
        if sum(votes) >= LIKELY:
            return True
        # A lone word may be an identifier or a rare answer, with gaps beside it. A title is a phrase.
        phrase = row.filled[0]
        column = row.cells.index(phrase)
        lengths = [len(other.cells[column].split()) for other in below if len(other.filled) > 1]
        return min(votes) >= 0 and len(phrase.split()) > max([1, *lengths])

    def _aligned(self, position: int) -> Row:
        """The row with its cells over their columns, if it is a header with one cell fewer or with empty ones more."""
        row = self.rows[position]
        if len(row.cells) > self.width and not "".join(row.cells[self.width :]).strip():
            return Row.of(row.line, row.cells[: self.width])
        if len(row.cells) != self.width - 1:
            return row
        if not any(other.cells[-1].strip() for other in self._below(position)):
            return Row.of(row.line, [*row.cells, ""])
        return Row.of(row.line, ["", *row.cells])

    def _below(self, position: int) -> list[Row]:
        return [row for row in self.rows[position + 1 :] if len(row.cells) == self.width]

    def _votes(self, position: int) -> list[int]:
        row = self._aligned(position)
        return cast_votes(row, self._below(position)) if len(row.cells) == self.width else []


def _preview(row: Row) -> str:
    return ", ".join(repr(cell.strip()[:30]) for cell in row.filled[:3])


def _no_values() -> InputError:
    return InputError("The data has no rows of values; give at least one under the header.")


def drop_unnamed(table: Table) -> Table:
    """Leave out an index column, and the empty ones that a trailing separator or a margin makes."""
    kept = _without_unnamed(table) if table.has_header else _without_row_numbers(table)
    table = table.pick(kept)
    if not table.has_header or [str(name) for name in table.names] == [str(n) for n in range(len(kept))]:
        return replace(table, names=range(len(kept)), has_header=False)
    return table


def _without_unnamed(table: Table) -> list[int]:
    kept = []
    is_leading = True
    for index, name in enumerate(map(str, table.names)):
        if name and not name.startswith("Unnamed: "):
            is_leading = False
            kept.append(index)
            continue
        cells = table.column(index).cells
        is_empty = all(meaning(cell) is None for cell in cells)
        is_index = len(cells) == table.num_rows or len(cells) > _MOST_ANSWERS
        is_last = index == len(table.names) - 1
        if not is_empty and not (is_leading and is_index and not is_last):
            kept.append(index)
    return kept


def _without_row_numbers(table: Table) -> list[int]:
    kept = list(range(len(table.names)))
    if len(kept) > 1 and all(cell == "" for cell in table.column(kept[-1]).cells):
        kept.pop()
    while len(kept) > 1 and _numbers_the_rows(table, kept[0]):
        kept.pop(0)
    return kept


def _numbers_the_rows(table: Table, index: int) -> bool:
    codes, cells, _ = table.column(index)
    if not 2 < len(cells) == table.num_rows:
        return False
    numbers = [meaning(cell) for cell in cells]
    if not all(isinstance(number, float) for number in numbers):
        return False
    counted = np.array(numbers)[codes]
    return counted[0] in (0, 1) and bool((np.diff(counted) == 1).all())
