"""A machine's couplings between the user's columns, as a network and as a labelled matrix."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bm_quantum.drawing.arrangement import arranged
from bm_quantum.drawing.canvas import COLOURS, axes_or_new, shortened
from bm_quantum.interactions.tables import Interactions
from bm_quantum.limits import Seed

# Past these, labels would be too small to read, so only the most strongly coupled columns are shown.
MOST_COLUMNS_IN_A_MATRIX, _MOST_NODES = 64, 100
_MOST_COLUMNS_WITH_NUMBERS, _LONGEST_LABEL = 20, 28
# With more links for each node, a network is a tangle.
_MOST_LINKS_PER_NODE = 3
_SIGNIFICANCE_LEVEL = 0.05
_POINTS_PER_INCH = 72
_KINDS = {"positive": COLOURS[1], "negative": COLOURS[0], "categorical": "0.3"}


def network(fitted: Any, data: Any = None, *, ax: Axes | None = None, seed: Seed = 0) -> Axes:
    """The columns as nodes, with wider links for stronger couplings. The title says what is left out.

    Args:
        fitted: What `fit` returned, or a machine. Hidden units are grey nodes.
        data: The rows that it was trained on. With them, a link that may be chance (p > 0.05) is left out.
        ax: The axes to draw on. New ones are sized to suit.
        seed: As for `couplings`.
    """
    return draw_network(Interactions(fitted, data, seed=seed), axes_or_new(ax), owns_figure=ax is None)


def coupling_matrix(fitted: Any, data: Any = None, *, ax: Axes | None = None, seed: Seed = 0) -> Axes:
    """The weight of each pair of up to 64 columns, under their names. A categorical pair's strength is in grey.

    Args:
        fitted: What `fit` returned, or a machine.
        data: The rows that it was trained on. With them, a number that may be chance (p > 0.05) is in brackets.
        ax: The axes to draw on. New ones are sized to suit.
        seed: As for `couplings`.
    """
    return draw_matrix(Interactions(fitted, data, seed=seed), axes_or_new(ax), owns_figure=ax is None)


class _Shown(NamedTuple):
    """The columns that there is room for, and symmetric matrices over them.

    Attributes:
        is_unclear: Where a link has been tested, and may be chance.
        notes: What the title must say.
    """

    labels: list[str]
    is_hidden: np.ndarray
    weights: np.ndarray
    is_categorical: np.ndarray
    is_unclear: np.ndarray
    notes: list[str]

    @classmethod
    def of(cls, found: Interactions, most_columns: int) -> _Shown:
        columns, sizes = found.columns, np.abs(found.weights)
        totals = np.bincount(np.r_[columns.first, columns.second], np.r_[sizes, sizes], columns.count)
        chosen = np.sort(np.argsort(-totals, kind="stable")[:most_columns])
        is_among = np.isin(columns.first, chosen) & np.isin(columns.second, chosen)
        down, across = (np.searchsorted(chosen, end[is_among]) for end in (columns.first, columns.second))

        def matrix(values: np.ndarray) -> np.ndarray:
            result = np.zeros((len(chosen),) * 2, values.dtype)
            result[down, across] = result[across, down] = values[is_among]
            return result

        is_cut = len(chosen) < columns.count
        return cls(
            labels=[shortened(name, _LONGEST_LABEL) for name in found.names[chosen]],
            is_hidden=found.model.graph.is_hidden[columns.bounds[chosen]],
            weights=matrix(found.weights),
            is_categorical=matrix(columns.is_categorical_pair),
            is_unclear=matrix(found.errors.p_values > _SIGNIFICANCE_LEVEL),
            notes=[f"the {len(chosen)} most strongly coupled of {columns.count:,} columns"] if is_cut else [],
        )


def draw_network(found: Interactions, ax: Axes, *, owns_figure: bool) -> Axes:
    shown = _Shown.of(found, _MOST_NODES)
    size, notes = len(shown.labels), list(shown.notes)
    first, second = np.nonzero(np.triu((shown.weights != 0) & ~shown.is_unclear))
    if (shown.is_unclear & (shown.weights != 0)).any():
        notes.append("only links that are clear of chance (p < 0.05)")
    # The strongest come last, and so lie on top.
    order = np.argsort(np.abs(shown.weights[first, second]))[-_MOST_LINKS_PER_NODE * size :]
    if len(order) < len(first):
        notes.append(f"the {len(order)} strongest of {len(first):,} links")
    first, second = first[order], second[order]
    weights = shown.weights[first, second]
    strengths = np.zeros((size, size))
    strengths[first, second] = strengths[second, first] = np.abs(weights)

    if owns_figure:
        width = float(np.clip(1.1 * np.sqrt(size * (4 + max(map(len, shown.labels))) / 6), 5.5, 10))
        _resize(ax, width, 0.8 * width)
    # Positions are in points, so that they can be compared with the labels' sizes.
    room = _size_in_points(ax)
    # A character is about 0.6 of the font's size in width, and the labels may cover a fifth of the picture.
    extents = np.array([(0.6 * len(label) + 1.5, 2.2) for label in shown.labels])
    font_size = min(9.0, np.sqrt(room.prod() / 5 / extents.prod(axis=1).sum()))
    points = arranged(strengths, font_size * extents, room)

    kinds = np.where(shown.is_categorical[first, second], "categorical", np.where(weights > 0, "positive", "negative"))
    shares = np.abs(weights) / np.abs(weights).max(initial=1e-300)
    colours = [to_rgba(_KINDS[kind], 0.35 + 0.6 * share) for kind, share in zip(kinds, shares, strict=True)]
    lines = list(np.stack([points[first], points[second]], axis=1))
    ax.add_collection(LineCollection(lines, colors=colours, linewidths=(0.4 + 4 * shares).tolist()))
    for label, (x, y), is_hidden in zip(shown.labels, points, shown.is_hidden, strict=True):
        box = {"boxstyle": "round,pad=0.3", "facecolor": "0.85" if is_hidden else "white", "edgecolor": "0.45"}
        ax.text(x, y, label, ha="center", va="center", fontsize=font_size, parse_math=False, bbox=box | {"lw": 0.6})

    if keys := [Line2D([], [], color=colour, label=kind) for kind, colour in _KINDS.items() if kind in kinds]:
        ax.legend(handles=keys, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False, fontsize=8.5)
    ax.set(xlim=(0, room[0]), ylim=(0, room[1]))
    ax.set_axis_off()
    return _titled(ax, notes)


def draw_matrix(found: Interactions, ax: Axes, *, owns_figure: bool) -> Axes:
    shown = _Shown.of(found, MOST_COLUMNS_IN_A_MATRIX)
    size, notes = len(shown.labels), list(shown.notes)
    if owns_figure:
        side = float(np.clip(0.42 * size, 3, 7.5)) + 0.07 * max(map(len, shown.labels))
        _resize(ax, side + 1.6, side + 0.5)
    cell = _size_in_points(ax).min() / size
    reach = np.abs(shown.weights).max() or 1.0

    layers = [("Weight", ~shown.is_categorical, "RdBu_r", -reach), ("Strength", shown.is_categorical, "Greys", 0)]
    for title, is_own, colours, least in layers:
        cells = np.where(is_own & (shown.weights != 0), shown.weights, np.nan)
        image = ax.imshow(cells, colours, vmin=least, vmax=reach, interpolation="none")
        if not np.isnan(cells).all():
            ax.figure.colorbar(image, ax=ax, label=title, shrink=0.6, fraction=0.04, pad=0.03)
    if size <= _MOST_COLUMNS_WITH_NUMBERS:
        _write_numbers(ax, shown, reach, font_size=min(8.5, cell / 4.6))
        if (shown.is_unclear & (shown.weights != 0)).any():
            notes.append("in brackets if it may be chance (p > 0.05)")

    style: dict[str, Any] = {"fontsize": min(8.5, 0.8 * cell), "parse_math": False}
    ax.set_xticks(range(size), shown.labels, rotation=90, **style)
    ax.set_yticks(range(size), shown.labels, **style)
    ax.tick_params(length=0)
    ax.spines[:].set_color("0.8")
    return _titled(ax, notes)


def _write_numbers(ax: Axes, shown: _Shown, reach: float, font_size: float) -> None:
    decimals = 1 if reach >= 2 else 2
    for down, across in zip(*np.nonzero(shown.weights), strict=True):
        weight = shown.weights[down, across]
        number = f"{weight:z.{decimals}f}".replace("-", "−")
        text = f"({number})" if shown.is_unclear[down, across] else number
        colour = "white" if abs(weight) > 0.6 * reach else "black"
        ax.text(across, down, text, ha="center", va="center", fontsize=font_size, color=colour, in_layout=False)


def _size_in_points(ax: Axes) -> np.ndarray:
    return np.array(ax.bbox.size) * _POINTS_PER_INCH / ax.figure.dpi


def _resize(ax: Axes, width: float, height: float) -> None:
    assert isinstance(ax.figure, Figure)
    ax.figure.set_size_inches(width, height)


def _titled(ax: Axes, notes: list[str]) -> Axes:
    title = "; ".join(notes)
    ax.set_title(title[:1].upper() + title[1:], fontsize=8.5, color="0.3", wrap=True)
    return ax
