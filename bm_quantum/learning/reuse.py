"""The negative phase from a costly sampler: each batch of reads serves many updates.

Reads drawn at older parameters are reweighted to the current ones. Once their effective number has fallen
too far, updates wait for the next batch, which keeps each stretch of learning where the reads can see.
"""

import math
from dataclasses import dataclass

import numpy as np

from bm_quantum.errors import BudgetError
from bm_quantum.kernels import gibbs
from bm_quantum.kernels.conditionals import split_unknowns
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.moments import MomentCounter
from bm_quantum.kernels.network import Network
from bm_quantum.learning.negative import damp_swings
from bm_quantum.learning.state import State
from bm_quantum.model.conversions import to_bqm
from bm_quantum.model.graph import Graph
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.samplers.annealing import effective_share
from bm_quantum.samplers.source import Source

STEPS_PER_SUBMISSION = 100
_LEAST_EFFECTIVE_SHARE = 0.2
_FEWEST_SUBMISSIONS = 4
_READS_OF_A_FREE_SAMPLER = 2000
_MOST_READS = 30_000
_PRICE_OVER_PROGRAMMING, _LEAST_PRICE = 1.3, 0.046
_NOTES = ("beta", "beta_stderr", "chain_break_fraction")


@dataclass(frozen=True)
class Schedule:
    """How many batches to ask for, of how many reads, and the QPU seconds that they should bill in all."""

    submissions: int
    num_reads: int
    seconds: float


def plan_schedule(model: BoltzmannMachine, source: Source, steps: int | None, num_reads: int | None) -> Schedule:
    """Ask for what the problem needs, or as much of that as the budget allows."""
    size = math.sqrt(len(model.network.parameters))
    wanted = round(max(20, 1.2 * size) if model.hidden else max(6, 0.8 * size))
    meter = source.meter
    if meter is None:
        return Schedule(min(steps or 3 * wanted, 3 * wanted), num_reads or _READS_OF_A_FREE_SAMPLER, 0.0)
    wanted = min(steps, max(wanted, steps // STEPS_PER_SUBMISSION)) if steps else wanted
    bqm = model.to_bqm()

    def price(reads: int) -> tuple[float, float]:
        quote = meter.dry_run(bqm, reads, top_up=False, **source.options)
        return quote.seconds - quote.calibration_seconds, quote.calibration_seconds

    # Programming is a fixed cost, so reads are nearly free until they cost a fair part of it.
    fixed, calibration = price(1)
    reads = num_reads or _MOST_READS
    fair_price = max(_PRICE_OVER_PROGRAMMING * fixed, _LEAST_PRICE) * (1 if model.hidden else 1.3)
    fair_price = min(fair_price, max(1.1 * fixed, (meter.remaining - calibration) / wanted))
    while not num_reads and reads > 256 and price(reads)[0] > fair_price:
        reads = int(reads * 0.9)
    affordable = int((meter.remaining - calibration) / price(reads)[0])
    if affordable < min(wanted, _FEWEST_SUBMISSIONS):
        needed = calibration + min(wanted, _FEWEST_SUBMISSIONS) * price(reads)[0]
        raise BudgetError(
            f"Training needs at least {needed:.3f} s of QPU time, and {meter.remaining:.3f} s of the budget is "
            "left. Nothing was submitted; raise the budget."
        )
    submissions = min(wanted, affordable)
    return Schedule(submissions, reads, calibration + submissions * price(reads)[0])


class ReusedReads:
    name = "reweighted reads"

    def __init__(self, graph: Graph, source: Source, schedule: Schedule, steps: int) -> None:
        self._graph, self._source, self._schedule, self._steps = graph, source, schedule, steps
        # Summing out an unlinked set of units, hidden ones by choice, makes the weights far more even.
        starts, neighbours, _ = graph.topology.adjacency
        candidates = graph.is_hidden if graph.hidden else ~graph.is_hidden
        order, enumerated = split_unknowns(starts, neighbours, -candidates.astype(np.int8))
        self._summed = order[enumerated:]
        self._count = MomentCounter(graph.topology, np.isin(np.arange(len(graph.labels)), self._summed))
        self.work = schedule.num_reads / 16 * graph.topology.sweep_work

    def moments(self, network: Network, state: State) -> np.ndarray | None:
        if state.step >= state.next_submission and state.submissions < self._schedule.submissions:
            self._submit(network, state)
        if state.reads is None or state.read_energies is None:
            return None
        log_weights = state.read_energies - self._energies(network, state.reads, len(state.read_energies))
        weights = np.exp(log_weights - log_weights.max())
        state.notes["effective_share"] = share = float(effective_share(weights))
        if share < _LEAST_EFFECTIVE_SHARE:
            state.reads = state.read_energies = None
            return None
        return self._count(network, state.reads, weights)

    def _energies(self, network: Network, states: np.ndarray, num_reads: int) -> np.ndarray:
        return gibbs.free_energies(network, states, self._summed)[:num_reads]

    def _submit(self, network: Network, state: State) -> None:
        meter, labels = self._source.meter, self._graph.labels
        try:
            if meter is not None:
                headroom, state.weight_limit = meter.headroom(
                    to_bqm(network, labels), state.rng, **self._source.options
                )
                # Weights are bounded at every step, so what is left to shrink is slight, and reweighting undoes it.
                network = network.scaled(min(1.0, headroom))
            draws = self._source.draw(network, labels, self._schedule.num_reads, state.rng, at_most=True)
        except BudgetError:
            # Faults or a new layout took what was planned for the last batches.
            if not state.submissions:
                raise
            state.stop_reason, state.reads = "the budget is spent", None
            return
        state.reads, state.read_energies = (draws.states, self._energies(network, draws.states, draws.num_reads))
        damp_swings(state, draws.states[: max(1, draws.num_reads // LANES)])
        state.submissions += 1
        state.next_submission = state.submissions * self._steps // self._schedule.submissions
        state.notes |= {name: draws.info[name] for name in _NOTES if name in draws.info and meter is not None}
        state.notes["submissions"] = state.submissions
        if meter is not None:
            state.notes["qpu_seconds"] = meter.spent - self._source.spent_before
