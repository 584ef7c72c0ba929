"""Wall-clock timing, and figures over seeds."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Row = dict[str, str]
SEEDS = (0, 1, 2)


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


def with_spread(values: Sequence[float], show: Callable[[float], str] | str) -> str:
    """The median over seeds, with the least and the most. `show` may be a format such as "{:.1f}"."""
    show = show.format if isinstance(show, str) else show
    least, median, most = (show(value) for value in np.quantile(values, [0, 0.5, 1], method="nearest"))
    return median if least == most else f"{median} ({least} to {most})"
