"""The product of a prior's precision with the weights, for `model.ridge`."""

import numpy as np

from bm_quantum.kernels.runtime import kernel


@kernel
def mix_within_groups(
    weights: np.ndarray,
    order: np.ndarray,
    ends: np.ndarray,
    spans: np.ndarray,
    row_starts: np.ndarray,
    entries: np.ndarray,
) -> np.ndarray:
    """Multiply by each variable's precision at one end of the links.

    Args:
        order: The links, with those from one unit to a group side by side.
        ends: Each link's unit at that end, and `spans` as in `Topology`.
        row_starts, entries: Each unit's row of its variable's precision.
    """
    in_order, result = np.zeros(len(weights)), np.empty(len(weights))
    for place in range(len(order)):
        unit, weight = np.int64(ends[order[place]]), weights[order[place]]
        start, width = spans[unit, 0], spans[unit, 1] - spans[unit, 0]
        # The precision is symmetric, so its row serves as the column, and both slices are contiguous.
        row, sums = entries[row_starts[unit] :], in_order[place - (unit - start) :]
        for offset in range(width):
            sums[offset] += weight * row[offset]
    for place in range(len(order)):
        result[order[place]] = in_order[place]
    return result
