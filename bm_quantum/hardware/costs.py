"""What a request will cost, and how it splits into jobs."""

import math
from dataclasses import dataclass, replace
from typing import Any

from bm_quantum.errors import InputError
from bm_quantum.hardware.device import Device, is_reverse_anneal
from bm_quantum.hardware.layout import Layout
from bm_quantum.hardware.parameters import as_sent, check_solver_parameters

MANAGED_PARAMETERS = {
    "auto_scale": "rescaling would change the temperature",
    "answer_mode": "every read is needed",
    "max_answers": "every read is needed",
    "initial_state": "a reverse anneal starts from the model's own states; give initial_states to sample",
    "beta": "a request is always for β = 1. Scale the model or, to fix the device's own β, give fixed_beta",
    "h_gain_schedule": "it would change the model's biases; scale those instead",
    "flux_biases": "they would act as biases that no gauge or temperature accounts for",
}
_USUAL_MARGIN = 1.02
# Recorded Advantage jobs took about 0.7 ms longer to program than the solver's estimate.
_SPARE_SECONDS = 0.001


@dataclass
class Tariff:
    """Bounds a job's bill from above. A bill that passes the solver's estimate widens `margin` for later jobs."""

    margin: float = _USUAL_MARGIN

    def price(self, device: Device, num_reads: int, parameters: dict[str, Any]) -> float:
        return self.margin * _estimate(device, num_reads, parameters) + _SPARE_SECONDS

    def observe(self, device: Device, num_reads: int, parameters: dict[str, Any], billed: float) -> None:
        self.margin = max(self.margin, _USUAL_MARGIN * billed / _estimate(device, num_reads, parameters))


def _estimate(device: Device, num_reads: int, parameters: dict[str, Any]) -> float:
    """Readout depends on where the qubits lie as well as on their number, so allow for reading the whole chip."""
    return device.seconds(len(device.qubits), num_reads, parameters)


@dataclass(frozen=True)
class Quote:
    """The cost of a request, with a small margin.

    Attributes:
        jobs: The number of reads in each job, calibration aside.
        seconds: QPU access time, of which `calibration_seconds` will not be paid again.
        remaining: What is left of the budget beforehand.
    """

    layout: Layout
    jobs: tuple[int, ...]
    seconds: float
    calibration_seconds: float
    remaining: float

    @property
    def affordable(self) -> bool:
        return self.seconds <= self.remaining

    def repeated(self, times: int) -> Quote:
        calibration = self.calibration_seconds if times else 0.0
        seconds = calibration + times * (self.seconds - self.calibration_seconds)
        return replace(self, jobs=self.jobs * times, seconds=seconds, calibration_seconds=calibration)

    def __repr__(self) -> str:
        layout, verdict = self.layout, "within" if self.affordable else "PAST"
        return (
            f"Layout: {layout.copies} copies on {len(layout.qubits):,} of {len(layout.device.qubits):,} qubits of "
            f"{layout.device.name}, longest chain {layout.lengths.max()}\n"
            f"Jobs: {len(self.jobs)}, with {sum(self.jobs):,} reads of the chip in all\n"
            f"QPU time: {self.seconds:.3f} seconds, including {self.calibration_seconds:.3f} to calibrate; "
            f"{verdict} the {self.remaining:g} left in the budget"
        )


def split_into_jobs(layout: Layout, num_reads: int, parameters: dict[str, Any]) -> tuple[int, ...]:
    """Equal jobs, each within the device's limits."""
    device = layout.device
    one, two = (_estimate(device, reads, parameters) for reads in (1, 2))
    each, programming = max(two - one, 1e-9), 2 * one - two
    most = max(1, min(device.most_reads, int((0.98 * device.longest_job - programming) / each)))
    # Control errors average out over jobs, as noise does over reads, so the jobs grow with the reads' root.
    worthwhile = int(2 * math.sqrt(num_reads * each / max(programming, 0.03)))
    count = min(num_reads, max(math.ceil(num_reads / most), worthwhile))
    return tuple(num_reads // count + (job < num_reads % count) for job in range(count))


def checked_parameters(device: Device, given: dict[str, Any]) -> dict[str, Any]:
    """The parameters as they will be sent. What the service would refuse is refused before anything is paid."""
    parameters = as_sent(given)
    if parameters.get("auto_scale") is False:
        del parameters["auto_scale"]
    for name in parameters:
        if name in MANAGED_PARAMETERS:
            raise InputError(f"Annealer does not take {name}, because {MANAGED_PARAMETERS[name]}.")
        if name not in device.parameters or name == "num_reads":
            known = ", ".join(sorted(device.parameters - {*MANAGED_PARAMETERS, "num_reads"}))
            raise InputError(f"{device.name} has no parameter {name!r}; it takes {known}.")
    check_solver_parameters(device, parameters)
    if "reinitialize_state" in parameters and not is_reverse_anneal(parameters):
        raise InputError("reinitialize_state is for a reverse anneal, whose anneal_schedule starts at s = 1.")
    if not device.seconds(1, 1, parameters) > 0:
        raise InputError(f"The solver parameters {parameters} give no valid duration.")
    return parameters
