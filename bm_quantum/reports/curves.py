"""One panel of an experiment's report: a figure against a cost or a setting, with a line for each sampler."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
from matplotlib.transforms import offset_copy

from bm_quantum.plots import COLOURS, dress
from bm_quantum.reports.columns import COSTS, NAMES, Interval, in_a_sentence, spelt, varying_settings

_MARKERS = "osD^vP*X"
_DASHES = ("-", (0, (4, 2)), (0, (1, 1.5)), (0, (6, 2, 1, 2)))
# In points. Each line is thinner than those under it and a little to their right, so equal results all show.
_WIDEST, _THINNEST, _DODGE = 3.0, 0.9, 3.5


class Curve(NamedTuple):
    """A sampler at one value of each setting but the one `along` the line. `variant` counts the sampler's curves."""

    label: str
    sampler: str
    variant: int
    rows: pd.DataFrame
    along: str


def draw_panel(ax: Axes, rows: pd.DataFrame, x: str, y: str, samplers: list[str]) -> dict[str, Any]:
    """Return the artist of each entry in the legend. `samplers` fixes their colours throughout a report."""
    curves, legend = list(_curves(rows.dropna(subset=y), x)), {}
    widths = np.linspace(_WIDEST, _THINNEST, len(curves)) if len(curves) > 1 else [1.2]
    for place, (curve, width) in enumerate(zip(curves, widths, strict=True)):
        number = samplers.index(curve.sampler)
        style = {"color": COLOURS[number % len(COLOURS)], "linewidth": width}
        style["linestyle"] = _DASHES[curve.variant % len(_DASHES)]
        if curve.rows[x].isna().all():
            style["linestyle"] = _DASHES[place % len(_DASHES)]  # a level cannot be moved aside
            legend[curve.label] = _draw_level(ax, curve.rows, y, style)
        else:
            style |= {"marker": _MARKERS[(number + 3 * curve.variant) % len(_MARKERS)], "markersize": 5}
            shift = _DODGE * (place - (len(curves) - 1) / 2) * min(1.0, 6 / len(curves))
            legend[curve.label] = _draw_points(ax, curve, x, y, style, shift)
    if y == "moment_error":
        legend |= _mark_perfect(ax, rows, x)
        _make_logarithmic(ax, "y", rows[y])
    if rows[x].max() > 8 * rows[x].min():
        _make_logarithmic(ax, "x", rows[x])
    ax.margins(x=0.08)
    dress(ax, NAMES[x], NAMES[y])
    return legend


def _curves(rows: pd.DataFrame, x: str) -> Iterator[Curve]:
    for sampler, own in rows.groupby("sampler", sort=False):
        varying = varying_settings(own)
        along = next(iter(varying), "sampler") if x in COSTS else x
        others = [] if own[x].isna().all() else [name for name in varying if name != along]
        for variant, ((_, *values), part) in enumerate(own.groupby(["sampler", *others], dropna=False)):
            details = [f"{in_a_sentence(name)} {spelt(value)}" for name, value in zip(others, values, strict=True)]
            yield Curve(", ".join([str(sampler), *details]), str(sampler), variant, part, along)


def _draw_level(ax: Axes, rows: pd.DataFrame, y: str, style: dict[str, Any]) -> Any:
    """A band for a sampler that the x axis does not apply to, at its best setting."""
    settings = rows.groupby(["sampler", *varying_settings(rows)], dropna=False)
    levels = [Interval.over_seeds(part[y]) for _, part in settings]
    ideal = {"accuracy": 1.0, "beta": 1.0}.get(y, 0.0)
    best = min(levels, key=lambda level: abs(level.mean - ideal))
    ax.axhspan(best.low, best.high, color=style["color"], alpha=0.1, linewidth=0)
    return ax.axhline(best.mean, **style, alpha=0.7, zorder=1)


def _draw_points(ax: Axes, curve: Curve, x: str, y: str, style: dict[str, Any], shift: float) -> Any:
    points = [part for _, part in curve.rows.groupby(curve.along)]
    across, up = (np.array([Interval.over_seeds(part[name]) for part in points]).T for name in (x, y))
    order = np.argsort(across[0], kind="stable")
    across, up = across[:, order], up[:, order]
    drawn = ax.errorbar(
        across[0],
        up[0],
        yerr=np.abs(up[1:] - up[0]),
        xerr=np.abs(across[1:] - across[0]) if x in COSTS else None,
        elinewidth=0.7,
        markerfacecolor="white" if curve.variant % 2 else style["color"],
        **style,
    )
    shifted = offset_copy(ax.transData, ax.figure.figure, x=shift, units="points")
    for artist in drawn.get_children():
        artist.set_transform(shifted)
    return drawn


def _mark_perfect(ax: Axes, rows: pd.DataFrame, x: str) -> dict[str, Any]:
    rows = rows if x == "reads" else rows[rows.reads == rows.reads.max()]
    style: dict[str, Any] = {"color": "0.45", "linestyle": ":", "zorder": 1}
    if x in ("reads", "units"):
        return {"perfect draws": ax.plot(rows.groupby(x).perfect_moment_error.median(), **style)[0]}
    return {f"{rows.reads.max():,.0f} perfect draws": ax.axhline(rows.perfect_moment_error.median(), **style)}


def _make_logarithmic(ax: Axes, name: str, values: pd.Series) -> None:
    low, high = values.min(), values.max()
    if not low > 0:
        return
    ax.set(**{f"{name}scale": "log"})
    axis: Axis = getattr(ax, f"{name}axis")
    axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 3) if high > 8 * low else (1, 2, 3, 5)))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())
