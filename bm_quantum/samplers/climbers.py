"""Climbers: a search for the heaviest modes of a network in which a few strong units steer a wide layer.

A sweep cannot flip such a unit, since the layer holds it in place. With the layer summed out it can be flipped alone,
and each setting of the strong units has the mass of its whole mode. So annealing them favours neither broad modes nor
ones with a wide basin.
"""

import numpy as np

from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.free_energy import FreeEnergy, unlinked_units
from bm_quantum.kernels.lanes import ALL_LANES
from bm_quantum.kernels.network import Network

# Of a unit's squared weights. Below this, its neighbours hold it by only a nat or two.
_LEAST_STRENGTH = 16.0
_MOST_STRONG_UNITS, _FLIPS_OF_A_UNIT = 128, 8


class Climbers:
    """The search on one network. It is false if the network has no such shape."""

    def __init__(self, network: Network) -> None:
        self._network = network
        is_strong = network.topology.sum_at_units(network.weights**2) > _LEAST_STRENGTH
        self._is_summed = unlinked_units(network.topology, np.ones(network.num_units, bool))
        self._strong_units = np.flatnonzero(is_strong & ~self._is_summed & ~network.topology.is_grouped)

    def __bool__(self) -> bool:
        return 0 < len(self._strong_units) <= min(_MOST_STRONG_UNITS, int(self._is_summed.sum()) // 2)

    @property
    def sweeps(self) -> int:
        """What a climb costs. A flip takes about half a sweep."""
        return _FLIPS_OF_A_UNIT * len(self._strong_units) // 2

    def send(self, num_blocks: int, rng: np.random.Generator) -> np.ndarray:
        """Packed states, each in the mode where its climb ended."""
        network, free_energy = self._network, FreeEnergy(self._network.topology, self._is_summed)
        states = bits.random_states(num_blocks, network.num_units, rng)
        energies = free_energy(network, states)
        units = np.concatenate([rng.permutation(self._strong_units) for _ in range(_FLIPS_OF_A_UNIT)])
        temperatures = np.geomspace(max(1.0, energies.std() / 2), 1.0, len(units))
        for unit, temperature in zip(units, temperatures, strict=True):
            states[:, unit] ^= ALL_LANES
            proposed = free_energy(network, states)
            is_refused = proposed - energies > temperature * rng.exponential(size=len(energies))
            states[:, unit] ^= bits.pack(is_refused[:, None])[:, 0]
            energies = np.where(is_refused, energies, proposed)

        # The layer still holds coin flips, and must follow the strong units before they may move.
        layer = np.where(self._is_summed, ALL_LANES, np.uint64(0))
        gibbs.sweep(network, states, rng, free=np.tile(layer, (num_blocks, 1)))
        gibbs.sweep(network, states, rng)
        return states
