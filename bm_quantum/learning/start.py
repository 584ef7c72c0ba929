"""Independent units, which every run starts from and must beat, and fresh weights for hidden units."""

import math

import numpy as np

from bm_quantum.inference.vote import with_copies_at_base_rates
from bm_quantum.kernels import groups
from bm_quantum.learning import defaults
from bm_quantum.learning.rows import Rows
from bm_quantum.model.graph import Graph
from bm_quantum.model.machine import BoltzmannMachine


class IndependentUnits:
    """Each column's mean, with half an observation added to each of its values (Jeffreys' prior).

    Attributes:
        means: Of every unit; a hidden one is a fair coin, unless it is in a wide layer or the copy of a target.
        parameters: The machine with those means and no weights.
    """

    def __init__(self, graph: Graph, rows: Rows) -> None:
        on, known = rows.column_counts()
        self._bounds = graph.visible_bounds
        num_values = groups.for_units(1 + np.diff(self._bounds), self._bounds)
        self._visible_means = (on + 0.5) / (known + num_values / 2)
        self.means = _hidden_means(graph)
        self.means[~graph.is_hidden] = self._visible_means
        self.means = with_copies_at_base_rates(graph, self.means)
        self.biases = groups.log_odds_of(self.means, graph.topology.bounds)
        self.parameters = np.concatenate([self.biases, np.zeros(graph.topology.num_links)])
        self._graph, self._on, self._known = graph, on, known

    def pseudo_counts(self, least_count: float) -> np.ndarray:
        """What the prior adds to the mean of each column that is on, or off, fewer than `least_count` times."""
        is_rare = np.minimum(self._on, self._known - self._on) < least_count
        plain_means = np.where(self._known > 0, self._on / np.maximum(self._known, 1e-300), 0.5)
        counts = np.zeros(len(self.means))
        counts[~self._graph.is_hidden] = is_rare * (self._visible_means - plain_means)
        return counts

    def log_likelihood(self, rows: Rows) -> float:
        on, known = rows.column_counts()
        at_references = known[self._bounds[:-1]] - groups.sums(on, self._bounds)
        log_chances_of_references = np.log1p(-groups.sums(self._visible_means, self._bounds))
        return float((on @ np.log(self._visible_means) + at_references @ log_chances_of_references) / rows.size)


def _hidden_means(graph: Graph) -> np.ndarray:
    """For every unit: a half, or less for those that share the visible units with many others."""
    topology, is_hidden = graph.topology, graph.is_hidden
    joins_layers = is_hidden[topology.first] != is_hidden[topology.second]
    hidden_neighbours = np.count_nonzero(joins_layers) / max(1, len(graph.visible))
    sparse_mean = min(0.5, defaults.HIDDEN_NEIGHBOURS_ON / max(1.0, hidden_neighbours))
    return np.where(topology.sum_at_units(joins_layers) > 0, sparse_mean, 0.5)


def starting_parameters(model: BoltzmannMachine, independent: IndependentUnits, rng: np.random.Generator) -> np.ndarray:
    """The model's own parameters or, if they are all zero, independent units.

    Where there are no weights, hidden units get small random ones, or they would all learn the same.
    """
    if model.network.weights.any():
        return model.parameters
    graph, topology = model.graph, model.graph.topology
    largest_degree = max(1, np.diff(topology.adjacency.starts).max())
    weights = rng.normal(0, defaults.FIRST_FIELD_SPREAD / math.sqrt(largest_degree), topology.num_links)
    weights *= graph.is_hidden[topology.first] | graph.is_hidden[topology.second]
    biases = model.biases if model.biases.any() else independent.biases
    # The biases make up for the weights' mean pull.
    return np.concatenate([biases - topology.pulls(weights, independent.means), weights])


def with_fresh_unit(
    graph: Graph, parameters: np.ndarray, unit: int, centres: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The parameters with small random weights for one hidden unit, which is then on half of the time."""
    starts, neighbours, links = graph.topology.adjacency
    slots = slice(starts[unit], starts[unit + 1])
    others, own_weights = neighbours[slots], links[slots] + len(graph.labels)
    fresh = rng.normal(0, defaults.FRESH_WEIGHT_SPREAD, len(others))
    parameters = parameters.copy()
    # Each neighbour keeps the mean pull that it had from this unit.
    parameters[others] += parameters[own_weights] * centres[unit] - fresh / 2
    parameters[own_weights] = fresh
    parameters[unit] = -(fresh * centres[others]).sum()
    return parameters
