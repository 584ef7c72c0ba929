"""Chains with the inputs held, in which a question's units move together from one class to another."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse
from scipy.special import softmax

from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.free_energy import softplus_sums, unlinked_units
from bm_quantum.kernels.lanes import ALL_LANES, NO_LANES
from bm_quantum.kernels.network import Network
from bm_quantum.model.graph import Graph
from bm_quantum.model.targets import Question

# A quick run is read after each of its last rounds.
ROUNDS_TO_SETTLE, ROUNDS_TO_READ = 4, 4


class ClassMove:
    """A Gibbs update of one question, with as many of its hidden neighbours summed out as can be.

    Those neighbours would otherwise pin the class that they were drawn for.
    """

    def __init__(self, graph: Graph, question: Question) -> None:
        self.question, topology = question, graph.topology
        starts, neighbours, links = topology.adjacency
        numbered_links = scipy.sparse.csr_array((links + 1, neighbours, starts), shape=(topology.num_units,) * 2)
        own_links = numbered_links[question.units]
        is_neighbour = np.bincount(own_links.indices, minlength=topology.num_units) > 0
        self._is_summed = unlinked_units(topology, is_neighbour & graph.is_hidden)
        self._summed = np.flatnonzero(self._is_summed)
        self._links_to_summed = own_links[:, self._summed]

    def chances(self, network: Network, states: np.ndarray) -> np.ndarray:
        """Each class's chance in each chain, given the units that are not summed out."""
        units, links = self.question.units, self._links_to_summed
        others = states.copy()
        others[:, units] = others[:, self._summed] = NO_LANES
        own_gaps, summed_gaps = np.split(gibbs.fields(network, others, np.r_[units, self._summed]), [len(units)])
        weights = network.weights[links.data - 1]
        when_on = softplus_sums(links.indptr, links.indices, weights, summed_gaps)
        when_off = softplus_sums(links.indptr, links.indices, np.zeros_like(weights), summed_gaps)
        log_odds = np.zeros((len(self.question.patterns), own_gaps.shape[1]))
        log_odds[: len(units)] = own_gaps + when_on - when_off
        return softmax(log_odds, axis=0)

    def draw(self, network: Network, states: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> None:
        """Give each chain a class, in proportion to its column of `shares`, and summed units to match."""
        states[:, self.question.units] = bits.pack(self.question.patterns[draw_classes(shares, rng)])
        gibbs.sweep(network, states, rng, free=np.tile(self._is_summed * ALL_LANES, (len(states), 1)))


class ClassChains:
    """Predicts by the machine's own conditional distribution.

    In each method, `free` marks the hidden units and gaps of the packed `states`.
    """

    def __init__(self, graph: Graph, questions: Sequence[Question]) -> None:
        self.questions = questions
        self.moves = [ClassMove(graph, question) for question in questions]
        self._is_asked = np.zeros(len(graph.labels), bool)
        self._is_asked[np.concatenate([question.units for question in questions])] = True
        self._is_input = ~graph.is_hidden & ~self._is_asked
        self._has_closed_form = len(questions) == 1 and not graph.hidden_units_are_linked

    def needs_chains(self, free: np.ndarray) -> bool:
        return not self._has_closed_form or bool(free[:, self._is_input].any())

    def unasked(self, free: np.ndarray) -> np.ndarray:
        """`free` without the questions' units, which single flips must leave alone."""
        return free & (~self._is_asked * ALL_LANES)

    def run(self, network: Network, states: np.ndarray, free: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """A quick run from coin flips, in place. Return each question's evidence, shaped (classes, chains)."""
        if not self.needs_chains(free):
            return [move.chances(network, states) for move in self.moves]
        states[:, self._is_asked] = NO_LANES
        gibbs.sweep(network, states, rng, beta=0.0, free=self.unasked(free))
        self.advance(network, states, free, rng, ROUNDS_TO_SETTLE)
        return self.advance(network, states, free, rng, ROUNDS_TO_READ)

    def advance(
        self, network: Network, states: np.ndarray, free: np.ndarray, rng: np.random.Generator, num_rounds: int
    ) -> list[np.ndarray]:
        """Update every unknown unit in each round. Return each question's mean chances over the rounds."""
        unasked = self.unasked(free)
        means = [np.zeros(()) for _ in self.moves]
        for _ in range(num_rounds):
            for number, move in enumerate(self.moves):
                chances = move.chances(network, states)
                means[number] = means[number] + chances / num_rounds
                move.draw(network, states, chances, rng)
            gibbs.sweep(network, states, rng, free=unasked)
        return means

    def chances(self, evidence: np.ndarray) -> np.ndarray:
        """From the mean of `run`'s evidence over a row's chains, which here is the answer already."""
        return evidence


def draw_classes(shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A row of `shares` for each column, in proportion to them."""
    edges = np.cumsum(shares, axis=0)
    return (edges[:-1] <= rng.random(edges.shape[1]) * edges[-1]).sum(axis=0)
