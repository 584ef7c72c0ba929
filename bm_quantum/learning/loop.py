"""The training loop: model → draws → moments → update."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bm_quantum.kernels.adam import MOMENTUM_DECAY, centred_adam_step
from bm_quantum.kernels.network import Network, Topology
from bm_quantum.learning import search
from bm_quantum.learning.monitor import Monitor
from bm_quantum.learning.negative import NegativePhase
from bm_quantum.learning.penalty import STEPS_BETWEEN_TUNINGS, PenaltyTuner
from bm_quantum.learning.positive import PositivePhase
from bm_quantum.learning.settings import rate_schedule
from bm_quantum.learning.state import State

_CENTRE_DECAY = 0.02


@dataclass(frozen=True)
class Plan:
    """The fixed parts of a run. Everything that changes is in `State`.

    Attributes:
        tuner, tuning_steps: For this many steps the tuner sets the penalty, and training uses its rows.
        pseudo_counts: Added to the units' clamped means, so that a constant column's bias stays finite.
        search_steps: The run begins with this many steps of search among local optima.
        decays: Whether the learning rate falls towards the end.
    """

    topology: Topology
    positive: PositivePhase
    negative: NegativePhase
    steps: int
    learning_rate: float
    pseudo_counts: np.ndarray
    l1: float = 0.0
    monitor: Monitor | None = None
    tuner: PenaltyTuner | None = None
    tuning_steps: int = 0
    search_steps: int = 0
    decays: bool = True


def train(plan: Plan, state: State) -> Iterator[State]:
    """Advance `state` in place, and yield it after each step."""
    while state.step < plan.steps and state.stop_reason is None:
        network = Network(plan.topology, state.parameters)
        tuner = plan.tuner if state.step < plan.tuning_steps else None
        is_recorded = plan.monitor is not None and plan.monitor.is_due(state.step + 1)
        model_moments = plan.negative.moments(network, state)
        if model_moments is not None:
            if tuner and state.updates % STEPS_BETWEEN_TUNINGS == 0:
                tuner.tune(network, state)
            data_moments = (tuner.training if tuner else plan.positive).moments(network, state)
            gradient = np.subtract(data_moments, model_moments, out=model_moments)
            if is_recorded or state.reads is not None:
                state.moment_error = math.sqrt(np.square(gradient).mean())
            state.centres += _CENTRE_DECAY * (data_moments[: len(state.centres)] - state.centres)
            _update(plan, state, gradient)
        state.step += 1
        if plan.monitor is not None and (is_recorded or state.stop_reason):
            plan.monitor.record(state, is_searching=state.step <= plan.search_steps)
        if plan.monitor is not None and state.step <= plan.search_steps and state.step % search.STEPS_PER_TRY == 0:
            score = plan.monitor.score(state.parameters)
            search.try_again(plan.monitor.graph, state, score, is_last=state.step == plan.search_steps)
        yield state


def _update(plan: Plan, state: State, gradient: np.ndarray) -> None:
    state.updates += 1
    progress = (state.step - plan.search_steps) / (plan.steps - plan.search_steps)
    if state.step < plan.search_steps:
        # Each try settles before it is judged.
        progress = 0.8 * (state.step % search.STEPS_PER_TRY) / search.STEPS_PER_TRY
    rate = plan.learning_rate * state.caution * (rate_schedule(progress) if plan.decays else 1.0)
    rate /= 1 - MOMENTUM_DECAY**state.updates
    # The memory grows, because Adam is biased where a pair of units is on together less often than it recalls.
    forgetting = 1 / min(state.updates, 100 + state.updates / 8)
    graph = (plan.topology.first, plan.topology.second, state.centres, plan.pseudo_counts)
    limits = (plan.l1, state.l2, state.weight_limit or math.inf)
    state.parameters = centred_adam_step(
        *graph, state.parameters, gradient, state.momentum, state.variance, rate, forgetting, *limits
    )
