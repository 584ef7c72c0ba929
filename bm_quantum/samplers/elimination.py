"""Exact log Z, moments and draws for a network of low treewidth, by dwave-samplers' tree decomposition."""

import heapq
import math
from typing import Any

import numpy as np

from bm_quantum.kernels import bits
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.network import Network, Topology
from bm_quantum.model.conversions import to_bqm
from bm_quantum.samplers.samplesets import read_sampleset

MAX_TREEWIDTH = 22
_WORK_PER_ENTRY = 100
_MOST_UNITS = 20_000


class Elimination:
    """Sums units out one by one. `work` is as in `Enumeration`."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._order, entries = _elimination_order(network.topology)
        self.work = _WORK_PER_ENTRY * entries

    def log_partition(self) -> float:
        return float(self._solve(num_reads=1, marginals=False, seed=0).info["log_partition_function"])

    def log_partition_and_moments(self) -> tuple[float, np.ndarray]:
        info, topology = self._solve(num_reads=1, marginals=True, seed=0).info, self.network.topology
        means = [info["variable_marginals"][unit] for unit in range(topology.num_units)]
        both_on = {frozenset(pair): table[1, 1] for pair, table in info["interaction_marginals"].items()}
        ends = zip(topology.first.tolist(), topology.second.tolist(), strict=True)
        return float(info["log_partition_function"]), np.array(means + [both_on[frozenset(e)] for e in ends])

    def draw(self, num_blocks: int, rng: np.random.Generator) -> np.ndarray:
        reads = self._solve(num_reads=num_blocks * LANES, marginals=False, seed=int(rng.integers(2**31)))
        return bits.pack(np.repeat(*read_sampleset(reads, range(self.network.num_units)), axis=0))

    def _solve(self, **options: Any) -> Any:
        from dwave.samplers import TreeDecompositionSampler

        bqm = to_bqm(self.network)
        return TreeDecompositionSampler().sample(bqm, beta=1.0, elimination_order=self._order, **options)


def _elimination_order(topology: Topology) -> tuple[list[int], float]:
    """The least-fill order and its number of table entries, given up as soon as it is too wide.

    Ocean's own heuristic runs to the end, which takes minutes on a wide graph.
    """
    size = topology.num_units
    if not 0 < size <= _MOST_UNITS or topology.num_links > 5 * size + MAX_TREEWIDTH**2:
        return [], math.inf
    starts, neighbours, _ = topology.adjacency
    around = [set(part.tolist()) for part in np.split(neighbours, starts[1:-1])]

    def fill(unit: int) -> float:
        near = around[unit]
        return math.inf if len(near) > MAX_TREEWIDTH else sum(len(near - around[other]) - 1 for other in near)

    scores = {unit: fill(unit) for unit in range(size)}
    queue = sorted((score, unit) for unit, score in scores.items())
    order, entries = [], 0.0
    while scores:
        score, unit = heapq.heappop(queue)
        if scores.get(unit) != score:
            continue
        if score == math.inf:
            return [], math.inf
        del scores[unit]
        order.append(unit)
        entries += 2.0 ** (len(around[unit]) + 1)
        for other in around[unit]:
            around[other] |= around[unit]
            around[other] -= {unit, other}
        for other in around[unit]:
            scores[other] = fill(other)
            heapq.heappush(queue, (scores[other], other))
    return order, entries
