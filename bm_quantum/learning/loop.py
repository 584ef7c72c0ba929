"""The training loop: batch → phases → optimiser → controllers."""

import math
from collections.abc import Iterator

import numpy as np

from bm_quantum.kernels import bits
from bm_quantum.kernels.network import Network
from bm_quantum.learning import defaults
from bm_quantum.learning.controllers.convergence import exact_optimum
from bm_quantum.learning.controllers.rollback import Candidate
from bm_quantum.learning.phases.base import Batch, Report
from bm_quantum.learning.plan import Plan, State
from bm_quantum.learning.recipe import Penalty
from bm_quantum.learning.rounds import Purpose, Round
from bm_quantum.learning.scoring import Scorer

CONVERGED = "it converged"
OVERFITTING = "the validation likelihood stopped improving"
NOTHING_GENERALISES = "nothing that it learnt held for the held-out rows"


def train(plan: Plan, state: State, *, stops_on_convergence: bool = True) -> Iterator[None]:
    """Advance `state` in place, and yield after each step."""
    progress = state.loop
    network = Network(plan.model.graph.topology, progress.parameters)
    for current in plan.rounds:
        while progress.step < current.stop and progress.stop_reason is None:
            if network.parameters is not progress.parameters:
                network = Network(network.topology, progress.parameters)
            network, report = _learn(plan, state, current, network)
            progress.parameters = network.parameters
            progress.step += 1
            progress.stop_reason = report.stop_reason
            if progress.step == current.stop:
                _end_round(plan, state, current, report, stops_on_convergence)
            is_last = progress.step == plan.steps or progress.stop_reason is not None
            if is_last or report.is_new_batch or _is_on_schedule(plan, progress.step):
                _record(plan, state, current, report, is_last)
            yield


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


def _learn(plan: Plan, state: State, current: Round, network: Network) -> tuple[Network, Report]:
    """One update, unless the free phase has no moments to give."""
    progress, rng = state.loop, state.loop.rng
    is_tuning = current.purpose is Purpose.TUNING
    clamped = plan.clamped_in_tuning if is_tuning else plan.clamped
    row_chains = state.clamped_in_tuning if is_tuning else state.clamped
    data_moments, batch = clamped.step(row_chains, network, rng)
    careful = _needs_care(plan, state, current)
    state.free, model_moments, report = plan.free.step(state.free, network, batch, rng, careful)
    progress.notes |= report.notes
    if model_moments is None:
        return network, report

    may_tune = is_tuning or plan.recipe.penalty is Penalty.VALIDATION
    if plan.penalty and may_tune and state.optimiser.updates % plan.penalty.interval == 0:
        training_moments, _ = clamped.step(row_chains, network, rng, defaults.BLOCKS_TO_TUNE_ON)
        state.penalty = plan.penalty.update(state.penalty, network, training_moments, state.optimiser.centres, rng)
    is_settled = current.purpose is Purpose.TRAINING and current.progress(progress.step) >= defaults.SETTLED_FROM
    if plan.convergence and state.convergence and is_settled:
        state.convergence = plan.convergence.update(state.convergence, data_moments, model_moments)

    gradient = np.subtract(data_moments, model_moments, out=model_moments)
    if report.notes or progress.step + 1 == current.stop or _is_on_schedule(plan, progress.step + 1):
        progress.notes["moment_error"] = math.sqrt(np.square(gradient).mean())
    decay = current.decay(progress.step)
    state.optimiser, proposed = plan.optimiser.step(
        state.optimiser,
        network,
        data_moments,
        gradient,
        rate=plan.recipe.learning_rate * decay * state.step_size.scale,
        l2=state.penalty.l2,
        weight_limit=report.weight_limit,
    )
    probes = _probes(batch, report, progress.step)
    state.step_size, network = plan.step_size.update(state.step_size, network, proposed, probes, decay)
    return network, report


