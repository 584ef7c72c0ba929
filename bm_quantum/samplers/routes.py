"""The routes to a hard network. Each fails in a way of its own, and so each is a check on the others.

Annealing from coin flips misses narrow modes. A bridge from hints finds those, but on a glass it only confirms the
valleys that it was shown, so two *teams* each bridge from their own hints. Any mass that one run finds and another
lacks counts as the latter's error.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bm_quantum.kernels import bits, groups
from bm_quantum.samplers.census import Census
from bm_quantum.samplers.modes import Hints, Modes, find_modes, one_mode
from bm_quantum.samplers.population import Population
from bm_quantum.samplers.runner import Runner

_NUM_TEAMS = 2
_FIRST_BLOCKS, _FIRST_STRIDE, _STRIDE_FOR_A_ROOT_UNIT = 8, 0.5, 0.02
# A first run, whose length nothing foretells, hurries once it has taken this share of the work.
_SHARE_OF_A_FIRST_RUN = 1 / 16
_SHARE_OF_A_SEARCH = _SHARE_OF_A_SMALLEST_RUN = 1 / 8
# As many as the fewest islands can serve.
_FEW_MODES = 8
_HINTS_FROM_A_RUN = 512
# A hint whose mode seems this many nats lighter than those that are known to matter is passed over.
_NEGLIGIBLE = 12.0
_MOST_WORDS = 2**24
_REHEARSALS = 2


class Goal(NamedTuple):
    """When to stop: at this standard error of log Z and this effective size, or when the work is spent.

    Attributes:
        patience: Stop early if the goal would take this many times the work that is left.
    """

    most_work: float
    stderr: float = math.inf
    effective_size: float = 1.0
    patience: float = math.inf

    def distance(self, population: Population) -> float:
        """About how many times its work would reach the goal."""
        return max((population.stderr / self.stderr) ** 2, self.effective_size / population.effective_size)


class Route(ABC):
    """Rounds of one run, or of one for each team, which grow larger and slower.

    Attributes:
        name: What `info["start"]` calls it.
        runs, work: Those of its last round, and their cost.
        latest, earlier: The runs of its last two rounds, each as one population.
    """

    name = "hints"

    def __init__(self, runner: Runner, goal: Goal) -> None:
        self.runner, self._goal = runner, goal
        # The way grows as the root of the units, and so does the stride of a first run on a large network.
        self._stride = max(_FIRST_STRIDE, _STRIDE_FOR_A_ROOT_UNIT * math.sqrt(runner.network.num_units))
        self._num_blocks: float = _FIRST_BLOCKS
        self._work_of_a_run = _SHARE_OF_A_FIRST_RUN * goal.most_work
        self.work = 0.0
        self.runs: list[Population] = []
        self.latest: Population | None = None
        self.earlier: Population | None = None

    @abstractmethod
    def starts(self) -> list[Modes]:
        """For the next round."""

    def run(self) -> None:
        runner, starts = self.runner, self.starts()
        began, num_islands = runner.work, max(modes.islands_needed for modes in starts)
        size = (num_islands, self._num_blocks, self._stride, self._work_of_a_run)
        self.runs = runs = [runner.run(modes, *size) for modes in starts]
        self.work, self._num_blocks = runner.work - began, len(runs[0].states)
        self.earlier, self.latest = self.latest, runs[0]
        if len(runs) > 1:
            self.latest = runs[0].joined(runs[1], runner.network)
            for one, other in (runs, runs[::-1]):
                self.latest = self.latest.doubted(*one.shortfall(other))

    def cross_examined(self, rivals: list[Population]) -> Population:
        """Its latest, with errors that cover whatever its rivals, or its earlier round, found and that did not."""
        assert self.latest is not None
        population = self.latest
        if self.earlier is not None:
            rivals = [*rivals, self.earlier]
            # If more work moved the answer, still more may move it again, so its errors count double.
            if self.earlier.shortfall(population)[1].any():
                population = population.doubted(math.sqrt(3) * population.stderr, np.sqrt(3 * population.variances))
        if not rivals:
            return population
        log_z_gaps, moment_gaps = zip(*(population.shortfall(rival) for rival in rivals), strict=True)
        return population.doubted(max(log_z_gaps), np.max(moment_gaps, axis=0))

    def grow(self, factor: float) -> None:
        """Finer steps even out the weights, but more chains are all that helps once they are even."""
        assert self.latest is not None
        is_even = self.latest.stderr**2 * self.latest.num_chains < 0.5
        is_short_of_chains = is_even and self._goal.effective_size > self.latest.effective_size
        more_chains = factor if is_short_of_chains else math.sqrt(factor)
        more_chains = min(more_chains, max(1.0, _MOST_WORDS / self.runner.network.num_units / self._num_blocks))
        self._num_blocks *= more_chains
        self._stride *= more_chains / factor
        self._work_of_a_run *= factor


class FromKnownModes(Route):
    """For a network whose chains mix, so that the `modes` which they show are all that there are."""

    def __init__(self, runner: Runner, goal: Goal, modes: Modes) -> None:
        super().__init__(runner, goal)
        self._modes = modes

    def starts(self) -> list[Modes]:
        return [self._modes]


class FromCoinFlips(Route):
    name = "annealed"

    def starts(self) -> list[Modes]:
        bounds = self.runner.network.topology.bounds
        return [one_mode(groups.for_units(1 / (1 + np.diff(bounds)), bounds))]


class FromHints(Route):
    """From the modes of packed `scouts`, of a team's half of the annealed islands, and of its own last run."""

    def __init__(self, runner: Runner, goal: Goal, scouts: np.ndarray, annealing: FromCoinFlips) -> None:
        super().__init__(runner, goal)
        self._scouted = Hints.of(runner.network, runner.loosened(scouts) if runner.moves else scouts)
        self._annealing = annealing
        self._census = Census(runner)

    def starts(self) -> list[Modes]:
        hints = [self._hints_for(team) for team in range(_NUM_TEAMS)]
        self._census.raise_log_z(max(run.log_z for run in self._annealing.runs + self.runs))
        for own in hints:
            self._census.add(own)
        if not self.runs:
            self._census.search(_SHARE_OF_A_SEARCH * self._goal.most_work)
        return [self._census.completed(self._affordable_modes(own)) for own in hints]

    def cross_examined(self, rivals: list[Population]) -> Population:
        population = super().cross_examined(rivals)
        doubt = self._census.doubt(population.log_z)
        return population.doubted(doubt, np.full_like(population.moments, min(0.5, doubt / 2)))

    def _affordable_modes(self, hints: Hints) -> Modes:
        """Each mode needs chains of its own, and where work is short, a few slow chains beat many hurried ones."""
        modes = find_modes(self.runner.network, hints)
        if self.runner.least_work(modes) <= _SHARE_OF_A_SMALLEST_RUN * self._goal.most_work:
            return modes
        return modes if len(modes.shares) <= _FEW_MODES else find_modes(self.runner.network, hints, _FEW_MODES)

    def _hints_for(self, team: int) -> Hints:
        runner = self.runner
        picks = [spread_over_islands(self._annealing.runs[0], runner.rng, slice(team, None, _NUM_TEAMS))]
        if self.runs:
            picks.append(spread_over_islands(self.runs[team], runner.rng))
        found = [Hints.of(runner.network, runner.loosened(states), shares) for states, shares in picks]
        # Among the modes of the last run, even the lightest in looks may be a broad one that matters.
        least_mass = np.quantile(found[-1].masses, 0.1, weights=found[-1].shares, method="inverted_cdf") - _NEGLIGIBLE
        hints = Hints.joined(*found, self._scouted)
        return hints.where(hints.masses >= least_mass)


