"""Rounds of independent runs on a hard network, with more work each time, until they agree and are precise.

Two routes fail in different ways. Annealing from coin flips misses narrow modes. A bridge from hints finds those,
but on a glass it only confirms the valleys that it was shown. So two *teams* each bridge from their own hints, and
annealing runs beside them. Any mass that one run finds and another lacks counts as the latter's error.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.network import Network
from bm_quantum.progress import Progress
from bm_quantum.samplers.bridge import SWEEPS_PER_TEMPERATURE, cross
from bm_quantum.samplers.modes import Hints, Modes, find_modes, one_mode
from bm_quantum.samplers.moves import Moves, find_moves
from bm_quantum.samplers.population import SMALLEST_ISLAND, Population

_NUM_TEAMS = 2
_FIRST_BLOCKS, _FIRST_STRIDE, _STRIDE_FOR_A_ROOT_UNIT = 8, 0.5, 0.02
# Each round has between these multiples of the work of the last. The route that is behind gets a share of the other's.
_LEAST_GROWTH, _MOST_GROWTH, _SHARE_OF_THE_LOSER = 1.5, 16.0, 0.25
# Errors are themselves noisy, so a round aims this much beyond the goal.
_MARGIN = 1.5
# A first run, whose length nothing foretells, may take this share of the work. No run is cut to fewer steps than these.
_SHARE_OF_A_FIRST_RUN, _FEWEST_STEPS = 1 / 12, 16
_HINTS_FROM_A_RUN = 512
_LOOSENING_STEPS = 16
# A hint whose mode seems this many nats lighter than those that are known to matter is passed over.
_NEGLIGIBLE = 12.0
_MOST_WORDS = 2**24
# What Python adds to a temperature, and what weights and components add to it for each block.
_WORK_AROUND_A_STEP, _WORK_OF_WEIGHTS, _WORK_OF_A_COMPONENT = 4e5, 3e3, 600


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
    """How large and slow its next runs are, what its last round cost and found, and the most that a run may take."""

    name: str
    stride: float
    num_blocks: float = _FIRST_BLOCKS
    work: float = 0.0
    latest: Population | None = None
    most_work: float = math.inf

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

    def run(self, runner: "Runner", modes: Modes, num_islands: int) -> Population:
        return runner.run(modes, num_islands, self.num_blocks, self.stride, self.most_work)


class Runner:
    """Runs bridges to one network, and counts their work."""

    def __init__(self, network: Network, rng: np.random.Generator, progress: Progress) -> None:
        self.network, self.rng, self._progress = network, rng, progress
        self.moves: Moves | None = None
        self.work, self.status = 0.0, "first round"

    def run(
        self, modes: Modes, num_islands: int, num_blocks: float, stride: float, most_work: float = math.inf
    ) -> Population:
        """One bridge, whose steps are longer than the stride if they would otherwise pass `most_work`."""
        network, smallest = self.network, num_islands * SMALLEST_ISLAND // LANES
        num_blocks = smallest * max(1, round(num_blocks / smallest))
        mixture, islands = modes.start(num_islands, self.rng)

        def on_step(t: float) -> None:
            self._progress.report(f"{self.status}; {num_blocks * LANES:,} chains are {t:.0%} of the way")

        sweeps = SWEEPS_PER_TEMPERATURE + 1 + 2 * bool(self.moves)
        weighing = _WORK_OF_WEIGHTS + len(modes.shares) * (_WORK_OF_A_COMPONENT + 4 * network.num_units)
        work_of_a_step = _WORK_AROUND_A_STEP + num_blocks * (sweeps * sweep_time(network) + weighing)
        pace: dict[str, Any] = {"stride": stride, "most_steps": max(_FEWEST_STEPS, most_work / work_of_a_step)}
        run = cross(network, mixture, islands, num_blocks, self.rng, moves=self.moves, on_step=on_step, **pace)
        self.work += run.steps * work_of_a_step
        log_masses = run.log_ratios - math.log(num_islands)
        return Population.of(network, run.states, log_masses, islands, run.steps * SWEEPS_PER_TEMPERATURE)

    def loosened(self, states: np.ndarray) -> np.ndarray:
        """Advance states in place at β = 1. Chains of one family are alike, and would pass for a mode of their own."""
        for _ in range(_LOOSENING_STEPS):
            if self.moves:
                self.moves.offer(states, self.rng)
            gibbs.sweep(self.network, states, self.rng)
        return states


def sweep_time(network: Network) -> float:
    """Roughly the nanoseconds of one block's sweep. Dense layers go three times as fast as their links suggest."""
    return network.topology.sweep_work * (0.7 if len(network.field_terms.tiles) else 2.0)


