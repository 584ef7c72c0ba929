"""How well a machine predicts its targets, while it trains. The chains are quick and unchecked."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bm_quantum.inference.accuracy import has_answer, mark, true_classes, without_targets
from bm_quantum.inference.class_chains import ClassChains
from bm_quantum.inference.classes import evidence_of_runs
from bm_quantum.inference.vote import Vote
from bm_quantum.learning import defaults
from bm_quantum.learning.rows import Rows
from bm_quantum.model.graph import Graph
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.model.targets import UNKNOWN


class Skill(NamedTuple):
    """Means over the rows that have an answer. `share` of all the rows do."""

    accuracy: float
    log_likelihood: float
    share: float

    @property
    def log_chance(self) -> float:
        """The targets' part of the objective, which is a mean over all the rows."""
        return self.share * self.log_likelihood

    def figures(self, prefix: str) -> dict[str, float]:
        if not self.share:
            return {}
        return {f"{prefix}accuracy": self.accuracy, f"{prefix}target_log_likelihood": self.log_likelihood}


class Examiner:
    """Marks predictions on a fixed sample of the training rows, and of the held-out ones if there are any.

    Args:
        steps: The stretch of training that one score serves. A whole run's is worth more care.

    Attributes:
        baseline: The skill of knowing only how common each class is.
    """

    def __init__(self, graph: Graph, rows: Rows, held_out: Rows | None, steps: int, rng: np.random.Generator) -> None:
        targets, is_long = graph.targets, steps >= defaults.FEWEST_STEPS
        self._graph, self._num_runs = graph, defaults.RUNS_TO_MARK[is_long]
        self._predictor = (Vote if targets.copies else ClassChains)(graph, targets.questions)
        self._training = _Paper(graph, rows, defaults.ROWS_TO_MARK[is_long], rng)
        self._held_out = None if held_out is None else _Paper(graph, held_out, defaults.ROWS_TO_MARK[is_long], rng)
        shares = _class_shares(graph, rows)
        self.baseline = self._marked(lambda inputs: [np.tile(own, (len(inputs), 1)) for own in shares])

    def skills(self, model: BoltzmannMachine, rng: np.random.Generator) -> tuple[Skill, Skill | None]:
        def predict(inputs: np.ndarray) -> list[np.ndarray]:
            evidence = evidence_of_runs(self._predictor, model, inputs, self._num_runs, rng)
            return [self._predictor.chances(own.mean(axis=2)).T for own in evidence]

        return self._marked(predict)

    def _marked(self, predict: Callable[[np.ndarray], list[np.ndarray]]) -> tuple[Skill, Skill | None]:
        return self._training.marked(predict), self._held_out.marked(predict) if self._held_out else None


class _Paper:
    """A sample of the rows that have an answer."""

    def __init__(self, graph: Graph, rows: Rows, most_rows: int, rng: np.random.Generator) -> None:
        labelled = Rows.counted(rows.values, rows.counts * has_answer(graph, rows.values))
        self._graph, self._share = graph, labelled.size / rows.size
        self._sample = labelled.thinned(most_rows, rng)

    def marked(self, predict: Callable[[np.ndarray], list[np.ndarray]]) -> Skill:
        if not self._share:
            return Skill(0.0, 0.0, 0.0)
        rows, counts = self._sample.values, self._sample.counts
        hits, log_chances = mark(self._graph, rows, predict(without_targets(self._graph, rows)))
        return Skill(
            float(np.average(hits, weights=counts)), float(np.average(log_chances, weights=counts)), self._share
        )


def _class_shares(graph: Graph, rows: Rows) -> list[np.ndarray]:
    """For each question, with half an observation added to each class."""
    shares = []
    for question, answers in zip(graph.targets.questions, true_classes(graph, rows.values), strict=True):
        is_known = answers != UNKNOWN
        counts = np.bincount(answers[is_known], rows.counts[is_known], len(question.patterns)) + 0.5
        shares.append(counts / counts.sum())
    return shares
