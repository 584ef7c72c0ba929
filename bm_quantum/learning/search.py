"""A search among local optima, for machines with so few hidden units that each one's role matters.

Gradients cannot move a hidden unit from one role to another. So early in the run, one unit at a time starts
afresh and learns what the others leave unexplained, and the result is kept unless it is worse.
"""

import numpy as np

from bm_quantum.learning.state import State
from bm_quantum.model.graph import Graph

_MOST_HIDDEN_UNITS = 8
SEARCH_STEPS, STEPS_PER_TRY = 7200, 200
_TOLERATED_LOSS = 0.05
_FRESH_SPREAD = 0.1


def is_worthwhile(graph: Graph) -> bool:
    return 1 < len(graph.hidden) <= _MOST_HIDDEN_UNITS


def try_again(graph: Graph, state: State, score: float, *, is_last: bool) -> None:
    """Judge the try that has just ended by its `score`, and begin the next."""
    if state.kept_score is None or score >= state.kept_score - _TOLERATED_LOSS * (not is_last):
        state.kept_parameters, state.kept_score = state.parameters, max(score, state.kept_score or score)
    assert state.kept_parameters is not None
    state.parameters = state.kept_parameters.copy()
    state.momentum[:], state.caution = 0, 1.0
    if is_last:
        return
    unit = np.flatnonzero(graph.is_hidden)[state.step // STEPS_PER_TRY % len(graph.hidden)]
    starts, neighbours, links = graph.topology.adjacency
    others, own = (part[starts[unit] : starts[unit + 1]] for part in (neighbours, links + len(graph.labels)))
    fresh = state.rng.normal(0, _FRESH_SPREAD, len(own))
    # Each neighbour keeps the mean pull that it had from this unit.
    state.parameters[others] += state.parameters[own] * state.centres[unit] - fresh / 2
    state.parameters[own], state.parameters[unit] = fresh, -fresh @ state.centres[others]
    state.centres[unit] = 0.5
