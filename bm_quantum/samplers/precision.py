"""What a sample says of its own precision."""

import math

import numpy as np

from bm_quantum.errors import warn_of_quality
from bm_quantum.kernels import bits
from bm_quantum.samplers.samplesets import Draws

# Keeps a moment near 0 or 1, whose relative error hardly matters, from setting an effective size.
LEAST_VARIANCE = 0.02
# These many independent draws give a mean to within 0.05 and 0.02.
_FEWEST_FAMILIES, _AMPLE_FAMILIES = 100, 625


def precision_of(states: np.ndarray, num_reads: int, effective_reads: float | None = None) -> dict[str, float]:
    """The entries of `info`, for packed reads that are worth `effective_reads` independent ones: by default, all.

    `moment_error` is the standard error of the least certain unit's mean.
    """
    effective_reads = float(num_reads if effective_reads is None else min(effective_reads, num_reads))
    means = bits.means(states, num_reads)
    # A unit that never changed in the reads may yet do so, as Laplace's rule of succession allows.
    means = (means * effective_reads + 1) / (effective_reads + 2)
    largest_variance = float((means * (1 - means)).max(initial=0))
    return {"effective_reads": effective_reads, "moment_error": math.sqrt(largest_variance / effective_reads)}


def worth_beside(means: np.ndarray, num_reads: int, trusted: Draws) -> float:
    """How many independent draws some reads are worth, if their `means` differ from these by more than chance."""
    theirs, their_worth = bits.means(trusted.states, trusted.num_reads), trusted.info["effective_reads"]
    pooled = (means + theirs) / 2
    squared_gap = ((means - theirs) ** 2 / (pooled * (1 - pooled) + LEAST_VARIANCE)).max()
    # The largest of n squared normal variates is seldom above this.
    largest_by_chance = 2 * math.log(len(means)) + 5
    return 1 / max(1 / num_reads, float(squared_gap) / largest_by_chance - 1 / their_worth)


def is_imprecise(draws: Draws) -> bool:
    """Whether the population that they came from, and not their number, limits their precision, and badly."""
    return draws.info.get("families", math.inf) < np.clip(draws.num_reads / 4, _FEWEST_FAMILIES, _AMPLE_FAMILIES)


def warn_if_imprecise(draws: Draws) -> None:
    if is_imprecise(draws):
        warn_of_quality(
            f"Independent runs on this model still disagree, so its {draws.num_reads:,} reads are worth about "
            f"{draws.info['effective_reads']:,.0f}, and a mean may be off by {draws.info['moment_error']:.2g} or more. "
            "Give more effort, such as effort=10 (--effort 10)."
        )
