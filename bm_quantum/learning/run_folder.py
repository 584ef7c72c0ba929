"""A training run's folder: what it holds, when it may be written, and how often."""

import time
from pathlib import Path
from typing import Any

from bm_quantum.errors import InputError
from bm_quantum.learning import checkpoint
from bm_quantum.learning.state import State

CHECKPOINT, MODEL, HISTORY, REPORT = "checkpoint.npz", "model.npz", "history.csv", "report.html"
_PAID = ("ledger.jsonl", "reads")
_SECONDS_BETWEEN_CHECKPOINTS = 1.0


def stored_run(folder: Path, *, resume: bool, overwrite: bool) -> dict[str, Any] | None:
    """The description of the run to resume, if there is one. Refuses to replace a run unasked."""
    if resume and overwrite:
        raise InputError("Choose resume or overwrite, not both.")
    if resume and (folder / CHECKPOINT).exists():
        return checkpoint.read_run(folder / CHECKPOINT)
    held = [name for name in (CHECKPOINT, MODEL, HISTORY, REPORT, *_PAID) if (folder / name).exists()]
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


class Checkpointer:
    """Saves the state after each paid batch, and otherwise as often as costs a twentieth of the time."""

    def __init__(self, folder: Path, run: dict[str, Any], *, is_paid: bool) -> None:
        self._path, self._run, self._is_paid = folder / CHECKPOINT, run, is_paid
        self._due, self._submissions = 0.0, 0

    def save_if_due(self, state: State) -> None:
        if time.monotonic() >= self._due or (self._is_paid and state.submissions > self._submissions):
            self.save(state)

    def save(self, state: State) -> None:
        began = time.monotonic()
        checkpoint.write_checkpoint(self._path, self._run, state)
        self._submissions = state.submissions
        self._due = began + max(_SECONDS_BETWEEN_CHECKPOINTS, 20 * (time.monotonic() - began))
