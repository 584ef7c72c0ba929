"""Checkpoints of earlier format versions. One of version 2 or 3 goes on with all of its state.

A run of version 1, which release 0.1.0 wrote, goes on with its parameters, best model, optimiser, penalty, step,
history and count of submissions. Its chains begin afresh, so it does not end in the model that 0.1.0 would have given.
"""

from typing import Any, NamedTuple

import numpy as np

from bm_quantum.learning.plan import Plan, State
from bm_quantum.learning.review import judge
from bm_quantum.learning.scoring import Score
from bm_quantum.learning.submissions import Submissions

_RECORDS_OF_VERSION_1 = 50
_SETTINGS_ADDED_SINCE = {"reach": None, "sweeps": None, "submissions": None, "search": False}


class Outline(NamedTuple):
    """What version 1 kept of a run's plan. Either part is None if the file does not tell."""

    steps: int | None
    submissions: Submissions | None


def run_from_version_1(header: dict[str, Any]) -> dict[str, Any]:
    identity, schedule, history = header["run"]["identity"], header["run"]["schedule"], header["state"]["history"]
    # The planned length was not stored, but the records divided it evenly.
    steps = identity["steps"] or (_RECORDS_OF_VERSION_1 * int(history[0]["step"]) if history else None)
    submissions = Submissions(int(schedule["submissions"]), int(schedule["num_reads"])) if schedule else None
    return {"identity": _SETTINGS_ADDED_SINCE | identity, "outline": Outline(steps, submissions)}


def state_from_version_1(header: dict[str, Any], arrays: dict[str, np.ndarray], plan: Plan) -> dict[str, Any]:
    """What carries over, under its present names."""
    old = header["state"]
    values = {f"loop.{name}": old[name] for name in ("step", "stop_reason", "history")}
    values["loop.notes"] = {
        name: value for name, value in old["notes"].items() if name not in ("rungs", "chain_memory")
    }
    values["loop.rng"] = header["rng"]
    values["loop.parameters"] = arrays["parameters"]
    values |= {f"optimiser.{name}": arrays[name] for name in ("momentum", "variance", "centres")}
    values["optimiser.updates"] = old["updates"]
    values["penalty.l2"] = max(old["l2"], plan.recipe.l2)
    was_searching = old["best_score"] is None and "kept_parameters" in arrays
    values["rollback.best.parameters"] = arrays["kept_parameters" if was_searching else "best_parameters"]
    values["rollback.best.step"] = old["step"] if was_searching else old["best_step"]
    values["free.supply.step"] = values["free.supply.next_submission"] = old["step"]
    values["free.supply.submissions"] = old["submissions"]
    return values


def rescored(plan: Plan, state: State) -> State:
    """Version 1 had no score for a large machine, and chose other rows to score."""
    best = state.rollback.best
    best = judge(plan, state, plan.scorer, best.step, best.parameters)
    latest = judge(plan, state, plan.scorer, state.loop.step, state.loop.parameters)
    state.rollback = plan.rollback.update(plan.rollback.init(best), latest, state.penalty.l2)
    return state


def recipe_from_version_2(recipe: dict[str, Any]) -> dict[str, Any]:
    """It had no targets."""
    return recipe | {"generative": 1.0}


def state_from_version_2(values: dict[str, Any]) -> dict[str, Any]:
    """Its scores were all likelihoods, and did not keep their figures for the history."""
    figures = {}
    for name in ("rollback.best.score", "rollback.latest.score"):
        parts = (values[f"{name}.{part}"] for part in ("training", "held_out", "stderr", "row_stderr"))
        figures[f"{name}.figures"] = Score.of_likelihood(*parts).figures
    return values | figures


def state_from_version_3(values: dict[str, Any]) -> dict[str, Any]:
    """It never had batches on their way."""
    return values | {"free.ordered": []}
