"""A request from its first job to its raw reads, with time for other work in between."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from bm_quantum.diagnostics.distances import quick_fit
from bm_quantum.errors import HardwareError
from bm_quantum.hardware.ledger import Tally
from bm_quantum.hardware.refinement import refined
from bm_quantum.hardware.request import Request
from bm_quantum.hardware.station import Station
from bm_quantum.hardware.submission import GraphChanged
from bm_quantum.kernels import bits
from bm_quantum.model.constraints import mended
from bm_quantum.samplers.samplesets import Draws

_MOST_GRAPH_CHANGES = 5

logger = logging.getLogger("bm_quantum")


class Order:
    """Nothing is billed or learnt from an answer until `wait`, so the moment at which it arrives changes nothing.

    Args:
        facts: The first entries of the reads' `info`.
        at_work: Holds the annealer's lock, and opens any folder of its own.

    Attributes:
        is_trusted: When it was sent, the device had shown that its reads depend on the problem.
    """

    def __init__(
        self,
        request: Request,
        refine_sweeps: int,
        facts: dict[str, Any],
        at_work: Callable[[], AbstractContextManager[None]],
        rng: np.random.Generator,
    ) -> None:
        self._request, self._refine_sweeps, self._facts = request, refine_sweeps, facts
        self._at_work, self._rng = at_work, rng
        self._is_exact_count = request.top_up
        self._tally = Tally(request.station.submitter.ledger, None)
        self._diagnostics: dict[str, Any] | None = None
        self.is_trusted = False

    @property
    def jobs(self) -> list[str]:
        """Their names in the ledger."""
        return list(self._tally.jobs)

    @property
    def seconds_at_stake(self) -> float:
        """What is set aside for jobs whose bills have not been seen."""
        return self._tally.spent if self._diagnostics is None else 0.0

    def send(self) -> None:
        """Calibrate if need be, and return once the service has accepted the jobs."""
        station = self._request.station
        with self._counting():
            try:
                despite_graph_changes(station, lambda: self._request.send(self._rng))
            except BaseException:
                self._request.abandon(waits=False)
                raise
        self.is_trusted = station.is_responsive

    def wait(self) -> None:
        """Until enough reads have come, with any jobs that are still needed for that."""
        if self._diagnostics is None:
            with self._counting():
                despite_graph_changes(self._request.station, lambda: self._request.fulfil(self._rng))
                self._diagnostics = self._request.diagnostics(self._rng)

    def raw(self) -> Draws:
        """The reads as the device gave them, with impossible ones mended."""
        self.wait()
        assert self._diagnostics is not None
        network, seconds = self._request.network, self._tally.spent
        rows, num_mended = self._request.rows(self._rng, exactly=self._is_exact_count)
        states = bits.pack(mended(network, rows, self._rng))
        info = {
            **self._facts,
            **self._diagnostics,
            "mended_reads": num_mended,
            "fit": quick_fit(network, states, len(rows), self._rng),
            "problem_ids": [job.problem_id for job in self._tally.entries if job.problem_id],
            "qpu_seconds": seconds,
            "timing": {"qpu_access_time": seconds * 1e6},
        }
        return Draws(states, len(rows), info)

    def refined(self, raw: Draws) -> Draws:
        return refined(self._request.network, raw, self._request.heat, self._refine_sweeps, self._rng)

    def abandon(self, *, waits: bool) -> None:
        """Cancel the jobs in the queue. The others' reads are kept if they have come, or if it `waits`."""
        with self._counting():
            self._request.abandon(waits=waits)

    @contextmanager
    def _counting(self) -> Iterator[None]:
        with self._at_work(), self._tally.ledger.tally() as tally:
            try:
                yield
            finally:
                self._tally.jobs += tally.jobs


def despite_graph_changes[Result](station: Station, action: Callable[[], Result]) -> Result:
    """Do it again whenever the working graph turns out to have changed."""
    name = station.submitter.device.name
    for _ in range(_MOST_GRAPH_CHANGES):
        try:
            return action()
        except GraphChanged:
            logger.warning("The working graph of %s changed; laying out and calibrating again.", name)
    raise HardwareError(f"The working graph of {name} keeps changing; try again later.")
