"""Sums over a list of links, for float32 arrays with a row for each unit and a column for each row of data."""

import numpy as np

from bm_quantum.kernels.runtime import kernel


@kernel
def add_pulls(
    first: np.ndarray, second: np.ndarray, weights: np.ndarray, values: np.ndarray, fields: np.ndarray
) -> None:
    """Add to the field at each end of each link its weight times the value at the other end."""
    for link in range(len(weights)):
        weight = np.float32(weights[link])
        if weight == 0:
            continue
        for end, other_end in ((first[link], second[link]), (second[link], first[link])):
            field, value = fields[end], values[other_end]
            for row in range(len(field)):
                field[row] += weight * value[row]


@kernel
def link_slopes(first: np.ndarray, second: np.ndarray, values: np.ndarray, field_slopes: np.ndarray) -> np.ndarray:
    """The gradient in each link's weight, from that in the fields which `add_pulls` makes."""
    slopes = np.empty(len(first))
    for link in range(len(first)):
        a, b = first[link], second[link]
        slopes[link] = np.dot(field_slopes[a], values[b]) + np.dot(field_slopes[b], values[a])
    return slopes
