"""What the user says of a table's columns: which to keep, and how to read those that are ambiguous."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

from bm_quantum.errors import InputError
from bm_quantum.limits import MAX_CATEGORIES, check_count

Bins = int | list[float]


@dataclass(frozen=True)
class Rules:
    """The options of `read_data`, once checked. A rule under the key None is for every column that needs one."""

    columns: list[Any] | None = None
    drop: list[Any] = field(default_factory=list)
    weights: Any = None
    categories: list[Any] = field(default_factory=list)
    bins: dict[Any, Bins] = field(default_factory=dict)
    thresholds: dict[Any, float] = field(default_factory=dict)
    one_hot: list[tuple[Any, list[Any]]] = field(default_factory=list)

    @classmethod
    def checked(
        cls,
        columns: Any = None,
        drop: Any = None,
        weights: Any = None,
        categories: Any = None,
        bins: Any = None,
        threshold: Any = None,
        one_hot: Any = None,
    ) -> Rules:
        if not isinstance(weights, str | Integral | None):
            raise InputError("weights must name a column of counts. For an array of them, use fit(row_weights=...).")
        groups = one_hot.items() if isinstance(one_hot, Mapping) else ((None, group) for group in one_hot or ())
        rules = cls(
            columns=None if columns is None else _names(columns),
            drop=_names(drop),
            weights=weights,
            categories=_names(categories),
            bins={name: _bins(wanted) for name, wanted in _by_column(bins).items()},
            thresholds={name: _threshold(number) for name, number in _by_column(threshold).items()},
            one_hot=[(name, _one_hot_group(group)) for name, group in groups],
        )
        if None in rules.bins and None in rules.thresholds:
            raise InputError(
                "bins and threshold cannot both be for every column; name the columns of one, as in age=4."
            )
        return rules


def _names(names: Any) -> list[Any]:
    if names is None:
        return []
    return [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)


def _by_column(rule: Any) -> Mapping[Any, Any]:
    if rule is None:
        return {}
    return rule if isinstance(rule, Mapping) else {None: rule}


def _bins(wanted: Any) -> Bins:
    if not isinstance(wanted, Sequence | np.ndarray) or isinstance(wanted, str):
        return check_count("bins", wanted, least=2, most=MAX_CATEGORIES)
    are_numbers = all(isinstance(edge, Real) and math.isfinite(edge) for edge in wanted)
    if not (are_numbers and 0 < len(wanted) < MAX_CATEGORIES and (np.diff(wanted) > 0).all()):
        raise InputError(f"The edges between bins must be finite numbers that rise, not {wanted!r}.")
    return [float(edge) for edge in wanted]


def _threshold(number: Any) -> float:
    if not (isinstance(number, Real) and math.isfinite(number)):
        raise InputError(f"threshold must be a finite number, not {number!r}.")
    return float(number)


def _one_hot_group(group: Any) -> list[Any]:
    if isinstance(group, str) or not isinstance(group, Iterable):
        raise InputError(f"one_hot must be a list of groups of columns, such as [['a', 'b', 'c']], not {group!r}.")
    return list(group)
