"""Fit as many copies of a model as possible onto a working graph.

minorminer embeds the model in a small patch of free qubits. That template is then stamped wherever a shift
of the lattice puts it on free, working qubits, and the next template is sought among the qubits left over.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import minorminer
import networkx as nx
import numpy as np
from minorminer import busclique

from bm_quantum.errors import HardwareError
from bm_quantum.hardware.device import Device
from bm_quantum.hardware.lattice import central_qubit, grow_patch, shifted_copies
from bm_quantum.hardware.layout import Layout
from bm_quantum.hardware.native import native_order
from bm_quantum.hardware.subgraph import find_subgraph
from bm_quantum.kernels.network import Topology
from bm_quantum.model.graph import Label

# No clock ends a search, so a layout is the same on any machine. A search's effort is the model's links times the
# qubits on offer, and a million of it take about a second.
_EFFORT_TO_FIND_ONE, _EFFORT_TO_BETTER_IT, _EFFORT_TO_PACK = 20e6, 4e6, 10e6
# A search costlier than this is cut short, to a few rounds.
_EFFORT_OF_A_THOROUGH_SEARCH, _ROUNDS_OF_A_HASTY_SEARCH = 4e6, 6
# Each of these many qubits in the longest chain found adds as much again, for the rounds that shortened it.
_LENGTH_THAT_DOUBLES_EFFORT = 8
_STEPS_TO_PLACE_THE_FIRST, _STEPS_TO_PLACE_ANOTHER = 40_000, 4000
_NEVER = 1e7
_LINKS_TO_EMBED, _MOST_TEMPLATES, _FAILURES_IN_A_ROW = 12_000, 80, 12
# Past the second size, minorminer's chains for a graph with most of its links are far longer than a clique's.
_SMALLEST_HARD_CLIQUE, _LARGEST_EASY_CLIQUE, _MOST_OF_THE_LINKS = 24, 48, 0.8
# A search that fails takes this many times the effort of one that does not.
_EFFORT_OF_A_FAILURE = 3


class Template(NamedTuple):
    qubits: np.ndarray
    units: np.ndarray

    @property
    def cost(self) -> tuple[int, int]:
        return int(np.bincount(self.units).max()), len(self.qubits)


def layout_in_place(device: Device, topology: Topology, qubits: Sequence[Label]) -> Layout | None:
    """Each unit on its own one of `qubits`, and shifts of that, if the device has them all and their couplers."""
    packer, positions = _Packer(device, topology), np.array([device.index.get(qubit, -1) for qubit in qubits])
    if not packer.is_subgraph(positions):
        return None
    template = Template(positions, np.arange(topology.num_units))
    packer.free[positions] = False
    packer.copies.append(template)
    packer.stamp(template)
    return packer.layout()


def find_layout(device: Device, topology: Topology, labels: Sequence[Label]) -> Layout:
    _refuse_if_hopeless(device, topology)
    packer = _Packer(device, topology)
    first = packer.first_template(labels)
    if first is None:
        raise _too_large(device, topology)
    packer.stamp(first)
    longest, size = first.cost
    if packer.prefers_cliques and first is packer.clique:
        return packer.layout()
    failures = packer.effort = 0
    for _ in range(min(_MOST_TEMPLATES, _LINKS_TO_EMBED // (topology.num_links + 1))):
        patch_size = min(max(3 * size + 16, packer.room_needed), int(packer.free.sum()))
        has_room = patch_size >= 1.5 * size
        if failures == _FAILURES_IN_A_ROW or not has_room or not packer.can_search(patch_size, _EFFORT_TO_PACK):
            break
        template = packer.embed_in_patch(patch_size, chain_free=longest == 1)
        is_even = template is not None and template.cost[0] <= longest + (longest > 2)
        failures = 0 if template is not None and is_even and packer.stamp(template) else failures + 1
    return packer.layout()


class _Packer:
    def __init__(self, device: Device, topology: Topology) -> None:
        self.device, self.topology, self.effort = device, topology, 0
        self.free, self.rng = np.ones(len(device.qubits), bool), np.random.default_rng(0)
        self.copies: list[Template] = []
        self.clique: Template | None = None
        self.room_needed = 0  # the patch that the first template took, if a smaller one had failed
        self.source = nx.empty_graph(topology.num_units)
        self.source.add_edges_from(zip(topology.first.tolist(), topology.second.tolist(), strict=True))
        self.couplers = set((device.first * len(self.free) + device.second).tolist())

    def layout(self) -> Layout:
        chains = [copy.units + number * self.topology.num_units for number, copy in enumerate(self.copies)]
        qubits = [copy.qubits for copy in self.copies]
        return Layout(self.device, self.topology, np.concatenate(qubits), np.concatenate(chains))

    @property
    def prefers_cliques(self) -> bool:
        size = self.topology.num_units
        return size > _LARGEST_EASY_CLIQUE and self.topology.num_links > _MOST_OF_THE_LINKS * size * (size - 1) / 2

    def can_search(self, patch_size: int, most_effort: float) -> bool:
        return self.effort + self.topology.num_links * patch_size <= most_effort

    def first_template(self, labels: Sequence[Label]) -> Template | None:
        """The best of several tries, which sets the standard for the rest."""
        size, least = self.topology.num_units, _least_qubits(self.device, self.topology)
        named = np.array([self.device.index.get(label, -1) for label in labels])
        for qubits in (named, native_order(self.device, size)):
            if len(qubits) == size and self.is_subgraph(qubits):
                return Template(qubits, np.arange(size))
        centre, everything = central_qubit(self.device), len(self.free)
        if least == size and self.topology.num_links <= 8 * size:
            patch = grow_patch(self.device, self.free, [centre], 6 * size + 64)
            if template := self._place(patch, _STEPS_TO_PLACE_THE_FIRST):
                return template
        # A machine may have been made for this graph, which has since lost a few qubits.
        was_native = size > 64 and 2 * (named < 0).sum() < size and self._share_in_place(named) > 0.9
        if was_native and (template := self._repair(named)):
            return template

        is_dense = size >= _SMALLEST_HARD_CLIQUE and self.topology.num_links > size * size / 5
        self.clique = self._clique() if is_dense else None
        tries = [self.clique]
        patch_size = min(4 * least + 32, everything)
        is_clique_enough = self.clique is not None and size > _LARGEST_EASY_CLIQUE
        for _ in range(0 if is_clique_enough else 3 + min(9, 1500 // (self.topology.num_links + 1))):
            if self.can_search(patch_size, _EFFORT_TO_BETTER_IT if any(tries) else _EFFORT_TO_FIND_ONE):
                tries.append(self._embed(grow_patch(self.device, self.free, [centre], patch_size)))
                if tries[-1] is None:
                    patch_size = self.room_needed = min(3 * patch_size, everything)
        return min(filter(None, tries), key=lambda template: template.cost, default=None)

    def embed_in_patch(self, size: int, *, chain_free: bool) -> Template | None:
        room = np.flatnonzero(self.free)
        crowding = (self.device.adjacency @ (self.device.adjacency @ self.free * self.free))[room] ** 3.0 + 1e-9
        patch = grow_patch(self.device, self.free, [int(self.rng.choice(room, p=crowding / crowding.sum()))], size)
        if len(patch) < self.topology.num_units:
            return None
        if chain_free:
            return self._place(patch, _STEPS_TO_PLACE_ANOTHER)
        template = self._embed(patch)
        if template is None:
            self.effort += (_EFFORT_OF_A_FAILURE - 1) * self.topology.num_links * len(patch)
        return template

    def stamp(self, template: Template) -> int:
        """Place the template and its shifts wherever they fit, and return how many did."""
        before, wiring = len(self.copies), Layout(self.device, self.topology, *template)
        slots = np.argsort(template.units, kind="stable")
        ends = slots[wiring.wiring.first], slots[wiring.wiring.second]
        for qubits in (*shifted_copies(self.device, template.qubits), template.qubits):
            if self.free[qubits].all() and self.couplers.issuperset(self._keys(qubits[ends[0]], qubits[ends[1]])):
                self.free[qubits] = False
                self.copies.append(Template(qubits, template.units))
        return len(self.copies) - before

    def _keys(self, ends: np.ndarray, others: np.ndarray) -> list[int]:
        return list((np.minimum(ends, others) * len(self.free) + np.maximum(ends, others)).tolist())

    def _share_in_place(self, qubits: np.ndarray) -> float:
        keys = self._keys(qubits[self.topology.first], qubits[self.topology.second])
        return sum(key in self.couplers for key in keys) / len(keys) if keys else 1.0

    def is_subgraph(self, qubits: np.ndarray) -> bool:
        return bool((qubits >= 0).all()) and self._share_in_place(qubits) == 1

    def _target(self, patch: np.ndarray) -> nx.Graph:
        graph = nx.empty_graph(patch.tolist())
        graph.add_edges_from(patch[np.transpose(self.device.adjacency[patch][:, patch].nonzero())].tolist())
        return graph

    def _repair(self, qubits: np.ndarray) -> Template | None:
        """Keep each unit on its qubit, but for those that have lost it or a coupler, and their neighbours."""
        first, second = self.topology.first, self.topology.second
        is_cut = np.array([key not in self.couplers for key in self._keys(qubits[first], qubits[second])])
        is_loose = (qubits < 0) | (self.topology.sum_at_units(is_cut) > 0)
        kept = {unit: [int(qubits[unit])] for unit in np.flatnonzero(~is_loose).tolist()}
        # minorminer refuses a fixed chain that has no free qubit beside it by which to reach a loose neighbour.
        with suppress(RuntimeError):
            return self._embed(np.arange(len(self.free)), fixed_chains=kept)
        return None

    def _place(self, patch: np.ndarray, most_steps: int) -> Template | None:
        self.effort += self.topology.num_links * len(patch)
        found = find_subgraph(self.source, self._target(patch), most_steps, self.rng)
        return _template({unit: [qubit] for unit, qubit in found.items()}) if found else None

    def _embed(self, patch: np.ndarray, **options: Any) -> Template | None:
        effort = self.topology.num_links * len(patch)
        self.effort += effort
        options |= {"tries": 1, "max_no_improvement": 4, "chainlength_patience": 4, "timeout": _NEVER}
        if effort > _EFFORT_OF_A_THOROUGH_SEARCH:
            options |= {"inner_rounds": _ROUNDS_OF_A_HASTY_SEARCH, "chainlength_patience": 1}
        seed = int(self.rng.integers(2**31))
        found = minorminer.find_embedding(self.source, self._target(patch), random_seed=seed, **options)
        self.effort += effort * max(map(len, found.values()), default=0) // _LENGTH_THAT_DOUBLES_EFFORT
        return _template(found) if found else None

    def _clique(self) -> Template | None:
        """Ocean's polynomial-time embedding of a complete graph, which holds any graph of that size."""
        from dwave.system.samplers.dwave_sampler import qpu_graph

        device, qubits = self.device, np.array(self.device.qubits)
        if device.family not in ("pegasus", "zephyr", "chimera") or self.topology.num_units > 1.1 * _clique_size(
            device
        ):
            return None
        edges = zip(qubits[device.first].tolist(), qubits[device.second].tolist(), strict=True)
        graph = qpu_graph(device.family, device.shape, device.qubits, list(edges))
        found = busclique.find_clique_embedding(self.topology.num_units, graph, use_cache=False, seed=0)
        return (
            _template({unit: [device.index[qubit] for qubit in chain] for unit, chain in found.items()})
            if found
            else None
        )


