"""A column that says how often each row occurred."""

from typing import Any

import numpy as np

from bm_quantum.data.table import COUNTS, Table
from bm_quantum.errors import InputError

# What dimod and Ocean write beside the counts, in a table of samples.
_VECTORS_OF_SAMPLES = ("energy", "chain_break_fraction", "initial_state")


def counts_at(table: Table, index: int) -> np.ndarray:
    """Each row's count, which may be any number from 0 up."""
    codes, cells, _ = table.column(index)
    counts = np.append(table.numbers_of(index), np.nan)[codes]
    if np.isnan(counts).any():
        counts[table.is_blank()] = 0
    for row in np.flatnonzero(~(np.isfinite(counts) & (counts >= 0)))[:1].tolist():
        cell = cells[codes[row]] if codes[row] >= 0 else ""
        raise table.refuse(index, row, f"{cell!r} is not a count", "Give a number, 0 or more, for each row")
    if not counts.any():
        raise InputError(f"Every count in column {table.names[index]!r} is 0; give at least one row that occurred.")
    return counts


def columns_beside_samples(table: Table) -> list[Any]:
    """The names of a table's counts and then its other vectors, if it is one of dimod's samples."""
    names = {name.strip().lower().replace(" ", "_"): name for name in table.names if isinstance(name, str)}
    return [names[name] for name in (COUNTS, *_VECTORS_OF_SAMPLES) if name in names] if COUNTS in names else []
