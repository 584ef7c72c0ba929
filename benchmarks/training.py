"""Time to a given quality, beside the peers."""

import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numpy as np

import bm_quantum as bmq
from benchmarks import datasets, peers
from benchmarks.timing import SEEDS, Row, duration, timed, with_spread
from bm_quantum.kernels.runtime import one_thread
from bm_quantum.research.families import bars_and_stripes, family_graph

Machine = bmq.BoltzmannMachine
# Each side has four tries. A peer's are two rates, each for these shares of its time.
_STEPS, _SHARES_OF_THE_TIME = (80, 250, 800, 2500), (0.25, 1.0)
# In nats. A peer's shorter try counts if it is this close to its best.
_AS_GOOD = 0.01
_PEERS = {
    "plugin": peers.plugin,
    "plugin on neal": peers.plugin_on_neal,
    "BernoulliRBM": peers.bernoulli_rbm,
    "rbms": peers.rbms,
}


class Course(NamedTuple):
    """A machine and its data, the longest that a peer's try may take, and each peer's two rates."""

    name: str
    shape: Machine
    data: datasets.Splits
    seconds: float
    rates: dict[str, tuple[float, float]]

    def nll(self, model: Machine, rows: np.ndarray) -> float:
        return -bmq.log_likelihood(model, rows, seed=0, effort=0.05).value


class Try(NamedTuple):
    model: Machine
    validation_nll: float
    seconds: float


def _try_of_peer(course: Course, build: Callable[..., peers.Updates], rate: float, seconds: float, seed: int) -> Try:
    """The rate falls in a straight line to nothing. Setting up and the first update are off the clock."""
    end = np.inf

    def decayed_rate() -> float:
        return rate * float(np.clip((end - time.perf_counter()) / seconds, 0, 1))

    updates = build(course.shape, course.data.train, decayed_rate, seed)
    current = next(updates)
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        current = next(updates)
    return Try(current(), course.nll(current(), course.data.valid), seconds)


def _our_try(course: Course, seed: int, steps: int | None) -> Try:
    result, seconds = timed(bmq.fit, course.shape, course.data.train, steps=steps, seed=seed)
    return Try(result.model, course.nll(result.model, course.data.valid), seconds)


def _heat(course: Course, peer: str, seed: int) -> dict[str, float]:
    """One seed's figures. The ratios are 0 if no try of ours is as good as the peer's best."""
    settings = itertools.product(course.rates[peer], _SHARES_OF_THE_TIME)
    theirs = [_try_of_peer(course, _PEERS[peer], rate, share * course.seconds, seed) for rate, share in settings]
    best = min(theirs, key=lambda each: each.validation_nll)
    their_seconds = min(each.seconds for each in theirs if each.validation_nll <= best.validation_nll + _AS_GOOD)
    ours: list[Try] = []
    for steps in _STEPS:
        ours.append(_our_try(course, seed, steps))
        if has_reached := ours[-1].validation_nll <= best.validation_nll + _AS_GOOD:
            break
    with one_thread():
        on_one_core = timed(bmq.fit, course.shape, course.data.train, steps=steps, seed=seed)[1]
    return {
        "theirs": course.nll(best.model, course.data.test),
        "their seconds": their_seconds,
        "ours": course.nll(ours[-1].model, course.data.test),
        "our seconds": ours[-1].seconds,
        "Ratio": has_reached * their_seconds / ours[-1].seconds,
        "Ours on one core": has_reached * their_seconds / on_one_core,
        "All tries charged": has_reached * sum(each.seconds for each in theirs) / sum(each.seconds for each in ours),
    }


def _race(course: Course) -> Iterator[Row]:
    bmq.fit(course.shape, course.data.train, steps=2)
    defaults = [_our_try(course, seed, None) for seed in SEEDS]
    default_nll = with_spread([course.nll(each.model, course.data.test) for each in defaults], "{:.2f}")
    by_default = f"{default_nll} in {duration(np.median([each.seconds for each in defaults]))}"
    for peer in course.rates:
        heats = [_heat(course, peer, seed) for seed in SEEDS]
        figures = {name: [heat[name] for heat in heats] for name in heats[0]}
        row = {"Work": course.name, "Peer": peer}
        for column, nll, seconds in (("Its best", "theirs", "their seconds"), ("Ours", "ours", "our seconds")):
            row[column] = f"{np.median(figures[nll]):.2f} in {duration(np.median(figures[seconds]))}"
        for column in ("Ratio", "Ours on one core", "All tries charged"):
            row[column] = with_spread(figures[column], lambda ratio: f"{ratio:.1f}×" if ratio else "not reached")
        yield row | {"Our defaults": by_default}


def _pegasus_course() -> Course:
    """A fully visible machine on P3, and draws from it."""
    shape = Machine.from_graph(nx.convert_node_labels_to_integers(family_graph("pegasus", 3)))
    couplings = np.random.default_rng(0).normal(0, 0.2, len(shape.links))
    truth = Machine.from_ising([0] * len(shape.labels), dict(zip(shape.links, couplings, strict=True)))
    draws = bmq.sample(truth, num_reads=30_000, seed=0).record.sample
    data = datasets.Splits(*np.split(draws, [20_000, 25_000]))
    return Course("Pegasus P3, 128 units", shape, data, 5, {"plugin": (0.01, 0.03)})


def _courses(folder: Path) -> Iterator[Course]:
    bars = datasets.Splits(*[bars_and_stripes()] * 3)
    yield Course("Bars and stripes, 16+16", Machine.restricted(16, 16), bars, 6, {"plugin on neal": (0.03, 0.06)})
    nltcs = datasets.splits(folder, "nltcs")
    yield Course("nltcs, fully connected", Machine.fully_connected(16), nltcs, 4, {"plugin": (0.01, 0.03)})
    yield _pegasus_course()
    rates = {"BernoulliRBM": (0.1, 0.3), "rbms": (1.0, 2.5)}
    yield Course("Breast cancer †, 12 hidden", Machine.restricted(30, 12), datasets.breast_cancer(), 3, rates)
    rates = {"BernoulliRBM": (0.3, 0.6), "rbms": (2.5, 6.0)}
    for name, hidden, seconds in [("adult", 23, 5), ("MNIST", 20, 12)]:
        data = datasets.splits(folder, name)
        shape = Machine.restricted(data.train.shape[1], hidden)
        yield Course(f"{name}, {hidden} hidden", shape, data._replace(test=data.test[:10_000]), seconds, rates)


def training(folder: Path) -> Iterator[Row]:
    for course in _courses(folder):
        yield from _race(course)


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
