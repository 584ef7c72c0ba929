"""Which qubits of a patch hold a machine's inputs, and which hold its targets and their copies."""

import numpy as np
import scipy.sparse
from scipy.special import rel_entr

# What a qubit loses as a seat, in couplers, for each input beside it. Couplers between inputs predict nothing.
_CROWDING = 2.0
# A second link from an input to the same target is worth this share of the first.
_WORTH_OF_A_REPEAT = 0.3
# The ordering takes cubic time, so its rounds are cut down beyond this many inputs.
_ROUNDS_OF_ORDERING, _INPUTS_OF_A_FULL_ORDERING = 30, 1000
_ROWS_FOR_INFORMATION = 20_000


def seat_inputs(
    adjacency: scipy.sparse.csr_array, is_free: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """`count` free qubits, in random order, each with as many couplers to qubits without an input as can be."""
    merit = np.where(is_free, adjacency @ is_free + rng.random(len(is_free)) / 2, -np.inf)
    seats = np.empty(count, np.intp)
    for number in range(count):
        seats[number] = seat = merit.argmax()
        merit[_neighbours(adjacency, seat)] -= _CROWDING
        merit[seat] = -np.inf
    return rng.permutation(seats)


def seat_targets(
    adjacency: scipy.sparse.csr_array,
    is_free: np.ndarray,
    wishes: np.ndarray,
    seated: list[list[int]],
    counts: list[int],
) -> list[list[int]]:
    """Add free qubits to those `seated` until each target has its count, taking turns.

    Args:
        wishes: What a link to each qubit is worth to each target, shaped (targets, qubits).
    """
    wishes, is_free, seats = wishes.copy(), is_free.copy(), [list(own) for own in seated]
    # Where no input is left to reach, a well-connected qubit is still the better one.
    tie_break = 1e-6 * np.diff(adjacency.indptr)
    for turn in range(max(counts, default=0)):
        for target, own in enumerate(seats):
            if turn == len(own) < counts[target]:
                own.append(int(np.where(is_free, adjacency @ wishes[target] + tie_break, -1).argmax()))
                is_free[own[turn]] = False
            if turn < len(own):
                wishes[target, _neighbours(adjacency, own[turn])] *= _WORTH_OF_A_REPEAT
    return seats


def in_a_path(adjacency: scipy.sparse.csr_array, seats: np.ndarray) -> np.ndarray:
    """The `seats` with each close to the one before. With no data, neighbouring columns are the likeliest relatives."""
    closeness, order = _closeness(adjacency, seats), [0]
    while len(order) < len(seats):
        closeness[:, order[-1]] = -1
        order.append(int(closeness[order[-1]].argmax()))
    return seats[order]


def related_together(adjacency: scipy.sparse.csr_array, seats: np.ndarray, information: np.ndarray) -> np.ndarray:
    """The `seats` in an order that puts columns with much mutual `information` on linked or nearby qubits."""
    from scipy.optimize import quadratic_assignment  # slow to import

    closeness = _closeness(adjacency, seats)
    rounds = max(1, int(_ROUNDS_OF_ORDERING * min(1.0, _INPUTS_OF_A_FULL_ORDERING / len(seats)) ** 3))
    options = {"maximize": True, "maxiter": rounds, "rng": np.random.default_rng(0)}
    found = quadratic_assignment(information, closeness, options=options)
    return seats[found.col_ind]


def mutual_information(rows: np.ndarray) -> np.ndarray:
    """In nats, between each two of the columns of 0, 1 and −1 for a gap, and 0 on the diagonal."""
    rows = rows[:: len(rows) // _ROWS_FOR_INFORMATION + 1]
    values = [(rows == value).astype(np.float32) for value in (0, 1)]
    counts = np.array([[first.T @ second for second in values] for first in values])
    joint = counts / np.maximum(counts.sum(axis=(0, 1)), 1)
    independent = joint.sum(axis=1, keepdims=True) * joint.sum(axis=0, keepdims=True)
    information = rel_entr(joint, independent).sum(axis=(0, 1), dtype=np.float64).clip(min=0)
    np.fill_diagonal(information, 0)
    return information


def _closeness(adjacency: scipy.sparse.csr_array, seats: np.ndarray) -> np.ndarray:
    """For each two seats, 1 for a coupler and up to 1 more for the neighbours that they share."""
    around = adjacency[seats].astype(np.float64)
    shared_neighbours = (around @ around.T).toarray()
    closeness = around[:, seats].toarray() + shared_neighbours / max(1.0, shared_neighbours.max())
    np.fill_diagonal(closeness, 0)
    return closeness


def _neighbours(adjacency: scipy.sparse.csr_array, qubit: int | np.integer) -> np.ndarray:
    return adjacency.indices[adjacency.indptr[qubit] : adjacency.indptr[qubit + 1]]
