"""Every other feature, small and large, on odd shapes."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import networkx as nx
import numpy as np

import bm_quantum as bmq
from benchmarks.timing import SEEDS, Row, duration, timed, with_spread
from bm_quantum.research.families import spin_glass

Jobs = dict[str, Callable[[], object]]


def _inference(model: bmq.BoltzmannMachine, seed: int) -> tuple[Jobs, np.ndarray]:
    """The calls, and draws from the model."""
    samples = bmq.sample(model, num_reads=1001, seed=seed)
    rows, clamp = samples.record.sample, dict.fromkeys(range(0, len(model.labels), 3), 1)
    cues = np.where(np.random.default_rng(seed).random(rows.shape) < 0.2, np.nan, rows)
    jobs = {
        "`sample`, 1,001 reads in equilibrium": lambda: bmq.sample(model, num_reads=1001, seed=seed),
        "with a third of the units clamped": lambda: bmq.sample(model, num_reads=1001, clamp=clamp, seed=seed),
        "by `tempering`": lambda: bmq.sample(model, "tempering", num_reads=1001, seed=seed),
        "`complete`, 1,001 rows, a fifth missing": lambda: bmq.complete(model, cues, seed=seed),
        "`classify`, the same rows": lambda: bmq.classify(model, cues, [7], seed=seed),
        "`log_likelihood`, 1,001 rows": lambda: bmq.log_likelihood(model, rows, seed=seed),
        "`audit`, 1,001 reads": lambda: bmq.audit(model, samples),
    }
    return jobs, rows


def _learning(model: bmq.BoltzmannMachine, rows: np.ndarray, seed: int, scratch: str) -> Jobs:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    bmq.write_model(model, folder / "model.npz")
    (folder / "spec.toml").write_text('seeds = 4\nmodels = ["model.npz"]\nsamplers = ["gibbs"]')
    blank, run = model.with_parameters(0 * model.parameters), {"steps": 1000, "seed": seed}
    return {
        "`fit`, 1,000 steps, with checkpoints": lambda: bmq.fit(blank, rows, **run, folder=folder / "run"),
        "for a target": lambda: bmq.fit(blank, rows, **run, targets=[7]),
        'with `l1="auto"`': lambda: bmq.fit(blank, rows, l1="auto", seed=seed),
        "`run_experiment`, 4 audits and a report": lambda: bmq.run_experiment(folder / "spec.toml", folder / "out"),
    }


def _seconds(size: int, strength: float, seed: int, scratch: str | None) -> dict[str, float]:
    model = bmq.BoltzmannMachine.from_bqm(spin_glass(nx.barabasi_albert_graph(size, 5, seed), seed, strength))
    jobs, rows = _inference(model, seed)
    jobs |= _learning(model, rows, seed, scratch) if scratch else {}
    return {name: timed(job)[1] for name, job in jobs.items()}


def features(_: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        _seconds(60, 1.0, 9, scratch)
        cases = {
            "13 units": (13, 1.0, scratch),
            "1,003 units that mix": (1003, 0.5, scratch),
            "A glass of 1,003": (1003, 1.0, None),
        }
        times = {
            case: [_seconds(size, strength, seed, folder) for seed in SEEDS]
            for case, (size, strength, folder) in cases.items()
        }
    for name in times["13 units"][0]:
        cells = {
            case: with_spread([run[name] for run in runs], duration) if name in runs[0] else "–"
            for case, runs in times.items()
        }
        yield {"On a scale-free graph": name, **cells}
