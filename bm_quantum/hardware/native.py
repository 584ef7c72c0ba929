"""Machines on a device's own graph, where every unit is one qubit."""

from typing import Any

import networkx as nx
import numpy as np

from bm_quantum.errors import InputError
from bm_quantum.hardware.device import Device
from bm_quantum.hardware.lattice import central_qubit, grow_patch
from bm_quantum.limits import check_count
from bm_quantum.model.graph import Label, as_labels, index_labels, unused_label


def native_order(device: Device, size: int) -> np.ndarray:
    """The qubits that a native machine's units sit on, in order. Layout finds them again from this."""
    return grow_patch(device, np.ones(len(device.qubits), bool), central_qubit(device), size)


def native_graph(device: Device, visible: Any, hidden: int | None) -> tuple[nx.Graph, list[Label]]:
    """A compact piece of the working graph, and its hidden units. Visible units are spread evenly through it."""
    names = None if isinstance(visible, int | np.integer) else index_labels(as_labels(visible, "visible"))
    num_visible = check_count("visible", visible if names is None else len(names))
    size = len(device.qubits) if hidden is None else num_visible + check_count("hidden", hidden, least=0)
    order = native_order(device, size)
    if len(order) < (num_visible if hidden is None else size):
        raise InputError(f"{device.name} has {len(order):,} connected qubits; ask for no more units than that.")
    labels: list[Label] = [device.qubits[qubit] for qubit in order]
    shown = np.linspace(0, len(order) - 1, num_visible).round().astype(int)
    if names is not None:
        labels = [unused_label(f"q{label}", names) for label in labels]
        for position, name in zip(shown, names, strict=True):
            labels[position] = name
    graph = nx.empty_graph(labels)
    graph.add_edges_from(
        (labels[u], labels[v]) for u, v in zip(*device.adjacency[order][:, order].nonzero(), strict=True)
    )
    return graph, [labels[position] for position in np.setdiff1d(np.arange(len(order)), shown)]
