"""A machine as a NetworkX graph."""

from typing import Any

import networkx as nx
import numpy as np

from bm_quantum.interactions.tables import Interactions
from bm_quantum.learning.fitting import FitResult
from bm_quantum.limits import Seed
from bm_quantum.model.machine import BoltzmannMachine

__all__ = ["to_networkx"]


def to_networkx(
    fitted: FitResult | BoltzmannMachine,
    data: Any = None,
    *,
    spins: bool = False,
    row_weights: Any = None,
    effort: float = 1.0,
    seed: Seed = 0,
) -> nx.Graph:
    """A node for each column and each hidden unit, and an edge for each pair whose weight is not zero.

    Args:
        fitted: What `fit` returned, or a machine.
        data: The rows that it was trained on, for standard errors. The machine must then have no hidden units.
        spins, row_weights, effort, seed: As for `couplings`.

    Returns:
        A graph of plain Python values, which NetworkX can write as GraphML. A node has `hidden`, `categorical`
        and, unless it is categorical, `field`. An edge has `weight` as in `couplings`; `strength`, which is its
        size, for algorithms that need positive weights; and `stderr` and `p_value` where those are known.

    Raises:
        InputError: If the data does not suit the machine.

    Warns:
        QualityWarning: As `couplings` does.
    """
    found = Interactions(fitted, data, row_weights=row_weights, effort=effort, seed=seed)
    if data is not None:
        found.checked()
    graph, biases = nx.Graph(), found.fields(spins=spins)["field"].tolist()
    for name, unit, width in zip(found.names, found.columns.bounds[:-1], found.columns.widths, strict=True):
        graph.add_node(name, hidden=bool(found.model.graph.is_hidden[unit]), categorical=bool(width > 1))
        if width == 1:
            graph.nodes[name]["field"] = biases[unit]
    table = found.couplings(spins=spins)
    weights, stderrs = table["weight"].tolist(), table["stderr"].tolist()
    for pair in np.flatnonzero(weights).tolist():
        weight, stderr = weights[pair], stderrs[pair]
        known = {} if np.isnan(stderr) else {"stderr": stderr, "p_value": float(found.errors.p_values[pair])}
        u, v = found.names[found.columns.first[pair]], found.names[found.columns.second[pair]]
        graph.add_edge(u, v, weight=weight, strength=abs(weight), **known)
    return graph
