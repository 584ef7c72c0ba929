"""Samples as tables in the user's own columns and words, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bm_quantum.data.bins import are_bins
from bm_quantum.data.cells import meaning, spelling
from bm_quantum.data.coding import Coded, code_for
from bm_quantum.data.matching import columns_for, units_for
from bm_quantum.data.table import GAP, Table
from bm_quantum.errors import InputError
from bm_quantum.limits import MAX_READS, MAX_SAMPLE_VALUES, check_limit
from bm_quantum.model.coding import Coding, Variable
from bm_quantum.model.graph import Graph
from bm_quantum.model.machine import BoltzmannMachine, check_model

__all__ = ["to_table"]


def to_table(model: BoltzmannMachine, samples: Any, *, all_units: bool = False) -> pd.DataFrame:
    """Samples as rows of the table that the model was trained on, with its columns and in its words.

    Args:
        model: The machine.
        samples: A SampleSet, of which a row that occurred several times is repeated; or 0/1 rows of every unit, or
            of the visible ones.
        all_units: Add a column for each hidden unit.

    Returns:
        A row for each read, with one value in each categorical column.

    Raises:
        InputError: If the samples do not fit the model, or give a column two values at once.
    """
    check_model(model)
    if not hasattr(samples, "record") and np.shape(samples)[-1:] == (len(model.labels),):
        samples = pd.DataFrame(np.atleast_2d(samples), columns=pd.Index(model.labels, tupleize_cols=False))
    shown = as_one_table(model) if all_units else model
    rows = reads_of(shown, samples)
    return in_users_words(rows, Coding(shown.variables))


def reads_of(model: BoltzmannMachine, samples: Any) -> np.ndarray:
    """0/1 rows of the visible units, each as often as it occurred."""
    coded = code_for(model, samples)
    counts = whole_counts(coded)
    check_limit("sampled values (reads × units)", int(counts.sum()) * coded.rows.shape[1], MAX_SAMPLE_VALUES)
    return np.repeat(coded.rows, counts, axis=0)


def whole_counts(samples: Coded) -> np.ndarray:
    """How often each row of a table of samples occurred."""
    if (samples.rows == GAP).any():
        raise InputError("The table has gaps, where samples need a value for every unit.")
    if samples.counts is None:
        return np.ones(len(samples.rows), np.int64)
    if (samples.counts != samples.counts.round()).any():
        raise InputError("The samples' counts must be whole numbers.")
    check_limit("reads", samples.counts.sum(), MAX_READS)
    return samples.counts.astype(np.int64)


def as_one_table(model: BoltzmannMachine) -> BoltzmannMachine:
    """The machine with every unit visible, as in a table of whole states."""
    if not model.hidden:
        return model
    visible = iter(model.variables)
    firsts = model.graph.topology.bounds[:-1].tolist()
    variables = [Variable(model.labels[unit]) if model.graph.is_hidden[unit] else next(visible) for unit in firsts]
    return BoltzmannMachine._assemble(Graph(model.labels, (), model.graph.topology), coding=Coding(variables))


def in_users_words(rows: np.ndarray, coding: Coding) -> pd.DataFrame:
    """A frame of 0/1 rows, with each column's own name and values."""
    if all(variable.values == (0, 1) for variable in coding.variables) and not coding.has_categories:
        return _named(pd.DataFrame(rows.astype(np.int8, copy=False), copy=False), [column.name for column in coding])
    columns = []
    for variable, span in zip(coding.variables, coding.spans, strict=True):
        positions = variable.from_units(rows[:, span])
        if variable.one_hot:
            columns += [(name, (positions == place).view(np.int8)) for place, name in enumerate(variable.one_hot)]
        else:
            words = [f"not {variable.values[0]}" if value is None else value for value in variable.values]
            is_mixed = variable.is_category and len({isinstance(word, str) for word in words}) > 1
            columns.append((variable.name, np.array(words, object if is_mixed else None)[positions]))
    if any(variable.one_hot for variable in coding.variables) and all(isinstance(name, int) for name, _ in columns):
        columns.sort(key=lambda column: column[0])  # with no header, a column is known by its place
    return _named(pd.DataFrame(dict(enumerate(values for _, values in columns))), [name for name, _ in columns])


def with_known_numbers(completed: pd.DataFrame, model: BoltzmannMachine, table: Table) -> pd.DataFrame:
    """With the table's own numbers back in each binned column, so that only a gap is filled with a bin."""
    is_binned = [variable.is_category and are_bins(variable.values) for variable in model.variables]
    if not any(is_binned) or units_for(model, table):
        return completed
    table = columns_for(model, table)
    for index in np.flatnonzero(is_binned).tolist():
        codes, cells, _ = table.column(index)
        numbers = np.array([*(spelling(cell) if isinstance(meaning(cell), float) else None for cell in cells), None])
        name, known = model.variables[index].name, numbers[codes]
        completed[name] = np.where(pd.isna(known), completed[name], known)
    return completed


def chances_of_values(chances: np.ndarray, coding: Coding) -> pd.DataFrame:
    """From those of the units. A categorical column becomes one for each value, and any other is that of being on."""
    columns, names = [], []
    for variable, span in zip(coding.variables, coding.spans, strict=True):
        own = chances[:, span]
        if variable.is_category:
            with_reference = np.column_stack([own, (1 - own.sum(axis=1)).clip(min=0)])
            own = with_reference[:, variable.classes] / with_reference.sum(axis=1, keepdims=True)
            labels = [value if value in variable.one_hot else variable.label_of(value) for value in variable.values]
        columns.append(own)
        names += labels if variable.is_category else [variable.name]
    return _named(pd.DataFrame(np.hstack(columns)), names)


def likeliest(chances: np.ndarray, coding: Coding) -> np.ndarray:
    """0/1 rows with each column at its likeliest value, from the chances of the units."""
    if not coding.has_categories:
        return (chances > 0.5).view(np.int8)
    rows = np.empty(chances.shape, np.int8)
    for variable, span in zip(coding.variables, coding.spans, strict=True):
        with_reference = np.column_stack([chances[:, span], 1 - chances[:, span].sum(axis=1)])
        rows[:, span] = variable.to_units(with_reference[:, variable.classes].argmax(axis=1))
    return rows


def _named(frame: pd.DataFrame, names: Sequence[Any]) -> pd.DataFrame:
    return frame.set_axis(pd.Index(names, tupleize_cols=False), axis=1)
