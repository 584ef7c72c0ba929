"""The account of QPU time. A job is written down before it is sent, and counts as spent until shown otherwise."""

import math
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bm_quantum.errors import BudgetError
from bm_quantum.storage import PathLike, append_to_journal, open_journal, read_journal

VERSION = 1
FILE_NAME = "ledger.jsonl"
# A "lost" job may have run, so it stays counted in full.
_FREE_STATUSES = ("refused", "failed", "cancelled")


@dataclass
class Entry:
    """One job: "reserved", then "submitted" once it has an id, and at last "billed", "lost" or a free status."""

    job: str
    status: str
    seconds: float
    problem_id: str | None = None


@dataclass
class Tally:
    """The jobs of one piece of work, such as a run, and the folder that keeps them if there is one."""

    ledger: Ledger
    folder: Path | None
    jobs: list[str] = field(default_factory=list)

    @property
    def entries(self) -> list[Entry]:
        return [self.ledger.entries[job] for job in self.jobs]

    @property
    def spent(self) -> float:
        return _total(self.entries)


class _OpenTallies(threading.local):
    """Each thread has its own, so that runs that share a budget do not share their records."""

    def __init__(self) -> None:
        self.stack: list[Tally] = []


class Ledger:
    """Every job that counts against one budget."""

    def __init__(self, budget: float) -> None:
        self.budget = budget
        self.entries: dict[str, Entry] = {}
        self._open = _OpenTallies()

    @property
    def spent(self) -> float:
        return _total(list(self.entries.values()))

    @property
    def remaining(self) -> float:
        return max(0.0, self.budget - self.spent)

    @property
    def folder(self) -> Path | None:
        """Where this thread's jobs are being kept."""
        return next((tally.folder for tally in reversed(self._open.stack) if tally.folder), None)

    @contextmanager
    def tally(self, folder: Path | None = None) -> Iterator[Tally]:
        """Meanwhile note this thread's jobs. A folder's earlier ones count too, and new ones are written there."""
        tally = Tally(self, folder)
        if folder is not None:
            open_journal(folder / FILE_NAME, "ledger", VERSION, {})
            stored = read_ledger(folder / FILE_NAME)
            self.entries |= stored
            tally.jobs += stored
        self._open.stack.append(tally)
        try:
            yield tally
        finally:
            self._open.stack.pop()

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
        for tally in self._open.stack:
            tally.jobs.append(job)
        return job

    def note_submitted(self, job: str, problem_id: str) -> None:
        self._write(Entry(job, "submitted", self.entries[job].seconds, problem_id))

    def note_billed(self, job: str, seconds: float) -> None:
        self._write(Entry(job, "billed", seconds, self.entries[job].problem_id))

    def note_unanswered(self, job: str, status: str) -> None:
        """Settle a job that will never give reads."""
        entry = self.entries[job]
        self._write(Entry(job, status, 0.0 if status in _FREE_STATUSES else entry.seconds, entry.problem_id))

    def _write(self, entry: Entry) -> None:
        if folder := self.folder:
            append_to_journal(folder / FILE_NAME, vars(entry))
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
    return _total(read_ledger(path).values()) if path.exists() else 0.0


def _total(entries: Iterable[Entry]) -> float:
    return math.fsum(entry.seconds for entry in entries)
