"""`fit`: check the user's arguments, plan a run, and drain the loop."""

import copy
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from bm_quantum.choice import choose_sampler
from bm_quantum.data.coding import GAP, code_for
from bm_quantum.errors import InputError
from bm_quantum.folders import check_same_run, locked
from bm_quantum.learning import checkpoint, run_folder
from bm_quantum.learning.loop import Plan, train
from bm_quantum.learning.planning import first_state, make_plan
from bm_quantum.learning.positive import Rows
from bm_quantum.learning.reuse import Schedule, plan_schedule
from bm_quantum.learning.settings import Settings, default_learning_rate
from bm_quantum.learning.state import State
from bm_quantum.limits import Seed, random_generator
from bm_quantum.model.archive import labels_to_json
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.model.parameters import real_array
from bm_quantum.samplers.source import Source
from bm_quantum.storage import PathLike

__all__ = ["FitResult", "fit"]

Callback = Callable[[BoltzmannMachine, dict[str, Any]], Any]


@dataclass(frozen=True)
class FitResult:
    """A trained model and how it came about.

    Attributes:
        history: About 50 records, each a dict with `step`, `moment_error` (the root mean square of data
            moments minus model moments), `log_likelihood` where that is cheap, and the sampler's diagnostics.
        info: The sampler that really ran, the settings in force, and for a QPU the seconds spent.
    """

    model: BoltzmannMachine
    history: list[dict[str, Any]]
    info: dict[str, Any]
    state: State = field(repr=False, compare=False)

    def __repr__(self) -> str:
        kept = next((entry for entry in self.history if entry["step"] == self.info["chosen_step"]), {})
        facts = [f"{self.info['steps']} steps with {self.info['sampler']}"]
        facts += [f"{name} {kept[name]:.4f}" for name in ("log_likelihood", "moment_error") if name in kept]
        facts += [f"{self.info['qpu_seconds']:.3f} QPU seconds"] if "qpu_seconds" in self.info else []
        return f"<FitResult: {', '.join(facts)}; model {self.model!r}>"


def fit(
    model: BoltzmannMachine,
    data: Any,
    sampler: Any = "gibbs",
    *,
    validation: Any = None,
    seed: Seed = None,
    steps: int | None = None,
    row_weights: Any = None,
    l1: float = 0.0,
    l2: float | None = None,
    cd: int | None = None,
    learning_rate: float | None = None,
    batch_size: int | None = None,
    num_chains: int | None = None,
    budget: float | None = None,
    sampler_options: Mapping[str, Any] | None = None,
    callback: Callback | None = None,
    progress: bool = False,
    folder: PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
    carry: FitResult | None = None,
) -> FitResult:
    """Train a new machine with the graph of `model`, starting from its parameters unless they are all zero.

    Args:
        data: An array or DataFrame with a column for each visible unit, and NaN for gaps.
        validation: Rows that tune the penalty, stop training and choose the model. They are not trained on.
        steps: The number of updates. By default it follows from the size of the problem.
        l1, l2: Penalties l1·Σ|w| and l2/2·Σw² on the mean log-likelihood. By default l2 tunes itself.
        cd: Use contrastive divergence with this many sweeps, in place of persistent chains.
        num_chains: The number of chains, or of reads in each batch from a costly sampler.
        budget: Seconds of QPU access time, for a sampler given by name.
        sampler_options: Sent with each request to a QPU or a foreign sampler, such as `annealing_time`.
        callback: Called as `callback(model, record)` for each record of the history. True stops training.
        folder: Where to keep the checkpoint, the final model.npz, and a QPU's ledger and reads.
        resume, overwrite: What to do if `folder` already holds a run.
        carry: An earlier result whose chains and optimiser go on, at a steady rate, for data in pieces.
    """
    settings = Settings(steps, learning_rate, batch_size, num_chains, cd, l1, l2).checked()
    values, coding = code_for(model, data)
    model, rows = (model.with_parameters(model.parameters, coding=coding), _informative_rows(values, row_weights))
    held_out = None if validation is None else _informative_rows(code_for(model, validation).rows, None)
    if folder is None and (resume or overwrite):
        raise InputError("resume and overwrite need the run's folder; pass folder=...")
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be a function of (model, record), not {callback!r}.")

    with ExitStack() as stack:
        path = None if folder is None else stack.enter_context(locked(folder))
        stored = path and run_folder.stored_run(path, resume=resume, overwrite=overwrite)
        source = _choose_source(sampler, budget, sampler_options, model, stored or None)
        if source.meter and not stored:
            source = replace(source, spent_before=source.meter.spent)
        run: dict[str, Any] = {"sampler": source.name, "fallback": source.fallback, "schedule": None}
        run["seed"] = stored["seed"] if stored else int(random_generator(seed).integers(2**63))
        if path:
            run["identity"] = _identity(model, rows, held_out, source, settings, seed)
            check_same_run(path, stored["identity"] if stored else run["identity"], run["identity"])
            if source.meter:
                stack.enter_context(source.meter.recording(path))
        if stored and stored["schedule"]:
            run["schedule"] = stored["schedule"]
        elif not source.continues_chains:
            run["schedule"] = asdict(plan_schedule(model, source, settings.steps, settings.num_chains))
        elif source.options:
            raise InputError(f"Training drives the {source.name} sampler itself; leave out sampler_options.")

        planning, training = np.random.default_rng(run["seed"]).spawn(2)
        schedule = Schedule(**run["schedule"]) if run["schedule"] else None
        plan = make_plan(model, rows, held_out, source, settings, schedule, planning)
        if path and stored:
            state = checkpoint.read_state(path / run_folder.CHECKPOINT, plan)
        elif carry is not None:
            plan, state = _carried(plan, carry, model, settings, training)
        else:
            state = first_state(model, rows, plan, settings, training)

        saver = path and run_folder.Checkpointer(path, run, is_paid=source.meter is not None)
        _drain(plan, state, model, saver or None, callback, progress)
        result = _result(model, plan, state, source)
        if path:
            result.model.save(path / run_folder.MODEL)
        return result


