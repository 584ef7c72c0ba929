"""Run the trials that use a QPU: one at a time, in the coordinating process, against one budget.

So no token reaches a worker, and what each trial may spend does not depend on how the others are spread.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bm_quantum.hardware.ledger import spent_in
from bm_quantum.research.design import Trial
from bm_quantum.research.trial import failure, run_trial

FOLDER_NAME = "paid"


def run_metered(
    trials: list[Trial], due: list[Trial], budget: float, out: Path, *, retry: bool
) -> Iterator[dict[str, Any]]:
    """Yield a row for each of the metered `trials` that is `due`."""
    folders = {trial.number: out / FOLDER_NAME / f"{trial.number:06}" for trial in trials}
    for trial in due:
        if _account(trial) != ("qpu", False):
            shutil.rmtree(folders[trial.number], ignore_errors=True)  # a simulation costs nothing to redo
    spent = {number: spent_in(folder) for number, folder in folders.items()}
    for trial in due:
        account = [other.number for other in trials if _account(other) == _account(trial)]
        left = max(0.0, budget - sum(spent[number] for number in account if number != trial.number))
        # Training plans to use what it is given, so each such trial gets the same.
        share = trial.settings.get(
            "qpu_seconds", left if trial.problem.train is None else min(left, budget / len(account))
        )
        if spent[trial.number] and not retry:
            kept = f"{FOLDER_NAME}/{folders[trial.number].name}"
            row = failure(trial, f"Interrupted after it was paid for. Its reads are in {kept}; --retry pays again.")
        elif share > left:
            row = failure(trial, f"It needs {share:g} s of QPU time, and {left:.3f} s of the budget is left.")
        else:
            row = run_trial(trial, share, folders[trial.number])
        spent[trial.number] = spent_in(folders[trial.number])
        yield row | {"qpu_seconds_matched" if trial.contender.is_twin else "qpu_seconds_spent": spent[trial.number]}


def _account(trial: Trial) -> tuple[str, bool]:
    """Simulated and matched seconds have accounts of their own, so they never take from real ones."""
    return trial.contender.name, trial.contender.is_twin
