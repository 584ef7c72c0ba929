"""Training through Ocean's real client and a simulated device on loopback."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import dimod
import numpy as np
from dwave.system import DWaveSampler

import bm_quantum as bmq
from benchmarks import datasets
from benchmarks.timing import SEEDS, Row, duration, timed, with_spread
from bm_quantum.research.families import bars_and_stripes
from bm_quantum.testing import LoopbackServer


def loopback(folder: Path) -> Iterator[Row]:
    qpu = bmq.SimulatedQPU(folder / "hardware" / "solver_Advantage2_system1.5.json.gz")
    with LoopbackServer(qpu) as server, tempfile.TemporaryDirectory() as scratch:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("DWAVE_")}

        def command(line: str) -> str:
            arguments = [sys.executable, "-m", "bm_quantum", *line.split(), "--quiet"]
            return subprocess.check_output(arguments, cwd=scratch, env=environment | server.environment, text=True)

        for name, rows in zip(("train", "test"), datasets.small_digits(folder), strict=True):
            np.savetxt(Path(scratch, f"{name}.csv"), rows, "%d", ",")
        for name, option in (("`qpu`", ""), ("`--twin`", "--twin")):
            line = f"train train.csv --hidden 16 --sampler qpu --seed 0 --out run{option} {option}"
            _, seconds = timed(command, line)
            score = json.loads(command(f"evaluate run{option}/model.npz test.csv --json"))["log_likelihood"]
            yield {
                "Sampler": name,
                "Test NLL": f"{-score:.2f}",
                "Jobs so far, with the probe": f"{len(server.problems)}",
                "Simulated QPU time so far": f"{qpu.billed:.2f} s",
                "Wall time": duration(seconds),
            }


class _InLine(bmq.Annealer):
    """With a `sample` of its own, it is asked for one batch at a time."""

    def sample(self, bqm: dimod.BinaryQuadraticModel, **options: object) -> dimod.SampleSet:
        return super().sample(bqm, **options)


def _through_a_queue(shape: bmq.BoltzmannMachine, rows: np.ndarray, kind: str, seed: int) -> tuple[float, float]:
    """The NLL of the rows, and the seconds. The layout is found beforehand."""
    qpu = bmq.SimulatedQPU(size=6, mode="thermal", seed=seed)
    with LoopbackServer(qpu, queue_seconds=1.0) as server, DWaveSampler(**server.config) as sampler:
        annealer = _InLine(sampler) if kind == "in line" else bmq.Annealer(sampler)
        annealer.layout(shape.to_bqm())
        result, seconds = timed(bmq.fit, shape, rows, annealer.twin() if kind == "twin" else annealer, seed=seed)
    return -result.info["log_likelihood"], seconds


def in_flight(folder: Path) -> Iterator[Row]:
    court = bmq.read_data(folder / "surveys" / "supreme-court.txt").to_numpy()
    cases = {
        "Supreme Court, fully connected": (bmq.BoltzmannMachine.fully_connected(9), court),
        "Supreme Court, 4 hidden": (bmq.BoltzmannMachine.restricted(9, 4), court),
        "Bars and stripes, 16+16": (bmq.BoltzmannMachine.restricted(16, 16), bars_and_stripes()),
    }
    for name, (shape, rows) in cases.items():
        row, seconds = {"Work": name}, {}
        for kind in ("twin", "in line", "in flight"):
            scores, seconds[kind] = np.transpose([_through_a_queue(shape, rows, kind, seed) for seed in SEEDS])
            row[kind.capitalize()] = f"{np.median(scores):.3f} in {duration(np.median(seconds[kind]))}"
        yield row | {"Share of the time": with_spread(seconds["in flight"] / seconds["in line"], "{:.2f}")}
