"""Machines on a device's own graph, where every unit is one qubit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bm_quantum.errors import InputError
from bm_quantum.hardware import placement
from bm_quantum.hardware.device import Device
from bm_quantum.hardware.lattice import central_qubit, grow_patch
from bm_quantum.model.graph import Graph, Label, as_labels, canonical_links, unused_label

# A vote is as good as a linear classifier once each input has a link to each class, and then gains from more voters.
_VOTERS_FOR_AN_INPUT, _FEWEST_VOTERS_OF_A_TARGET = 2, 16
# Copies take no more than this share of the hidden units, and of the qubits among which they and the inputs sit.
_MOST_COPIES_AMONG_HIDDEN, _FULLNESS_OF_THE_CORE = 0.85, 0.9
# No input is taken to be worthless to a target, since it may matter together with others.
_LEAST_WISH = 0.1


@dataclass(frozen=True)
class Brief:
    """What the user asks of a native machine. Visible units are given by their columns.

    Attributes:
        num_hidden: Copies included; None for every other qubit.
        qubits_of_a_target: None leaves it to be chosen, or to the `given` qubits.
        given: The qubits that the user has chosen for some columns, as positions on the device.
        rows: Coded data, if the placement is to follow it.
        groups: Those of the visible units, as in `Topology`.
    """

    num_visible: int
    num_hidden: int | None
    targets: list[int]
    qubits_of_a_target: int | None
    given: dict[int, list[int]]
    rows: np.ndarray | None
    groups: np.ndarray


def native_order(device: Device, size: int, first: Sequence[int] = ()) -> np.ndarray:
    """A compact patch of qubits, from the `first` ones or from the middle of the chip outwards."""
    return grow_patch(device, np.ones(len(device.qubits), bool), first or [central_qubit(device)], size)


def given_qubits(device: Device, names: Sequence[Label], targets: Sequence[Label], chosen: Any) -> dict[int, list[int]]:
    """A user's placement, as each column's positions on the device."""
    if not isinstance(chosen, Mapping):
        listed = as_labels(chosen, "placement")
        if len(listed) != len(names):
            raise InputError(f"placement lists {len(listed):,} qubits, for {len(names):,} visible units.")
        chosen = dict(zip(names, listed, strict=True))
    columns, given = {name: column for column, name in enumerate(names)}, {}
    for name, own in chosen.items():
        is_several = isinstance(own, list | np.ndarray | range) or (isinstance(own, tuple) and own not in device.index)
        qubits = as_labels(own, "placement") if is_several else (own,)
        if name not in columns:
            raise InputError(f"{name!r}, in placement, is not a visible unit.")
        if not qubits or (len(qubits) > 1 and name not in targets):
            raise InputError(f"placement gives {name!r} {len(qubits)} qubits. Each unit has one, or a target several.")
        if unknown := [qubit for qubit in qubits if qubit not in device.qubits]:
            raise InputError(f"placement uses qubit {unknown[0]!r}, which {device.name} does not have.")
        given[columns[name]] = [device.index[qubit] for qubit in qubits]
    taken = [qubit for own in given.values() for qubit in own]
    if len(set(taken)) < len(taken):
        raise InputError("placement uses a qubit twice.")
    return given


def native_graph(device: Device, names: Sequence[Label] | None, brief: Brief) -> Graph:
    """The visible units in their order, and then the hidden ones. With no `names`, labels are the qubits' own."""
    patch = _patch(device, brief)
    seats = _seats(device, patch, brief)
    visible = [own[0] for own in seats]
    order = np.concatenate([visible, np.setdiff1d(patch, visible)])
    qubits = [device.qubits[qubit] for qubit in order.tolist()]
    labels = qubits
    if names is not None:
        taken = set(names)
        labels = [*names, *(unused_label(f"q{qubit}", taken) for qubit in qubits[len(names) :])]

    topology, _ = canonical_links(len(order), *device.adjacency[order][:, order].nonzero())
    topology, _ = topology.with_groups(brief.groups)
    label_at = dict(zip(order.tolist(), labels, strict=True))
    copies = {label_at[own[0]]: [label_at[qubit] for qubit in own[1:]] for own in seats if len(own) > 1}
    graph = Graph(labels, labels[len(visible) :], topology).placed(qubits, copies)
    return graph.with_targets([labels[column] for column in brief.targets], are_exclusive=True)


