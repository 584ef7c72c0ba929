"""`fit`: check the user's arguments, plan a run, and drain the loop."""

import copy
import logging
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from tqdm import tqdm

from bm_quantum.data.coding import code_for, code_for_training
from bm_quantum.errors import InputError, QualityWarning
from bm_quantum.inference.accuracy import aimed_at, has_answer
from bm_quantum.learning import defaults
from bm_quantum.learning.loop import train
from bm_quantum.learning.outcome import complaints, conclude, hints_to_leave
from bm_quantum.learning.plan import Plan, State
from bm_quantum.learning.recipe import Recipe, Settings
from bm_quantum.learning.review import judge
from bm_quantum.learning.rows import Rows, rows_of
from bm_quantum.learning.session import MODEL, Session, Task, open_session
from bm_quantum.learning.sparse.pruning import with_chosen_links
from bm_quantum.learning.start import starting_parameters
from bm_quantum.limits import Seed
from bm_quantum.model.graph import Label
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.storage import PathLike

__all__ = ["FitResult", "fit"]

Callback = Callable[[BoltzmannMachine, dict[str, Any]], Any]

_ASKED_TO_STOP = "the callback asked to stop"

logger = logging.getLogger("bm_quantum")


@dataclass(frozen=True)
class FitResult:
    """A trained model and how it came about. docs/learning.md lists the keys of `history` and `info`.

    Attributes:
        model: The best model that the run found.
        history: About 50 records, and one for each batch of reads. Each is a dict with `step`, `moment_error`,
            the sampler's diagnostics and, except in some records of a short run, `log_likelihood`.
        info: The sampler that really ran, which model was returned and its likelihood, any warnings, and for a
            QPU the seconds spent.
        recipe: Every setting that was in force, whether given or chosen. It prints in one line.
        state: What `carry` goes on from.
    """

    model: BoltzmannMachine
    history: list[dict[str, Any]]
    info: dict[str, Any]
    recipe: Recipe = field(repr=False)
    state: State = field(repr=False, compare=False)

    def __repr__(self) -> str:
        facts = [f"{self.info['steps']} steps with {self.info['sampler']}"]
        facts.append(f"log_likelihood {self.info['log_likelihood']:.4f}")
        if "accuracy" in self.info:
            facts.append(f"accuracy {self.info['accuracy']:.1%}")
        if "qpu_seconds" in self.info:
            facts.append(f"{self.info['qpu_seconds']:.3f} QPU seconds")
        return f"<FitResult: {', '.join(facts)}; model {self.model!r}>"


