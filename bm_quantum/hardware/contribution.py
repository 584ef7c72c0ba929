"""How much local work an annealer's reads need, beside how much coin flips need in their place.

Both are given the same two treatments, with ever more sweeps: a bridge from a mixture that is fitted to them, and a
plain anneal of the states themselves. The first that matches the final draws sets the figure.
"""

import math
from collections.abc import Iterator

import numpy as np

from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.network import Network
from bm_quantum.progress import Progress
from bm_quantum.samplers.chains import coin_flips
from bm_quantum.samplers.modes import Hints, find_modes
from bm_quantum.samplers.precision import worth_beside
from bm_quantum.samplers.runner import Runner, sweep_time
from bm_quantum.samplers.samplesets import Draws

_NUM_BLOCKS = 16
_WORK_OF_A_TREATMENT, _FEWEST_SWEEPS_TRIED, _MOST_SWEEPS_TRIED = 1e9, 64, 1024
# In standard deviations of the draws' energies. A thousand true draws come within a tenth.
_ENERGY_TOLERANCE = 0.25
# States match the draws if their means are as good as those of this many true draws.
_LEAST_WORTH = 200
_COARSEST_STRIDE = 1.0


def contribution(network: Network, reads: np.ndarray, draws: Draws, rng: np.random.Generator) -> dict[str, int | None]:
    """The sweeps for each chain that packed `reads`, and coin flips, need. None is more than `most_sweeps`."""
    affordable = _WORK_OF_A_TREATMENT / (_NUM_BLOCKS * sweep_time(network))
    most_sweeps = 2 ** int(math.log2(np.clip(affordable, _FEWEST_SWEEPS_TRIED, _MOST_SWEEPS_TRIED)))
    reads = reads[:_NUM_BLOCKS]
    control = coin_flips(network, len(reads), rng)
    return {
        "sweeps_from_reads": _sweeps_needed(network, reads, draws, most_sweeps, rng),
        "sweeps_from_coin_flips": _sweeps_needed(network, control, draws, most_sweeps, rng),
        "most_sweeps": most_sweeps,
    }


def _sweeps_needed(
    network: Network, starts: np.ndarray, draws: Draws, most_sweeps: int, rng: np.random.Generator
) -> int | None:
    target = gibbs.energies(network, draws.states)[: draws.num_reads]
    least_worth = min(_LEAST_WORTH, len(starts) * LANES / 4)

    def matches(states: np.ndarray) -> bool:
        energies = gibbs.energies(network, states)
        # A rare excited state may be missing from either side, so differences of a fraction of a nat do not count.
        spread = max(target.std(), 1.0)
        noise = spread * math.sqrt(1 / len(target) + 1 / len(energies))
        is_as_low = abs(energies.mean() - target.mean()) <= max(_ENERGY_TOLERANCE * spread, 3 * noise)
        return is_as_low and worth_beside(bits.means(states), len(energies), draws) >= least_worth

    needed = next((sweeps for sweeps, states in _swept(network, starts, most_sweeps, rng) if matches(states)), None)
    if draws.info["start"] not in ("mixed", "reads"):
        bridges = _bridged(network, starts, most_sweeps if needed is None else needed - 1, rng)
        needed = next((sweeps for sweeps, states in bridges if matches(states)), needed)
    return needed


def _swept(
    network: Network, starts: np.ndarray, most_sweeps: int, rng: np.random.Generator
) -> Iterator[tuple[int, np.ndarray]]:
    """The starts after 0, 1, 2, 4 ... sweeps at β = 1, and after as many in which β rises from 0."""
    states, sweeps = starts.copy(), 0
    yield sweeps, states
    while sweeps < most_sweeps:
        gibbs.sweep(network, states, rng, max(1, sweeps))
        sweeps = max(1, 2 * sweeps)
        yield sweeps, states
        annealed = starts.copy()
        gibbs.sweep(network, annealed, rng, sweeps, warm_up=sweeps * 3 // 4)
        yield sweeps, annealed


def _bridged(
    network: Network, starts: np.ndarray, most_sweeps: int, rng: np.random.Generator
) -> Iterator[tuple[int, np.ndarray]]:
    """Draws by ever finer bridges from the modes that the starts show."""
    runner = Runner(network, rng, Progress("Measuring what the reads saved"))
    modes, stride = find_modes(network, Hints.of(network, starts)), _COARSEST_STRIDE
    while most_sweeps > 0:
        population = runner.run(modes, modes.islands_needed, _NUM_BLOCKS, stride)
        if population.num_sweeps <= most_sweeps:
            yield population.num_sweeps, population.pick(_NUM_BLOCKS * LANES, rng)
        if 2 * population.num_sweeps > most_sweeps:
            return
        stride /= 2
