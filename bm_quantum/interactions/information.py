"""The observed information of a machine with no hidden units, exactly or from draws.

With T for the statistics (each unit, then each linked pair), it is N·Cov(T) − Σ_rows Cov(T | what the row shows):
the information of complete rows, less what their gaps take away (Louis, 1982).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bm_quantum.kernels import bits
from bm_quantum.kernels.fourth_moments import BLOCKS_PER_PASS, add_coincidences, complete_exactly
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.moments import MomentCounter
from bm_quantum.kernels.network import Network, Topology
from bm_quantum.learning.completions import completed, resampled
from bm_quantum.learning.rows import Rows

# A table of every state then takes a tenth of a second.
MOST_UNITS_TO_ENUMERATE = 18
# About a second of summing over the gaps.
_WORK_OF_EXACT_GAPS = 2e9


class Covariance(NamedTuple):
    """A covariance of the statistics and their mean, both summed over the observations.

    Attributes:
        num_draws: How many draws it was estimated from; infinite if it is exact.
    """

    matrix: np.ndarray
    total: np.ndarray
    num_draws: float


def can_enumerate(network: Network, rows: Rows) -> bool:
    if network.num_units > MOST_UNITS_TO_ENUMERATE:
        return False
    completions = 2.0 ** np.count_nonzero(rows.values < 0, axis=1)
    return completions.sum() * len(network.parameters) <= _WORK_OF_EXACT_GAPS


def exact_covariances(network: Network, rows: Rows) -> tuple[Covariance, Covariance]:
    """Running free, and clamped to the rows."""
    topology = network.topology
    unit_masks = 1 << np.arange(network.num_units)
    masks = np.concatenate([unit_masks, unit_masks[topology.first] | unit_masks[topology.second]])
    products = masks[:, None] | masks
    chances = _chances_of_states(network, masks)

    moments = _sums_over_supersets(chances)
    free = moments[products] - np.outer(moments[masks], moments[masks])

    ons, gaps = (rows.values > 0) @ unit_masks, (rows.values < 0) @ unit_masks
    has_gaps, counts = gaps > 0, rows.counts
    state_counts, expected = complete_exactly(chances, ons[has_gaps], gaps[has_gaps], counts[has_gaps], masks)
    clamped = _sums_over_supersets(state_counts)[products] - (expected.T * counts[has_gaps]) @ expected
    state_counts += np.bincount(ons[~has_gaps], counts[~has_gaps], len(chances))
    return (
        Covariance(rows.size * free, rows.size * moments[masks], np.inf),
        Covariance(clamped, _sums_over_supersets(state_counts)[masks], np.inf),
    )


def free_covariance(topology: Topology, draws: np.ndarray, observations: float) -> Covariance:
    """From packed draws of the model."""
    size, num_draws = topology.num_units + topology.num_links, LANES * len(draws)
    matrix = np.zeros((size, size))
    for statistics in _statistics_by_pass(topology, draws):
        add_coincidences(statistics, 1 / num_draws, matrix)
    means = matrix.diagonal().copy()
    matrix = _mirrored(matrix)
    matrix -= np.outer(means, means)
    matrix *= observations
    return Covariance(matrix, observations * means, num_draws)


def clamped_covariance(network: Network, rows: Rows, num_draws: int, rng: np.random.Generator) -> Covariance:
    """From about `num_draws` pairs of completions, since half the square of their difference is the covariance."""
    topology, size = network.topology, len(network.parameters)
    has_gaps = (rows.values < 0).any(axis=1)
    matrix, total = np.zeros((size, size)), np.zeros(size)
    if not has_gaps.all():
        counts = rows.counts[~has_gaps]
        total += counts.sum() * MomentCounter(topology)(network, bits.pack(rows.values[~has_gaps]), counts)
    if not has_gaps.any():
        return Covariance(matrix, total, np.inf)

    with_gaps = Rows.counted(rows.values[has_gaps], rows.counts[has_gaps])
    values = resampled(with_gaps, LANES * bits.count_blocks(num_draws), rng)
    weight = with_gaps.size / len(values)
    ones, others = (_statistics_by_pass(topology, completed(network, values, rng)) for _ in range(2))
    for one, other in zip(ones, others, strict=True):
        # With d = rises − falls and |d| = rises + falls, d·dᵀ = 2 rises·risesᵀ + 2 falls·fallsᵀ − |d|·|d|ᵀ.
        add_coincidences(one & ~other, weight, matrix)
        add_coincidences(other & ~one, weight, matrix)
        add_coincidences(one ^ other, -weight / 2, matrix)
        total += weight / 2 * (np.bitwise_count(one).sum(axis=1) + np.bitwise_count(other).sum(axis=1))
    return Covariance(_mirrored(matrix), total, len(values))


def _statistics_by_pass(topology: Topology, states: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(states), BLOCKS_PER_PASS):
        units = np.ascontiguousarray(states[start : start + BLOCKS_PER_PASS].T)
        yield np.concatenate([units, units[topology.first] & units[topology.second]])


def _mirrored(lower: np.ndarray) -> np.ndarray:
    lower += np.tril(lower, -1).T
    return lower


def _chances_of_states(network: Network, masks: np.ndarray) -> np.ndarray:
    """State s has unit i on where bit i of s is set."""
    # A state's −E is the sum of the parameters whose masks it contains. Reversing the table swaps on and off.
    parameters = np.zeros(2**network.num_units)
    parameters[masks] = network.parameters
    log_masses = _sums_over_supersets(parameters[::-1])[::-1]
    states = np.arange(len(log_masses))
    for start, stop in network.topology.groups.tolist():
        log_masses[np.bitwise_count(states & (2**stop - 2**start)) > 1] = -np.inf
    return softmax(log_masses)


def _sums_over_supersets(table: np.ndarray) -> np.ndarray:
    """For each set of units, the table's sum over the states that have them all on."""
    sums = table.copy()
    for unit in range(len(table).bit_length() - 1):
        off_and_on = sums.reshape(-1, 2, 2**unit)
        off_and_on[:, 0] += off_and_on[:, 1]
    return sums
