"""The likelihood of data, with hidden units and gaps summed over."""

import math
from typing import Any

import numpy as np

from bm_quantum.data.coding import GAP, code_for
from bm_quantum.errors import InputError
from bm_quantum.inference import posterior
from bm_quantum.inference.estimate import Estimate
from bm_quantum.inference.partition import DEFAULT_TOLERANCE, estimate_log_partition
from bm_quantum.limits import Seed, random_generator
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.samplers.exact import exact_method

__all__ = ["log_likelihood"]

_ROWS_FOR_MEANS = 256


def log_likelihood(
    model: BoltzmannMachine,
    data: Any,
    *,
    seed: Seed = None,
    method: str = "auto",
    tolerance: float = DEFAULT_TOLERANCE,
    effort: float = 1.0,
    log_z: Estimate | None = None,
) -> Estimate:
    """The mean of log p(row), in nats, with each row's own in `.per_row`.

    A familiar row scores high and a novel one low. A row with gaps scores the chance of the values that
    it has. The options are those of `log_partition`, whose earlier result can be given as `log_z`.
    """
    rows, rng = code_for(model, data).rows, random_generator(seed)
    if log_z is None and method == "auto" and (exact := exact_method(model.network)):
        log_z = Estimate(exact.log_partition() - model.offset, 0.0, True)
    elif log_z is None:
        some = rows[:: len(rows) // _ROWS_FOR_MEANS + 1]
        means = posterior.chances(model, some, np.arange(len(model.labels)), rng).mean(axis=0)
        log_z = estimate_log_partition(model, rng, method, tolerance, effort, means)
    elif not isinstance(log_z, Estimate):
        raise InputError(f"log_z must be what log_partition returned, not {log_z!r}.")
    informative = rows.max(axis=1, initial=GAP) != GAP
    per_row, variances = np.zeros(len(rows)), np.zeros(len(rows))
    if informative.any():
        masses, variances = posterior.log_masses(model, rows if informative.all() else rows[informative], rng)
        per_row[informative] = masses - model.offset - log_z.value
    stderr = math.sqrt((informative.mean() * log_z.stderr) ** 2 + variances.sum() / len(rows) ** 2)
    return Estimate(float(per_row.mean()), stderr, log_z.exact and not variances.any(), per_row)
