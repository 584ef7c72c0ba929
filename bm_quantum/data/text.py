"""Tables as text: values between separators, or rows of digits with none."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, dropwhile, islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bm_quantum.data.cells import USUAL_VALUES, meaning
from bm_quantum.data.outline import ROWS_TO_INSPECT, drop_unnamed, find_outline, usual_width
from bm_quantum.data.table import Factor, Table
from bm_quantum.errors import InputError
from bm_quantum.kernels.runtime import spread
from bm_quantum.limits import MAX_TABLE_CELLS, check_limit

# A comma comes late, because files that use the others may hold it as a decimal mark.
_SEPARATORS = "\t;,|"
_DIGITS = re.compile(r"[0-9?]+")
_MOST_DIGITS_OF_A_NUMBER = 4
_BLOCK_BYTES = 2**24
# A long file is parsed in pieces of about this size.
_PIECE_BYTES, _WORK_OF_A_BYTE = 2**23, 8
_NOT_UTF8 = 'The file is not UTF-8 text; save it as "CSV UTF-8".'


def read_text(content: bytes) -> Table:
    if not re.search(rb"[^\xef\xbb\xbf \t\r\n]", content):
        raise InputError("The file is empty; it needs at least one row of values.")
    if b"\x00" in content[:4]:  # UTF-16 with no byte-order mark would decode
        raise InputError(_NOT_UTF8)
    separator = _find_separator(content)
    if separator == " ":
        content = _with_single_spaces(content)
    if _are_digits(_first_rows(content, separator)):
        return _read_digits(content)
    outline = find_outline(islice(_numbered_rows(content, separator), ROWS_TO_INSPECT))
    skipped = [line for line, _ in islice(_numbered_rows(content, separator), outline.first_row)]

    def body_rows() -> Iterator[tuple[int, list[str]]]:
        return islice(_numbered_rows(content, separator), outline.first_row, None)

    check_limit("cells", content.count(separator.encode()), MAX_TABLE_CELLS)
    try:
        body = parse_rows(content, separator, skipped[-1] if skipped else 0, outline.width)
    except pa.ArrowInvalid as error:
        for row, (line, cells) in enumerate(body_rows()):
            if len(cells) != outline.width:
                raise ragged(row, line, len(cells), outline.width) from None
        raise InputError(f"The text is not a table ({error}); save it again as CSV.") from None

    def column(index: int) -> Factor:
        values = body.column(index).combine_chunks()
        codes = values.indices.to_numpy()
        return Factor(codes.astype(np.int8) if len(values.dictionary) < 127 else codes, values.dictionary.to_pylist())

    def locate(row: int) -> str:
        return f"row {row + 1} (line {next(islice(body_rows(), row, None), ['unknown'])[0]})"

    names = outline.header or range(outline.width)
    return drop_unnamed(Table(names, bool(outline.header), body.num_rows, column, None, locate, is_file=True))


def _find_separator(content: bytes) -> str:
    """The mark that splits most rows alike. Another may be common within the cells."""
    agreements = {}
    for mark in _SEPARATORS:
        rows = _first_rows(content, mark)
        width = usual_width(rows)
        if width > 1:
            agreements[mark] = sum(len(row) == width for row in rows)
    if agreements:
        return max(agreements, key=agreements.__getitem__)
    return " " if _is_split_by_spaces(content) else ","


def _is_split_by_spaces(content: bytes) -> bool:
    """Whether spaces part columns, and not the words of one column's answers."""
    rows = [[cell for cell in row if cell] for row in _first_rows(content, " ")]
    width = usual_width(rows)
    body = list(dropwhile(lambda row: len(row) != width, rows))
    has_one_name = len(rows[0]) == 1
    if width <= 1 or (all(len(row) == width for row in body) and not has_one_name):
        return width > 1
    values = [meaning(cell) for row in body for cell in row]
    return 2 * sum(isinstance(value, str) and value not in USUAL_VALUES for value in values) < len(values)


def _with_single_spaces(content: bytes) -> bytes:
    return re.sub(rb"(?m)^ +| +(?= |\r?$)", b"", content)


