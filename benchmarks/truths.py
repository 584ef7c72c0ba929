"""Random machines with known couplings, and rows drawn from them."""

from collections.abc import Callable

import networkx as nx
import numpy as np

import bm_quantum as bmq

GRAPHS: dict[str, Callable[[int, int], nx.Graph]] = {
    "dense": lambda size, _: nx.complete_graph(size),
    "random": lambda size, seed: nx.gnm_random_graph(size, 3 * size // 2, seed),
    "lattice": lambda size, _: nx.convert_node_labels_to_integers(nx.grid_2d_graph(size // 10, 10)),
    "scale-free": lambda size, seed: nx.barabasi_albert_graph(size, 2, seed),
    "small-world": lambda size, seed: nx.watts_strogatz_graph(size, 4, 0.1, seed),
}


def truth(
    kind: str, size: int, coupling: float, seed: int, *, positive: float = 0.5, field: float = 0.0
) -> bmq.BoltzmannMachine:
    """Couplings between spins are of about that size: normal if dense, and otherwise from 0.5 to 1.5 times it.

    `positive` is the share of sparse couplings that make spins agree. Fields are normal about `field`, by 0.2.
    """
    rng, edges = np.random.default_rng(seed), list(GRAPHS[kind](size, seed).edges)
    if kind == "dense":
        couplings = rng.normal(0, coupling, len(edges))
    else:
        couplings = coupling * rng.uniform(0.5, 1.5, len(edges)) * np.where(rng.random(len(edges)) < positive, 1, -1)
    fields = rng.normal(field, 0.2, size)
    return bmq.BoltzmannMachine.from_ising(-fields, dict(zip(edges, -couplings, strict=True)))


def rows_from(model: bmq.BoltzmannMachine, count: int, seed: int, gaps: float = 0.0) -> np.ndarray:
    """Draws, of which that share of the values is blanked at random."""
    rows = bmq.sample(model, num_reads=count, seed=seed).record.sample
    return np.where(np.random.default_rng(seed).random(rows.shape) < gaps, np.nan, rows)
