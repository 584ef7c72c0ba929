"""thrml's block Gibbs sampler, on a BQM."""

from typing import Any

import dimod
import networkx as nx
import numpy as np


def colour_classes(bqm: dimod.BinaryQuadraticModel) -> list[list[int]]:
    """Sets of unlinked variables, each of which is one of thrml's blocks."""
    graph = nx.Graph(list(bqm.quadratic))
    graph.add_nodes_from(bqm.variables)
    colours = nx.greedy_color(graph, "DSATUR")
    return [[unit for unit in colours if colours[unit] == colour] for colour in set(colours.values())]


class ThrmlChains:
    """Chains on a SPIN model whose variables are 0, 1, ... Each call of `run` makes `sweeps` sweeps."""

    def __init__(self, bqm: dimod.BinaryQuadraticModel, sweeps: int) -> None:
        import jax
        import jax.numpy as jnp
        from thrml import Block, SamplingSchedule, SpinNode, sample_states
        from thrml.models import IsingEBM, IsingSamplingProgram

        fields, (first, second, couplings), _ = bqm.to_numpy_vectors(range(len(bqm)))
        nodes = [SpinNode() for _ in fields]
        edges = [(nodes[u], nodes[v]) for u, v in zip(first, second, strict=True)]
        self._classes, self._key = colour_classes(bqm), jax.random.key(0)
        self._model = IsingEBM(nodes, edges, jnp.array(-fields), jnp.array(-couplings), jnp.array(1.0))
        self._blocks = [Block([nodes[unit] for unit in units]) for units in self._classes]
        program, schedule = IsingSamplingProgram(self._model, self._blocks, []), SamplingSchedule(sweeps, 1, 1)

        def one_chain(key: Any, start: Any) -> Any:
            return [block[0] for block in sample_states(key, program, schedule, start, [], self._blocks)]

        self._run = jax.jit(jax.vmap(one_chain))

    def starts(self, count: int) -> Any:
        from thrml.models import hinton_init

        return hinton_init(self._key, self._model, self._blocks, (count,))

    def run(self, states: Any) -> Any:
        import jax

        keys = jax.random.split(self._key, 1 + len(states[0]))
        self._key = keys[0]
        return jax.block_until_ready(self._run(keys[1:], states))

    def rows(self, states: Any) -> np.ndarray:
        return np.hstack(states)[:, np.argsort(np.concatenate(self._classes))]
