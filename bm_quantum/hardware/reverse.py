"""Reverse anneals, which start from the user's states. In a job, each copy of the model has one start."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bm_quantum.hardware.costs import split_into_jobs
from bm_quantum.hardware.layout import Layout
from bm_quantum.hardware.request import Request
from bm_quantum.hardware.station import Job

_OF_A_REVERSE_ANNEAL = ("anneal_schedule", "reinitialize_state")


@dataclass
class ReverseRequest(Request):
    """The starts share the reads evenly.

    Reads that remember their starts show no temperature, so the scale is that of the standard anneal.

    Attributes:
        starts: 0/1 rows.
        origins: For each of the rows last returned, the number of its start.
    """

    starts: np.ndarray = field(kw_only=True)
    origins: np.ndarray = field(init=False)
    _origins_of_jobs: list[np.ndarray] = field(default_factory=list, init=False)

    @property
    def calibrated_parameters(self) -> dict[str, Any]:
        return {name: value for name, value in self.parameters.items() if name not in _OF_A_REVERSE_ANNEAL}

    def send(self, rng: np.random.Generator) -> None:
        """Nothing goes ahead, since each job's starts follow from the jobs before it."""

    def rows(self, rng: np.random.Generator, *, exactly: bool) -> tuple[np.ndarray, int]:
        """Row k is from start k, counting round and round, unless some start has too few."""
        rows, is_intact = self._all_rows()
        origins = self._all_origins()
        # Each start gives its intact rows first.
        order = np.lexsort((rng.random(len(rows)), ~is_intact, origins))
        turns = np.arange(len(rows)) - np.searchsorted(origins[order], origins[order])
        chosen = order[np.argsort(turns, kind="stable")][: self.num_reads]
        self.origins = origins[chosen]
        return rows[chosen], int(np.count_nonzero(~is_intact[chosen]))

    def _run_for_reads(self, job: Job, rng: np.random.Generator) -> None:
        copies = job.layout.copies
        place_in_pass = len(self.batches) % self._jobs_of_a_pass(job.layout)
        origins = (place_in_pass * copies + np.arange(copies)) % len(self.starts)
        self.batches.append(self.station.run(job._replace(starts=self.starts[origins]), rng))
        self._origins_of_jobs.append(np.tile(origins, job.num_reads))

    def _jobs(self, layout: Layout) -> tuple[int, ...]:
        """Whole passes over the starts, with enough reads for the start that is shortest of them."""
        wanted = math.ceil(self.num_reads / len(self.starts))
        _, is_intact = self._all_rows()
        origins = self._all_origins()
        fewest, fewest_intact = (
            int(np.bincount(own, minlength=len(self.starts)).min()) for own in (origins, origins[is_intact])
        )
        missing = self._rows_to_buy(layout, wanted - fewest, wanted - fewest_intact)
        # One start's chains may keep breaking, and every further try costs a whole pass.
        if missing <= 0 or (fewest >= wanted and len(self.batches) > self._jobs_of_a_pass(layout)):
            return ()
        copies_of_a_start = max(1, layout.copies // len(self.starts))
        passes = split_into_jobs(layout, math.ceil(missing / copies_of_a_start), self.parameters)
        return tuple(reads for reads in passes for _ in range(self._jobs_of_a_pass(layout)))

    def _jobs_of_a_pass(self, layout: Layout) -> int:
        return math.ceil(len(self.starts) / layout.copies)

    def _all_origins(self) -> np.ndarray:
        return np.concatenate([np.zeros(0, np.intp), *self._origins_of_jobs])
