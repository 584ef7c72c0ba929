"""A run's surroundings: its folder, the run that it resumes, and the sampler with its budget."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bm_quantum.choice import choose_sampler
from bm_quantum.errors import InputError
from bm_quantum.folders import check_same_run, locked
from bm_quantum.learning import checkpoint
from bm_quantum.learning.plan import Plan, State
from bm_quantum.learning.recipe import Recipe, Settings, choose_recipe
from bm_quantum.learning.rows import Rows
from bm_quantum.limits import Seed, random_generator
from bm_quantum.model.archive import labels_to_json
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.samplers.source import Source
from bm_quantum.storage import PathLike

CHECKPOINT, MODEL, HISTORY, REPORT = "checkpoint.npz", "model.npz", "history.csv", "report.html"
COUPLINGS, FIELDS = "couplings.csv", "fields.csv"
# What the command line writes once a run has ended.
_VIEWS = (HISTORY, REPORT, COUPLINGS, FIELDS)
_PAID = ("ledger.jsonl", "calibration.json", "reads")
_SECONDS_BETWEEN_CHECKPOINTS = 1.0


@dataclass(frozen=True)
class Task:
    """What the user asked `fit` for, once checked."""

    model: BoltzmannMachine
    rows: Rows
    validation: Rows | None
    settings: Settings
    seed: Seed


class Session:
    """Holds the run's sampler, seed and recipe, and keeps its checkpoint if it has a folder.

    Args:
        stored: The description of the run to resume, if there is one.
    """

    def __init__(self, task: Task, source: Source, folder: Path | None, stored: dict[str, Any] | None) -> None:
        self.source, self.folder, self.is_resumed = source, folder, stored is not None
        self.seed = stored["seed"] if stored else int(random_generator(task.seed).integers(2**63))
        self.recipe = _recipe(task, source, stored or {})
        self._run = {"seed": self.seed, "sampler": source.name, "fallback": source.fallback}
        self._run |= {"recipe": asdict(self.recipe), "identity": folder and _identity(task, source)}
        self._due, self._spent = 0.0, 0.0

    def stored_state(self, plan: Plan, fresh: State) -> State:
        assert self.folder is not None
        return checkpoint.read_state(self.folder / CHECKPOINT, plan, fresh)

    def save_if_due(self, state: State) -> None:
        """Whenever a batch is ordered or billed, and otherwise as often as costs a twentieth of the time."""
        if self.folder is not None and (self._spent_now != self._spent or time.monotonic() >= self._due):
            self.save(state)

    def save(self, state: State) -> None:
        began = time.monotonic()
        if self.folder is not None:
            checkpoint.write_checkpoint(self.folder / CHECKPOINT, self._run, state)
        self._spent = self._spent_now
        self._due = began + max(_SECONDS_BETWEEN_CHECKPOINTS, 20 * (time.monotonic() - began))

    @property
    def _spent_now(self) -> float:
        return self.source.spending.spent if self.source.spending else 0.0


@contextmanager
def open_session(
    task: Task,
    sampler: Any,
    budget: float | None,
    options: Any,
    folder: PathLike | None,
    *,
    resume: bool,
    overwrite: bool,
) -> Iterator[Session]:
    """Meanwhile hold the folder's lock, and keep a QPU's ledger and reads there."""
    if folder is None and (resume or overwrite):
        raise InputError("resume and overwrite need the run's folder; pass folder=...")
    with ExitStack() as stack:
        path = None if folder is None else stack.enter_context(locked(folder, CHECKPOINT, MODEL, *_VIEWS, *_PAID))
        stored = _stored_run(path, resume=resume, overwrite=overwrite) if path else None
        source = _choose_source(sampler, budget, options, task.model, stored, path)
        if path and stored:
            check_same_run(path, stored["identity"], _identity(task, source))
        if source.meter:
            source = replace(source, spending=stack.enter_context(source.meter.recording(path)))
        session = Session(task, source, path, stored)
        if path and overwrite:
            for name in _VIEWS:
                (path / name).unlink(missing_ok=True)
        yield session


def _stored_run(folder: Path, *, resume: bool, overwrite: bool) -> dict[str, Any] | None:
    """The description of the run to resume, if there is one. Refuses to replace a run unasked."""
    if resume and overwrite:
        raise InputError("Choose resume or overwrite, not both.")
    if resume and (folder / CHECKPOINT).exists():
        return checkpoint.read_run(folder / CHECKPOINT)
    held = [name for name in (CHECKPOINT, MODEL, *_VIEWS, *_PAID) if (folder / name).exists()]
    if overwrite and set(held) & set(_PAID):
        raise InputError(f"{folder} holds paid QPU reads, which are never overwritten. Choose another folder.")
    if resume and MODEL in held:
        raise InputError(f"{folder} holds a model but no checkpoint to resume. Use --overwrite, or another folder.")
    if held and not resume and not overwrite:
        raise InputError(
            f"{folder} already holds a run. Go on with --resume (resume=True), replace it with --overwrite "
            "(overwrite=True), or choose another folder."
        )
    return None


def _choose_source(
    sampler: Any,
    budget: float | None,
    options: Any,
    model: BoltzmannMachine,
    stored: dict[str, Any] | None,
    folder: Path | None,
) -> Source:
    """A run never changes its sampler or its solver, whatever has become of the QPUs since it began."""
    if stored and isinstance(sampler, str) and sampler == "auto":
        options = None if stored["fallback"] else options
        name = "neal" if stored["fallback"] else "qpu"
        kept = choose_sampler(name, budget=budget, options=options, model=model, folder=folder)
        return replace(kept, fallback=stored["fallback"])
    return choose_sampler(sampler, budget=budget, options=options, model=model, folder=folder)


def _recipe(task: Task, source: Source, stored: dict[str, Any]) -> Recipe:
    """A resumed run keeps its recipe, whatever has become of the budget or of the defaults."""
    if "recipe" in stored:
        return stored["recipe"]
    steps, submissions = stored.get("outline", (task.settings.steps, None))
    return choose_recipe(
        task.model, task.rows, task.validation, source, replace(task.settings, steps=steps), submissions
    )


def _identity(task: Task, source: Source) -> dict[str, Any]:
    """What must be the same for a run to be resumed."""
    model, rows, validation = task.model, task.rows, task.validation
    topology = model.graph.topology
    return asdict(task.settings) | {
        "seed": int(task.seed) if isinstance(task.seed, int | np.integer) else None,
        "sampler": source.name,
        "sampler_options": repr(sorted(source.settings.items())),
        "hidden": len(model.hidden),
        "targets": labels_to_json(model.targets) or None,
        "data_digest": checkpoint.digest(rows.values, rows.weights, labels_to_json(model.coding)),
        "validation data_digest": validation and checkpoint.digest(validation.values, validation.weights),
        "model_digest": checkpoint.digest(
            labels_to_json(model.labels), topology.first, topology.second, model.parameters
        ),
    }
