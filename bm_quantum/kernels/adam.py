"""One step of Adam (Kingma and Ba, 2015) on the centred gradient (Montavon and Müller, 2012)."""

import math
from typing import NamedTuple

import numpy as np

from bm_quantum.kernels.network import Network
from bm_quantum.kernels.runtime import kernel, spread

MOMENTUM_DECAY = 0.9
_EPSILON = 1e-6
# The parameters go in parts that stay in the cache. Each needs its own copy of the biases, so a part has far more.
_PARAMETERS_OF_A_PART, _PARAMETERS_FOR_A_BIAS = 2**14, 8
_WORK_OF_A_PARAMETER = 3


class Pace(NamedTuple):
    """The numbers of one step. `forgetting` is this step's share of the average of squares."""

    rate: float
    forgetting: float
    l1: float
    l2: float
    weight_limit: float


def centred_adam_step(
    network: Network,
    centres: np.ndarray,
    pseudo_counts: np.ndarray,
    gradient: np.ndarray,
    momentum: np.ndarray,
    variance: np.ndarray,
    pace: Pace,
) -> np.ndarray:
    """Return the new parameters. `gradient` is used up, and Adam's two averages are updated in place.

    The step is taken for units measured from their `centres`, where a change of weight leaves the means
    nearly alone, and is then translated back to biases for units of 0 and 1.
    """
    topology, size = network.topology, network.num_units
    unit_gradient = gradient[:size].copy()
    gradient[:size] += pseudo_counts
    part_size = max(_PARAMETERS_OF_A_PART, _PARAMETERS_FOR_A_BIAS * size)
    result = np.empty(len(gradient))
    shifts = np.zeros((math.ceil(len(gradient) / part_size), size))

    def task(a: int, b: int) -> None:
        links = (topology.first, topology.second, centres, unit_gradient)
        averages = (gradient, momentum, variance)
        _step_parts(*links, network.parameters, *averages, *map(float, pace), a, b, part_size, result, shifts)

    spread(task, len(shifts), _WORK_OF_A_PARAMETER * part_size)
    result[:size] -= shifts.sum(axis=0)
    return result


@kernel
def _step_parts(
    first: np.ndarray,
    second: np.ndarray,
    centres: np.ndarray,
    unit_gradient: np.ndarray,
    parameters: np.ndarray,
    gradient: np.ndarray,
    momentum: np.ndarray,
    variance: np.ndarray,
    rate: float,
    forgetting: float,
    l1: float,
    l2: float,
    weight_limit: float,
    first_part: int,
    last_part: int,
    part_size: int,
    result: np.ndarray,
    shifts: np.ndarray,
) -> None:
    """Fill these parts of `result`, and their rows of `shifts` with what the weights' steps add to each mean field."""
    size = len(centres)
    weights, link_gradient, new_weights = parameters[size:], gradient[size:], result[size:]
    for part in range(first_part, last_part):
        start, stop = part * part_size, min((part + 1) * part_size, len(parameters))
        # Unsigned indices need no check for wrapping round, which would keep these loops from being vectorised.
        links = range(np.uint64(max(0, start - size)), np.uint64(stop - size))
        for link in links:
            a, b = first[link], second[link]
            link_gradient[link] -= centres[a] * unit_gradient[b] + centres[b] * unit_gradient[a] + l2 * weights[link]

        for index in range(np.uint64(start), np.uint64(stop)):
            slope = np.float32(gradient[index])
            momentum[index] += np.float32(1 - MOMENTUM_DECAY) * (slope - momentum[index])
            # The small term keeps both averages clear of denormal numbers, which are very slow.
            momentum[index] += np.float32(1e-20)
            variance[index] += np.float32(forgetting) * (slope * slope - variance[index]) + np.float32(1e-20)
            scale = np.float32(rate) / (np.float32(math.sqrt(variance[index])) + np.float32(_EPSILON))
            moved, pull = parameters[index] + scale * momentum[index], scale * l1 * (index >= np.uint64(size))
            result[index] = max(moved - pull, 0.0) + min(moved + pull, 0.0)

        pending, current = 0.0, np.uint32(0)
        for link in links:
            new_weights[link] = min(max(new_weights[link], -weight_limit), weight_limit)
            step = new_weights[link] - weights[link]
            shifts[part, first[link]] += step * centres[second[link]]
            # Links come ordered by their second end, so its share can wait in a register.
            if second[link] != current:
                shifts[part, current] += pending
                pending, current = 0.0, second[link]
            pending += step * centres[first[link]]
        shifts[part, current] += pending
