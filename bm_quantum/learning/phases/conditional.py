"""The conditional phase: the gradient of log p(targets | inputs), with the inputs held at the data.

Both kinds compare a row's true class with a rival that the machine favours, and count the row by its chance of being
wrong. So rows that are already right add no noise.
"""

import copy

import numpy as np

from bm_quantum.inference.class_chains import ClassChains, draw_classes
from bm_quantum.inference.vote import Vote
from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.moments import MomentCounter
from bm_quantum.kernels.network import Network
from bm_quantum.learning import defaults
from bm_quantum.learning.phases.base import Batch
from bm_quantum.model.graph import Graph
from bm_quantum.model.targets import UNKNOWN, Question


class ConditionalPhase:
    """The moments with the targets at the truth, less those with them drawn by the machine. It has no state."""

    def __init__(self, graph: Graph) -> None:
        self._chains = ClassChains(graph, graph.targets.questions)
        self._count = MomentCounter(graph.topology, graph.is_hidden)

    def gradient(self, network: Network, batch: Batch, rng: np.random.Generator) -> np.ndarray:
        right, wrong = batch.states.copy(), batch.states.copy()
        needs_chains = self._chains.needs_chains(batch.free)
        if needs_chains:
            self._chains.run(network, wrong, batch.free, rng)
        mistakes = self._draw_rivals(network, wrong, batch, rng)
        if needs_chains:
            # With the same random numbers the two come to agree wherever the targets make no difference.
            gibbs.sweep(network, right, copy.deepcopy(rng), defaults.SWEEPS_SIDE_BY_SIDE, free=batch.free)
            gibbs.sweep(network, wrong, rng, defaults.SWEEPS_SIDE_BY_SIDE, free=self._chains.unasked(batch.free))
        return _weighted_difference(self._count, network, right, wrong, mistakes, batch)

    def _draw_rivals(self, network: Network, states: np.ndarray, batch: Batch, rng: np.random.Generator) -> np.ndarray:
        """Redraw one question so that some answer is wrong, and return each chain's chance that one would be."""
        moves = self._chains.moves
        chosen = moves[rng.integers(len(moves))]
        is_right_so_far = np.ones(len(states) * LANES, bool)
        for question in (move.question for move in moves if move is not chosen):
            truth = _true_classes(question, batch)
            is_right_so_far &= (truth == UNKNOWN) | (truth == question.answers(bits.unpack(states[:, question.units])))
        chances = chosen.chances(network, states)
        chances[_is_right(_true_classes(chosen.question, batch), len(chances)) & is_right_so_far] = 0
        chosen.draw(network, states, chances, rng)
        return chances.sum(axis=0)


class VotePhase:
    """The gradient of the log chance that the copies' vote gives to the true class. It has no state.

    The slope of a mean along a parameter equals the slope of that parameter's moment along a field on what is
    averaged (Scellier and Bengio, 2017). So the voters are nudged each way, and the moments compared.
    """

    def __init__(self, graph: Graph) -> None:
        self._vote = Vote(graph, graph.targets.questions, defaults.SWEEPS_TO_A_VOTE, num_readings=1)
        self._count = MomentCounter(graph.topology)

    def gradient(self, network: Network, batch: Batch, rng: np.random.Generator) -> np.ndarray:
        vote, towards = self._vote, batch.states.copy()
        # Each step takes one question, which stands for them all.
        number = int(rng.integers(len(vote.questions)))
        chances = vote.chances(vote.run(network, towards, batch.free, rng)[number])
        truth = _true_classes(vote.questions[number], batch)
        chances[_is_right(truth, len(chances))] = 0
        contests = np.stack([truth, draw_classes(chances, rng)])

        (true_classes, rivals), components = np.unique(contests, axis=1, return_inverse=True)
        ballot = vote.ballots[number]
        size = defaults.NUDGE / ballot.max()
        nudges = size * (ballot[:, true_classes] - ballot[:, rivals])
        away, free = towards.copy(), vote.with_voters(batch.free)
        for states, fields, own_rng in ((towards, nudges, copy.deepcopy(rng)), (away, -nudges, rng)):
            gibbs.sweep(
                network,
                states,
                own_rng,
                defaults.SWEEPS_SIDE_BY_SIDE,
                free=free,
                base=fields,
                base_share=1.0,
                components=components.ravel().astype(np.uint32),
            )
        difference = _weighted_difference(self._count, network, towards, away, chances.sum(axis=0), batch)
        return difference * (len(vote.questions) / (2 * size))


def conditional_phase(graph: Graph) -> ConditionalPhase | VotePhase:
    return VotePhase(graph) if graph.targets.copies else ConditionalPhase(graph)


def _true_classes(question: Question, batch: Batch) -> np.ndarray:
    values, is_gap = (bits.unpack(words[:, question.units]) for words in (batch.states, batch.free))
    return question.answers(np.where(is_gap, -1, values))


def _is_right(truth: np.ndarray, num_classes: int) -> np.ndarray:
    """A mask shaped (classes, chains). No answer is wrong where the truth is not known."""
    return (np.arange(num_classes)[:, None] == truth) | (truth == UNKNOWN)


def _weighted_difference(
    count: MomentCounter, network: Network, right: np.ndarray, wrong: np.ndarray, mistakes: np.ndarray, batch: Batch
) -> np.ndarray:
    """The mean over the batch's rows of `mistakes` times the difference between two states' moments."""
    weights = mistakes if batch.weights is None else mistakes * batch.weights / batch.weights.mean()
    if not weights.any():
        return np.zeros(len(network.parameters))
    difference = count(network, right, weights)
    difference -= count(network, wrong, weights)
    difference *= weights.mean()
    return difference
