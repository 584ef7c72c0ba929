"""The account of QPU time. A job is written down before it is sent, and counts as spent until shown otherwise."""

import math
import uuid
from dataclasses import dataclass
from pathlib import Path

from bm_quantum.errors import BudgetError
from bm_quantum.storage import PathLike, append_to_journal, open_journal, read_journal

VERSION = 1
FILE_NAME = "ledger.jsonl"


@dataclass
class Entry:
    """One job: "reserved", then "submitted" once it has an id, and at last "billed" or "refused"."""

    job: str
    status: str
    seconds: float
    problem_id: str | None = None


class Ledger:
    def __init__(self, budget: float) -> None:
        self.budget = budget
        self.entries: dict[str, Entry] = {}
        self._path: Path | None = None

    @property
    def spent(self) -> float:
        return math.fsum(entry.seconds for entry in list(self.entries.values()))

    @property
    def remaining(self) -> float:
        return max(0.0, self.budget - self.spent)

    def require(self, seconds: float) -> None:
        if not seconds <= self.remaining:
            raise BudgetError(
                f"This needs {seconds:.3f} s of QPU time, and {self.remaining:.3f} s of the {self.budget:g} s "
                "budget is left. It was not submitted; ask for fewer reads, or raise the budget."
            )

    def reserve(self, seconds: float) -> str:
        self.require(seconds)
        job = f"{len(self.entries):06}-{uuid.uuid4().hex[:8]}"
        self._write(Entry(job, "reserved", seconds))
        return job

    def note_submitted(self, job: str, problem_id: str) -> None:
        self._write(Entry(job, "submitted", self.entries[job].seconds, problem_id))

    def note_billed(self, job: str, seconds: float) -> None:
        self._write(Entry(job, "billed", seconds, self.entries[job].problem_id))

    def note_refused(self, job: str) -> None:
        self._write(Entry(job, "refused", 0.0, self.entries[job].problem_id))

    def open(self, folder: Path) -> None:
        """Count what the folder's ledger holds, and from now on write there."""
        open_journal(path := folder / FILE_NAME, "ledger", VERSION, {})
        self.entries |= read_ledger(path)
        self._path = path

    def close(self) -> None:
        self._path = None

    def _write(self, entry: Entry) -> None:
        if self._path is not None:
            append_to_journal(self._path, vars(entry))
        self.entries[entry.job] = entry


def read_ledger(path: PathLike) -> dict[str, Entry]:
    """Each job's latest entry."""
    with read_journal(path, "ledger", VERSION) as (_, lines):
        entries = [Entry(**line) for line in lines]
        if not all(0 <= entry.seconds < math.inf and entry.job.replace("-", "").isalnum() for entry in entries):
            raise ValueError("an entry is not a job with its seconds")
        return {entry.job: entry for entry in entries}


def spent_in(folder: Path) -> float:
    path = folder / FILE_NAME
    return math.fsum(entry.seconds for entry in read_ledger(path).values()) if path.exists() else 0.0
