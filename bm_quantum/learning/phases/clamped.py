"""The clamped phase: moments with the visible units held at the data."""

import numpy as np

from bm_quantum.data.table import GAP
from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.lanes import ALL_LANES, LANES
from bm_quantum.kernels.moments import MomentCounter
from bm_quantum.kernels.network import Network
from bm_quantum.learning import defaults
from bm_quantum.learning.phases.base import Batch, no_states
from bm_quantum.learning.rows import Rows
from bm_quantum.model.graph import Graph


class ClampedPhase:
    """Moments over batches of rows.

    Hidden units with only known neighbours have a closed form. Otherwise each row keeps a persistent chain
    over its unknown units, so that gaps are summed over like hidden units. Those chains are the state, and are
    advanced in place. A target's copies are held at its value.

    Attributes:
        is_constant: No unit is ever unknown, so the moments are those of all the rows, counted once.
    """

    def __init__(self, graph: Graph, rows: Rows, batch_size: int, rng: np.random.Generator) -> None:
        has_gaps = (rows.values == GAP).any(axis=0)
        self._needs_chains = bool(has_gaps.any()) or graph.hidden_units_are_linked
        self.is_constant = not self._needs_chains and not graph.hidden
        self._batch_blocks = bits.count_blocks(batch_size)

        # Rows that merge into one batch give a gradient with no noise.
        if len(rows.values) <= 16 * batch_size and len((distinct := rows.merged()).values) <= batch_size:
            rows = distinct
        order, weights = _shuffled_copies(rows, batch_size, self._needs_chains, rng)
        self._weights = weights.reshape(-1, LANES)
        self._block_edges = np.cumsum(self._weights.sum(axis=1))
        self._is_even = np.ptp(self._weights, axis=1) == 0

        wide = graph.widen(rows.values, GAP)
        self._start = bits.take(bits.pack(wide), order)
        graph.targets.copy_values(self._start)
        is_unknown = graph.is_hidden.copy()
        is_unknown[~graph.is_hidden] = has_gaps
        graph.targets.copy_values(is_unknown)
        if has_gaps.any():
            self._free = bits.take(bits.pack(wide, GAP), order)
            graph.targets.copy_values(self._free)
        else:
            self._free = np.broadcast_to(is_unknown * ALL_LANES, self._start.shape)
        self._count = MomentCounter(graph.topology, is_unknown)
        self._constant_moments: np.ndarray | None = None

    def init(self, network: Network, rng: np.random.Generator) -> np.ndarray:
        if not self._needs_chains:
            return no_states(network.num_units)
        chains, sweeps = self._start.copy(), defaults.SWEEPS_TO_SETTLE_A_ROW
        gibbs.sweep(network, chains, rng, sweeps, warm_up=sweeps // 2, free=self._free.copy())
        return chains

    def step(
        self, chains: np.ndarray, network: Network, rng: np.random.Generator, num_blocks: int | None = None
    ) -> tuple[np.ndarray, Batch]:
        """The moments, which the caller must not change, and the batch that they came from."""
        blocks, weights = self._pick(num_blocks or self._batch_blocks, rng)
        states = (chains if self._needs_chains else self._start)[blocks]
        batch = Batch(states, weights, np.ascontiguousarray(self._free[blocks]))
        if self.is_constant:
            return self.constant_moments(network), batch
        if self._needs_chains:
            gibbs.sweep(network, states, rng, defaults.SWEEPS_PER_VISIT_TO_A_ROW, free=batch.free)
            chains[blocks] = states
        return self._count(network, *batch), batch

    def constant_moments(self, network: Network) -> np.ndarray:
        if self._constant_moments is None:
            self._constant_moments = self._count(network, self._start, self._weights.ravel())
        return self._constant_moments

    def _pick(self, num_blocks: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray | None]:
        """Blocks are drawn in proportion to their weight and then count equally, so each row gets its true share."""
        if num_blocks >= len(self._weights):
            return np.arange(len(self._weights)), self._weights.ravel()
        blocks = self._block_edges.searchsorted(rng.random(num_blocks) * self._block_edges[-1])
        if self._is_even[blocks].all():
            return blocks, None
        weights = self._weights[blocks]
        return blocks, (weights / weights.sum(axis=1, keepdims=True)).ravel()


def _shuffled_copies(
    rows: Rows, batch_size: int, needs_chains: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The row in each place of whole blocks, and that place's weight.

    A heavy row is spread over several places, so that batches are alike. So is every row of a few that need
    chains, since a lone chain is a noisy guide.
    """
    counts = rows.counts
    copies = np.ones(len(counts), np.intp)
    if needs_chains or len(counts) > batch_size:
        places_per_row = max(1, batch_size // len(counts))
        copies = np.maximum(1, np.round(places_per_row * counts / counts.mean())).astype(np.intp)
    order = rng.permutation(np.repeat(np.arange(len(counts)), copies))
    # The last block is filled with real rows of no weight, because its states also serve as hints.
    num_places = bits.count_blocks(len(order)) * LANES
    weights = np.pad((counts / copies)[order], (0, num_places - len(order)))
    return np.resize(order, num_places), weights
