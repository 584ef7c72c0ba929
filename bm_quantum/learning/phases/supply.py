"""Batches of reads from a costly sampler: when to ask for one, what it says of the device, and when to stop."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bm_quantum.errors import BudgetError
from bm_quantum.kernels.network import Network
from bm_quantum.learning import defaults
from bm_quantum.model.graph import Graph
from bm_quantum.samplers.samplesets import Draws
from bm_quantum.samplers.source import Order, Ordering, Source

BUDGET_IS_SPENT = "the budget is spent"
READS_IGNORE_THE_PROBLEM = "the device's reads do not depend on the problem"
_RAW_DIAGNOSTICS = (
    "beta",
    "beta_stderr",
    "local_beta",
    "requested_beta",
    "device_beta",
    "chain_break_fraction",
    "broken_read_fraction",
    "impossible_read_fraction",
    "mended_reads",
    "cooling_sweeps",
)


@dataclass(frozen=True)
class SupplyState:
    """How far the submissions have got.

    Attributes:
        step: How many steps have begun.
        unrelated_batches: How many batches in a row have had nothing to do with the problem.
        end_reason: Why nothing more will be submitted, if that came before the plan's end.
    """

    step: int = 0
    submissions: int = 0
    next_submission: int = 0
    unrelated_batches: int = 0
    end_reason: str | None = None


class Supply:
    """Spreads `submissions` batches of `num_reads` over the first `span` steps.

    Args:
        slows_down: The pauses grow, so that the first k² steps have about k batches. Otherwise they are even.
    """

    def __init__(
        self, graph: Graph, source: Source, submissions: int, num_reads: int, span: int, *, slows_down: bool
    ) -> None:
        self._power = 2 if slows_down else 1
        self._labels, self._source = graph.labels, source
        self.submissions, self._num_reads, self.span = submissions, num_reads, span

    def is_due(self, state: SupplyState) -> bool:
        has_more = state.end_reason is None and state.submissions < self.submissions
        return has_more and state.next_submission <= state.step < self.span

    def limits(self, network: Network, rng: np.random.Generator) -> tuple[float, float | None]:
        """The share of the network that fits the device's ranges, and the largest weight that does."""
        meter = self._source.meter
        if meter is None:
            return 1.0, None
        try:
            bqm = self._source.bqm(network, self._labels)
            headroom, weight_limit = meter.headroom(bqm, rng, **self._source.options)
        except BudgetError:
            return 1.0, None  # a new probe is past the budget, and `submit` will find the same
        return min(1.0, headroom), weight_limit

    def submit(
        self, state: SupplyState, network: Network, rng: np.random.Generator
    ) -> tuple[SupplyState, Draws | None, dict[str, Any]]:
        """The next state, the reads if they are of any use, and notes on them for the history."""
        try:
            draws = self._source.draw(network, self._labels, self._num_reads, rng, at_most=True)
        except BudgetError:
            # Faults or a new layout took what was planned for the last batches.
            if not state.submissions:
                raise
            return replace(state, end_reason=BUDGET_IS_SPENT), None, {"submissions_ended": BUDGET_IS_SPENT}
        return self.received(replace(state, next_submission=state.step + self._pause(state)), draws)

    def order(self, annealer: Ordering, network: Network, rng: np.random.Generator) -> Order:
        """Ask for a batch without waiting for it. Its reads must then be `received`."""
        bqm, seed = self._source.bqm(network, self._labels), int(rng.integers(2**31))
        return annealer.order(bqm, self._num_reads, **{"seed": seed} | self._source.options)

    def received(self, state: SupplyState, draws: Draws) -> tuple[SupplyState, Draws | None, dict[str, Any]]:
        """As `submit`, once a batch has come."""
        notes = {"submissions": state.submissions + 1, "reads": draws.num_reads} | self._diagnostics(draws.info)
        is_faulty = _is_unrelated(notes) and not self._source.capabilities.is_control
        unrelated_batches = state.unrelated_batches + 1 if is_faulty else 0
        state = replace(state, submissions=state.submissions + 1, unrelated_batches=unrelated_batches)
        if unrelated_batches >= defaults.MOST_UNRELATED_BATCHES:
            state = replace(state, end_reason=READS_IGNORE_THE_PROBLEM)
            notes["submissions_ended"] = READS_IGNORE_THE_PROBLEM
        return state, None if unrelated_batches else draws, notes

    def _pause(self, state: SupplyState) -> int:
        """This batch's share of the steps that are left."""
        now, after, last = (
            count**self._power for count in (state.submissions, state.submissions + 1, self.submissions)
        )
        return (self.span - state.step) * (after - now) // (last - now)

    def _diagnostics(self, info: dict[str, Any]) -> dict[str, Any]:
        """Of the reads as the device gave them, before any local work."""
        spending = self._source.spending
        if spending is None:
            return {}
        notes = {name: info[name] for name in _RAW_DIAGNOSTICS if name in info}
        notes |= {f"fit_{name}": value for name, value in info.get("fit", {}).items()}
        return notes | {"qpu_seconds": spending.spent}


def _is_unrelated(notes: dict[str, Any]) -> bool:
    """Reads that ignore the problem have β = 0. Faithful ones have the β that was asked for."""
    if notes.get("beta") is None:
        return False
    highest_plausible_beta = notes["beta"] + 3 * notes["beta_stderr"]
    return bool(highest_plausible_beta < defaults.LEAST_USEFUL_BETA * notes["requested_beta"])
