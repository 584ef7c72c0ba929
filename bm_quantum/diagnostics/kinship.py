"""Shared ancestry among reads in any order, as resampling or shuffling a Markov chain leaves it.

Each measure is the mean size of a read's family, by which their number must be divided; 1 if no kin are seen.
Neither trusts the reads' temperature or the weights of their modes, so a fault in those is not taken for kinship.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import expit

from bm_quantum.kernels import bits
from bm_quantum.kernels.lanes import LANES

_FEWEST_STATES, _MOST_FLIPS = 30, 2_000_000
# Counts far above a family's size would show the least misfit of the model as kinship.
_MOST_FAMILIES_OF_A_STATE = 3
_LEAST_FAMILY = 1.25
_MOST_ROWS, _WORK_OF_OVERLAPS = 2048, 2**29
# Two reads are close if unrelated ones are as close about this many times for each read.
_CLOSE_BY_CHANCE = 0.1


def family_of_copies(
    states: np.ndarray,
    counts: np.ndarray,
    energies: np.ndarray,
    flip_costs: Callable[[np.ndarray, int], np.ndarray],
    most_states: int,
) -> float:
    """From exact copies among distinct packed `states`. `flip_costs` gives those of some, in nats at their own β.

    Independent reads share themselves binomially between two states that differ in one unit. Copies come in lumps.
    """
    if len(counts) < _FEWEST_STATES or counts.max() == 1:
        return 1.0
    tags = np.random.default_rng(0).integers(2**64, size=(states.shape[1],), dtype=np.uint64)
    rows = bits.unpack(states, len(counts))
    keys = np.concatenate(
        [part.astype(np.uint64) @ tags for part in np.array_split(rows, 1 + rows.size // _MOST_FLIPS)]
    )
    by_key = np.argsort(keys)

    # The rarest states say the most. They are chosen by energy, since a choice by count would favour small families.
    by_energy = np.argsort(-energies[: len(counts)])
    chosen = by_energy[: max(_FEWEST_STATES, min(most_states, _MOST_FLIPS // len(tags)))]
    chosen_tags = np.where(rows[chosen].T, -tags[:, None], tags[:, None])
    flipped_keys = keys[chosen] + chosen_tags
    nearest = by_key[np.searchsorted(keys[by_key], flipped_keys).clip(max=len(keys) - 1)]
    own, theirs = counts[chosen], counts[nearest] * (keys[nearest] == flipped_keys)
    their_share = expit(-flip_costs(bits.take(states, chosen), len(chosen)).astype(np.float64))
    # Over both ends of a pair, these add up to (own · their share − theirs · own share)², and to its mean by chance.
    observed = (own * their_share * (own * their_share - theirs * (1 - their_share))).sum(axis=0)
    by_chance = (own * their_share**2).sum(axis=0)

    def estimate(size: int) -> tuple[float, float]:
        """The family that the rarest states show, and twice its standard error."""
        expected = max(by_chance[:size].sum(), 1e-300)
        family = observed[:size].sum() / expected
        return family, 2 * np.linalg.norm(observed[:size] - family * by_chance[:size]) / expected

    size = len(chosen)
    while size >= _FEWEST_STATES:
        (family, margin), (family_of_rarer, margin_of_rarer) = estimate(size), estimate(size // 2)
        # Copies come in lumps in rare states too, while a sampler's misfit shows only where the counts are high.
        do_rarer_agree = family - margin <= max(family_of_rarer, 1) + margin_of_rarer
        if do_rarer_agree and own[:size].mean() <= _MOST_FAMILIES_OF_A_STATE * max(family, 1):
            return float(family) if family > max(_LEAST_FAMILY, 1 + margin) else 1.0
        size //= 2
    return 1.0


def family_of_likenesses(
    states: np.ndarray, counts: np.ndarray, parted: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
) -> float:
    """From pairs that are much alike, beyond those that remain once sweeps at the reads' own β have `parted` kin."""
    total = int(counts.sum())
    size = min(total, _MOST_ROWS, math.isqrt(_WORK_OF_OVERLAPS // states.shape[1])) // LANES * LANES
    if not size:
        return 1.0
    picked = np.searchsorted(np.cumsum(counts), rng.choice(total, size, replace=False), side="right")
    reads = bits.take(states, picked)
    own, unrelated = _distances(reads), _distances(parted(reads))
    limit = np.searchsorted(np.cumsum(unrelated), _CLOSE_BY_CHANCE * size / 2)
    close, close_by_chance = own[:limit].sum(), unrelated[:limit].sum()
    if close <= 3 * close_by_chance + 10:
        return 1.0
    # Kin that have drifted farther apart are lost among the rest. If likeness decays exponentially, as along a
    # chain, they are made up for by a weight that grows with a pair's distance, and is 1 for copies.
    typical = np.average(np.arange(len(unrelated)), weights=unrelated)
    drift, reach = np.arange(limit) / typical, min(0.6, limit / typical)
    seen = -math.log(1 - reach)
    weights = 1 + drift * (1 - seen) / (seen - reach)
    kin = max(0.0, (own - unrelated)[:limit] @ weights)
    return 1 + 2 * kin / size * (total - 1) / (size - 1)


def _distances(states: np.ndarray) -> np.ndarray:
    """How many pairs of chains differ in each number of units."""
    spins = 2 * bits.unpack(states).astype(np.float32) - 1
    size, num_units = spins.shape
    distances = ((num_units - spins @ spins.T) / 2).astype(np.intp)
    ordered_pairs = np.bincount(distances.ravel(), minlength=num_units + 1)
    ordered_pairs[0] -= size
    return ordered_pairs / 2