def _first_route(name: str, network: Network, goal: Goal) -> _Route:
    """The way grows as the root of the units, and so does the stride of a first run on a large network."""
    stride = max(_FIRST_STRIDE, _STRIDE_FOR_A_ROOT_UNIT * math.sqrt(network.num_units))
    return _Route(name, stride, most_work=_SHARE_OF_A_FIRST_RUN * goal.most_work)


def run_easy_rounds(runner: Runner, modes: Modes, goal: Goal) -> Result:
    """For a network whose chains mix, so that the `modes` which they show are all that there are."""
    route = _first_route("hints", runner.network, goal)
    while True:
        before, earlier = runner.work, route.latest
        route.latest = route.run(runner, modes, modes.islands_needed)
        route.work, route.num_blocks = runner.work - before, len(route.latest.states)
        population = _cross_examined(route.latest, [], earlier)
        growth = _growth(runner, goal, population, route.work, is_first=earlier is None)
        if not growth:
            return Result(population, route.name)
        route.grow(growth, goal, runner.network.num_units)


def run_rounds(runner: Runner, scouts: np.ndarray, goal: Goal) -> Result:
    """For any network. `scouts` are packed hints, which both teams are given."""
    network, rng = runner.network, runner.rng
    annealing, bridging = _first_route("annealed", network, goal), _first_route("hints", network, goal)
    coin_flips = one_mode(np.full(network.num_units, 0.5))
    heaviest = np.argsort(-Hints.of(network, scouts).masses)[:_HINTS_FROM_A_RUN]
    runner.moves = find_moves(network, bits.take(scouts, heaviest), rng)
    scouted = Hints.of(network, runner.loosened(scouts) if runner.moves else scouts)
    teams: list[Population] = []
    while True:
        began, earlier_annealed, earlier_bridged = runner.work, annealing.latest, bridging.latest
        annealed = annealing.run(runner, coin_flips, coin_flips.islands_needed)
        annealing.latest, annealing.work = annealed, runner.work - began

        modes = [find_modes(network, _hints_for(team, runner, scouted, annealed, teams)) for team in range(_NUM_TEAMS)]
        num_islands = max(own.islands_needed for own in modes)
        teams = [bridging.run(runner, own, num_islands) for own in modes]
        bridging.num_blocks = len(teams[0].states)
        bridging.latest = bridged = teams[0].joined(teams[1], network)
        bridging.work = runner.work - began - annealing.work

        # Each team answers to the other too.
        for one, other in (teams, teams[::-1]):
            bridged = bridged.doubted(*one.shortfall(other))
        contenders = [
            (_cross_examined(bridged, [annealed], earlier_bridged), bridging, annealing),
            (_cross_examined(annealed, teams, earlier_annealed), annealing, bridging),
        ]
        best, leader, loser = min(contenders, key=lambda contender: _rank(contender[0], contender[1].work, goal))
        work_of_a_round = leader.work * (1 + _SHARE_OF_THE_LOSER)
        growth = _growth(runner, goal, best, work_of_a_round, is_first=earlier_annealed is None)
        if not growth:
            return Result(best, leader.name)
        leader.grow(growth, goal, network.num_units)
        loser.grow(max(1.0, _SHARE_OF_THE_LOSER * growth * leader.work / loser.work), goal, network.num_units)
        runner.moves = find_moves(network, _spread_over_islands(best, rng)[0], rng)


def _rank(population: Population, work: float, goal: Goal) -> float:
    """One that has reached the goal comes first. Otherwise, the one that would get there with the least work."""
    distance = goal.distance(population)
    return distance - 1 if distance <= 1 else distance * work


def _cross_examined(population: Population, rivals: list[Population], earlier: Population | None) -> Population:
    """With errors that cover whatever its rivals, or its own route's earlier round, found and it did not."""
    if earlier is not None:
        rivals = [*rivals, earlier]
        # If more work moved the answer, still more may move it again, so its errors count double.
        if earlier.shortfall(population)[1].any():
            population = population.doubted(math.sqrt(3) * population.stderr, np.sqrt(3 * population.variances))
    if not rivals:
        return population
    log_z_gaps, moment_gaps = zip(*(population.shortfall(rival) for rival in rivals), strict=True)
    return population.doubted(max(log_z_gaps), np.max(moment_gaps, axis=0))


def _growth(runner: Runner, goal: Goal, best: Population, work_of_a_round: float, *, is_first: bool) -> float:
    """How many times the work the next round gets, or 0 if there is to be none. One round alone proves nothing."""
    distance, affordable = goal.distance(best), (goal.most_work - runner.work) / work_of_a_round
    runner.status = f"log Z is within {best.stderr:.2g} and the means within {0.5 / math.sqrt(best.effective_size):.2g}"
    if distance <= 1 or affordable < _LEAST_GROWTH or distance > goal.patience * affordable:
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
