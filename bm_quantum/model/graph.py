"""Which units a machine has, which are hidden, and which are linked."""

import copy
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress, pairwise
from numbers import Number
from typing import Any

import numpy as np

from bm_quantum.errors import InputError
from bm_quantum.kernels import groups
from bm_quantum.kernels.network import Topology
from bm_quantum.limits import MAX_LINKS, MAX_UNITS, check_count, check_limit
from bm_quantum.model.targets import Targets

Label = Hashable
Units = int | Iterable[Label]


class Graph:
    """Labelled units over a topology whose links are in canonical order.

    Attributes:
        placement: Each unit's qubit, if the graph is part of a device's own.
    """

    def __init__(self, labels: Iterable[Label], hidden: Iterable[Label], topology: Topology) -> None:
        self.targets = Targets()
        self.placement: Mapping[Label, Label] | None = None
        self.labels = tuple(labels)
        self.topology = topology
        self.index = index_labels(self.labels)
        self.is_hidden = np.zeros(len(self.labels), bool)
        self.is_hidden[self.positions(as_labels(hidden, "hidden"), "hidden")] = True

    @cached_property
    def visible(self) -> tuple[Label, ...]:
        return tuple(compress(self.labels, ~self.is_hidden))

    @cached_property
    def hidden(self) -> tuple[Label, ...]:
        return tuple(compress(self.labels, self.is_hidden))

    @property
    def copies(self) -> dict[Label, tuple[Label, ...]]:
        labels = self.labels
        return {labels[unit]: tuple(labels[other] for other in group) for unit, group in self.targets.copies.items()}

    @cached_property
    def hidden_units_are_linked(self) -> bool:
        return bool((self.is_hidden[self.topology.first] & self.is_hidden[self.topology.second]).any())

    @cached_property
    def visible_bounds(self) -> np.ndarray:
        """Where each visible variable's units begin among the visible ones, and then the number of those."""
        return groups.bounds_of(self.topology.groups_among(~self.is_hidden), len(self.visible))

    def positions(self, labels: Iterable[Label], role: str) -> np.ndarray:
        return find_labels(self.index, labels, role)

    def visible_positions(self, labels: Sequence[Label], role: str) -> np.ndarray:
        """As `positions`, for distinct labels that must all be visible."""
        columns = find_labels(index_labels(self.visible), index_labels(labels), role)
        return np.flatnonzero(~self.is_hidden)[columns]

    def columns(self, units: np.ndarray) -> np.ndarray:
        """Where the visible `units` are in a row of data."""
        return (np.cumsum(~self.is_hidden) - 1)[units]

    def with_targets(self, labels: Sequence[Label], *, are_exclusive: bool) -> Graph:
        """The copies of a unit that is no longer a target become plain hidden units."""
        units = tuple(self.visible_positions(labels, "targets").tolist())
        copies = {unit: group for unit, group in self.targets.copies.items() if unit in units}
        graph = copy.copy(self)
        variables = self.topology.variable_of[list(units)]
        if np.isin(self.topology.variable_of, variables).sum() > len(units):
            raise InputError("A categorical column is predicted as a whole; name the column, and not its values.")
        are_exclusive = are_exclusive and len(units) > 1 and not self.topology.is_grouped[list(units)].any()
        graph.targets = Targets(units, are_exclusive, copies, tuple(variables.tolist()))
        return graph

    def placed(self, qubits: Sequence[Label], copies: Mapping[Label, Sequence[Label]]) -> Graph:
        """With a qubit for each unit, and with some hidden units as `copies` of visible ones."""
        originals = self.visible_positions(list(copies), "copies").tolist()
        of_originals = [tuple(self.positions(own, "copies").tolist()) for own in copies.values()]
        every_copy = [unit for own in of_originals for unit in own]
        if len(set(every_copy)) < len(every_copy) or not self.is_hidden[every_copy].all() or not all(of_originals):
            raise InputError("Each copy must be a hidden unit, and the copy of one visible unit.")
        if len(qubits) != len(self.labels) or len(set(qubits)) < len(qubits):
            raise InputError("A placement must give each unit a qubit of its own.")
        graph = copy.copy(self)
        graph.placement = dict(zip(self.labels, qubits, strict=True))
        graph.targets = replace(self.targets, copies=dict(zip(originals, of_originals, strict=True)))
        return graph

    def widen(self, visible_rows: np.ndarray, hidden_value: int) -> np.ndarray:
        """Rows over all the units, from rows over the visible ones."""
        if not self.hidden:
            return visible_rows
        rows = np.full((len(visible_rows), len(self.labels)), hidden_value, np.int8)
        hidden_last = not self.is_hidden[: len(self.visible)].any()
        rows[:, slice(len(self.visible)) if hidden_last else ~self.is_hidden] = visible_rows
        return rows


