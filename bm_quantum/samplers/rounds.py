"""Rounds of independent runs on a hard network, with more work each time, until they agree and are precise.

Two routes fail in different ways. Annealing from coin flips misses narrow modes. A bridge from hints finds those,
but on a glass it only confirms the valleys that it was shown. So two *teams* each bridge from their own hints, and
annealing runs beside them. Any mass that one run finds and another lacks counts as the latter's error.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bm_quantum.kernels import bits
from bm_quantum.kernels.network import Network
from bm_quantum.samplers.modes import Hints, Modes, find_modes, one_mode
from bm_quantum.samplers.moves import find_moves
from bm_quantum.samplers.population import Population
from bm_quantum.samplers.runner import Runner

_NUM_TEAMS = 2
_FIRST_BLOCKS, _FIRST_STRIDE, _STRIDE_FOR_A_ROOT_UNIT = 8, 0.5, 0.02
# Each round has between these multiples of the work of the last. The route that is behind gets a share of the other's.
_LEAST_GROWTH, _MOST_GROWTH, _SHARE_OF_THE_LOSER = 1.5, 16.0, 0.25
# Errors are themselves noisy, so a round aims this much beyond the goal.
_MARGIN = 1.5
# A first run, whose length nothing foretells, may take this share of the work.
_SHARE_OF_A_FIRST_RUN = 1 / 12
# After some seconds, a population of half the size that was wanted is not worth another round.
_LONG_WORK, _SHORTFALL_AFTER_LONG_WORK = 3e9, 2.0
_HINTS_FROM_A_RUN = 512
# A hint whose mode seems this many nats lighter than those that are known to matter is passed over.
_NEGLIGIBLE = 12.0
_MOST_WORDS = 2**24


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


class Result(NamedTuple):
    """The population with the smallest errors, and the route that it took: "hints" or "annealed"."""

    population: Population
    start: str


@dataclass
class _Route:
    """How large and slow its next runs are and the most that one may take; what its last round cost, and found."""

    name: str
    stride: float
    most_work: float
    num_blocks: float = _FIRST_BLOCKS
    work: float = 0.0
    latest: Population | None = None
    earlier: Population | None = None

    def run(self, runner: Runner, starts: list[Modes]) -> list[Population]:
        """A round: one run from each of one or two starts."""
        began, num_islands = runner.work, max(modes.islands_needed for modes in starts)
        runs = [runner.run(modes, num_islands, self.num_blocks, self.stride, self.most_work) for modes in starts]
        self.work, self.num_blocks = runner.work - began, len(runs[0].states)
        self.earlier, self.latest = self.latest, runs[0]
        if len(runs) > 1:
            self.latest = runs[0].joined(runs[1], runner.network)
            # Each team answers to the other too.
            for one, other in (runs, runs[::-1]):
                self.latest = self.latest.doubted(*one.shortfall(other))
        return runs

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

    def grow(self, factor: float, goal: Goal, num_units: int) -> None:
        """Finer steps even out the weights, but more chains are all that helps once they are even."""
        assert self.latest is not None
        is_even = self.latest.stderr**2 * self.latest.num_chains < 0.5
        is_short_of_chains = is_even and goal.effective_size > self.latest.effective_size
        more_chains = factor if is_short_of_chains else math.sqrt(factor)
        more_chains = min(more_chains, max(1.0, _MOST_WORDS / num_units / self.num_blocks))
        self.num_blocks *= more_chains
        self.stride *= more_chains / factor
        self.most_work *= factor


def _first_route(name: str, network: Network, goal: Goal) -> _Route:
    """The way grows as the root of the units, and so does the stride of a first run on a large network."""
    stride = max(_FIRST_STRIDE, _STRIDE_FOR_A_ROOT_UNIT * math.sqrt(network.num_units))
    return _Route(name, stride, _SHARE_OF_A_FIRST_RUN * goal.most_work)


def run_easy_rounds(runner: Runner, modes: Modes, goal: Goal) -> Result:
    """For a network whose chains mix, so that the `modes` which they show are all that there are."""
    route = _first_route("hints", runner.network, goal)
    while True:
        route.run(runner, [modes])
        population = route.cross_examined([])
        growth = _growth(runner, goal, population, route.work, is_first=route.earlier is None)
        if not growth:
            return Result(population, route.name)
        route.grow(growth, goal, runner.network.num_units)


def run_rounds(runner: Runner, scouts: np.ndarray, goal: Goal) -> Result:
    """For any network. `scouts` are packed hints, which both teams are given."""
    network, rng = runner.network, runner.rng
    annealing, bridging = _first_route("annealed", network, goal), _first_route("hints", network, goal)
    coin_flips = one_mode(np.full(network.num_units, 0.5))
    scouted = Hints.of(network, runner.loosened(scouts) if runner.moves else scouts)
    teams: list[Population] = []
    due = {annealing.name, bridging.name}
    while True:
        if annealing.name in due:
            (annealed,) = annealing.run(runner, [coin_flips])
        if bridging.name in due:
            hints = [_hints_for(team, runner, scouted, annealed, teams) for team in range(_NUM_TEAMS)]
            teams = bridging.run(runner, [find_modes(network, own) for own in hints])

        contenders = [
            (bridging.cross_examined([annealed]), bridging, annealing),
            (annealing.cross_examined(teams), annealing, bridging),
        ]
        best, leader, loser = min(contenders, key=lambda contender: _rank(contender[0], contender[1].work, goal))
        work_of_a_round = leader.work * (1 + _SHARE_OF_THE_LOSER)
        growth = _growth(runner, goal, best, work_of_a_round, is_first=leader.earlier is None)
        if not growth:
            return Result(best, leader.name)
        due = _plan_next_round(leader, loser, growth, goal, network.num_units)
        runner.moves = find_moves(network, _spread_over_islands(best, rng)[0], rng)


def _plan_next_round(leader: _Route, loser: _Route, growth: float, goal: Goal, num_units: int) -> set[str]:
    """Grow the routes that are to run, and return their names. One that sits a round out still counts as a rival."""
    if loser.earlier is None and growth > _MOST_GROWTH / 4 and leader.work > 2 * loser.work:
        # It has had too little work to be judged by, and much is at stake.
        loser.grow(leader.work / loser.work, goal, num_units)
        return {loser.name}
    leader.grow(growth, goal, num_units)
    growth_of_loser = _SHARE_OF_THE_LOSER * growth * leader.work / loser.work
    if growth_of_loser < 1:
        return {leader.name}
    loser.grow(growth_of_loser, goal, num_units)
    return {leader.name, loser.name}


def _rank(population: Population, work: float, goal: Goal) -> float:
    """One that has reached the goal comes first. Otherwise, the one that would get there with the least work."""
    distance = goal.distance(population)
    return distance - 1 if distance <= 1 else distance * work


def _growth(runner: Runner, goal: Goal, best: Population, work_of_a_round: float, *, is_first: bool) -> float:
    """How many times the work the next round gets, or 0 if there is to be none. One round alone proves nothing."""
    distance, affordable = goal.distance(best), (goal.most_work - runner.work) / work_of_a_round
    runner.status = f"log Z is within {best.stderr:.2g} and the means within {0.5 / math.sqrt(best.effective_size):.2g}"
    is_near_enough = runner.work > _LONG_WORK and best.stderr <= goal.stderr and distance <= _SHORTFALL_AFTER_LONG_WORK
    if distance <= 1 or is_near_enough or affordable < _LEAST_GROWTH or distance > goal.patience * affordable:
        return _LEAST_GROWTH if is_first else 0.0
    wanted = min(_MARGIN * distance, _MOST_GROWTH)
    # If no larger round could follow this one, it takes all that is left.
    if affordable < wanted * (1 + _LEAST_GROWTH) and distance > wanted:
        wanted = affordable
    return max(_LEAST_GROWTH, min(wanted, affordable))


def _hints_for(team: int, runner: Runner, scouted: Hints, annealed: Population, teams: list[Population]) -> Hints:
    """The team's half of the annealed islands, its own last run, and those scouts that may be in modes that matter."""
    picks = [_spread_over_islands(annealed, runner.rng, slice(team, None, _NUM_TEAMS))]
    if teams:
        picks.append(_spread_over_islands(teams[team], runner.rng))
    found = [Hints.of(runner.network, runner.loosened(states), shares) for states, shares in picks]
    # Among the modes of the last run, even the lightest in looks may be a broad one that matters.
    least_mass = np.quantile(found[-1].masses, 0.1, weights=found[-1].shares, method="inverted_cdf") - _NEGLIGIBLE
    hints = Hints.joined(*found, scouted)
    return hints.where(hints.masses >= least_mass)


def _spread_over_islands(
    population: Population, rng: np.random.Generator, which: slice = slice(None)
) -> tuple[np.ndarray, np.ndarray]:
    """Packed states, as many from each island that has any weight to speak of, and the share that each stands for."""
    islands = np.arange(len(population.log_masses))[which]
    log_masses = population.log_masses[islands]
    islands = np.resize(islands[log_masses > log_masses.max() - _NEGLIGIBLE], _HINTS_FROM_A_RUN)
    island_size = population.num_chains // len(population.log_masses)
    chosen = islands * island_size + rng.integers(island_size, size=len(islands))
    return bits.take(population.states, chosen), softmax(population.log_masses[islands])
