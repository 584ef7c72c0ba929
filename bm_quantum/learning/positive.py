"""The positive phase: moments with the visible units held at the data."""

from typing import NamedTuple

import numpy as np

from bm_quantum.data.coding import GAP
from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.gibbs import NONE_CLAMPED
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.moments import MomentCounter
from bm_quantum.kernels.network import Network
from bm_quantum.learning.state import State
from bm_quantum.model.graph import Graph

_SWEEPS_PER_VISIT = 3


class Rows(NamedTuple):
    """Coded visible rows, with a weight for each unless all count the same."""

    values: np.ndarray
    weights: np.ndarray | None

    def pick(self, chosen: np.ndarray | slice) -> "Rows":
        return Rows(self.values[chosen], None if self.weights is None else self.weights[chosen])

    def merged(self) -> "Rows":
        """Each distinct row once, weighted by how often it occurs."""
        values = np.ascontiguousarray(self.values)
        _, firsts, groups = np.unique(values.view(f"V{values.shape[1]}").ravel(), True, True)
        return Rows(values[firsts], np.bincount(groups, self.weights).astype(np.float64))


class PositivePhase:
    """Moments over batches of rows.

    Hidden units with only known neighbours have a closed form. Otherwise each row keeps a persistent chain
    over its unknown units, so that gaps are summed over like hidden units.
    """

    def __init__(self, name: str, graph: Graph, rows: Rows, batch_size: int, rng: np.random.Generator) -> None:
        self.name = name
        has_gaps = (rows.values == GAP).any(axis=0)
        self.needs_chains = bool(has_gaps.any()) or graph.hidden_units_are_linked
        self.is_constant = not self.needs_chains and not graph.hidden
        self._batch_blocks = bits.count_blocks(batch_size)
        if len(rows.values) <= 16 * batch_size and len((merged := rows.merged()).values) <= batch_size:
            rows = merged
        # Few rows get several chains each, since a lone chain is a noisy guide.
        copies = max(1, batch_size // len(rows.values)) if self.needs_chains else 1
        order = rng.permutation(np.repeat(np.arange(len(rows.values)), copies))
        weights = np.ones(len(order)) if rows.weights is None else rows.weights[order]
        self._weights = np.pad(weights, (0, -len(order) % LANES)).reshape(-1, LANES)
        self._edges = np.cumsum(self._weights)
        self._is_even = rows.weights is None

        wide = graph.widen(rows.values, GAP)
        self.start = bits.take(bits.pack(wide), order)
        self._free = bits.take(bits.pack(wide, GAP), order) if self.needs_chains else NONE_CLAMPED
        unknown = graph.is_hidden.copy()
        unknown[~graph.is_hidden] = has_gaps
        self._count = MomentCounter(graph.topology, unknown)
        self._constant: np.ndarray | None = None

    def moments(self, network: Network, state: State, num_blocks: int | None = None) -> np.ndarray:
        """Moments over a random batch of blocks, whose chains advance."""
        states, rng = self._states(network, state), state.rng
        if self.is_constant:
            if self._constant is None:
                self._constant = self._count(network, states, self._weights.ravel())
            return self._constant
        size = num_blocks or self._batch_blocks
        blocks = np.arange(len(states)) if size >= len(states) else (rng.random(size) * len(states)).astype(np.intp)
        batch, free = states[blocks], self._free[blocks] if self.needs_chains else NONE_CLAMPED
        if self.needs_chains:
            gibbs.sweep(network, batch, rng, _SWEEPS_PER_VISIT, free=free)
            states[blocks] = batch
        weights = self._weights[blocks].ravel()
        return self._count(network, batch, None if self._is_even and weights.all() else weights, free)

    def batch(self, network: Network, state: State, size: int) -> np.ndarray:
        """`size` rows, packed, drawn in proportion to their weights."""
        rows = np.searchsorted(self._edges, state.rng.random(size) * self._edges[-1], side="right")
        return bits.take(self._states(network, state), rows)

    def _states(self, network: Network, state: State) -> np.ndarray:
        if not self.needs_chains:
            return self.start
        if self.name not in state.clamped:
            state.clamped[self.name] = self.start.copy()
            gibbs.sweep(network, state.clamped[self.name], state.rng, 16, warm_up=8, free=self._free)
        return state.clamped[self.name]

    def pseudo_likelihood_moments(self, network: Network, counters: list[MomentCounter]) -> np.ndarray:
        """Moments with one unit at a time set free and the rest held at the data."""
        return np.mean([count(network, self.start, self._weights.ravel()) for count in counters], axis=0)
