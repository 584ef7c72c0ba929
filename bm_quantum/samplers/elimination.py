"""Exact log Z, moments and draws for a network of low treewidth."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bm_quantum.kernels import buckets
from bm_quantum.kernels.network import Network, Topology
from bm_quantum.kernels.ordering import find_separators, least_fill_order
from bm_quantum.kernels.runtime import WORK_BETWEEN_INTERRUPTS, spread

MAX_TREEWIDTH = 22
_WORK_PER_ENTRY, _WORK_PER_KEPT_ENTRY, _WORK_PER_UNIT = 5, 12, 500
# Draws and moments keep every table, in eight bytes for each entry.
_MOST_KEPT_ENTRIES = 3e8
# An order this cheap is not worth improving on.
_FEW_ENTRIES_PER_UNIT = 256
_NO_GAPS = np.zeros(0)


class _Plan(NamedTuple):
    """An order, the topology with its units renumbered in that order, and the tree of its tables.

    Attributes:
        table_starts: Where each unit's table would start if all were kept, and then their total size.
    """

    order: np.ndarray
    topology: Topology
    tree: tuple[np.ndarray, ...]
    table_starts: np.ndarray

    @property
    def entries(self) -> int:
        return int(self.table_starts[-1])


class Elimination:
    """Sums units out one by one, in the best of a few orders.

    Args:
        most_work: No order that takes more is looked for.
        keeps_tables: Whether `work` is that of draws and moments, or only of log Z.

    Attributes:
        work: As in `Enumeration`.
    """

    name = "elimination"

    def __init__(self, network: Network, most_work: float, *, keeps_tables: bool) -> None:
        self.network, self.work = network, math.inf
        work_per_entry = _WORK_PER_KEPT_ENTRY if keeps_tables else _WORK_PER_ENTRY
        most_entries = min(most_work / work_per_entry, _MOST_KEPT_ENTRIES if keeps_tables else math.inf)
        is_hopeless = _WORK_PER_UNIT * network.num_units > most_work
        plan = None if is_hopeless else _best_plan(network.topology, most_entries)
        if plan is not None:
            self._plan = plan
            self.work = work_per_entry * plan.entries + _WORK_PER_UNIT * network.num_units
            self._graph = Network(plan.topology, np.concatenate([network.biases[plan.order], network.weights])).graph

    def log_partition(self) -> float:
        return self._sum_out(_NO_GAPS)

    def log_partition_and_moments(self) -> tuple[float, np.ndarray]:
        plan, gaps = self._plan, np.empty(self._plan.entries)
        log_partition = self._sum_out(gaps)
        links = plan.topology.adjacency.links
        means, both_on = np.zeros(len(plan.order)), np.zeros(len(links))
        tables = buckets.new_tables(len(plan.order))
        for span in reversed(self._spans()):
            buckets.spread_chances(plan.tree, self._graph, tables, *span, gaps, plan.table_starts, (means, both_on))
        pair_moments = np.bincount(links, both_on, plan.topology.num_links)
        return log_partition, np.concatenate([means[np.argsort(plan.order)], pair_moments])

    def draw(self, num_blocks: int, rng: np.random.Generator) -> np.ndarray:
        """Independent draws, packed."""
        plan, gaps = self._plan, np.empty(self._plan.entries)
        self._sum_out(gaps)
        states, seeds = np.zeros((num_blocks, len(plan.order)), np.uint64), rng.bit_generator.random_raw(num_blocks)

        def task(a: int, b: int) -> None:
            buckets.draw_backwards(plan.tree, gaps, plan.table_starts, seeds[a:b], states[a:b])

        spread(task, num_blocks, 200 * len(plan.order))
        return states.take(np.argsort(plan.order), axis=1)

    def _sum_out(self, gaps: np.ndarray) -> float:
        plan, tables = self._plan, buckets.new_tables(len(self._plan.order))
        gains = (
            buckets.sum_out(plan.tree, self._graph, tables, *span, gaps, plan.table_starts) for span in self._spans()
        )
        return math.fsum(gains)

    def _spans(self) -> list[tuple[int, int]]:
        """Ranges of units, between which Ctrl-C gets through."""
        starts = self._plan.table_starts
        cuts = np.searchsorted(starts, np.arange(0, starts[-1], WORK_BETWEEN_INTERRUPTS // _WORK_PER_ENTRY))
        return list(pairwise([*cuts.tolist(), len(starts) - 1]))


def _best_plan(topology: Topology, most_entries: float) -> _Plan | None:
    # A graph of treewidth k has fewer than k links for each unit.
    widest = min(MAX_TREEWIDTH, math.log2(max(most_entries, 1)))
    if topology.num_links >= widest * topology.num_units:
        return None
    best = None
    for order in _orders(topology, most_entries):
        plan = _plan_for(topology, order) if len(order) == topology.num_units else None
        if plan is not None and plan.entries <= most_entries:
            best, most_entries = plan, plan.entries
            if plan.entries <= _FEW_ENTRIES_PER_UNIT * topology.num_units:
                break
    return best


def _orders(topology: Topology, most_entries: float) -> Iterator[np.ndarray]:
    """The units' own order; least fill, which suits most graphs; and a sweep, which is far better for a lattice."""
    yield np.arange(topology.num_units)
    starts, neighbours, _ = topology.adjacency
    yield least_fill_order(starts, neighbours, MAX_TREEWIDTH, float(most_entries))

    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    graph = csr_array(
        (np.ones(len(neighbours), bool), neighbours.astype(np.int32), starts.astype(np.int32)), (len(starts) - 1,) * 2
    )
    yield reverse_cuthill_mckee(graph, symmetric_mode=True)


def _plan_for(topology: Topology, order: np.ndarray) -> _Plan | None:
    positions = np.argsort(order)
    renumbered = Topology(topology.num_units, positions[topology.first], positions[topology.second])
    starts, neighbours, _ = renumbered.adjacency
    tree = find_separators(starts, neighbours, MAX_TREEWIDTH)
    widths = np.diff(tree[0])
    if not len(widths):
        return None
    return _Plan(order, renumbered, tree, np.concatenate([[0], np.cumsum(2**widths)]))
