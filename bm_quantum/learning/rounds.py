"""A run as a series of rounds, in each of which the learning rate starts high and settles."""

import math
from enum import Enum, auto
from typing import NamedTuple

from bm_quantum.learning import defaults
from bm_quantum.learning.recipe import Penalty, Recipe


class Purpose(Enum):
    TRY = auto()  # one try of the search among local optima
    TUNING = auto()  # some rows are held out, to tune the penalty on
    TRAINING = auto()
    PIECE = auto()  # a piece of a run that has no known end, so the rate is steady


class Round(NamedTuple):
    """The steps from `start` up to `stop`, which begin at `peak` times the learning rate."""

    purpose: Purpose
    start: int
    stop: int
    peak: float = 1.0

    def progress(self, step: int) -> float:
        return (step - self.start) / (self.stop - self.start)

    def decay(self, step: int) -> float:
        """The share of the learning rate, and of the reach, that is in force."""
        if self.purpose is Purpose.PIECE:
            return 1.0
        # A try need only settle enough to be judged.
        progress = self.progress(step) * (0.8 if self.purpose is Purpose.TRY else 1.0)
        return self.peak * defaults.decay(progress)


def plan_rounds(recipe: Recipe, *, is_piece: bool) -> list[Round]:
    if is_piece:
        return [Round(Purpose.PIECE, 0, recipe.steps)]
    tries = range(defaults.TRIES_OF_A_SEARCH if recipe.search else 0)
    rounds = [Round(Purpose.TRY, k * defaults.STEPS_PER_TRY, (k + 1) * defaults.STEPS_PER_TRY) for k in tries]
    start = len(rounds) * defaults.STEPS_PER_TRY
    tuning_steps = int(defaults.SHARE_OF_STEPS_FOR_TUNING * recipe.steps) if recipe.penalty is Penalty.HELD_OUT else 0
    if tuning_steps:
        rounds.append(Round(Purpose.TUNING, start, start + tuning_steps))
    rounds.append(Round(Purpose.TRAINING, start + tuning_steps, start + recipe.steps))

    # Each further round doubles the run, at a rate that suits its length.
    end = start + recipe.most_steps
    while (done := rounds[-1].stop) < end:
        rounds.append(Round(Purpose.TRAINING, done, min(2 * done, end), math.sqrt(recipe.steps / (2 * done))))
    if len(rounds) > 1 and rounds[-1].peak < 1 and end < 1.5 * rounds[-1].start:
        # Too short to settle in, so it joins the round before.
        rounds[-2:] = [rounds[-2]._replace(stop=end)]
    return rounds
