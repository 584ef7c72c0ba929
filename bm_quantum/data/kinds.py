"""Tell from its cells what kind of column this is. Where that is ambiguous, the user is asked."""

import math
import re
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np

from bm_quantum.data import bins
from bm_quantum.data.cells import USUAL_VALUES, Meaning, meaning, needs_own_letters, spelling
from bm_quantum.data.table import Table
from bm_quantum.errors import InputError
from bm_quantum.limits import MAX_CATEGORIES, check_limit
from bm_quantum.model.coding import Variable

# A scale from 0 to 10, or the months; and the states of a country. More are seldom meant as categories.
_MOST_NUMBERS, _MOST_WORDS = 12, 64
# Values that occur only once are this share of a category's rows at most.
_MOST_LONE_VALUES = 0.25
# Where two values fill this share of a column and nothing else recurs, the rest are slips.
_SHARE_OF_TWO_VALUES = 0.9
# Names may repeat now and then, and still be identifiers.
_SHARE_OF_DISTINCT_NAMES = 0.8
# With fewer rows, distinct whole numbers may run on by chance: in steps of one, or else in any way.
_ROWS_OF_A_COUNTER, _ROWS_OF_A_SERIAL_NUMBER = 4, 30
# Rising numbers that are farther apart may be a measurement by which the table was sorted.
_LONGEST_STEP_OF_A_SERIAL_NUMBER = 10
_NAME_OF_AN_IDENTIFIER = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid)|id[ _.-].*|row[ _.]?(names?|id|no|number)?|"
    r"index|case(id)?|pid|respondent|participant|serial)|.*[a-z](ID|Id)"
)
_NAME_OF_COUNTS = re.compile(r"(?i)n|counts?|freq|frequency|weights?|occurrences")
_WORDS_OF_A_TOTAL = {"total", "totals", "total:", "grand total", "sum", "mean"}
_FORMULA_ERRORS = {"#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}


class Kind(Enum):
    TWO_VALUED = auto()  # or meant to be, in which case coding names the stray value
    CATEGORY = auto()
    IDENTIFIER = auto()
    MANY_NUMBERS = auto()
    MANY_WORDS = auto()
    PERHAPS_COUNTS = auto()


class Profile:
    """One column's distinct values and how often each occurs.

    Args:
        counts: How often each row occurred, if the table says.
    """

    def __init__(self, table: Table, index: int, counts: np.ndarray | None = None) -> None:
        self._table, self._index, self._counts = table, index, counts
        self.name = table.names[index]
        self._codes, self._cells, self._is_declared = table.column(index)
        is_literal = needs_own_letters(self._cells)
        self._meanings = [meaning(cell, is_literal) for cell in self._cells]
        self.values = [value for value in dict.fromkeys(self._meanings) if value is not None]
        self.numbers = [value for value in self.values if isinstance(value, float)]

    @cached_property
    def _places(self) -> np.ndarray:
        """The position among `values` of each distinct cell, or one past them for a gap."""
        if len(self.values) == len(self._cells):
            return np.arange(len(self._cells))
        positions: dict[Meaning, int] = {value: position for position, value in enumerate(self.values)}
        return np.array([positions.get(value, len(self.values)) for value in self._meanings], np.intp)

    @cached_property
    def rows(self) -> np.ndarray:
        """The number of rows that hold each of `values`."""
        return self._tally(None)

    @cached_property
    def observations(self) -> np.ndarray:
        """As `rows`, with each one as often as it occurred."""
        return self._tally(self._counts)

    @cached_property
    def kind(self) -> Kind:
        if self._is_identifier():
            return Kind.IDENTIFIER
        if self._is_declared:
            return Kind.CATEGORY if len(self.values) > 1 else Kind.TWO_VALUED
        if len(self.values) <= 2:
            are_bins = len(self.values) == 2 and bins.are_bins(self._spelt_values())
            return Kind.CATEGORY if are_bins else Kind.TWO_VALUED
        has_whole_counts = self._counts is not None and (self._counts == self._counts.round()).all()
        recurs = (self.rows > 1) | (has_whole_counts & (self.observations > 1))
        if recurs.sum() < 3 and self._has_strays():
            return Kind.TWO_VALUED
        do_values_recur = recurs.sum() >= 3 and (~recurs).sum() <= _MOST_LONE_VALUES * self.observations.sum()
        are_numbers_few = len(self.numbers) <= _MOST_NUMBERS and all(number.is_integer() for number in self.numbers)
        is_numeric = 2 * len(self.numbers) > len(self.values)
        if is_numeric and not (do_values_recur and are_numbers_few):
            return Kind.MANY_NUMBERS
        if is_numeric and self._counts is None and _NAME_OF_COUNTS.fullmatch(str(self.name)):
            return Kind.PERHAPS_COUNTS
        return Kind.CATEGORY if do_values_recur and len(self.values) <= _MOST_WORDS else Kind.MANY_WORDS

    def as_category(self) -> Variable:
        """With its declared order, or else with numbers first and then words."""
        check_limit(f"values in column {self.name!r}", len(self.values), MAX_CATEGORIES)
        self._table.refuse_thousands(self._index)
        for value in filter(_FORMULA_ERRORS.__contains__, self.values):
            raise self._refuse(value, "is a formula's error", "Correct it, or clear it to mark a gap")
        order = list(range(len(self.values)))
        spelt = self._spelt_values()
        if bins.are_bins(spelt):
            order.sort(key=lambda place: bins.ends_of(spelt[place]))
        elif not self._is_declared:
            order.sort(key=lambda place: (isinstance(self.values[place], str), self.values[place]))
        return category(self.name, [spelt[place] for place in order], self.observations[order])

    def in_bins(self, wanted: int | list[float]) -> Variable:
        """With that many bins of about equal counts, or with those edges."""
        self._table.refuse_thousands(self._index)
        for value in self.values:
            if not isinstance(value, float) or not math.isfinite(value):
                raise self._refuse(value, "is not a finite number", "Correct it, or leave it empty")
        numbers = np.array(self.numbers)
        names = bins.names_of_bins(
            bins.even_edges(numbers, self.observations, wanted) if isinstance(wanted, int) else wanted
        )
        return category(self.name, names, np.bincount(bins.find_bins(names, numbers), self.observations, len(names)))

    def refuse_a_total(self) -> None:
        """A closing row of totals would pass for one more row, and with counts for as many as all the rest."""
        for value in filter(_WORDS_OF_A_TOTAL.__contains__, self.values):
            if self.rows[self.values.index(value)] == 1 and self._table.is_blank()[self._first_row(value) + 1 :].all():
                raise self._refuse(value, "begins a row of totals", "Delete that row")

    def _first_row(self, value: Meaning) -> int:
        return int(np.argmax(self._codes == self._meanings.index(value)))

    def _refuse(self, value: Meaning, problem: str, remedy: str) -> InputError:
        cell = spelling(self._cells[self._meanings.index(value)])
        return self._table.refuse(self._index, self._first_row(value), f"{cell!r} {problem}", remedy)

    def _spelt_values(self) -> list[Any]:
        first_cells = dict(zip(self._meanings[::-1], self._cells[::-1], strict=True))
        return [spelling(first_cells[value]) for value in self.values]

    def _tally(self, weights: np.ndarray | None) -> np.ndarray:
        of_cells = np.bincount(self._codes + 1, weights, len(self._cells) + 1)[1:]
        return np.bincount(self._places, of_cells, len(self.values) + 1)[:-1]

    def _has_strays(self) -> bool:
        """Whether a column in which no third value recurs was meant to have two."""
        is_usual = [value in USUAL_VALUES for value in self.values]
        has_one_stray = len(self.values) == 3 and (self.rows.max() > 1 or sum(is_usual) >= 2)
        return has_one_stray or np.sort(self.rows)[-2:].sum() >= _SHARE_OF_TWO_VALUES * self.rows.sum()

    def _is_identifier(self) -> bool:
        num_values = len(self.values)
        # Two values are identifiers only in a table of two rows, and counting the rows of every column takes time.
        if len(self._table.names) == 1 or self._is_declared or num_values < min(3, self._table.num_rows):
            return False
        num_rows = int(self.rows.sum())
        if num_rows < self._table.num_rows:
            num_rows = self._table.num_rows - int(self._table.is_blank().sum())
        are_whole = all(number.is_integer() for number in self.numbers)
        if self._table.has_header and _NAME_OF_AN_IDENTIFIER.fullmatch(str(self.name)) and are_whole:
            return num_values == num_rows > 1 or num_values > _MOST_NUMBERS
        if num_values < max(3, _SHARE_OF_DISTINCT_NAMES * num_rows):
            return False
        if 2 * len(self.numbers) <= num_values:
            return sum(value in USUAL_VALUES for value in self.values) < 2 or num_values > _MOST_WORDS
        if len(self.numbers) < num_rows or not are_whole:
            return False
        numbers = np.append(self._table.numbers_of(self._index), np.nan)[self._codes]
        steps = np.diff(numbers[~np.isnan(numbers)])
        has_no_holes = np.ptp(self.numbers) == num_rows - 1
        if num_rows >= _ROWS_OF_A_SERIAL_NUMBER:
            return bool(has_no_holes or ((steps > 0).all() and steps.mean() < _LONGEST_STEP_OF_A_SERIAL_NUMBER))
        return num_rows >= _ROWS_OF_A_COUNTER and bool((steps == 1).all())


def category(name: Any, values: Any, observations: np.ndarray, one_hot: tuple[Any, ...] = ()) -> Variable:
    """The commonest value is the reference, since a sampler that flips one unit at a time must pass through that."""
    reference = int(observations.argmax()) if len(values) > 2 else 0
    are_numbers = not one_hot and not any(isinstance(value, str) for value in values)
    is_ordered = are_numbers or bins.are_bins(values)
    return Variable(name, tuple(values), reference, is_category=True, one_hot=one_hot, is_ordered=is_ordered)
