"""The one-page report that `bm-quantum train` leaves in its folder."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bm_quantum import plots
from bm_quantum.drawing.couplings import MOST_COLUMNS_IN_A_MATRIX, draw_matrix, draw_network
from bm_quantum.interactions.tables import Interactions
from bm_quantum.learning.fitting import FitResult
from bm_quantum.reports import page
from bm_quantum.storage import PathLike

# A longer list is better read in couplings.csv.
_MOST_COUPLINGS_LISTED = 20


def write_report(
    path: PathLike, title: str, result: FitResult, data: Any, facts: dict[str, Any], interactions: Interactions | None
) -> None:
    """`interactions` are those of a machine with no hidden units."""
    model, last = result.model, result.history[-1]
    drawings: list[Callable[[Axes], Axes]] = [
        lambda ax: plots.learning_curve(result, ax=ax),
        lambda ax: plots.moments(model, data, ax=ax),
    ]
    subjects = "The course of training, and the moments of fresh local samples against the data's"
    if interactions is None or interactions.columns.count > MOST_COLUMNS_IN_A_MATRIX:
        drawings.append(lambda ax: plots.weights(model, ax=ax))
        subjects = "The course of training, the moments of fresh local samples against the data's, and the weights"
    if model.targets:
        drawings.insert(1, lambda ax: plots.accuracy_curve(result, ax=ax))
    if "chain_break_fraction" in last:
        drawings += [lambda ax: plots.temperature(result, ax=ax), lambda ax: plots.chain_breaks(result, ax=ax)]
    figure, axes = page.panels(len(drawings))
    margin = 0.55 / figure.get_figheight()
    left = 0.85 / figure.get_figwidth()  # in inches, for the ticks and the label
    figure.subplots_adjust(left=left, right=0.95, bottom=margin * 1.5, top=1 - margin / 2, wspace=0.42, hspace=0.5)
    for draw, ax in zip(drawings, axes, strict=True):
        draw(ax)
    caption = f"{subjects}."
    if result.info["sampler"] == "simulated-qpu":
        caption += " The device is simulated: none of these figures comes from hardware."
    about = [*facts.items(), ("Recipe", str(result.recipe)), *(("Warning", text) for text in result.info["warnings"])]
    parts = [page.table(("Run", ""), about), page.picture(figure, caption)]
    if interactions is not None and interactions.weights.any():
        parts += _network_section(interactions)
    named = [(own.name, *own.values) for own in model.variables if not own.is_category and own.values != (0, 1)]
    if named:
        parts += [page.element("h2", "How values were coded"), page.table(("Column", "Off", "On"), named)]
    categories = [own for own in model.variables if own.is_category]
    if categories:
        rows = [(own.name, ", ".join(map(str, own.values)), own.values[own.reference]) for own in categories]
        parts += [page.element("h2", "Categories"), page.table(("Column", "Values", "Reference"), rows)]
    page.write_page(path, title, parts)


def _network_section(interactions: Interactions) -> list[str]:
    meaning = "A weight is the log odds ratio of two columns, with all the others held fixed."
    if interactions.columns.is_categorical_pair.any():
        meaning += " A pair with a categorical column has a strength, which is the root mean square of such ratios."
    parts = [page.element("h2", "The network"), page.element("p", meaning)]
    drawings = {draw_network: "Wider links are stronger.", draw_matrix: "The weight of every linked pair."}
    for draw, caption in drawings.items():
        figure = Figure(layout="constrained")
        draw(interactions, figure.add_subplot(), owns_figure=True)
        parts.append(page.picture(figure, caption))

    order = np.argsort(-np.abs(interactions.weights), kind="stable")[:_MOST_COUPLINGS_LISTED]
    strongest = interactions.couplings().assign(p_value=interactions.errors.p_values).iloc[order]
    rows = [
        (u, v, f"{weight:.3g}", *("" if np.isnan(each) else f"{each:.2g}" for each in (stderr, p_value)))
        for u, v, weight, stderr, p_value in strongest.itertuples(index=False)
        if weight != 0
    ]
    header = ("Column", "Column", "Weight", "Standard error, with any bias", "p, for no link")
    return [*parts, page.element("h2", "The strongest couplings"), page.table(header, rows)]
