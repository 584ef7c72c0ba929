"""Small calls, start-up, and the overhead of each interface."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import networkx as nx
import numpy as np
import pandas as pd
from dwave.samplers import SimulatedAnnealingSampler

import bm_quantum as bmq
from benchmarks import datasets
from benchmarks.timing import Row, best_seconds, duration, timed
from bm_quantum.research.families import spin_glass

Machine = bmq.BoltzmannMachine


def _row(work: str, ours: float, other: str = "", theirs: float = 0.0) -> Row:
    return {"Work": work, "Time": duration(ours), "Beside": f"{other}: {duration(theirs)}" if other else ""}


def _small_samples() -> Iterator[Row]:
    model = Machine.from_bqm(bqm := spin_glass(nx.complete_graph(16)))
    for reads, sweeps in [(100, 1000), (100, 10), (1, 1000), (1, 10)]:
        options = {"num_reads": reads, "num_sweeps": sweeps, "repeats": 50}
        theirs = best_seconds(SimulatedAnnealingSampler().sample, bqm, beta_range=(0.1, 1), **options)
        yield _row(
            f"`sample`, 16 units, {reads} × {sweeps} sweeps", best_seconds(bmq.sample, model, **options), "neal", theirs
        )


def _commands(folder: Path, scratch: str) -> Iterator[Row]:
    def run(*arguments: object) -> None:
        environment = os.environ | {"NUMBA_CACHE_DIR": scratch}
        subprocess.run(
            [sys.executable, "-m", "bm_quantum", *map(str, arguments)], env=environment, check=True, capture_output=True
        )

    train = ("train", folder / "density" / "nltcs.train.csv.gz", "--out", f"{scratch}/run", "--overwrite")
    yield _row("`bm-quantum --help`", best_seconds(run, "--help"))
    yield _row("`bm-quantum train` on nltcs, the very first run", timed(run, *train)[1])
    yield _row("`bm-quantum train` on nltcs, with its report", best_seconds(run, *train))
    yield _row(
        "`bm-quantum sample`, a million reads to CSV",
        best_seconds(run, "sample", f"{scratch}/run/model.npz", "--reads", 10**6, repeats=2),
    )
    for command in ("evaluate", "complete"):
        seconds = best_seconds(run, command, f"{scratch}/run/model.npz", train[1], repeats=2)
        yield _row(f"`bm-quantum {command}` on nltcs", seconds)


def _hardware(folder: Path, scratch: str) -> Iterator[Row]:
    qpu = bmq.SimulatedQPU(folder / "hardware" / "solver_Advantage2_system1.5.json.gz")
    bqm, device_seconds = spin_glass(nx.complete_graph(9)), []
    with mock.patch.dict(os.environ, BM_QUANTUM_CACHE=scratch):
        yield _row("A new layout of 9 units", timed(bmq.Annealer(qpu).layout, bqm)[1])
        yield _row(
            "A new layout of 64 units, all linked",
            timed(bmq.Annealer(qpu).layout, spin_glass(nx.complete_graph(64)))[1],
        )
        restricted = spin_glass(nx.complete_bipartite_graph(32, 32))
        yield _row("A new layout of 32×32 units", timed(bmq.Annealer(qpu).layout, restricted)[1])
        yield _row("A cached layout", timed((annealer := bmq.Annealer(qpu)).layout, bqm)[1])
        real_sample, reads = qpu.sample, 100 * annealer.layout(bqm).copies

        def timed_sample(*arguments: object, **options: object) -> object:
            answer, seconds = timed(real_sample, *arguments, **options)
            device_seconds.append(seconds)
            return answer

        with mock.patch.object(qpu, "sample", timed_sample):
            own = [timed(annealer.sample, bqm, num_reads=reads, top_up=False)[1] - device_seconds[-1] for _ in range(6)]
    yield _row("Our own work for 100 reads of a full chip", min(own))


def _reading(scratch: str) -> Iterator[Row]:
    text = np.full((10**6, 200), ord(","), np.uint8)
    text[:, ::2], text[:, -1] = np.random.default_rng(0).integers(48, 50, (10**6, 100), np.uint8), ord("\n")
    (path := Path(scratch, "big.csv")).write_bytes(
        ",".join(f"c{i}" for i in range(100)).encode() + b"\n" + text.tobytes()
    )
    ours, theirs = (best_seconds(read, path, repeats=2) for read in (bmq.read_data, pd.read_csv))
    yield _row("`read_data`, a million rows of 100", ours, "`pandas.read_csv`", theirs)


def _interfaces(folder: Path) -> Iterator[Row]:
    import torch

    from bm_quantum.sklearn import BoltzmannEstimator
    from bm_quantum.torch import BoltzmannPrior

    train, estimator = datasets.splits(folder, "adult").train, BoltzmannEstimator(64, n_iter=4, random_state=0)
    plain = best_seconds(bmq.fit, Machine.restricted(123, 64), train, steps=2000, seed=0, repeats=2)
    yield _row("`BoltzmannEstimator.fit` on adult", best_seconds(estimator.fit, train, repeats=2), "`fit`", plain)
    model = estimator.model_
    yield _row(
        "`transform`",
        best_seconds(estimator.transform, train, repeats=9),
        "`encode`",
        best_seconds(bmq.encode, model, train, repeats=9),
    )
    prior, batch = BoltzmannPrior(model, seed=0), torch.tensor(train[:256]).float()
    ours = best_seconds(lambda: [prior.loss(batch).backward() for _ in range(500)]) / 500
    plain = best_seconds(bmq.fit, model, train, steps=2000, l2=0, seed=0, repeats=2) / 2000
    yield _row("`BoltzmannPrior.loss` and its gradient", ours, "a step of `fit`", plain)


def latency(folder: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        for part in (
            _small_samples(),
            _commands(folder, scratch),
            _hardware(folder, scratch),
            _reading(scratch),
            _interfaces(folder),
        ):
            yield from part
