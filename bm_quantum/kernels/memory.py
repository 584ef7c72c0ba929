"""Whether chains still remember where they were some sweeps ago."""

import math

import numpy as np

from bm_quantum.kernels import lanes
from bm_quantum.kernels.lanes import LANES, SINGLE_PRESCALE
from bm_quantum.kernels.runtime import kernel, spread, subroutine

# Chains that have forgotten fail the test of their units about this often.
_FALSE_ALARMS = 0.003
# In standard deviations of unrelated chains' overlaps. Those have long tails, so one chain is allowed far more.
_MOST_MEAN_OVERLAP, _MOST_OVERLAP_OF_A_CHAIN = 3.5, 12.0
# Keeps a unit that is seldom on, or off, from counting for too much.
_LEAST_VARIANCE = 0.02


def have_forgotten(before: np.ndarray, after: np.ndarray, num_groups: int = 1) -> np.ndarray:
    """For each equal group of blocks, whether its chains' two states look like independent draws of one kind.

    Three tests see different things: a unit that is stuck or drifts, a slow trend that many units share weakly,
    and a lone chain that is in a mode of its own.
    """
    shape = (num_groups, len(before) // num_groups, before.shape[1])
    before, after, result = before.reshape(shape), after.reshape(shape), np.zeros(num_groups, bool)

    def task(a: int, b: int) -> None:
        _test_groups(before[a:b], after[a:b], result[a:b])

    spread(task, num_groups, 100 * shape[1] * shape[2])
    return result


@kernel
def _test_groups(before: np.ndarray, after: np.ndarray, result: np.ndarray) -> None:
    _, num_blocks, num_units = before.shape
    size, means = num_blocks * LANES, np.empty(num_units)
    overlaps, unrelated = np.empty(size, np.float32), np.empty(size, np.float32)
    for group in range(len(result)):
        surprise = _largest_surprise(before[group], after[group], means)
        if surprise > math.log(num_units / _FALSE_ALARMS):
            continue
        _fill_overlaps(before[group], after[group], means, False, overlaps)
        _fill_overlaps(before[group], after[group], means, True, unrelated)
        total, largest, squares = 0.0, 0.0, 0.0
        for chain in range(size):
            total += overlaps[chain]
            largest = max(largest, overlaps[chain])
            squares += unrelated[chain] ** 2
        deviation = math.sqrt(1 + squares / size)
        has_trend = total / math.sqrt(size) > _MOST_MEAN_OVERLAP * deviation
        result[group] = not has_trend and largest <= _MOST_OVERLAP_OF_A_CHAIN * deviation


@subroutine
def _largest_surprise(before: np.ndarray, after: np.ndarray, means: np.ndarray) -> float:
    """The most that a unit's pairs of values favour a table of their own over two draws at its mean, in nats."""
    size, largest = len(before) * LANES, 0.0
    for unit in range(len(means)):
        then, now, both = 0, 0, 0
        for block in range(len(before)):
            then += lanes.count_set(before[block, unit])
            now += lanes.count_set(after[block, unit])
            both += lanes.count_set(before[block, unit] & after[block, unit])
        means[unit] = on = (then + now) / (2 * size)
        off = 1 - on
        surprise = _log_ratio(both, size * on * on) + _log_ratio(size - then - now + both, size * off * off)
        surprise += _log_ratio(then - both, size * on * off) + _log_ratio(now - both, size * on * off)
        largest = max(largest, surprise)
    return largest


@subroutine
def _log_ratio(count: int, expected: float) -> float:
    return count * math.log(count / expected) if count else 0.0


@subroutine
def _fill_overlaps(
    before: np.ndarray, after: np.ndarray, means: np.ndarray, with_another: bool, overlaps: np.ndarray
) -> None:
    """Σ (x − mean)(y − mean) / variance for each chain, where y is its own later state or else its neighbour's."""
    for block in range(len(before)):
        total, constant = lanes.splat(np.float32(0)), 0.0
        for unit in range(len(means)):
            then, now, mean = before[block, unit], after[block, unit], means[unit]
            if with_another:
                now = (now << np.uint64(1)) | (now >> np.uint64(LANES - 1))
            scale = 1 / (mean * (1 - mean) + _LEAST_VARIANCE)
            constant += scale * mean**2
            total = lanes.add_where(total, SINGLE_PRESCALE * scale * (1 - 2 * mean), then & now)
            total = lanes.add_where(total, -SINGLE_PRESCALE * scale * mean, then ^ now)
        lanes.store(overlaps, block * LANES, lanes.multiply_add(lanes.unscaled(total), 1.0, constant))
