"""What one cell of a table means, however it is spelt."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np

Meaning = float | str | None

_GAPS = {"", "?", "na", "n/a", "#n/a", "nan", "<na>", "null"}
YES, NO = "yes", "no"
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "on"), YES) | dict.fromkeys(("false", "f", "no", "n", "off"), NO)
_THOUSANDS = re.compile(r"\s*[-+−]?[1-9]\d{0,2}[,.]\d{3}\s*")
_HUNDREDS = re.compile(r"\s*[1-9]\d\d\s*")
NUMBER_PAIRS = ((0.0, 1.0), (-1.0, 1.0), (1.0, 2.0))
USUAL_VALUES = {None, YES, NO, *(number for pair in NUMBER_PAIRS for number in pair)}


def meaning(cell: Any, is_literal: bool = False) -> Meaning:
    """None for a gap, a float for a number, and otherwise a word in lower case.

    Words for true or for false all mean the same, unless they are to be taken literally.
    """
    if isinstance(cell, str) and cell[-1:].isdecimal():
        try:
            return float(cell)  # a column of measurements has a million distinct cells, and the rest takes far longer
        except ValueError:
            pass
    if isinstance(cell, bool | np.bool_):
        return YES if cell else NO
    if cell is None or isinstance(cell, float | Real):
        return None if cell is None or math.isnan(cell) else float(cell)
    word = _word(cell)
    if word in _GAPS:
        return None
    try:
        return meaning(float(word.replace("−", "-").replace(",", ".")))
    except ValueError:
        return word if is_literal else _TRUTHS.get(word, word)


def needs_own_letters(cells: Iterable[Any]) -> bool:
    """Whether a column must be taken literally, because it has such as both N and F, which are not one word."""
    truths = {_word(cell) for cell in cells if isinstance(cell, str) and not cell[-1:].isdecimal()} & _TRUTHS.keys()
    letters = (word for word in truths if len(word) == 1)
    return any(_TRUTHS[word] == _TRUTHS[letter] and word[0] != letter for letter in letters for word in truths)


def may_be_thousands(cells: Sequence[Any]) -> list[Any]:
    """The cells such as "15,000", unless another shows that the column's commas are decimal marks.

    A point is as doubtful, as in "4.404", but only beside whole numbers such as "596".
    """
    texts = [cell for cell in cells if isinstance(cell, str)]
    with_commas = [text for text in texts if "," in text and isinstance(meaning(text), float)]
    if with_commas:
        return with_commas if all(map(_THOUSANDS.fullmatch, with_commas)) else []
    with_points = [text for text in texts if "." in text]
    return with_points if all(map(_THOUSANDS.fullmatch, with_points)) and any(map(_HUNDREDS.fullmatch, texts)) else []


def spelling(cell: Any) -> Any:
    """The cell as it is stored with a model and written back."""
    value = meaning(cell)
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    return bool(cell) if isinstance(cell, bool | np.bool_) else str(cell).strip()


def _word(cell: Any) -> str:
    return unicodedata.normalize("NFKC", str(cell)).strip().casefold()
