"""Choose, once and before training, how a run will go and where it starts."""

import math
from collections import deque

import numpy as np
from scipy.special import logit

from bm_quantum.errors import InputError
from bm_quantum.kernels.lanes import LANES
from bm_quantum.learning import penalty, search
from bm_quantum.learning.loop import Plan, train
from bm_quantum.learning.monitor import Monitor
from bm_quantum.learning.negative import (
    ContrastiveDivergence,
    ExactMoments,
    NegativePhase,
    PersistentChains,
    PseudoLikelihood,
)
from bm_quantum.learning.positive import PositivePhase, Rows
from bm_quantum.learning.reuse import STEPS_PER_SUBMISSION, ReusedReads, Schedule
from bm_quantum.learning.settings import Settings, default_learning_rate, default_steps
from bm_quantum.learning.state import State
from bm_quantum.limits import check_reads
from bm_quantum.model.graph import Graph
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.samplers.chains import ChainSampler, GibbsSampler
from bm_quantum.samplers.enumeration import Enumeration
from bm_quantum.samplers.exact import ExactSampler
from bm_quantum.samplers.source import Source
from bm_quantum.samplers.tempering import TemperingSampler

_BATCH_SIZE = 256
_ROWS_PER_CHAIN, _MOST_CHAINS = 128, 4096
_WORK_OF_THE_CHAINS = 6000
_WORK_OF_QUICK_EXACT_MOMENTS = 50_000
_SHARE_OF_STEPS_ON_A_SPLIT = 0.5
_WORK_OF_A_QUICK_RUN = 5e9
_PSEUDO_LIKELIHOOD_STEPS, _PSEUDO_LIKELIHOOD_ROWS = 600, 16_384