def _are_digits(rows: list[list[str]]) -> bool:
    """Whether each digit is a column. One column of ages or counts has short rows, and many different digits."""
    if usual_width(rows) > 1 or not _DIGITS.fullmatch(rows[-1][0].strip()):
        return False
    lines = [row[0].strip() for row in rows if _DIGITS.fullmatch(row[0].strip())]
    width = usual_width(lines)
    has_few_digits = len(set("".join(lines)) - {"?"}) <= 3
    is_even = all(len(line) == width for line in lines)
    return width > 1 and (has_few_digits or (is_even and width > _MOST_DIGITS_OF_A_NUMBER))


def _numbered_rows(content: bytes, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with the number of its last line."""
    lines = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", newline="")
    reader = csv.reader(lines, delimiter=separator)
    try:
        yield from ((reader.line_num, row) for row in reader if len(row) > 1 or "".join(row).strip())
    except UnicodeDecodeError:
        raise InputError(_NOT_UTF8) from None
    except csv.Error as error:
        raise InputError(f"Line {reader.line_num} cannot be read ({error}); look for an unclosed quote.") from None


def _first_rows(content: bytes, separator: str) -> list[list[str]]:
    return [row for _, row in islice(_numbered_rows(content, separator), ROWS_TO_INSPECT)] or [[""]]


def arrow_reader(*pieces: bytes | memoryview) -> pa.BufferReader:
    """A copy in Arrow's own memory. A thread of Arrow's that lets go of Python's bytes at exit aborts the process."""
    copy = pa.BufferOutputStream()
    for piece in pieces:
        copy.write(piece)
    return pa.BufferReader(copy.getvalue())


def parse_rows(content: bytes, separator: str, skipped_lines: int, width: int) -> pa.Table:
    """Columns of text, each as a dictionary. They are parsed on our own threads, so that none is busy at exit."""
    pieces = _pieces_of_whole_lines(content)

    def task(first: int, last: int) -> list[pa.Table]:
        return [_parse_piece(pieces[k], separator, 0 if k else skipped_lines, width) for k in range(first, last)]

    return pa.concat_tables(chain.from_iterable(spread(task, len(pieces), _WORK_OF_A_BYTE * _PIECE_BYTES)))


def _pieces_of_whole_lines(content: bytes) -> list[memoryview]:
    """No cut falls within quotes, and no piece is short."""
    cuts = [0]
    while cut := content.find(b"\n", cuts[-1] + _PIECE_BYTES, -_PIECE_BYTES) + 1:
        if content.count(b'"', cuts[-1], cut) % 2:
            break
        cuts.append(cut)
    return [memoryview(content)[start:stop] for start, stop in pairwise([*cuts, len(content)])]


def _parse_piece(content: memoryview, separator: str, skipped_lines: int, width: int) -> pa.Table:
    names = [str(index) for index in range(width)]
    return pyarrow.csv.read_csv(
        arrow_reader(content, b"\n"),
        pyarrow.csv.ReadOptions(
            column_names=names, skip_rows=skipped_lines, block_size=_BLOCK_BYTES, use_threads=False
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator, invalid_row_handler=lambda row: "error" if row.text.strip() else "skip"
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.dictionary(pa.int32(), pa.string()))),
    )


def _read_digits(content: bytes) -> Table:
    stripped = (line.strip().strip(b'"') for line in content.removeprefix(b"\xef\xbb\xbf").splitlines())
    lines = [(number, line) for number, line in enumerate(stripped, 1) if line]
    titles = next((row for row, (_, line) in enumerate(lines) if not re.search(rb"[^0-9?]{2}", line)), 0)
    numbers, rows = zip(*lines[titles:], strict=True)
    width = usual_width(rows)
    for row, digits in enumerate(rows):
        if len(digits) != width:
            raise ragged(row, numbers[row], len(digits), width)
    characters = np.frombuffer(b"".join(rows), np.uint8).reshape(len(rows), width)

    def column(index: int) -> Factor:
        present = np.bincount(characters[:, index], minlength=256) > 0
        codes = (np.cumsum(present) - 1).astype(np.int16)[characters[:, index]]
        return Factor(codes, [chr(code) for code in np.flatnonzero(present)])

    return Table(range(width), False, len(rows), column, None, lambda row: f"row {row + 1} (line {numbers[row]})", True)


def ragged(row: int, line: int, found: int, width: int) -> InputError:
    """The error for a row, counted from 0, that has too many or too few values."""
    return InputError(
        f"Row {row + 1} (line {line}) has {found} values where the others have {width}, so it goes wrong by "
        f"column {min(found, width) + 1}. Correct it, marking each gap with NA or ?."
    )
