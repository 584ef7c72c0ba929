"""Single bridges to one network, from given modes to a weighted population, with a count of their work."""

import math
from typing import Any

import numpy as np

from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.network import WORK_OF_A_DRAW, Network
from bm_quantum.progress import Progress
from bm_quantum.samplers.bridge import SWEEPS_PER_TEMPERATURE, cross
from bm_quantum.samplers.modes import Modes
from bm_quantum.samplers.moves import Moves, advance
from bm_quantum.samplers.population import SMALLEST_ISLAND, Population

_FEWEST_STEPS, _LOOSENING_STEPS = 16, 16
# What Python adds to a temperature, and what weights and components add to it for each block.
_WORK_AROUND_A_STEP, _WORK_OF_WEIGHTS, _WORK_OF_A_COMPONENT = 4e5, 3e3, 600


class Runner:
    """Runs bridges to one network, and counts their work."""

    def __init__(
        self, network: Network, rng: np.random.Generator, progress: Progress, moves: Moves | None = None
    ) -> None:
        self.network, self.rng, self._progress = network, rng, progress
        self.moves = moves
        self.work, self.status = 0.0, "first round"

    def run(
        self, modes: Modes, num_islands: int, num_blocks: float, stride: float, unhurried_work: float = math.inf
    ) -> Population:
        """One bridge, which hurries once it has taken `unhurried_work`."""
        network, smallest = self.network, num_islands * SMALLEST_ISLAND // LANES
        num_blocks = smallest * max(1, round(num_blocks / smallest))
        mixture, islands = modes.start(network, num_islands, self.rng)

        def on_step(t: float) -> None:
            self._progress.report(f"{self.status}; {num_blocks * LANES:,} chains are {t:.0%} of the way")

        work_of_a_step = self.work_of_a_step(modes, num_blocks)
        pace: dict[str, Any] = {
            "stride": stride,
            "unhurried_steps": max(_FEWEST_STEPS, unhurried_work / work_of_a_step),
        }
        run = cross(network, mixture, islands, num_blocks, self.rng, moves=self.moves, on_step=on_step, **pace)
        self.work += run.steps * work_of_a_step
        log_masses = run.log_ratios - math.log(num_islands)
        return Population.of(network, run.states, log_masses, islands, run.steps * SWEEPS_PER_TEMPERATURE)

    def work_of_a_step(self, modes: Modes, num_blocks: int) -> float:
        sweeps = SWEEPS_PER_TEMPERATURE + 1 + 2 * bool(self.moves)
        weighing = _WORK_OF_WEIGHTS + len(modes.shares) * (_WORK_OF_A_COMPONENT + 4 * self.network.num_units)
        return _WORK_AROUND_A_STEP + num_blocks * (sweeps * sweep_time(self.network) + weighing)

    def least_work(self, modes: Modes) -> float:
        """Of the smallest and shortest bridge from these modes."""
        return _FEWEST_STEPS * self.work_of_a_step(modes, modes.islands_needed * SMALLEST_ISLAND // LANES)

    def loosened(self, states: np.ndarray) -> np.ndarray:
        """Advance states in place at β = 1. Chains of one family are alike, and would pass for a mode of their own."""
        advance(self.network, self.moves, states, self.rng, _LOOSENING_STEPS)
        return states


def sweep_time(network: Network) -> float:
    """Roughly the nanoseconds of one block's sweep. Dense layers go three times as fast as their links suggest."""
    terms = network.field_terms
    if not len(terms.tiles):
        return 2.0 * network.topology.sweep_work
    return 0.7 * (len(terms.shared_weights) + len(terms.neighbours)) + 2.0 * WORK_OF_A_DRAW * network.num_units