def _informative_rows(values: np.ndarray, row_weights: Any) -> Rows:
    """Without the rows that are wholly empty or weigh nothing, whose likelihood no model can change."""
    rows, kept = Rows(values, None), values.max(axis=1, initial=GAP) != GAP
    if row_weights is not None:
        weights = real_array(row_weights, "row_weights")
        if weights.shape != (len(values),) or not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
            raise InputError(f"row_weights must be {len(values)} finite numbers, 0 or more and not all zero.")
        rows, kept = Rows(values, weights / weights.max()), kept & (weights / weights.max() > 1e-30)
    if not kept.any():
        raise InputError("Every value in the data is missing; give at least one row with values.")
    return rows if kept.all() else rows.pick(kept)


def _choose_source(
    sampler: Any, budget: float | None, options: Any, model: BoltzmannMachine, stored: dict[str, Any] | None
) -> Source:
    if stored and isinstance(sampler, str) and sampler == "auto":
        # A run never changes sampler, whatever has become of the QPU since it began.
        kept = choose_sampler(stored["sampler"], budget=budget, options=None if stored["fallback"] else options)
        return replace(kept, fallback=stored["fallback"])
    return choose_sampler(sampler, budget=budget, options=options, model=model)


def _identity(
    model: BoltzmannMachine, rows: Rows, validation: Rows | None, source: Source, settings: Settings, seed: Seed
) -> dict[str, Any]:
    """What must be the same for a run to be resumed."""
    topology = model.graph.topology
    return asdict(settings) | {
        "seed": int(seed) if isinstance(seed, int | np.integer) else None,
        "sampler": source.name,
        "sampler_options": repr(sorted(((source.meter.settings if source.meter else {}) | source.options).items())),
        "hidden": len(model.hidden),
        "data_digest": checkpoint.digest(*rows, labels_to_json(model.coding)),
        "validation data_digest": validation and checkpoint.digest(*validation),
        "model_digest": checkpoint.digest(
            labels_to_json(model.labels), topology.first, topology.second, model.parameters
        ),
    }


def _carried(
    plan: Plan, carry: FitResult, model: BoltzmannMachine, settings: Settings, rng: np.random.Generator
) -> tuple[Plan, State]:
    if not isinstance(carry, FitResult) or carry.model.graph.topology is not model.graph.topology:
        raise InputError("carry must be the result that this model came from: fit(result.model, ..., carry=result).")
    old = copy.deepcopy(carry.state)
    state = State.at(model.parameters, old.centres, old.l2, rng)
    state.momentum, state.variance, state.updates, state.ladder = (old.momentum, old.variance, old.updates, old.ladder)
    rate = settings.learning_rate or default_learning_rate(model.graph)
    return replace(plan, learning_rate=rate, decays=False, tuner=None, tuning_steps=0, search_steps=0), state


def _drain(
    plan: Plan,
    state: State,
    model: BoltzmannMachine,
    saver: run_folder.Checkpointer | None,
    callback: Callback | None,
    progress: bool,
) -> None:
    if saver:
        saver.save(state)
    with tqdm(total=plan.steps, initial=state.step, desc="Training", unit="step", disable=not progress) as bar:
        for _ in train(plan, state):
            bar.update()
            if state.history and (record := state.history[-1])["step"] == state.step:
                if "log_likelihood" in record:
                    bar.set_postfix_str(f"log-likelihood {record['log_likelihood']:.3f}", refresh=False)
                if callback and callback(model.with_parameters(state.parameters), dict(record)):
                    state.stop_reason = "the callback asked to stop"
            if saver:
                saver.save_if_due(state)
    if saver:
        saver.save(state)


def _result(model: BoltzmannMachine, plan: Plan, state: State, source: Source) -> FitResult:
    is_scored = state.best_score is not None and "log_likelihood" in state.history[-1]
    parameters, chosen = (state.best_parameters, state.best_step) if is_scored else (state.parameters, state.step)
    info = source.provenance | {
        "negative_phase": plan.negative.name,
        "steps": state.step,
        "chosen_step": chosen,
        "stop_reason": state.stop_reason,
        "learning_rate": plan.learning_rate,
        "l2": state.l2,
    }
    if source.meter:
        info |= {"qpu_seconds": source.meter.spent - source.spent_before, "submissions": state.submissions}
    history = [entry | {"sampler": source.name} for entry in state.history]
    return FitResult(model.with_parameters(parameters), history, info, state)
