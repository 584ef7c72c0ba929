"""A search among local optima, for machines with so few hidden units that each one's role matters.

Gradients cannot move a hidden unit from one role to another. So at the start of the run, one unit at a time begins
afresh and learns what the others leave unexplained, and the result is kept unless it is worse.
"""

from dataclasses import dataclass

import numpy as np

from bm_quantum.learning import defaults
from bm_quantum.learning.start import with_fresh_unit
from bm_quantum.model.graph import Graph


@dataclass(frozen=True)
class SearchState:
    """The state of a search.

    Attributes:
        parameters: Where the search has got to.
        record: The highest score so far.
    """

    parameters: np.ndarray
    record: float | None = None
    tries: int = 0


@dataclass(frozen=True)
class Search:
    graph: Graph

    def init(self, parameters: np.ndarray) -> SearchState:
        return SearchState(parameters)

    def update(
        self, state: SearchState, parameters: np.ndarray, score: float, centres: np.ndarray, rng: np.random.Generator
    ) -> tuple[SearchState, np.ndarray]:
        """Judge the try that has just ended, and return the parameters to go on from."""
        tries = state.tries + 1
        is_last = tries == defaults.TRIES_OF_A_SEARCH
        record = score if state.record is None else max(state.record, score)
        tolerated_loss = 0.0 if is_last else defaults.LOSS_TOLERATED_IN_A_TRY
        kept = parameters if score >= record - tolerated_loss else state.parameters
        state = SearchState(kept, record, tries)
        if is_last:
            return state, kept
        hidden_units = np.flatnonzero(self.graph.is_hidden)
        return state, with_fresh_unit(self.graph, kept, hidden_units[tries % len(hidden_units)], centres, rng)
