"""How the columns of a user's table stand for a machine's visible units. docs/tables.md states the rules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np


class Column(NamedTuple):
    """How a visible unit appears in the user's tables: the column's name, and its words for 0 and 1."""

    name: Any
    off: Any
    on: Any


@dataclass(frozen=True)
class Variable:
    """One column, and the consecutive units that stand for it: one for each of its values but the reference.

    Attributes:
        name: The column's.
        values: In the user's own words, and in order. A bin is written as an interval, such as "(18, 30]".
        reference: The position of the value that has all the units off.
        is_category: Tables in memory hold its words. Otherwise it has two values, which they hold as 0 and 1.
        threshold: For a two-valued column, the number above which its cells were taken to be on.
        one_hot: The user's columns for its first values, if the table has a column for each value.
        is_ordered: Its values are numbers or bins, so neighbours are likely to be alike.
    """

    name: Any
    values: tuple[Any, ...] = (0, 1)
    reference: int = 0
    is_category: bool = False
    threshold: float | None = None
    one_hot: tuple[Any, ...] = ()
    is_ordered: bool = False

    @property
    def width(self) -> int:
        """The number of its units."""
        return len(self.values) - 1

    @property
    def unit_values(self) -> list[Any]:
        return [value for position, value in enumerate(self.values) if position != self.reference]

    @property
    def sources(self) -> tuple[Any, ...]:
        """The names of its columns in the user's table."""
        return self.one_hot or (self.name,)

    @property
    def classes(self) -> np.ndarray:
        """For each value, the position of its unit, where the reference comes after them all."""
        return np.insert(np.arange(self.width), self.reference, self.width)

    def label_of(self, value: Any) -> str:
        return f"{self.name}={value}"

    def to_units(self, positions: np.ndarray | int) -> np.ndarray:
        """Rows over its units, from the positions of values. A gap is −1 in both."""
        patterns = np.eye(self.width + 1, self.width, dtype=np.int8)[self.classes]
        return np.vstack([patterns, np.full(self.width, -1, np.int8)])[positions]

    def from_units(self, rows: np.ndarray) -> np.ndarray:
        """The reverse of `to_units`."""
        classes = np.where((rows > 0).any(axis=1), rows.argmax(axis=1), self.width)
        return np.where(rows[:, 0] < 0, -1, np.argsort(self.classes)[classes])


class Coding(tuple[Column, ...]):
    """A `Column` for each visible unit, with all else that is needed to read a later table in the same way.

    Attributes:
        variables: One for each column that the machine models.
        left_out: The names of the table's other columns.
        counts: The name of the one among those that said how often each row occurred.
    """

    variables: tuple[Variable, ...]
    left_out: tuple[Any, ...]
    counts: Any

    def __new__(cls, variables: Iterable[Variable], left_out: Iterable[Any] = (), counts: Any = None) -> Self:
        variables = tuple(variables)
        columns = (Column(own.name, own.values[own.reference], on) for own in variables for on in own.unit_values)
        coding = super().__new__(cls, columns)
        coding.variables, coding.left_out, coding.counts = variables, tuple(left_out), counts
        return coding

    @classmethod
    def of(cls, columns: Sequence[Column]) -> Coding:
        """Unless it is a `Coding` already, each column has two values."""
        if isinstance(columns, Coding):
            return columns
        return cls(Variable(name, (off, on)) for name, off, on in columns)

    @cached_property
    def bounds(self) -> np.ndarray:
        """Where each variable's units begin, and then the number of units."""
        return np.cumsum([0, *(variable.width for variable in self.variables)])

    @cached_property
    def spans(self) -> list[slice]:
        """Each variable's units."""
        return [slice(start, stop) for start, stop in pairwise(self.bounds.tolist())]

    @cached_property
    def has_categories(self) -> bool:
        return any(variable.is_category for variable in self.variables)

    def __reduce__(self) -> Any:
        return Coding, (self.variables, self.left_out, self.counts)

    def __deepcopy__(self, memo: Any) -> Coding:
        """It is kept in a DataFrame's `attrs`, which pandas copies deeply at every operation."""
        return self
