"""Run one trial, in whichever process it lands."""

import functools
import time
import warnings
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from bm_quantum.errors import Error, QualityWarning
from bm_quantum.inference.accuracy import accuracy
from bm_quantum.inference.likelihood import log_likelihood
from bm_quantum.inference.posterior import DEFAULT_TOLERANCE
from bm_quantum.kernels.runtime import one_thread
from bm_quantum.learning.fitting import fit
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.research.audit import audit
from bm_quantum.research.contenders import TRAINING_SETTINGS
from bm_quantum.research.design import Trial
from bm_quantum.samplers.source import Source
from bm_quantum.sampling import sample

_DEVICE_FACTS = ("device_beta", "chain_break_fraction", "cooling_sweeps", "mended_reads", "copies", "solver")
# Only the mean over the rows is kept, in which their errors cancel.
_TOLERANCE_OF_SAMPLED_ROWS = 0.1


def run_trial(trial: Trial, budget: float = 0.0, folder: Path | None = None) -> dict[str, Any]:
    """The trial's row of results. A failure is a result too. A training trial's has the `model` itself.

    Every trial runs on one thread, so that wall times compare however trials are spread.
    """
    try:
        with one_thread():
            _warm_up()
            source = trial.contender.source(trial.settings, trial.seed, budget)
            try:
                if trial.is_metered:
                    source.sampler.layout(trial.problem.model.to_bqm())
                figures = (_audit if trial.problem.train is None else _train)(trial, source, folder)
            finally:
                if trial.is_metered:
                    source.sampler.close()
                if trial.contender.is_twin:
                    source.sampler.qpu.close()  # a twin leaves that to its annealer, and here it has none
    except Exception as error:
        return failure(trial, str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}")
    return trial.description | {"status": "done"} | figures


def failure(trial: Trial, reason: str) -> dict[str, Any]:
    return trial.description | {"status": "failed", "error": reason}


def _audit(trial: Trial, source: Source, folder: Path | None) -> dict[str, Any]:
    model, (sampling, auditing) = trial.problem.model, np.random.default_rng([trial.seed, 1]).spawn(2)
    if trial.is_metered:
        # A bridge makes any device's reads right, and would leave the experiment nothing to measure.
        source = replace(source, options={"bridge": False} | source.options)
    with source.meter.recording(folder) if source.meter and folder else nullcontext():
        began = time.perf_counter()
        sampleset = sample(model, source, num_reads=trial.settings["reads"], seed=sampling)
        seconds = time.perf_counter() - began
    figures = asdict(audit(model, sampleset, seed=auditing))
    facts = _device_facts(trial, source, sampleset.info)
    if "replaced" in sampleset.info:
        facts["replaced"] = sampleset.info["replaced"]
    return {"wall_seconds": seconds, **{name: figures[name] for name in figures if name != "num_reads"}, **facts}


def _train(trial: Trial, source: Source, folder: Path | None) -> dict[str, Any]:
    problem, began = trial.problem, time.perf_counter()
    settings = {own: trial.settings[name] for name, own in TRAINING_SETTINGS.items() if name in trial.settings}
    result = fit(
        problem.model,
        problem.train,
        source,
        validation=problem.validation,
        seed=trial.seed,
        folder=folder,
        resume=bool(folder),
        **settings,
    )
    seconds = time.perf_counter() - began
    scored = problem.train if problem.test is None else problem.test
    figures: dict[str, Any] = {"wall_seconds": seconds, "scored_on": "train" if problem.test is None else "test"}
    with warnings.catch_warnings(record=True, action="always", category=QualityWarning) as doubts:
        figures |= _scores(result.model, scored, trial.seed)
    assert doubts is not None
    complaints = [*result.info["warnings"], *(str(doubt.message) for doubt in doubts)]
    figures |= {"steps_taken": result.info["steps"], "warning": " ".join(complaints), "model": result.model}
    if trial.is_metered:
        figures["batches"] = result.info["submissions"]
    return figures | _device_facts(trial, source, result.history[-1])


def _scores(model: BoltzmannMachine, rows: Any, seed: int) -> dict[str, float]:
    tolerance = _TOLERANCE_OF_SAMPLED_ROWS if model.graph.hidden_units_are_linked else DEFAULT_TOLERANCE
    estimates = {"accuracy": accuracy(model, rows, seed=seed)} if model.targets else {}
    estimates["log_likelihood"] = log_likelihood(model, rows, seed=seed, tolerance=tolerance)
    values = {name: estimate.value for name, estimate in estimates.items()}
    return values | {f"{name}_stderr": estimate.stderr for name, estimate in estimates.items()}


def _device_facts(trial: Trial, source: Source, info: dict[str, Any]) -> dict[str, Any]:
    if not trial.is_metered or trial.contender.is_twin:
        return {}
    is_simulated = bool(source.sampler.device.properties.get("simulated"))
    return {name: info[name] for name in _DEVICE_FACTS if name in info} | {"simulated": is_simulated}


@functools.cache
def _warm_up() -> None:
    """Load the kernels and Ocean's samplers, which would otherwise count as the first trial's time."""
    model = fit(BoltzmannMachine.restricted(2, 1), [[0, 1]], "neal", steps=2, seed=0, carry=True).model
    for name in ("gibbs", "neal"):
        sample(model, name, num_reads=1, seed=0)