def fit(
    model: BoltzmannMachine,
    data: Any,
    sampler: Any = "gibbs",
    *,
    targets: Iterable[Label] | None = None,
    generative: float | None = None,
    validation: Any = None,
    seed: Seed = None,
    steps: int | None = None,
    row_weights: Any = None,
    l1: float | Literal["auto"] = 0.0,
    l2: float | None = None,
    cd: int | None = None,
    learning_rate: float | None = None,
    reach: float | None = None,
    batch_size: int | None = None,
    num_chains: int | None = None,
    sweeps: int | None = None,
    search: bool = False,
    budget: float | None = None,
    submissions: int | None = None,
    sampler_options: Mapping[str, Any] | None = None,
    callback: Callback | None = None,
    progress: bool = False,
    folder: PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
    carry: FitResult | bool | None = None,
) -> FitResult:
    """Train a new machine with the graph of `model`. It is never worse than its start or than independent units.

    Args:
        model: The graph to train, and the parameters to start from unless they are all zero.
        data: An array, DataFrame or SampleSet with a column for each visible unit, and NaN for gaps. If the model is
            untrained, a categorical column's unit gives way to a group, and one for identifiers is left out. A
            column "num_occurrences" holds counts.
        sampler: A name or any `dimod.Sampler`.
        targets: The visible units, or columns, to predict from the others; by default the model's own, if it has
            any. One-hot columns are the classes of one question, and any others are each a question.
        generative: With targets, the likelihood's share of the objective. 0 trains only p(targets | inputs), 1 only
            p(row), and the default is a blend.
        validation: Rows that tune the penalty, stop training and choose the model. They are not trained on.
        seed: The same seed gives the same run.
        steps: The number of updates. By default it follows from the size of the problem, and a machine with no
            hidden units goes on until it has converged.
        row_weights: One for each row. Whole numbers are counts, and act as that many copies.
        l1, l2: Penalties l1·Σ|w| and l2/2·Σw² on the mean log-likelihood. By default l2 tunes itself. With
            `l1="auto"` the L1 penalty chooses itself, and the machine is trained with only the links that it leaves.
        cd: Use contrastive divergence with this many sweeps, in place of persistent chains.
        learning_rate: Adam's, at its peak.
        reach: The most that one update may change log p by, as a spread in nats over rows and chains.
        batch_size: The number of rows behind each update.
        num_chains: The number of chains, or of reads in each batch from a costly sampler.
        sweeps: How often persistent chains are swept for each update.
        search: Begin with 7,200 steps of search among local optima, for a machine with a few hidden units.
        budget: The most seconds of QPU access time to spend, for a sampler given by name.
        submissions: How many batches of reads to ask a costly sampler for, as far as the budget allows.
        sampler_options: Sent with each request to a QPU or a foreign sampler, such as `annealing_time`.
        callback: Called as `callback(model, record)` for each record of the history. True stops training.
        progress: Show a progress bar.
        folder: Where to keep the checkpoint, the final model.npz, and a QPU's ledger and reads.
        resume, overwrite: What to do if `folder` already holds a run.
        carry: For data in pieces: True for the first, and then the result of the piece before. Chains and
            optimiser go on at a steady rate, and each piece returns its last model.

    Returns:
        The model, with the history, facts and recipe of its run.

    Raises:
        InputError: If the data or an option is not valid, or `folder` holds another run.
        BudgetError: If the budget is too small to train at all. Nothing has then been submitted.
        HardwareError: If the QPU cannot be reached or cannot hold the model.

    Warns:
        QualityWarning: If training could not do its job. `info["warnings"]` keeps the same words.
    """
    settings = Settings(
        steps, learning_rate, batch_size, num_chains, cd, l1, l2, reach, sweeps, submissions, search, generative
    ).checked()
    model, coded = code_for_training(model, data)
    rows = rows_of(coded, row_weights)
    held_out = None if validation is None else rows_of(code_for(model, validation))
    model = with_checked_targets(model, targets, rows, held_out)
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be a function of (model, record), not {callback!r}.")
    if settings.l1 == "auto":
        if carry:
            raise InputError('One piece of the data cannot choose the links; give l1 a number in place of "auto".')
        model = with_chosen_links(model, rows)
    if carry:
        settings = _settings_of_a_piece(settings, model, rows, carry)

    task = Task(model, rows, held_out, settings, seed)
    with open_session(task, sampler, budget, sampler_options, folder, resume=resume, overwrite=overwrite) as session:
        logger.info("Recipe: %s.", session.recipe)
        if session.recipe.generative == 0 and session.source.capabilities.gives_batches:
            logger.warning("With generative=0 all the work is local, and %s is not used.", session.source.name)
        planning, training = np.random.default_rng(session.seed).spawn(2)
        plan = Plan(model, rows, held_out, session.source, session.recipe, planning, is_piece=bool(carry))
        state = _first_state(plan, session, carry, training)
        with plan.leaving_no_jobs():
            _drain(plan, state, session, callback, progress, stops_on_convergence=settings.steps is None)
        result = _result(plan, state, session)
        if session.folder:
            result.model.save(session.folder / MODEL)
    if callback and state.loop.stop_reason != _ASKED_TO_STOP:
        # The last record waits until now, for its more careful score.
        callback(model.with_parameters(state.loop.parameters), dict(result.history[-1]))
    for complaint in result.info["warnings"]:
        warnings.warn(complaint, QualityWarning, stacklevel=2)
    return result


def with_checked_targets(
    model: BoltzmannMachine, targets: Iterable[Label] | None, rows: Rows, validation: Rows | None
) -> BoltzmannMachine:
    """The model with the targets that it is to be trained for, which are its own unless others are given."""
    model = aimed_at(model, model.targets if targets is None else targets, rows.values)
    if not model.targets:
        return model
    if len(model.targets) == len(model.visible):
        raise InputError("Every column is a target, so there is nothing to predict them from; leave out targets.")
    for name, own in (("data", rows), ("validation data", validation)):
        if own is not None and not has_answer(model.graph, own.values).any():
            raise InputError(f"No row of the {name} has a value for the targets.")
    return model


