"""Numbers as categories. A bin's name is its interval, as pandas writes one, so the name alone says what it holds."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from bm_quantum.data.cells import meaning, spelling

_INTERVAL = re.compile(r"([(\[])([^,]+), ([^,]+)([)\]])")
# An edge is rounded to this many digits of the column's spread, so that a bin's name is short.
_DIGITS_OF_AN_EDGE = 3


def even_edges(numbers: np.ndarray, counts: np.ndarray, num_bins: int) -> list[float]:
    """Between at most `num_bins` bins that hold about equal `counts` of the `numbers`, which are not all equal."""
    shares = np.linspace(0, 1, num_bins + 1)[1:-1]
    edges = np.quantile(numbers, shares, weights=counts, method="inverted_cdf")
    # Where the highest number is common, it gets a bin of its own.
    edges = np.unique(edges.clip(max=numbers[numbers < numbers.max()].max()))
    least_width = np.diff([numbers.min(), *edges, numbers.max()])
    decimals = _DIGITS_OF_AN_EDGE - 1 - math.floor(math.log10(least_width[least_width > 0].min()))
    # Rounding up keeps each edge's own number in the bin below.
    rounded = [round(edge, max(0, decimals)) for edge in edges.tolist()]
    step = 10.0 ** -max(0, decimals)
    return [round(own + step * (own < edge), max(0, decimals)) for own, edge in zip(rounded, edges, strict=True)]


def names_of_bins(edges: Sequence[float]) -> tuple[str, ...]:
    """The outer two have no end, so every later number has a bin."""
    ends = ["-inf", *map(spelling, edges), "inf"]
    return tuple(f"({low}, {high}{')' if high == 'inf' else ']'}" for low, high in pairwise(ends))


def are_bins(values: Sequence[Any]) -> bool:
    return all(ends_of(value) for value in values)


def find_bins(names: Sequence[str], numbers: np.ndarray) -> np.ndarray:
    """The position of the bin that holds each number, or −1."""
    positions = np.full(len(numbers), -1)
    for position, name in enumerate(names):
        low, high = ends_of(name)
        is_above = numbers >= low if name.startswith("[") else numbers > low
        is_below = numbers <= high if name.endswith("]") else numbers < high
        positions[is_above & is_below] = position
    return positions


def ends_of(name: Any) -> tuple[float, ...]:
    """The two ends of an interval, or nothing if this is not one."""
    match = _INTERVAL.fullmatch(name) if isinstance(name, str) else None
    ends = [meaning(end) for end in match.group(2, 3)] if match else []
    numbers = tuple(end for end in ends if isinstance(end, float))
    return numbers if len(numbers) == 2 else ()
