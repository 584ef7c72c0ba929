"""The likelihood of a machine of any size, while it trains.

log Z is exact where that is quick. Otherwise *witnesses* estimate it: a population that never feeds the gradient,
so no update is fitted to its noise. For each score they are bridged afresh from the data, the chains and their
own last states. They keep the modes that they have found, and one score's error does not pass to the next.
"""

import math
from dataclasses import dataclass

import numpy as np

from bm_quantum.inference.posterior import rough_log_masses
from bm_quantum.kernels import bits
from bm_quantum.kernels.network import Network
from bm_quantum.learning import defaults
from bm_quantum.learning.recipe import Recipe
from bm_quantum.learning.rows import Rows
from bm_quantum.learning.start import IndependentUnits
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.samplers.annealing import pooled
from bm_quantum.samplers.bridge import bridge
from bm_quantum.samplers.exact import exact_method


@dataclass(frozen=True)
class Score:
    """Mean log-likelihoods, in nats.

    Attributes:
        stderr: That of log Z, which both share; 0 where it is exact.
    """

    training: float
    held_out: float | None
    stderr: float

    def margin(self, other: "Score") -> float:
        """The difference between two scores that chance could explain."""
        return 2 * math.hypot(self.stderr, other.stderr)

    def overfits(self, baseline: "Score", held_out_size: float) -> bool:
        """Whether it beats the baseline on the training rows, and is not seen to on the others.

        A few held-out rows may all happen to be of kinds that were trained on. So one more is imagined, which
        loses as much as a training row gains.
        """
        assert self.held_out is not None
        assert baseline.held_out is not None
        training_gain = self.training - baseline.training
        return training_gain > 0 and held_out_size * (self.held_out - baseline.held_out) < training_gain

    def notes(self) -> dict[str, float]:
        notes = {"log_likelihood": self.training, "log_likelihood_stderr": self.stderr}
        return notes if self.held_out is None else notes | {"validation_log_likelihood": self.held_out}


class Scorer:
    """Its state is the packed witnesses.

    Args:
        steps: The stretch of training that one score serves, of whose work it takes a share.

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
    ) -> None:
        self._model, self._steps, self._components = model, steps, recipe.components
        self._most_work = defaults.scoring_work(steps, recipe.step_work)
        self._is_exact = exact_method(model.network, self._most_work) is not None
        sets = [rows] if held_out is None else [rows, held_out]
        self._samples = [part.thinned(defaults.rows_to_score(model.graph, part, self._most_work), rng) for part in sets]
        baselines = [independent.log_likelihood(part) for part in sets]
        self.baseline = _score(baselines, 0.0)
        # Rows that are hard for independent units tend to be hard for any model, so a sample's luck is known.
        self._luck = np.array([independent.log_likelihood(sample) for sample in self._samples]) - baselines

    def score(
        self, witnesses: np.ndarray, parameters: np.ndarray, hints: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, Score]:
        model = self._model.with_parameters(parameters)
        witnesses, log_z, stderr = self._log_partition(witnesses, model.network, hints, rng)
        masses = [np.average(rough_log_masses(model, rows.values, rng), weights=rows.weights) for rows in self._samples]
        return witnesses, _score((masses - self._luck - log_z).tolist(), stderr)

    def _log_partition(
        self, witnesses: np.ndarray, network: Network, hints: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, float, float]:
        if self._is_exact and (method := exact_method(network, self._most_work)):
            return witnesses, method.log_partition(), 0.0
        num_blocks = defaults.bridge_blocks(self._components)
        run = bridge(
            network,
            np.concatenate([hints, bits.some_blocks(witnesses, num_blocks)]),
            num_blocks * defaults.witness_multiple(self._steps),
            rng,
            components=self._components,
            stride=defaults.witness_stride(self._steps),
            most_steps=max(defaults.MOST_STEPS_OF_A_BRIDGE, self._steps // 2),
        )
        run = pooled(run, rng)
        return run.states, float(run.log_ratios[0]), run.stderr


def _score(log_likelihoods: list[float], stderr: float) -> Score:
    training, *others = log_likelihoods
    return Score(training, others[0] if others else None, stderr)
