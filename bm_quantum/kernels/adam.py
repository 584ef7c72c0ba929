"""One step of Adam (Kingma and Ba, 2015) on the centred gradient (Montavon and Müller, 2012)."""

import math

import numpy as np

from bm_quantum.kernels.runtime import kernel

MOMENTUM_DECAY = 0.9
_EPSILON = 1e-6


@kernel
def centred_adam_step(
    first: np.ndarray,
    second: np.ndarray,
    centres: np.ndarray,
    pseudo_counts: np.ndarray,
    parameters: np.ndarray,
    gradient: np.ndarray,
    momentum: np.ndarray,
    variance: np.ndarray,
    rate: float,
    forgetting: float,
    l1: float,
    l2: float,
    weight_limit: float,
) -> np.ndarray:
    """Return the new parameters. `gradient` is used up, and Adam's two averages are updated in place.
    `forgetting` is this step's share of the average of squares.

    The step is taken for units measured from their `centres`, where a change of weight leaves the means
    nearly alone, and is then translated back to biases for units of 0 and 1.
    """
    size = len(centres)
    weights, link_steps, result = parameters[size:], gradient[size:], np.empty(len(parameters))
    for link in range(len(weights)):
        a, b = first[link], second[link]
        link_steps[link] -= centres[a] * gradient[b] + centres[b] * gradient[a] + l2 * weights[link]
    for unit in range(size):
        gradient[unit] += pseudo_counts[unit]
    for index in range(len(parameters)):
        slope = np.float32(gradient[index])
        momentum[index] += np.float32(1 - MOMENTUM_DECAY) * (slope - momentum[index])
        # The small term keeps both averages clear of denormal numbers, which are very slow.
        momentum[index] += np.float32(1e-20)
        variance[index] += np.float32(forgetting) * (slope * slope - variance[index]) + np.float32(1e-20)
        scale = np.float32(rate) / (np.float32(math.sqrt(variance[index])) + np.float32(_EPSILON))
        moved, pull = parameters[index] + scale * momentum[index], scale * l1 * (index >= size)
        result[index] = max(moved - pull, 0.0) + min(moved + pull, 0.0)
    new_weights, pending, current = result[size:], 0.0, np.uint32(0)
    for link in range(len(weights)):
        new_weights[link] = min(max(new_weights[link], -weight_limit), weight_limit)
        step = new_weights[link] - weights[link]
        result[first[link]] -= step * centres[second[link]]
        # Links come ordered by their second end, so its share can wait in a register.
        if second[link] != current:
            result[current] -= pending
            pending, current = 0.0, second[link]
        pending += step * centres[first[link]]
    result[current] -= pending
    return result