class FromOwnMeans(Route):
    """Each team starts from independent units with the means of its last run.

    Under a penalty every state is frozen and looks like a mode of its own, though all of them make one broad cloud.
    """

    def __init__(self, runner: Runner, goal: Goal, annealing: FromCoinFlips) -> None:
        super().__init__(runner, goal)
        self._first_states = np.array_split(annealing.runs[0].states, _NUM_TEAMS)
        # The first means are poor, and small runs mend them for less than large ones would.
        for _ in range(_REHEARSALS):
            self.run()
        self.latest = None

    def starts(self) -> list[Modes]:
        teams = [run.states for run in self.runs] or self._first_states
        return [one_mode(_hedged_means(states)) for states in teams]


def _hedged_means(states: np.ndarray) -> np.ndarray:
    """Chains are kin, so a unit that is off in all of them may yet be on in one state of a few for each block."""
    least = 1 / (16 * len(states))
    return bits.means(states).clip(least, 1 - least)


def spread_over_islands(
    population: Population, rng: np.random.Generator, which: slice = slice(None)
) -> tuple[np.ndarray, np.ndarray]:
    """Packed states, as many from each island that has any weight to speak of, and the share that each stands for."""
    islands = np.arange(len(population.log_masses))[which]
    log_masses = population.log_masses[islands]
    islands = np.resize(islands[log_masses > log_masses.max() - _NEGLIGIBLE], _HINTS_FROM_A_RUN)
    island_size = population.num_chains // len(population.log_masses)
    chosen = islands * island_size + rng.integers(island_size, size=len(islands))
    return bits.take(population.states, chosen), softmax(population.log_masses[islands])
