"""Time to a given quality, beside the peers."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import networkx as nx
import numpy as np

import bm_quantum as bmq
from benchmarks import datasets, peers
from benchmarks.timing import Row, duration, timed
from bm_quantum.kernels.runtime import one_thread
from bm_quantum.research.families import bars_and_stripes, family_graph

Machine = bmq.BoltzmannMachine
_CHECKS = 5
_STEPS = [round(10 * 2 ** (half / 2)) for half in range(24)]


def _best_of_peer(updates: peers.Updates, seconds: float, score: Callable[[Machine], float]) -> tuple[float, float]:
    """The best NLL at evenly spaced moments, and the training time until the first to come within 0.01 of it."""
    curve, spent = [], 0.0
    next(updates)
    for check in range(1, _CHECKS + 1):
        began = time.perf_counter()
        while spent + time.perf_counter() - began < seconds * check / _CHECKS:
            current = next(updates)
        spent += time.perf_counter() - began
        curve.append((score(current()), spent))
    return next(point for point in curve if point[0] <= min(curve)[0] + 0.01)


def _race(
    name: str,
    shape: Machine,
    train: np.ndarray,
    test: np.ndarray,
    peer: str,
    settings: list[tuple[float, ...]],
    seconds: float,
) -> Row:
    def score(model: Machine) -> float:
        return -bmq.log_likelihood(model, test, seed=0, effort=0.05).value

    build = {
        "plugin": peers.plugin,
        "plugin on neal": peers.plugin_on_neal,
        "BernoulliRBM": peers.bernoulli_rbm,
        "rbms": peers.rbms,
    }[peer]
    goal, theirs = min(_best_of_peer(build(shape, train, *setting), seconds, score) for setting in settings)
    bmq.fit(shape, train, steps=2)
    for steps in _STEPS:
        result, ours = timed(bmq.fit, shape, train, steps=steps, seed=0)
        if has_reached := score(result.model) <= goal:
            break
    with one_thread():
        one = timed(bmq.fit, shape, train, steps=steps, seed=0)[1]
    times = {"Peer's time": duration(theirs), "Ours": duration(ours) if has_reached else "not reached"}
    ratios = {"Ratio": f"{theirs / ours:.1f}×", "On one thread": f"{theirs / one:.1f}×"}
    return {"Work": name, "Peer": peer, "Its best test NLL": f"{goal:.3f}", **times, **ratios}


def _pegasus_problem() -> tuple[Machine, np.ndarray]:
    """A fully visible machine on P3, and draws from it."""
    shape = Machine.from_graph(nx.convert_node_labels_to_integers(family_graph("pegasus", 3)))
    couplings = np.random.default_rng(0).normal(0, 0.2, len(shape.links))
    truth = Machine.from_ising([0] * len(shape.labels), dict(zip(shape.links, couplings, strict=True)))
    return shape, bmq.sample(truth, num_reads=25_000, seed=0).record.sample


def training(folder: Path) -> Iterator[Row]:
    bars, (pegasus, draws) = bars_and_stripes(), _pegasus_problem()
    yield _race(
        "Bars and stripes, 16+16",
        Machine.restricted(16, 16),
        bars,
        bars,
        "plugin on neal",
        [(0.01, 50), (0.03, 50)],
        10,
    )
    train, _, test = datasets.splits(folder, "nltcs")
    yield _race(
        "nltcs, fully connected", Machine.fully_connected(16), train, test, "plugin", [(0.003, 1), (0.01, 3)], 8
    )
    yield _race("Pegasus P3, 128 units", pegasus, draws[:20_000], draws[20_000:], "plugin", [(0.001, 1), (0.003, 1)], 8)
    for name, hidden, seconds in [("adult", 23, 10), ("MNIST", 20, 15)]:
        train, _, test = datasets.splits(folder, name)
        for peer, rates in [("BernoulliRBM", [(0.03,), (0.1,)]), ("rbms", [(0.05,), (0.3,)])]:
            shape = Machine.restricted(train.shape[1], hidden)
            yield _race(f"{name}, {hidden} hidden", shape, train, test[:10_000], peer, rates, seconds)


def ais(folder: Path) -> Iterator[Row]:
    """Errors are root mean squares over seeds, from a long run's answer."""
    import torch
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.partition_function.ais import compute_partition_function_ais

    model = bmq.fit(Machine.restricted(784, 500), datasets.splits(folder, "MNIST").train, steps=1500, seed=0).model
    reference = bmq.log_partition(model, seed=99)
    theirs = BBRBM(torch.tensor(model.visible_to_hidden).float(), *torch.tensor(model.biases).float().split(784))
    runs = {
        f"rbms, 100 chains, {steps:,} temperatures": lambda seed, steps=steps: (
            torch.manual_seed(seed) and compute_partition_function_ais(100, steps, theirs)
        )
        for steps in (1000, 4000)
    }
    runs["`log_partition(tolerance=1, effort=0.01)`"] = lambda seed: (
        bmq.log_partition(model, seed=seed, tolerance=1, effort=0.01).value
    )
    runs["`log_partition(tolerance=0.1, effort=0.1)`"] = lambda seed: (
        bmq.log_partition(model, seed=seed, tolerance=0.1, effort=0.1).value
    )
    for name, run in runs.items():
        values, seconds = np.transpose([timed(run, seed) for seed in range(4)])
        error = np.sqrt(np.mean((values - reference.value) ** 2))
        yield {
            "Estimator": name,
            f"Error (reference ± {reference.stderr:.2f})": f"{error:.2f}",
            "Time": duration(seconds.mean()),
        }