def as_labels(labels: Any, role: str) -> tuple[Label, ...]:
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise InputError(f"{role} must be a sequence of labels, such as ['a', 'b'], not {labels!r}.")
    if isinstance(labels, Sequence):
        check_limit("units", len(labels), MAX_UNITS)
    return tuple(labels.tolist() if isinstance(labels, np.ndarray) else labels)


def as_names(names: Any, role: str) -> tuple[Label, ...]:
    """As `as_labels`, where one column's name may also stand alone."""
    return (names,) if isinstance(names, str | int) else as_labels(names, role)


def index_labels(labels: Sequence[Label]) -> dict[Label, int]:
    try:
        index = {label: position for position, label in enumerate(labels)}
    except TypeError:
        raise InputError("Labels must be hashable, such as numbers, strings or tuples.") from None
    if len(index) < len(labels):
        raise InputError(f"The label {Counter(labels).most_common(1)[0][0]!r} is a duplicate; make each unique.")
    return index


def find_labels(index: dict[Label, int], labels: Iterable[Label], role: str) -> np.ndarray:
    try:
        return np.fromiter((index[label] for label in labels), np.intp)
    except (KeyError, TypeError) as error:
        known = ", ".join(repr(label) for label, _ in zip(index, range(6), strict=False))
        raise InputError(f"{error}, in {role}, is not a unit. The labels begin {known}.") from None


def canonical_links(num_units: int, ends: np.ndarray, other_ends: np.ndarray) -> tuple[Topology, np.ndarray]:
    """Order links by their higher end and then their lower, merging repeats.

    Returns the topology, and for each pair given, the number of its link.
    """
    check_limit("links", len(ends), MAX_LINKS)
    keys = np.maximum(ends, other_ends).astype(np.int64) * num_units + np.minimum(ends, other_ends)
    links = np.arange(len(keys))
    if (keys[1:] <= keys[:-1]).any():
        keys, links = np.unique(keys, return_inverse=True)
    second, first = np.divmod(keys, max(num_units, 1))
    return Topology(num_units, first, second), links


def connected_parts(size: int, first: np.ndarray, second: np.ndarray) -> tuple[int, np.ndarray]:
    """The number of connected parts of a graph, and each node's part."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(first)), (first, second)), shape=(size, size))
    count, parts = connected_components(graph, directed=False)
    return count, parts.astype(np.int64)


def layered_graph(visible: Units, layers: Sequence[Units], *, fully_connected: bool = False) -> Graph:
    """Link each layer to the next, or every unit to every other."""
    given = [_size_or_labels(visible, "visible", 1)]
    given += [_size_or_labels(layer, "hidden", 0 if fully_connected else 1) for layer in layers]
    sizes = [layer if isinstance(layer, int) else len(layer) for layer in given]
    total, bounds = sum(sizes), np.cumsum([0, *sizes])
    check_limit("units", total, MAX_UNITS)
    links = total * (total - 1) // 2 if fully_connected else sum(a * b for a, b in pairwise(sizes))
    check_limit("links", links, MAX_LINKS)

    taken = {label for layer in given if not isinstance(layer, int) for label in layer}
    labels: list[Label] = []
    for layer in given:
        if not isinstance(layer, int):
            labels += layer
        elif labels and labels[: sizes[0]] != list(range(sizes[0])):
            labels += [unused_label(f"h{len(labels) - sizes[0] + unit}", taken) for unit in range(layer)]
        else:
            labels += range(len(labels), len(labels) + layer)

    if fully_connected:
        second, first = np.tril_indices(total, -1)
    else:
        spans = [np.arange(start, stop) for start, stop in pairwise(bounds)]
        first = np.concatenate([np.tile(lower, len(upper)) for lower, upper in pairwise(spans)])
        second = np.concatenate([np.repeat(upper, len(lower)) for lower, upper in pairwise(spans)])
    return Graph(labels, labels[sizes[0] :], Topology(total, first, second))


def unused_label(wanted: str, taken: Any) -> str:
    while wanted in taken:
        wanted += "_"
    return wanted


def _size_or_labels(units: Any, role: str, least: int) -> int | tuple[Label, ...]:
    if isinstance(units, Number):
        return check_count(role, units, least=least, most=MAX_UNITS)
    labels = as_labels(units, role)
    check_count(f"The number of {role} units", len(index_labels(labels)), least=least)
    return labels
