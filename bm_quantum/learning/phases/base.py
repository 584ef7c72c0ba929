"""What the free phases have in common."""

from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

import numpy as np

from bm_quantum.kernels import gibbs
from bm_quantum.kernels.network import Network


class Care(Enum):
    """How far a step may count on chains crossing between modes. Only weighted chains have the choice."""

    BOLD = auto()
    CAREFUL = auto()  # not at all
    FINE = auto()  # not at all, and the modes' shares are now being settled
    UNBRIDGED = auto()  # they are settled, and weights alone keep them, free of a bridge's slight bias


class Batch(NamedTuple):
    """Packed rows of data over all the units.

    Attributes:
        weights: One for each row, or None if all count the same.
        free: The bits that the data does not give. They may be stale, or never drawn.
    """

    states: np.ndarray
    weights: np.ndarray | None
    free: np.ndarray

    def completed(self, network: Network, rng: np.random.Generator) -> np.ndarray:
        """The states, with a fresh draw of their free bits."""
        states = self.states.copy()
        if self.free.any():
            gibbs.sweep(network, states, rng, free=self.free)
        return states


class Report(NamedTuple):
    """What a free phase tells the loop besides its moments.

    Attributes:
        states: The free-running states behind the moments, packed. Exact moments have none.
        notes: Diagnostics for the history.
        is_new_batch: Reads have just arrived, so the history gets a record of them.
        weight_limit: The largest weight that the sampler can represent, if that binds training.
        stop_reason: Why the phase can give no more moments, if so.
    """

    states: np.ndarray
    notes: dict[str, Any]
    is_new_batch: bool = False
    weight_limit: float | None = None
    stop_reason: str | None = None


class FreePhase(Protocol):
    """A way to the machine's moments when it runs free. It holds settings, and its state is passed in."""

    def init(self) -> Any:
        """The state before the first step. This draws and spends nothing."""

    def step(
        self, state: Any, network: Network, batch: Batch, rng: np.random.Generator, care: Care
    ) -> tuple[Any, np.ndarray | None, Report]:
        """The next state, and the moments in the order of the parameters, or None if this step must go without."""

    def restart(self, state: Any) -> Any:
        """The state with which to go on once a stretch of training has been undone."""


def no_states(num_units: int) -> np.ndarray:
    return np.zeros((0, num_units), np.uint64)
