"""Groups for a sampler that knows nothing of them: as links that penalise two units of a group for both being on."""

import numpy as np

from bm_quantum.kernels import bits, gibbs, groups
from bm_quantum.kernels.network import Network, Topology
from bm_quantum.model.graph import canonical_links

# In nats. An impossible state is then rarer than one in 10¹³.
_MARGIN = 30.0


def rival_pairs(topology: Topology) -> np.ndarray:
    """Every two units of a group, shaped (2, pairs)."""
    pairs = [start + np.array(np.triu_indices(stop - start, 1)) for start, stop in topology.groups.tolist()]
    return np.concatenate([np.zeros((2, 0), np.int64), *pairs], axis=1)


def with_penalties(network: Network, pairs: np.ndarray, penalties: np.ndarray | float) -> Network:
    """A network with no groups, in which each of the `pairs` is linked. Possible states keep their energies."""
    topology = network.topology
    ends = np.concatenate([[topology.first, topology.second], pairs], axis=1)
    linked, links = canonical_links(network.num_units, *ends)
    weights = np.empty(linked.num_links)
    weights[links] = np.concatenate([network.weights, -np.broadcast_to(penalties, pairs.shape[1])])
    return Network(linked, np.concatenate([network.biases, weights]))


def without_groups(network: Network) -> Network:
    """The same distribution, by penalties that outweigh whatever the lesser unit of a pair could gain."""
    if not len(network.topology.groups):
        return network
    pairs = rival_pairs(network.topology)
    largest_gaps = network.biases + network.topology.sum_at_units(network.weights.clip(min=0))
    return with_penalties(network, pairs, largest_gaps[pairs].min(axis=0).clip(min=0) + _MARGIN)


def are_impossible(topology: Topology, rows: np.ndarray) -> np.ndarray:
    """For each 0/1 row, whether some group has several units on."""
    if not len(topology.groups):
        return np.zeros(len(rows), bool)
    return groups.are_clashes(rows, topology.bounds).any(axis=1)


def mended(network: Network, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The 0/1 rows, with a fresh value for each group that has several units on."""
    if not are_impossible(network.topology, rows).any():
        return rows
    bounds, states = network.topology.bounds, bits.pack(rows)
    is_free = groups.for_units(groups.are_clashes(rows, bounds).T, bounds).T
    gibbs.sweep(network, states, rng, free=bits.pack(is_free))
    return bits.unpack(states, len(rows))
