"""What a trained machine does with an input: complete it, encode it, classify it, or settle on a memory."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from bm_quantum.data.coding import code_for
from bm_quantum.data.matching import labels_of_columns, match_columns
from bm_quantum.data.table import GAP, as_table
from bm_quantum.errors import InputError
from bm_quantum.inference import posterior
from bm_quantum.inference.accuracy import without_targets
from bm_quantum.inference.classes import class_chances
from bm_quantum.inference.posterior import DEFAULT_TOLERANCE, Precision
from bm_quantum.kernels.threshold import settle_rows
from bm_quantum.limits import Seed, random_generator
from bm_quantum.model.coding import Coding, Variable
from bm_quantum.model.constraints import without_groups
from bm_quantum.model.graph import Label, as_labels, as_names
from bm_quantum.model.machine import BoltzmannMachine, check_model
from bm_quantum.model.targets import Question

__all__ = ["classify", "complete", "encode", "settle"]


def complete(
    model: BoltzmannMachine,
    data: Any,
    *,
    seed: Seed = None,
    draw: bool = False,
    tolerance: float = DEFAULT_TOLERANCE,
    effort: float = 1.0,
) -> Any:
    """Fill each gap with P(unit is on | the row's known values).

    Args:
        model: The machine.
        data: Rows of its visible units, with NaN for gaps.
        draw: Give each row's gaps one joint draw, in place of their chances.
        seed: Fixes the result, where it is not exact.
        tolerance: The largest standard error of a chance, however many rows there are. Half of it is aimed for.
        effort: The most work for a hard row; 1 is some seconds.

    Returns:
        The data as bits, with its gaps filled. A DataFrame comes back as a DataFrame. A categorical column becomes
        one for each of its values, such as "vote=Y", whose chances sum to 1. With `draw`, a model that has such
        columns gives the whole table in its own words.

    Raises:
        InputError: If the data do not fit the model, or an option is not valid.

    Warns:
        QualityWarning: If a row's effort is spent before its tolerance is met.
    """
    rows, rng, precision = code_for(model, data).rows, random_generator(seed), Precision(tolerance, effort)
    filled = filled_in(model, rows, precision, rng, draw=draw)
    if model.coding and model.coding.has_categories:
        from bm_quantum.data import samples  # pandas is slow to import

        if draw:
            table = samples.in_users_words(filled.astype(np.int8), model.coding)
            table = samples.with_known_numbers(table, model, as_table(data))
        else:
            table = samples.chances_of_values(filled, model.coding)
        return table.set_axis(data.index) if hasattr(data, "columns") else _shaped_like(data, table.to_numpy(), ())
    if not hasattr(data, "columns"):
        return _shaped_like(data, filled, model.visible)
    positions = np.array(match_columns(model, as_table(data)))
    return _shaped_like(data, filled[:, np.argsort(positions)], data.columns[np.sort(positions)])


def filled_in(
    model: BoltzmannMachine, rows: np.ndarray, precision: Precision, rng: np.random.Generator, *, draw: bool
) -> np.ndarray:
    """Coded rows, with a chance or a draw in each unit's gaps."""
    if not draw:
        return posterior.chances(model, rows, np.flatnonzero(~model.graph.is_hidden), precision, rng)
    filled, has_gaps = rows.astype(np.float64), (rows == GAP).any(axis=1)
    filled[has_gaps] = posterior.draws(model, rows[has_gaps], precision, rng)[:, ~model.graph.is_hidden]
    return filled


def encode(
    model: BoltzmannMachine, data: Any, *, seed: Seed = 0, tolerance: float = DEFAULT_TOLERANCE, effort: float = 1.0
) -> Any:
    """Each row's signature: P(hidden unit is on | row).

    Args:
        model: A machine with hidden units.
        data: Rows of its visible units, with NaN for gaps.
        seed: Fixes the result, where it is not exact.
        tolerance: The largest standard error of a chance, however many rows there are. Half of it is aimed for.
        effort: The most work for a hard row; 1 is some seconds.

    Returns:
        A column for each hidden unit. A DataFrame comes back as a DataFrame.

    Raises:
        InputError: If the model has no hidden units, the data do not fit it, or an option is not valid.

    Warns:
        QualityWarning: If a row's effort is spent before its tolerance is met.
    """
    rows, rng, precision = code_for(model, data).rows, random_generator(seed), Precision(tolerance, effort)
    if not model.hidden:
        raise InputError("This model has no hidden units to encode with; train a restricted or deep one.")
    signatures = posterior.chances(model, rows, np.flatnonzero(model.graph.is_hidden), precision, rng)
    return _shaped_like(data, signatures, model.hidden)


def classify(
    model: BoltzmannMachine,
    data: Any,
    labels: Iterable[Label] | None = None,
    *,
    seed: Seed = 0,
    tolerance: float = DEFAULT_TOLERANCE,
    effort: float = 1.0,
) -> Any:
    """For each row, the chance of each value of a column, or that each label unit is the one that is on.

    Args:
        model: The machine.
        data: Rows of its visible units. Whatever they hold for `labels`, and for the model's other targets if
            `labels` are among those, is ignored. A DataFrame need not have the columns of `labels`.
        labels: A categorical column, or the visible units that stand for the classes; by default the model's
            targets. For a single unit, or
            for targets that were not one-hot in training, the result is each one's P(on). Some of a model's own
            classes keep their chances among them all. Targets that have copies are put to their vote.
        seed: Fixes the result, where it is not exact.
        tolerance: The largest standard error of a chance, however many rows there are. Half of it is aimed for.
        effort: The most work for a hard row; 1 is some seconds.

    Returns:
        A column for each of `labels`, or for each value of a categorical column, in its order. A DataFrame comes back
        as a DataFrame.

    Raises:
        InputError: If a label is not a visible unit, the data do not fit the model, or an option is not valid.

    Warns:
        QualityWarning: If a row's effort is spent before its tolerance is met.
    """
    check_model(model)
    rng, precision = random_generator(seed), Precision(tolerance, effort)
    labels = model.targets if labels is None else labels_of_columns(model, as_names(labels, "labels"))
    units = model.graph.visible_positions(labels, "labels")
    if not len(units):
        raise InputError("labels is empty; name the visible units that stand for the classes.")
    asked = _variables_of(model, units)
    rows = code_for(model, _with_empty_columns(data, asked.variables)).rows
    if not asked.has_categories:
        return _shaped_like(data, _chances_of_labels(model, rows, labels, precision, rng), labels)

    from bm_quantum.data.samples import chances_of_values  # pandas is slow to import

    aimed = model.graph.with_targets(labels, are_exclusive=False)  # refuses a part of a column
    if not set(labels) <= set(model.targets):
        model = model.with_graph(aimed)
    in_order = [model.labels[unit] for question in aimed.targets.questions for unit in np.sort(question.units)]
    table = chances_of_values(_chances_of_labels(model, rows, in_order, precision, rng), asked)
    return _shaped_like(
        data, table.to_numpy(), asked.variables[0].values if len(asked.variables) == 1 else table.columns
    )


def settle(model: BoltzmannMachine, states: Any, *, hold: Iterable[Label] = ()) -> np.ndarray:
    """Turn each unit on just if its energy gap is positive, in label order, until none changes.

    `states` is one 0/1 row over all the units, or many. The units in `hold` keep their values.
    """
    check_model(model)
    rows, free = model.as_states(states), np.ones(len(model.labels), bool)
    free[model.graph.positions(as_labels(hold, "hold"), "hold")] = False
    return settle_rows(without_groups(model.network), np.atleast_2d(rows), free).reshape(rows.shape)


def _chances_of_labels(
    model: BoltzmannMachine, rows: np.ndarray, labels: Sequence[Label], precision: Precision, rng: np.random.Generator
) -> np.ndarray:
    """A column for each. The model's own targets keep their questions, and any other labels make one."""
    units = model.graph.visible_positions(labels, "labels")
    questions = [Question(units)]
    if set(labels) <= set(model.targets):
        rows = without_targets(model.graph, rows)
        questions = [question for question in model.graph.targets.questions if np.isin(question.units, units).any()]
    by_unit: dict[int, np.ndarray] = {}
    for question in questions:
        chances = class_chances(model, rows, question, precision, rng)
        by_unit |= dict(zip(question.units.tolist(), chances.T, strict=False))
    return np.stack([by_unit[unit] for unit in units.tolist()], axis=1)


def _variables_of(model: BoltzmannMachine, units: np.ndarray) -> Coding:
    """Those that the visible `units` belong to, in the order that they come."""
    numbers = np.searchsorted(model.graph.visible_bounds, model.graph.columns(units), "right") - 1
    return Coding(model.variables[number] for number in dict.fromkeys(numbers.tolist()))


def _with_empty_columns(data: Any, variables: Sequence[Variable]) -> Any:
    """A DataFrame may lack the columns that are to be predicted, if its others go by name."""
    if not hasattr(data, "columns") or not any(isinstance(name, str) for name in data.columns):
        return data
    sources = [name for variable in variables if variable.name not in data for name in variable.sources]
    absent = [name for name in sources if isinstance(name, str) and name not in data]
    return data.assign(**dict.fromkeys(absent, np.nan)) if absent else data


def _shaped_like(data: Any, values: np.ndarray, columns: Sequence[Label]) -> Any:
    if hasattr(data, "columns"):
        import pandas as pd

        return pd.DataFrame(values, index=data.index, columns=pd.Index(list(columns), tupleize_cols=False))
    return values[0] if not hasattr(data, "toarray") and np.ndim(data) == 1 else values
