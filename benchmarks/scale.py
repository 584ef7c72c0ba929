"""Time and peak memory at the usual size and at ten times it, each in a process of its own."""

import resource
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import scipy.sparse

import bm_quantum as bmq
from benchmarks.timing import Row, duration, timed

Job = tuple[Callable[[], object], int]


def _sparse(size: int) -> bmq.BoltzmannMachine:
    upper = scipy.sparse.triu(scipy.sparse.random_array((size, size), density=10 / size, rng=0), 1)
    upper.data = 2 * upper.data - 1
    return bmq.BoltzmannMachine(np.zeros(size), upper + upper.T)


def _rows(count: int, width: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2, size=(count, width), dtype=np.int8)


def sample_sparse(size: int) -> Job:
    model = _sparse(size)
    return lambda: bmq.sample(model, num_reads=256, seed=0), 256 * size + 2 * model.parameters.nbytes


def fit_sparse(size: int) -> Job:
    model, rows = _sparse(size), _rows(500, size)
    return lambda: bmq.fit(model, rows, steps=100, seed=0), rows.nbytes + 4 * model.parameters.nbytes


def fit_rows(size: int) -> Job:
    model, rows = bmq.BoltzmannMachine.restricted(100, 16), _rows(size, 100)
    return lambda: bmq.log_likelihood(bmq.fit(model, rows, steps=1000, seed=0).model, rows), rows.nbytes + 8 * size


def many_reads(size: int) -> Job:
    model = _sparse(16)
    return lambda: bmq.sample(model, num_reads=size, seed=0), 32 * size


_JOBS = {
    sample_sparse: ("256 reads of a sparse machine of {:,} units", 100_000),
    fit_sparse: ("100 training steps on a sparse machine of {:,} units", 100_000),
    fit_rows: ("Training on and scoring {:,} rows of 100", 1_000_000),
    many_reads: ("{:,} reads of 16 units", 10_000_000),
}


def scale(_: Path) -> Iterator[Row]:
    for job, (name, size) in _JOBS.items():
        commands = ([sys.executable, "-m", __name__, job.__name__, str(count)] for count in (size // 10, size))
        tenth, (seconds, peak, data) = (
            list(map(float, subprocess.check_output(command).split())) for command in commands
        )
        memory = {"Peak memory": f"{peak / 1e6:.0f} MB", "Input and output": f"{data / 1e6:.0f} MB"}
        yield {"Work": name.format(size), "At a tenth": duration(tenth[0]), "Time": duration(seconds), **memory}


if __name__ == "__main__":
    build = globals()[sys.argv[1]]
    build(100)[0]()
    action, size_of_data = build(int(sys.argv[2]))
    print(timed(action)[1], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, size_of_data)
