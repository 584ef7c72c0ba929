"""One row as a network of its own, for a row that no batch could answer. It gets all that a whole model would."""

import math

import numpy as np

from bm_quantum.kernels import bits, gibbs
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.samplers import equilibrium
from bm_quantum.samplers.precision import is_imprecise
from bm_quantum.samplers.survey import Survey

# A hard row's bridges take about this much, and may take some seconds.
_WORK_OF_BRIDGES, _EFFORT_OF_A_ROW = 3e8, 0.1


class Row:
    """The network of the units that are negative in `row`, which covers all of the model's.

    Args:
        effort: As for `log_partition`, of which a row gets a tenth.
        most_exact_work: An exact method is used within this, or if it is quicker than bridges.
    """

    def __init__(self, model: BoltzmannMachine, row: np.ndarray, effort: float, most_exact_work: float) -> None:
        self._model, self._row, self._is_unknown = model, row, row < 0
        self._network = model.network.clamped(row)
        hints = None if model.hints is None else model.hints.compress(self._is_unknown, axis=1)
        exact_work = max(most_exact_work, _WORK_OF_BRIDGES)
        self._request = equilibrium.Request(hints, _EFFORT_OF_A_ROW * effort, most_exact_work=exact_work)

    def log_mass(self, stderr: float, rng: np.random.Generator, found: Survey | None = None) -> tuple[float, float]:
        """log Σ exp(−E) without the offset, and its standard error. `found` is a survey of its unknown units."""
        known_energy = gibbs.energies(self._model.network, bits.pack(self._row[None]))[0]
        value, error = equilibrium.log_partition(self._network, stderr, rng, self._request, found)
        return value - known_energy, error

    def chances(self, stderr: float, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """Every unit's P(on), and their largest standard error."""
        result = self._row.astype(np.float64)
        result[self._is_unknown], error = equilibrium.means(self._network, stderr, rng, self._request)
        return result, error

    def draws(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """Rows over all the units, and the error of the chances that they were drawn with, where that matters."""
        drawn, result = equilibrium.draw(self._network, count, rng, self._request), np.tile(self._row, (count, 1))
        result[:, self._is_unknown] = bits.unpack(drawn.states, count)
        return result, 0.5 / math.sqrt(drawn.info["families"]) if is_imprecise(drawn) else 0.0
