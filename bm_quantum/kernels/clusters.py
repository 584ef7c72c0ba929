"""Gibbs moves that flip a whole cluster of units at once."""

import numpy as np

from bm_quantum.kernels import lanes
from bm_quantum.kernels.gibbs import field, seed_lanes
from bm_quantum.kernels.network import Network
from bm_quantum.kernels.runtime import borrowed, kernel, spread
from bm_quantum.kernels.tiles import forget_tile, new_scratch


def flip_clusters(between: Network, clusters: np.ndarray, states: np.ndarray, rng: np.random.Generator) -> None:
    """Offer each cluster one flip.

    Args:
        between: The network less the spin couplings within clusters, which a flip leaves unchanged.
        clusters: Each unit's cluster, numbered from 0.
    """
    members = np.argsort(clusters, kind="stable")
    bounds = np.concatenate([[0], np.cumsum(np.bincount(clusters))])
    terms, seeds = between.field_terms, rng.bit_generator.random_raw(len(states))
    work = between.topology.sweep_work
    spread(
        lambda a, b: _flip_clusters(*terms, new_scratch(terms.tiles), members, bounds, states[a:b], seeds[a:b]),
        len(states),
        work,
    )


@kernel
def _flip_clusters(
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    leading: np.ndarray,
    trailing: np.ndarray,
    tiles: np.ndarray,
    shared: np.ndarray,
    scratch: np.ndarray,
    members: np.ndarray,
    bounds: np.ndarray,
    states: np.ndarray,
    seeds: np.ndarray,
) -> None:
    terms = borrowed((starts, neighbours, weights, leading, trailing, tiles, shared, scratch))
    random_state = np.empty(lanes.RANDOM_WORDS, np.uint32)
    for block in range(len(states)):
        state = states[block]
        seed_lanes(random_state, seeds[block])
        for cluster in range(len(bounds) - 1):
            gain = lanes.splat(np.float32(0))
            for slot in range(bounds[cluster], bounds[cluster + 1]):
                forget_tile(scratch)
                gap = field(terms, state, members[slot])
                gain = lanes.multiply_add(gap, lanes.choose(state[members[slot]], -1.0, 1.0), gain)
            flipped = lanes.draw(gain, random_state)
            for slot in range(bounds[cluster], bounds[cluster + 1]):
                state[members[slot]] ^= flipped
