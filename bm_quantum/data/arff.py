"""Tables in Weka's ARFF.

SciPy reads the declarations. The rows are read as CSV, because SciPy's own reader of them guesses all quoting from
the first row, drops a row's surplus values, and takes neither sparse rows nor letters beyond ASCII.
"""

import csv
import io
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd

from bm_quantum.data.table import Table, as_table
from bm_quantum.data.text import parse_rows, ragged
from bm_quantum.errors import InputError
from bm_quantum.formats.opening import decode
from bm_quantum.limits import MAX_TABLE_CELLS, MAX_UNPACKED_BYTES, check_limit

_QUOTED_OR_COMMENT = re.compile(r"""(?<![^\s,{])(['"])((?:\\.|(?!\1)[^\\\n])*+)\1|%.*""")
_TEXT_TYPE = re.compile(r"(?i)^(@attribute +\S+ +)(string|date)\b.*")


class Attribute(NamedTuple):
    """A column. `values` are those that a nominal one declares."""

    name: str
    values: tuple[str, ...]
    is_numeric: bool


def read_arff(content: bytes) -> Table:
    """The table in an ARFF file. An attribute with three or more declared values keeps their order."""
    text = re.sub(r"\r\n?", "\n", decode(content))
    lines = [line.strip() for line in _QUOTED_OR_COMMENT.sub(_without_quotes, text).split("\n")]
    start = next((number for number, line in enumerate(lines, 1) if line.lower() == "@data"), None)
    if start is None:
        raise EOFError("it ends before @data")
    attributes = _read_declarations(lines[: start - 1])
    numbers = [number for number, line in enumerate(lines[start:], start + 1) if line]
    if not numbers or not attributes:
        raise InputError("The data has no rows of values; give at least one under @data.")
    check_limit("cells", len(numbers) * len(attributes), MAX_TABLE_CELLS)

    # A sparse row leaves out zeros, and an attribute's first value counts as its zero.
    zeros = [quote(attribute.values[0]) if attribute.values else "0" for attribute in attributes]
    num_sparse = sum(line.startswith("{") for line in lines)
    check_limit("unpacked bytes", num_sparse * len(",".join(zeros)), MAX_UNPACKED_BYTES)
    rows = [_as_csv(lines[number - 1], number, zeros) for number in numbers]
    for index, row in enumerate(rows):
        found = row.count(",") + 1
        if found < len(attributes) and numbers[index] == len(lines):
            raise EOFError("its last row is cut short")
        if found != len(attributes):
            raise ragged(index, numbers[index], found, len(attributes))

    def locate(row: int) -> str:
        return f"row {row + 1} (line {numbers[row]})"

    body = parse_rows("\n".join(rows).encode(), ",", 0, len(attributes))
    columns = {each.name: _read_column(each, body.column(index), locate) for index, each in enumerate(attributes)}
    return replace(as_table(pd.DataFrame(columns)), locate=locate)


def _without_quotes(match: re.Match[str]) -> str:
    """Nothing for a comment. Quoted text is escaped as in a URL, so that it holds no space, comma or brace."""
    return quote(re.sub(r"\\(.)", r"\1", match[2]) or "?") if match[1] else ""


def _read_declarations(lines: list[str]) -> list[Attribute]:
    from scipy.io import arff

    declared = [line.replace("\t", " ").replace("{", " {") for line in lines if line.lower().startswith("@attribute")]
    # SciPy refuses strings, and few forms of date suit it. To us both are just text.
    header = [_TEXT_TYPE.sub(r"\1numeric", line) for line in declared]
    try:
        _, meta = arff.loadarff(io.StringIO("\n".join([*header, "@data", ""])))
    except (arff.ArffError, csv.Error, ValueError, StopIteration) as error:
        raise InputError(
            f"Its attributes cannot be read ({error}). Give each a name of its own, and a type: numeric, string, "
            "date, or values in braces."
        ) from None
    attributes = []
    for name, line in zip(meta.names(), declared, strict=True):
        kind, values = meta[name]
        words = dict.fromkeys(unquote(value.strip()) for value in values or ())
        attributes.append(Attribute(unquote(name), tuple(words), kind == "numeric" and not _TEXT_TYPE.match(line)))
    return attributes


def _as_csv(line: str, number: int, zeros: list[str]) -> str:
    if not line.startswith("{"):
        return line if "," in line or len(zeros) == 1 else ",".join(line.split())
    cells = zeros.copy()
    for entry in filter(str.strip, line.removeprefix("{").removesuffix("}").split(",")):
        position, _, value = " ".join(entry.split()).partition(" ")
        if not (position.isdecimal() and int(position) < len(cells) and value and line.endswith("}")):
            raise InputError(f"Line {number} has {entry!r}; write a sparse row as {{position value, ...}}, from 0.")
        cells[int(position)] = value
    return ",".join(cells)


def _read_column(attribute: Attribute, column: Any, locate: Callable[[int], str]) -> Any:
    factored = column.combine_chunks()
    codes = factored.indices.to_numpy()
    cells = []
    for code, written in enumerate(factored.dictionary.to_pylist()):
        word = unquote(written.strip())
        try:
            cells.append(_read_cell(attribute, word))
        except ValueError:
            where = locate(int(np.argmax(codes == code))).capitalize()
            allowed = "a number" if attribute.is_numeric else f"one of {list(attribute.values)}"
            raise InputError(f"{where}, column {attribute.name!r}: {word!r} is not {allowed}. Correct it.") from None
    if len(attribute.values) > 2:
        return pd.Categorical(cells, categories=attribute.values).take(codes)
    return np.array(cells, float if attribute.is_numeric else object)[codes]


def _read_cell(attribute: Attribute, word: str) -> float | str | None:
    if word in ("?", ""):
        return None
    if attribute.values and word not in attribute.values:
        raise ValueError(word)
    return float(word) if attribute.is_numeric else word
