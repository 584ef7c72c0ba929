"""Are default samples and log Z right, and honest, on models that were drawn to be hard?"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from dwave.samplers import SimulatedAnnealingSampler

import bm_quantum as bmq
from benchmarks.hard_models import FAMILIES, Case
from benchmarks.thrml_chains import ThrmlChains, colour_classes
from benchmarks.timing import Row, duration, timed

# This seed played no part in building the methods.
_SEED = 20270105
_MODELS_OF_A_FAMILY, _SMALLEST, _LARGEST = 10, 40, 2000
_PEERS_READS, _LEAST_SECONDS, _MOST_SECONDS = 200, 1.0, 5.0
# thrml compiles each block by itself, which takes minutes for a large dense model.
_MOST_BLOCKS, _MOST_LINKS = 64, 50_000


class Answer(NamedTuple):
    """The error of log Z or the largest of a mean, beside the standard error that was claimed."""

    error: float
    stderr: float
    warned: bool
    seconds: float

    @property
    def score(self) -> float:
        return abs(self.error) / self.stderr


class Outcome(NamedTuple):
    """`neal` and `thrml` are their largest errors of a mean; NaN if they were not run."""

    size: int
    means: Answer
    log_z: Answer
    is_log_z_exact: bool
    neal: float = np.nan
    thrml: float = np.nan


def hard_models(_: Path) -> Iterator[Row]:
    everything: list[Outcome] = []
    for family in FAMILIES:
        outcomes = []
        for case, shortcuts in random_cases(family, _SEED):
            ours = our_outcome(case, shortcuts)
            seconds = float(np.clip(ours.means.seconds, _LEAST_SECONDS, _MOST_SECONDS))
            outcomes.append(ours._replace(neal=_neal(case, seconds), thrml=_thrml(case, seconds)))
            print(family, case.description, outcomes[-1], file=sys.stderr)
        everything += outcomes
        yield _summary(family, outcomes)
    yield _summary("**All**", everything)


def random_cases(family: str, seed: int) -> Iterator[tuple[Case, bool]]:
    """Sizes are spread evenly on a log scale. Every other model may use exact methods."""
    rng = np.random.default_rng([seed, list(FAMILIES).index(family)])
    places = (np.arange(_MODELS_OF_A_FAMILY) + rng.random(_MODELS_OF_A_FAMILY)) / _MODELS_OF_A_FAMILY
    first = rng.integers(2)
    for number, place in enumerate(places):
        size = round(_SMALLEST * (_LARGEST / _SMALLEST) ** place)
        yield FAMILIES[family](rng, size), bool((first + number) % 2)


def our_outcome(case: Case, shortcuts: bool) -> Outcome:
    options: dict[str, Any] = {} if shortcuts else {"start": "annealed"}
    samples, *facts = _watched(bmq.sample, case.model, seed=0, **options)
    means = Answer(_largest_error(case, samples.record.sample), samples.info["moment_error"], *facts)
    log_z, *facts = _watched(bmq.log_partition, case.model, seed=0, method="auto" if shortcuts else "annealing")
    # An exact answer must agree with the reference to within rounding.
    stderr = 1e-6 + 1e-12 * abs(case.log_z) if log_z.exact else log_z.stderr
    return Outcome(len(case.means), means, Answer(log_z.value - case.log_z, stderr, *facts), log_z.exact)


def mode_weights(_: Path) -> Iterator[Row]:
    devices: dict[str, dict[str, Any]] = {
        "Fitted": {},
        "Fitted, control error 0.05": {"control_error": 0.05},
        "Path-integral": {"mode": "path-integral"},
    }
    for number, (name, flaws) in enumerate(devices.items()):
        for family in ("Curie–Weiss", "Hopfield", "Grid"):
            case = FAMILIES[family](np.random.default_rng([_SEED, number]), 40)
            annealer = bmq.Annealer(bmq.SimulatedQPU(size=4, seed=number, **flaws))
            swept = bmq.sample(case.model, annealer, seed=0, bridge=False)
            samples = bmq.sample(case.model, annealer, seed=0)
            control = bmq.sample(case.model, annealer.twin(), seed=0)
            info = samples.info
            needs = [info[f"sweeps_from_{start}"] for start in ("reads", "coin_flips")]
            reads, coin_flips = (f"over {info['most_sweeps']}" if need is None else f"{need}" for need in needs)
            yield {
                "Device": name,
                "Model": family,
                "Largest error, after 16 sweeps": f"{_largest_error(case, swept.record.sample):.3f}",
                "By default": f"{_largest_error(case, samples.record.sample):.3f}",
                "Its twin": f"{_largest_error(case, control.record.sample):.3f}",
                "`moment_error`": f"{info['moment_error']:.3f}",
                "Sweeps from reads": reads,
                "From coin flips": coin_flips,
            }


def _watched(action: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, bool, float]:
    """Its result, whether it gave a `QualityWarning`, and its seconds."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        result, seconds = timed(action, *arguments, **options)
    return result, any(warning.category is bmq.QualityWarning for warning in caught), seconds


