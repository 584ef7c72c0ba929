"""Write tables so that a spreadsheet shows users' text as text."""

import gzip
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.csv

from bm_quantum.errors import InputError
from bm_quantum.storage import PathLike, atomic_write

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".npy", ".parquet")


def inert(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r")) else cell


def check_table_path(path: PathLike, suffixes: Sequence[str] = TABLE_SUFFIXES) -> None:
    if Path(path).suffix.lower() not in suffixes:
        raise InputError(f"Cannot tell how to write {path}; end its name with one of {', '.join(suffixes)}.")


def write_table(frame: pd.DataFrame, path: PathLike | None) -> None:
    """Write in the format that the path's suffix names, or as CSV to standard output."""
    if path is None:
        sys.stdout.write(_as_text(frame, ","))
        return
    check_table_path(path)
    suffixes = [suffix.lower() for suffix in Path(path).suffixes]
    with atomic_write(path) as file:
        if suffixes[-1] == ".npy":
            values = frame.to_numpy()
            np.save(file, values.astype(str) if values.dtype.hasobject else values)
        elif suffixes[-1] == ".parquet":
            # A column of Parquet has one type, so numbers among words become words.
            mixed = [name for name, dtype in frame.dtypes.items() if dtype == np.dtype(object)]
            frame.astype(dict.fromkeys(mixed, str)).rename(columns=str).to_parquet(file, index=False)
        else:
            content = _as_text(frame, "\t" if ".tsv" in suffixes else ",").encode()
            file.write(gzip.compress(content, 6) if suffixes[-1] == ".gz" else content)


def _as_text(frame: pd.DataFrame, separator: str) -> str:
    header, frame = [inert(name) for name in frame.columns], frame.set_axis(range(frame.shape[1]), axis=1)
    style = {"sep": separator, "header": header, "index": False, "lineterminator": "\n"}
    if all(dtype.kind == "i" for dtype in frame.dtypes):  # Arrow is many times quicker at these
        options, body = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator), io.BytesIO()
        pyarrow.csv.write_csv(pyarrow.Table.from_pandas(frame, preserve_index=False), body, options)
        return f"{frame[:0].to_csv(**style)}{body.getvalue().decode()}"
    for column in frame.select_dtypes(exclude=["number", "bool"]):
        frame[column] = frame[column].map(inert)
    return str(frame.to_csv(**style))
