"""Gibbs sweeps of one chain, for requests so small that 64 lanes would be mostly idle."""

import math

import numpy as np

from bm_quantum.kernels.network import Network
from bm_quantum.kernels.runtime import WORK_BETWEEN_INTERRUPTS, kernel

MOST_CHAINS = 2
_MOST_VARIATES = 2**20


def sweep_lone_chain(
    network: Network, row: np.ndarray, rng: np.random.Generator, num_sweeps: int, warm_up: int
) -> None:
    """Advance an int8 row in place, as `gibbs.sweep` would."""
    starts, neighbours, links = network.topology.adjacency
    graph = (starts, neighbours, network.weights[links], network.biases.copy())
    stride = max(1, min(_MOST_VARIATES // len(row), WORK_BETWEEN_INTERRUPTS // network.topology.sweep_work))
    for first in range(0, num_sweeps, stride):
        _sweep(*graph, row, rng.random((min(stride, num_sweeps - first), len(row))), first, warm_up)


@kernel
def _sweep(
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    biases: np.ndarray,
    row: np.ndarray,
    variates: np.ndarray,
    first_sweep: int,
    warm_up: int,
) -> None:
    for step in range(len(variates)):
        beta = (first_sweep + step + 1) / warm_up if first_sweep + step < warm_up else 1.0
        for unit in range(len(row)):
            gap = biases[unit]
            for slot in range(starts[unit], starts[unit + 1]):
                gap += weights[slot] * row[neighbours[slot]]
            row[unit] = variates[step, unit] * (1 + math.exp(-beta * gap)) < 1
