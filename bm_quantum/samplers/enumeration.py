"""Exact log Z, moments and draws for a network that is small, or has one small side."""

import math
from functools import cached_property

import numpy as np

from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.conditionals import dense_links, split_unknowns
from bm_quantum.kernels.enumeration import count_low_bits, sum_states
from bm_quantum.kernels.lanes import ALL_LANES, LANES
from bm_quantum.kernels.network import Network
from bm_quantum.kernels.runtime import spread
from bm_quantum.limits import MAX_ENUMERATED_UNITS
from bm_quantum.samplers.variable_enumeration import VariableEnumeration

_TERMS_PER_CHUNK = 2**22
_NO_MOMENTS, _NO_STARTS, _NO_DRAWS = np.zeros((0, 0)), np.zeros(0, np.int64), np.zeros(0)


def enumeration_of(network: Network) -> Enumeration | VariableEnumeration:
    return VariableEnumeration(network) if len(network.topology.groups) else Enumeration(network)


class Enumeration:
    """Visits every state of some units, and sums out the others, which have no links among themselves.

    Attributes:
        work: Roughly the nanoseconds that one pass takes; infinite past the limit.
    """

    name = "enumeration"

    def __init__(self, network: Network) -> None:
        self.network = network
        starts, neighbours, _ = network.topology.adjacency
        self._order, self._enumerated = split_unknowns(starts, neighbours, np.full(network.num_units, -1, np.int8))
        summed = network.num_units - self._enumerated
        self._work_per_state = 8 + summed / 4 if summed else 2
        feasible = self._enumerated <= MAX_ENUMERATED_UNITS
        self.work = 2.0**self._enumerated * self._work_per_state if feasible else math.inf

    def log_partition(self) -> float:
        return float(np.logaddexp.reduce(self._pass(with_moments=False)[0]))

    def log_partition_and_moments(self) -> tuple[float, np.ndarray]:
        chunk_masses, _, chunk_moments = self._pass(with_moments=True)
        log_partition = float(np.logaddexp.reduce(chunk_masses))
        shares = np.exp(chunk_masses - chunk_masses.max())
        table = np.einsum("c,cij->ij", shares / shares.sum(), chunk_moments)
        position, topology = np.argsort(self._order), self.network.topology
        ends = position[topology.first], position[topology.second]
        return log_partition, np.concatenate([table[position, -1], table[np.maximum(*ends), np.minimum(*ends)]])

    def draw(self, num_blocks: int, rng: np.random.Generator) -> np.ndarray:
        """Independent draws, packed."""
        log_masses = self._pass(with_moments=False)[1]
        shares = np.exp(log_masses - log_masses.max())
        counts = rng.multinomial(num_blocks * LANES, shares / shares.sum())
        highs = np.flatnonzero(counts)
        starts, draws = np.concatenate([[0], np.cumsum(counts[highs])]), rng.random(num_blocks * LANES)
        problem = self._problem

        def task(a: int, b: int) -> None:
            sum_states(*problem, highs[a:b], np.empty(b - a), _NO_MOMENTS, starts[a : b + 1], draws)

        spread(task, len(highs), self.work / len(log_masses) + 20 * len(draws) / len(highs))
        numbers = draws.astype("<u4")
        rng.shuffle(numbers)
        digits = np.unpackbits(numbers.view(np.uint8).reshape(-1, 4), 1, self._enumerated, "little")
        states = np.zeros((num_blocks, self.network.num_units), np.uint64)
        states[:, self._order[: self._enumerated]] = bits.pack(digits.view(np.int8))
        if self._enumerated < self.network.num_units:
            free = np.zeros_like(states)
            free[:, self._order[self._enumerated :]] = ALL_LANES
            gibbs.sweep(self.network, states, rng, free=free)
        return states

    @cached_property
    def _problem(self) -> tuple[np.ndarray, np.ndarray]:
        starts, neighbours, links = self.network.topology.adjacency
        dense = dense_links(starts, neighbours, self.network.weights[links], self._order, self._enumerated)
        return self.network.biases[self._order], dense

    def _pass(self, *, with_moments: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the log mass of each chunk and of each high part, and each chunk's moments."""
        size, problem = self.network.num_units, self._problem
        highs = np.arange(2 ** (self._enumerated - count_low_bits.py_func(self._enumerated, size)))
        chunks = np.array_split(highs, min(len(highs), 4096, math.ceil(self.work / _TERMS_PER_CHUNK)))
        chunk_masses, log_masses = np.empty(len(chunks)), np.empty(len(highs))
        moments = np.zeros((len(chunks), size if with_moments else 0, self._enumerated + 1))

        def task(first: int, last: int) -> None:
            for index in range(first, last):
                chunk = chunks[index]
                outputs = (log_masses[chunk[0] :], moments[index], _NO_STARTS, _NO_DRAWS)
                chunk_masses[index] = sum_states(*problem, chunk, *outputs)

        spread(task, len(chunks), self.work / len(chunks) * (4 if with_moments else 1))
        return chunk_masses, log_masses, moments
