"""The encoder problems of Ackley, Hinton and Sejnowski (1985).

Two groups of visible units always have the same one unit on. They are not linked to each other, so they
can agree only if the few hidden units between them invent a code.

    python examples/encoders.py
"""

import itertools

import networkx as nx
import numpy as np

import bm_quantum as bmq


def encoder(size: int, num_hidden: int) -> tuple[bmq.BoltzmannMachine, np.ndarray]:
    """The untrained machine and its patterns."""
    first, second = [f"a{unit}" for unit in range(size)], [f"b{unit}" for unit in range(size)]
    hidden = [f"h{unit}" for unit in range(num_hidden)]
    graph = nx.empty_graph(first + second + hidden)
    for group in (first, second):
        graph.add_edges_from(itertools.combinations(group, 2))
        graph.add_edges_from(itertools.product(group, hidden))
    return bmq.BoltzmannMachine.from_graph(graph, hidden), np.tile(np.eye(size), 2)


def codes(model: bmq.BoltzmannMachine, patterns: np.ndarray) -> list[str]:
    """Each pattern's likeliest hidden state."""
    return ["".join("01"[int(chance > 0.5)] for chance in row) for row in bmq.encode(model, patterns)]


def completion_rates(model: bmq.BoltzmannMachine, patterns: np.ndarray, seed: int) -> tuple[float, float]:
    """How often the second group is wholly right given the first: by its likeliest values, and in draws."""
    cues = patterns.copy()
    cues[:, len(patterns) :] = np.nan
    likeliest = bmq.complete(model, cues, seed=seed) > 0.5
    drawn = bmq.complete(model, np.tile(cues, (25, 1)), seed=seed, draw=True)
    return (likeliest == patterns).all(axis=1).mean(), (drawn == np.tile(patterns, (25, 1))).all(axis=1).mean()


if __name__ == "__main__":
    for size, num_hidden in [(4, 2), (8, 3)]:
        untrained, patterns = encoder(size, num_hidden)
        model = bmq.fit(untrained, patterns, search=True, seed=0).model
        likeliest, drawn = completion_rates(model, patterns, seed=0)
        print(f"{size}-{num_hidden}-{size}: codes {' '.join(codes(model, patterns))}")
        print(f"  right completions: {likeliest:.1%} of the likeliest, {drawn:.1%} of draws")
