"""Check the biases and weights that a user gives, and turn them into a network."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse

from bm_quantum.errors import InputError, LimitError
from bm_quantum.kernels.network import Network
from bm_quantum.limits import MAX_LINKS, MAX_MAGNITUDE, MAX_UNITS, check_limit
from bm_quantum.model.graph import Label, as_labels, canonical_links, find_labels, index_labels


def real_array(values: Any, role: str) -> np.ndarray:
    try:
        array = np.asarray(values)
        if array.dtype.kind in "biufO":
            return array.astype(np.float64, copy=False)
    except TypeError, ValueError, OverflowError:
        pass
    raise InputError(f"{role} must be real numbers in a regular array.")


def check_magnitudes(values: np.ndarray, role: str) -> None:
    largest = np.abs(values).max(initial=0.0)
    if not np.isfinite(largest):
        raise InputError(f"{role} must be finite; replace each NaN or infinity with a number.")
    if largest > MAX_MAGNITUDE:
        raise LimitError(f"{role} reach {largest:g}, past the limit of {MAX_MAGNITUDE:g}; rescale the model.")


def parse_parameters(biases: Any, weights: Any, labels: Any) -> tuple[tuple[Label, ...], Network]:
    if isinstance(biases, Mapping):
        labels = as_labels(biases.keys() if labels is None else labels, "labels")
        find_labels(index_labels(labels), biases, "biases")
        biases = [biases.get(label, 0.0) for label in labels]
    biases = real_array(biases, "Biases")
    if biases.ndim != 1:
        raise InputError(f"Biases must be a vector with one value for each unit, not of shape {biases.shape}.")
    check_limit("units", len(biases), MAX_UNITS)
    labels = tuple(range(len(biases))) if labels is None else as_labels(labels, "labels")
    if len(labels) != len(biases):
        raise InputError(f"There are {len(labels)} labels for {len(biases)} biases; give one for each unit.")
    check_magnitudes(biases, "Biases")

    is_matrix = scipy.sparse.issparse(weights) or not isinstance(weights, Mapping)
    ends, others, values = _matrix_entries(weights, len(labels)) if is_matrix else _pair_entries(weights, labels)
    check_magnitudes(values, "Weights")
    loops = ends == others
    if values[loops].any():
        unit = labels[ends[loops & (values != 0)][0]]
        raise InputError(f"Unit {unit!r} has a self-link. Add that weight to its bias, and leave the diagonal 0.")
    ends, others, values = ends[~loops], others[~loops], values[~loops]

    topology, links = canonical_links(len(labels), ends, others)
    # A matrix must state both directions; a mapping may state just one.
    directions = np.full((2, topology.num_links), 0.0 if is_matrix else np.nan)
    directions[(ends > others).astype(np.intp), links] = values
    low, high = np.fmin(*directions), np.fmax(*directions)
    for link in np.flatnonzero(high - low > 1e-9 * np.abs(high) + 1e-14)[:1]:
        pair = (labels[topology.first[link]], labels[topology.second[link]])
        raise InputError(
            f"Weights must be symmetric, but {pair} is {directions[0, link]:g} one way and "
            f"{directions[1, link]:g} the other. For a triangular matrix w, pass w + w.T."
        )
    return labels, Network(topology, np.concatenate([biases, (low + high) / 2]))


def _matrix_entries(weights: Any, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    is_sparse = scipy.sparse.issparse(weights)
    matrix = weights if is_sparse else real_array(weights, "Weights")
    if matrix.shape != (size, size):
        raise InputError(f"Weights must have shape {(size, size)} to match the biases, not {matrix.shape}.")
    check_limit("links", int(weights.nnz if is_sparse else np.count_nonzero(matrix)) // 2, MAX_LINKS)
    entries = scipy.sparse.coo_array(matrix, copy=True)
    entries.sum_duplicates()
    return entries.row, entries.col, real_array(entries.data, "Weights")


def _pair_entries(weights: Mapping[Any, Any], labels: tuple[Label, ...]) -> tuple[np.ndarray, ...]:
    if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in weights):
        raise InputError("Each key of weights must be a pair of labels, as in {('a', 'b'): 1.5}.")
    ends = find_labels(index_labels(labels), (label for pair in weights for label in pair), "weights")
    values = real_array(list(weights.values()), "Weights")
    if values.ndim != 1:
        raise InputError("Each value of weights must be one number.")
    return ends[::2], ends[1::2], values