def make_plan(
    model: BoltzmannMachine,
    rows: Rows,
    validation: Rows | None,
    source: Source,
    settings: Settings,
    schedule: Schedule | None,
    rng: np.random.Generator,
) -> Plan:
    graph, batch_size = model.graph, settings.batch_size or _BATCH_SIZE
    positive = PositivePhase("all", graph, rows, batch_size, rng)
    if schedule is None and settings.cd:
        mover, chains = _chains(graph, source, settings.num_chains)
        negative: NegativePhase = ContrastiveDivergence(graph, mover, positive, chains, settings.cd)
    elif schedule is None:
        # Where the data's moments are exact, the chains must be many enough to do its rows justice.
        enough = min(len(rows.values) // _ROWS_PER_CHAIN, _MOST_CHAINS) if positive.is_constant else 0
        negative = local_phase(model, source, settings.num_chains, enough)
    elif settings.cd:
        raise InputError(f'cd needs a sampler that can start from the data, such as "gibbs", not {source.name}.')
    else:
        steps = settings.steps or schedule.submissions * STEPS_PER_SUBMISSION
        negative = ReusedReads(graph, source, schedule, steps)
    step_work = negative.work + (not positive.is_constant) * batch_size / LANES * graph.topology.sweep_work
    steps = (settings.steps or default_steps(graph, len(rows.values), step_work)) if schedule is None else steps

    may_search = schedule is None and not settings.steps and not model.network.parameters.any()
    search_steps = search.SEARCH_STEPS * (
        may_search and search.is_worthwhile(graph) and steps * step_work < _WORK_OF_A_QUICK_RUN
    )
    monitor = Monitor(model, rows, validation, steps + search_steps, steps * step_work)
    if search_steps and not monitor.can_score:
        search_steps, monitor = 0, Monitor(model, rows, validation, steps, steps * step_work)

    tuner, tuning_steps, least = None, 0, penalty.least_tuned_penalty(len(rows.values))
    held_out = penalty.rows_to_hold_out(len(rows.values), len(model.network.parameters))
    if settings.l2 is None and validation is not None:
        other = PositivePhase("other", graph, validation, batch_size, rng)
        tuner, tuning_steps = penalty.PenaltyTuner(positive, other, least), steps
    elif settings.l2 is None and held_out:
        parts = zip(("training", "other"), penalty.split(rows, held_out, rng), strict=True)
        training, other = (PositivePhase(name, graph, part, batch_size, rng) for name, part in parts)
        tuner, tuning_steps = (penalty.PenaltyTuner(training, other, least), int(_SHARE_OF_STEPS_ON_A_SPLIT * steps))

    on, known = _count_on(rows)
    pseudo_counts = np.zeros(len(graph.labels))
    pseudo_counts[~graph.is_hidden] = ((on == 0) * 1.0 - (on == known)) * 0.5 / (len(rows.values) + 1)
    return Plan(
        graph.topology,
        positive,
        negative,
        search_steps + steps,
        settings.learning_rate or default_learning_rate(graph, None if schedule else settings.steps),
        pseudo_counts,
        settings.l1,
        monitor,
        tuner,
        search_steps + tuning_steps,
        search_steps,
    )


def first_state(model: BoltzmannMachine, rows: Rows, plan: Plan, settings: Settings, rng: np.random.Generator) -> State:
    """Start from the model's own parameters or, if they are all zero, from the data's means."""
    graph, size = model.graph, len(model.labels)
    on, known = _count_on(rows)
    centres = np.full(size, 0.5)
    centres[~graph.is_hidden] = (on + 0.5) / (known + 1)
    l2 = penalty.least_penalty(len(rows.values)) if settings.l2 is None else settings.l2
    if model.network.parameters.any():
        return State.at(model.parameters, centres, l2, rng)

    # Hidden units must start out different, or they would all learn the same.
    first, second = graph.topology.first, graph.topology.second
    spread = 0.3 / math.sqrt(max(1, np.diff(graph.topology.adjacency.starts).max()))
    weights = rng.normal(0, spread, len(first)) * (graph.is_hidden[first] | graph.is_hidden[second])
    pull = np.bincount(first, weights * centres[second], size) + np.bincount(second, weights * centres[first], size)
    state = State.at(np.concatenate([logit(centres) - pull, weights]), centres, l2, rng)
    if isinstance(plan.negative, ReusedReads) and plan.positive.is_constant and plan.tuner is None:
        return State.at(_pseudo_likelihood_fit(model, rows, plan, state), centres, l2, rng)
    return state


def _pseudo_likelihood_fit(model: BoltzmannMachine, rows: Rows, plan: Plan, state: State) -> np.ndarray:
    """A start that is already near the answer, and costs no reads."""
    some = rows.pick(slice(None, None, len(rows.values) // _PSEUDO_LIKELIHOOD_ROWS + 1)).merged()
    positive = PositivePhase("some", model.graph, some, _BATCH_SIZE, state.rng)
    negative = PseudoLikelihood(plan.topology, positive)
    steps, rate = _PSEUDO_LIKELIHOOD_STEPS, plan.learning_rate
    deque(train(Plan(plan.topology, positive, negative, steps, rate, plan.pseudo_counts, plan.l1), state), 0)
    return state.parameters


def local_phase(
    model: BoltzmannMachine, source: Source, num_chains: int | None, least_chains: int = 0
) -> NegativePhase:
    """Persistent chains, unless exact moments are asked for or are quicker."""
    sampler, (mover, chains) = source.sampler, _chains(model.graph, source, num_chains)
    is_quick = not num_chains and Enumeration(model.network).work <= _WORK_OF_QUICK_EXACT_MOMENTS
    if isinstance(sampler, ExactSampler) or (isinstance(sampler, GibbsSampler) and is_quick):
        return ExactMoments(model.network)
    chains = num_chains or max(chains, least_chains // mover.slowness)
    return PersistentChains(model.graph, mover, chains, tempered=isinstance(sampler, TemperingSampler))


def _chains(graph: Graph, source: Source, num_chains: int | None) -> tuple[ChainSampler, int]:
    """What moves the chains, and how many there are."""
    mover = source.sampler if isinstance(source.sampler, ChainSampler) else GibbsSampler()
    affordable = _WORK_OF_THE_CHAINS / (graph.topology.sweep_work * mover.slowness)
    return mover, check_reads(num_chains or LANES * int(np.clip(affordable, 4, 16)), len(graph.labels))


def _count_on(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """For each column, how many rows have it on and how many have it at all, weighted."""
    if rows.weights is None:
        return np.count_nonzero(rows.values > 0, axis=0), np.count_nonzero(rows.values >= 0, axis=0)
    weights = rows.weights / rows.weights.mean()
    return np.einsum("r,rc->c", weights, rows.values > 0), np.einsum("r,rc->c", weights, rows.values >= 0)
