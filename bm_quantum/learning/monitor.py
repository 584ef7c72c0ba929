"""Keep the history, remember the best model, and act on setbacks."""

from typing import Any

import numpy as np

from bm_quantum.inference.posterior import exact_log_masses
from bm_quantum.learning.positive import Rows
from bm_quantum.learning.settings import WORK_AROUND_A_STEP
from bm_quantum.learning.state import State
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.samplers.exact import exact_method

RECORDS = 50
_FEWEST_SCORES = 6
_LEAST_WORK_FOR_SCORES = 5e8
_TERMS_PER_ROW = 2**12
_WORK_OF_THE_ROWS = 2e7
_WORK_AROUND_A_SCORE = 1e6
_PATIENCE = 0.4
_SETBACK_NATS, _SETBACK_SHARE = 1.0, 0.1


class Monitor:
    """Scores the model exactly, as often as a fraction of training's own work allows. It draws no randomness."""

    def __init__(self, model: BoltzmannMachine, rows: Rows, validation: Rows | None, steps: int, work: float) -> None:
        self._model, self.graph, self._steps = model, model.graph, steps
        self._stride = max(1, steps // RECORDS)
        self._allowance = max(_LEAST_WORK_FOR_SCORES, work)
        method = exact_method(model.network, self._allowance / _FEWEST_SCORES)
        self._sets: dict[str, Rows] = {}
        if method is not None:
            self._score_stride = self._stride * max(
                1,
                min(
                    RECORDS // _FEWEST_SCORES,
                    round(6 * RECORDS * (method.work + _WORK_AROUND_A_SCORE) / (work + steps * WORK_AROUND_A_STEP)),
                ),
            )
            named = {"log_likelihood": rows} | ({"validation_log_likelihood": validation} if validation else {})
            self._sets = {name: self._affordable(part) for name, part in named.items()}
            self._terms = max(_TERMS_PER_ROW, _WORK_OF_THE_ROWS / sum(len(part.values) for part in self._sets.values()))
            if any(np.isnan(exact_log_masses(model, part.values, self._terms)).any() for part in self._sets.values()):
                self._sets = {}
        self._is_validated = validation is not None

    @property
    def can_score(self) -> bool:
        return bool(self._sets)

    def score(self, parameters: np.ndarray) -> float:
        return self._scores(parameters)["log_likelihood"]

    def is_due(self, step: int) -> bool:
        return step % self._stride == 0 or step == self._steps

    def record(self, state: State, *, is_searching: bool) -> None:
        """Add to the history. A search makes the model worse on purpose, so that is no setback."""
        entry: dict[str, Any] = {"step": state.step, "moment_error": state.moment_error, "l2": state.l2, **state.notes}
        is_last = state.step == self._steps or state.stop_reason is not None
        if self._sets and (state.step % self._score_stride == 0 or is_last):
            entry |= self._scores(state.parameters)
            if not is_searching:
                self._react(state, entry, is_last)
        state.history.append(entry)

    def _react(self, state: State, entry: dict[str, Any], is_last: bool) -> None:
        score = entry.get("validation_log_likelihood", entry["log_likelihood"])
        loss = -1.0 if state.best_score is None else state.best_score - score
        if state.best_score is not None and not self._is_validated:
            # Both are judged by the penalty now in force.
            best, current = (values[len(state.centres) :] for values in (state.best_parameters, state.parameters))
            loss -= state.l2 / 2 * float(np.square(best).sum() - np.square(current).sum())
        if loss <= 0:
            state.best_parameters, state.best_score, state.best_step = state.parameters, score, state.step
        elif loss > max(_SETBACK_NATS, _SETBACK_SHARE * abs(state.best_score or 0)):
            state.parameters, state.caution = state.best_parameters, state.caution / 2
            state.momentum[:], state.ladder = 0, None
            entry["undone"] = True
        elif self._is_validated and not is_last and state.step - state.best_step > _PATIENCE * self._steps:
            at_best = next(old for old in state.history if old["step"] == state.best_step)
            if entry["log_likelihood"] > at_best["log_likelihood"]:
                state.stop_reason = "the validation likelihood stopped improving"

    def _scores(self, parameters: np.ndarray) -> dict[str, float]:
        model = self._model.with_parameters(parameters)
        method = exact_method(model.network, self._allowance / _FEWEST_SCORES)
        assert method is not None
        log_z = method.log_partition()
        return {
            name: float(np.average(exact_log_masses(model, rows.values, self._terms), weights=rows.weights) - log_z)
            for name, rows in self._sets.items()
        }

    def _affordable(self, rows: Rows) -> Rows:
        """All the rows, or an even spread of them if scoring them all would slow training down."""
        unknown = len(self._model.hidden) * self._model.graph.hidden_units_are_linked
        unknown += int((rows.values[:1000] < 0).sum(axis=1).mean())
        work = self._model.graph.topology.sweep_work * (1 if unknown else 1 / 16) + 30 * len(self._model.hidden)
        most = max(1000, int(_WORK_OF_THE_ROWS / (work + 8 * 2 ** min(unknown, 12))))
        return rows.pick(slice(None, None, -(-len(rows.values) // most))).merged()
