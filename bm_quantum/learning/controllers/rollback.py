"""Remember the best model, and say when training has fallen far behind it or stopped getting better."""

from dataclasses import dataclass, replace

import numpy as np

from bm_quantum.learning import defaults
from bm_quantum.learning.scoring import Score
from bm_quantum.model.ridge import Ridge


@dataclass(frozen=True)
class Candidate:
    """A model that the run could return."""

    step: int
    parameters: np.ndarray
    score: Score


@dataclass(frozen=True)
class RollbackState:
    """The best model so far, and the one that was scored last."""

    best: Candidate
    latest: Candidate
    setbacks: int = 0


@dataclass(frozen=True)
class Rollback:
    """Two models are always judged by the penalty now in force.

    Attributes:
        patience: The steps that training may go on for while only the training rows' likelihood improves.
    """

    num_units: int
    l1: float
    ridge: Ridge
    patience: float

    def init(self, start: Candidate) -> RollbackState:
        return RollbackState(start, start)

    def update(self, state: RollbackState, latest: Candidate, l2: float) -> RollbackState:
        best = latest if self.merit(latest, l2) >= self.merit(state.best, l2) else state.best
        return RollbackState(best, latest, state.setbacks)

    def with_best_rescored(self, state: RollbackState, best: Candidate, l2: float) -> RollbackState:
        return self.update(replace(state, best=best), state.latest, l2)

    def undone(self, state: RollbackState) -> RollbackState:
        return RollbackState(state.best, state.best, state.setbacks + 1)

    def is_setback(self, state: RollbackState, l2: float, decay: float) -> bool:
        """`decay` is the share of the full learning rate that is in force."""
        loss = self.objective(state.best, l2) - self.objective(state.latest, l2)
        return loss > defaults.tolerated_loss(state.best.score.training, decay)

    def is_overfitting(self, state: RollbackState) -> bool:
        best, latest = state.best, state.latest
        if best.score.held_out is None or latest.score.held_out is None or latest.step - best.step <= self.patience:
            return False
        held_out_loss = best.score.held_out - latest.score.held_out
        training_gain = latest.score.training - best.score.training
        is_worse = held_out_loss > best.score.margin(latest.score)
        has_parted = training_gain + held_out_loss > defaults.GAP_OF_OVERFITTING * abs(best.score.held_out)
        return is_worse and training_gain > 0 and has_parted

    def merit(self, candidate: Candidate, l2: float) -> float:
        """The likelihood of the validation rows if there are any, and otherwise the objective."""
        held_out = candidate.score.held_out
        return self.objective(candidate, l2) if held_out is None else held_out

    def objective(self, candidate: Candidate, l2: float) -> float:
        """What training maximises."""
        weights = candidate.parameters[self.num_units :]
        penalty = self.l1 * np.abs(weights).sum() + l2 * self.ridge.value(weights)
        return candidate.score.training - float(penalty)
