"""What default training reaches on public data."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import bm_quantum as bmq
from benchmarks import datasets
from benchmarks.timing import SEEDS, Row, duration, timed, with_spread
from examples.encoders import codes, completion_rates, encoder

Machine = bmq.BoltzmannMachine

_PUBLISHED = [
    ("nltcs", 23, 5.99),
    ("adult", 23, 16.26),
    ("mushrooms", 23, 15.15),
    ("connect4", 23, 22.66),
    ("MNIST", 20, 150.11),
]
_NADE = {"adult": 13.19, "mushrooms": 9.81, "connect4": 11.99}
_LONG_RUN_STEPS = 90_000


def _nll(estimate: bmq.Estimate) -> str:
    return f"{-estimate.value:.3f}" + ("" if estimate.exact else f" ± {estimate.stderr:.2f}")


def _wide_row(folder: Path, seed: int, steps: int | None = None) -> Row:
    train, valid, test = datasets.splits(folder, "MNIST")
    result, seconds = timed(bmq.fit, Machine.restricted(784, 500), train, validation=valid, seed=seed, steps=steps)
    score = bmq.log_likelihood(result.model, test, seed=0, tolerance=0.1, effort=0.5)
    # With a log Z of 0, a score is the rows' mean log mass.
    valid_mass, test_mass = (
        bmq.log_likelihood(result.model, rows, log_z=bmq.Estimate(0.0, 0.0, True)).value for rows in (valid, test)
    )
    tracked, careful = valid_mass - result.info["validation_log_likelihood"], test_mass - score.value
    return {
        "Seed": f"{seed}",
        "Steps": f"{result.info['steps']:,}",
        "Test NLL": _nll(score),
        "Training": duration(seconds),
        "Tracked log Z is off by": f"{tracked - careful:+.2f} ± {result.info['log_likelihood_stderr']:.2f}",
    }


def learning(folder: Path) -> Iterator[Row]:
    for name, hidden, published in _PUBLISHED:
        train, valid, test = datasets.splits(folder, name)
        shape = Machine.restricted(train.shape[1], hidden)
        results, seconds = zip(*(timed(bmq.fit, shape, train, validation=valid, seed=s) for s in SEEDS), strict=True)
        scores = [-bmq.log_likelihood(result.model, test, method="exact").value for result in results]
        yield {
            "Data": name,
            "Hidden units": f"{hidden}",
            "Steps": with_spread([result.info["steps"] for result in results], "{:,}"),
            "Published NLL": f"{published}",
            "Test NLL": with_spread(scores, "{:.2f}"),
            "Training": duration(np.median(seconds)),
        }


def wide(folder: Path) -> Iterator[Row]:
    for seed in SEEDS:
        yield _wide_row(folder, seed)


def long_run(folder: Path) -> Iterator[Row]:
    yield _wide_row(folder, 0, _LONG_RUN_STEPS)


def structures(folder: Path) -> Iterator[Row]:
    for name, nade in _NADE.items():
        train, valid, test = datasets.splits(folder, name)
        size = train.shape[1]
        machines = {"fully connected": Machine.fully_connected(size), "restricted, 150": Machine.restricted(size, 150)}
        machines["fully connected, 40 hidden"] = Machine.fully_connected(size, 40)
        trained = {kind: bmq.fit(model, train, validation=valid, seed=0).model for kind, model in machines.items()}
        best = max(trained, key=lambda kind: bmq.log_likelihood(trained[kind], valid, seed=0, effort=0.03).value)
        score = bmq.log_likelihood(trained[best], test, seed=0, effort=0.2)
        yield {"Data": name, "NADE": f"{nade}", "Best on validation": best, "Test NLL": _nll(score)}


def robustness(folder: Path) -> Iterator[Row]:
    rng, train = np.random.default_rng(0), datasets.splits(folder, "nltcs").train
    blanked = np.where(rng.random(train.shape) < 0.3, np.nan, train)
    for name, data, sampler in [("whole", train, "gibbs"), ("whole", train, "neal"), ("30% blanked", blanked, "gibbs")]:
        result, seconds = timed(bmq.fit, Machine.fully_connected(16), data, sampler, seed=0)
        case = f"nltcs {name}, fully connected, `{sampler}`: NLL of the whole training set"
        score = -bmq.log_likelihood(result.model, train).value
        yield {"Case": case, "Reference": "6.0255 (optimum)", "NLL": f"{score:.4f}", "Training": duration(seconds)}

    images = datasets.splits(folder, "MNIST").train
    wide = images[:, np.argsort(images.mean(axis=0))[-500:]]
    train, test = wide[:400], wide[400:5400]
    means = (train.sum(axis=0) + 0.5) / 401
    independent = -(test @ np.log(means) + (1 - test) @ np.log(1 - means)).mean()
    for kind, model in [("fully connected", Machine.fully_connected(500)), ("50 hidden", Machine.restricted(500, 50))]:
        result, seconds = timed(bmq.fit, model, train, seed=0)
        score = bmq.log_likelihood(result.model, test, seed=0, effort=0.2)
        case = f"400 rows of 500 MNIST pixels, {kind}, no validation set: test NLL"
        yield {
            "Case": case,
            "Reference": f"{independent:.1f} (no links)",
            "NLL": _nll(score),
            "Training": duration(seconds),
        }


def encoders(_: Path) -> Iterator[Row]:
    for size, hidden, published in [(4, 2, "every run"), (8, 3, "16 of 20 runs")]:
        model, patterns = encoder(size, hidden)
        found = sum(
            len(set(codes(bmq.fit(model, patterns, search=True, seed=seed).model, patterns))) == size
            for seed in range(20)
        )
        yield {
            "Encoder": f"{size}-{hidden}-{size}",
            "Measure": "all codes distinct",
            "1985": published,
            "Here": f"{found} of 20 runs",
        }
    model, patterns = encoder(40, 10)
    rates = [completion_rates(bmq.fit(model, patterns, seed=seed).model, patterns, seed) for seed in range(3)]
    here = "{:.1%} of the likeliest, {:.1%} of draws (3 runs)".format(*np.mean(rates, axis=0))
    yield {"Encoder": "40-10-40", "Measure": "right completions", "1985": "98.6%", "Here": here}


def retina(folder: Path) -> Iterator[Row]:
    repeats = datasets.retina(folder)
    rows = repeats.reshape(-1, repeats.shape[-1])
    result, seconds = timed(bmq.fit, Machine.fully_connected(rows.shape[1]), rows, seed=0)
    reads = bmq.sample(result.model, num_reads=2 * len(rows), seed=1).record.sample

    def moments(states: np.ndarray) -> np.ndarray:
        parts = (part.astype(np.float32) for part in np.array_split(states, len(states) // 50_000 + 1))
        return sum((part.T @ part).astype(np.float64) for part in parts) / len(states)

    data = moments(rows)
    errors = (moments(reads) - data) / np.sqrt((data * (1 - data) + 1 / len(rows)) / len(rows))
    for name, part in [("means", np.diag(errors)), ("pair moments", errors[np.triu_indices(len(data), 1)])]:
        figures = {"RMS error": f"{np.sqrt(np.mean(part**2)):.2f}", "Largest": f"{np.abs(part).max():.1f}"}
        yield {"Compared": f"{len(part):,} {name}", **figures, "Training": duration(seconds)}


def partition(folder: Path) -> Iterator[Row]:
    for path in sorted((folder / "partition").glob("*.uai")):
        model, reference = datasets.uai_model(path)
        row = {"Model": path.stem, "Reference": f"{reference:.3f}"}
        for column, method in [("Default", "auto"), ("Annealing", "annealing")]:
            estimate, seconds = timed(bmq.log_partition, model, seed=0, method=method)
            precision = "exact" if estimate.exact else f"± {estimate.stderr:.3f}"
            row[column] = f"{estimate.value:.3f} {precision}, {duration(seconds)}"
        yield row
