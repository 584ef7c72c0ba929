"""Which model a finished run returns, and what the user must be told about it."""

from typing import NamedTuple

import numpy as np

from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.network import Network
from bm_quantum.learning import defaults
from bm_quantum.learning.controllers.rollback import Candidate
from bm_quantum.learning.phases.reads import WEIGHTS_ARE_OUT_OF_RANGE
from bm_quantum.learning.phases.supply import READS_IGNORE_THE_PROBLEM
from bm_quantum.learning.plan import Plan, State
from bm_quantum.learning.recipe import Method, Penalty
from bm_quantum.learning.review import judge
from bm_quantum.learning.scoring import Score

TRAINED, START, INDEPENDENT = "trained", "start", "independent units"


class Outcome(NamedTuple):
    """How a run ended.

    Attributes:
        kind: Whether `chosen` is a trained model, the user's start, or independent units.
        last_score: That of the model at the last step, whichever is chosen.
    """

    chosen: Candidate
    kind: str
    last_score: Score


def conclude(plan: Plan, state: State) -> Outcome:
    """Choose the best of the last model, the best on the way, the start and independent units.

    Each is scored again with more care, which also takes away the luck of having had the highest estimate.
    """
    if plan.is_piece:
        # One piece of the data cannot judge what was learnt from the others.
        return Outcome(state.rollback.latest, TRAINED, state.rollback.latest.score)
    last = judge(plan, state, plan.final_scorer, state.loop.step, state.loop.parameters)
    trained = _best_trained(plan, state, last)

    kind, fallback = INDEPENDENT, Candidate(0, plan.independent.parameters, plan.final_scorer.baseline)
    if plan.model.network.weights.any():
        start = judge(plan, state, plan.final_scorer, 0, plan.model.parameters)
        if _start_merit(plan, start) >= _start_merit(plan, fallback):
            kind, fallback = START, start
    beats_the_start = kind != START or _start_merit(plan, trained) >= _start_merit(plan, fallback)
    if beats_the_start and _beats_independent_units(plan, state, trained):
        return Outcome(trained, TRAINED, last.score)
    return Outcome(fallback, kind, last.score)


def hints_to_leave(plan: Plan, state: State, outcome: Outcome) -> np.ndarray | None:
    """States in the chosen model's modes, for `sample`. Hidden units are what make modes that annealing misses."""
    if outcome.kind == START:
        return plan.model.hints
    if outcome.kind == INDEPENDENT or not plan.model.hidden:
        return None
    network, rng = Network(plan.model.graph.topology, outcome.chosen.parameters), state.loop.rng
    _, batch = plan.clamped.step(state.clamped, network, rng, defaults.bridge_blocks(plan.recipe.components))
    # Once swept, these are the model's own states and no longer the user's rows.
    near_rows = batch.completed(network, rng)
    gibbs.sweep(network, near_rows, rng, defaults.SWEEPS_TO_SETTLE_A_ROW)
    return np.concatenate([near_rows, bits.some_blocks(state.scorer, len(near_rows))])


def complaints(plan: Plan, state: State, outcome: Outcome) -> list[str]:
    """A sentence or two for each way in which the run fell short."""
    found = []
    if state.loop.notes.get("submissions_ended") == READS_IGNORE_THE_PROBLEM:
        sequel = "went on locally" if plan.recipe.method is Method.SEEDED else "ended there"
        found.append(
            f"Submitting stopped after {state.loop.notes['submissions']} batches, because {READS_IGNORE_THE_PROBLEM} "
            f"(their β is {state.loop.notes['beta']:.2f}). Training {sequel}. "
            "Check the solver and its parameters."
        )
    if state.loop.stop_reason == WEIGHTS_ARE_OUT_OF_RANGE:
        found.append(f"Training stopped because {WEIGHTS_ARE_OUT_OF_RANGE}. Leave refine_sweeps on, or raise l2.")
    if outcome.kind == INDEPENDENT and plan.model.graph.topology.num_links:
        found.append(
            "Training found nothing that predicts better than independent units, so the model has no weights. "
            "Give more rows or more steps, or pass l2=0 to fit these rows as they are."
        )
    elif outcome.kind == START:
        found.append("Training did not improve on the model that it started from, which is returned as it was.")
    elif _went_astray(plan, state, outcome):
        found.append(
            f"Training went astray, so the model is that of step {outcome.chosen.step:,} and may be far from the best "
            "that it could be. Check the sampler, or give more chains or a lower learning_rate."
        )
    elif state.convergence and (state.convergence.misfit or 0) > 1:
        remedy = "submissions" if plan.recipe.method is Method.READS else "steps"
        found.append(
            f"Training has not converged: the model's moments are {state.convergence.misfit:.1f} standard errors "
            f"from the data's. Give more {remedy}."
        )
    return found


def _went_astray(plan: Plan, state: State, outcome: Outcome) -> bool:
    """It was undone again and again, or never got over a setback, or ended worse than independent units."""
    setbacks = state.rollback.setbacks
    is_early = plan.validation is None and outcome.chosen.step < state.loop.step / 2
    has_ended_badly = not plan.is_piece and outcome.last_score.training < plan.final_scorer.baseline.training
    return setbacks > defaults.MOST_HARMLESS_SETBACKS or (setbacks > 0 and is_early) or has_ended_badly


def _best_trained(plan: Plan, state: State, last: Candidate) -> Candidate:
    """The last model, unless an earlier one is better by more than chance."""
    best, latest, l2 = state.rollback.best, state.rollback.latest, state.penalty.l2
    lead = plan.rollback.merit(best, l2) - plan.rollback.merit(latest, l2)
    if best.step in (0, last.step) or (latest.step == last.step and lead <= best.score.margin(latest.score)):
        return last
    best = judge(plan, state, plan.final_scorer, best.step, best.parameters)
    return max(last, best, key=lambda candidate: plan.rollback.merit(candidate, l2))


def _start_merit(plan: Plan, candidate: Candidate) -> float:
    """Only a penalty that the user chose may count against the user's start."""
    return plan.rollback.merit(candidate, plan.recipe.l2 if plan.recipe.penalty is Penalty.GIVEN else 0.0)


def _beats_independent_units(plan: Plan, state: State, trained: Candidate) -> bool:
    score, baseline = trained.score, plan.final_scorer.baseline
    if score.held_out is not None and baseline.held_out is not None:
        return score.held_out - score.margin(baseline) >= baseline.held_out
    # Akaike: with nothing held out, each free weight flatters the training rows by 1/N against new ones.
    has_ample_data = plan.recipe.penalty is Penalty.AMPLE_DATA
    flattery = plan.model.graph.topology.num_links / plan.rows.size if has_ample_data else 0.0
    return score.training - score.margin(baseline) - flattery >= baseline.training and not state.loop.is_overfit
