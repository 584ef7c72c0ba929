"""log Z: exact where that is affordable, and otherwise to a tolerance."""

import numpy as np

from bm_quantum.errors import InputError, warn_of_quality
from bm_quantum.inference.estimate import Estimate
from bm_quantum.inference.posterior import DEFAULT_TOLERANCE
from bm_quantum.limits import Seed, check_number, random_generator
from bm_quantum.model.machine import BoltzmannMachine, check_model
from bm_quantum.samplers import equilibrium
from bm_quantum.samplers.exact import MOST_EXACT_WORK, require_exact_method

__all__ = ["exact_moments", "log_partition"]

# An error bar is itself an estimate, so one that passes the tolerance by less than this is not worth a warning.
_SLACK = 1.25


def log_partition(
    model: BoltzmannMachine,
    *,
    seed: Seed = None,
    method: str = "auto",
    tolerance: float = DEFAULT_TOLERANCE,
    effort: float = 1.0,
) -> Estimate:
    """log Σ exp(−E(x)) over all states. docs/inference.md describes the methods.

    Args:
        model: The machine.
        seed: Fixes an estimate.
        method: "exact", "annealing", or "auto" for the first where the model's size or structure allows.
        tolerance: Runs get longer until they agree to this standard error, or the effort is spent.
        effort: The most work to spend on them; 1 is a minute or two on two cores.

    Returns:
        The value, with its standard error.

    Raises:
        InputError: If an option is not valid.
        LimitError: If `method` is "exact" and the model is too large for that.

    Warns:
        QualityWarning: If the effort is spent before the tolerance is met.
    """
    check_model(model)
    return estimate_log_partition(model, model.hints, random_generator(seed), method, tolerance, effort)


def exact_moments(model: BoltzmannMachine) -> tuple[float, np.ndarray]:
    """log Z, and in the order of `model.parameters` each ⟨x_i⟩ and each link's ⟨x_i x_j⟩."""
    check_model(model)
    log_z, moments = require_exact_method(model.network).log_partition_and_moments()
    return log_z - model.offset, moments


def check_method(method: str) -> None:
    if method not in ("auto", "exact", "annealing"):
        raise InputError(f'method must be "auto", "exact" or "annealing", not {method!r}.')


def estimate_log_partition(
    model: BoltzmannMachine,
    hints: np.ndarray | None,
    rng: np.random.Generator,
    method: str,
    tolerance: float,
    effort: float,
) -> Estimate:
    """As `log_partition`, with packed `hints` in place of the model's own."""
    check_method(method)
    tolerance = check_number("tolerance", tolerance, positive=True)
    effort = check_number("effort", effort, positive=True)
    if method == "exact":
        value = require_exact_method(model.network.without_idle_links(), only_log_z=True).log_partition()
        return Estimate(value - model.offset, 0.0, True)
    request = equilibrium.Request(hints, effort, most_exact_work=MOST_EXACT_WORK if method == "auto" else 0.0)
    value, stderr = equilibrium.log_partition(model.network, tolerance, rng, request)
    if stderr > _SLACK * tolerance:
        warn_of_quality(
            f"log Z has a standard error of {stderr:.2g}, where {tolerance:g} was asked for, and may be too low by "
            f"more. Give more effort, such as effort={10 * effort:g} (--effort {10 * effort:g}), or a wider tolerance."
        )
    return Estimate(value - model.offset, stderr, stderr == 0)
