"""The independent parts of a network, which can be summed and drawn one at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bm_quantum.kernels.network import Network, Topology
from bm_quantum.model.graph import connected_parts

# Parts up to this size go together, since elimination sums many of them in the time that it takes to set one up.
_LARGEST_SMALL_PART = 14


class Part(NamedTuple):
    """A network of its own, and the numbers that its units and links have in the whole."""

    network: Network
    units: np.ndarray
    links: np.ndarray


def independent_parts(network: Network) -> list[Part]:
    """Each large connected part, and all the small ones as one."""
    topology = network.topology
    variables = topology.of_variables if len(topology.groups) else topology
    _, part_of_variable = connected_parts(variables.num_units, variables.first, variables.second)
    part_of_unit = part_of_variable[topology.variable_of]
    is_small = np.bincount(part_of_unit)[part_of_unit] <= _LARGEST_SMALL_PART
    is_small &= np.bincount(part_of_unit, topology.is_grouped)[part_of_unit] == 0  # elimination knows no groups
    labels, part_of_unit = np.unique(np.where(is_small, -1, part_of_unit), return_inverse=True)
    if len(labels) <= 1:
        return [Part(network, np.arange(topology.num_units), np.arange(topology.num_links))]

    parts, position = [], np.empty(topology.num_units, np.intp)
    units_of_parts = _members(part_of_unit, len(labels))
    links_of_parts = _members(part_of_unit[topology.first], len(labels))
    for units, links in zip(units_of_parts, links_of_parts, strict=True):
        position[units] = np.arange(len(units))
        ends = position[topology.first[links]], position[topology.second[links]]
        own = Topology(len(units), *ends, topology.groups_among(units))
        parameters = np.concatenate([network.biases[units], network.weights[links]])
        parts.append(Part(Network(own, parameters), units, links))
    return parts


def side_by_side(parts: Sequence[Part], values: Sequence[np.ndarray]) -> np.ndarray:
    """Join arrays whose last axis runs over each part's units."""
    units = np.concatenate([part.units for part in parts])
    return np.concatenate(values, axis=-1).take(np.argsort(units), axis=-1)


def _members(groups: np.ndarray, count: int) -> list[np.ndarray]:
    ends = np.cumsum(np.bincount(groups, minlength=count))
    return np.split(np.argsort(groups, kind="stable"), ends[:-1])