def _settings_of_a_piece(settings: Settings, model: BoltzmannMachine, rows: Rows, carry: Any) -> Settings:
    """The rate is that of a run with no end. One piece cannot tune a penalty, so it stays as it was, or is slight."""
    if carry is True:
        l2 = defaults.WIDE_PRIOR_PRECISION / rows.size
    elif isinstance(carry, FitResult) and carry.model.graph.topology is model.graph.topology:
        l2 = carry.info["l2"]
    else:
        raise InputError("carry must be the result that this model came from: fit(result.model, ..., carry=result).")
    learning_rate = settings.learning_rate or defaults.learning_rate(model.graph, None)
    return replace(settings, learning_rate=learning_rate, l2=l2 if settings.l2 is None else settings.l2)


def _first_state(plan: Plan, session: Session, carry: Any, rng: np.random.Generator) -> State:
    state = plan.first_state(starting_parameters(plan.model, plan.independent, rng), rng)
    if session.is_resumed:
        return session.stored_state(plan, state)
    if isinstance(carry, FitResult):
        earlier = copy.deepcopy(carry.state)
        state.optimiser, state.scorer = earlier.optimiser, earlier.scorer
        if plan.recipe.reach == carry.recipe.reach:
            state.step_size = earlier.step_size
        has_same_chains = (plan.recipe.method, plan.recipe.num_chains) == (carry.recipe.method, carry.recipe.num_chains)
        if has_same_chains and not plan.recipe.submissions:
            state.free = earlier.free
    # A piece that is too short to be scored on the way has nothing to compare its start with.
    is_compared = not plan.is_piece or plan.steps > plan.steps_between_scores
    if plan.model.network.parameters.any() and is_compared:
        state.rollback = plan.rollback.init(judge(plan, state, plan.scorer, 0, state.loop.parameters))
    return state


def _drain(
    plan: Plan,
    state: State,
    session: Session,
    callback: Callback | None,
    shows_progress: bool,
    *,
    stops_on_convergence: bool,
) -> None:
    progress = state.loop
    total = plan.planned_steps if stops_on_convergence else plan.steps
    session.save(state)
    with tqdm(total=total, initial=progress.step, desc="Training", unit="step", disable=not shows_progress) as bar:
        for _ in train(plan, state, stops_on_convergence=stops_on_convergence):
            if progress.step > bar.total:
                bar.total = min(2 * bar.total, plan.steps)
            bar.update()
            has_new_record = progress.history and progress.history[-1]["step"] == progress.step
            if has_new_record and not plan.is_over(progress):
                record = progress.history[-1]
                if "log_likelihood" in record:
                    bar.set_postfix_str(f"log-likelihood {record['log_likelihood']:.3f}", refresh=False)
                if callback and callback(plan.model.with_parameters(progress.parameters), dict(record)):
                    progress.stop_reason = _ASKED_TO_STOP
            session.save_if_due(state)
    session.save(state)


def _result(plan: Plan, state: State, session: Session) -> FitResult:
    source, progress = session.source, state.loop
    outcome = conclude(plan, state)
    history = [record | {"sampler": source.name} for record in progress.history]
    history[-1] |= outcome.last_score.figures
    info = source.provenance | {
        "negative_phase": plan.recipe.method.value,
        "steps": progress.step,
        "stop_reason": progress.stop_reason,
        "returned": outcome.kind,
        "chosen_step": outcome.chosen.step,
        **outcome.chosen.score.figures,
        "independent_log_likelihood": plan.scorer.baseline.figures["log_likelihood"],
        "setbacks": state.rollback.setbacks,
        "learning_rate": plan.recipe.learning_rate,
        "l2": state.penalty.l2,
        "warnings": complaints(plan, state, outcome),
    }
    if state.convergence:
        info["misfit"] = state.convergence.misfit
    if source.spending:
        info["qpu_seconds"] = source.spending.spent
        info["submissions"] = progress.notes.get("submissions", 0)
    model = plan.model.with_parameters(outcome.chosen.parameters).with_hints(hints_to_leave(plan, state, outcome))
    return FitResult(model, history, info, plan.recipe, state)
