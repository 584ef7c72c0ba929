"""Moves that cross constraints: swaps within a one-hot group, trades within a knapsack, flips of bound clusters.

Nothing is told of the constraints. Sets of units that flip well together are learnt from some states, and then
offered at random. A set is its own inverse and is chosen blind, so any list of them leaves the distribution as it is.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.joint_flips import flip_sets, follow_flips
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.network import Network
from bm_quantum.kernels.runtime import spread
from bm_quantum.kernels.threshold import settle_rows

# In nats. Single flips cross a lower barrier by themselves, and a costlier set is seldom accepted.
_LEAST_BARRIER, _MOST_COST = 3.0, 5.0
_LARGEST_SET = 32
_MOST_ROWS, _TRIALS_PER_UNIT, _WORK_OF_THE_SEARCH = 64, 32, 1e8
_WORK_OF_A_MEMBER, _WORK_OF_AN_OFFER = 16, 32
# The moves at one temperature take about as long as this many sweeps.
_SWEEPS_OF_MOVES = 2


@dataclass(frozen=True)
class Moves:
    """Set k is `members[bounds[k]:bounds[k + 1]]`.

    Attributes:
        barriers: How high single flips climbed on their way through each set.
        shares: How often each is offered, relative to the others.
    """

    network: Network
    bounds: np.ndarray
    members: np.ndarray
    barriers: np.ndarray
    shares: np.ndarray

    @cached_property
    def work(self) -> np.ndarray:
        """Of one offer of each set to a block. A link takes twice what it does in a sweep."""
        degrees = np.diff(self.network.topology.adjacency.starts)
        return np.add.reduceat(2.0 * degrees[self.members] + _WORK_OF_A_MEMBER, self.bounds[:-1]) + _WORK_OF_AN_OFFER

    def offer(
        self,
        states: np.ndarray,
        rng: np.random.Generator,
        beta: float = 1.0,
        base: np.ndarray | None = None,
        components: np.ndarray = gibbs.NO_COMPONENTS,
    ) -> None:
        """Advance `states` in place, with the target of `gibbs.sweep`."""
        shares = self.shares * (beta * self.barriers > _LEAST_BARRIER / 2)
        if not shares.any():
            return
        mean_work = np.average(self.work, weights=shares)
        affordable = _SWEEPS_OF_MOVES * self.network.topology.sweep_work / mean_work
        count = int(np.clip(affordable, 1, 2 * np.count_nonzero(shares)))
        offers = rng.choice(len(shares), count, p=shares / shares.sum())
        self.flip(states, offers, rng, beta, base, components)

    def flip(
        self,
        states: np.ndarray,
        offers: np.ndarray,
        rng: np.random.Generator,
        beta: float = 1.0,
        base: np.ndarray | None = None,
        components: np.ndarray = gibbs.NO_COMPONENTS,
    ) -> np.ndarray:
        """Offer these sets in turn, and return how many chains took each."""
        graph, base = self.network.graph, gibbs.base_columns(self.network, base)
        seeds, accepted = rng.bit_generator.random_raw(len(states)), np.empty((len(states), len(offers)), np.uint8)

        def task(a: int, b: int) -> None:
            target = (float(beta), base, components[a * LANES : b * LANES])
            flip_sets(graph, self.bounds, self.members, offers, *target, states[a:b], seeds[a:b], accepted[a:b])

        spread(task, len(states), self.work[offers].sum())
        return accepted.sum(axis=0)


def advance(
    network: Network,
    moves: Moves | None,
    states: np.ndarray,
    rng: np.random.Generator,
    num_sweeps: int,
    free: np.ndarray = gibbs.NONE_CLAMPED,
) -> None:
    """Sweep in place at β = 1, with an offer of any moves before each sweep. Only plain sweeps can clamp units."""
    if moves is None:
        return gibbs.sweep(network, states, rng, num_sweeps, free=free)
    for _ in range(num_sweeps):
        moves.offer(states, rng)
        gibbs.sweep(network, states, rng)


def find_moves(network: Network, states: np.ndarray, rng: np.random.Generator) -> Moves | None:
    """Sets that some of these packed states accept, if there are any. Blind flips would break a group."""
    if len(network.topology.groups):
        return None
    sets, barriers = _trials(network, states, rng)
    # Turning every unit over is too long a way for a trial, and joins the halves of a model with weak fields.
    members = np.concatenate([sets[sets >= 0], np.arange(network.num_units)])
    sizes = np.append((sets >= 0).sum(axis=1), network.num_units)
    barriers = np.append(barriers, np.inf)
    candidates = Moves(network, _bounds(sizes), members, barriers, np.ones(len(sizes)))

    accepted = candidates.flip(states.copy(), np.arange(len(sizes)), rng)
    is_useful = _beats_single_flips(candidates, accepted / (len(states) * LANES))
    if not is_useful.any():
        return None
    # The root favours sets that work, without starving a unit whose only sets seldom do.
    shares = np.sqrt(accepted / candidates.work)[is_useful]
    return Moves(network, _bounds(sizes[is_useful]), members[np.repeat(is_useful, sizes)], barriers[is_useful], shares)


def _beats_single_flips(candidates: Moves, acceptance: np.ndarray) -> np.ndarray:
    """Whether a set would flip more often by its share of the offers than by sweeps that climb its barrier.

    A glass has thousands of sets behind low barriers, which would take most of the time and add nothing.
    """
    work_of_all = candidates.work[acceptance > 0].sum()
    offers_for_a_sweep = min(1.0, _SWEEPS_OF_MOVES * candidates.network.topology.sweep_work / max(1.0, work_of_all))
    return offers_for_a_sweep * acceptance > np.exp(-candidates.barriers)


def _trials(network: Network, states: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Distinct sets, as rows that are filled up with −1, and their barriers."""
    size, sweep_work = network.num_units, network.topology.sweep_work
    num_rows = int(np.clip(_WORK_OF_THE_SEARCH / sweep_work / 8, 4, _MOST_ROWS))
    rows = bits.unpack(bits.take(states, rng.choice(len(states) * LANES, num_rows, replace=False)), num_rows)
    # From a local minimum, a trial cannot pick up unrelated flips that happen to lead downhill.
    rows = settle_rows(network, rows, np.ones(size, bool))
    affordable = _WORK_OF_THE_SEARCH / (_LARGEST_SET * sweep_work / size)
    trials_per_row = max(1, int(min(_TRIALS_PER_UNIT * size, affordable) / num_rows))
    first_flips = rng.integers(size, size=(num_rows, trials_per_row))
    sets, barriers = np.full((first_flips.size, _LARGEST_SET), -1), np.zeros(first_flips.size)

    def task(a: int, b: int) -> None:
        own = slice(a * trials_per_row, b * trials_per_row)
        follow_flips(network.graph, rows[a:b], first_flips[a:b], _LEAST_BARRIER, _MOST_COST, sets[own], barriers[own])

    spread(task, num_rows, trials_per_row * _LARGEST_SET * sweep_work / size)
    found = np.flatnonzero(barriers)
    # Equal sums of random tags stand for equal sets.
    tags = rng.bit_generator.random_raw(size + 1)
    _, distinct = np.unique(tags[sets[found]].sum(axis=1), return_index=True)
    return sets[found[distinct]], barriers[found[distinct]]


def _bounds(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes)])
