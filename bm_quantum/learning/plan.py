"""The parts of a run, put together from its recipe, and the state that they start in."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bm_quantum.kernels.network import Network
from bm_quantum.learning import defaults
from bm_quantum.learning.controllers.convergence import Convergence, ConvergenceState
from bm_quantum.learning.controllers.penalty import PenaltyState, PenaltyTuner
from bm_quantum.learning.controllers.revival import Revival
from bm_quantum.learning.controllers.rollback import Candidate, Rollback, RollbackState
from bm_quantum.learning.controllers.search import Search, SearchState
from bm_quantum.learning.controllers.step_size import StepSize, StepSizeState
from bm_quantum.learning.objective import Objective
from bm_quantum.learning.optimiser import Adam, AdamState
from bm_quantum.learning.phases.base import FreePhase, no_states
from bm_quantum.learning.phases.chains import WeightedChains
from bm_quantum.learning.phases.clamped import ClampedPhase
from bm_quantum.learning.phases.contrastive import ContrastiveDivergence
from bm_quantum.learning.phases.exact import ExactMoments, NoMoments
from bm_quantum.learning.phases.pipeline import PipelinedChains
from bm_quantum.learning.phases.reads import ReweightedReads, SeededChains
from bm_quantum.learning.phases.supply import Supply
from bm_quantum.learning.phases.tempered import TemperedChains
from bm_quantum.learning.recipe import Method, Penalty, Recipe
from bm_quantum.learning.rounds import Purpose, plan_rounds
from bm_quantum.learning.rows import Rows
from bm_quantum.learning.scoring import Scorer
from bm_quantum.learning.start import IndependentUnits
from bm_quantum.model.graph import Graph
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.model.ridge import Ridge
from bm_quantum.samplers.chains import GibbsSampler
from bm_quantum.samplers.enumeration import enumeration_of
from bm_quantum.samplers.source import Source


@dataclass
class Progress:
    """The loop's own state.

    Attributes:
        notes: The latest diagnostics, for the next record in `history`.
        is_overfit: When the tuning round ended, the model lost to independent units on the held-out rows.
    """

    rng: np.random.Generator
    parameters: np.ndarray
    step: int = 0
    stop_reason: str | None = None
    is_overfit: bool = False
    notes: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class State:
    """Each part's own state, under the part's name in `Plan`. A checkpoint is this, on disk.

    No part sees another's state. Only the loop passes each one in, and puts the new one back.
    """

    loop: Progress
    clamped: np.ndarray
    clamped_in_tuning: np.ndarray
    free: Any
    optimiser: AdamState
    step_size: StepSizeState
    penalty: PenaltyState
    scorer: np.ndarray
    rollback: RollbackState
    convergence: ConvergenceState | None
    search: SearchState | None


class Plan:
    """The fixed parts of a run. The same arguments give the same parts, which is how a run resumes.

    Args:
        is_piece: The run is one of a series on pieces of the data, so it holds nothing out and never settles.

    Attributes:
        steps, planned_steps: The longest that the run can be, and its length if it does not have to double.
        split: The rows that the tuning round trains on and those that it holds out, if there is such a round.
    """

    def __init__(
        self,
        model: BoltzmannMachine,
        rows: Rows,
        validation: Rows | None,
        source: Source,
        recipe: Recipe,
        rng: np.random.Generator,
        *,
        is_piece: bool = False,
    ) -> None:
        graph = model.graph
        self.model, self.recipe = model, recipe
        self.rows, self.validation = rows, validation
        self.is_piece = is_piece
        self.is_paid = source.meter is not None
        self._scoring_seed = int(rng.integers(2**63))
        self.rounds = plan_rounds(recipe, is_piece=is_piece)
        self.steps = self.rounds[-1].stop
        self.planned_steps = self.steps - (0 if is_piece else recipe.most_steps - recipe.steps)
        self.independent = IndependentUnits(graph, rows)

        self.ridge = Ridge(model)
        self.objective = Objective(graph, recipe.generative)
        self.clamped = self.clamped_in_tuning = ClampedPhase(graph, rows, recipe.batch_size, rng)
        self.split = None
        self.penalty = None
        if any(each.purpose is Purpose.TUNING for each in self.rounds):
            share = defaults.held_out_share(rows.size)
            self.split = kept, held_out = rows.split(share, rng)
            self.clamped_in_tuning = ClampedPhase(graph, kept, recipe.batch_size, rng)
            self.penalty = self._tuner(held_out, rows.luck_of_a_split(share), rng)
        elif validation is not None and recipe.penalty is Penalty.VALIDATION:
            # The user has said that these are the rows to do well on.
            self.penalty = self._tuner(validation, 0.0, rng)
        self.free = free_phase(graph, source, recipe)
        is_tuned = recipe.penalty in (Penalty.HELD_OUT, Penalty.VALIDATION)
        pseudo_counts = self.independent.pseudo_counts(defaults.least_plain_count(is_tuned=is_tuned))
        self.optimiser = Adam(graph.topology, recipe.generative * pseudo_counts, recipe.l1, self.ridge)

        self.step_size = StepSize(graph, recipe.reach)
        self.rollback = Rollback(len(graph.labels), recipe.l1, self.ridge, defaults.PATIENCE * self.planned_steps)
        self.convergence = None
        if recipe.checks_convergence and not is_piece:
            self.convergence = Convergence(len(model.network.parameters), rows.size, recipe.l1, self.ridge)
        self.revival = Revival(graph) if graph.hidden and not is_piece else None
        self.search = Search(graph) if recipe.search and not is_piece else None

    @contextmanager
    def leaving_no_jobs(self) -> Iterator[None]:
        """However training ends, call back the batches that it ordered and never took in."""
        has_ended_well = False
        try:
            yield
            has_ended_well = True
        finally:
            if isinstance(self.free, PipelinedChains):
                self.free.close(waits=has_ended_well)

    def is_over(self, progress: Progress) -> bool:
        return progress.step == self.steps or progress.stop_reason is not None

    def is_recorded(self, step: int) -> bool:
        return step % self.steps_between_records == 0

    def is_scored(self, step: int, *, has_new_batch: bool) -> bool:
        is_rare_batch = has_new_batch and self.recipe.submissions <= defaults.MOST_BATCHES_TO_SCORE
        return is_rare_batch or step % self.steps_between_scores == 0

    @cached_property
    def steps_between_records(self) -> int:
        return max(1, self.planned_steps // defaults.RECORDS)

    @cached_property
    def steps_between_scores(self) -> int:
        is_small = enumeration_of(self.model.network).work <= defaults.scoring_work(1, self.recipe.step_work)
        fewest = defaults.STEPS_BETWEEN_EXACT_SCORES if is_small else defaults.STEPS_BETWEEN_ESTIMATES
        return self.steps_between_records * math.ceil(fewest / self.steps_between_records)

    @cached_property
    def scorer(self) -> Scorer:
        """For the records along the way."""
        return self._scorer(self.independent, self.rows, self.validation, self.steps_between_scores)

    @cached_property
    def final_scorer(self) -> Scorer:
        """For the figures that the run ends with, which are worth more work."""
        return self._scorer(self.independent, self.rows, self.validation, self.planned_steps, is_final=True)

    def split_scorer(self) -> Scorer:
        """For the end of the tuning round."""
        assert self.split is not None
        kept, held_out = self.split
        return self._scorer(IndependentUnits(self.model.graph, kept), kept, held_out, self.planned_steps // 4 + 1)

    def first_state(self, parameters: np.ndarray, rng: np.random.Generator) -> State:
        """Until the loop has scored it, the start is taken to be as good as independent units."""
        network = Network(self.model.graph.topology, parameters)
        nothing = no_states(network.num_units)
        return State(
            loop=Progress(rng, parameters),
            clamped=self.clamped.init(network, rng),
            clamped_in_tuning=self.clamped_in_tuning.init(network, rng) if self.split else nothing,
            free=self.free.init(),
            optimiser=self.optimiser.init(self.independent.means),
            step_size=self.step_size.init(),
            penalty=self.penalty.init(network, rng) if self.penalty else PenaltyState(self.recipe.l2, nothing),
            scorer=nothing,
            rollback=self.rollback.init(Candidate(0, parameters, self.scorer.baseline)),
            convergence=self.convergence.init() if self.convergence else None,
            search=self.search.init(parameters) if self.search else None,
        )

    def _tuner(self, held_out: Rows, luck: float, rng: np.random.Generator) -> PenaltyTuner:
        phase = ClampedPhase(self.model.graph, held_out, self.recipe.batch_size, rng)
        interval = defaults.tuning_interval(self.recipe.steps)
        return PenaltyTuner(self.model.graph, self.objective, self.ridge, phase, self.recipe.l2, interval, luck)

    def _scorer(
        self, independent: IndependentUnits, rows: Rows, held_out: Rows | None, steps: int, *, is_final: bool = False
    ) -> Scorer:
        rng = np.random.default_rng(self._scoring_seed)
        return Scorer(self.model, independent, rows, held_out, steps, self.recipe, rng, is_final=is_final)


def free_phase(graph: Graph, source: Source, recipe: Recipe, *, is_open_ended: bool = False) -> FreePhase:
    """`is_open_ended` is for a run that may stop long before the recipe's steps, or go on after them."""

    def supply(span: int) -> Supply:
        return Supply(graph, source, recipe.submissions, recipe.num_reads, span, slows_down=is_open_ended)

    if recipe.method is Method.NONE:
        return NoMoments()
    if recipe.method is Method.EXACT:
        return ExactMoments()
    if recipe.method is Method.READS:
        return ReweightedReads(graph, supply(recipe.steps))
    sampler = source.sampler if source.capabilities.continues_chains else GibbsSampler()
    if recipe.method is Method.CONTRASTIVE:
        return ContrastiveDivergence(graph, sampler, recipe.num_chains, recipe.sweeps)
    chains = WeightedChains(graph, sampler, recipe)
    if recipe.method is Method.TEMPERED:
        return TemperedChains(chains)
    if recipe.method is Method.SEEDED:
        share = 1.0 if is_open_ended else defaults.SHARE_OF_STEPS_WITH_SUBMISSIONS
        seeds = supply(max(recipe.submissions, int(share * recipe.steps)))
        # Where a run may end at any step, batches that were ordered ahead would be paid for and never used.
        if source.takes_orders and not is_open_ended:
            return PipelinedChains(chains, seeds, source.sampler)
        return SeededChains(chains, seeds)
    return chains
