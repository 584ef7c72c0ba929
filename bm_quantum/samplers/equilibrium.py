"""Draws and log Z by default, for every caller: the cheapest way that can be trusted, and its precision.

In order: an exact method; plain chains, if scouts forget their starts; each independent part by itself; chains with
moves that cross constraints, if they then forget; and rounds of bridges that must agree.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bm_quantum.kernels import bits
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.network import Network
from bm_quantum.progress import Progress
from bm_quantum.samplers.exact import ExactMethod, exact_method
from bm_quantum.samplers.modes import Hints, find_modes, one_mode
from bm_quantum.samplers.moves import advance
from bm_quantum.samplers.parts import Part, independent_parts, side_by_side
from bm_quantum.samplers.precision import precision_of
from bm_quantum.samplers.rounds import Result, run_easy_rounds, run_rounds
from bm_quantum.samplers.routes import Goal
from bm_quantum.samplers.runner import Runner, sweep_time
from bm_quantum.samplers.samplesets import Draws
from bm_quantum.samplers.survey import Survey, deeper_survey, survey

# At an effort of 1, which is a minute or two on two cores.
MOST_WORK = 1e11
# Exact draws come before scouts if they take no longer.
_WORK_OF_QUICK_EXACT_DRAWS = 5e7
# Slower chains may be crossing between modes, and a bridge from their overall means then has long-tailed weights.
LONGEST_LAG_OF_ONE_MODE = 16
# However few reads are wanted, their distribution is only as right as the population that they are picked from.
_SMALLEST_EFFECTIVE_SIZE = 1000
# About what a draw takes, when the number of them is planned.
_SWEEPS_OF_A_DRAW = 200


class Request(NamedTuple):
    """What a caller brings and allows.

    Attributes:
        hints: Packed states that may lie in the network's modes.
        effort: The most work to spend, as a multiple of `MOST_WORK`.
        most_exact_work: An exact method is used if it takes no more. By default, a few seconds.
        patience: As in `Goal`.
    """

    hints: np.ndarray | None = None
    effort: float = 1.0
    most_exact_work: float = 2e9
    patience: float = math.inf

    def for_part(self, part: Part, share: float) -> Request:
        hints = None if self.hints is None else self.hints.take(part.units, axis=1)
        return self._replace(hints=hints, effort=self.effort * share)


class LogPartition(NamedTuple):
    value: float
    stderr: float


def draw(network: Network, num_reads: int, rng: np.random.Generator, request: Request) -> Draws:
    """Draws at β = 1. Their `info` has the `start` that they came by, and their precision. Nothing is warned of."""
    network = network.without_idle_links()
    if method := exact_method(network, min(request.most_exact_work, _WORK_OF_QUICK_EXACT_DRAWS)):
        return _draw_exactly(method, num_reads, rng)
    return draw_after(survey(network, request.hints, rng, num_reads), network, num_reads, rng, request)


def draw_after(found: Survey, network: Network, num_reads: int, rng: np.random.Generator, request: Request) -> Draws:
    """As `draw`, once the survey is made."""
    if found.lag:
        return _draw_from_chains(network, found, num_reads, rng)
    if method := exact_method(network, request.most_exact_work):
        return _draw_exactly(method, num_reads, rng)
    parts = independent_parts(network)
    if len(parts) > 1:
        return _draw_by_parts(parts, num_reads, rng, request)
    found = deeper_survey(network, found, rng, tests_moves=True)
    if found.lag:
        return _draw_from_chains(network, found, num_reads, rng)

    effective_size = max(num_reads, _SMALLEST_EFFECTIVE_SIZE)
    goal = Goal(MOST_WORK * request.effort, effective_size=effective_size, patience=request.patience)
    runner = Runner(network, rng, Progress("Sampling"), found.moves)
    population, start = run_rounds(runner, found.states, goal)
    states = runner.loosened(population.pick(num_reads, rng))
    facts = {"start": start, "num_sweeps": population.num_sweeps}
    return _described(states, num_reads, population.worth_of(num_reads), **facts, families=population.effective_size)


def log_partition(
    network: Network, tolerance: float, rng: np.random.Generator, request: Request, found: Survey | None = None
) -> LogPartition:
    """With a standard error of at most `tolerance`, unless the effort runs out; 0 if it is exact.

    A caller that has made a survey gives it as `found`.
    """
    network = network.without_idle_links()
    if method := exact_method(network, request.most_exact_work, only_log_z=True):
        return LogPartition(method.log_partition(), 0.0)
    found = found or survey(network, request.hints, rng)
    parts = [] if found.lag else independent_parts(network)
    if len(parts) > 1:
        shares = _shares_of(parts)
        estimates = [
            log_partition(part.network, tolerance * math.sqrt(share), rng, request.for_part(part, share))
            for part, share in zip(parts, shares, strict=True)
        ]
        values, stderrs = zip(*estimates, strict=True)
        return LogPartition(math.fsum(values), math.hypot(*stderrs))
    goal = Goal(MOST_WORK * request.effort, stderr=tolerance)
    population = _populate(network, found, goal, rng).population
    return LogPartition(population.log_z, population.stderr)


def means(network: Network, stderr: float, rng: np.random.Generator, request: Request) -> tuple[np.ndarray, float]:
    """Each unit's chance of being on, and their largest standard error, which is as in `log_partition`."""
    network = network.without_idle_links()
    if method := exact_method(network, request.most_exact_work):
        return method.log_partition_and_moments()[1][: network.num_units], 0.0
    # Half of the variance is left for the population that the draws come from.
    affordable = MOST_WORK * request.effort / (_SWEEPS_OF_A_DRAW * sweep_time(network)) * LANES
    num_reads = math.ceil(min(0.5 / stderr**2, max(affordable, _SMALLEST_EFFECTIVE_SIZE)))
    drawn = draw(network, num_reads, rng, request)
    return bits.means(drawn.states, num_reads), drawn.info["moment_error"]


