"""Every other feature, small and large, on odd shapes."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import networkx as nx
import numpy as np

import bm_quantum as bmq
from benchmarks.timing import Row, best_seconds, duration
from bm_quantum.research.families import spin_glass


def _jobs(size: int, scratch: str) -> dict[str, Callable[[], object]]:
    rng, bqm = np.random.default_rng(0), spin_glass(nx.barabasi_albert_graph(size, 5, 0))
    model = bmq.BoltzmannMachine.from_bqm(bqm)
    samples = bmq.sample(model, num_reads=1001, seed=0)
    rows, clamp = samples.record.sample, dict.fromkeys(range(0, size, 3), 1)
    cues = np.where(rng.random(rows.shape) < 0.2, np.nan, rows)
    bmq.write_model(model, f"{scratch}/{size}.npz")
    Path(spec := f"{scratch}/{size}.toml").write_text(f'seeds = 4\nmodels = ["{size}.npz"]\nsamplers = ["gibbs"]')
    return {
        "`sample`, 1,001 reads in equilibrium": lambda: bmq.sample(model, num_reads=1001, seed=0),
        "with a third of the units clamped": lambda: bmq.sample(model, num_reads=1001, clamp=clamp, seed=0),
        "by `tempering`": lambda: bmq.sample(model, "tempering", num_reads=1001, seed=0),
        "`complete`, 1,001 rows, a fifth missing": lambda: bmq.complete(model, cues, seed=0),
        "`log_likelihood`, 1,001 rows": lambda: bmq.log_likelihood(model, rows, seed=0),
        "`audit`, 1,001 reads": lambda: bmq.audit(model, samples),
        "`fit`, 1,000 steps": lambda: bmq.fit(model, rows, steps=1000, seed=0),
        "with checkpoints": lambda: bmq.fit(model, rows, steps=1000, seed=0, folder=tempfile.mkdtemp(dir=scratch)),
        "`run_experiment`, 4 audits and a report": lambda: bmq.run_experiment(spec, tempfile.mkdtemp(dir=scratch)),
    }


def features(_: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        small, large = _jobs(13, scratch), _jobs(1003, scratch)
        for name in small:
            times = best_seconds(small[name], repeats=2), best_seconds(large[name], repeats=1)
            yield {"On a scale-free graph": name, "13 units": duration(times[0]), "1,003 units": duration(times[1])}
