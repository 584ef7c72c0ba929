"""Track the inverse temperature at which a device samples one layout, from the reads that are paid for anyway."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

from bm_quantum.diagnostics.temperature import Temperature
from bm_quantum.kernels.network import Network

# Chains freeze earlier than a probe's qubits. On real chips, coupled qubits look 15 to 25% hotter.
_SHARE_FOR_CHAINS = 0.85
# Standard deviations, in units of log β.
_PROBE_MISMATCH, _GLOBAL_MISMATCH = 0.2, 0.1
_DRIFT_PER_JOB, _DRIFT_BETWEEN_RUNS = 0.01, 0.03
_PROGRAMMING_NOISE = 0.004
# A model that is stronger by some share freezes earlier, and moves β by about this part of that share.
_SENSITIVITY_TO_STRENGTH = 0.3
# β then moves by under 5% between two models whose strengths are within this factor.
_SIMILAR_STRENGTHS = 1.15
# However badly reads behave, the local β stays within this factor of the probe's.
_LARGEST_DEPARTURE = 5
# Frozen modes can show an energy that no scale would mend, so the global β is followed only so far from the local.
_GLOBAL_SHARES = (0.5, 1.1)


class Reading(NamedTuple):
    """One job's β in the device's units: from single flips, and from the mean energy."""

    local: Temperature
    overall: Temperature


@dataclass
class Tracked:
    """A positive number, followed by a Kalman filter on its logarithm."""

    value: float
    variance: float

    def observe(self, measured: float, relative_error: float, bounds: tuple[float, float]) -> None:
        gain = self.variance / (self.variance + relative_error**2 + _PROGRAMMING_NOISE**2)
        moved = self.value * (measured / self.value) ** gain
        self.value = min(max(moved, bounds[0]), bounds[1])
        self.variance *= 1 - gain


@dataclass
class Thermometer:
    """An annealer is colder locally than globally, because single qubits still move when groups have frozen.

    The local β is precise and follows drift. The global one, as a share of it, is what suits the whole distribution.

    Attributes:
        probed: The β of uncoupled qubits, which is the first guess and an anchor.
        strength: The `coupling_strength` of the model that was measured last, if any was.
    """

    probed: float
    local: Tracked
    global_share: Tracked
    strength: float | None = None

    @classmethod
    def from_probe(cls, beta: float, *, has_chains: bool) -> Self:
        first_guess = _SHARE_FOR_CHAINS * beta if has_chains else beta
        return cls(beta, Tracked(first_guess, _PROBE_MISMATCH**2), Tracked(1.0, _GLOBAL_MISMATCH**2))

    @classmethod
    def fixed(cls, beta: float) -> Self:
        return cls(beta, Tracked(beta, 0.0), Tracked(1.0, 0.0))

    @property
    def beta(self) -> float:
        return self.local.value * self.global_share.value

    @property
    def stderr(self) -> float:
        return self.beta * math.sqrt(self.local.variance + self.global_share.variance)

    def age(self) -> None:
        """Allow for the time that has passed since it was stored."""
        self.local.variance += _DRIFT_BETWEEN_RUNS**2

    def knows(self, strength: float) -> bool:
        """Whether it has measured a model of about this strength."""
        return self.strength is not None and 1 / _SIMILAR_STRENGTHS < strength / self.strength < _SIMILAR_STRENGTHS

    def observe(self, reading: Reading, strength: float) -> None:
        change = _SENSITIVITY_TO_STRENGTH * math.log(strength / (self.strength or strength))
        self.strength = strength
        for tracked in (self.local, self.global_share):
            tracked.variance += _DRIFT_PER_JOB**2 + change**2
        if not (local := clear_beta(reading.local)):
            return
        bounds = self.probed / _LARGEST_DEPARTURE, self.probed * _LARGEST_DEPARTURE
        self.local.observe(local, (reading.local.stderr or 0) / local, bounds)
        if overall := clear_beta(reading.overall):
            self.global_share.observe(overall / local, (reading.overall.stderr or 0) / overall, _GLOBAL_SHARES)


def coupling_strength(network: Network) -> float:
    """The typical pull on a spin from its couplings, but at least about 1, under which couplings freeze nothing."""
    spin_couplings = network.weights / 4
    return math.sqrt(1 + 2 * float(spin_couplings @ spin_couplings) / network.num_units)


def clear_beta(measured: Temperature) -> float | None:
    """The β, if it stands well clear of zero."""
    is_clear = measured.beta is not None and measured.stderr is not None and measured.beta > 4 * measured.stderr
    return measured.beta if is_clear else None
