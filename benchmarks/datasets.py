"""The public data sets, read from a folder laid out as docs/benchmarks.md describes, and generated problems."""

import gzip
import itertools
import math
from pathlib import Path
from typing import NamedTuple

import dimod
import numpy as np
import scipy.io

import bm_quantum as bmq


class Splits(NamedTuple):
    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray


def splits(folder: Path, name: str) -> Splits:
    if name == "MNIST":
        return _mnist(folder)
    paths = (folder / "density" / f"{name}.{part}.csv.gz" for part in Splits._fields)
    return Splits(*(bmq.read_data(path).to_numpy(np.int8) for path in paths))


def _mnist(folder: Path) -> Splits:
    """Binarised once, a pixel being on with probability grey / 255, as in the published figures."""
    rng, images = np.random.default_rng(0), []
    for part in ("train", "t10k"):
        grey = mnist_images(folder, part)[0].ravel()
        images.append((rng.random(len(grey), np.float32) * 255 < grey).astype(np.int8).reshape(-1, 784))
    valid, train = np.split(rng.permutation(images[0]), [3000])
    return Splits(train, valid, images[1])


def mnist_images(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    """Grey levels shaped (images, 28, 28), and labels. `part` is "train" or "t10k"."""
    images = gzip.decompress((folder / "mnist" / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / "mnist" / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    return np.frombuffer(images[16:], "u1").reshape(-1, 28, 28), np.frombuffer(labels[8:], "u1")


def small_digits(folder: Path) -> list[np.ndarray]:
    """10,000 training and 2,000 test images, cropped, averaged to 8×8 and cut at grey 96, with one-hot labels."""
    sets = []
    for part, count in (("train", 10_000), ("t10k", 2000)):
        images, labels = mnist_images(folder, part)
        pixels = images[:count, 2:26, 2:26].reshape(count, 8, 3, 8, 3).mean(axis=(2, 4)) > 96
        sets.append(np.hstack([pixels.reshape(count, 64), np.eye(10)[labels[:count]]]).astype(np.int8))
    return sets


def breast_cancer() -> Splits:
    """scikit-learn's copy of the Wisconsin measurements, each cut at its median."""
    from sklearn.datasets import load_breast_cancer

    values = load_breast_cancer().data
    rows = (values > np.median(values, axis=0)).astype(np.int8)
    return Splits(*np.split(np.random.default_rng(0).permutation(rows), [369, 469]))


def retina(folder: Path) -> np.ndarray:
    """Spikes, shaped (repeats, bins, cells)."""
    return scipy.io.loadmat(folder / "neural" / "retina.mat")["bint"].swapaxes(1, 2).astype(np.int8)


def uai_model(path: Path) -> tuple[bmq.BoltzmannMachine, float]:
    """A pairwise binary model from the UAI competitions, and its reference log Z."""
    words = iter(path.read_text().split()[1:])
    bqm = dimod.BinaryQuadraticModel(size := int(next(words)), "BINARY")
    list(itertools.islice(words, size))
    scopes = [[int(next(words)) for _ in range(int(next(words)))] for _ in range(int(next(words)))]
    for scope in scopes:
        energy = -np.log([float(next(words)) for _ in range(int(next(words)))])
        bqm.offset += energy[0]
        bqm.add_linear(scope[-1], energy[1] - energy[0])
        if len(scope) == 2:
            bqm.add_linear(scope[0], energy[2] - energy[0])
            bqm.add_quadratic(*scope, energy[3] - energy[2] - energy[1] + energy[0])
    reference = float(Path(f"{path}.PR").read_text().split()[-1]) * math.log(10)
    return bmq.BoltzmannMachine.from_bqm(bqm), reference
