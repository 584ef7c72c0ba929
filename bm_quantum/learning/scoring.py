"""The likelihood of a machine of any size, while it trains.

log Z is exact where that is quick. Otherwise *witnesses* estimate it: a population that never feeds the gradient,
so no update is fitted to its noise. For each score they are bridged afresh from the data, the chains and their
own last states. They keep the modes that they have found, and one score's error does not pass to the next.
"""

import math
from dataclasses import dataclass

import numpy as np

from bm_quantum.inference.rough import rough_log_masses
from bm_quantum.kernels import bits
from bm_quantum.kernels.network import Network
from bm_quantum.learning import defaults
from bm_quantum.learning.recipe import Recipe
from bm_quantum.learning.rows import Rows
from bm_quantum.learning.skill import Examiner, Skill
from bm_quantum.learning.start import IndependentUnits
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.samplers.annealing import pooled
from bm_quantum.samplers.bridge import bridge
from bm_quantum.samplers.exact import exact_method
from bm_quantum.samplers.population import stderr_of_islands


@dataclass(frozen=True)
class Score:
    """The mean of the objective, in nats, over the training rows and any others.

    Attributes:
        stderr: What the estimate of log Z adds to both; 0 where it is exact.
        figures: For the history.
    """

    training: float
    held_out: float | None
    stderr: float
    figures: dict[str, float]

    @classmethod
    def of_likelihood(cls, training: float, held_out: float | None, stderr: float, row_stderr: float) -> Score:
        """`row_stderr` is what the rows add to the error of `training`, where they are sampled or their sums estimated.

        Most of it is the same for every model of a run.
        """
        figures = {"log_likelihood": training, "log_likelihood_stderr": math.hypot(stderr, row_stderr)}
        if held_out is not None:
            figures["validation_log_likelihood"] = held_out
        return cls(training, held_out, stderr, figures)

    def blended(self, generative: float, training: Skill, held_out: Skill | None) -> Score:
        """This score of the likelihood, with the targets' part of the objective."""
        figures = self.figures | training.figures("")
        training_objective = generative * self.training + (1 - generative) * training.log_chance
        held_out_objective = None
        if held_out is not None and self.held_out is not None:
            figures |= held_out.figures("validation_")
            held_out_objective = generative * self.held_out + (1 - generative) * held_out.log_chance
        return Score(training_objective, held_out_objective, generative * self.stderr, figures)

    def margin(self, other: Score) -> float:
        """The difference between two scores that chance could explain."""
        return 2 * math.hypot(self.stderr, other.stderr)

    def overfits(self, baseline: Score, held_out_size: float) -> bool:
        """Whether it beats the baseline on the training rows, and is not seen to on the others.

        A few held-out rows may all happen to be of kinds that were trained on. So one more is imagined, which
        loses as much as a training row gains.
        """
        assert self.held_out is not None
        assert baseline.held_out is not None
        training_gain = self.training - baseline.training
        return training_gain > 0 and held_out_size * (self.held_out - baseline.held_out) < training_gain


class Scorer:
    """Its state is the packed witnesses.

    Args:
        steps: The stretch of training that one score serves, of whose work it takes a share.
        is_final: Its figures are those that the run ends with, so their error bars must hold.

    Attributes:
        baseline: The score of independent units.
    """

    def __init__(
        self,
        model: BoltzmannMachine,
        independent: IndependentUnits,
        rows: Rows,
        held_out: Rows | None,
        steps: int,
        recipe: Recipe,
        rng: np.random.Generator,
        *,
        is_final: bool,
    ) -> None:
        self._model, self._steps, self._components = model, steps, recipe.components
        self._islands_each = defaults.ISLANDS_OF_A_FINAL_SCORE if is_final else 1
        self._most_work = defaults.scoring_work(steps, recipe.step_work)
        self._is_exact = exact_method(model.network, self._most_work, only_log_z=True) is not None
        most_rows = defaults.rows_to_score(model.graph, rows, self._most_work)
        self._training = _ScoredRows(rows, independent, most_rows, rng)
        self._held_out = None if held_out is None else _ScoredRows(held_out, independent, most_rows, rng)
        held_out_baseline = self._held_out.baseline if self._held_out else None
        self.baseline = Score.of_likelihood(self._training.baseline, held_out_baseline, 0.0, 0.0)
        self._generative = recipe.generative
        self._examiner = Examiner(model.graph, rows, held_out, steps, rng) if model.targets else None
        if self._examiner:
            self.baseline = self.baseline.blended(self._generative, *self._examiner.baseline)

    def score(
        self, witnesses: np.ndarray, parameters: np.ndarray, hints: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, Score]:
        model = self._model.with_parameters(parameters)
        witnesses, log_z, stderr = self._log_partition(witnesses, model.network, hints, rng)
        log_mass, row_stderr = self._training.mean_log_mass(model, rng)
        held_out = self._held_out.mean_log_mass(model, rng)[0] - log_z if self._held_out else None
        score = Score.of_likelihood(log_mass - log_z, held_out, stderr, row_stderr)
        if self._examiner:
            score = score.blended(self._generative, *self._examiner.skills(model, rng))
        return witnesses, score

    def _log_partition(
        self, witnesses: np.ndarray, network: Network, hints: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, float, float]:
        if self._is_exact and (method := exact_method(network, self._most_work, only_log_z=True)):
            return witnesses, method.log_partition(), 0.0
        num_blocks = defaults.bridge_blocks(self._components)
        run = bridge(
            network,
            np.concatenate([hints, bits.some_blocks(witnesses, num_blocks)]),
            num_blocks * self._islands_each,
            rng,
            components=self._components,
            stride=defaults.witness_stride(self._steps),
            most_steps=max(defaults.MOST_STEPS_OF_A_BRIDGE, self._steps // 2),
            islands_each=self._islands_each,
        )
        whole = pooled(run, rng)
        stderr = whole.stderr
        if self._islands_each > 1:
            components = np.repeat(np.arange(self._components), self._islands_each)
            stderr = max(stderr, stderr_of_islands(run.log_ratios, components))
        return whole.states, float(whole.log_ratios[0]), stderr


class _ScoredRows:
    """Some rows, or a fixed sample of them.

    Attributes:
        baseline: The likelihood of all of them under independent units.
    """

    def __init__(self, rows: Rows, independent: IndependentUnits, most_rows: int, rng: np.random.Generator) -> None:
        self._sample = rows.thinned(most_rows, rng)
        self._share_left_out = max(0.0, 1 - round(self._sample.size / rows.size, 9))
        self.baseline = independent.log_likelihood(rows)
        # Rows that are hard for independent units tend to be hard for any model, so the sample's luck is known.
        self._luck = independent.log_likelihood(self._sample) - self.baseline

    def mean_log_mass(self, model: BoltzmannMachine, rng: np.random.Generator) -> tuple[float, float]:
        """The mean of log Σ exp(−E) over all the rows, and its standard error."""
        log_masses, variances = rough_log_masses(model, self._sample.values, rng)
        shares = self._sample.counts / self._sample.size
        mean = (shares * log_masses).sum()
        spread_of_rows = (shares * np.square(log_masses - mean)).sum()
        variance = (shares**2 * variances).sum() + self._share_left_out * spread_of_rows / self._sample.size
        return float(mean - self._luck), math.sqrt(variance)
