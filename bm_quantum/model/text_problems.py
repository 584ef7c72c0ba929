"""Ising and QUBO problems as lines of numbers: dimod's COO, qbsolv's .qubo, and dense matrices."""

import math
import re
from typing import NamedTuple

import dimod
import numpy as np
from dimod.serialization import coo

from bm_quantum.errors import FormatError
from bm_quantum.model.matrices import MATRIX, TRIPLES, as_square, bqm_from_matrix, find_layout, is_number, needs_vartype

_VARTYPE = re.compile(r"(?im)^[ \t]*#.*?vartype[ \t]*[:=][ \t]*(\w+)")
_PROGRAM_LINE = re.compile(r"(?im)^[ \t]*p[ \t]+qubo\b")
_ADD_A_VARTYPE = 'Add the first line "# vartype=BINARY" or "# vartype=SPIN"'


class Line(NamedTuple):
    number: int
    cells: list[int | float | str]

    @property
    def is_term(self) -> bool:
        if len(self.cells) != 3 or not all(map(is_number, self.cells)):
            return False
        u, v, value = map(float, self.cells)
        return u.is_integer() and v.is_integer() and min(u, v) >= 0 and math.isfinite(value)


def read_text_problem(text: str, suffix: str, vartype: str | None) -> dimod.BinaryQuadraticModel | None:
    """The problem, or None if the text is in none of these formats.

    Args:
        text: The whole file.
        suffix: Of the file's name.
        vartype: "BINARY" or "SPIN", for a file that does not say.

    Raises:
        FormatError: If a line is wrong, or the file could be read in two ways.
        EOFError: If a .qubo file has fewer terms than it declares.
    """
    text = "\n".join(text.splitlines())
    if _PROGRAM_LINE.search(text):
        return _read_qbsolv(_lines(text, "#cC"))
    stated = _stated_vartype(text)
    lines = _lines(text, "#")
    if suffix == ".qubo" and not stated:
        if not all(line.is_term for line in lines) and not _is_square(lines):
            raise FormatError('It lacks the line "p qubo 0 UNITS DIAGONALS COUPLERS" of a qbsolv file; add it.')
        stated = "BINARY"
    vartype = stated or vartype

    layout = TRIPLES if suffix == ".coo" else _layout(lines, is_problem=bool(stated))
    if layout is None:
        return None
    if vartype is None:
        raise needs_vartype("a matrix" if layout == MATRIX else "a COO list", _ADD_A_VARTYPE)
    if layout == MATRIX:
        return bqm_from_matrix(as_square([line.cells for line in lines], "the matrix"), vartype)
    return _read_terms(lines, vartype)


def _stated_vartype(text: str) -> str | None:
    stated = {name.upper() for name in _VARTYPE.findall(text)}
    if len(stated) > 1 or not stated <= {"BINARY", "SPIN"}:
        raise FormatError(f"Its vartype is {' and '.join(sorted(stated))}; it must be either BINARY or SPIN.")
    return stated.pop() if stated else None


def _lines(text: str, comment_marks: str) -> list[Line]:
    lines = []
    for number, line in enumerate(text.split("\n"), 1):
        content = line.partition("#")[0].strip()
        if not content or content[0] in comment_marks:
            continue
        # Where a comma is not the separator, it is a decimal mark.
        has_other_separator = re.search(r"[;\t]|[^,\s] +[^,\s]", content)
        spaced = content.replace(",", "." if has_other_separator else " ").replace(";", " ")
        if cells := [_cell(word) for word in spaced.split()]:
            lines.append(Line(number, cells))
    return lines


def _cell(word: str) -> int | float | str:
    spelt = word.strip('"').replace("−", "-")
    try:
        return int(spelt) if spelt.lstrip("+-").isdecimal() else float(spelt)
    except ValueError:
        return word


def _is_square(lines: list[Line]) -> bool:
    return all(len(line.cells) == len(lines) for line in lines)


def _layout(lines: list[Line], is_problem: bool) -> str | None:
    """None if the lines are no problem at all, which they must be if `is_problem`."""
    rows = [line.cells for line in lines]
    are_numbers = all(is_number(cell) for row in rows for cell in row)
    if not is_problem and not (rows and are_numbers and (_is_square(lines) or all(line.is_term for line in lines))):
        return None
    layout = find_layout(rows)
    if layout is None and not all(line.is_term for line in lines):
        return MATRIX
    if layout is None:
        raise FormatError(
            "It could be either a 3 × 3 matrix or three COO terms. End its name with .coo if it holds terms, "
            'or write the matrix as JSON: {"Q": [[...]], "layout": "matrix"}.'
        )
    return layout


def _read_terms(lines: list[Line], vartype: str) -> dimod.BinaryQuadraticModel:
    """dimod passes over any line that it cannot match, even for an exponent, so each is checked and spelt its way."""
    terms = []
    for line in lines:
        if not line.is_term:
            found = " ".join(map(str, line.cells))
            raise FormatError(f"Line {line.number} holds {found!r:.60}; a term is two units from 0 up, and a number.")
        terms.append((int(line.cells[0]), int(line.cells[1]), float(line.cells[2])))
    # Units are declared first, so that they are in order, as a table with no header has them.
    units = sorted({unit for u, v, _ in terms for unit in (u, v)})
    declarations = [f"{unit} {unit} 0" for unit in units]
    spelt = [f"{u} {v} {np.format_float_positional(value, trim='0')}" for u, v, value in terms]
    return coo.load(declarations + spelt, vartype=vartype)


def _read_qbsolv(lines: list[Line]) -> dimod.BinaryQuadraticModel:
    """Under the line "p qubo TOPOLOGY UNITS DIAGONALS COUPLERS", the terms are those of a COO file."""
    program, *terms = lines
    counts = [cell for cell in program.cells[3:] if isinstance(cell, int)]
    if len(program.cells) != 6 or len(counts) != 3:
        raise FormatError(f'Line {program.number} should read "p qubo 0 UNITS DIAGONALS COUPLERS"; correct it.')
    declared = counts[1] + counts[2]
    mismatch = f"line {program.number} declares {declared} terms, but {len(terms)} follow"
    if len(terms) < declared:
        raise EOFError(mismatch)
    bqm = _read_terms(terms, "BINARY")
    if len(terms) > declared:
        raise FormatError(f"{mismatch.capitalize()}; correct its counts.")
    return bqm
