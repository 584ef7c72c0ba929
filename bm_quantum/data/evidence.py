"""Weigh whether a row holds names or values, by setting each cell beside the column under it."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from bm_quantum.data.cells import NO, NUMBER_PAIRS, USUAL_VALUES, YES, Meaning, meaning

# A positive vote is for a name, and a negative one for a value.
SURE = 4
LIKELY = 3
PERHAPS = 2
HINT = 1

# With fewer rows, it is no surprise that a value does not recur.
ENOUGH_ROWS = 10
# Values do not count up across more columns than this by chance, nor as a ranking.
_LONGEST_CHANCE_RUN = 10


class Row(NamedTuple):
    """A row of a file: its line number, its cells as text, and what each means."""

    line: int
    cells: list[str]
    values: list[Meaning]

    @classmethod
    def of(cls, line: int, cells: Sequence[Any]) -> Row:
        texts = [str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell) for cell in cells]
        meanings = {text: meaning(text) for text in set(texts)}
        return cls(line, texts, [meanings[text] for text in texts])

    @property
    def has_own_words(self) -> bool:
        """Whether it has words other than yes and no."""
        return any(isinstance(value, str) and value not in USUAL_VALUES for value in self.values)

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]


def cast_votes(row: Row, below: Sequence[Row]) -> list[int]:
    """Votes on a row that is no wider than those below: one for each word, and some for its numbers."""
    columns = [[other.values[index] for other in below] for index in range(len(row.values))]
    all_values = {value for column in columns for value in column}
    votes = []
    numbers = {}
    for index, value in enumerate(row.values):
        column = [other for other in columns[index] if other is not None]
        is_over_numbers = bool(column) and all(isinstance(other, float) for other in column)
        if value in (YES, NO) and not is_over_numbers:
            cells_below = {other.cells[index].strip() for other in below}
            votes.append(_vote_on_truth(row.cells[index].strip(), cells_below))
        elif isinstance(value, str):
            votes.append(_vote_on_word(value, column, all_values))
        elif value is not None and _are_recurring_words(column):
            votes.append(PERHAPS)
        elif value is not None:
            numbers[index] = value
    return votes + _votes_on_numbers(row, numbers, columns)


def counts_up(values: Sequence[Meaning]) -> bool:
    """Whether these are whole numbers, each one more than the last."""
    first = values[0] if values else None
    if not isinstance(first, float) or not first.is_integer():
        return False
    return all(value == first + place for place, value in enumerate(values))


def _vote_on_truth(cell: str, cells_below: set[str]) -> int:
    """Yes and no are answers in any spelling, but a lone y, n, t or f is also a common name."""
    if len(cell) > 1 or cell in cells_below:
        return -LIKELY
    is_like_the_letters = any(len(other) == 1 and other.isupper() == cell.isupper() for other in cells_below)
    return -PERHAPS if is_like_the_letters else 0


def _vote_on_word(word: str, column: list[Any], values_elsewhere: set[Meaning]) -> int:
    words = {other for other in column if isinstance(other, str)}
    if not words:
        return SURE if column else 0
    if _pattern(word) in map(_pattern, words):
        return -PERHAPS
    if _lists_the_values(word, column):
        return SURE
    if word in values_elsewhere:  # questions often share their answers
        return -HINT
    if all(re.search(r"\d", other) for other in words) and not re.search(r"\d", word):
        return LIKELY
    if words <= {YES, NO} and len(column) > 1:
        return LIKELY
    if _new_words_are_rare(column):
        # A few rows may well show only one of a column's values.
        return PERHAPS if len(set(column)) > 1 or len(column) >= ENOUGH_ROWS else 0
    # Among people's names or free text, only the length of a phrase says anything.
    return -HINT if " " in word and {other.count(" ") for other in words} == {word.count(" ")} else 0


def _pattern(word: str) -> str:
    """What identifiers, dates and ranges have in common with the rest of their column."""
    return re.sub(r"\d+", "0", word)


def _lists_the_values(word: str, column: list[Any]) -> bool:
    """As "yes/no" and "male or female" do. An answer to a question with several choices lists only some."""
    values = set(column)
    return len(values) > 1 and values <= {meaning(part) for part in re.split(r"/|\bor\b", word)}


def _new_words_are_rare(column: list[Any]) -> bool:
    """Good and Turing's estimate: the chance of a new word is the share of cells whose word occurs once."""
    lone_words = sum(count == 1 and isinstance(value, str) for value, count in Counter(column).items())
    return 2 * lone_words < len(column)


