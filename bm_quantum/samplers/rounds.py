"""Rounds of independent runs, with more work each time and most of it for the best route, until they are precise."""

import math
from typing import NamedTuple

import numpy as np

from bm_quantum.samplers.modes import Modes
from bm_quantum.samplers.moves import find_moves
from bm_quantum.samplers.population import Population
from bm_quantum.samplers.routes import (
    FromCoinFlips,
    FromHints,
    FromKnownModes,
    FromOwnMeans,
    Goal,
    Route,
    spread_over_islands,
)
from bm_quantum.samplers.runner import Runner

# Each round has between these multiples of the work of the last. The routes that are behind share a part as much.
_LEAST_GROWTH, _MOST_GROWTH, _SHARE_OF_THE_LOSERS = 1.5, 16.0, 0.25
# Before a round grows by more than this, it is worth making sure that the right route gets it.
_GREAT_GROWTH = 4.0
_MOVES_FOR_A_UNIT = 0.25
# Errors are themselves noisy, so a round aims this much beyond the goal.
_MARGIN = 1.5
# After some seconds, a population of half the size that was wanted is not worth another round.
_LONG_WORK, _SHORTFALL_AFTER_LONG_WORK = 3e9, 2.0


class Result(NamedTuple):
    """The population with the smallest errors, and the name of its route."""

    population: Population
    start: str


def run_easy_rounds(runner: Runner, modes: Modes, goal: Goal) -> Result:
    """For a network whose chains mix, and show these `modes`."""
    route = FromKnownModes(runner, goal, modes)
    while True:
        route.run()
        population = route.cross_examined([])
        growth = _growth(runner, goal, population, route.work, is_first=route.earlier is None)
        if not growth:
            return Result(population, route.name)
        route.grow(growth)


def run_rounds(runner: Runner, scouts: np.ndarray, goal: Goal) -> Result:
    """For any network. `scouts` are packed hints."""
    annealing = FromCoinFlips(runner, goal)
    routes: list[Route] = [annealing, FromHints(runner, goal, scouts, annealing)]
    due, has_own_means = routes, False
    while True:
        for route in due:
            route.run()
        best, leader = _leader_of(routes, goal)
        work_of_a_round = leader.work * (1 + _SHARE_OF_THE_LOSERS)
        growth = _growth(runner, goal, best, work_of_a_round, is_first=leader.earlier is None)
        if not growth:
            return Result(best, leader.name)

        runner.moves = find_moves(runner.network, spread_over_islands(best, runner.rng)[0], runner.rng)
        if _is_constrained(runner) and not has_own_means and _is_far_off(goal, best, work_of_a_round):
            due, has_own_means = [FromOwnMeans(runner, goal, annealing)], True
            routes = routes + due
        else:
            due = _grow_for_next_round(routes, leader, growth)


def _leader_of(routes: list[Route], goal: Goal) -> tuple[Population, Route]:
    """One that has reached the goal comes first. Otherwise, the one that would get there with the least work."""
    contenders = []
    for route in routes:
        population = route.cross_examined([run for rival in routes if rival is not route for run in rival.runs])
        distance = goal.distance(population)
        contenders.append((distance - 1 if distance <= 1 else distance * route.work, population, route))
    return min(contenders, key=lambda contender: contender[0])[1:]


def _is_constrained(runner: Runner) -> bool:
    """Whether moves are the rule. Elsewhere a run's own means would draw it ever deeper into one of several modes."""
    return runner.moves is not None and len(runner.moves.shares) >= _MOVES_FOR_A_UNIT * runner.network.num_units


def _is_far_off(goal: Goal, best: Population, work_of_a_round: float) -> bool:
    return goal.distance(best) > _GREAT_GROWTH and goal.distance(best) * work_of_a_round > _LONG_WORK


def _grow_for_next_round(routes: list[Route], leader: Route, growth: float) -> list[Route]:
    """Return the routes that are to run. One that sits a round out still counts as a rival."""
    losers = [route for route in routes if route is not leader]
    too_small_to_judge = [route for route in losers if route.earlier is None and 2 * route.work < leader.work]
    if too_small_to_judge and growth > _GREAT_GROWTH:
        factors = {route: leader.work / route.work for route in too_small_to_judge}
    else:
        work_of_a_loser = _SHARE_OF_THE_LOSERS * growth * leader.work / len(losers)
        factors = {route: work_of_a_loser / route.work for route in losers if route.work <= work_of_a_loser}
        factors[leader] = growth
    for route, factor in factors.items():
        route.grow(factor)
    return [route for route in routes if route in factors]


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
