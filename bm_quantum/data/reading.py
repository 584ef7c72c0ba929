"""Read a table from any of the supported kinds of file."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bm_quantum.data.coding import GAP, Coding, code_table, match_columns
from bm_quantum.data.files import read_table
from bm_quantum.data.table import Table, as_table
from bm_quantum.errors import InputError
from bm_quantum.model.machine import BoltzmannMachine, check_model
from bm_quantum.storage import PathLike

__all__ = ["read_data"]


def read_data(
    path: PathLike,
    *,
    columns: Sequence[Any] | None = None,
    threshold: float | None = None,
    model: BoltzmannMachine | None = None,
) -> pd.DataFrame:
    """Read CSV, TSV, rows of digits (any of them gzipped), .npy, .npz, Parquet or .xlsx.

    Args:
        columns: The names of the columns to keep, or their positions from 0 in a file without a header.
        threshold: Numbers above this are on, and the rest off.
        model: Keep this model's columns, and code them as its training data was coded.

    Returns:
        A DataFrame of 0, 1 and NaN. `attrs["coding"]` holds each column's own values for off and on.
    """
    if threshold is not None and not (isinstance(threshold, Real) and np.isfinite(threshold)):
        raise InputError(f"threshold must be a finite number, not {threshold!r}.")
    table = read_table(path)
    try:
        if columns is not None:
            table = table.pick(_positions(table, [columns] if isinstance(columns, str) else list(columns)))
        if model is not None:
            check_model(model)
            table = table.pick(match_columns(model, table))
        table.find(table.names)
        rows, coding = code_table(table, model.coding if model else None, threshold)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    names = list(table.names if table.has_header else range(len(coding)))
    values = rows.astype(np.float32)
    values[rows == GAP] = np.nan
    frame = pd.DataFrame(values, columns=pd.Index(names, tupleize_cols=False), copy=False)
    frame.attrs["coding"] = Coding(column._replace(name=name) for column, name in zip(coding, names, strict=True))
    return frame


def find_columns(frame: pd.DataFrame, names: Sequence[Any]) -> list[Any]:
    """The labels of the columns of a frame from `read_data` that a user has named, as its `columns` are named."""
    return list(frame.columns[_positions(as_table(frame[:1]), list(names))])


def _positions(table: Table, columns: list[Any]) -> list[int]:
    positions = table.find(columns)
    if None in positions:
        known = ", ".join(map(repr, table.names[:8]))
        raise InputError(f"There is no column {columns[positions.index(None)]!r}; the columns begin {known}.")
    return [position for position in positions if position is not None]