def _are_recurring_words(column: list[Any]) -> bool:
    return all(isinstance(value, str) for value in column) and _new_words_are_rare(column)


def _votes_on_numbers(row: Row, numbers: dict[int, float], columns: list[list[Meaning]]) -> list[int]:
    """Numbers are values, unless together they look like positions, years or qubits."""
    own = list(numbers.values())
    if not own:
        return []
    if len(set(own)) < len(own) or not all(number.is_integer() for number in own):
        return [-SURE] * len(own)
    if counts_up(own) and _label_a_frame(row, own, columns[0]):
        return [SURE] * len(own)
    # A row's own number says nothing about the range of the values.
    is_numbered = len(columns[0]) > 1 and counts_up([row.values[0], *columns[0]])
    compared = {index: number for index, number in numbers.items() if index or not is_numbered}
    pool = {value for index in compared for value in columns[index] if isinstance(value, float)}
    if _stand_over_bits(list(compared.values()), pool):
        return [PERHAPS] * len(own)
    if len(own) > 1 and counts_up(own) and _is_no_chance_run(own, compared, columns, pool):
        return [SURE] * len(own)
    if len(own) > 1 and counts_up(sorted(own)):
        return [-LIKELY]
    return [-SURE] * len(own)


def _label_a_frame(row: Row, numbers: list[float], first_column: list[Meaning]) -> bool:
    """pandas leaves the cell above its index empty, and numbers the columns."""
    if row.cells[0].strip() or numbers[0] not in (0, 1) or len(row.filled) < len(row.cells) - 1:
        return False
    are_labels = all(isinstance(value, str) or (value is not None and value.is_integer()) for value in first_column)
    return are_labels and 2 < len(set(first_column)) == len(first_column)


def _stand_over_bits(numbers: list[float], pool: set[float]) -> bool:
    if not pool or not any(pool <= set(pair) for pair in NUMBER_PAIRS):
        return False
    strangers = [number for number in numbers if number not in USUAL_VALUES]
    # One small stranger is more likely a slip, or a rare count.
    return len(strangers) > 1 or (strangers == numbers and abs(numbers[0]) >= 10)


def _is_no_chance_run(
    run: list[float], compared: dict[int, float], columns: list[list[Meaning]], pool: set[float]
) -> bool:
    """Whether numbers that count up are too unlike the values below to be a row of them."""
    if not pool:
        return len(run) > 2
    strangers = [number for number in compared.values() if not min(pool) <= number <= max(pool)]
    are_over_fractions = all(_is_mostly_fractions(columns[index]) for index in compared)
    if len(run) == 2 and run[0] == 0:
        return are_over_fractions or pool in ({-1, 1}, {1, 2})
    next_row = [columns[index][0] for index in compared]
    if len(next_row) > 2 and counts_up(next_row):
        return False
    if len(run) == 2 or run[0] not in (0, 1):
        return len(strangers) == len(run) and (len(run) > 2 or run[0] > 2 * max(pool) > 0)
    if len(run) > _LONGEST_CHANCE_RUN or are_over_fractions:
        return True
    if len(columns[0]) < ENOUGH_ROWS:
        return bool(strangers) and (len(pool) <= 2 or run[0] == 0)
    recurring = sum(number in columns[index] for index, number in compared.items())
    return bool(strangers) or 2 * recurring < len(run)


def _is_mostly_fractions(column: list[Meaning]) -> bool:
    return 2 * sum(isinstance(value, float) and not value.is_integer() for value in column) > len(column)
