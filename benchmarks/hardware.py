"""Fidelity and QPU time on simulated devices with recorded graphs and timing, and audits of recorded reads."""

import functools
import itertools
import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import dimod
import networkx as nx
import numpy as np
from dwave.embedding import EmbeddedStructure
from dwave.system import ParallelEmbeddingComposite

import bm_quantum as bmq
from benchmarks import real_jobs
from benchmarks.timing import SEEDS, Row, with_spread
from bm_quantum.hardware.layout import embeddings_of
from bm_quantum.hardware.programming import chain_strength
from bm_quantum.research.families import bars_and_stripes, spin_glass

Machine = bmq.BoltzmannMachine
_DEVICES = {"Advantage2": "solver_Advantage2_system1.5.json.gz", "Advantage": "solver_Advantage_system4.1.json.gz"}
_GLASS = spin_glass(nx.complete_graph(9), strength=1.5)
_COLUMNS = ("Spin glass: total variation", "Court: nats from the optimum", "Bars and stripes: NLL")
# The plugin's batches, and the rows in each.
_SUBMISSIONS, _ROWS_OF_A_SUBMISSION = 60, 1000

# For each task, its figure and its QPU seconds.
Outcomes = Iterator[tuple[float, float]]


class _Tasks:
    def __init__(self, folder: Path) -> None:
        self.folder, self.bars = folder, bars_and_stripes()
        self.court = bmq.read_data(folder / "surveys" / "supreme-court.txt").to_numpy()
        best = bmq.fit(Machine.fully_connected(9), self.court, "exact", l2=0, steps=5000).model
        self.optimum = bmq.log_likelihood(best, self.court).value
        self.training = [(Machine.fully_connected(9), self.court, 0.5), (Machine.restricted(16, 16), self.bars, 1.0)]

    def device(self, name: str, mode: str, seed: int, beta: float | None = None) -> bmq.SimulatedQPU:
        return bmq.SimulatedQPU(self.folder / "hardware" / _DEVICES[name], beta=beta, mode=mode, seed=seed)

    def shortfall(self, model: Machine, data: np.ndarray) -> float:
        return (self.optimum if data is self.court else 0) - bmq.log_likelihood(model, data).value


def _total_variation(samples: dimod.SampleSet) -> float:
    return bmq.audit(_GLASS, samples).total_variation


def _cells(run: Callable[[int], Outcomes]) -> Row:
    by_task = np.transpose([list(run(seed)) for seed in SEEDS], (1, 2, 0))
    cells = (f"{with_spread(figures, '{:.3f}')}; {np.median(seconds):.2f} s" for figures, seconds in by_task)
    return dict(zip(_COLUMNS, cells, strict=True))


def _ours(tasks: _Tasks, build: Callable[[int, float], bmq.Annealer], seed: int, num_reads: int = 100_000) -> Outcomes:
    """`build` takes a seed and a budget."""
    annealer = build(seed, 10.0)
    yield _total_variation(annealer.sample(_GLASS, num_reads=num_reads, seed=seed)), annealer.spent
    for shape, data, budget in tasks.training:
        annealer = build(seed, budget)
        yield tasks.shortfall(bmq.fit(shape, data, annealer, seed=seed).model, data), annealer.spent


def _tiled(qpu: bmq.SimulatedQPU, bqm: dimod.BinaryQuadraticModel) -> tuple[ParallelEmbeddingComposite, dict]:
    """Ocean's composite on our own layout, and its options, with our strength of chains."""
    layout = bmq.Annealer(qpu).layout(bqm)
    chip = qpu.to_networkx_graph()
    # Given plain mappings, Ocean would go through the whole chip for each copy, at every job.
    embeddings = [
        EmbeddedStructure(chip.subgraph(itertools.chain(*chains.values())).edges, chains)
        for chains in embeddings_of(list(bqm.variables), layout.labels, layout.lengths)
    ]
    source = nx.Graph(list(bqm.quadratic))
    options = {"auto_scale": False, "chain_strength": chain_strength(layout, None)}
    return ParallelEmbeddingComposite(qpu, embeddings=embeddings, source=source), options


