"""Limit each update by how far it moves the distribution.

An update changes log p(x) by some Δ(x). To second order, the KL divergence between the old model and the new is
half the variance of Δ under the model, so the spread of Δ is the length of the step in nats, whatever the size of
the machine. It is measured over the data's rows as well as the chains, since they see modes that have no chain.
"""

from dataclasses import dataclass

import numpy as np

from bm_quantum.kernels.free_energy import FreeEnergy
from bm_quantum.kernels.network import Network
from bm_quantum.learning import defaults
from bm_quantum.model.graph import Graph


@dataclass(frozen=True)
class StepSizeState:
    """How long steps may be.

    Attributes:
        reach: The spread that a step may have at the full learning rate.
        scale: What the rate is multiplied by, so that few steps have to be shortened after the fact.
    """

    reach: float
    scale: float = 1.0


class StepSize:
    def __init__(self, graph: Graph, reach: float) -> None:
        self._reach = reach
        self._free_energy = FreeEnergy.of_rows(graph.topology, graph.is_hidden)

    def init(self) -> StepSizeState:
        return StepSizeState(self._reach)

    def update(
        self, state: StepSizeState, network: Network, proposed: Network, probes: np.ndarray, decay: float
    ) -> tuple[StepSizeState, Network]:
        """The next state, and the proposed network or one part of the way to it.

        Args:
            probes: Packed rows and chains.
            decay: The share of the full learning rate that is in force, which applies to the reach too.
        """
        change = self._free_energy(network, probes) - self._free_energy(proposed, probes)
        excess = float(change.std()) / (decay * state.reach)
        if excess > defaults.TOLERATED_EXCESS:
            step = (proposed.parameters - network.parameters) / excess
            proposed = Network(network.topology, network.parameters + step)
            scale = state.scale / excess
        else:
            # However short this step was, the rate rises by only a few per cent.
            scale = min(1.0, state.scale * max(excess, 0.5) ** -defaults.STEP_SIZE_GAIN)
        return StepSizeState(state.reach, scale), proposed

    def restart(self, state: StepSizeState) -> StepSizeState:
        """After a setback, steps are to be shorter than those that led to it."""
        reach = max(defaults.LEAST_REACH, state.reach / defaults.SHRINK_AFTER_A_SETBACK)
        return StepSizeState(min(reach, state.reach), state.scale)
