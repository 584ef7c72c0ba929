"""Generated problems: spin glasses to sample, and bars and stripes or digits to learn."""

import itertools
import math

import dimod
import networkx as nx
import numpy as np
import pandas as pd

from bm_quantum.errors import missing_extra
from bm_quantum.limits import MAX_LINKS, check_count, check_limit

GRAPHS = ("complete", "lattice", "pegasus", "zephyr")
DIGIT_LABELS = [f"digit {digit}" for digit in range(10)]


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


def digits() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Alpaydin and Kaynak's 8×8 handwritten digits, as bits with one-hot labels. Every fourth is for a test."""
    try:
        from sklearn.datasets import load_digits
    except ImportError:
        raise missing_extra("sklearn", "The family of digits") from None
    grey, labels = load_digits(return_X_y=True)
    names = [f"pixel {number}" for number in range(grey.shape[1])] + DIGIT_LABELS
    table = pd.DataFrame(np.hstack([grey > 7, np.eye(10)[labels]]).astype(np.int8), columns=names)
    is_test = table.index % 4 == 3
    return table[~is_test], table[is_test]
