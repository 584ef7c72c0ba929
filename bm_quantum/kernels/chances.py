"""The chances of units and variables, given the values of all the other variables in each chain."""

import numpy as np

from bm_quantum.kernels import bits, gibbs, groups
from bm_quantum.kernels.network import Network


def mean_spins(network: Network, states: np.ndarray, units: np.ndarray) -> np.ndarray:
    """2·P(on) − 1 for `units`, as float32 of shape (units, chains). It has the spin's own mean, and less noise."""
    topology = network.topology
    if not len(topology.groups):
        return gibbs.fields(network, states, units, as_spins=True)
    is_needed = np.isin(topology.variable_of, topology.variable_of[units])
    needed = np.flatnonzero(is_needed)
    bounds = groups.bounds_of(topology.groups_among(is_needed), len(needed))
    gaps = gibbs.fields(network, states, needed)
    chances = np.exp(gaps - groups.for_units(groups.log_norms(gaps, bounds), bounds))
    return 2 * chances[np.searchsorted(needed, units)] - 1


def surprises(network: Network, states: np.ndarray) -> np.ndarray:
    """For each chain, the sum over the variables of −log P(its value | the rest)."""
    gaps = gibbs.fields(network, states, np.arange(network.num_units))
    own_gaps = groups.sums(gaps * bits.unpack(states).T, network.topology.bounds)
    return (groups.log_norms(gaps, network.topology.bounds) - own_gaps).sum(axis=0, dtype=np.float64)
