"""Exact log Z, moments and draws for a network with groups, whose variables have few combinations of values."""

import math
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, softmax

from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.conditionals import dense_links
from bm_quantum.kernels.lanes import ALL_LANES, LANES
from bm_quantum.kernels.network import Network
from bm_quantum.kernels.runtime import spread
from bm_quantum.kernels.variable_sums import order_of, sum_states
from bm_quantum.limits import MAX_ENUMERATED_STATES

_TERMS_PER_CHUNK, _MOST_CHUNKS = 2**22, 256


class VariableEnumeration:
    """What `Enumeration` is for lone units.

    Attributes:
        work: Roughly the nanoseconds that one pass takes; infinite past the limit.
    """

    name = "enumeration"

    def __init__(self, network: Network) -> None:
        self.network = network
        self._order = order_of(network)
        self._num_enumerated_units = self._order.bounds[self._order.enumerated]
        self.work = self._order.terms if self._order.num_states <= MAX_ENUMERATED_STATES else math.inf

    def log_partition(self) -> float:
        return float(logsumexp(self._pass(None)[0]))

    def log_partition_and_moments(self) -> tuple[float, np.ndarray]:
        log_partition = self.log_partition()
        table = self._pass(log_partition)[1]
        position, topology = np.argsort(self._order.units), self.network.topology
        ends = position[topology.first], position[topology.second]
        return log_partition, np.concatenate([table[-1, position], table[np.minimum(*ends), np.maximum(*ends)]])

    def draw(self, num_blocks: int, rng: np.random.Generator) -> np.ndarray:
        """Independent draws, packed."""
        units, bounds, enumerated, *_ = self._order
        shares = softmax(self._pass(None)[0])
        numbers = rng.choice(len(shares), num_blocks * LANES, p=shares)
        states = np.zeros((num_blocks, self.network.num_units), np.uint64)
        for variable in reversed(range(enumerated)):
            own = units[bounds[variable] : bounds[variable + 1]]
            numbers, digits = np.divmod(numbers, len(own) + 1)
            states[:, own] = bits.pack(digits[:, None] == 1 + np.arange(len(own)))
        free = np.zeros_like(states)
        free[:, units[self._num_enumerated_units :]] = ALL_LANES
        gibbs.sweep(self.network, states, rng, free=free)
        return states

    @cached_property
    def _problem(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        starts, neighbours, weights, biases = self.network.graph
        units, bounds, enumerated, *_ = self._order
        links = dense_links(starts, neighbours, weights, units, self._num_enumerated_units)
        return biases[units], links.T.copy(), bounds, enumerated

    def _pass(self, log_partition: float | None) -> tuple[np.ndarray, np.ndarray]:
        """Each state's log mass and, if log Z is given, the table of moments that `sum_states` makes."""
        problem, log_masses = self._problem, np.empty(int(self._order.num_states))
        num_chunks = min(len(log_masses), _MOST_CHUNKS, math.ceil(self.work / _TERMS_PER_CHUNK))
        edges = np.linspace(0, len(log_masses), num_chunks + 1).astype(np.int64)
        shape = (0, 0) if log_partition is None else (self._num_enumerated_units + 1, self.network.num_units)
        moments = np.zeros((num_chunks, *shape))

        def task(first: int, last: int) -> None:
            for chunk in range(first, last):
                own = log_masses[edges[chunk] : edges[chunk + 1]]
                sum_states(*problem, edges[chunk], own, log_partition or 0.0, moments[chunk])

        spread(task, num_chunks, self.work / num_chunks)
        return log_masses, moments.sum(axis=0)
