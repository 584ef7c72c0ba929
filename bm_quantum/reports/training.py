"""The one-page report that `bm-quantum train` leaves in its folder."""

from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes

from bm_quantum import plots
from bm_quantum.learning.fitting import FitResult
from bm_quantum.reports import page
from bm_quantum.storage import PathLike


def write_report(path: PathLike, title: str, result: FitResult, data: Any, facts: dict[str, Any]) -> None:
    model, last = result.model, result.history[-1]
    drawings: list[Callable[[Axes], Axes]] = [
        lambda ax: plots.learning_curve(result, ax=ax),
        lambda ax: plots.moments(model, data, ax=ax),
        lambda ax: plots.weights(model, ax=ax),
    ]
    if model.targets:
        drawings.insert(1, lambda ax: plots.accuracy_curve(result, ax=ax))
    if "chain_break_fraction" in last:
        drawings += [lambda ax: plots.temperature(result, ax=ax), lambda ax: plots.chain_breaks(result, ax=ax)]
    figure, axes = page.panels(len(drawings))
    margin = 0.55 / figure.get_figheight()
    figure.subplots_adjust(left=0.075, right=0.95, bottom=margin * 1.5, top=1 - margin / 2, wspace=0.42, hspace=0.5)
    for draw, ax in zip(drawings, axes, strict=True):
        draw(ax)
    caption = "The course of training, the moments of fresh local samples against the data's, and the weights."
    if result.info["sampler"] == "simulated-qpu":
        caption += " The device is simulated: none of these figures comes from hardware."
    about = [*facts.items(), ("Recipe", str(result.recipe)), *(("Warning", text) for text in result.info["warnings"])]
    parts = [page.table(("Run", ""), about), page.picture(figure, caption)]
    if named := [column for column in model.coding or () if column[1:] != (0, 1)]:
        parts += [page.element("h2", "How values were coded"), page.table(("Column", "Off", "On"), named)]
    page.write_page(path, title, parts)
