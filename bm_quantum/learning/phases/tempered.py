"""The free phase for the tempering sampler: weighted chains that also swap with a ladder of hotter ones."""

from dataclasses import dataclass, replace

import numpy as np

from bm_quantum.kernels import bits
from bm_quantum.kernels.network import Network
from bm_quantum.learning import defaults
from bm_quantum.learning.phases.base import Batch, Care, Report
from bm_quantum.learning.phases.chains import Chains, WeightedChains
from bm_quantum.samplers.ladder import Ladder
from bm_quantum.samplers.mixture import independent_biases


@dataclass(frozen=True)
class TemperedState:
    """The weighted chains and their ladder.

    Attributes:
        ladder: Advanced in place. Its coldest rung takes a copy of `chains` for each round of swaps.
        base: The biases of the independent units at its hottest rung.
    """

    chains: Chains
    ladder: Ladder
    base: np.ndarray
    step: int = 0


class TemperedChains:
    def __init__(self, chains: WeightedChains) -> None:
        self._chains = chains

    def init(self) -> TemperedState:
        num_units = self._chains.topology.num_units
        states = np.zeros((defaults.RUNGS, self._chains.num_blocks, num_units), np.uint64)
        ladder = Ladder.start(np.linspace(0, 1, defaults.RUNGS), states)
        return TemperedState(self._chains.init(), ladder, np.zeros(num_units))

    def step(
        self, state: TemperedState, network: Network, batch: Batch, rng: np.random.Generator, care: Care
    ) -> tuple[TemperedState, np.ndarray, Report]:
        chains = self._chains.updated(state.chains, network, batch, rng, care)
        ladder, base = state.ladder, state.base
        if state.step % defaults.STEPS_BETWEEN_LADDER_TUNINGS == 0:
            ladder = ladder.retuned(defaults.RUNGS, defaults.RUNGS)
            base = independent_biases(network, bits.means(batch.completed(network, rng)))
        # Careful chains may be more than the ladder is wide.
        exchanged = chains.states[: self._chains.num_blocks]
        if state.step == 0:
            ladder.states[:] = exchanged
        ladder.states[-1] = exchanged
        ladder.sweep(self._chains.sampler, network, rng, 1, base)
        ladder.swap(network, rng, base)
        exchanged[:] = ladder.states[-1]
        chains, moments, report = self._chains.swept(chains, network, rng)
        notes = {"swap_rate": float(ladder.swap_rates.mean())}
        return TemperedState(chains, ladder, base, state.step + 1), moments, report._replace(notes=notes)

    def restart(self, state: TemperedState) -> TemperedState:
        return replace(self.init(), chains=self._chains.restart(state.chains))
