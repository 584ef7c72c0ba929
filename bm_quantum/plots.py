"""Pictures. Each function draws on the Matplotlib axes given as `ax`, or on new ones, and returns them."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import dimod
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from bm_quantum.data.coding import code_for
from bm_quantum.data.table import GAP
from bm_quantum.drawing.canvas import COLOURS, axes_or_new, shortened
from bm_quantum.drawing.couplings import coupling_matrix, network
from bm_quantum.errors import InputError
from bm_quantum.inference.posterior import Precision
from bm_quantum.inference.recall import filled_in
from bm_quantum.learning.rows import rows_of
from bm_quantum.limits import Seed, random_generator
from bm_quantum.model.machine import BoltzmannMachine, check_model
from bm_quantum.model.parameters import real_array
from bm_quantum.samplers.exact import exact_method
from bm_quantum.samplers.samplesets import read_sampleset
from bm_quantum.sampling import sample

if TYPE_CHECKING:
    from bm_quantum.hardware.layout import Layout

__all__ = [
    "accuracy_curve",
    "chain_breaks",
    "completions",
    "coupling_matrix",
    "energies",
    "images",
    "layout",
    "learning_curve",
    "moments",
    "network",
    "receptive_fields",
    "temperature",
    "weights",
]

Shape = tuple[int, int] | None
_MOST_IMAGES, _MOST_COLUMNS, _MOST_ROWS, _MOST_TICKS, _MOST_CELLS_ACROSS = 100, 64, 20_000, 24, 1000


def learning_curve(result: Any, *, ax: Axes | None = None) -> Axes:
    """The log-likelihood by step, from a `FitResult` or its history. One with no scores shows the moment error."""
    ax = axes_or_new(ax)
    if not len(_series(result, "log_likelihood")[0]):
        ax.semilogy(*_series(result, "moment_error"), color=COLOURS[0])
        return dress(ax, "Step", "RMS moment error")
    return _training_and_validation(ax, result, "log_likelihood", "Log-likelihood (nats)")


def accuracy_curve(result: Any, *, ax: Axes | None = None) -> Axes:
    """The accuracy by step, from the `FitResult` or history of a run with targets."""
    return _training_and_validation(axes_or_new(ax), result, "accuracy", "Accuracy")


def _training_and_validation(ax: Axes, result: Any, key: str, title: str) -> Axes:
    ax.plot(*_series(result, key), ".-", color=COLOURS[0], markersize=3, label="training")
    if len((held_out := _series(result, f"validation_{key}"))[0]):
        ax.plot(*held_out, ".-", color=COLOURS[1], markersize=3, label="validation")
        ax.legend(frameon=False)
    return dress(ax, "Step", title)


def temperature(result: Any, *, ax: Axes | None = None) -> Axes:
    """The effective β of an annealer's raw reads during training, where 1 is right."""
    ax, batches = axes_or_new(ax), _batches(result)
    ax.axhline(1, color="0.6", linewidth=0.8)
    steps, values = _series(batches, "beta")
    ax.errorbar(steps, values, _series(batches, "beta_stderr")[1], fmt=".-", color=COLOURS[0], elinewidth=0.6)
    return dress(ax, "Step", "Effective β of raw reads")


def chain_breaks(result: Any, *, ax: Axes | None = None) -> Axes:
    """The share of an annealer's chains that broke during training."""
    ax, (steps, shares) = axes_or_new(ax), _series(_batches(result), "chain_break_fraction")
    ax.plot(steps, 100 * shares, ".-", color=COLOURS[1])
    ax.set_ylim(0, 115 * shares.max() or 1)
    return dress(ax, "Step", "Chains broken (%)")


