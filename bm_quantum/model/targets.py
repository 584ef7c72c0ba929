"""The visible units that a machine is to predict, and the questions that they pose."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

UNKNOWN = -1


class Question(NamedTuple):
    """Which one of some `units` is on, if any. The answers are called classes, and class k has unit k on.

    Attributes:
        is_one_variable: The units are a column's, so there is a last class with all of them off.
    """

    units: np.ndarray
    is_one_variable: bool = False

    @property
    def has_reference(self) -> bool:
        return self.is_one_variable or len(self.units) == 1

    @property
    def patterns(self) -> np.ndarray:
        """The units' values, with a row for each class."""
        return np.eye(len(self.units) + self.has_reference, len(self.units), dtype=np.int8)

    def answers(self, values: np.ndarray) -> np.ndarray:
        """The class of each row of the units' `values`, or `UNKNOWN` where gaps hide it."""
        is_on = values > 0
        is_reference = self.has_reference & (values == 0).all(axis=1)
        return np.select([is_on.sum(axis=1) == 1, is_reference], [is_on.argmax(axis=1), len(self.units)], UNKNOWN)


@dataclass(frozen=True)
class Targets:
    """Units are given by their positions in the graph.

    Attributes:
        units: The visible units to predict.
        are_exclusive: Just one of them is on in any row. Otherwise each variable is a question of its own.
        copies: For a target that has several qubits, the hidden units that share its value in training.
        variables: The number of each unit's variable.
    """

    units: tuple[int, ...] = ()
    are_exclusive: bool = False
    copies: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    variables: tuple[int, ...] = ()

    @cached_property
    def questions(self) -> list[Question]:
        units, variables = np.array(self.units), np.array(self.variables)
        if self.are_exclusive:
            return [Question(units)]
        return [Question(units[variables == own], is_one_variable=True) for own in dict.fromkeys(self.variables)]

    def voters(self, unit: int) -> list[int]:
        """The unit and its copies."""
        return [unit, *self.copies.get(unit, ())]

    def copy_values(self, values: np.ndarray) -> None:
        """Give each copy its original's value, in an array whose last axis covers all the units."""
        for unit, copies in self.copies.items():
            values[..., list(copies)] = values[..., [unit]]


def look_exclusive(values: np.ndarray) -> bool:
    """Whether these columns, which are negative at gaps, are a one-hot coding."""
    num_on, has_gap = (values > 0).sum(axis=1), (values < 0).any(axis=1)
    return values.shape[1] > 1 and bool(((num_on == 1) | (has_gap & (num_on == 0))).all())
