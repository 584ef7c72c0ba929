"""An experiment's report: quality against cost and against each setting, with intervals over seeds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
from scipy.special import stdtrit

from bm_quantum.plots import COLOURS, dress
from bm_quantum.reports import page
from bm_quantum.storage import PathLike

_SETTINGS = {
    "reads": "Reads",
    "sweeps": "Sweeps",
    "steps": "Training steps",
    "annealing_time": "Anneal time (µs)",
    "chain_strength": "Chain strength",
    "refine_sweeps": "Refining sweeps",
    "qpu_seconds": "QPU allowance (s)",
}
_COSTS = {"wall_seconds": "Wall time (s)", "qpu_seconds_spent": "QPU time (s)"}
_FIGURES = {
    "log_likelihood": "Log-likelihood (nats)",
    "moment_error": "RMS moment error",
    "excess": "Total variation above perfect",
    "beta": "Effective β",
    "chain_break_fraction": "Share of chains broken",
}
_NAMES = _SETTINGS | _COSTS | _FIGURES | {"units": "Units"}
_MARKERS, _MOST_PANELS = "osD^vP*X", 12


def write_report(path: PathLike, title: str, spec: str, results: pd.DataFrame) -> None:
    done, failed = (results[results.status == "done"].dropna(axis=1, how="all"), results[results.status != "done"])
    parts = [page.element("p", " ".join(_method(results, done)))]
    if "total_variation" in done:
        done = done.assign(excess=done.total_variation - done.perfect_total_variation)
    if len(done):
        parts += [*_pictures(done), page.element("h2", "Results"), _summary(done)]
    if len(failed):
        columns = ["trial", "problem", "sampler", "seed", "error"]
        parts += [page.element("h2", "Failed trials"), page.table(columns, failed[columns].itertuples(index=False))]
    versions = ", ".join(f"{name} {version}" for name, version in results.attrs["versions"].items())
    parts += [page.element("h2", "Spec and versions"), page.element("pre", spec), page.element("p", versions)]
    page.write_page(path, title, parts)


def _method(results: pd.DataFrame, done: pd.DataFrame) -> Iterator[str]:
    yield f"{len(done)} of {len(results)} trials finished, on seeds {', '.join(map(str, results.attrs['seeds']))}."
    yield "Points are means over seeds, and bars and ± are 95% Student intervals. Each trial ran on one thread."
    if "scored_on" in done:
        yield f"Likelihoods are per row, of the {' or '.join(done.scored_on.unique())} data."
    if "simulated" in done and done.simulated.any():
        names = ", ".join(done.sampler[done.simulated.eq(True)].unique())
        yield f"The device behind {names} is simulated."
        yield "Its figures are not hardware ones, and its wall time is the simulation's."
    if "refine_sweeps" in done and done.refine_sweeps.any():
        yield "“Random starts” is the control: the annealer's local refinement, applied to coin flips."


def _pictures(done: pd.DataFrame) -> Iterator[str]:
    quality = "log_likelihood" if "log_likelihood" in done else "moment_error"
    for cost in (cost for cost in _COSTS if cost in done):
        yield _picture(done, "problem", cost, [quality])
    figures = [name for name in _FIGURES if name in done]
    for setting in [name for name in _varying(done) if done[name].nunique() > 2] or _varying(done)[:1]:
        yield _picture(done, "problem", setting, figures if done.problem.nunique() == 1 else [quality])
    if done.groupby("family").units.nunique().max() > 1:
        yield _picture(done, "family", "units", figures[:3])


def _varying(rows: pd.DataFrame) -> list[str]:
    """The settings that differ among these rows, the one with the most values first."""
    counts = {name: rows[name].nunique() for name in _SETTINGS if name in rows}
    return sorted((name for name in counts if counts[name] > 1), key=lambda name: -counts[name])


def _picture(done: pd.DataFrame, facet: str, x: str, figures: list[str]) -> str:
    cells = [(name, rows, y) for name, rows in done.groupby(facet, sort=False) for y in figures][:_MOST_PANELS]
    figure, axes = page.panels(len(cells), layout="constrained")
    legend: dict[str, Any] = {}
    for ax, (name, rows, y) in zip(axes, cells, strict=True):
        _panel(ax, rows, x, y, list(done.sampler.unique()), legend)
        if done[facet].nunique() > 1:
            ax.set_title(str(name), fontsize=10, parse_math=False)
    columns = 2 if len(cells) == 1 else 3
    figure.set_figheight(figure.get_figheight() + 0.22 * -(-len(legend) // columns))
    box = figure.legend(
        list(legend.values()), list(legend), loc="outside lower center", ncols=columns, frameon=False, fontsize=8.5
    )
    for text in box.get_texts():
        text.set_parse_math(False)
    first, *rest = (_NAMES[y] for y in figures)
    subject = f", for {cells[0][0]}" if done[facet].nunique() == 1 else ""
    caption = f"{', '.join([first, *map(_lower, rest)])} against {_lower(_NAMES[x])}{subject}."
    if done[x].isna().any():
        caption += " A sampler that this does not apply to is a level band, at its best setting."
    return page.picture(figure, caption)


def _lower(name: str) -> str:
    return name[0].lower() + name[1:] if name[1].islower() else name


def _panel(ax: Axes, rows: pd.DataFrame, x: str, y: str, samplers: list[str], legend: dict[str, Any]) -> None:
    for sampler, own in rows.dropna(subset=y).groupby("sampler", sort=False):
        colour, varying = COLOURS[samplers.index(sampler) % len(COLOURS)], _varying(own)
        if own[x].isna().all():
            levels = [_interval(part[y]) for _, part in own.groupby([*varying, "sampler"], dropna=False)]
            mean, half = min(
                levels, key=lambda level: -level[0] if y == "log_likelihood" else abs(level[0] - (y == "beta"))
            )
            legend[str(sampler)] = ax.axhline(mean, color=colour, linewidth=1.2, linestyle="--")
            ax.axhspan(
                max(mean - half, mean / 3) if y == "moment_error" else mean - half,
                mean + half,
                color=colour,
                alpha=0.1,
                linewidth=0,
            )
            continue
        along = x if x not in _COSTS else next(iter(varying), "sampler")
        others = [name for name in varying if name != along]
        for index, (values, line) in enumerate(own.groupby(["sampler", *others], dropna=False)):
            points = np.array([[*_interval(part[x]), *_interval(part[y])] for _, part in line.groupby(along)]).T
            # An interval wider than its mean is cut short below, where a logarithmic axis has no zero.
            bars = [[np.minimum(half, mean * 2 / 3), half] for mean, half in (points[:2], points[2:])]
            label = ", ".join(
                [
                    str(sampler),
                    *(f"{_lower(_NAMES[name])} {value:g}" for name, value in zip(others, values[1:], strict=True)),
                ]
            )
            marker = _MARKERS[(samplers.index(sampler) + 3 * index) % len(_MARKERS)]
            style: dict[str, Any] = {
                "marker": marker,
                "markersize": 4.5,
                "linewidth": 1.2,
                "elinewidth": 0.7,
                "color": colour,
            }
            style |= {
                "linestyle": ("-", ":", "-.", "--")[index % 4],
                "markerfacecolor": "white" if index % 2 else colour,
            }
            errors = (bars[1] if y == "moment_error" else points[3], bars[0] if x in _COSTS else None)
            legend[label] = ax.errorbar(points[0], points[2], *errors, **style)
    if y == "moment_error":
        _mark_perfect(ax, rows, x, legend)
    for axis, name, scale in ((ax.xaxis, x, ax.set_xscale), (ax.yaxis, y, ax.set_yscale)):
        low, high = rows[name].min(), rows[name].max()
        if low > 0 and (name == "moment_error" or (axis is ax.xaxis and high > 8 * low)):
            scale("log")
            axis.set_major_locator(
                LogLocator(subs=(1,) if high > 100 * low else (1, 3) if high > 8 * low else (1, 2, 3, 5))
            )
            axis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axis.set_minor_formatter(NullFormatter())
    dress(ax, _NAMES[x], _NAMES[y])


def _mark_perfect(ax: Axes, rows: pd.DataFrame, x: str, legend: dict[str, Any]) -> None:
    rows = rows if x == "reads" else rows[rows.reads == rows.reads.max()]
    style: dict[str, Any] = {"color": "0.45", "linestyle": ":", "zorder": 1}
    if x in ("reads", "units"):
        legend["perfect draws"] = ax.plot(rows.groupby(x).perfect_moment_error.median(), **style)[0]
    else:
        legend[f"{rows.reads.max():,.0f} perfect draws"] = ax.axhline(rows.perfect_moment_error.median(), **style)


def _interval(values: pd.Series) -> tuple[float, float]:
    """The mean, and half the width of its 95% interval."""
    count = values.count()
    return values.mean(), stdtrit(count - 1, 0.975) * values.std() / np.sqrt(count) if count > 1 else 0.0


def _verdicts(trials: pd.DataFrame) -> str:
    notes = [f"{trials.passed.eq(True).sum()}/{len(trials)}"]
    if undecided := trials.passed.isna().sum():
        notes.append(f"{undecided} with no verdict")
    if "replaced" in trials and (replaced := trials.replaced.eq(True).sum()):
        notes.append(f"{replaced} drawn by gibbs instead")
    return ", ".join(notes)


def _summary(done: pd.DataFrame) -> str:
    def cell(values: pd.Series) -> str:
        mean, half = _interval(values)
        digits = int(np.clip(1 - np.floor(np.log10(half or abs(mean) / 10 or 1)), 0, 5)) if values.count() else 0
        return "–" if not values.count() else f"{mean:.{digits}f}" + (f"\u00a0±\u00a0{half:.{digits}f}" if half else "")

    settings, figures = ([name for name in names if name in done] for names in (_SETTINGS, _FIGURES | _COSTS))
    rows = [
        [problem, sampler, *("–" if pd.isna(value) else f"{value:g}" for value in values)]
        + [cell(part[name]) for name in figures]
        + ([_verdicts(part)] if "passed" in done else [])
        for (problem, sampler, *values), part in done.groupby(
            ["problem", "sampler", *settings], sort=False, dropna=False
        )
    ]
    header = ["Problem", "Sampler", *(_NAMES[name] for name in settings + figures)]
    return page.table(header + ["Passed"] * ("passed" in done), rows)
