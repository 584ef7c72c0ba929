"""The vote of targets that have several qubits each.

The inputs are held, everything else is annealed from coin flips, and each class scores for its copies that are on.
An annealer could do the same. The copies are not made to agree: each sees a few inputs, and only their sum is sure.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from bm_quantum.kernels import gibbs
from bm_quantum.kernels.chances import mean_spins
from bm_quantum.kernels.lanes import ALL_LANES
from bm_quantum.kernels.network import Network
from bm_quantum.model.graph import Graph
from bm_quantum.model.targets import Question

# The log-odds that a voter adds by being on, times the root of their number. Coin flips then move a score by 1.5.
_WEIGHT_OF_A_VOTE = 3.0
# A copy that starts further from a fair coin than this would be slow to learn.
_MOST_LEANING = 0.45


class Vote:
    """Predicts as `ClassChains` does, and with the same methods.

    Args:
        num_sweeps: The length of the anneal, in the first half of which β rises.
        num_readings: The sweeps after it, over which the vote is averaged.

    Attributes:
        ballots: For each question, what each unit adds to each class's score by being on, shaped (units, classes).
    """

    def __init__(
        self, graph: Graph, questions: Sequence[Question], num_sweeps: int = 16, num_readings: int = 8
    ) -> None:
        self.questions, self._num_sweeps, self._num_readings = questions, num_sweeps, num_readings
        self.ballots = [_ballot(graph, question) for question in questions]
        self._is_voter = np.any([ballot.any(axis=1) for ballot in self.ballots], axis=0)
        self._voters = np.flatnonzero(self._is_voter)

    def with_voters(self, free: np.ndarray) -> np.ndarray:
        """`free` with the targets and their copies free too."""
        return free | (self._is_voter * ALL_LANES)

    def run(self, network: Network, states: np.ndarray, free: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Anneal in place. Return each question's scores, shaped (classes, chains)."""
        free = self.with_voters(free)
        gibbs.sweep(network, states, rng, beta=0.0, free=free)
        gibbs.sweep(network, states, rng, self._num_sweeps, warm_up=self._num_sweeps // 2, free=free)
        # A voter's chance of being on, less a half, is quieter than its bit and has the same mean.
        leanings = np.zeros((), np.float32)
        for _ in range(self._num_readings):
            gibbs.sweep(network, states, rng, free=free)
            leanings = leanings + mean_spins(network, states, self._voters)
        leanings /= 2 * self._num_readings
        return [np.einsum("vk,vc->kc", ballot[self._voters], leanings).astype(np.float64) for ballot in self.ballots]

    def chances(self, evidence: np.ndarray) -> np.ndarray:
        """From the mean of `run`'s scores over a row's chains."""
        return softmax(evidence, axis=0)


def with_copies_at_base_rates(graph: Graph, means: np.ndarray) -> np.ndarray:
    """The units' `means`, with the copies' set so that the vote of independent units gives each class its share."""
    targets, means = graph.targets, means.copy()
    for question in targets.questions:
        shares = means[question.units]
        scores = np.log(shares) - (np.log1p(-shares.sum()) if question.has_reference else np.log(shares).mean())
        for unit, score in zip(question.units.tolist(), scores, strict=True):
            if copies := list(targets.copies.get(unit, ())):
                total_leaning = score * math.sqrt(1 + len(copies)) / _WEIGHT_OF_A_VOTE
                leaning = (total_leaning - (means[unit] - 0.5)) / len(copies)
                means[copies] = 0.5 + np.clip(leaning, -_MOST_LEANING, _MOST_LEANING)
    return means


def _ballot(graph: Graph, question: Question) -> np.ndarray:
    ballot = np.zeros((len(graph.labels), len(question.patterns)), np.float32)
    for number, unit in enumerate(question.units.tolist()):
        voters = graph.targets.voters(unit)
        ballot[voters, number] = _WEIGHT_OF_A_VOTE / math.sqrt(len(voters))
    return ballot
