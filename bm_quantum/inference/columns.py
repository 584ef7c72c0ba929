"""A machine's units and links, gathered into the user's columns and pairs of columns."""

from functools import cached_property

import numpy as np

from bm_quantum.kernels import groups
from bm_quantum.kernels.network import Topology


class Columns:
    """A categorical column is a run of units, and any other unit is a column by itself.

    Attributes:
        bounds: Column c has the units from `bounds[c]` up to `bounds[c + 1]`.
        of_unit: Each unit's column.
        first, second: The two columns of each linked pair, in the order of the user's columns.
        pair_of_link: Each link's pair.
    """

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self.bounds = topology.bounds
        self.widths = np.diff(self.bounds)
        self.count = len(self.widths)
        self.of_unit = topology.variable_of
        self.pair_of_link = topology.pair_of_link
        self.first = topology.of_variables.first.astype(np.int64)
        self.second = topology.of_variables.second.astype(np.int64)

    def units(self, column: int) -> slice:
        return slice(self.bounds[column], self.bounds[column + 1])

    def totals(self, unit_values: np.ndarray) -> np.ndarray:
        """The sum over each column's units, along the first axis."""
        return groups.sums(unit_values, self.bounds)

    def links(self, pair: int) -> np.ndarray:
        order, starts = self._links_by_pair
        return order[starts[pair] : starts[pair + 1]]

    def parameters_at(self, column: int) -> np.ndarray:
        """The places in `parameters` of a column's biases and weights: each unit's bias, and then its weights."""
        starts, _, links = self.topology.adjacency
        places = []
        for unit in range(self.bounds[column], self.bounds[column + 1]):
            places += [np.array([unit]), self.topology.num_units + links[starts[unit] : starts[unit + 1]]]
        return np.concatenate(places)

    @cached_property
    def is_categorical_pair(self) -> np.ndarray:
        return self.widths[self.first] * self.widths[self.second] > 1

    @cached_property
    def _links_by_pair(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.pair_of_link, kind="stable")
        return order, np.searchsorted(self.pair_of_link[order], np.arange(len(self.first) + 1))


def indicator_covariance(shares: np.ndarray) -> np.ndarray:
    """The covariance of a column's units, which are on with these chances and never together."""
    return np.diag(shares) - np.outer(shares, shares)
