"""Wall-clock timing."""

import time
from collections.abc import Callable
from typing import Any

Row = dict[str, str]


def timed(action: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    began = time.perf_counter()
    return action(*arguments, **options), time.perf_counter() - began


def best_seconds(action: Callable[..., Any], *arguments: Any, repeats: int = 3, **options: Any) -> float:
    """The quickest of some calls, the first of which warms up."""
    return min(timed(action, *arguments, **options)[1] for _ in range(repeats))


def duration(seconds: float) -> str:
    return (
        f"{1000 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s" if seconds < 999 else f"{seconds:.0f} s"
    )
