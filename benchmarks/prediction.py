"""Classifying MNIST, locally and on a simulated annealer, and the PyTorch prior on a budget."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.image import imsave

import bm_quantum as bmq
from benchmarks.datasets import mnist_images, splits
from benchmarks.timing import Row, duration

LABELS = list(range(784, 794))
CHIPS = ("Advantage_system4.1", "Advantage2_system1.5")
PICTURE = Path(__file__).parents[1] / "docs" / "generated_digits.png"


def _labelled_mnist(folder: Path) -> Iterator[np.ndarray]:
    for part in ("train", "t10k"):
        images, labels = mnist_images(folder, part)
        yield np.hstack([images.reshape(-1, 784) > 127, np.eye(10, dtype=bool)[labels]]).astype(np.int8)


def _recorded(folder: Path, chip: str) -> bmq.SimulatedQPU:
    return bmq.SimulatedQPU(folder / "hardware" / f"solver_{chip}.json.gz")


def _quality(result: bmq.FitResult, test: np.ndarray) -> Row:
    return {
        "Test accuracy": f"{bmq.accuracy(result.model, test).value:.2%}",
        "Training NLL": f"{-result.info['log_likelihood']:.1f}",
        "Steps": f"{result.info['steps']:,}",
    }


def _marked(result: bmq.FitResult, test: np.ndarray, began: float) -> Row:
    trained = time.perf_counter()
    quality = _quality(result, test)
    return quality | {"To train": duration(trained - began), "To classify": duration(time.perf_counter() - trained)}


def prediction(folder: Path) -> Iterator[Row]:
    train, test = _labelled_mnist(folder)
    began = time.perf_counter()
    result = bmq.fit(bmq.BoltzmannMachine.restricted(794, 500), train, targets=LABELS, seed=0)
    yield {"Machine": "Restricted, 500 hidden"} | _marked(result, test, began)
    for chip, data in zip(CHIPS, (None, train), strict=True):
        began = time.perf_counter()
        shape = bmq.native_machine(794, None, _recorded(folder, chip), targets=LABELS, data=data)
        result = bmq.fit(shape, train, seed=0)
        placed = "with no data" if data is None else "by mutual information"
        yield {"Machine": f"{chip}, {len(shape.labels):,} qubits, placed {placed}"} | _marked(result, test, began)
    _draw_digits(result.model)


def _draw_digits(model: bmq.BoltzmannMachine) -> None:
    drawn = [bmq.sample(model, clamp={label: 1}, num_reads=10, num_sweeps=2000, seed=label) for label in LABELS]
    pixels = np.stack([samples.record.sample[:4, :784] for samples in drawn], axis=1)
    sheet = pixels.reshape(4, 10, 28, 28).swapaxes(1, 2).reshape(4 * 28, 10 * 28)
    imsave(PICTURE, np.kron(sheet, np.ones((3, 3))), cmap="gray_r")


def qpu_minute(folder: Path) -> Iterator[Row]:
    train, test = _labelled_mnist(folder)
    annealer = bmq.Annealer(_recorded(folder, CHIPS[1]), budget=60)
    shape = bmq.native_machine(794, None, annealer, targets=LABELS, data=train)
    for sampler in (annealer, annealer.twin()):
        result = bmq.fit(shape, train, sampler, submissions=2000, seed=0)
        cost = {"Batches": f"{result.info['submissions']:,}", "QPU seconds": f"{result.info['qpu_seconds']:.1f}"}
        yield {"Sampler": sampler.name} | cost | _quality(result, test)


def prior(folder: Path) -> Iterator[Row]:
    import torch

    train, _, test = splits(folder, "nltcs")
    shape, rows = bmq.BoltzmannMachine.fully_connected(16), torch.tensor(train)
    optimum = bmq.log_likelihood(bmq.fit(shape, train, l2=0, seed=0).model, test).value
    raw = bmq.Annealer(bmq.SimulatedQPU(), budget=2, refine_sweeps=0)
    refined = bmq.Annealer(bmq.SimulatedQPU(), budget=2)
    samplers = {"gibbs": "gibbs", "Annealer": refined, "Its twin": refined.twin()}
    for name, sampler in (samplers | {"`refine_sweeps=0`": raw, "That one's twin": raw.twin()}).items():
        torch.manual_seed(0)
        began = time.perf_counter()
        module = bmq.torch.BoltzmannPrior(shape, sampler, steps=3000, seed=0)
        optimiser = torch.optim.Adam(module.parameters(), 0.01)
        for _ in range(3000):
            optimiser.zero_grad()
            module(rows[torch.randint(len(rows), (256,))]).backward()
            optimiser.step()
        seconds = time.perf_counter() - began
        yield {
            "Sampler": name,
            "Nats short of the optimum": f"{optimum - bmq.log_likelihood(module.machine(), test).value:.3f}",
            "Batches": str(module.info.get("submissions", "–")),
            "QPU seconds": f"{module.spent:.2f}",
            "Wall time": duration(seconds),
        }