def _populate(network: Network, found: Survey, goal: Goal, rng: np.random.Generator) -> Result:
    """A weighted population that meets the goal, or else the best that its work allows."""
    if not found.lag:
        found = deeper_survey(network, found, rng, tests_moves=False)
    runner = Runner(network, rng, Progress("Estimating log Z"), found.moves)
    if not found.lag:
        return run_rounds(runner, found.states, goal)
    if found.lag <= LONGEST_LAG_OF_ONE_MODE:
        return run_easy_rounds(runner, one_mode(bits.means(found.states)), goal)
    shares = np.full(len(found.states) * LANES, 1 / (len(found.states) * LANES))
    return run_easy_rounds(runner, find_modes(network, Hints.of(network, found.states, shares)), goal)


def _draw_from_chains(network: Network, found: Survey, num_reads: int, rng: np.random.Generator) -> Draws:
    states, progress = found.states[np.arange(bits.count_blocks(num_reads)) % len(found.states)], Progress("Sampling")
    for done in range(found.lag, found.sweeps_to_a_read + 1, found.lag):
        advance(network, found.moves, states, rng, found.lag)
        progress.report(f"{done} of {found.sweeps_to_a_read} sweeps")
    start = "moves" if found.moves else "mixed"
    return _described(states, num_reads, num_reads, start=start, num_sweeps=found.sweeps_to_a_read)


def _draw_exactly(method: ExactMethod, num_reads: int, rng: np.random.Generator) -> Draws:
    return _described(method.draw(bits.count_blocks(num_reads), rng), num_reads, num_reads, start="exact", num_sweeps=0)


def _draw_by_parts(parts: list[Part], num_reads: int, rng: np.random.Generator, request: Request) -> Draws:
    """The whole is as precise as its least precise part, whose story it tells."""
    shares = _shares_of(parts)
    drawn = [
        draw(part.network, num_reads, rng, request.for_part(part, share))
        for part, share in zip(parts, shares, strict=True)
    ]
    states = side_by_side(parts, [own.states for own in drawn])
    worst = min((own.info for own in drawn), key=lambda info: (info.get("families", math.inf), -info["num_sweeps"]))
    return Draws(states, num_reads, worst | precision_of(states, num_reads, worst["effective_reads"]))


def _shares_of(parts: list[Part]) -> np.ndarray:
    sizes = np.array([len(part.units) for part in parts])
    return sizes / sizes.sum()


def _described(states: np.ndarray, num_reads: int, effective_reads: float, **facts: Any) -> Draws:
    return Draws(states, num_reads, facts | precision_of(states, num_reads, effective_reads))
