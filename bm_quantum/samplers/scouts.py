"""Scouts: chains that start as far apart as can be, and fall into whatever mode is nearest.

They serve twice. If they all soon forget their starts, plain Gibbs sampling is right. If not, they are hints.
"""

import numpy as np

from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.free_energy import leading_units
from bm_quantum.kernels.lanes import ALL_LANES, LANES
from bm_quantum.kernels.memory import have_forgotten
from bm_quantum.kernels.network import Network
from bm_quantum.samplers.moves import Moves, advance
from bm_quantum.samplers.precision import LEAST_VARIANCE

_SWEEPS_HELD, _SWEEPS_FREE = 2, 2
SWEEPS_OF_A_SCOUT = 2 * _SWEEPS_HELD + 3 * _SWEEPS_FREE
_SHORTEST_LAG = 2
# The test of forgetting fails this correlation. Over a smaller share of the longest lag, noise could foretell it.
_CORRELATION_THAT_FAILS, _FIRST_TELLING_SHARE = 0.3, 1 / 8
# Every other block first falls at this β, at which a deep and narrow mode draws chains from farther away.
_COLD_BETA = 3.0

# Masks of the lanes of a block. The lower half start afresh: off, on, mostly off, mostly on, or as coin flips.
_OFF, _ON, _SPARSE, _DENSE, _FRESH = np.array([0xF, 0xF0, 0xF00, 0xF000, 0xFFFFFFFF], np.uint64)
# The upper half start where the lower have settled: turned over, or with one unit kicked.
_MIRRORED, _FIRST_KICKED_LANE = np.uint64(0xFF << 32), 40
# Some lanes at first hold some units, so that the others follow those, and not the reverse.
_HOLD_LEADING, _HOLD_STRONG, _HOLD_STRONGEST = np.array([0x2222222222, 0x4444444444, 0x8888888888], np.uint64)


def send_scouts(network: Network, known: np.ndarray, free: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Packed states with the `known` bits, and in some mode wherever `free` is set. Both are shaped like them."""
    strengths = network.topology.sum_at_units(network.weights**2)
    held = _held_lanes(network, strengths)
    betas = np.resize([1.0, _COLD_BETA], len(known))

    def settle(states: np.ndarray, held: np.ndarray) -> np.ndarray:
        states = known | (states & free)
        gibbs.sweep(network, states, rng, _SWEEPS_HELD, beta=betas, free=free & ~held)
        gibbs.sweep(network, states, rng, _SWEEPS_FREE, beta=betas, free=free)
        return states

    settled = settle(_fresh_starts(len(known), network.num_units, rng), held) & _FRESH
    kicks = _kicks(strengths * free.any(axis=0), len(known), rng)
    copies = (settled << np.uint64(LANES // 2)) ^ _MIRRORED ^ kicks
    states = settle(settled | copies, kicks | (held & _MIRRORED))
    gibbs.sweep(network, states, rng, _SWEEPS_FREE, free=free)
    return states


def scout_whole(network: Network, num_blocks: int, rng: np.random.Generator) -> np.ndarray:
    """As `send_scouts`, with every unit free."""
    known = np.zeros((num_blocks, network.num_units), np.uint64)
    return send_scouts(network, known, ~known, rng)


def sweeps_to_forget(
    network: Network,
    states: np.ndarray,
    rng: np.random.Generator,
    longest_lag: float,
    free: np.ndarray = gibbs.NONE_CLAMPED,
    num_groups: int = 1,
    moves: Moves | None = None,
) -> np.ndarray:
    """Sweep in place for ever longer lags. For each group of blocks, the first over which it forgot, or else 0."""
    lags, lag = np.zeros(num_groups, int), _SHORTEST_LAG
    groups = np.arange(len(states)).reshape(num_groups, -1)
    while lag <= longest_lag and not lags.all():
        waiting = np.flatnonzero(lags == 0)
        blocks = groups[waiting].ravel()
        before, after = states[blocks], states[blocks]
        advance(network, moves, after, rng, lag, free[blocks] if len(free) else free)
        states[blocks] = after
        lags[waiting[have_forgotten(before, after, len(waiting))]] = lag
        if moves and _is_hopeless(before, after, lag / longest_lag):
            break
        lag *= 2
    return lags


def _is_hopeless(before: np.ndarray, after: np.ndarray, share_of_the_longest_lag: float) -> bool:
    """Memory fades exponentially at best, so a short lag can show that the longest would leave some unit's."""
    if share_of_the_longest_lag < _FIRST_TELLING_SHARE:
        return False
    means = (bits.means(before) + bits.means(after)) / 2
    correlations = (bits.means(before & after) - means**2) / (means * (1 - means) + LEAST_VARIANCE)
    return bool(correlations.max() > _CORRELATION_THAT_FAILS**share_of_the_longest_lag)


def _fresh_starts(num_blocks: int, num_units: int, rng: np.random.Generator) -> np.ndarray:
    coins, others, more = (bits.random_states(num_blocks, num_units, rng) for _ in range(3))
    seldom = coins & others & more
    starts = (coins & ~(_OFF | _SPARSE | _DENSE)) | _ON
    return starts | (seldom & _SPARSE) | (~seldom & _DENSE)


def _held_lanes(network: Network, strengths: np.ndarray) -> np.ndarray:
    """For each unit, the lanes that hold it."""
    by_strength = np.argsort(-strengths, kind="stable")
    held = np.where(leading_units(network.topology), ALL_LANES, np.uint64(0)) & _HOLD_LEADING
    held[by_strength[: 1 + network.num_units // 4]] |= _HOLD_STRONG
    held[by_strength[: 1 + network.num_units // 32]] |= _HOLD_STRONGEST
    return held


def _kicks(strengths: np.ndarray, num_blocks: int, rng: np.random.Generator) -> np.ndarray:
    """A bit for one unit in each kicked lane. A strong unit is the likeliest to take others with it."""
    kicks = np.zeros((num_blocks, len(strengths)), np.uint64)
    if strengths.any():
        lanes = np.arange(_FIRST_KICKED_LANE, LANES, dtype=np.uint64)
        units = rng.choice(len(strengths), (num_blocks, len(lanes)), p=strengths / strengths.sum())
        np.bitwise_or.at(kicks, (np.arange(num_blocks)[:, None], units), np.uint64(1) << lanes)
    return kicks