def moments(model: BoltzmannMachine, data: Any, *, ax: Axes | None = None, seed: Seed = 0) -> Axes:
    """The means and pair moments of up to 64 visible units, in fresh samples against the data."""
    observed = rows_of(code_for(model, data)).thinned(_MOST_ROWS, random_generator(seed))
    columns = np.unique(np.linspace(0, len(model.visible) - 1, _MOST_COLUMNS).astype(int))
    rows = observed.values[:, columns]
    num_reads = int(np.clip(1e8 / model.graph.topology.sweep_work, 256, _MOST_ROWS))
    reads = sample(model, num_reads=num_reads, seed=seed).record.sample[:, ~model.graph.is_hidden][:, columns]
    on, known, drawn = (values.astype(np.float32) for values in (rows > 0, rows != GAP, reads))
    with np.errstate(invalid="ignore"):
        ours, theirs = (
            drawn.T @ drawn / len(drawn),
            (on.T * observed.counts) @ on / ((known.T * observed.counts) @ known),
        )
    ax, pairs = axes_or_new(ax), np.triu_indices(len(columns), 1)
    ax.axline((0, 0), slope=1, color="0.6", linewidth=0.8)
    ax.plot(theirs[pairs], ours[pairs], ".", color=COLOURS[0], markersize=3, label="pairs")
    ax.plot(np.diag(theirs), np.diag(ours), ".", color=COLOURS[1], markersize=6, label="means")
    ax.legend(frameon=False, loc="upper left")
    return dress(ax, "Moment in the data", "Moment in the model")


def weights(model: BoltzmannMachine, *, ax: Axes | None = None) -> Axes:
    """The matrix of weights: hidden by visible for a restricted machine, and a histogram for a very large one."""
    check_model(model)
    ax, is_hidden, topology = axes_or_new(ax), model.graph.is_hidden, model.graph.topology
    if len(model.labels) > 2 * _MOST_CELLS_ACROSS or not topology.num_links:
        ax.hist(model.network.weights, 60, color=COLOURS[0])
        return dress(ax, "Weight", "Links")
    is_restricted = (is_hidden[topology.first] != is_hidden[topology.second]).all()
    matrix = (model.weights[is_hidden][:, ~is_hidden] if is_restricted else model.weights).toarray()
    ax.figure.colorbar(_show_signed(ax, matrix, aspect="auto"), ax=ax, label="Weight")
    across, down = (model.visible, model.hidden) if is_restricted else (model.labels, model.labels)
    for axis, labels, rotation in ((ax.xaxis, across, 90), (ax.yaxis, down, 0)):
        ticks = range(0, len(labels), 1 if len(labels) <= _MOST_TICKS else math.ceil(len(labels) / 8))
        texts = [shortened(labels[tick], 14) for tick in ticks]
        axis.set_ticks(ticks, texts, rotation=rotation, fontsize=6.5, parse_math=False)
    return ax


def receptive_fields(model: BoltzmannMachine, shape: Shape = None, *, ax: Axes | None = None) -> Axes:
    """The first 100 hidden units' weights to the visible ones, each as an image of `shape` (by default square)."""
    check_model(model)
    fields = model.weights[np.flatnonzero(model.graph.is_hidden)[:_MOST_IMAGES]][:, ~model.graph.is_hidden]
    if not model.hidden:
        raise InputError("This model has no hidden units, and so no receptive fields; see plots.weights.")
    _show_signed(ax := axes_or_new(ax), _mosaic(fields.toarray(), shape))
    ax.set_axis_off()
    return ax


def images(rows: Any, shape: Shape = None, *, columns: int | None = None, ax: Axes | None = None) -> Axes:
    """The first 100 rows of values from 0 to 1, each as an image. Gaps are blue.

    For samples, pass the visible columns: `sampleset.record.sample[:, : len(model.visible)]`.
    """
    values = np.atleast_2d(real_array(rows.record.sample if isinstance(rows, dimod.SampleSet) else rows, "Images"))
    mosaic, ax = _mosaic(np.nan_to_num(values[:_MOST_IMAGES], nan=-1), shape, columns), axes_or_new(ax)
    image = ax.imshow(mosaic, "gray_r", vmin=-1e-9, vmax=1, interpolation="nearest")
    image.set_cmap(image.get_cmap().with_extremes(under="#a6d3f0", bad="0.8"))
    ax.set_axis_off()
    return ax


def completions(
    model: BoltzmannMachine, data: Any, shape: Shape = None, *, ax: Axes | None = None, seed: Seed = 0
) -> Axes:
    """The first 12 rows with their gaps, above the same rows completed."""
    rows = code_for(model, data).rows[:12]
    cues = np.where(rows == GAP, np.nan, rows)
    filled = filled_in(model, rows, Precision(), random_generator(seed), draw=False)
    return images(np.concatenate([cues, filled]), shape, columns=len(rows), ax=ax)


