"""The threshold rule: Gibbs updates at zero temperature, in float64."""

import numpy as np

from bm_quantum.kernels.network import Network
from bm_quantum.kernels.runtime import kernel, spread


def settle_rows(network: Network, rows: np.ndarray, free: np.ndarray) -> np.ndarray:
    graph = network.graph
    rows = np.array(rows, np.int8, order="C")
    spread(lambda a, b: _settle(*graph, free, rows[a:b]), len(rows), 8 * network.topology.sweep_work)
    return rows


@kernel
def _settle(
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    biases: np.ndarray,
    free: np.ndarray,
    rows: np.ndarray,
) -> None:
    for index in range(len(rows)):
        row, changed = rows[index], True
        while changed:
            changed = False
            for unit in range(len(row)):
                gap, reach = biases[unit], abs(biases[unit])
                for slot in range(starts[unit], starts[unit + 1]):
                    gap += weights[slot] * row[neighbours[slot]]
                    reach += abs(weights[slot])
                # A gap within rounding of zero is zero. Otherwise rounding could send a row round a cycle.
                on = gap > 4e-16 * reach
                if free[unit] and on != row[unit]:
                    row[unit], changed = on, True
