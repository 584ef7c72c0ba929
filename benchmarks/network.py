"""Error bars and sparse networks, against machines whose couplings are known."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bm_quantum as bmq
from benchmarks import nodewise
from benchmarks.timing import Row, duration, timed
from benchmarks.truths import rows_from, truth
from bm_quantum.interactions.tables import Interactions

Machine = bmq.BoltzmannMachine

# No default was chosen on these seeds.
_FIRST_SEED = 1000
# The graph, its spins and coupling; the rows and their share of gaps; the number of runs; and the options of `fit`.
_SMALL_CASES: list[tuple[str, int, float, int, float, int, dict[str, Any]]] = [
    ("dense", 8, 0.3, 2000, 0, 40, {}),
    ("dense", 8, 0.3, 2000, 0.3, 40, {}),
    ("dense", 8, 0.3, 200, 0, 40, {}),
    ("dense", 8, 0.3, 200, 0.2, 40, {}),
    ("dense", 8, 0.3, 500, 0.2, 40, {"l2": 0}),
    ("dense", 8, 0.3, 2000, 0, 40, {"l2": 0.01}),
    ("dense", 10, 0.08, 500, 0, 30, {}),
    ("dense", 12, 0.5, 500, 0, 40, {}),
    ("random", 10, 0.4, 300, 0, 30, {}),
    ("dense", 30, 0.1, 1000, 0, 4, {}),
    ("dense", 30, 0.25, 500, 0, 4, {}),
    ("dense", 30, 0.1, 10_000, 0.2, 3, {}),
    ("random", 30, 0.4, 1000, 0.2, 4, {}),
    ("random", 30, 0.4, 2000, 0, 4, {"l2": 0}),
    ("random", 30, 0.4, 2000, 0, 10, {"l1": "auto"}),
]
_LARGE_CASES: list[tuple[str, int, float, int, float, int, dict[str, Any]]] = [
    ("dense", 60, 0.08, 3000, 0.2, 1, {}),
    ("random", 100, 0.4, 2000, 0, 1, {}),
    ("random", 100, 0.4, 5000, 0.2, 1, {}),
    ("dense", 100, 0.08, 1000, 0, 1, {}),
    ("dense", 100, 0.05, 10_000, 0, 1, {"l2": 0}),
]
# The graph, its spins and coupling, the rows, the number of runs, and the options of `truth`.
_SPARSE_CASES: list[tuple[str, int, float, int, int, dict[str, float]]] = [
    ("random", 30, 0.3, 250, 5, {}),
    ("random", 30, 0.4, 2000, 4, {}),
    ("lattice", 30, 0.35, 1000, 4, {"positive": 1}),
    ("scale-free", 30, 0.3, 2000, 4, {"field": -0.5}),
    ("random", 100, 0.3, 500, 2, {}),
    ("small-world", 100, 0.3, 1000, 1, {}),
]


def coverage(_: Path) -> Iterator[Row]:
    for case in _SMALL_CASES:
        yield _coverage_of_spins(*case)
    for num_rows, gaps in [(3000, 0.0), (600, 0.2)]:
        runs = [_categorical_run(num_rows, gaps, _FIRST_SEED + run) for run in range(30)]
        yield _coverage_row("6 columns of 2 to 5 values", num_rows, gaps, {}, runs)


def large_coverage(_: Path) -> Iterator[Row]:
    for case in _LARGE_CASES:
        yield _coverage_of_spins(*case)


def _coverage_of_spins(
    kind: str, size: int, coupling: float, num_rows: int, gaps: float, num_runs: int, options: dict[str, Any]
) -> Row:
    runs = []
    for seed in range(_FIRST_SEED, _FIRST_SEED + num_runs):
        true = truth(kind, size, coupling, seed)
        runs.append((true, Machine.fully_connected(size), rows_from(true, num_rows, seed, gaps), seed))
    return _coverage_row(f"{kind}, {size} spins, {coupling}", num_rows, gaps, options, runs)


def _categorical_run(num_rows: int, gaps: float, seed: int) -> tuple[Machine, Machine, np.ndarray, int]:
    """Half of the pairs of columns are linked."""
    rng, widths = np.random.default_rng(seed), np.array([1, 1, 2, 2, 3, 4])
    words = pd.DataFrame({f"q{index}": np.resize(list("abcde")[: width + 1], 60) for index, width in enumerate(widths)})
    with warnings.catch_warnings(action="ignore", category=bmq.QualityWarning):
        shape = bmq.fit(Machine.fully_connected(list(words)), words, steps=1, seed=0).model
    topology = shape.graph.topology
    is_linked = (rng.random((len(widths),) * 2) < 0.5)[tuple(topology.variable_of[[topology.first, topology.second]])]
    weights = rng.normal(0, 0.8, topology.num_links) * is_linked
    true = shape.with_parameters(np.r_[rng.normal(-0.3, 0.4, topology.num_units), weights])
    is_gap = np.repeat(rng.random((num_rows, len(widths))) < gaps, widths, axis=1)
    rows = pd.DataFrame(np.where(is_gap, np.nan, rows_from(true, num_rows, seed)), columns=true.labels)
    return true, shape.with_parameters(np.zeros(len(shape.parameters))), rows, seed


def _coverage_row(name: str, num_rows: int, gaps: float, options: dict[str, Any], runs: list[Any]) -> Row:
    pairs, fields, seconds = [], [], np.zeros(2)
    for true, shape, rows, seed in runs:
        with warnings.catch_warnings(action="ignore", category=bmq.QualityWarning):
            result, training = timed(bmq.fit, shape, rows, seed=seed, **options)
        found, known = Interactions(result, rows), Interactions(true, rows)
        table, finding = timed(found.couplings)
        seconds += training, finding
        ends = (known.columns.first, known.columns.second)
        true_weights = dict(zip(zip(*ends, strict=True), known.weights, strict=True))
        table["true"] = [
            true_weights.get(pair, 0) for pair in zip(found.columns.first, found.columns.second, strict=True)
        ]
        pairs.append(table.assign(p_value=found.errors.p_values))
        fields.append(found.fields(spins=True).assign(true=true.spin_parameters()[0]))
    pair, field = pd.concat(pairs), pd.concat(fields)
    is_covered, is_real = (pair.weight - pair.true).abs() <= 1.96 * pair.stderr, pair.true != 0
    has_both_kinds = not is_real.all()
    return {
        "Truth": name,
        "Rows": f"{num_rows:,}" + (f", {gaps:.0%} gaps" if gaps else ""),
        "Options": ", ".join(f"`{key}={value!r}`" for key, value in options.items()),
        "Intervals": f"{len(pair):,}",
        "Covered": f"{is_covered.mean():.1%}",
        "Real links": f"{is_covered[is_real].mean():.0%}" if has_both_kinds else "",
        "Absent, p < 0.05": f"{(pair.p_value[~is_real] < 0.05).mean():.1%}" if has_both_kinds else "",
        "Spin fields": f"{((field.field - field.true).abs() <= 1.96 * field.stderr).mean():.0%}",
        "Training, errors": ", ".join(duration(each / len(runs)) for each in seconds),
    }


def sparse(_: Path) -> Iterator[Row]:
    methods = {
        '`l1="auto"`': _our_links,
        "Node-wise, EBIC": nodewise.links_by_ebic,
        "Node-wise, cross-validated": nodewise.links_by_cross_validation,
    }
    for find in methods.values():
        find(rows_from(truth("random", 30, 0.3, 0), 200, 0))  # loads the compiled code
    for kind, size, coupling, num_rows, num_runs, options in _SPARSE_CASES:
        scores: dict[str, list[tuple[float, float]]] = {name: [] for name in methods}
        for seed in range(_FIRST_SEED, _FIRST_SEED + num_runs):
            true = truth(kind, size, coupling, seed, **options)
            rows, is_true = rows_from(true, num_rows, seed), true.weights.toarray() != 0
            for name, find in methods.items():
                is_found, seconds = timed(find, rows)
                scores[name].append((2 * (is_found & is_true).sum() / (is_found.sum() + is_true.sum()), seconds))
        means = {name: np.mean(each, axis=0) for name, each in scores.items()}
        figures = {name: f"{score:.3f} in {duration(seconds)}" for name, (score, seconds) in means.items()}
        yield {"Truth": f"{kind}, {size} spins, {coupling}", "Rows": f"{num_rows:,}", "Runs": f"{num_runs}", **figures}


def _our_links(rows: np.ndarray) -> np.ndarray:
    return bmq.fit(Machine.fully_connected(rows.shape[1]), rows, l1="auto", seed=0).model.weights.toarray() != 0
