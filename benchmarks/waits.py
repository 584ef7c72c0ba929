"""What users wait for on a chip's graph, and as weights grow."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import networkx as nx
import numpy as np

import bm_quantum as bmq
from benchmarks.timing import SEEDS, Row, best_seconds, duration, with_spread
from bm_quantum.research.families import family_graph

Machine = bmq.BoltzmannMachine
_ROWS, _VISIBLE, _CLASSES = 512, 200, 10
_STEPS = 1000


def _zephyr_jobs(deviation: float, seed: int) -> tuple[dict[str, Callable[[], object]], float]:
    """The calls, and the seconds of one plain sweep."""
    rng, graph = np.random.default_rng(100 + seed), nx.convert_node_labels_to_integers(family_graph("zephyr", 5))
    shape = Machine.from_graph(graph, hidden=np.sort(rng.permutation(len(graph))[_VISIBLE:]).tolist())
    model = shape.with_parameters(rng.normal(0, deviation, len(shape.parameters)))
    rows = rng.integers(2, size=(_ROWS, _VISIBLE))
    cues = np.where(rng.random(rows.shape) < 0.2, np.nan, rows)
    jobs = {
        "`classify`": lambda: bmq.classify(model, rows, model.visible[:_CLASSES], seed=seed),
        "`complete`": lambda: bmq.complete(model, cues, seed=seed),
        "`sample`": lambda: bmq.sample(model, num_reads=_ROWS, seed=seed),
    }
    return jobs, best_seconds(bmq.sample, model, num_reads=_ROWS, num_sweeps=1000, repeats=2) / 1000


def zephyr(_: Path) -> Iterator[Row]:
    for job in _zephyr_jobs(0.3, 0)[0].values():
        job()
    for deviation in (0.1, 0.3, 0.6):
        cases = [_zephyr_jobs(deviation, seed) for seed in SEEDS]
        row = {"Weights' deviation": f"{deviation}", "One sweep": duration(np.median([sweep for _, sweep in cases]))}
        for name in cases[0][0]:
            sweeps = [best_seconds(jobs[name], repeats=1) / sweep for jobs, sweep in cases]
            row[name] = with_spread(sweeps, "{:,.0f}")
        yield row


def _seconds_of_a_step(shape: Machine, deviation: float, seed: int) -> float:
    """From the first record to the last but one, with renewals and scores. The rate is too low to move the weights."""
    rng, size = np.random.default_rng(seed), len(shape.labels)
    model = shape.with_parameters(np.r_[np.zeros(size), rng.normal(0, deviation, len(shape.links))])
    model = model.with_parameters(np.r_[-model.weights.sum(axis=1) / 2, model.parameters[size:]])
    rows = bmq.sample(model, num_reads=2000, num_sweeps=20, seed=seed).record.sample[:, : len(shape.visible)]
    marks = []

    def mark(_: Machine, record: dict) -> None:
        marks.append((record["step"], time.perf_counter()))

    bmq.fit(model, rows, steps=_STEPS, learning_rate=1e-6, l2=0, seed=seed, callback=mark)
    steps, seconds = np.subtract(marks[-2], marks[0])
    return seconds / steps


def growth(_: Path) -> Iterator[Row]:
    _seconds_of_a_step(Machine.restricted(40, 40), 0.1, 0)
    shapes = {"Restricted, 600×64": Machine.restricted(600, 64), "Fully connected, 150": Machine.fully_connected(150)}
    for name, shape in shapes.items():
        row = {"Machine": name}
        for deviation in (0.03, 0.5, 5):
            seconds = [_seconds_of_a_step(shape, deviation, seed) for seed in SEEDS]
            row[f"Weights of {deviation}"] = with_spread(seconds, duration)
        yield row
