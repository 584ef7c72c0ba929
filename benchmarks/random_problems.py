"""Default training on problems drawn at random, beside independent units and a mixture of Bernoullis."""

import functools
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from loky import get_reusable_executor

import bm_quantum as bmq
from benchmarks import problems
from benchmarks.timing import Row
from bm_quantum.inference.rough import rough_draws
from bm_quantum.kernels import bits
from bm_quantum.samplers.annealing import pooled
from bm_quantum.samplers.bridge import bridge

_PROBLEMS = 40
# Change this to draw other problems. Those in the docs played no part in choosing the defaults.
_SEED = 2027


def random_problems(_: Path) -> Iterator[Row]:
    """Problems run side by side, each on one thread."""
    one_thread = {"NUMBA_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    workers = get_reusable_executor(os.cpu_count(), env=one_thread)
    yield from workers.map(functools.partial(solve, seed=_SEED), range(_PROBLEMS))


def solve(number: int, seed: int) -> Row:
    problem = problems.draw_problem(number, seed)
    sampler = problem.sampler
    if sampler != "gibbs":
        sampler = bmq.Annealer(bmq.SimulatedQPU(size=6, seed=number), refine_sweeps=0 if sampler == "raw reads" else 16)
    with warnings.catch_warnings(action="ignore", category=bmq.QualityWarning):
        result = bmq.fit(problem.shape, problem.train, sampler, row_weights=problem.weights, seed=number)

    ours = _test_log_likelihood(result, problem)
    independent, mixture = problems.independent_log_likelihood(problem), problems.mixture_log_likelihood(problem)
    hidden = f", {len(problem.shape.hidden)} hidden" if problem.shape.hidden else ""
    return {
        "Data": f"{problem.kind}, {len(problem.train):,} × {problem.train.shape[1]}",
        "Machine": f"{problem.structure}{hidden}",
        "Sampler": problem.sampler,
        "Test NLL": f"{-ours:.3f}",
        "Independent units": f"{-independent:.3f}",
        "Mixture": f"{-mixture:.3f}",
        "Warning": _gist(result.info),
    }


def _test_log_likelihood(result: bmq.FitResult, problem: problems.Problem) -> float:
    """A mode that an estimate of log Z misses would flatter the model, so the higher of two estimates is used."""
    model = result.model
    if not model.network.weights.any():
        model = bmq.BoltzmannMachine(model.biases, {}, labels=model.labels, hidden=model.hidden)  # exact without links
    log_z = bmq.log_partition(model, seed=0, effort=0.03)
    if not log_z.exact:
        rng = np.random.default_rng(0)
        hints = bits.pack(rough_draws(model, problem.test[:512].astype(np.int8), rng))
        bridged = pooled(bridge(model.network, hints, 16, rng, components=64, stride=0.05, most_steps=500), rng)
        log_z = max(log_z, bmq.Estimate(float(bridged.log_ratios[0]), bridged.stderr, False), key=float)
    return bmq.log_likelihood(model, problem.test, seed=0, log_z=log_z).value


def _gist(info: dict) -> str:
    if info["returned"] != "trained":
        return "no weights"
    return ", ".join(warning.split(":")[0].split(",")[0].removeprefix("Training ") for warning in info["warnings"])