def _template(embedding: dict[int, Sequence[int]]) -> Template:
    pairs = np.array([(qubit, unit) for unit, chain in embedding.items() for qubit in chain])
    return Template(pairs[:, 0], pairs[:, 1])


def _least_qubits(device: Device, topology: Topology) -> int:
    """A chain of k qubits, each of degree d, reaches at most k(d − 2) + 2 others."""
    degree = max(3, int(np.diff(device.adjacency.indptr).max(initial=0)))
    degrees = np.diff(topology.adjacency.starts).astype(np.int64)
    return int(np.maximum(1, np.ceil((degrees - 2) / (degree - 2))).sum())


def _clique_size(device: Device) -> int:
    """About the largest complete graph that fits: the perfect lattice's, less the chains that defects cut."""
    size = (device.shape or [0])[0]
    perfect = {"pegasus": 12 * (size - 1), "zephyr": 16 * size - 8, "chimera": 4 * size}.get(str(device.family))
    total = {"pegasus": 24 * size * (size - 1) - 8 * (size - 1)}.get(
        str(device.family), device.properties.get("num_qubits")
    )
    if not perfect or not total:
        return math.isqrt(len(device.first))
    return int(perfect * min(1.0, len(device.qubits) / total) ** size)


def _refuse_if_hopeless(device: Device, topology: Topology) -> None:
    if topology.num_links > len(device.first) or _least_qubits(device, topology) > len(device.qubits):
        raise _too_large(device, topology)
    # In a flat chip, units that share many neighbours are chains that all cross, and few chains can.
    degrees, clique = np.diff(topology.adjacency.starts), _clique_size(device)
    if np.count_nonzero(degrees > 3 * clique) > 12 or degrees.min() > max(40, 1.15 * clique):
        raise _too_large(device, topology)


def _too_large(device: Device, topology: Topology) -> HardwareError:
    return HardwareError(
        f"A model of {topology.num_units:,} units and {topology.num_links:,} links does not fit on {device.name}. "
        f"What fits is about {_clique_size(device)} units in all if they are densely linked, or up to "
        f"{len(device.qubits):,} on the device's own graph (see native_machine)."
    )
