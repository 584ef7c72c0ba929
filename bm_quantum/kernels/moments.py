"""Moments of packed states, in the order of the parameters: each ⟨x_i⟩, then each link's ⟨x_i x_j⟩."""

import numpy as np

from bm_quantum.kernels import lanes
from bm_quantum.kernels.gibbs import NONE_CLAMPED, field
from bm_quantum.kernels.lanes import ALL_LANES, LANES, PARTIAL_SUMS
from bm_quantum.kernels.network import Network, Topology
from bm_quantum.kernels.runtime import kernel, spread

# Few enough blocks to stay in the cache, and for float32 sums to stay accurate.
_WORDS_PER_PASS = 2**15
_MOST_BLOCKS_PER_PASS = 64


class MomentCounter:
    """Averages over chains, with each `smoothed` unit's bit replaced by its probability given the rest.

    ⟨x_i x_j⟩ = ⟨x_i · P(x_j = 1 | rest)⟩ holds on any graph, so each link is counted at one end, its owner.
    Where the smoothed units have only clamped neighbours, this is the closed-form expectation.
    """

    def __init__(self, topology: Topology, smoothed: np.ndarray | None = None, *, owners: np.ndarray | None = None):
        self.smoothed = np.zeros(topology.num_units, bool) if smoothed is None else smoothed.copy()
        if owners is None:
            only_first = self.smoothed[topology.first] & ~self.smoothed[topology.second]
            owners = np.where(only_first, topology.first, topology.second)
        self._owned = topology.listed_under(owners)
        # Threads take equal shares of these groups, which hold about equal work.
        work = np.cumsum(np.diff(self._owned.starts).astype(np.int64) + 4)
        shares = np.linspace(0, work[-1] if len(work) else 0, 33)
        self._groups = np.searchsorted(work, shares, side="right")

    def __call__(
        self, network: Network, states: np.ndarray, weights: np.ndarray | None = None, free: np.ndarray = NONE_CLAMPED
    ) -> np.ndarray:
        """Return the moments. `weights`, if given, may stop short of the last block's end."""
        shares = np.zeros(0 if weights is None else len(states) * LANES, np.float32)
        if weights is not None:
            shares[: len(weights)] = weights / weights.max()
        totals, terms, groups = np.zeros(len(network.parameters)), network.field_terms, self._groups
        stride = min(_MOST_BLOCKS_PER_PASS, max(4, _WORDS_PER_PASS // (network.num_units + 1)))

        def add(blocks: slice, chains: slice) -> None:
            batch = (self.smoothed, states[blocks], free[blocks], shares[chains])
            spread(
                lambda a, b: _add_moments(*terms, *self._owned, *batch, groups[a], groups[b], totals),
                len(groups) - 1,
                len(batch[1]) * network.topology.sweep_work / len(groups),
            )

        for first in range(0, len(states), stride):
            add(slice(first, first + stride), slice(first * LANES, (first + stride) * LANES))
        totals *= 1 / (len(states) * LANES if weights is None else shares.sum(dtype=np.float64))
        return totals


@kernel
def _add_moments(
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    leading: np.ndarray,
    trailing: np.ndarray,
    owned_starts: np.ndarray,
    others: np.ndarray,
    links: np.ndarray,
    smoothed: np.ndarray,
    states: np.ndarray,
    free: np.ndarray,
    shares: np.ndarray,
    first_unit: int,
    last_unit: int,
    totals: np.ndarray,
) -> None:
    link_totals = totals[len(smoothed) :]
    most = 0
    for unit in range(first_unit, last_unit):
        most = max(most, len(links[owned_starts[unit] : owned_starts[unit + 1]]))
    sums = np.zeros(PARTIAL_SUMS * (most + 1), np.float32)
    for unit in range(first_unit, last_unit):
        own_others = others[owned_starts[unit] : owned_starts[unit + 1]]
        own_links = links[owned_starts[unit] : owned_starts[unit + 1]]
        count = len(own_links)
        if not smoothed[unit] and not len(shares):
            for slot in range(count + 1):
                other, both_on = own_others[slot] if slot < count else unit, 0
                for block in range(len(states)):
                    both_on += lanes.count_set(states[block, unit] & states[block, other])
                if slot < count:
                    link_totals[own_links[slot]] += both_on
                else:
                    totals[unit] += both_on
            continue
        for block in range(len(states)):
            state = states[block]
            activity = lanes.choose(state[unit], 1.0, 0.0)
            if smoothed[unit]:
                chance = lanes.logistic(field((starts, neighbours, weights, leading, trailing), state, unit))
                activity = lanes.choose(free[block, unit] if len(free) else ALL_LANES, chance, activity)
            if len(shares):
                activity = lanes.multiply_add(activity, lanes.load(shares, block * LANES), 0.0)
            activity = lanes.summable(activity)
            for slot in range(count):
                lanes.sum_where(sums, PARTIAL_SUMS * slot, activity, state[own_others[slot]])
            lanes.sum_where(sums, PARTIAL_SUMS * count, activity, ALL_LANES)
        for slot in range(count):
            link_totals[own_links[slot]] += lanes.collect(sums, PARTIAL_SUMS * slot)
        totals[unit] += lanes.collect(sums, PARTIAL_SUMS * count)
