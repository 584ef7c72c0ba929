"""A Boltzmann machine as bare arrays: E(x) = −biases·x − Σ weights[k]·x[first[k]]·x[second[k]]."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from bm_quantum.kernels.groups import NO_GROUPS, bounds_of, for_units, groups_of
from bm_quantum.kernels.lanes import SINGLE_PRESCALE
from bm_quantum.kernels.runtime import kernel
from bm_quantum.kernels.tiles import NO_TILING, NO_WEIGHTS, Tiling, find_tiling, gather_shared_weights

# Up to this size, float32 holds a unit's field to about 1e-4.
_LARGEST_PLAIN_FIELD = 2.0**11
WORK_OF_A_DRAW = 16


class Adjacency(NamedTuple):
    """Unit i has `neighbours[starts[i]:starts[i + 1]]`, by way of the same slice of `links`."""

    starts: np.ndarray
    neighbours: np.ndarray
    links: np.ndarray

    def without(self, is_dropped: np.ndarray) -> Adjacency:
        """Without the slots that a mask marks."""
        kept = np.flatnonzero(~is_dropped)
        return Adjacency(np.searchsorted(kept, self.starts).astype(np.uint32), self.neighbours[kept], self.links[kept])


class FieldTerms(NamedTuple):
    """A unit's field is summed in float32 from its leading bias, weights, trailing bias and tile's pull, in turn."""

    starts: np.ndarray
    neighbours: np.ndarray
    prescaled_weights: np.ndarray
    prescaled_leading_biases: np.ndarray
    trailing_biases: np.ndarray
    tiles: np.ndarray
    shared: np.ndarray
    shared_weights: np.ndarray


class Topology:
    """Which units are linked. Link k joins `first[k]` to `second[k]`.

    Attributes:
        groups: The start and stop of each run of units of which at most one is on; see `kernels.groups`.
    """

    def __init__(self, num_units: int, first: np.ndarray, second: np.ndarray, groups: np.ndarray = NO_GROUPS) -> None:
        self.num_units, self.groups = num_units, groups
        self.first = np.array(first, np.uint32)
        self.second = np.array(second, np.uint32)
        self.num_links = len(self.first)
        self.sweep_work = 2 * self.num_links + WORK_OF_A_DRAW * num_units + 1

    @cached_property
    def adjacency(self) -> Adjacency:
        """Each link, listed under both of its ends."""
        return Adjacency(*_list_links(self.num_units, self.first, self.second, True))

    @cached_property
    def tiling(self) -> Tiling:
        return find_tiling(*self.adjacency, self.bounds)

    @cached_property
    def untiled(self) -> Adjacency:
        """The adjacency without the links that tiles take care of."""
        return self.adjacency.without(self.tiling.is_tiled) if len(self.tiling.tiles) else self.adjacency

    @cached_property
    def bounds(self) -> np.ndarray:
        """Where each variable's units begin, and then the number of units."""
        return bounds_of(self.groups, self.num_units)

    @cached_property
    def variable_of(self) -> np.ndarray:
        """For each unit, the number of its variable."""
        return for_units(np.arange(len(self.bounds) - 1), self.bounds)

    @cached_property
    def is_grouped(self) -> np.ndarray:
        return for_units(np.diff(self.bounds) > 1, self.bounds)

    @cached_property
    def spans(self) -> np.ndarray:
        """For kernels: the start and stop of each unit's variable, or nothing if there are no groups."""
        if not len(self.groups):
            return NO_GROUPS
        return np.stack([self.bounds[self.variable_of], self.bounds[self.variable_of + 1]], axis=1)

    @property
    def of_variables(self) -> Topology:
        """The topology with one unit for each variable, and a link for each linked pair of them."""
        return self._pairs[0]

    @property
    def pair_of_link(self) -> np.ndarray:
        """For each link, the link of `of_variables` that it is part of."""
        return self._pairs[1]

    @cached_property
    def _pairs(self) -> tuple[Topology, np.ndarray]:
        size = len(self.bounds) - 1
        keys = self.variable_of[self.first] * size + self.variable_of[self.second]
        distinct_keys, pair_of_link = np.unique(keys, return_inverse=True)
        first, second = np.divmod(distinct_keys, max(1, size))
        return Topology(size, first, second), pair_of_link

    def groups_among(self, chosen: np.ndarray) -> np.ndarray:
        """The groups of a topology that has only the `chosen` units, which are a mask or positions in order."""
        return groups_of(np.bincount(self.variable_of[chosen])) if len(self.groups) else NO_GROUPS

    def with_links(self, kept: np.ndarray) -> Topology:
        """With only the links that a mask keeps."""
        return Topology(self.num_units, self.first[kept], self.second[kept], self.groups)

    def with_groups(self, groups: np.ndarray) -> tuple[Topology, np.ndarray]:
        """With these groups, and so with no link within one. Also return a mask of the links that are kept."""
        grouped = Topology(self.num_units, self.first, self.second, groups)
        kept = grouped.variable_of[self.first] != grouped.variable_of[self.second]
        return grouped.with_links(kept), kept

    def listed_under(self, owners: np.ndarray) -> Adjacency:
        """Each link once, under the end that `owners` names."""
        owners = owners.astype(np.uint32)
        return Adjacency(*_list_links(self.num_units, owners, self.first + self.second - owners, False))

    def pulls(self, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each unit, the sum over its links of the weight times the value at the other end."""
        weights, values = (np.require(array, np.float64, ["C", "W"]) for array in (weights, values))
        return _pulls(self.first, self.second, weights, values)

    def sum_at_units(self, link_values: np.ndarray) -> np.ndarray:
        """For each unit, the sum of a value over its links."""
        sums = (np.bincount(end, link_values, self.num_units) for end in (self.first, self.second))
        return sum(sums, np.zeros(self.num_units))


class Network:
    """A topology with one float64 vector of parameters: the biases, then the weights. Never changed."""

    def __init__(self, topology: Topology, parameters: np.ndarray) -> None:
        self.topology = topology
        self.num_units = topology.num_units
        self.parameters = parameters
        self.biases = parameters[: self.num_units]
        self.weights = parameters[self.num_units :]

    def scaled(self, beta: float) -> Network:
        return self if beta == 1 else Network(self.topology, beta * self.parameters)

    def without_idle_links(self) -> Network:
        """The same energies, with no link whose weight is zero."""
        if self.weights.all():
            return self
        kept = self.weights != 0
        return Network(self.topology.with_links(kept), np.concatenate([self.biases, self.weights[kept]]))

    def clamped(self, values: np.ndarray) -> Network:
        """The network of the units whose value is negative, given the others' values of 0 or 1.

        A group with a unit that is on must have all its others off.
        """
        free, on = values < 0, values > 0
        first, second = self.topology.first, self.topology.second
        biases = self.biases + self.topology.sum_at_units(self.weights * (on[first] | on[second]))
        kept, position = free[first] & free[second], np.cumsum(free) - 1
        topology = Topology(
            int(free.sum()), position[first[kept]], position[second[kept]], self.topology.groups_among(free)
        )
        return Network(topology, np.concatenate([biases[free], self.weights[kept]]))

    @cached_property
    def graph(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For kernels that work in float64: the adjacency's starts and neighbours, their weights, and the biases."""
        starts, neighbours, links = self.topology.adjacency
        return starts, neighbours, self.weights[links], self.biases.copy()

    @cached_property
    def field_terms(self) -> FieldTerms:
        (starts, neighbours, links), tiling = self.topology.untiled, self.topology.tiling
        weights = np.empty(len(links), np.float32)
        reach = _gather_weights(starts, links, self.weights, weights)
        shared_weights, shared_reach = gather_shared_weights(tiling, self.weights)
        if reach + shared_reach > _LARGEST_PLAIN_FIELD:
            return self._split_field_terms()
        leading, trailing = np.zeros(self.num_units, np.float32), self.biases.astype(np.float32)
        return FieldTerms(starts, neighbours, weights, leading, trailing, tiling.tiles, tiling.shared, shared_weights)

    def _split_field_terms(self) -> FieldTerms:
        """Keep the small remainder when huge terms cancel.

        Each term is split into a multiple of a power of two, so coarse that float32 sums those multiples
        exactly, and the rest. All the coarse parts are added first.
        """
        starts, neighbours, links = self.topology.adjacency
        reach = np.abs(self.biases) + self.topology.sum_at_units(np.abs(self.weights))
        grain = 2.0 ** (np.ceil(np.log2(reach + 1)) - 23)
        units = np.repeat(np.arange(self.num_units), np.diff(starts))
        coarse = np.round(self.weights[links] / grain[units]) * grain[units]
        leading = np.round(self.biases / grain) * grain
        order = np.argsort(np.tile(units, 2), kind="stable")
        weights = np.concatenate([coarse, self.weights[links] - coarse])[order]
        return FieldTerms(
            2 * starts,
            np.tile(neighbours, 2)[order],
            (weights * SINGLE_PRESCALE).astype(np.float32),
            (leading * SINGLE_PRESCALE).astype(np.float32),
            (self.biases - leading).astype(np.float32),
            NO_TILING.tiles,
            NO_TILING.shared,
            NO_WEIGHTS,
        )


@kernel
def _list_links(
    num_units: int, owners: np.ndarray, others: np.ndarray, both_ends: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts = np.zeros(num_units + 2, np.uint32)
    for link in range(len(owners)):
        starts[owners[link] + 2] += 1
        starts[others[link] + 2] += both_ends
    for unit in range(num_units):
        starts[unit + 2] += starts[unit + 1]
    neighbours, links = np.zeros(int(starts[-1]), np.uint32), np.zeros(int(starts[-1]), np.uint32)
    for link in range(len(owners)):
        owner, other = owners[link], others[link]
        for _ in range(1 + both_ends):
            slot = starts[owner + 1]
            neighbours[slot], links[slot] = other, link
            starts[owner + 1] += 1
            owner, other = other, owner
    return starts[:-1], neighbours, links


@kernel
def _pulls(first: np.ndarray, second: np.ndarray, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    pulls = np.zeros(len(values))
    for link in range(len(weights)):
        pulls[first[link]] += weights[link] * values[second[link]]
        pulls[second[link]] += weights[link] * values[first[link]]
    return pulls


@kernel
def _gather_weights(starts: np.ndarray, links: np.ndarray, weights: np.ndarray, gathered: np.ndarray) -> float:
    """Fill `gathered`, and return the largest size that a unit's sum of them could reach."""
    largest = 0.0
    for unit in range(len(starts) - 1):
        reach = 0.0
        for slot in range(starts[unit], starts[unit + 1]):
            weight = weights[links[slot]]
            gathered[slot] = weight * SINGLE_PRESCALE
            reach += abs(weight)
        if reach > largest:
            largest = reach
    return largest