def _patch(device: Device, brief: Brief) -> np.ndarray:
    first = [qubit for own in brief.given.values() for qubit in own]
    size = len(device.qubits) if brief.num_hidden is None else brief.num_visible + brief.num_hidden
    patch = native_order(device, size, first)
    if len(patch) < (brief.num_visible if brief.num_hidden is None else size):
        raise InputError(f"{device.name} has {len(patch):,} connected qubits; ask for no more units than that.")
    return patch


def _qubit_counts(brief: Brief, num_hidden: int) -> list[int]:
    """For each target."""
    num_targets, wanted = len(brief.targets), brief.qubits_of_a_target
    placed = [len(brief.given.get(column, ())) for column in brief.targets]
    if wanted is not None:
        counts = [max(wanted, count) for count in placed]
    else:
        enough = _VOTERS_FOR_AN_INPUT * (brief.num_visible - num_targets) // max(1, num_targets)
        room = int(_MOST_COPIES_AMONG_HIDDEN * num_hidden) // max(1, num_targets)
        counts = [count or min(max(enough, _FEWEST_VOTERS_OF_A_TARGET), 1 + room) for count in placed]
    if (num_copies := sum(counts) - num_targets) > num_hidden:
        raise InputError(f"The targets' {num_copies:,} copies are hidden units, and there are only {num_hidden:,}.")
    return counts


def _seats(device: Device, patch: np.ndarray, brief: Brief) -> list[list[int]]:
    """Each column's qubits. With targets, inputs sit close together, so that a voter has many of them to see."""
    adjacency, seats = device.adjacency, dict(brief.given)
    counts = _qubit_counts(brief, len(patch) - brief.num_visible if brief.num_hidden is None else brief.num_hidden)
    inputs = np.setdiff1d(np.arange(brief.num_visible), brief.targets).tolist()
    information = None if brief.rows is None else placement.mutual_information(brief.rows)

    def free_among(qubits: np.ndarray) -> np.ndarray:
        taken = [qubit for own in seats.values() for qubit in own]
        return np.isin(np.arange(len(device.qubits)), np.setdiff1d(qubits, taken))

    core = patch[: int((len(inputs) + sum(counts)) / _FULLNESS_OF_THE_CORE)] if brief.targets else patch
    unseated = [column for column in inputs if column not in seats]
    if unseated:
        chosen = placement.seat_inputs(adjacency, free_among(core), len(unseated), np.random.default_rng(0))
        if information is None:
            chosen = placement.in_a_path(adjacency, chosen)
        else:
            chosen = placement.related_together(adjacency, chosen, information[np.ix_(unseated, unseated)])
        seats |= {column: [qubit] for column, qubit in zip(unseated, chosen.tolist(), strict=True)}

    wishes = np.zeros((len(brief.targets), len(device.qubits)))
    wishes[:, [seats[column][0] for column in inputs]] = _wishes(information, brief.targets, inputs)
    seated = [seats.get(column, []) for column in brief.targets]
    voters = placement.seat_targets(adjacency, free_among(patch), wishes, seated, counts)
    seats |= dict(zip(brief.targets, voters, strict=True))
    return [seats[column] for column in range(brief.num_visible)]


def _wishes(information: np.ndarray | None, targets: list[int], inputs: list[int]) -> np.ndarray | float:
    """What a link to each input is worth to each target. The root of the information goes as the weight would."""
    if information is None:
        return 1.0
    strengths = np.sqrt(information[np.ix_(targets, inputs)])
    return _LEAST_WISH + strengths / strengths.max(axis=1, keepdims=True, initial=1e-12)
