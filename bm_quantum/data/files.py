"""Pass a file that holds a table to the parser of its format."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd

from bm_quantum.data.arff import read_arff
from bm_quantum.data.outline import drop_unnamed
from bm_quantum.data.sheets import read_sheet
from bm_quantum.data.table import Table, as_table
from bm_quantum.data.text import arrow_reader, read_text
from bm_quantum.errors import FormatError, InputError
from bm_quantum.formats import signatures
from bm_quantum.formats.matlab import list_matrices, load_matrices
from bm_quantum.formats.opening import parse_file
from bm_quantum.limits import MAX_TABLE_CELLS, check_limit
from bm_quantum.storage import PathLike, read_array, read_arrays

_FORMATS = "CSV, TSV, rows of digits, ARFF, .xlsx, Parquet, .npy, .npz and MATLAB .mat, gzipped or not"


def read_table(path: PathLike) -> Table:
    """The table in a file, before its values are coded.

    Raises:
        FormatError: If the file is damaged, or in a format that we do not read.
        LimitError: If it is past a stated limit.
        InputError: If it cannot be opened, or does not hold one table.
    """
    return replace(parse_file(path, "data", _parse), is_file=True)


def _parse(content: bytes, suffix: str) -> Table:
    match signatures.identify(content, suffix):
        case signatures.TEXT:
            return read_text(content)
        case signatures.ARFF:
            return read_arff(content)
        case signatures.WORKBOOK:
            return read_sheet(io.BytesIO(content))
        case signatures.PARQUET:
            return _read_parquet(content)
        case signatures.NPY:
            return _array_table(read_array(io.BytesIO(content), len(content)))
        case signatures.NPZ:
            return _read_npz(content)
        case signatures.MATLAB:
            return _read_matlab(content)
        case other:
            raise FormatError(f"It is {other}. We read tables from {_FORMATS}; export it as one of those.")


def _array_table(array: np.ndarray) -> Table:
    if array.dtype.names:
        return as_table(pd.DataFrame(array))
    table = as_table(array.reshape(len(array), -1) if array.ndim > 2 and array.size else array)
    return replace(table, locate=lambda row: f"row {row + 1}")


def _read_npz(content: bytes) -> Table:
    tables = {name: array for name, array in read_arrays(io.BytesIO(content)).items() if array.ndim > 1}
    if len(tables) != 1:
        raise InputError(f"It holds the tables {sorted(tables)}; save the one to use in a file of its own.")
    return _array_table(*tables.values())


def _read_matlab(content: bytes) -> Table:
    shapes = list_matrices(content)
    # To MATLAB, a bin width or a list of times that is saved beside the data is a matrix too.
    long_axes = {name: sum(length > 1 for length in shape) for name, shape in shapes.items()}
    wanted_axes = min(2, max(long_axes.values()))
    tables = {name: shape for name, shape in shapes.items() if long_axes[name] >= wanted_axes}
    listed = ", ".join(f"{name} ({' × '.join(map(str, shape))})" for name, shape in tables.items())
    name, shape = next(iter(tables.items()))
    if len(tables) > 1:
        raise InputError(f"It holds {listed}; save the one to use alone, as with save('data.mat', '{name}').")
    if len(shape) > 2:
        order = " ".join(map(str, [1, *range(3, len(shape) + 1), 2]))
        raise InputError(
            f"It holds {listed}, and does not say which axis has the units. Save a matrix with a column for each "
            f"unit: if they are on axis 2, that is reshape(permute({name}, [{order}]), [], {shape[1]})."
        )
    return _array_table(load_matrices(content, tables)[name])


def _read_parquet(content: bytes) -> Table:
    import pyarrow.parquet

    # Arrow's threads may outlive the call, and abort the process if they are still busy when it exits.
    parquet = pyarrow.parquet.ParquetFile(arrow_reader(content), pre_buffer=False)
    check_limit("cells", parquet.metadata.num_rows * parquet.metadata.num_columns, MAX_TABLE_CELLS)
    columns = parquet.read(use_threads=False)
    columns.validate(full=True)
    table = as_table(columns.to_pandas(use_threads=False))
    return drop_unnamed(replace(table, has_header=True, locate=lambda row: f"row {row + 1}"))
