"""Give a dead hidden unit half of a busy one's work.

Under an L2 penalty, a unit whose weights have fallen to zero stays there: its gradient is then zero too, and small
new weights shrink away. A copy of the strongest unit starts out useful, and the two then part ways.
"""

import numpy as np

from bm_quantum.learning import defaults
from bm_quantum.model.graph import Graph


class Revival:
    """It has no state."""

    def __init__(self, graph: Graph) -> None:
        self._topology = graph.topology
        self._hidden_units = np.flatnonzero(graph.is_hidden)

    def update(self, parameters: np.ndarray, centres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The parameters to go on from, which are the same array if no unit was revived."""
        weights = parameters[self._topology.num_units :]
        norms = np.sqrt(self._topology.sum_at_units(np.square(weights)))[self._hidden_units]
        is_dead = norms < defaults.NORM_OF_A_DEAD_UNIT * norms.max(initial=0)
        strongest_first = np.argsort(-norms[~is_dead], kind="stable")
        donors = self._hidden_units[~is_dead][strongest_first]
        pairs = [pair for pair in zip(self._hidden_units[is_dead], donors, strict=False) if self._are_twins(*pair)]
        if not pairs:
            return parameters
        parameters = parameters.copy()
        for dead, donor in pairs:
            self._share_out(parameters, dead, donor, centres, rng)
        return parameters

    def _share_out(
        self, parameters: np.ndarray, dead: int, donor: int, centres: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Between them the two pull on each neighbour as the donor did, so the modes stay where they were."""
        neighbours, dead_weights = self._links(dead, apart_from=donor)
        _, donor_weights = self._links(donor, apart_from=dead)
        parameters[neighbours] += parameters[dead_weights] * centres[dead]
        half_weights, half_bias = parameters[donor_weights] / 2, parameters[donor] / 2
        difference = defaults.SPREAD_BETWEEN_TWINS * np.abs(half_weights).mean() * rng.standard_normal(len(neighbours))
        for unit, own_weights, change in ((dead, dead_weights, difference), (donor, donor_weights, -difference)):
            parameters[own_weights] = half_weights + change
            parameters[unit] = half_bias - (change * centres[neighbours]).sum()

    def _are_twins(self, unit: int, other: int) -> bool:
        return np.array_equal(self._links(unit, apart_from=other)[0], self._links(other, apart_from=unit)[0])

    def _links(self, unit: int, *, apart_from: int) -> tuple[np.ndarray, np.ndarray]:
        """The unit's neighbours, and where its weight to each is among the parameters."""
        starts, neighbours, links = self._topology.adjacency
        slots = np.arange(starts[unit], starts[unit + 1])
        slots = slots[neighbours[slots] != apart_from]
        return neighbours[slots], links[slots] + self._topology.num_units
