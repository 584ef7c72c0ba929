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
        return _mnist(folder / "mnist")
    paths = (folder / "density" / f"{name}.{part}.csv.gz" for part in Splits._fields)
    return Splits(*(bmq.read_data(path).to_numpy(np.int8) for path in paths))


def _mnist(folder: Path) -> Splits:
    """Binarised once, a pixel being on with probability grey / 255, as in the published figures."""
    rng, images = np.random.default_rng(0), []
    for part in ("train", "t10k"):
        grey = np.frombuffer(gzip.decompress((folder / f"{part}-images-idx3-ubyte.gz").read_bytes())[16:], "u1")
        images.append((rng.random(len(grey), np.float32) * 255 < grey).astype(np.int8).reshape(-1, 784))
    valid, train = np.split(rng.permutation(images[0]), [3000])
    return Splits(train, valid, images[1])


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
