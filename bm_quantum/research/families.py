"""Generated problems: spin glasses to sample, and bars and stripes to learn."""

import itertools
import math

import dimod
import networkx as nx
import numpy as np

from bm_quantum.limits import MAX_LINKS, check_count, check_limit

GRAPHS = ("complete", "lattice", "pegasus", "zephyr")


def family_graph(kind: str, size: int) -> nx.Graph:
    """`size` counts the units of a complete graph, the side of a square lattice, or a chip's cells across."""
    check_count(
        "size", size, least=1 if kind == "zephyr" else 2, most={"complete": 2000, "lattice": 1000}.get(kind, 64)
    )
    if kind in ("complete", "lattice"):
        return nx.complete_graph(size) if kind == "complete" else nx.grid_2d_graph(size, size)
    import dwave.graphs

    return getattr(dwave.graphs, f"{kind}_graph")(size, data=False)


def spin_glass(graph: nx.Graph, seed: int = 0, strength: float = 1.0) -> dimod.BinaryQuadraticModel:
    """Gaussian h and J with standard deviation `strength` / √(mean degree), so that a field is about `strength`."""
    check_limit("links", num_links := graph.number_of_edges(), MAX_LINKS)
    graph, rng = nx.convert_node_labels_to_integers(graph), np.random.default_rng(seed)
    scale = strength / math.sqrt(2 * num_links / len(graph))
    links = (*np.array(graph.edges).T, rng.normal(0, scale, num_links))
    return dimod.BinaryQuadraticModel.from_numpy_vectors(rng.normal(0, scale, len(graph)), links, 0, "SPIN")


def bars_and_stripes(side: int = 4) -> np.ndarray:
    """Every square image whose rows, or whose columns, are each all on or all off."""
    bars = [np.tile(line, (side, 1)) for line in itertools.product((0, 1), repeat=check_count("size", side, most=12))]
    return np.unique([image.ravel() for bar in bars for image in (bar, bar.T)], axis=0).astype(np.int8)
