"""Notices that a long call is still at work. They go to the logger "bm_quantum", and commands print them."""

import logging
import time

SECONDS_BETWEEN_NOTICES = 3.0

logger = logging.getLogger("bm_quantum")


class Progress:
    """Silent for the first seconds of a task, and then brief. The clock never affects a result."""

    def __init__(self, task: str) -> None:
        self._task = task
        self._began = self._last_notice = time.monotonic()

    def report(self, state: str) -> None:
        now = time.monotonic()
        if now - self._last_notice >= SECONDS_BETWEEN_NOTICES:
            self._last_notice = now
            logger.info("%s, %.0f s: %s.", self._task, now - self._began, state)
