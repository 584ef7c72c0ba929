"""The training loop: batch → phases → optimiser → controllers."""

import math
from collections.abc import Iterator

import numpy as np

from bm_quantum.kernels.network import Network
from bm_quantum.learning import defaults, review
from bm_quantum.learning.phases.base import Batch, Care, Report
from bm_quantum.learning.plan import Plan, State
from bm_quantum.learning.recipe import Penalty
from bm_quantum.learning.rounds import Purpose, Round


def train(plan: Plan, state: State, *, stops_on_convergence: bool) -> Iterator[None]:
    """Advance `state` in place, and yield after each step."""
    progress = state.loop
    network = Network(plan.model.graph.topology, progress.parameters)
    for current in plan.rounds:
        while progress.step < current.stop and progress.stop_reason is None:
            # A network caches what the kernels need, so it is kept unless a review has changed the parameters.
            if network.parameters is not progress.parameters:
                network = Network(network.topology, progress.parameters)
            care = _care(plan, state, current)
            network, report = _learn(plan, state, current, network, care)
            progress.parameters = network.parameters
            progress.step += 1
            progress.stop_reason = report.stop_reason
            if progress.step == current.stop:
                review.end_round(plan, state, current, report.states, stops_on_convergence=stops_on_convergence)
            if plan.is_over(progress) or report.is_new_batch or plan.is_recorded(progress.step):
                review.record(plan, state, current, report, was_careful=care is not Care.BOLD)
            yield


def _learn(plan: Plan, state: State, current: Round, network: Network, care: Care) -> tuple[Network, Report]:
    """One update, unless the free phase has no moments to give."""
    progress, rng = state.loop, state.loop.rng
    is_tuning = current.purpose is Purpose.TUNING
    clamped = plan.clamped_in_tuning if is_tuning else plan.clamped
    row_chains = state.clamped_in_tuning if is_tuning else state.clamped
    data_moments, batch = clamped.step(row_chains, network, rng)
    state.free, model_moments, report = plan.free.step(state.free, network, batch, rng, care)
    progress.notes |= report.notes
    if model_moments is None:
        return network, report

    may_tune = is_tuning or plan.recipe.penalty is Penalty.VALIDATION
    if plan.penalty and may_tune and state.optimiser.updates % plan.penalty.interval == 0:
        training_moments, training_batch = clamped.step(row_chains, network, rng, defaults.BLOCKS_TO_TUNE_ON)
        training_moments = plan.objective.blended(training_moments, network, training_batch, rng)
        state.penalty = plan.penalty.update(state.penalty, network, training_moments, state.optimiser.centres, rng)
    is_settled = current.purpose is Purpose.TRAINING and current.progress(progress.step) >= defaults.SETTLED_FROM
    if plan.convergence and state.convergence and is_settled:
        state.convergence = plan.convergence.update(state.convergence, data_moments, model_moments)

    gradient = np.subtract(data_moments, model_moments, out=model_moments)
    gradient = plan.objective.blended(gradient, network, batch, rng)
    # This is a pass over every parameter, so it is left out where no record could show it.
    if report.notes or progress.step + 1 == current.stop or plan.is_recorded(progress.step + 1):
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


def _care(plan: Plan, state: State, current: Round) -> Care:
    """Careful at first, so that a setback has a sound model to show against; after one; and while a round settles."""
    if plan.is_piece:
        return Care.CAREFUL
    steps_left, settling_steps = current.stop - state.loop.step, defaults.settling_steps(current.stop - current.start)
    if current.purpose is Purpose.TRAINING and not plan.model.hidden and steps_left <= settling_steps:
        # Such a machine is judged by its moments, to the precision of the data.
        return Care.UNBRIDGED if steps_left <= defaults.UNBRIDGED_SHARE * settling_steps else Care.FINE
    if current.purpose is Purpose.TRAINING and steps_left <= settling_steps / 2:
        return Care.FINE
    is_small = plan.model.graph.topology.num_links < defaults.FEWEST_LINKS_TO_BE_BOLD
    is_early = state.rollback.latest.step < defaults.careful_steps_at_first(plan.planned_steps)
    return (
        Care.CAREFUL if is_small or is_early or state.rollback.setbacks or steps_left <= settling_steps else Care.BOLD
    )


def _probes(batch: Batch, report: Report, step: int) -> np.ndarray:
    """A block of rows and one of chains, each in its turn."""
    sets = [states for states in (batch.states, report.states) if len(states)]
    return np.array([states[step % len(states)] for states in sets])