def _ocean(tasks: _Tasks, mode: str, seed: int) -> Outcomes:
    from dwave.plugins.torch.samplers.dimod_sampler import DimodSampler

    from benchmarks import peers

    # Ocean is given, at no cost, the β that `Annealer` finds for the glass.
    annealer = bmq.Annealer(tasks.device("Advantage2", mode, seed), refine_sweeps=0)
    beta = annealer.sample(_GLASS, num_reads=100_000, seed=seed).info["device_beta"]
    tiled, options = _tiled(qpu := tasks.device("Advantage2", mode, seed), _GLASS)
    reads = tiled.sample(_GLASS / beta, num_reads=math.ceil(100_000 / tiled.num_embeddings), **options)
    yield _total_variation(reads), qpu.billed
    for shape, data, _ in tasks.training:
        tiled, options = _tiled(qpu := tasks.device("Advantage2", mode, seed), shape.to_bqm())
        options |= {"num_reads": math.ceil(_ROWS_OF_A_SUBMISSION / tiled.num_embeddings), "answer_mode": "raw"}

        def build(machine: object, tiled: object = tiled, options: dict = options) -> object:
            return DimodSampler(machine, tiled, 1 / beta, (-4, 4), (-1, 1), options)

        # The optimiser asks for the rate once as it is built.
        rates = iter(np.linspace(0.15, 0, _SUBMISSIONS + 1))
        updates = itertools.islice(peers.plugin(shape, data, rates.__next__, seed, build_sampler=build), _SUBMISSIONS)
        best = min(tasks.shortfall(current(), data) for step, current in enumerate(updates) if step % 5 == 4)
        yield best, qpu.billed


def hardware(folder: Path) -> Iterator[Row]:
    tasks = _Tasks(folder)

    def raw(name: str, mode: str, beta: float | None = None, *, is_twin: bool = False) -> Row:
        def build(seed: int, budget: float) -> bmq.Annealer:
            annealer = bmq.Annealer(tasks.device(name, mode, seed, beta), refine_sweeps=0, budget=budget)
            return annealer.twin() if is_twin else annealer

        return _cells(functools.partial(_ours, tasks, build))

    def ocean(mode: str) -> Row:
        return _cells(functools.partial(_ocean, tasks, mode))

    yield {"Tool": "`Annealer`", "Device": "Advantage2, fitted", **raw("Advantage2", "fitted")}
    yield {"Tool": "Its twin", "Device": "Coin flips", **raw("Advantage2", "fitted", is_twin=True)}
    yield {"Tool": "Ocean, told β", "Device": "Advantage2, fitted", **ocean("fitted")}
    yield {"Tool": "`Annealer`", "Device": "Advantage, fitted", **raw("Advantage", "fitted")}
    for beta in (3, 12):
        yield {"Tool": "`Annealer`", "Device": f"Advantage2, ideal at β = {beta}", **raw("Advantage2", "thermal", beta)}
    yield {"Tool": "`Annealer`", "Device": "Advantage2, ideal", **raw("Advantage2", "thermal")}
    yield {"Tool": "Ocean, told β", "Device": "Advantage2, ideal", **ocean("thermal")}


def freeze_out(folder: Path) -> Iterator[Row]:
    tasks = _Tasks(folder)
    for mode in ("fitted", "path-integral", "twin"):

        def build(seed: int, budget: float, mode: str = mode) -> bmq.Annealer:
            qpu = tasks.device("Advantage2", "fitted" if mode == "twin" else mode, seed)
            annealer = bmq.Annealer(qpu, budget=5 * budget)
            return annealer.twin() if mode == "twin" else annealer

        raw = build(0, 10.0).sample(_GLASS, num_reads=20_000, seed=0).info["fit"]
        error = f"{raw['moment_error']:.3f} (chance: {raw['moment_noise']:.3f})"
        cells = _cells(functools.partial(_ours, tasks, build, num_reads=20_000))
        yield {"Mode": mode, "Raw reads' moment error": error, **cells}


def recorded_reads(folder: Path) -> Iterator[Row]:
    """Audits of real reads: LANL's from a D-Wave 2000Q, and RBMs' visible units at their own local β."""
    recording = json.loads((folder / "hardware" / "samples_DW2000Q_ran1_32q.json").read_text())
    bqm = dimod.BQM.from_ising({}, {(u, v): value for u, v, value in recording["J"]})
    runs = [
        dimod.SampleSet.from_samples_bqm(
            (run["samples"], recording["variables"]), bqm, num_occurrences=run["num_occurrences"]
        )
        for run in recording["runs"]
    ]
    found = bmq.audit(bqm, dimod.concatenate(runs))
    yield {"Job": "32 qubits of a 2000Q", "Reads": f"{found.num_reads:,}", "Verdict": found.verdict}
    for family, name in real_jobs.FAMILIES.items():
        job = real_jobs.rbm_jobs(folder / "hardware" / "real", family)[1]
        visible = dimod.SampleSet.from_samples(job.spins, "SPIN", np.zeros(len(job.spins)))
        found = bmq.audit(job.bqm, visible, beta=real_jobs.visible_beta(job, job.spins))
        size = job.spins.shape[1]
        yield {"Job": f"{size}×{size} RBM on {name}", "Reads": f"{found.num_reads:,}", "Verdict": found.verdict}
