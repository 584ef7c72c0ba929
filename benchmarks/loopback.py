"""The `train` command on the small digits, through Ocean's real client and a simulated device on loopback."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import bm_quantum as bmq
from benchmarks import datasets
from benchmarks.timing import Row, duration, timed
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
        _, seconds = timed(command, "train train.csv --hidden 16 --sampler qpu --seed 0 --out run")
        score = json.loads(command("evaluate run/model.npz test.csv --json"))["log_likelihood"]
        yield {
            "Test NLL": f"{-score:.2f}",
            "Jobs, with the probe": f"{len(server.problems)}",
            "Simulated QPU time": f"{qpu.billed:.2f} s",
            "Wall time": duration(seconds),
        }
