"""Tables in .xlsx workbooks."""

import io
import logging
import re
import zipfile
from typing import Any, NamedTuple

import numpy as np
import python_calamine

from bm_quantum.data.cells import USUAL_VALUES, meaning
from bm_quantum.data.outline import ROWS_TO_INSPECT, drop_unnamed, find_outline
from bm_quantum.data.table import Factor, Table, factor
from bm_quantum.errors import InputError
from bm_quantum.limits import MAX_SHEET_CELLS, MAX_UNPACKED_BYTES, check_limit

logger = logging.getLogger("bm_quantum")


class Sheet(NamedTuple):
    """The rows of a sheet that are not blank, each with its line number, and the position of their first column."""

    name: str
    lines: list[int]
    rows: list[list[Any]]
    first_column: int


def read_sheet(file: io.BytesIO) -> Table:
    """The table on the first sheet that has one."""
    _check_size(zipfile.ZipFile(file))
    file.seek(0)
    try:
        sheet = _choose_sheet(python_calamine.load_workbook(file))
    except python_calamine.CalamineError as error:
        raise ValueError(error) from error
    top = [["#N/A" if _is_error(cell) else cell for cell in row] for row in sheet.rows[:ROWS_TO_INSPECT]]
    try:
        first, width, header = find_outline(zip(sheet.lines, top, strict=False))
    except InputError as error:
        raise InputError(f"Sheet {sheet.name!r}: {error}") from None
    if header:
        for index in range(width):
            _check_cell(sheet, first - 1, index)
    body = np.array(sheet.rows[first:], object)

    def column(index: int) -> Factor:
        # Errors are looked for only now, so that a column that has some can be left out.
        cells = body[:, index]
        if python_calamine.CellError in set(map(type, cells)):
            for row in range(first, len(sheet.rows)):
                _check_cell(sheet, row, index)
            cells = np.array(["" if _is_error(cell) else cell for cell in cells], object)
        return factor(cells)

    def locate(row: int) -> str:
        return f"row {row + 1} (line {sheet.lines[first + row]} of sheet {sheet.name!r})"

    return drop_unnamed(Table(header or range(width), bool(header), len(body), column, None, locate))


def _choose_sheet(book: python_calamine.CalamineWorkbook) -> Sheet:
    worksheets = [each for each in book.sheets_metadata if each.typ == python_calamine.SheetTypeEnum.WorkSheet]
    shown_first = sorted(worksheets, key=lambda each: each.visible != python_calamine.SheetVisibleEnum.Visible)
    notes = []
    for position, name in enumerate(each.name for each in shown_first):
        sheet = _load_sheet(book, name)
        if sheet.rows and not _is_notes(sheet):
            if len(worksheets) > 1:
                level = logging.WARNING if position else logging.INFO
                logger.log(level, "Reading sheet %r, the first that holds a table.", name)
            return sheet
        if sheet.rows:
            notes.append(sheet)
    if not notes:
        raise InputError("The workbook is empty; it needs at least one row of values.")
    if len(notes) > 1:
        raise InputError(f"None of the sheets {[sheet.name for sheet in notes]} has rows of values; add some.")
    return notes[0]


def _load_sheet(book: python_calamine.CalamineWorkbook, name: str) -> Sheet:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    first_row, first_column = sheet.start or (0, 0)
    rows: list[list[Any]] = sheet.to_python(preserve_errors=True)
    numbered = enumerate(rows, first_row + 1)
    filled = {line: row for line, row in numbered if any(cell != "" for cell in row)}
    return Sheet(name, list(filled), list(filled.values()), first_column)


def _is_notes(sheet: Sheet) -> bool:
    """Whether a sheet is mostly words, and no column has a value twice."""
    rows = [[meaning(cell) for cell in row] for row in sheet.rows[:ROWS_TO_INSPECT]]
    columns = [[value for value in column if value is not None] for column in zip(*rows, strict=True)]
    if any(len(set(column)) < len(column) for column in columns):
        return False
    values = [value for row in rows[1:] for value in row if value is not None]
    words = [value for value in values if isinstance(value, str) and value not in USUAL_VALUES]
    return 2 * len(words) >= len(values)


def _is_error(cell: Any) -> bool:
    return isinstance(cell, python_calamine.CellError)


def _check_cell(sheet: Sheet, row: int, column: int) -> None:
    """Refuse the error of a formula. #N/A is how a spreadsheet marks a gap."""
    cell = sheet.rows[row][column]
    if _is_error(cell) and cell.type != python_calamine.CellErrorType.NA:
        address = f"{_column_letters(sheet.first_column + column)}{sheet.lines[row]}"
        raise InputError(
            f"Cell {address} of sheet {sheet.name!r} holds the error {cell.value}. "
            "Correct its formula, or clear it to mark a gap."
        )


def _column_letters(position: int) -> str:
    before, last = divmod(position, 26)
    return (_column_letters(before - 1) if before else "") + chr(ord("A") + last)


def _check_size(archive: zipfile.ZipFile) -> None:
    """The reader allocates the whole rectangle out to the farthest cell, however few are filled."""
    check_limit("unpacked bytes", sum(entry.file_size for entry in archive.infolist()), MAX_UNPACKED_BYTES)
    for content in (archive.read(name) for name in archive.namelist() if name.endswith(".xml")):
        letters = max((len(name), name) for name in {b"Z", *re.findall(rb' r="([A-Z]{2,})\d', content)})[1]
        width = sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(letters)))
        height = max(map(int, re.findall(rb' r="[A-Z]*(\d{4,})"', content)), default=1000)
        check_limit("cells out to the sheet's farthest one", width * height, MAX_SHEET_CELLS)
