"""log Z: exact where that is quick, otherwise by population annealing."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from bm_quantum.errors import InputError
from bm_quantum.inference.estimate import Estimate
from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.network import Network
from bm_quantum.limits import Seed, check_number, random_generator
from bm_quantum.model.machine import BoltzmannMachine, check_model
from bm_quantum.samplers.annealing import Annealed, anneal
from bm_quantum.samplers.exact import exact_method, require_exact_method
from bm_quantum.samplers.mixture import independent_biases

__all__ = ["exact_moments", "log_partition"]

DEFAULT_TOLERANCE = 0.02
_POPULATIONS = 16
_SWEEPS_PER_TEMPERATURE = 2
_WORK_OF_A_SWEEP = 1e6
_MOST_WORK = 6e10
_MOST_STEPS = 50_000


def log_partition(
    model: BoltzmannMachine,
    *,
    seed: Seed = None,
    method: str = "auto",
    tolerance: float = DEFAULT_TOLERANCE,
    effort: float = 1.0,
) -> Estimate:
    """log Σ exp(−E(x)) over all states.

    Args:
        method: "exact", "annealing", or "auto" for the first where the model's size or treewidth allows.
        tolerance: Annealing slows down until its standard error is below this, or its effort is spent.
        effort: The most work to spend on annealing; 1 is about a minute on two cores.
    """
    check_model(model)
    return estimate_log_partition(model, random_generator(seed), method, tolerance, effort)


def exact_moments(model: BoltzmannMachine) -> tuple[float, np.ndarray]:
    """log Z, and in the order of `model.parameters` each ⟨x_i⟩ and each link's ⟨x_i x_j⟩."""
    check_model(model)
    log_z, moments = require_exact_method(model.network).log_partition_and_moments()
    return log_z - model.offset, moments


def estimate_log_partition(
    model: BoltzmannMachine,
    rng: np.random.Generator,
    method: str,
    tolerance: float,
    effort: float,
    means: np.ndarray | None = None,
) -> Estimate:
    """`means` are the units' likely means, if known, from which annealing has a shorter way to go."""
    if method not in ("auto", "exact", "annealing"):
        raise InputError(f'method must be "auto", "exact" or "annealing", not {method!r}.')
    tolerance = check_number("tolerance", tolerance, positive=True)
    effort = check_number("effort", effort, positive=True)
    find_exact = require_exact_method if method == "exact" else exact_method
    if method != "annealing" and (exact := find_exact(model.network)):
        return Estimate(exact.log_partition() - model.offset, 0.0, True)
    value, stderr = _anneal_until_precise(model.network, rng, tolerance, effort, means)
    return Estimate(value - model.offset, stderr, False)


def _anneal_until_precise(
    network: Network, rng: np.random.Generator, tolerance: float, effort: float, means: np.ndarray | None
) -> tuple[float, float]:
    blocks = _POPULATIONS * int(np.clip(_WORK_OF_A_SWEEP / _POPULATIONS / network.topology.sweep_work, 1, 16))
    step_work = blocks * network.topology.sweep_work * (_SWEEPS_PER_TEMPERATURE + 1)
    steps_left = effort * min(_MOST_STEPS, _MOST_WORK / step_work)
    stride = max(1.0, math.sqrt(network.num_units) / 50)

    # A run that misses a mode falls short, so of two starting points the one with the higher answer is better.
    flat = np.zeros(network.num_units)
    pilot = _run(network, rng, flat, blocks, stride)
    fitted = independent_biases(bits.unpack(pilot.states).mean(axis=0) if means is None else means)
    pilots = [(flat, pilot), (fitted, _run(network, rng, fitted, blocks, stride))]
    base, run = max(pilots, key=lambda pair: float(np.mean(pair[1].log_ratios)))
    if _combine(pilot)[0] + 2 * _combine(pilot)[1] >= _combine(run)[0] and means is None:
        base, run = flat, pilot  # means from a pilot may hide a mode that it missed

    value, stderr = _combine(run)
    while True:
        slowdown = max(1.5, min(4.0 if stderr < 4 * tolerance else 8.0, steps_left / run.steps))
        stride /= slowdown
        run, (earlier, earlier_stderr) = _run(network, rng, base, blocks, stride), (value, stderr)
        value, stderr = _combine(run)
        steps_left -= run.steps
        # If slowing down moved the answer by more than chance, slowing further may move it as much again.
        drift = max(0.0, abs(value - earlier) - 2 * math.hypot(stderr, earlier_stderr))
        if math.hypot(stderr, drift) <= tolerance or steps_left < 1.5 * run.steps:
            return value, math.hypot(stderr, drift)


def _run(network: Network, rng: np.random.Generator, base: np.ndarray, blocks: int, stride: float) -> Annealed:
    """Anneal from independent units, and return each population's own log Z as its ratio."""

    def move(states: np.ndarray, beta: float) -> None:
        gibbs.sweep(network, states, rng, _SWEEPS_PER_TEMPERATURE, beta=beta, base=base)

    states = np.zeros((blocks, network.num_units), np.uint64)
    gibbs.sweep(network, states, rng, beta=0.0, base=base)
    run = anneal(network, states, rng, move, stride=stride, base=base, populations=_POPULATIONS)
    return replace(run, log_ratios=run.log_ratios + np.logaddexp(0, base).sum())


def _combine(run: Annealed) -> tuple[float, float]:
    """The log of the populations' mean Z, with an error that allows for their skew and their small number."""
    count, spread = len(run.log_ratios), float(np.std(run.log_ratios, ddof=1))
    stderr = spread * math.sqrt((1 + spread**2 / 2) / (count - 3))
    return float(logsumexp(run.log_ratios) - math.log(count)), max(min(stderr, 2 * spread), 1e-9)
