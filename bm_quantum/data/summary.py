"""A few lines that say how a table's columns were read."""

import numpy as np

from bm_quantum.data.bins import are_bins
from bm_quantum.data.categories import listed
from bm_quantum.data.coding import Coded
from bm_quantum.model.coding import Variable

# More values than this are only counted.
_MOST_VALUES_TO_SHOW = 5


def how_it_was_read(coded: Coded) -> dict[str, str]:
    """A line for each kind of column that the table has, under its heading."""
    coding = coded.coding
    by_kind: dict[str, list[str]] = {}
    for variable in coding.variables:
        heading, text = _described(variable)
        by_kind.setdefault(heading, []).append(text)
    can_vary = np.add.reduceat((coded.rows > 0).any(axis=0) & (coded.rows == 0).any(axis=0), coding.bounds[:-1])
    by_kind["Constant"] = [str(own.name) for own, varies in zip(coding.variables, can_vary, strict=True) if not varies]
    if coded.counts is not None:
        source = "" if coding.counts is None else f"column {coding.counts}, "
        by_kind["Counts"] = [f"{source}{coded.counts.sum():,.10g} in all"]
    by_kind["Left out"] = [str(name) for name in coding.left_out if name != coding.counts]
    return {heading: listed(texts) for heading, texts in by_kind.items() if texts}


def _described(variable: Variable) -> tuple[str, str]:
    name, values = variable.name, variable.values
    if variable.one_hot:
        return "One-hot groups", f"{name} ({len(variable.one_hot)} columns)"
    if variable.is_category and are_bins(values):
        edges = [value[1:].partition(",")[0] for value in values[1:]]
        return "In bins", f"{name} (cut at {listed(edges)})"
    if variable.is_category:
        shown = "/".join(map(str, values)) if len(values) <= _MOST_VALUES_TO_SHOW else f"{len(values)} values"
        return "Categories", f"{name} ({shown})"
    if variable.threshold is not None:
        return f"On above {variable.threshold:g}", str(name)
    return "Two values, off/on", f"{name} ({values[0]}/{'…' if values[1] is None else values[1]})"