def _needs_care(plan: Plan, state: State, current: Round) -> bool:
    """At first, so that a setback has a sound model to show against; after one; and while a round settles."""
    if plan.is_piece or state.rollback.setbacks:
        return True
    is_early = state.rollback.latest.step < defaults.careful_steps_at_first(plan.planned_steps)
    is_late = current.stop - state.loop.step <= defaults.careful_steps_at_last(current.stop - current.start)
    return is_early or is_late


def _probes(batch: Batch, report: Report, step: int) -> np.ndarray:
    """A block of rows and one of chains, each in its turn."""
    sets = [states for states in (batch.states, report.states) if len(states)]
    return np.array([states[step % len(states)] for states in sets])


def _is_on_schedule(plan: Plan, step: int) -> bool:
    return step % plan.steps_between_records == 0


def _record(plan: Plan, state: State, current: Round, report: Report, is_last: bool) -> None:
    progress = state.loop
    record = {"step": progress.step, "moment_error": None, "l2": state.penalty.l2, **progress.notes}
    progress.history.append(record)
    if not (is_last or report.is_new_batch or progress.step % plan.steps_between_scores == 0):
        return
    latest = judge(plan, state, plan.scorer, progress.step, progress.parameters, report.states)
    record |= latest.score.notes()
    state.rollback = plan.rollback.update(state.rollback, latest, state.penalty.l2)
    # A search makes the model worse on purpose, and the last record has nothing left to steer.
    if is_last or current.purpose is Purpose.TRY:
        return
    if _confirm_setback(plan, state, report, current.decay(progress.step)):
        _undo(plan, state, was_careful=_needs_care(plan, state, current))
        record["undone"] = True
    elif plan.rollback.is_overfitting(state.rollback):
        progress.stop_reason = OVERFITTING
    elif plan.revival and 0 < current.progress(progress.step) < defaults.REVIVE_UNTIL:
        progress.parameters = plan.revival.update(progress.parameters, state.optimiser.centres, progress.rng)


def _confirm_setback(plan: Plan, state: State, report: Report, decay: float) -> bool:
    """The best score may have been a lucky one that missed a mode, so it is taken again before anything is undone."""
    if not plan.rollback.is_setback(state.rollback, state.penalty.l2, decay):
        return False
    best = state.rollback.best
    best = judge(plan, state, plan.scorer, best.step, best.parameters, report.states)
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


def _end_round(plan: Plan, state: State, ended: Round, report: Report, stops_on_convergence: bool) -> None:
    progress = state.loop
    if ended.purpose is Purpose.TRY and plan.search and state.search:
        score = judge(plan, state, plan.scorer, progress.step, progress.parameters, report.states).score
        centres = state.optimiser.centres
        state.search, progress.parameters = plan.search.update(
            state.search, progress.parameters, score.training, centres, progress.rng
        )
        state.optimiser = plan.optimiser.restart(state.optimiser)
    elif ended.purpose is Purpose.TUNING and plan.split:
        scorer = plan.split_scorer()
        score = judge(plan, state, scorer, progress.step, progress.parameters, report.states).score
        progress.is_overfit = score.overfits(scorer.baseline, plan.split[1].size)
        if progress.is_overfit and plan.is_paid:
            progress.stop_reason = NOTHING_GENERALISES  # what is learnt from here would not be returned
    elif _has_converged(plan, state) and stops_on_convergence:
        progress.stop_reason = CONVERGED


def _has_converged(plan: Plan, state: State) -> bool:
    """At the end of a round. A small machine is first taken the rest of the way exactly."""
    if not plan.convergence or not state.convergence:
        return False
    network, l2 = Network(plan.model.graph.topology, state.loop.parameters), state.penalty.l2
    pseudo_moments = plan.optimiser.pseudo_moments(state.optimiser.centres)
    if plan.recipe.finishes_exactly:
        data_moments = plan.clamped.constant_moments(network)
        network, model_moments = exact_optimum(network, data_moments + pseudo_moments, plan.recipe.l1, l2)
        state.loop.parameters = network.parameters
        state.convergence = plan.convergence.update(plan.convergence.init(), data_moments, model_moments)
    state.convergence = plan.convergence.reviewed(state.convergence, network, pseudo_moments, l2)
    return state.convergence.has_converged
