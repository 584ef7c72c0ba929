"""The likelihood of data, with hidden units and gaps summed over."""

import math
from typing import Any

import numpy as np

from bm_quantum.data.coding import code_for
from bm_quantum.data.table import GAP
from bm_quantum.errors import InputError
from bm_quantum.inference import posterior
from bm_quantum.inference.estimate import Estimate
from bm_quantum.inference.partition import check_method, estimate_log_partition
from bm_quantum.inference.posterior import DEFAULT_TOLERANCE, Precision
from bm_quantum.inference.rough import hints_from_rows
from bm_quantum.kernels import bits
from bm_quantum.limits import Seed, random_generator
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.samplers.exact import exact_method

__all__ = ["log_likelihood"]

# Rows at even steps through the table, and as many of the likeliest, since a missed mode shows as rows that score high.
_ROWS_AS_HINTS = 256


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
    """The mean of log p(row), in nats. A familiar row scores high and a novel one low.

    Args:
        model: The machine.
        data: Rows of its visible units. A row with gaps scores the chance of the values that it has. A column
            "num_occurrences" holds counts, by which the mean is weighted.
        seed: Fixes an estimate.
        method: As in `log_partition`.
        tolerance: The largest standard error of log Z, and of each row's own sum, however many rows there are.
        effort: As in `log_partition`. A row that needs it gets a tenth as much.
        log_z: An earlier result of `log_partition`, to use in place of a new one.

    Returns:
        The mean with its standard error, and each row's own score in `.per_row`.

    Raises:
        InputError: If the data do not fit the model, or an option is not valid.

    Warns:
        QualityWarning: If the effort is spent before the tolerance is met.
    """
    coded, rng = code_for(model, data), random_generator(seed)
    rows = coded.rows
    shares = np.full(len(rows), 1 / len(rows)) if coded.counts is None else coded.counts / coded.counts.sum()
    check_method(method)
    precision = Precision(tolerance, effort)
    if not (log_z is None or isinstance(log_z, Estimate)):
        raise InputError(f"log_z must be what log_partition returned, not {log_z!r}.")
    if log_z is None and method == "exact":
        log_z = estimate_log_partition(model, None, rng, method, tolerance, effort)

    is_informative = rows.max(axis=1, initial=GAP) != GAP
    informative = rows if is_informative.all() else rows[is_informative]
    masses = posterior.log_masses(model, informative, precision, rng)
    precision.warn_of(masses.errors)
    if log_z is None:
        log_z = _log_partition_from_rows(model, informative, masses.values, method, precision, rng)

    per_row = np.zeros(len(rows))
    per_row[is_informative] = masses.values - model.offset - log_z.value
    stderr = math.hypot(shares @ is_informative * log_z.stderr, masses.stderr_of_sum(shares[is_informative]))
    return Estimate(
        float(np.average(per_row, weights=coded.counts)), stderr, log_z.exact and not masses.errors.any(), per_row
    )


def _log_partition_from_rows(
    model: BoltzmannMachine,
    rows: np.ndarray,
    log_masses: np.ndarray,
    method: str,
    precision: Precision,
    rng: np.random.Generator,
) -> Estimate:
    if method == "auto" and (exact := exact_method(model.network.without_idle_links(), only_log_z=True)):
        return Estimate(exact.log_partition() - model.offset, 0.0, True)
    hints = model.hints
    if len(rows):
        spread_out = np.arange(0, len(rows), math.ceil(len(rows) / _ROWS_AS_HINTS))
        likeliest = np.argsort(-log_masses)[:_ROWS_AS_HINTS]
        from_rows = hints_from_rows(model, rows[np.union1d(spread_out, likeliest)], rng)
        hints = from_rows if hints is None else np.concatenate([from_rows, bits.some_blocks(hints, 8)])
    return estimate_log_partition(model, hints, rng, method, precision.tolerance, precision.effort)
