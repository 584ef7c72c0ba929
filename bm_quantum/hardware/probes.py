"""The problems that show a device's temperature before any model has run on it."""

import math

import numpy as np

from bm_quantum.hardware.device import Device
from bm_quantum.kernels.network import Network, Topology
from bm_quantum.model.conversions import from_spins
from bm_quantum.model.graph import canonical_links

_SMALLEST_SIZE = 0.03


def lone_qubits(device: Device, qubits: np.ndarray, rng: np.random.Generator) -> Network:
    """Uncoupled qubits, in fields of many sizes."""
    fields = _sizes(len(qubits), device.largest_h, rng)
    return from_spins(Topology(len(qubits), qubits[:0], qubits[:0]), fields, np.zeros(0))[0]


def coupled_pairs(device: Device, qubits: np.ndarray, rng: np.random.Generator) -> Network:
    """Separate pairs with couplings of many sizes, for an anneal that cannot apply fields."""
    import networkx as nx

    pairs = nx.maximal_matching(nx.from_scipy_sparse_array(device.adjacency[qubits][:, qubits]))
    topology, _ = canonical_links(len(qubits), *np.array(sorted(pairs), np.int64).reshape(-1, 2).T)
    couplings = _sizes(topology.num_links, device.largest_j, rng)
    return from_spins(topology, np.zeros(len(qubits)), couplings)[0]


def _sizes(count: int, largest: float, rng: np.random.Generator) -> np.ndarray:
    return np.exp(rng.uniform(math.log(_SMALLEST_SIZE), 0, count)) * min(1.0, largest)
