"""Fully connected machines beside ConIII (Lee and Daniels, 2019). CONIII_PYTHON names a Python that has it."""

import itertools
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import bm_quantum as bmq
from benchmarks import datasets
from benchmarks.timing import Row, duration, timed

Machine = bmq.BoltzmannMachine

_STEPS_TO_TRY = (12, 25, 50, 100, 200, 400)
# So many more than the rows that their noise adds 0.25 to an error, in quadrature.
_READS_PER_ROW = 16
_MOST_SPINS_TO_ENUMERATE = 20


def coniii(folder: Path) -> Iterator[Row]:
    if "CONIII_PYTHON" not in os.environ:
        print("Set CONIII_PYTHON to a Python that has ConIII; see docs/benchmarks.md.", file=sys.stderr)
        return
    court = bmq.read_data(folder / "surveys" / "supreme-court.txt").to_numpy(np.int8)
    yield from _compared("Supreme Court", court, {"Enumerate": 0, "Pseudo": 0, "MPF": 0})
    # ConIII holds every pair's product in every row, which for all the repeats would take 9 GB.
    cells = datasets.retina(folder)[::10, :, :50].reshape(-1, 50)
    yield from _compared("50 retinal cells", cells, {"Pseudo": 0, "MCH": 45})


def _compared(name: str, rows: np.ndarray, seconds_allowed: dict[str, float]) -> Iterator[Row]:
    """Each solver, beside our quickest run whose error is no larger."""
    _ours(rows[:, :9])  # loads the compiled code
    default = _ours(rows)
    runs = [*(_ours(rows, steps) for steps in _STEPS_TO_TRY), default]
    yield {"Data": name, "Solver": "`fit`, by default", **_figures(*default), "Ours at that error": "", "Speed-up": ""}
    for solver, allowed in seconds_allowed.items():
        model, seconds = _theirs(solver, rows, allowed)
        error = moment_error(model, rows)
        # An error under a hundredth of the data's own is as good as none.
        ours = min((own for own_error, own in runs if own_error <= max(error, 0.01)), default=None)
        match = {"Ours at that error": duration(ours), "Speed-up": f"{seconds / ours:,.1f}×"} if ours else {}
        unmatched = {"Ours at that error": "not reached", "Speed-up": ""}
        yield {"Data": name, "Solver": f"ConIII `{solver}`", **_figures(error, seconds), **(match or unmatched)}


def _figures(error: float, seconds: float) -> Row:
    return {"Error": f"{error:.2f}", "Time": duration(seconds)}


def _ours(rows: np.ndarray, steps: int | None = None) -> tuple[float, float]:
    with warnings.catch_warnings(action="ignore", category=bmq.QualityWarning):
        result, seconds = timed(bmq.fit, Machine.fully_connected(rows.shape[1]), rows, steps=steps, seed=0)
    return moment_error(result.model, rows), seconds


def _theirs(solver: str, rows: np.ndarray, seconds_allowed: float) -> tuple[Machine, float]:
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder) / "spins.npy", Path(folder) / "answer.npz"
        np.save(source, 2 * rows - 1)
        script = Path(__file__).with_name("coniii_solvers.py")
        command = [os.environ["CONIII_PYTHON"], "-W", "ignore", script, solver, source, str(seconds_allowed), out]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        with np.load(out) as answer:
            multipliers, seconds = answer["multipliers"], float(answer["seconds"])
    size = rows.shape[1]
    couplings = dict(zip(itertools.combinations(range(size), 2), -multipliers[size:], strict=True))
    return Machine.from_ising(-multipliers[:size], couplings), seconds


def moment_error(model: Machine, rows: np.ndarray) -> float:
    """The root mean square error of the means and pair moments, in standard errors of the data's."""
    size, topology = rows.shape[1], model.graph.topology

    def moments(states: np.ndarray) -> np.ndarray:
        parts = (part.astype(np.float32) for part in np.array_split(states, len(states) // 50_000 + 1))
        products = sum((part.T @ part).astype(np.float64) for part in parts) / len(states)
        return np.concatenate([products.diagonal(), products[topology.first, topology.second]])

    if size <= _MOST_SPINS_TO_ENUMERATE:
        own = bmq.exact_moments(model)[1]
    else:
        # A model that is too hard for this effort has run away from the data, and needs no precise verdict.
        with warnings.catch_warnings(action="ignore", category=bmq.QualityWarning):
            reads = bmq.sample(model, num_reads=_READS_PER_ROW * len(rows), seed=1, effort=0.05)
        own = moments(reads.record.sample)
    data = moments(rows)
    return float(np.sqrt(np.mean((own - data) ** 2 / ((data * (1 - data) + 1 / len(rows)) / len(rows)))))
