"""A mixture of independent units, fitted to states that lie in a network's modes."""

import math
from typing import NamedTuple

import numpy as np

from bm_quantum.kernels import bits, gibbs, groups
from bm_quantum.kernels.chances import mean_spins
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.network import Network

# No state is out of a component's reach, in case its few states have misled it.
_LEAST_CHANCE = 1e-3
_VALUES_PER_PASS = 2**22


class Mixture(NamedTuple):
    """Components, each with a share.

    Attributes:
        biases: float32, shaped (units, components).
        log_norms: What to take from each component's biases · x, to get log q(component, x).
    """

    biases: np.ndarray
    log_norms: np.ndarray

    def log_joints(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each chain's largest log q(component, x), and every component's shortfall from it as (components, chains)."""
        joints = gibbs.linear_sums(self.biases, states)
        joints -= self.log_norms[:, None]
        nearest = joints.max(axis=0)
        return nearest, np.subtract(joints, nearest, out=np.empty(joints.shape, np.float32))


def independent_biases(network: Network, means: np.ndarray) -> np.ndarray:
    """Biases of unlinked units with about these means, but with no state out of reach."""
    return groups.log_odds_of(means, network.topology.bounds, 0.005)


def fit_mixture(network: Network, hints: np.ndarray, components: int) -> Mixture:
    """Cluster the hints around ones that are far apart, so that a rare mode gets a component too."""
    nearest_centres, _ = far_apart_centres(bits.unpack(hints), components)
    first_guess = _with_shares(network, mean_field_biases(network, hints, nearest_centres))
    biases = mean_field_biases(network, hints, first_guess.log_joints(hints)[1].argmax(axis=0))
    # Where some clusters have come out empty, others serve twice.
    return _with_shares(network, biases[:, np.arange(components) % biases.shape[1]])


def mixture_of(network: Network, means: np.ndarray, shares: np.ndarray) -> Mixture:
    """From each unit's mean in each component, shaped (units, components)."""
    return _with_shares(network, _biases_of(network, means), shares)


def unit_chances(network: Network, states: np.ndarray) -> np.ndarray:
    """Each unit's chance of being on given the rest, shaped (units, chains). It has a bit's mean, and less noise."""
    return (1 + mean_spins(network, states, np.arange(network.num_units))) / 2


def far_apart_centres(
    rows: np.ndarray, num_centres: int, pool_sizes: np.ndarray | None = None
) -> tuple[np.ndarray, list[int]]:
    """Choose centres among 0/1 rows by farthest-first traversal (Gonzalez, 1985).

    After centre k, the next is one of the first `pool_sizes[k]` rows, if that is given.
    Returns the number of each row's nearest centre and, after each centre, the distance to the farthest row.
    """
    # Packed the other way, a word holds 64 units of one row, and distances are counts of bits.
    words = bits.pack(rows.T)
    distances = np.full(len(rows), rows.shape[1] + 1)
    nearest, radii, farthest = np.zeros(len(rows), np.intp), [], 0
    for number in range(num_centres):
        to_centre = np.bitwise_count(words ^ words[:, farthest, None]).sum(axis=0, dtype=np.int64)
        nearest[to_centre < distances] = number
        distances = np.minimum(distances, to_centre)
        farthest = int(distances[: None if pool_sizes is None else pool_sizes[number]].argmax())
        radii.append(int(distances[farthest]))
    return nearest, radii


def mean_field_biases(network: Network, states: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Independent units with the means of each cluster of chains, as float32 of shape (units, clusters).

    A unit's chance given the rest stands in for its bit, since it has the same mean and less noise.
    """
    order = np.argsort(clusters, kind="stable")
    _, firsts, sizes = np.unique(clusters[order], return_index=True, return_counts=True)
    sorted_states = bits.take(states, order)
    num_passes = math.ceil(states.size * LANES / _VALUES_PER_PASS)
    spins = []
    for units in np.array_split(np.arange(network.num_units), num_passes):
        spins.append(np.add.reduceat(mean_spins(network, sorted_states, units), firsts, axis=1) / sizes)
    return _biases_of(network, (1 + np.concatenate(spins)) / 2)


def _biases_of(network: Network, means: np.ndarray) -> np.ndarray:
    return gibbs.rounded(groups.log_odds_of(means, network.topology.bounds, _LEAST_CHANCE))


def _with_shares(network: Network, biases: np.ndarray, shares: np.ndarray | None = None) -> Mixture:
    """By default, equal ones."""
    log_shares = -math.log(biases.shape[1]) if shares is None else np.log(shares)
    log_norms = groups.log_norms(biases.astype(np.float64), network.topology.bounds).sum(axis=0) - log_shares
    return Mixture(np.ascontiguousarray(biases), log_norms)
