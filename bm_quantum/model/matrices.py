"""Ising and QUBO problems as dense matrices, which count as dimod counts them: E = xᵀQx."""

import logging
from typing import Any

import dimod
import numpy as np

from bm_quantum.errors import FormatError
from bm_quantum.limits import MAX_LINKS, check_limit

MATRIX, TRIPLES = "matrix", "triples"

logger = logging.getLogger("bm_quantum")


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def find_layout(rows: list[list[Any]], *, may_repeat_a_unit: bool = True) -> str | None:
    """`MATRIX` or `TRIPLES`, or None for three rows of three numbers that could be either.

    Args:
        rows: A matrix, or a list of [u, v, value].
        may_repeat_a_unit: Whether u may be v.
    """
    if len(rows) != 3 or any(len(row) != 3 for row in rows):
        is_square = bool(rows) and len(rows[0]) == len(rows) != 3
        return MATRIX if is_square else TRIPLES
    if not all(is_number(cell) for row in rows for cell in row):
        return TRIPLES
    matrix = np.array(rows, float)
    units = matrix[:, :2]
    if (units != units.round()).any():
        return MATRIX
    if not may_repeat_a_unit and (units[:, 0] == units[:, 1]).any():
        return TRIPLES if matrix.diagonal().any() else MATRIX
    # A program that writes a matrix does not write 1 in two columns and 1.0 in the third.
    are_units_integers = all(isinstance(unit, int) for row in rows for unit in row[:2])
    if are_units_integers and any(isinstance(row[2], float) and row[2].is_integer() for row in rows):
        return TRIPLES
    is_shaped = (matrix == matrix.T).all() or not np.tril(matrix, -1).any() or not np.triu(matrix, 1).any()
    if (units < 0).any():
        return MATRIX if is_shaped else None
    return None if is_shaped else TRIPLES


def as_square(values: Any, name: str) -> np.ndarray:
    """A square matrix of finite numbers. `name` is what a message calls it."""
    if isinstance(values, list):
        for index, row in enumerate(values):
            if not isinstance(row, list) or len(row) != len(values):
                raise FormatError(f"{name} has {len(values)} rows, so row {index + 1} needs as many numbers.")
            if not all(map(is_number, row)):
                stranger = next(cell for cell in row if not is_number(cell))
                raise FormatError(f"Row {index + 1} of {name} holds {stranger!r:.40}; write a number, with no quotes.")
        values = np.array(values, float)
    if values.dtype.kind not in "biuf" or values.ndim != 2 or len(values) != values.shape[1]:
        raise FormatError(f"{name} must be a square matrix of numbers, not {values.dtype} of shape {values.shape}.")
    check_limit("entries of a matrix", values.size, 2 * MAX_LINKS)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0] + 1
        raise FormatError(f"Row {row}, column {column} of {name} is not a finite number; correct it.")
    return np.array(values, float, order="C")


def bqm_from_matrix(matrix: np.ndarray, vartype: str) -> dimod.BinaryQuadraticModel:
    """The problem whose linear terms are the diagonal, and whose couplings are the sums of the two triangles."""
    couplings = matrix - np.diag(matrix.diagonal())
    if vartype == "SPIN" and couplings.any() and (couplings == couplings.T).all():
        # Physicists often mean each pair to count once.
        logger.warning(
            "The matrix of couplings is symmetric, so J[i, j] and J[j, i] both count, as in dimod. "
            "If each pair should count once, give only the upper triangle."
        )
    return dimod.BinaryQuadraticModel(matrix.diagonal().copy(), couplings, 0.0, vartype)


def needs_vartype(what: str, remedy: str) -> FormatError:
    """The error for a problem that could be over bits or over spins."""
    return FormatError(
        f"It is {what} that does not say whether its units are bits (a QUBO) or spins (an Ising problem). "
        f'{remedy}, or give "BINARY" or "SPIN" as vartype to read_model, or as --vartype to bm-quantum convert.'
    )
