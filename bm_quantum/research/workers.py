"""Spread trials over local processes or a Dask cluster. A worker only computes; it writes nothing."""

import os
import threading
import time
from collections import deque
from collections.abc import Generator
from concurrent import futures
from contextlib import closing
from typing import Any

import loky

from bm_quantum.errors import InputError, missing_extra
from bm_quantum.research.design import Trial
from bm_quantum.research.trial import failure, run_trial

_SECONDS_TO_CONNECT = 10


def run_trials(trials: list[Trial], workers: int | None, scheduler: str | None) -> Generator[dict[str, Any]]:
    """Yield each trial's row as it finishes."""
    if not trials:
        return
    with closing(_Cluster(scheduler) if scheduler else _Processes(workers or loky.cpu_count())) as pool:
        waiting, running = deque(trials), dict[futures.Future[Any], Trial]()
        while waiting or running:
            # No trial waits on a worker, where it could be lost with another.
            while waiting and len(running) < pool.size:
                trial = waiting.popleft()
                running[pool.submit(trial)] = trial
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                trial, error = running.pop(future), future.exception()
                yield (failure(trial, f"The worker was lost ({type(error).__name__}).") if error else future.result())


class _Processes:
    """A pool for each process, because losing one process breaks its whole pool.

    loky, unlike multiprocessing, does not run the user's script again in each worker.
    """

    def __init__(self, size: int) -> None:
        self.size, self._pools = size, dict[Any, Any]()

    def submit(self, trial: Trial) -> Any:
        last = next((future for future in self._pools if future.done()), None)
        pool = self._pools.pop(last, None)
        if last is None or last.exception():
            pool = loky.ProcessPoolExecutor(1, initializer=_end_with, initargs=(os.getpid(),))
        self._pools[future := pool.submit(run_trial, trial)] = pool
        return future

    def close(self) -> None:
        for future, pool in self._pools.items():
            pool.shutdown(kill_workers=not future.done())


class _Cluster:
    def __init__(self, scheduler: str) -> None:
        try:
            import distributed
        except ImportError:
            raise missing_extra("dask", "A Dask scheduler") from None
        try:
            self._client = distributed.Client(scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {scheduler}; check its address.") from error
        self._executor = self._client.get_executor(pure=False)

    @property
    def size(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def submit(self, trial: Trial) -> Any:
        return self._executor.submit(run_trial, trial)

    def close(self) -> None:
        self._client.close()


def _end_with(parent: int) -> None:
    """Let no worker outlive an experiment that was killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
