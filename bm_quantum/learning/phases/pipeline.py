"""Chains that are seeded by an annealer's reads, with several batches on their way while training goes on.

Each batch is ordered at one step and taken in at a later one, both fixed beforehand. Training waits only if it gets
there first, so a run is the same however slow the service is, and in whatever order its answers come.
"""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bm_quantum.errors import BudgetError
from bm_quantum.kernels import gibbs
from bm_quantum.kernels.network import Network
from bm_quantum.learning import defaults
from bm_quantum.learning.phases.base import Batch, Care, Report
from bm_quantum.learning.phases.chains import Chains, WeightedChains, admit
from bm_quantum.learning.phases.supply import BUDGET_IS_SPENT, READS_IGNORE_THE_PROBLEM, Supply, SupplyState
from bm_quantum.samplers.samplesets import Draws
from bm_quantum.samplers.source import Order, Ordering


@dataclass(frozen=True)
class PipelinedState:
    """`ordered` has the ledger's names for the jobs of each batch that is not yet taken in, oldest first."""

    supply: SupplyState
    chains: Chains
    ordered: list[list[str]]


class PipelinedChains:
    """Each batch takes the place of up to half of the chains. Call `close` when the run ends, however it does."""

    def __init__(self, chains: WeightedChains, supply: Supply, annealer: Ordering) -> None:
        self._chains, self._supply, self._annealer = chains, supply, annealer
        # A batch needs a step of its own to arrive at.
        self._lead = min(defaults.BATCHES_IN_FLIGHT, supply.submissions, supply.span - supply.submissions + 1) - 1
        # Reads that an earlier run paid for come first.
        self._reclaimed: deque[tuple[list[str], Draws]] | None = None
        self._orders: deque[Order] = deque()

    def init(self) -> PipelinedState:
        return PipelinedState(SupplyState(), self._chains.init(), [])

    def restart(self, state: PipelinedState) -> PipelinedState:
        return replace(state, chains=self._chains.restart(state.chains))

    def step(
        self, state: PipelinedState, network: Network, batch: Batch, rng: np.random.Generator, care: Care
    ) -> tuple[PipelinedState, np.ndarray, Report]:
        if self._reclaimed is None:
            found = ((jobs, self._annealer.reclaim(jobs, network, rng)) for jobs in state.ordered)
            self._reclaimed = deque((jobs, draws) for jobs, draws in found if draws is not None)
        chains = self._chains.updated(state.chains, network, batch, rng, care)
        supply = state.supply
        notes: dict[str, Any] = {}
        try:
            while self._is_order_due(supply):
                self._order(network, rng)
        except BudgetError:
            if not supply.submissions + self._num_ordered:
                raise
            supply, notes = replace(supply, end_reason=BUDGET_IS_SPENT), {"submissions_ended": BUDGET_IS_SPENT}
        if self._is_arrival_due(supply):
            supply, draws, news = self._take_in(supply)
            notes |= news
            if draws is not None:
                # The model has moved since these were ordered.
                gibbs.sweep(network, draws.states, rng, defaults.SWEEPS_TO_CATCH_UP)
                chains = admit(chains, draws.states, draws.num_reads, len(chains.log_weights) // 2, rng)
        chains, moments, _ = self._chains.swept(chains, network, rng)
        ordered = [jobs for jobs, _ in self._reclaimed] + [order.jobs for order in self._orders]
        state = PipelinedState(replace(supply, step=supply.step + 1), chains, ordered)
        return state, moments, Report(chains.states, notes, is_new_batch=bool(notes))

    def close(self, *, waits: bool) -> None:
        """Leave no job in the queue. Those that are past cancelling are waited for only if it `waits`."""
        # The newest are the likeliest to be still in the queue.
        while self._orders:
            self._orders.pop().abandon(waits=waits)

    @property
    def _num_ordered(self) -> int:
        return len(self._reclaimed or ()) + len(self._orders)

    def _step_of_turn(self, turn: int) -> int:
        return turn * self._supply.span // (self._supply.submissions + self._lead)

    def _is_in_doubt(self, supply: SupplyState) -> bool:
        """Whether the device may be ignoring the problem, so that its batches had better come one at a time."""
        is_proven = supply.submissions > 0 and supply.unrelated_batches == 0
        return bool(self._orders) and not (is_proven and self._orders[-1].is_trusted)

    def _is_order_due(self, supply: SupplyState) -> bool:
        number = supply.submissions + self._num_ordered
        is_wanted = supply.end_reason is None and number < self._supply.submissions
        has_room = self._num_ordered <= self._lead and not self._is_in_doubt(supply)
        return is_wanted and has_room and self._step_of_turn(number) <= supply.step < self._supply.span

    def _is_arrival_due(self, supply: SupplyState) -> bool:
        is_time = supply.step >= self._step_of_turn(supply.submissions + self._lead)
        return self._num_ordered > 0 and (is_time or self._is_in_doubt(supply))

    def _order(self, network: Network, rng: np.random.Generator) -> None:
        for earlier in self._orders:
            # A bill may pass its estimate, so the budget must be able to bear those that are unseen twice over.
            stakes = [order.seconds_at_stake for order in self._orders]
            if self._annealer.remaining >= sum(stakes) + 2 * max(stakes):
                break
            with suppress(BudgetError):  # it is met again when that batch is due
                earlier.wait()
        self._orders.append(self._supply.order(self._annealer, network, rng))

    def _take_in(self, supply: SupplyState) -> tuple[SupplyState, Draws | None, dict[str, Any]]:
        if self._reclaimed:
            return self._supply.received(supply, self._reclaimed.popleft()[1])
        try:
            draws = self._orders[0].refined(self._orders[0].raw())
        except BudgetError:
            self._orders.popleft().abandon(waits=True)
            if not supply.submissions + self._num_ordered:
                raise
            return replace(supply, end_reason=BUDGET_IS_SPENT), None, {"submissions_ended": BUDGET_IS_SPENT}
        self._orders.popleft()
        supply, useful, notes = self._supply.received(supply, draws)
        if supply.end_reason == READS_IGNORE_THE_PROBLEM:
            self.close(waits=True)
        return supply, useful, notes
