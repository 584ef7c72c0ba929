"""Unit updates per second, and exact sums, beside the peers."""

from collections.abc import Callable, Iterator
from pathlib import Path

import dimod
import networkx as nx
import numpy as np
from dwave.samplers import SimulatedAnnealingSampler, TreeDecompositionSampler

import bm_quantum as bmq
from benchmarks.thrml_chains import ThrmlChains
from benchmarks.timing import SEEDS, Row, best_seconds, duration, with_spread
from bm_quantum.kernels.runtime import one_thread
from bm_quantum.research.families import family_graph, spin_glass

_SWEEPS = 1000


def _rate(run: Callable[[int], object], reads: int, units: int, sweeps: int = _SWEEPS, repeats: int = 1) -> float:
    """Unit updates per microsecond."""
    return reads * units * sweeps / best_seconds(run, reads, repeats=repeats) / 1e6


def _ours(bqm: dimod.BinaryQuadraticModel, reads: int, seed: int) -> float:
    sample = bmq.GibbsSampler().sample
    return _rate(lambda count: sample(bqm, num_reads=count, num_sweeps=_SWEEPS, seed=seed), reads, len(bqm))


def _neal(bqm: dimod.BinaryQuadraticModel, reads: int, seed: int) -> float:
    """At the quicker of its two kinds of update."""
    options = {"num_sweeps": _SWEEPS, "beta_schedule_type": "custom", "seed": seed}
    options = options | {"beta_schedule": np.minimum(1, np.arange(1, _SWEEPS + 1) / 500)}

    def rate(kind: str) -> float:
        sample = SimulatedAnnealingSampler().sample
        return _rate(lambda n: sample(bqm, num_reads=n, proposal_acceptance_criteria=kind, **options), reads, len(bqm))

    return max(rate("Gibbs"), rate("Metropolis"))


def _thrml(bqm: dimod.BinaryQuadraticModel, *_: int) -> float:
    """Compiled beforehand, at the better of two numbers of chains."""
    chains = ThrmlChains(bqm, 100)
    return max(_rate(lambda reads: chains.run(chains.starts(reads)), reads, len(bqm), 100, 2) for reads in (32, 128))


def _torch_blocks(bqm: dimod.BinaryQuadraticModel, reads: int, seed: int) -> float:
    import torch

    torch.manual_seed(seed)
    model = bmq.BoltzmannMachine.from_bqm(bqm)
    weights = torch.tensor(model.weights[:784, 784:].toarray(), dtype=torch.float32)
    down, (visible_biases, hidden_biases) = weights.T.contiguous(), torch.tensor(model.biases).float().split(784)

    def sample(reads: int) -> None:
        visible = torch.zeros(reads, 784)
        for _ in range(100):
            hidden = torch.rand(reads, 500).lt_(torch.addmm(hidden_biases, visible, weights).sigmoid_())
            visible = torch.rand(reads, 784).lt_(torch.addmm(visible_biases, hidden, down).sigmoid_())

    return max(_rate(sample, count, len(bqm), 100) for count in (reads, 4 * reads))


def sampling(_: Path) -> Iterator[Row]:
    cases = [
        ("Pegasus P16", family_graph("pegasus", 16), 512, [("neal", _neal, 8), ("thrml", _thrml, 0)]),
        ("Zephyr Z12", family_graph("zephyr", 12), 512, [("neal", _neal, 8)]),
        ("Complete, 21", nx.complete_graph(21), 65_536, [("neal", _neal, 1000)]),
        ("Complete, 256", nx.complete_graph(256), 2048, [("neal", _neal, 50)]),
        ("RBM 784×500", nx.complete_bipartite_graph(784, 500), 256, [("block Gibbs in PyTorch", _torch_blocks, 256)]),
        ("Scale-free, 3001; 1000 reads", nx.barabasi_albert_graph(3001, 4, 0), 1000, [("neal", _neal, 15)]),
    ]
    for name, graph, reads, peers in cases:
        both, one, theirs = [], [], {peer: [] for peer, _, _ in peers}
        for seed in SEEDS:
            bqm = spin_glass(graph, seed)
            _ours(bqm, 64, seed)
            both.append(_ours(bqm, reads, seed))
            with one_thread():
                one.append(_ours(bqm, reads // 2, seed))
            for peer, measure, peer_reads in peers:
                theirs[peer].append(measure(bqm, peer_reads, seed))
        for peer, rates in theirs.items():
            yield {
                "Graph": name,
                "Ours, per µs": f"{np.median(both):.0f}",
                "Peer": peer,
                "Peer's": f"{np.median(rates):.1f}",
                "Ratio": with_spread(np.divide(both, rates), "{:.1f}×"),
                "Ours on one core": with_spread(np.divide(one, rates), "{:.1f}×"),
            }


def enumeration(_: Path) -> Iterator[Row]:
    theirs = 2**20 / best_seconds(dimod.ExactSolver().sample, spin_glass(nx.complete_graph(20)), repeats=2)
    for size in (20, 25, 30):
        model = bmq.BoltzmannMachine.from_bqm(spin_glass(nx.complete_graph(size)))
        both = 2**size / best_seconds(bmq.exact_moments, model)
        with one_thread():
            one = 2**size / best_seconds(bmq.exact_moments, model, repeats=1 + (size < 30))
        rates = {"Our states per µs": f"{both / 1e6:.0f}", "ExactSolver's, at 20 units": f"{theirs / 1e6:.2f}"}
        yield {"Units": f"{size}", **rates, "Ratio": f"{both / theirs:.0f}×", "On one thread": f"{one / theirs:.0f}×"}


def elimination(_: Path) -> Iterator[Row]:
    graphs = {"Chain of 5,000": nx.path_graph(5000), "Grid 12×100": nx.grid_2d_graph(100, 12)}
    for name, graph in (graphs | {"Grid 17×17": nx.grid_2d_graph(17, 17)}).items():
        bqm = spin_glass(graph, strength=3)
        ours = best_seconds(bmq.log_partition, bmq.BoltzmannMachine.from_bqm(bqm))
        options = {"beta": 1.0, "elimination_order": range(len(bqm)), "marginals": False}
        theirs = best_seconds(TreeDecompositionSampler().sample, bqm, repeats=2, **options)
        yield {"Graph": name, "Ours": duration(ours), "Ocean's": duration(theirs), "Ratio": f"{theirs / ours:.1f}×"}
