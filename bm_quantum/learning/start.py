"""Independent units, which every run starts from and must beat, and fresh weights for hidden units."""

import math

import numpy as np
from scipy.special import logit

from bm_quantum.learning import defaults
from bm_quantum.learning.rows import Rows
from bm_quantum.model.graph import Graph
from bm_quantum.model.machine import BoltzmannMachine


class IndependentUnits:
    """Each column's mean, with half an observation added each way (Jeffreys' prior).

    Attributes:
        means: Of every unit; a hidden one is a fair coin.
        parameters: The machine with those means and no weights.
        pseudo_counts: What that prior adds to the mean of a constant column, whose bias would have no bound.
    """

    def __init__(self, graph: Graph, rows: Rows) -> None:
        on, known = rows.column_counts()
        self._visible_means = (on + 0.5) / (known + 1)
        self.means = np.full(len(graph.labels), 0.5)
        self.means[~graph.is_hidden] = self._visible_means
        self.parameters = np.concatenate([logit(self.means), np.zeros(graph.topology.num_links)])
        is_never_on, is_never_off = on == 0, on == known
        self.pseudo_counts = np.zeros(len(graph.labels))
        self.pseudo_counts[~graph.is_hidden] = np.subtract(is_never_on, is_never_off, dtype=float) * 0.5 / (known + 1)

    def log_likelihood(self, rows: Rows) -> float:
        on, known = rows.column_counts()
        totals = on * np.log(self._visible_means) + (known - on) * np.log1p(-self._visible_means)
        return float(totals.sum() / rows.size)


def starting_parameters(model: BoltzmannMachine, independent: IndependentUnits, rng: np.random.Generator) -> np.ndarray:
    """The model's own parameters or, if they are all zero, independent units.

    Where there are no weights, hidden units get small random ones, or they would all learn the same.
    """
    if model.network.weights.any():
        return model.parameters
    graph, topology = model.graph, model.graph.topology
    first, second, centres = topology.first, topology.second, independent.means
    largest_degree = max(1, np.diff(topology.adjacency.starts).max())
    weights = rng.normal(0, defaults.FIRST_FIELD_SPREAD / math.sqrt(largest_degree), topology.num_links)
    weights *= graph.is_hidden[first] | graph.is_hidden[second]
    # The biases make up for the weights' mean pull.
    pull = np.bincount(first, weights * centres[second], topology.num_units)
    pull = pull + np.bincount(second, weights * centres[first], topology.num_units)
    biases = model.biases if model.biases.any() else logit(centres)
    return np.concatenate([biases - pull, weights])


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
