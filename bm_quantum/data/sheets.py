"""Tables in .xlsx workbooks."""

import io
import re
import zipfile

import numpy as np

from bm_quantum.data.outline import ROWS_TO_INSPECT, drop_unnamed, find_outline
from bm_quantum.data.table import Table, factor
from bm_quantum.errors import InputError
from bm_quantum.limits import MAX_SHEET_CELLS, MAX_UNPACKED_BYTES, check_limit


def read_sheet(file: io.BytesIO) -> Table:
    import python_calamine

    _check_size(zipfile.ZipFile(file))
    file.seek(0)
    try:
        book = python_calamine.load_workbook(file)
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
        sheet = next((sheet for sheet in sheets if sheet.height), None)
    except python_calamine.CalamineError as error:
        raise ValueError(error) from error
    if sheet is None:
        raise InputError("The workbook is empty; it needs at least one row of values.")
    numbered = enumerate(sheet.to_python(), (sheet.start or (0, 0))[0] + 1)
    lines, rows = zip(*((line, row) for line, row in numbered if any(cell != "" for cell in row)), strict=True)
    first, width, header = find_outline(rows[:ROWS_TO_INSPECT])
    body = np.array(rows[first:], object)

    def locate(row: int) -> str:
        return f"row {row + 1} (line {lines[first + row]} of the sheet)"

    table = Table(header or range(width), bool(header), len(body), lambda index: factor(body[:, index]), None, locate)
    return drop_unnamed(table)


def _check_size(archive: zipfile.ZipFile) -> None:
    """The reader allocates the whole rectangle out to the farthest cell, however few are filled."""
    check_limit("unpacked bytes", sum(entry.file_size for entry in archive.infolist()), MAX_UNPACKED_BYTES)
    for content in (archive.read(name) for name in archive.namelist() if name.endswith(".xml")):
        letters = max((len(name), name) for name in {b"Z", *re.findall(rb' r="([A-Z]{2,})\d', content)})[1]
        width = sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(letters)))
        height = max(map(int, re.findall(rb' r="[A-Z]*(\d{4,})"', content)), default=1000)
        check_limit("cells out to the sheet's farthest one", width * height, MAX_SHEET_CELLS)
