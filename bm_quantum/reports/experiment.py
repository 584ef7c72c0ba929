"""An experiment's report: quality against cost and against each setting, with intervals over seeds."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from bm_quantum.reports import page
from bm_quantum.reports.columns import COSTS, FIGURES, NAMES, SETTINGS, Interval, in_a_sentence, spelt, varying_settings
from bm_quantum.reports.curves import draw_panel

FIGURES_FOLDER = "figures"
_QUALITIES = ("accuracy", "log_likelihood", "moment_error")
# These only say how much QPU time to buy, so the panels against that time show them already.
_PURCHASES = ("qpu_seconds", "submissions")
_MOST_PANELS = 12


class Picture(NamedTuple):
    """A panel for each of `figures` against `x`, for each value of `facet`."""

    facet: str
    x: str
    figures: list[str]


def write_report(path: Path, title: str, spec: str, results: pd.DataFrame) -> None:
    """Write the page, and each of its figures in `FIGURES_FOLDER` beside it."""
    done, failed = (results[results.status == "done"].dropna(axis=1, how="all"), results[results.status != "done"])
    parts = [page.element("p", " ".join(_method(results, done)))]
    if "total_variation" in done:
        done = done.assign(excess=done.total_variation - done.perfect_total_variation)
    if len((seconds := done.filter(["qpu_seconds_spent", "qpu_seconds_matched"])).columns):
        done = done.assign(qpu_time=seconds.max(axis=1))
    if len(done):
        parts += [_drawn(done, picture, path.parent / FIGURES_FOLDER) for picture in _pictures(done)]
        parts += [page.element("h2", "Results"), _summary(done)]
    if "warning" in done and len(warned := done[done.warning.fillna("") != ""]):
        parts += _listed_trials("Warnings", warned, "warning")
    if len(failed):
        parts += _listed_trials("Failed trials", failed, "error")
    versions = ", ".join(f"{name} {version}" for name, version in results.attrs["versions"].items())
    parts += [page.element("h2", "Spec and versions"), page.element("pre", spec), page.element("p", versions)]
    page.write_page(path, title, parts)


def _method(results: pd.DataFrame, done: pd.DataFrame) -> Iterator[str]:
    yield f"{len(done)} of {len(results)} trials finished, on seeds {', '.join(map(str, results.attrs['seeds']))}."
    yield "Points are means over seeds. Bars and brackets are 95% Student intervals, cut to the range of the seeds,"
    yield "so with a few seeds they are that range. Lines are set slightly apart. Each trial ran on one thread."
    if "scored_on" in done:
        yield f"Scores are per row, of the {' or '.join(done.scored_on.unique())} data."
    if "simulated" in done and done.simulated.any():
        names = ", ".join(done.sampler[done.simulated.eq(True)].unique())
        yield f"The device behind {names} is simulated."
        yield "Its figures are not hardware ones, and its wall time is the simulation's."
    if "qpu_seconds_matched" in done:
        yield "“Random starts” is an annealer's control: the same batches, reads, steps and local work, on coin flips."
        yield "It is drawn at the QPU time that it matches, and spends none."


def _pictures(done: pd.DataFrame) -> Iterator[Picture]:
    figures = [name for name in FIGURES if name in done]
    qualities = [name for name in figures if name in _QUALITIES]
    yield from (Picture("problem", cost, qualities) for cost in COSTS if cost in done)
    settings = [name for name in varying_settings(done) if pd.api.types.is_numeric_dtype(done[name])]
    for setting in [name for name in settings if done[name].nunique() > 2] or settings[:1]:
        shown = figures if done.problem.nunique() == 1 else qualities
        if setting not in _PURCHASES:
            yield Picture("problem", setting, shown)
    if done.groupby("family").units.nunique().max() > 1:
        yield Picture("family", "units", figures[:3])


def _drawn(done: pd.DataFrame, picture: Picture, folder: Path) -> str:
    facet, x, figures = picture
    cells = [(name, rows, y) for name, rows in done.groupby(facet, sort=False) for y in figures]
    cells = [(name, rows, y) for name, rows, y in cells if _has_news(rows, x, y)][:_MOST_PANELS]
    if not cells:
        return ""
    figure, axes = page.panels(len(cells), layout="constrained")
    legend: dict[str, Any] = {}
    for ax, (name, rows, y) in zip(axes, cells, strict=True):
        legend |= draw_panel(ax, rows, x, y, list(done.sampler.unique()))
        if done[facet].nunique() > 1:
            ax.set_title(str(name), fontsize=10, parse_math=False)
    page.add_legend(figure, legend, columns=2 if len(cells) < 3 else 3)

    first, *rest = dict.fromkeys(y for *_, y in cells)
    subject = f", for {cells[0][0]}" if done[facet].nunique() == 1 else ""
    caption = f"{', '.join([NAMES[first], *map(in_a_sentence, rest)])} against {in_a_sentence(x)}{subject}."
    if done[x].isna().any():
        caption += " A sampler that this does not apply to is a level band, at its best setting."
    page.save_figure(figure, folder / f"against_{x}")
    return page.picture(figure, caption)


def _has_news(rows: pd.DataFrame, x: str, y: str) -> bool:
    """Not if it would hold only level bands, or a device's figure that is zero throughout."""
    points = rows.dropna(subset=[x, y])
    return len(points) > 0 and (y in _QUALITIES or bool(points[y].any()))


def _verdicts(trials: pd.DataFrame) -> str:
    notes = [f"{trials.passed.eq(True).sum()}/{len(trials)}"]
    if undecided := trials.passed.isna().sum():
        notes.append(f"{undecided} with no verdict")
    if "replaced" in trials and (replaced := trials.replaced.eq(True).sum()):
        notes.append(f"{replaced} drawn by gibbs instead")
    return ", ".join(notes)


def _summary(done: pd.DataFrame) -> str:
    settings = [name for name in SETTINGS if name in varying_settings(done)]
    figures = [name for name in (*FIGURES, "device_beta", *COSTS) if name in done]
    groups = done.groupby(["problem", "sampler", *settings], sort=False, dropna=False)
    rows = [
        [problem, sampler, *map(spelt, values)]
        + [Interval.over_seeds(part[name]) for name in figures]
        + ([_verdicts(part)] if "passed" in done else [])
        for (problem, sampler, *values), part in groups
    ]
    header = ["Problem", "Sampler", *(NAMES[name] for name in settings + figures)]
    return page.table(header + ["Passed"] * ("passed" in done), rows)


def _listed_trials(heading: str, trials: pd.DataFrame, column: str) -> list[str]:
    columns = ["trial", "problem", "sampler", "seed", column]
    return [page.element("h2", heading), page.table(columns, trials[columns].itertuples(index=False))]
