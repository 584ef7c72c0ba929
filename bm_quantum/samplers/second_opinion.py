"""Reads from a sampler with a method of its own, kept only if the default method finds nothing wrong with them."""

import numpy as np

from bm_quantum.kernels import bits
from bm_quantum.kernels.network import Network
from bm_quantum.samplers import equilibrium
from bm_quantum.samplers.precision import precision_of, worth_beside
from bm_quantum.samplers.samplesets import Draws

# The default draws are this many times as many, within these bounds, so that their own noise hides little.
_TIMES_AS_MANY, _FEWEST_TO_COMPARE, _MOST_TO_COMPARE = 4, 1000, 16_384
_FEWEST_TO_JUDGE = 500
_MOST_HINT_BLOCKS = 8
# Reads that seem worth less than this share of the default's are replaced by those.
_LEAST_WORTH = 0.8


def checked(
    network: Network, own: Draws, rng: np.random.Generator, hints: np.ndarray | None = None, effort: float = 1.0
) -> Draws:
    """The sampler's `own` reads with their precision; or else default draws, with `info["replaced"]` true."""
    num_reads = own.num_reads
    own_hints = bits.repeated(own.states, num_reads, min(len(own.states), _MOST_HINT_BLOCKS))
    request = equilibrium.Request(own_hints if hints is None else np.concatenate([hints, own_hints]), effort)
    has_mixed = own.info.get("mixed", True)
    times_as_many = _TIMES_AS_MANY if has_mixed else 1  # reads that have not mixed are replaced whatever they show
    num_compared = max(num_reads, int(np.clip(times_as_many * num_reads, _FEWEST_TO_COMPARE, _MOST_TO_COMPARE)))
    default = equilibrium.draw(network, num_compared, rng, request)
    default_worth = 1 / (1 / default.info["effective_reads"] + 1 / num_reads - 1 / num_compared)
    own_worth = min(default_worth, worth_beside(bits.means(own.states, num_reads), num_reads, default))

    # A few reads cannot show a fault, so they are kept only where no sampler could have one.
    can_be_judged = num_reads >= _FEWEST_TO_JUDGE or default.info["start"] == "mixed"
    if can_be_judged and has_mixed and own_worth >= _LEAST_WORTH * default_worth:
        facts = default.info | own.info | precision_of(own.states, num_reads, own_worth)
        return Draws(own.states, num_reads, facts | {"replaced": False})
    states = default.states[: bits.count_blocks(num_reads)]
    facts = own.info | default.info | precision_of(states, num_reads, default_worth)
    return Draws(states, num_reads, facts | {"replaced": True})
