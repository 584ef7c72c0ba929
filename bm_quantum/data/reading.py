"""`read_data`: from a file or a DataFrame, and the user's rules for its columns, to a table to train on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bm_quantum.data.coding import Coded, code_for, coded_columns
from bm_quantum.data.counts import columns_beside_samples, counts_at
from bm_quantum.data.deciding import decide
from bm_quantum.data.files import read_table
from bm_quantum.data.matching import counts_for, match_columns
from bm_quantum.data.rules import Rules
from bm_quantum.data.table import COUNTS, GAP, Table, as_table
from bm_quantum.errors import InputError
from bm_quantum.model.coding import Coding
from bm_quantum.model.machine import BoltzmannMachine, check_model

__all__ = ["read_data"]


def read_data(
    path: Any,
    *,
    columns: Sequence[Any] | None = None,
    drop: Sequence[Any] = (),
    weights: Any = None,
    bins: int | Sequence[float] | Mapping[Any, Any] | None = None,
    threshold: float | Mapping[Any, float] | None = None,
    categories: Sequence[Any] = (),
    one_hot: Iterable[Iterable[Any]] | Mapping[Any, Iterable[Any]] = (),
    model: BoltzmannMachine | None = None,
) -> pd.DataFrame:
    """Read a table, and decide how each of its columns is modelled. docs/tables.md states the rules.

    Columns are given by name or, where there is no header, by position from 0.

    Args:
        path: A file of one of the kinds in docs/formats.md, or a DataFrame or an array.
        columns: Keep only these.
        drop: Leave these out. Identifiers and row names are left out unasked.
        weights: The column that says how often each row occurred. One called "num_occurrences" needs no naming.
        bins: How many equally full bins to make of each column of many numbers, or the edges between them; or
            `{column: either}`, where the key None stands for the other such columns.
        threshold: Numbers above this are on, and the rest off; or `{column: number}`.
        categories: Take each value of these columns as a category, however many there are.
        one_hot: Groups of two-valued columns of which at most one is on, or `{name: group}`. Each becomes one
            categorical column.
        model: Keep this model's columns, and code them as its training data was coded.

    Returns:
        A DataFrame. Two-valued columns hold 0, 1 and NaN, the others are Categoricals in the table's own words, and
        any counts come last as "num_occurrences". `attrs["coding"]` holds each unit's own values for off and on.

    Raises:
        InputError: If the file cannot be read, a cell or an option is not valid, or a column is ambiguous.
        LimitError: If the table is past a stated limit.
    """
    rules = Rules.checked(columns, drop, weights, categories, bins, threshold, one_hot)
    if model is None:
        with _opened(path) as table:
            coded = _code_afresh(table, rules)
    else:
        _, coded = read_for(model, path, rules)
    frame = _frame_of(coded)
    if hasattr(path, "iloc") and len(path) == len(frame):
        frame.index = path.index
    return frame


@contextmanager
def _opened(source: Any) -> Iterator[Table]:
    """The table in a file or in memory. What is then found wrong with a file is said with its name."""
    if not isinstance(source, str) and not hasattr(source, "__fspath__"):
        yield as_table(source).cached()
        return
    table = read_table(source).cached()
    try:
        yield table
    except InputError as error:
        raise type(error)(f"{source}: {error}") from None


def _frame_of(coded: Coded) -> pd.DataFrame:
    """In the form that `read_data` returns."""
    rows, coding = coded.rows, coded.coding
    bits = rows[:, coding.bounds[:-1]] if coding.has_categories else rows
    values = bits.astype(np.float32)
    values[bits == GAP] = np.nan
    frame = pd.DataFrame(values, copy=False)
    for index, (variable, span) in enumerate(zip(coding.variables, coding.spans, strict=True)):
        if variable.is_category:
            frame[index] = pd.Categorical.from_codes(variable.from_units(rows[:, span]), list(variable.values))
    frame.columns = pd.Index([variable.name for variable in coding.variables], tupleize_cols=False)
    if coded.counts is not None:
        frame = pd.concat([frame, pd.Series(coded.counts, name=COUNTS)], axis=1)
    frame.attrs["coding"] = coding
    return frame


def find_columns(frame: pd.DataFrame, names: Sequence[Any]) -> list[Any]:
    """The labels of the columns of a frame from `read_data` that a user has named, as its `columns` are named.

    One of a group of one-hot columns stands for the group.
    """
    variables = getattr(frame.attrs.get("coding"), "variables", ())
    groups = {str(source): variable.name for variable in variables for source in variable.one_hot}
    wanted = dict.fromkeys(groups.get(str(name), name) for name in names)
    return list(frame.columns[as_table(frame[:1]).positions(list(wanted))])


def _code_afresh(whole: Table, rules: Rules) -> Coded:
    table, counts, counts_name = _chosen_columns(whole, rules)
    vectors = columns_beside_samples(whole) if rules.columns is None else []
    table = table.pick([index for index, name in enumerate(table.names) if name not in vectors])
    table.find(table.names)  # refuses two of one name
    rows, variables = coded_columns(decide(table, rules, counts, {}), None)
    if rules.columns is not None and not whole.has_header and not rules.one_hot:
        return Coded(rows, Coding(replace(own, name=index) for index, own in enumerate(variables)), counts)
    modelled = {name for variable in variables for name in variable.sources}
    return Coded(rows, Coding(variables, [name for name in whole.names if name not in modelled], counts_name), counts)


def read_for(model: BoltzmannMachine, source: Any, rules: Rules) -> tuple[Table, Coded]:
    """The columns that the `rules` keep, and their rows as the model codes them."""
    check_model(model)
    if rules.bins or rules.categories or rules.one_hot:
        raise InputError("The model has its own way to read each column; leave out bins, categories and one_hot.")
    with _opened(source) as whole:
        table, counts, _ = _chosen_columns(whole, rules)
        coded = code_for(model, table, rules.thresholds)
        coding = _with_the_tables_names(coded.coding, model, table)
        if counts is None:
            counts = counts_for(model, whole if rules.columns else table)
    return table, Coded(coded.rows, coding, counts)


def _with_the_tables_names(coding: Coding, model: BoltzmannMachine, table: Table) -> Coding:
    """Two-valued columns that were matched by position keep the names that they came with."""
    if coding.has_categories or (coding.left_out and not table.has_header):
        return coding
    names = [table.names[index] for index in match_columns(model, table)] if table.has_header else range(len(coding))
    variables = (replace(variable, name=name) for variable, name in zip(coding.variables, names, strict=True))
    return Coding(variables, coding.left_out, coding.counts)


def _chosen_columns(table: Table, rules: Rules) -> tuple[Table, np.ndarray | None, Any]:
    """The columns that the user keeps; and each row's count with the name of their column, if there is one."""
    kept = list(range(len(table.names))) if rules.columns is None else table.positions(rules.columns)
    dropped = table.positions(rules.drop)
    weights = next(iter(columns_beside_samples(table)), None) if rules.weights is None else rules.weights
    counts = name = None
    if weights is not None and (index := table.positions([weights])[0]) not in dropped:
        counts, name = counts_at(table, index), table.names[index]
        dropped.append(index)
    kept = [index for index in kept if index not in dropped]
    if not kept:
        raise InputError("No column is left to model; drop fewer.")
    return table.pick(kept), counts, name
