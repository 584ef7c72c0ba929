"""Read a table from any of the supported kinds of file."""

import gzip
import io
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bm_quantum.data.coding import GAP, Coding, code_table, match_columns
from bm_quantum.data.outline import drop_unnamed
from bm_quantum.data.sheets import read_sheet
from bm_quantum.data.table import Table, as_table
from bm_quantum.data.text import read_text
from bm_quantum.errors import InputError, LimitError
from bm_quantum.limits import MAX_TABLE_CELLS, MAX_UNPACKED_BYTES, check_limit
from bm_quantum.model.machine import BoltzmannMachine, check_model
from bm_quantum.storage import PathLike, read_array, read_arrays, reading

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
    table = _read_table(path)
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


def _read_table(path: PathLike) -> Table:
    with reading(path, "data") as file:
        check_limit("bytes", file.seek(0, io.SEEK_END), MAX_UNPACKED_BYTES)
        file.seek(0)
        content = file.read()
        if content.startswith(b"\x1f\x8b"):
            content = _gunzip(content)
        try:
            return replace(_parse(content, Path(path).suffix.lower()), is_file=True)
        except LimitError:
            raise
        except InputError as error:
            problem = error
    raise InputError(f"{path}: {problem}")


def _gunzip(packed: bytes) -> bytes:
    # Seeking unpacks without keeping anything, so a bomb costs no memory. Deflate packs at most 1032 to 1.
    with gzip.GzipFile(fileobj=io.BytesIO(packed)) as stream:
        if 1032 * len(packed) > MAX_UNPACKED_BYTES and stream.seek(MAX_UNPACKED_BYTES + 1) > MAX_UNPACKED_BYTES:
            raise LimitError(f"The file unpacks past the limit of {MAX_UNPACKED_BYTES:,} bytes; split it.")
    return gzip.decompress(packed)


def _parse(content: bytes, suffix: str) -> Table:
    file = io.BytesIO(content)
    if content.startswith(b"\x93NUMPY"):
        return _array_table(read_array(file, len(content)))
    if content.startswith(b"PAR1") and (suffix == ".parquet" or content.endswith(b"PAR1")):
        return _read_parquet(file)
    if not content.startswith(b"PK\x03\x04"):
        return read_text(content)
    entries = zipfile.ZipFile(file).infolist()
    if not all(entry.filename.endswith(".npy") for entry in entries):
        return read_sheet(file)
    tables = {name: array for name, array in read_arrays(file).items() if array.ndim > 1}
    if len(tables) != 1:
        raise InputError(f"It holds the tables {sorted(tables)}; save the one to use in a file of its own.")
    return _array_table(*tables.values())


def _array_table(array: np.ndarray) -> Table:
    if array.dtype.names:
        return as_table(pd.DataFrame(array))
    table = as_table(array.reshape(len(array), -1) if array.ndim > 2 and array.size else array)
    return replace(table, locate=lambda row: f"row {row + 1}")


def _read_parquet(file: io.BytesIO) -> Table:
    import pyarrow.parquet

    parquet = pyarrow.parquet.ParquetFile(file)
    check_limit("cells", parquet.metadata.num_rows * parquet.metadata.num_columns, MAX_TABLE_CELLS)
    (columns := parquet.read()).validate(full=True)
    table = as_table(columns.to_pandas())
    return drop_unnamed(replace(table, has_header=True, locate=lambda row: f"row {row + 1}"))