def _largest_error(case: Case, rows: np.ndarray) -> float:
    return float(np.abs((rows > 0).mean(axis=0) - case.means).max())


def _neal(case: Case, seconds: float) -> float:
    """With Gibbs updates, and β rising geometrically to 1 from where its own default would start."""
    bqm, sampler = case.model.to_bqm("SPIN"), SimulatedAnnealingSampler()
    hot = min(0.1, sampler.sample(bqm, num_sweeps=1).info["beta_range"][0])

    def anneal(reads: int, sweeps: int) -> Any:
        schedule = np.r_[np.geomspace(hot, 1, sweeps - sweeps // 4), np.ones(sweeps // 4)]
        options = {"beta_schedule_type": "custom", "beta_schedule": schedule, "proposal_acceptance_criteria": "Gibbs"}
        return sampler.sample(bqm, num_reads=reads, seed=0, **options)

    # Hot sweeps are the slowest, so the pace comes from a pilot with a tenth of the reads.
    sweeps = 100
    for pilot_reads in (2, _PEERS_READS // 10):
        seconds_of_a_read = anneal(pilot_reads, sweeps).info["timing"]["sampling_ns"] / 1e9 / pilot_reads
        sweeps = max(8, int(sweeps * seconds / _PEERS_READS / seconds_of_a_read))
    reads = anneal(_PEERS_READS, sweeps)
    columns = [reads.variables.index(label) for label in case.model.labels]
    return _largest_error(case, reads.record.sample[:, columns])


def _thrml(case: Case, seconds: float) -> float:
    """From its own starts, at β = 1. Compiling is off the clock."""
    bqm = case.model.to_bqm("SPIN").relabel_variables_as_integers()[0]
    if bqm.num_interactions > _MOST_LINKS or len(colour_classes(bqm)) > _MOST_BLOCKS:
        return np.nan
    chains = ThrmlChains(bqm, 20)
    states = chains.run(chains.starts(_PEERS_READS))
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        states = chains.run(states)
    return _largest_error(case, chains.rows(states))


def _summary(name: str, outcomes: list[Outcome]) -> Row:
    means, log_zs = [own.means for own in outcomes], [own.log_z for own in outcomes]
    estimates = [own.log_z for own in outcomes if not own.is_log_z_exact]

    def wrong(errors: list[float]) -> str:
        run = np.array(errors)[~np.isnan(errors)]
        return f"{(run > 4 * 0.5 / np.sqrt(_PEERS_READS)).sum()} of {len(run)}"

    def worst(answers: list[Answer]) -> str:
        return f"{max((answer.score for answer in answers if not answer.warned), default=np.nan):.1f}"

    def times(answers: list[Answer]) -> str:
        seconds = [answer.seconds for answer in answers]
        return f"{duration(float(np.median(seconds)))}; {duration(max(seconds))}"

    return {
        "Family": name,
        "Warned: samples, log Z": ", ".join(f"{sum(answer.warned for answer in own)}" for own in (means, log_zs)),
        "Worst mean, in s.e.": worst(means),
        "Worst log Z, in s.e.": worst(log_zs),
        "log Z within 2 s.e.": f"{sum(answer.score <= 2 for answer in estimates)} of {len(estimates)}",
        "`sample`: median; most": times(means),
        "`log_partition`": times(log_zs),
        "Off by 0.14: ours": wrong([answer.error for answer in means]),
        "neal": wrong([own.neal for own in outcomes]),
        "thrml": wrong([own.thrml for own in outcomes]),
    }
