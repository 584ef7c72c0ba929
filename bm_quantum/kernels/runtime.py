"""How kernels are compiled, cached and spread over threads.

Kernels release the GIL and run on a plain thread pool. Numba's own `prange` is not used: its default
threading layers abort either when two threads call at once or after a fork.
"""

import functools
import hashlib
import logging
import math
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib import resources
from typing import Any, NoReturn

import numba
from numba.core import caching, cgutils, event
from numba.extending import intrinsic

from bm_quantum.errors import Error

# Work is counted in links visited for a block of 64 chains, each a nanosecond or two.
WORK_WORTH_A_THREAD = 200_000
WORK_BETWEEN_INTERRUPTS = 100_000_000

logger = logging.getLogger("bm_quantum")
_this_thread = threading.local()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the machine code on disk for later runs."""
    return _compiled(function)


def subroutine(function: Callable[..., Any]) -> Any:
    """As `kernel`, for a function that only kernels call. Its way in from Python would take as long to compile."""
    return _compiled(function, no_cpython_wrapper=True)


def _compiled(function: Callable[..., Any], **options: bool) -> Any:
    if numba.config.DISABLE_JIT:
        return _refuse_to_interpret
    options |= {"nogil": True, "no_cfunc_wrapper": True}
    compiled = numba.njit(error_model="numpy", fastmath={"contract"}, **options)(function)
    with suppress(RuntimeError):  # no folder is writable, so each run compiles
        compiled._cache = _KernelCache(function)
    return compiled


def _refuse_to_interpret(*_: Any, **__: Any) -> NoReturn:
    raise Error(
        "NUMBA_DISABLE_JIT is set, but bm_quantum's kernels use vector instructions and run only when compiled. "
        "Unset it, or set it to 0."
    )


class _KernelCache(caching.FunctionCache):
    """Numba's own cache watches only a kernel's file, though its machine code holds pieces of the others."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = (self._impl.locator.get_source_stamp(), _digest_of_kernels())
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, self._impl.filename_base, stamp)


@functools.cache
def _digest_of_kernels() -> str:
    digest = hashlib.sha256()
    for source in sorted(resources.files("bm_quantum.kernels").iterdir(), key=lambda source: source.name):
        if source.name.endswith(".py"):
            digest.update(source.read_bytes())
    return digest.hexdigest()


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a piece of a kernel into its callers."""
    return numba.njit(inline="always", error_model="numpy")(function)


@intrinsic
def borrowed(_: Any, arrays: Any) -> Any:
    """A tuple of a kernel's array arguments, without the reference counting that would halve a tight loop's speed."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        views = []
        for kind, value in zip(arrays, cgutils.unpack_tuple(builder, args[0]), strict=True):
            view = context.make_array(kind)(context, builder, value)
            view.meminfo = cgutils.get_null_value(view.meminfo.type)
            views.append(view._getvalue())
        return context.make_tuple(builder, arrays, views)

    return arrays(arrays), emit


def spread[Result](task: Callable[[int, int], Result], count: int, work_each: float) -> list[Result]:
    """Run `task(start, stop)` over ranges that cover `count` items, and return the results in order.

    The ranges depend on the number of threads, so an item's result must not. Control returns to Python
    a few times a second, which lets Ctrl-C through.
    """
    if count == 1 or count * work_each < WORK_WORTH_A_THREAD:
        return [task(0, count)]
    threads = min(count, _num_threads())
    rounds = math.ceil(count * work_each / (threads * WORK_BETWEEN_INTERRUPTS))
    size = math.ceil(count / (threads * rounds))
    ranges = [(start, min(start + size, count)) for start in range(0, count, size)]
    results = []
    for first in range(0, len(ranges), threads):
        others = [_pool(os.getpid()).submit(task, *span) for span in ranges[first + 1 : first + threads]]
        results.append(task(*ranges[first]))
        results.extend(other.result() for other in others)
    return results


@contextmanager
def one_thread() -> Iterator[None]:
    """Meanwhile, kernels called from this thread use no other."""
    was_alone = getattr(_this_thread, "is_alone", False)
    _this_thread.is_alone = True
    try:
        yield
    finally:
        _this_thread.is_alone = was_alone


def _num_threads() -> int:
    """Numba's setting. Asking for it would start Numba's own threads, which resets those of PyTorch and OpenMP."""
    if getattr(_this_thread, "is_alone", False):
        return 1
    try:
        numba.threading_layer()
    except ValueError:  # they have not been started, so `numba.set_num_threads` has not been called
        return int(numba.config.NUMBA_NUM_THREADS)
    return int(numba.get_num_threads())


@functools.cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, thread_name_prefix="bm_quantum")


class _CompilationNotice(event.Listener):
    announced = False

    def on_start(self, compilation: event.Event) -> None:
        if not self.announced and compilation.data["dispatcher"].py_func.__module__.startswith("bm_quantum"):
            self.announced = True
            logger.info("Compiling kernels for this CPU. Later runs reuse them.")

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
