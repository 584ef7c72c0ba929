"""Default training where modes are far apart, on an annealer, and where the likelihood can only be estimated."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.special import logsumexp, softmax

import bm_quantum as bmq
from benchmarks import datasets, reference
from benchmarks.timing import SEEDS, Row, duration, timed

Machine = bmq.BoltzmannMachine
_NOISE = 0.05


def clusters(_: Path) -> Iterator[Row]:
    for seed in SEEDS:
        yield _clusters(800, 2, 100, seed)
    for seed in SEEDS:
        yield _clusters(400, 5, 256, seed)


def zeros_and_ones(folder: Path) -> Iterator[Row]:
    images, labels = datasets.mnist_images(folder, "train")
    rows, is_one = (images[labels < 2] > 127).reshape(-1, 784).astype(np.int8), labels[labels < 2] == 1
    groups = [rows[~is_one], rows[is_one]]
    centres = np.array([group.mean(axis=0) for group in groups])
    for seed in SEEDS:
        result, seconds = timed(bmq.fit, Machine.restricted(784, 128), rows, seed=seed)
        log_masses = reference.mode_log_masses(result.model, groups, temperatures=3000)
        reads = bmq.sample(result.model, seed=seed).record.sample[:, :784]
        yield {
            "Seed": f"{seed}",
            "Ones in the data": f"{is_one.mean():.0%}",
            "In the model": f"{softmax(log_masses)[1]:.0%}",
            "In `sample`": f"{reference.nearest(reads, centres).mean():.0%}",
            "Tracked log Z is off by": f"{_tracked_log_z(result, rows) - logsumexp(log_masses):+.2f}",
            "Its stated error": f"{result.info['log_likelihood_stderr']:.2f}",
            "Training": duration(seconds),
        }


def digits(folder: Path) -> Iterator[Row]:
    train, test = datasets.small_digits(folder)
    samplers = {
        "`gibbs`": lambda _: "gibbs",
        "`simulated-qpu`": lambda seed: _annealer("fitted", seed),
        "Its twin": lambda seed: _annealer("fitted", seed).twin(),
        "`simulated-qpu`, `refine_sweeps=0`": lambda seed: _annealer("fitted", seed, refine_sweeps=0),
        "The ideal device, `refine_sweeps=0`": lambda seed: _annealer("thermal", seed, refine_sweeps=0),
        "Their twin": lambda seed: _annealer("fitted", seed, refine_sweeps=0).twin(),
    }
    for name, build in samplers.items():
        figures = []
        for seed in SEEDS:
            sampler = build(seed)
            result = bmq.fit(Machine.restricted(74, 16), train, sampler, seed=seed)
            guesses = bmq.classify(result.model, test, range(64, 74)).argmax(axis=1)
            accuracy = np.mean(guesses == test[:, 64:].argmax(axis=1))
            figures.append((-bmq.log_likelihood(result.model, test).value, accuracy, result.info.get("qpu_seconds", 0)))
        scores, accuracies, seconds = np.transpose(figures)
        yield {
            "Sampler": name,
            "Test NLL": ", ".join(f"{score:.2f}" for score in scores),
            "Labels right": ", ".join(f"{accuracy:.1%}" for accuracy in accuracies),
            "Simulated QPU time": f"{seconds.max():.2f} s" if seconds.any() else "–",
        }


def _annealer(mode: str, seed: int, **options: int) -> bmq.Annealer:
    return bmq.Annealer(bmq.SimulatedQPU(mode=mode, seed=seed), **options)


def _clusters(size: int, count: int, hidden: int, seed: int) -> Row:
    rng = np.random.default_rng(seed)
    prototypes, owners = rng.integers(2, size=(count, size)), rng.integers(count, size=4000)
    train, test = np.split(prototypes[owners] ^ (rng.random((4000, size)) < _NOISE), 2)
    result, seconds = timed(bmq.fit, Machine.restricted(size, hidden), train, seed=seed)

    log_masses = reference.mode_log_masses(result.model, [train[owners[:2000] == k] for k in range(count)], 300)
    log_z = bmq.Estimate(logsumexp(log_masses), 0.0, False)
    flips = (test[:, None] != prototypes).sum(axis=2)
    truth = logsumexp(flips * np.log(_NOISE) + (size - flips) * np.log1p(-_NOISE), axis=1).mean() - np.log(count)
    return {
        "Data and machine": f"{count} clusters, {size}×{hidden}",
        "Seed": f"{seed}",
        "True test NLL": f"{-truth:.1f}",
        "Test NLL": f"{-bmq.log_likelihood(result.model, test, log_z=log_z).value:.1f}",
        "Worst share is off by": f"{np.abs(softmax(log_masses) - 1 / count).max():.2f}",
        "Tracked log Z is off by": f"{_tracked_log_z(result, train) - log_z.value:+.2f}",
        "Training": duration(seconds),
    }


def _tracked_log_z(result: bmq.FitResult, train: np.ndarray) -> float:
    """What the likelihood that the run reported implies."""
    log_mass = bmq.log_likelihood(result.model, train, log_z=bmq.Estimate(0.0, 0.0, True)).value
    return log_mass - result.info["log_likelihood"]
