"""What the loop does now and then: score the model, keep the history, act on setbacks, and end a round."""

import numpy as np

from bm_quantum.kernels import bits
from bm_quantum.kernels.network import Network
from bm_quantum.learning import defaults
from bm_quantum.learning.controllers.convergence import exact_optimum
from bm_quantum.learning.controllers.rollback import Candidate
from bm_quantum.learning.phases.base import Report
from bm_quantum.learning.plan import Plan, State
from bm_quantum.learning.rounds import Purpose, Round
from bm_quantum.learning.scoring import Scorer


def judge(
    plan: Plan, state: State, scorer: Scorer, step: int, parameters: np.ndarray, chains: np.ndarray | None = None
) -> Candidate:
    """Score some parameters. The data's rows, and any free-running `chains`, hint at where the modes are."""
    network, rng = Network(plan.model.graph.topology, parameters), state.loop.rng
    num_blocks = defaults.bridge_blocks(plan.recipe.components)
    _, batch = plan.clamped.step(state.clamped, network, rng, 2 * num_blocks)
    hints = batch.completed(network, rng)
    if chains is not None:
        hints = np.concatenate([hints, bits.some_blocks(chains, num_blocks)])
    state.scorer, score = scorer.score(state.scorer, parameters, hints, rng)
    return Candidate(step, parameters, score)


def record(plan: Plan, state: State, current: Round, report: Report, *, was_careful: bool) -> None:
    """Add to the history and, if a score is due, act on it."""
    progress = state.loop
    entry = {"step": progress.step, "moment_error": None, "l2": state.penalty.l2, **progress.notes}
    progress.history.append(entry)
    is_last = plan.is_over(progress)
    if not (is_last or plan.is_scored(progress.step, has_new_batch=report.is_new_batch)):
        return
    latest = judge(plan, state, plan.scorer, progress.step, progress.parameters, report.states)
    entry |= latest.score.figures
    decay = current.decay(progress.step)
    was_behind = plan.rollback.is_setback(state.rollback, state.penalty.l2, decay)
    state.rollback = plan.rollback.update(state.rollback, latest, state.penalty.l2)
    # A search makes the model worse on purpose, and the last record has nothing left to steer.
    if is_last or current.purpose is Purpose.TRY:
        return
    # Under bold steps false modes come and go, so a model that still beats independent units has one chance to recover.
    may_recover = not (was_careful or was_behind) and latest.score.training > plan.scorer.baseline.training
    if not may_recover and _is_confirmed_setback(plan, state, report.states, decay):
        _undo(plan, state, was_careful=was_careful)
        entry["undone"] = True
    elif plan.rollback.is_overfitting(state.rollback):
        progress.stop_reason = "the validation likelihood stopped improving"
    elif plan.revival and current.progress(progress.step) < defaults.REVIVE_UNTIL:
        progress.parameters = plan.revival.update(progress.parameters, state.optimiser.centres, progress.rng)


def end_round(plan: Plan, state: State, ended: Round, chains: np.ndarray, *, stops_on_convergence: bool) -> None:
    if ended.purpose is Purpose.TRY:
        _begin_next_try(plan, state, chains)
    elif ended.purpose is Purpose.TUNING:
        _check_held_out_rows(plan, state, chains)
    elif _has_converged(plan, state) and stops_on_convergence:
        state.loop.stop_reason = "it converged"


def _is_confirmed_setback(plan: Plan, state: State, chains: np.ndarray, decay: float) -> bool:
    """The best score may have been a lucky one that missed a mode, so it is taken again before anything is undone."""
    if not plan.rollback.is_setback(state.rollback, state.penalty.l2, decay):
        return False
    best = state.rollback.best
    best = judge(plan, state, plan.scorer, best.step, best.parameters, chains)
    state.rollback = plan.rollback.with_best_rescored(state.rollback, best, state.penalty.l2)
    return plan.rollback.is_setback(state.rollback, state.penalty.l2, decay)


def _undo(plan: Plan, state: State, *, was_careful: bool) -> None:
    """Steps are careful from now on. If they were so already, they are also shorter."""
    state.rollback = plan.rollback.undone(state.rollback)
    state.loop.parameters = state.rollback.best.parameters
    state.free = plan.free.restart(state.free)
    state.optimiser = plan.optimiser.restart(state.optimiser)
    if was_careful:
        state.step_size = plan.step_size.restart(state.step_size)


def _begin_next_try(plan: Plan, state: State, chains: np.ndarray) -> None:
    assert plan.search is not None
    assert state.search is not None
    progress = state.loop
    score = judge(plan, state, plan.scorer, progress.step, progress.parameters, chains).score
    state.search, progress.parameters = plan.search.update(
        state.search, progress.parameters, score.training, state.optimiser.centres, progress.rng
    )
    state.optimiser = plan.optimiser.restart(state.optimiser)


def _check_held_out_rows(plan: Plan, state: State, chains: np.ndarray) -> None:
    """The last chance to see whether the model generalises, before those rows rejoin."""
    assert plan.split is not None
    progress, scorer = state.loop, plan.split_scorer()
    _, held_out = plan.split
    score = judge(plan, state, scorer, progress.step, progress.parameters, chains).score
    progress.is_overfit = score.overfits(scorer.baseline, held_out.size)
    if progress.is_overfit and plan.is_paid:
        # What is learnt from here on would not be returned.
        progress.stop_reason = "nothing that it learnt held for the held-out rows"


def _has_converged(plan: Plan, state: State) -> bool:
    """At the end of a round. A small machine is first taken the rest of the way exactly."""
    if not plan.convergence or not state.convergence:
        return False
    network, l2 = Network(plan.model.graph.topology, state.loop.parameters), state.penalty.l2
    pseudo_moments = plan.optimiser.pseudo_moments(state.optimiser.centres)
    if plan.recipe.finishes_exactly:
        data_moments = plan.clamped.constant_moments(network)
        network, model_moments = exact_optimum(network, data_moments + pseudo_moments, plan.recipe.l1, l2, plan.ridge)
        state.loop.parameters = network.parameters
        state.convergence = plan.convergence.update(plan.convergence.init(), data_moments, model_moments)
    state.convergence = plan.convergence.reviewed(state.convergence, network, pseudo_moments, l2)
    return state.convergence.has_converged
