"""How well a machine predicts its targets."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bm_quantum.data.coding import code_for
from bm_quantum.data.matching import labels_of_columns
from bm_quantum.data.table import GAP
from bm_quantum.errors import InputError
from bm_quantum.inference.classes import class_chances
from bm_quantum.inference.estimate import Estimate
from bm_quantum.inference.posterior import DEFAULT_TOLERANCE, Precision
from bm_quantum.limits import Seed, random_generator
from bm_quantum.model.graph import Graph, Label, as_names
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.model.targets import UNKNOWN, look_exclusive

__all__ = ["accuracy"]

# No chance is taken for less, since an estimate of a rare class's chance may be far too small.
_LEAST_CHANCE = 1e-8


class Marks(NamedTuple):
    """For each row, whether all its known answers were predicted, and the sum of their log chances."""

    hits: np.ndarray
    log_chances: np.ndarray


def accuracy(
    model: BoltzmannMachine,
    data: Any,
    targets: Iterable[Label] | None = None,
    *,
    seed: Seed = 0,
    tolerance: float = DEFAULT_TOLERANCE,
    effort: float = 1.0,
) -> Estimate:
    """The share of rows whose likeliest class, by `classify`, is the true one.

    Args:
        model: The machine.
        data: Rows of its visible units. Those whose targets are missing do not count.
        targets: The units or columns to predict; by default the model's own. Unless they are one-hot, each is
            predicted by itself with the others unknown, and a row is right only if they all are.
        seed, tolerance, effort: As in `classify`.

    Returns:
        The share, with the standard error that comes from having only these rows. `.per_row` is NaN where a row
        does not count.

    Raises:
        InputError: If there are no targets, no row has a value for them, or the data do not fit the model.

    Warns:
        QualityWarning: As `classify` does.
    """
    coded, rng, precision = code_for(model, data), random_generator(seed), Precision(tolerance, effort)
    rows, counts = coded.rows, np.ones(len(coded.rows)) if coded.counts is None else coded.counts
    if targets is not None:
        model = aimed_at(model, targets, rows)
    if not model.targets:
        raise InputError("This model was not trained with targets; name the columns to predict.")
    labelled = np.flatnonzero(has_answer(model.graph, rows) & (counts > 0))
    if not len(labelled):
        raise InputError("No row has a value for the targets, so there is nothing to compare predictions with.")
    inputs = without_targets(model.graph, rows[labelled])
    chances = [class_chances(model, inputs, question, precision, rng) for question in model.graph.targets.questions]
    hits = mark(model.graph, rows[labelled], chances).hits
    per_row = np.full(len(rows), np.nan)
    per_row[labelled] = hits
    share = float(np.average(hits, weights=counts[labelled]))
    return Estimate(
        share, float(np.sqrt(share * (1 - share) / _sample_size(counts[labelled]))), False, per_row, "right"
    )


def aimed_at(model: BoltzmannMachine, targets: Iterable[Label], rows: np.ndarray) -> BoltzmannMachine:
    """The model with these `targets`, by label or else by column name. Its visible `rows` show if they are one-hot."""
    names = labels_of_columns(model, as_names(targets, "targets"))
    columns = model.graph.columns(model.graph.visible_positions(names, "targets"))
    return model.with_graph(model.graph.with_targets(names, are_exclusive=look_exclusive(rows[:, columns])))


def true_classes(graph: Graph, rows: np.ndarray) -> list[np.ndarray]:
    """For each of the graph's questions, each visible row's answer."""
    return [question.answers(rows[:, graph.columns(question.units)]) for question in graph.targets.questions]


def has_answer(graph: Graph, rows: np.ndarray) -> np.ndarray:
    return (np.array(true_classes(graph, rows)) != UNKNOWN).any(axis=0)


def without_targets(graph: Graph, rows: np.ndarray) -> np.ndarray:
    """The visible rows with gaps for the targets, so that no answer can help to predict another."""
    inputs = np.array(rows)
    inputs[:, graph.columns(np.array(graph.targets.units, np.intp))] = GAP
    return inputs


def mark(graph: Graph, rows: np.ndarray, chances: Sequence[np.ndarray]) -> Marks:
    """Compare each question's `chances`, shaped (rows, classes), with visible rows that each have some answer."""
    hits, log_chances = np.ones(len(rows)), np.zeros(len(rows))
    for answers, own in zip(true_classes(graph, rows), chances, strict=True):
        is_known = answers != UNKNOWN
        chance_of_truth = own[np.arange(len(rows)), answers].clip(min=_LEAST_CHANCE)
        hits *= (own.argmax(axis=1) == answers) | ~is_known
        log_chances += is_known * np.log(chance_of_truth)
    return Marks(hits, log_chances)


def _sample_size(counts: np.ndarray) -> float:
    """Whole numbers count observations. Any other weights have Kish's effective size."""
    return float(counts.sum() if (counts == counts.round()).all() else counts.sum() ** 2 / np.square(counts).sum())
