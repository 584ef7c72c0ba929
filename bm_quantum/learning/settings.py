"""The options of training, and the defaults that follow from the size of the problem."""

import math
from dataclasses import dataclass, fields, replace

import numpy as np

from bm_quantum.limits import MAX_READS, check_count, check_number
from bm_quantum.model.graph import Graph

# Work is counted as in `kernels.runtime`. Up to this size, a default run takes under a minute on two cores.
_WORK_OF_A_RUN, _PARAMETERS_OF_A_USUAL_RUN = 2e10, 20_000
_ROWS_OF_A_USUAL_RUN = 50_000
WORK_AROUND_A_STEP = 3e5
_STEPS_PER_VISIBLE_STATE = 200
_USUAL_STEPS = (2000, 25_000)
_FEWEST_STEPS, _MOST_STEPS = 1000, 40_000


@dataclass(frozen=True)
class Settings:
    """The user's choices, as `fit` documents them. None leaves the choice to the package."""

    steps: int | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    num_chains: int | None = None
    cd: int | None = None
    l1: float = 0.0
    l2: float | None = None

    def checked(self) -> "Settings":
        values = {}
        for name in (field.name for field in fields(self) if getattr(self, field.name) is not None):
            if name in ("learning_rate", "l1", "l2"):
                values[name] = check_number(name, getattr(self, name), positive=name == "learning_rate")
            else:
                values[name] = check_count(name, getattr(self, name), most=MAX_READS)
        return replace(self, **values)  # type: ignore[arg-type]


def default_steps(graph: Graph, num_rows: int, step_work: float) -> int:
    """More for more parameters, and more again with hidden units, whose likelihood is not concave."""
    parameters = graph.topology.num_units + graph.topology.num_links
    wanted = min(_MOST_STEPS, max(12 * parameters, min(num_rows, 40 * parameters)) if graph.hidden else 2 * parameters)
    wanted = min(wanted, _STEPS_PER_VISIBLE_STATE * 2 ** min(len(graph.visible), 16))
    work = _WORK_OF_A_RUN * math.sqrt(
        max(1.0, parameters / _PARAMETERS_OF_A_USUAL_RUN, min(num_rows / _ROWS_OF_A_USUAL_RUN, 9))
    )
    return int(max(_FEWEST_STEPS, round(min(wanted, work / (step_work + WORK_AROUND_A_STEP)), -2)))


def default_learning_rate(graph: Graph, steps: int | None = None) -> float:
    """Adam moves every weight by about the rate, so a unit with more links needs a smaller one.

    If the user has set `steps`, a short run must go further with each, and a long one can afford less noise.
    """
    haste = min(3.0, math.sqrt(np.clip(steps, *_USUAL_STEPS) / steps)) if steps else 1.0
    degrees = np.diff(graph.topology.adjacency.starts).astype(np.float64)
    typical_degree = (degrees**2).sum() / max(1.0, degrees.sum())
    return haste * (0.2 if graph.hidden else 0.12) / math.sqrt(max(9.0, typical_degree))


def rate_schedule(progress: float) -> float:
    """The share of the rate to use: all of it at first, then falling to nearly none as noise must settle."""
    return min(1.0, 0.002 + ((1 - progress) / 0.7) ** 2)
