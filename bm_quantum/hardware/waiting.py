"""Wait for a job: never in silence, never for ever, and without flooding the service."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import dimod

from bm_quantum.hardware import service

# All in seconds.
_FIRST_NOTICE, _BETWEEN_NOTICES = 10.0, 60.0
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
# A pause can make an answer late by this share of the time that it took anyway.
_SHARE_OF_THE_WAIT = 0.5
_GLANCE = 0.002
_WAIT_FOR_AN_ID = 5.0

logger = logging.getLogger("bm_quantum")


class Overdue(Exception):
    """The job gave no answer in time."""


class Waiter:
    """Waits for one sampler's jobs, for `timeout` seconds each."""

    def __init__(self, qpu: Any, timeout: float) -> None:
        self.timeout = timeout
        self.client = service.client_of(qpu)
        self._polling: Any = getattr(getattr(self.client, "config", None), "polling_schedule", None)
        self._own_pause = getattr(self._polling, "pause", None)

    def resolve(
        self, sampleset: dimod.SampleSet, note_id: Callable[[str], None], *, only_accepted: bool = False
    ) -> dimod.SampleSet:
        """Wait for a job's answer, or with `only_accepted` for the service to take it. Its id is passed on at once."""
        problem_id = None
        try:
            for waited in self._ticks(lambda: problem_id):
                has_ended = sampleset.done()
                if problem_id is None and (problem_id := _id_within(sampleset, 0)):
                    note_id(problem_id)
                if has_ended:
                    break
                if only_accepted and (problem_id or _has_no_ids(sampleset)):
                    return sampleset
                self._pace_ocean(waited)
                time.sleep(_GLANCE)
        except KeyboardInterrupt:
            # The job may be on its way, and only its id can call it back.
            if problem_id is None and (problem_id := _id_within(sampleset, _WAIT_FOR_AN_ID)):
                note_id(problem_id)
            raise
        sampleset.resolve()
        if problem_id is None and "problem_id" in sampleset.info:
            note_id(str(sampleset.info["problem_id"]))
        return sampleset

    def retrieve(self, problem_id: str) -> dimod.SampleSet:
        """Wait for a job that is known only by its id."""
        ticks = self._ticks(lambda: problem_id)
        while (sampleset := service.fetch(self.client, problem_id)) is None:
            waited = next(ticks)
            time.sleep(min(_pause(waited), self.timeout - waited))
        return sampleset

    def _ticks(self, problem_id: Callable[[], str | None]) -> Iterator[float]:
        """Yield the time waited so far, with a notice now and then, until it is too long."""
        began, next_notice = time.monotonic(), min(_FIRST_NOTICE, self.timeout / 2)
        while (waited := time.monotonic() - began) < self.timeout:
            if waited >= next_notice:
                next_notice = waited + _BETWEEN_NOTICES
                job = f"problem {problem_id()}" if problem_id() else "the service to accept a job"
                logger.warning(
                    "Waiting for %s: %.0f s so far, of at most %g. Ctrl-C cancels it.", job, waited, self.timeout
                )
            yield waited
        raise Overdue

    def _pace_ocean(self, waited: float) -> None:
        """Ocean's threads poll again at once after a 5xx, unless they are given a pause."""
        if self._own_pause is not None:
            self._polling.pause = max(self._own_pause, _pause(waited))


def _pause(waited: float) -> float:
    return min(max(_SHARE_OF_THE_WAIT * waited, _SHORTEST_PAUSE), _LONGEST_PAUSE)


def _has_no_ids(sampleset: Any) -> bool:
    """Whether it comes from a sampler that names no jobs. One that has yet to name this job times out."""
    with suppress(TimeoutError):
        return not hasattr(sampleset, "wait_id") or sampleset.wait_id(timeout=0) is None
    return False


def _id_within(sampleset: Any, seconds: float) -> str | None:
    """Ocean's own wait never ends if the submission failed before it had an id."""
    with suppress(TimeoutError):
        if hasattr(sampleset, "wait_id") and (problem_id := sampleset.wait_id(timeout=seconds)) is not None:
            return str(problem_id)
    return None
