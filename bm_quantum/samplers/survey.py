"""A first look at a network: where scouts and hints settle, and whether chains forget where they began."""

from typing import NamedTuple

import numpy as np

from bm_quantum.kernels import bits
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.network import Network
from bm_quantum.samplers.climbers import Climbers
from bm_quantum.samplers.modes import Hints
from bm_quantum.samplers.moves import Moves, find_moves
from bm_quantum.samplers.runner import sweep_time
from bm_quantum.samplers.scouts import scout_whole, sweeps_to_forget

# The test of forgetting passes a correlation of up to about 0.3, of which this many lags more leave nothing.
LAGS_TO_A_READ = 4
MOST_HINT_BLOCKS = 16

_FEWEST_SCOUT_BLOCKS, _SCOUT_BLOCKS, _WORK_OF_A_SWEEP_OF_SCOUTS = 4, 16, 1.5e6
_MOST_HINT_VALUES = 2**25
_HINTS_TO_LEARN_MOVES = 512
_SHORTEST_TEST, _LONGEST_TEST, _WORK_OF_A_TEST = 32, 128, 3e8
# Where moves are needed, bridges are slow, so chains with moves get this many times as long to forget.
_PATIENCE_WITH_MOVES = 2


class Survey(NamedTuple):
    """The hints and scouts, once swept, and the sweeps in which they forget their starts: 0 if they do not.

    Attributes:
        moves: Any that were learnt from them, and are to be offered with each sweep.
    """

    states: np.ndarray
    lag: int
    moves: Moves | None = None

    @property
    def sweeps_to_a_read(self) -> int:
        return LAGS_TO_A_READ * self.lag


def survey(network: Network, hints: np.ndarray | None, rng: np.random.Generator, num_reads: int = 1) -> Survey:
    """Send scouts, as many as are cheap beside the reads that are wanted, and see whether they and the hints mix."""
    affordable = max(bits.count_blocks(num_reads), _WORK_OF_A_SWEEP_OF_SCOUTS / network.topology.sweep_work)
    states = scout_whole(network, int(np.clip(affordable, _FEWEST_SCOUT_BLOCKS, _SCOUT_BLOCKS)), rng)
    if climbers := Climbers(network):
        states = np.concatenate([states, climbers.send(1, rng)])
    if hints is not None:
        states = np.concatenate([bits.some_blocks(hints, MOST_HINT_BLOCKS), states])
    return Survey(states, _lag_of(network, states, rng))


def deeper_survey(network: Network, first: Survey, rng: np.random.Generator, *, tests_moves: bool) -> Survey:
    """For a network whose chains do not mix, on which more scouts and a search for moves are worth their time.

    With `tests_moves`, its lag is that of chains that make the moves.
    """
    states = np.concatenate([first.states, scout_whole(network, _SCOUT_BLOCKS, rng)])
    if climbers := Climbers(network):
        states = np.concatenate([states, climbers.send(_SCOUT_BLOCKS, rng)])
    states = bits.some_blocks(states, max(_FEWEST_SCOUT_BLOCKS, _MOST_HINT_VALUES // (LANES * network.num_units)))
    heaviest = np.argsort(-Hints.of(network, states).masses)[:_HINTS_TO_LEARN_MOVES]
    moves = find_moves(network, bits.take(states, heaviest), rng)
    return Survey(states, _lag_of(network, states, rng, moves) if moves and tests_moves else 0, moves)


def _lag_of(network: Network, states: np.ndarray, rng: np.random.Generator, moves: Moves | None = None) -> int:
    longest_lag = np.clip(_WORK_OF_A_TEST / (len(states) * sweep_time(network)), _SHORTEST_TEST, _LONGEST_TEST)
    longest_lag *= _PATIENCE_WITH_MOVES if moves else 1
    return int(sweeps_to_forget(network, states, rng, longest_lag, moves=moves)[0])
