"""What a request will cost, and how it splits into jobs."""

import math
from dataclasses import dataclass, replace
from typing import Any

from bm_quantum.errors import InputError
from bm_quantum.hardware.device import Device
from bm_quantum.hardware.layout import Layout

_MANAGED = {
    "auto_scale": "rescaling would change the temperature",
    "answer_mode": "every read is needed",
    "max_answers": "every read is needed",
    "fast_anneal": "it cannot apply biases",
    "initial_state": "a reverse anneal does not sample the model",
}


@dataclass(frozen=True)
class Quote:
    """The expected cost of a request, with a small margin.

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

    def repeated(self, times: int) -> "Quote":
        seconds = self.calibration_seconds + times * (self.seconds - self.calibration_seconds)
        return replace(self, jobs=self.jobs * times, seconds=seconds)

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
    one, two = (device.seconds(len(layout.qubits), reads, parameters) for reads in (1, 2))
    each, programming = max(two - one, 1e-9), 2 * one - two
    most = max(1, min(device.most_reads, int((0.98 * device.longest_job - programming) / each)))
    # Control errors average out over jobs, as noise does over reads, so the jobs grow with the reads' root.
    worthwhile = int(2 * math.sqrt(num_reads * each / max(programming, 0.03)))
    count = min(num_reads, max(math.ceil(num_reads / most), worthwhile))
    return tuple(num_reads // count + (job < num_reads % count) for job in range(count))


def check_parameters(device: Device, parameters: dict[str, Any]) -> None:
    """Refuse what the service would, before anything is paid for calibration."""
    for name, value in parameters.items():
        if name in _MANAGED:
            raise InputError(f"Annealer does not take {name}, because {_MANAGED[name]}.")
        if name not in device.parameters:
            known = ", ".join(sorted(device.parameters - {*_MANAGED, "num_reads"}))
            raise InputError(f"{device.name} has no parameter {name!r}; it takes {known}.")
        low, high = device.properties.get(f"{name}_range", (None, None))
        is_number = isinstance(value, int | float)
        if name.endswith(("_time", "_thermalization")) and low is not None and not (is_number and low <= value <= high):
            raise InputError(f"{name} must be from {low:g} to {high:g} microseconds on {device.name}, not {value!r}.")
    if not device.seconds(1, 1, parameters) > 0:
        raise InputError(f"The solver parameters {parameters} give no valid duration.")
