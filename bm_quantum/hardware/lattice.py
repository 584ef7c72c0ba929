"""The shape of a working graph: compact patches of it, and the shifts that map it onto itself."""

from collections.abc import Iterator, Sequence

import numpy as np

from bm_quantum.hardware.device import Device


def grow_patch(device: Device, free: np.ndarray, first: Sequence[int], size: int) -> np.ndarray:
    """Up to `size` free qubits: the `first`, and then each for having the most couplers to those before it."""
    starts, neighbours = device.adjacency.indptr, device.adjacency.indices
    pull, patch, counted = np.where(free, 0, -len(free)), list(first), 0
    while len(patch) < size:
        for qubit in patch[counted:]:
            pull[neighbours[starts[qubit] : starts[qubit + 1]]] += 1
            pull[qubit] = -len(free)
        counted = len(patch)
        best = int(pull.argmax())
        if pull[best] <= 0:
            break
        patch.append(best)
    return np.array(patch)


def central_qubit(device: Device) -> int:
    """A well-connected qubit far from any edge or defect."""
    reach = np.ones(len(device.qubits))
    for _ in range(8):
        reach = device.adjacency @ reach
    return int(reach.argmax())


def shifted_copies(device: Device, qubits: np.ndarray) -> Iterator[np.ndarray]:
    """`qubits` moved by each whole number of unit cells that keeps them all on working qubits."""
    if device.family not in ("pegasus", "zephyr", "chimera") or not isinstance(device.qubits[0], int):
        return
    # A qubit's label counts through these coordinates; a shift by one cell across, or down, adds a step to them.
    size, *rest = device.shape or [1]
    labels = np.array(device.qubits)
    if device.family == "chimera":
        sizes = (size, rest[0], 2, rest[1]) if len(rest) == 2 else (size, size, 2, 4)
        across, down = np.array([[0], [1], [0], [0]]), np.array([[1], [0], [0], [0]])
    else:
        is_zephyr = device.family == "zephyr"
        sizes = (2, 2 * size + 1, 2 * (rest or [4])[0], size) if is_zephyr else (2, size, 12, size - 1)
        sideways, along = np.array([[0], [1 + is_zephyr], [0], [0]]), np.array([[0], [0], [0], [1]])
        is_vertical = labels[qubits] < np.prod(sizes[1:])
        across, down = np.where(is_vertical, sideways, along), np.where(is_vertical, along, sideways)
    if labels.min() < 0 or labels.max() >= np.prod(sizes):
        return
    position = np.full(np.prod(sizes), -1)
    position[labels] = np.arange(len(labels))
    shifts = np.mgrid[-size : size + 1, -size : size + 1].reshape(2, -1, 1, 1)
    moved = np.array(np.unravel_index(labels[qubits], sizes)) + shifts[0] * across + shifts[1] * down
    inside = ((moved >= 0) & (moved < np.array(sizes)[:, None])).all(axis=(1, 2))
    copies = position[np.ravel_multi_index(tuple(moved[inside].swapaxes(0, 1)), sizes)]
    yield from copies[(copies >= 0).all(axis=1)]


def qubit_positions(device: Device) -> np.ndarray:
    """Where Ocean draws each qubit; on a graph of no known family, around a circle."""
    if device.family not in ("pegasus", "zephyr", "chimera"):
        angles = np.linspace(0, 2 * np.pi, len(device.qubits), endpoint=False)
        return np.stack([np.cos(angles), np.sin(angles)], axis=1)
    import dwave.graphs

    graph = getattr(dwave.graphs, f"{device.family}_graph")(*device.shape or (), node_list=device.qubits, edge_list=[])
    places = getattr(dwave.graphs, f"{device.family}_layout")(graph)
    return np.array([places[qubit] for qubit in device.qubits])
