"""Track a device's inverse temperature from the reads that are paid for anyway."""

import math
from dataclasses import dataclass, field

from bm_quantum.diagnostics.temperature import Temperature

# All in units of log β.
_DRIFT_PER_JOB = 0.01
_PROGRAMMING_NOISE = 0.004
_PROBE_MISMATCH = 0.2
_LARGEST_DEPARTURE = math.log(3)


@dataclass
class Thermometer:
    """A Kalman filter on log β, started by a probe of uncoupled qubits.

    Coupled qubits freeze out earlier and look hotter, so the probe is only a first guess. It also anchors the
    estimate, which therefore cannot run away however badly later reads behave.
    """

    probed: float
    log_beta: float = field(init=False)
    variance: float = _PROBE_MISMATCH**2

    def __post_init__(self) -> None:
        self.log_beta = math.log(self.probed)

    @property
    def beta(self) -> float:
        return math.exp(self.log_beta)

    @property
    def stderr(self) -> float:
        return self.beta * math.sqrt(self.variance)

    def observe(self, measured: Temperature) -> None:
        self.variance += _DRIFT_PER_JOB**2
        if measured.beta is None or measured.stderr is None or measured.beta < 4 * measured.stderr:
            return
        gain = self.variance / (self.variance + (measured.stderr / measured.beta) ** 2 + _PROGRAMMING_NOISE**2)
        moved, anchor = (self.log_beta + gain * (math.log(measured.beta) - self.log_beta), math.log(self.probed))
        self.log_beta = min(max(moved, anchor - _LARGEST_DEPARTURE), anchor + _LARGEST_DEPARTURE)
        self.variance *= 1 - gain
