"""What one cell of a table means, however it is spelt."""

import math
import unicodedata
from numbers import Real
from typing import Any

import numpy as np

Meaning = float | str | None

_GAPS = {"", "?", "na", "n/a", "#n/a", "nan", "<na>", "null"}
YES, NO = "yes", "no"
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "on"), YES) | dict.fromkeys(("false", "f", "no", "n", "off"), NO)
NUMBER_PAIRS = ((0.0, 1.0), (-1.0, 1.0), (1.0, 2.0))
USUAL_VALUES = {None, YES, NO, *(number for pair in NUMBER_PAIRS for number in pair)}


def meaning(cell: Any) -> Meaning:
    """None for a gap, a float for a number, and otherwise a word in lower case."""
    if isinstance(cell, bool | np.bool_):
        return YES if cell else NO
    if cell is None or isinstance(cell, Real):
        return None if cell is None or math.isnan(cell) else float(cell)
    word = unicodedata.normalize("NFKC", str(cell)).strip().casefold()
    if word in _GAPS:
        return None
    try:
        return meaning(float(word.replace("−", "-").replace(",", ".")))
    except ValueError:
        return _TRUTHS.get(word, word)


def spelling(cell: Any) -> Any:
    """The cell as it is stored with a model and written back."""
    value = meaning(cell)
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    return bool(cell) if isinstance(cell, bool | np.bool_) else str(cell).strip()
