"""Tell what kind of file holds a table, and parse it."""

import gzip
import io
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bm_quantum.data.outline import drop_unnamed
from bm_quantum.data.sheets import read_sheet
from bm_quantum.data.table import Table, as_table
from bm_quantum.data.text import read_text
from bm_quantum.errors import InputError, LimitError
from bm_quantum.limits import MAX_TABLE_CELLS, MAX_UNPACKED_BYTES, check_limit
from bm_quantum.storage import PathLike, read_array, read_arrays, reading


def read_table(path: PathLike) -> Table:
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