def energies(model: BoltzmannMachine, sampleset: dimod.SampleSet, *, ax: Axes | None = None, seed: Seed = 0) -> Axes:
    """A histogram of the samples' energies, over that of exact draws or, failing those, default ones."""
    check_model(model)
    rows, counts = read_sampleset(sampleset, model.labels)
    name, reads = ("exact", 200_000) if exact_method(model.network, 1e9) else ("gibbs", 2048)
    sampled, true = model.energy(rows), sample(model, name, num_reads=reads, seed=seed).record.energy
    ax, edges = axes_or_new(ax), np.histogram_bin_edges(np.concatenate([sampled, true]), 40).tolist()
    ax.hist(sampled, edges, weights=counts, density=True, color=COLOURS[0], alpha=0.55, label="sampled")
    ax.hist(true, edges, density=True, histtype="step", color="black", label=name)
    ax.legend(frameon=False)
    return dress(ax, "Energy", "Density")


def layout(placed: "Layout", *, ax: Axes | None = None) -> Axes:  # noqa: UP037 (not imported at run time)
    """An `Annealer.layout` on its chip: a colour for each copy, heavy lines for chains, and grey for idle qubits."""
    from bm_quantum.hardware.lattice import qubit_positions

    if not hasattr(placed, "wiring"):
        raise InputError(f"Expected a layout, such as annealer.layout(bqm), not {type(placed).__name__}.")
    ax, everywhere, wiring = axes_or_new(ax), qubit_positions(placed.device), placed.wiring
    points, colours = (everywhere[placed.qubits], np.array(COLOURS[:6])[placed.chains // placed.topology.num_units % 6])
    size = 12_000 / max(400, len(everywhere))
    ax.scatter(everywhere[:, 0], everywhere[:, 1], s=size, c="0.85", linewidths=0)
    lines = np.stack([points[wiring.first], points[wiring.second]], axis=1)
    widths = np.where(placed.links < 0, 0.7, 0.15) * math.sqrt(size)
    ax.add_collection(LineCollection(list(lines), colors=colours[wiring.first].tolist(), linewidths=widths.tolist()))
    ax.scatter(points[:, 0], points[:, 1], s=size, c=colours, linewidths=0)
    ax.set_title(f"{placed.copies} copies on {placed.device.name}", fontsize=10, parse_math=False)
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax


def dress(ax: Axes, across: str, up: str) -> Axes:
    ax.set(xlabel=across, ylabel=up)
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=8.5)
    return ax


def _history(result: Any) -> Sequence[dict[str, Any]]:
    history = getattr(result, "history", result)
    if not isinstance(history, Sequence) or not all(isinstance(record, dict) for record in history):
        raise InputError(f"Expected what fit returned, or its history, not {type(result).__name__}.")
    return history


def _series(result: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    points = [(record["step"], record[name]) for record in _history(result) if record.get(name) is not None]
    steps, values = np.array(points).reshape(-1, 2).T
    return steps, values


def _batches(result: Any) -> list[dict[str, Any]]:
    """The first record of each batch of reads."""
    records = {record["submissions"]: record for record in _history(result)[::-1] if "chain_break_fraction" in record}
    if not records:
        raise InputError("This history has no reads from a device; it must come from training on an Annealer.")
    return list(records.values())[::-1]


def _show_signed(ax: Axes, values: np.ndarray, **options: Any) -> Any:
    reach = np.nanquantile(np.abs(values), 0.999) or np.nanmax(np.abs(values)) or 1.0
    return ax.imshow(values, "RdBu_r", vmin=-reach, vmax=reach, interpolation="nearest", **options)


def _mosaic(rows: np.ndarray, shape: Shape, columns: int | None = None) -> np.ndarray:
    """The rows as a grid of images, with NaN between them."""
    height, width = shape or (math.isqrt(rows.shape[-1]),) * 2
    if rows.ndim != 2 or not rows.size or height * width != rows.shape[1] or height < 1:
        raise InputError(f"Rows of shape {rows.shape} are not images of {height}×{width}; pass shape=(height, width).")
    columns = columns or math.ceil(math.sqrt(len(rows)))
    tiles = np.full((len(rows) + -len(rows) % columns, height + 1, width + 1), np.nan)
    tiles[: len(rows), 1:, 1:] = rows.reshape(-1, height, width)
    grid = tiles.reshape(-1, columns, height + 1, width + 1).swapaxes(1, 2).reshape(-1, columns * (width + 1))
    return np.pad(grid, (0, 1), constant_values=np.nan)
