"""One request for samples: its price, its jobs, and what its reads say of the device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bm_quantum.diagnostics.temperature import Temperature
from bm_quantum.errors import HardwareError
from bm_quantum.hardware.costs import Quote, split_into_jobs
from bm_quantum.hardware.layout import Layout
from bm_quantum.hardware.penalty import as_programmed
from bm_quantum.hardware.station import Batch, Job, Sent, Station
from bm_quantum.hardware.thermometer import Thermometer
from bm_quantum.kernels.network import Network
from bm_quantum.model.graph import Label

# So few reads cost less than the programming does.
_FEWEST_PILOT_READS, _MOST_PILOT_ROWS = 50, 10_000
_EXPECTED_INTACT_SHARE = 0.9
# Below this, discarding broken rows costs too much, and they are mended by majority instead.
_LEAST_INTACT_SHARE = 0.05
_COLDEST_PLAUSIBLE_BETA = 30.0


@dataclass
class Request:
    """A model, and how many reads of it are wanted.

    Attributes:
        placement: Each unit's qubit, if the model has its own.
        top_up: Pay for more reads in place of those that are broken or impossible, until there are `num_reads`.
        may_shrink: The caller can correct reads of a model that had to be scaled down to fit the device.
    """

    station: Station
    network: Network
    labels: Sequence[Label]
    placement: Sequence[Label] | None
    num_reads: int
    parameters: dict[str, Any]
    top_up: bool = True
    may_shrink: bool = False
    batches: list[Batch] = field(default_factory=list)
    heat: float = 1.0
    _sent: list[Sent] = field(default_factory=list, init=False)

    @cached_property
    def programmed(self) -> Network:
        """What the device is given, which has penalties in place of groups."""
        return as_programmed(self.network, self.station.submitter.device, self.placement)

    @property
    def layout(self) -> Layout:
        return self.station.layout(self.programmed.topology, self.labels, self.placement)

    @property
    def calibrated_parameters(self) -> dict[str, Any]:
        """Those of the anneal whose temperature sets the scale."""
        return self.parameters

    def thermometer(self, rng: np.random.Generator) -> Thermometer:
        return self.station.thermometer(self.layout, self.calibrated_parameters, rng)

    def quote(self) -> Quote:
        layout, calibration_jobs = self.layout, self._pilot(self.layout)
        if not self.station.is_probed(self.calibrated_parameters):
            calibration_jobs += (self.station.probe_reads(),)
        jobs, calibration = self._jobs(layout), self._price(calibration_jobs, self.calibrated_parameters)
        seconds = calibration + self._price(jobs, self.parameters)
        return Quote(layout, jobs, seconds, calibration, self.station.submitter.ledger.remaining)

    def send(self, rng: np.random.Generator) -> None:
        """Send all the jobs of a request with no `top_up`, and leave their answers to `fulfil`."""
        self.abandon(waits=True)  # any that were sent before the working graph changed
        layout = self._calibrated_layout(rng)
        for reads in self._jobs(layout):
            self._sent.append(self.station.send(self._job(layout, reads, self.parameters, "reads", rng), rng))

    def abandon(self, *, waits: bool) -> None:
        """Give up the jobs that were sent and not collected, as `Submitter.abandon` does."""
        while self._sent:
            self.station.submitter.abandon(self._sent.pop().flight, waits=waits)

    def fulfil(self, rng: np.random.Generator) -> None:
        """Run jobs until `batches` hold enough. After a change of working graph it can be called again."""
        while self._sent:
            self.batches.append(self.station.collect(self._sent.pop(0), rng))
        layout = self._calibrated_layout(rng)
        while jobs := self._jobs(layout):
            if self._price(jobs, self.parameters) > self.station.submitter.ledger.remaining:
                # More chains break than was expected, and what is paid for is better mended than lost.
                self.top_up = False
                jobs = self._jobs(layout)
            for reads in jobs:
                self._run_for_reads(self._job(layout, reads, self.parameters, "reads", rng), rng)

    def rows(self, rng: np.random.Generator, *, exactly: bool) -> tuple[np.ndarray, int]:
        """The rows in random order, and how many of them were not intact, and must be mended."""
        rows, is_intact = self._all_rows()
        order = rng.permutation(len(rows))
        intact = order[is_intact[order]]
        if len(intact) < _LEAST_INTACT_SHARE * len(rows):
            chosen = order[: self.num_reads]
        elif len(intact) >= self.num_reads or not exactly:
            chosen = intact[: self.num_reads]
        else:
            chosen = rng.permutation(np.concatenate([intact, order[~is_intact[order]]])[: self.num_reads])
        return rows.take(chosen, axis=0), int(np.count_nonzero(~is_intact[chosen]))

    def diagnostics(self, rng: np.random.Generator) -> dict[str, Any]:
        """Of all the raw reads. `beta` is theirs for the model as given, so 1 is right."""
        broken, layout = np.concatenate([batch.broken for batch in self.batches]), self.layout
        local = _pooled([(batch.measured.local, batch.scale) for batch in self.batches])
        overall = _pooled([(batch.measured.overall, batch.scale) for batch in self.batches])
        beta, stderr = local if overall.beta is None else overall
        thermometer = self.thermometer(rng)
        return {
            "beta": beta,
            "beta_stderr": stderr,
            "local_beta": local.beta,
            "local_beta_stderr": local.stderr,
            "requested_beta": self.heat,
            "temperature": "undetermined" if beta is None else "measured",
            "device_beta": thermometer.beta,
            "device_beta_stderr": thermometer.stderr,
            "chain_break_fraction": float(broken.mean()),
            "broken_read_fraction": float(np.mean(broken > 0)),
            "impossible_read_fraction": float(np.concatenate([batch.is_impossible for batch in self.batches]).mean()),
            "chain_strength": self.station.strength(layout),
            "copies": layout.copies,
            "longest_chain": int(layout.lengths.max()),
            "solver": layout.device.name,
            "graph_id": layout.device.graph_id,
            "parameters": self.parameters,
            "fixed_beta": self.station.fixed_beta,
        }

    def _calibrated_layout(self, rng: np.random.Generator) -> Layout:
        """Pay for any probe and pilot, but only if the budget covers the rest as well."""
        layout, calibrated = self.layout, self.calibrated_parameters
        if not self.station.is_probed(calibrated):
            self._scale(layout, _COLDEST_PLAUSIBLE_BETA)
        self.station.submitter.ledger.require(self.quote().seconds)
        if pilot := self._pilot(layout):
            self.station.forget(layout, calibrated)
        self.station.thermometer(layout, calibrated, rng)
        for reads in pilot:
            self.station.run(self._job(layout, reads, calibrated, "pilot", rng), rng)
        return layout

    def _job(
        self, layout: Layout, num_reads: int, parameters: dict[str, Any], purpose: str, rng: np.random.Generator
    ) -> Job:
        beta = self.station.thermometer(layout, self.calibrated_parameters, rng).beta
        scale = self._scale(layout, beta)
        self.heat = min(1.0, scale * beta)
        return Job(layout, self.programmed, self.labels, scale, num_reads, parameters, purpose, self.network.topology)

    def _run_for_reads(self, job: Job, rng: np.random.Generator) -> None:
        self.batches.append(self.station.run(job, rng))

    def _all_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Those bought so far, and whether each is possible and has no broken chain."""
        rows = [np.zeros((0, self.network.num_units), np.int8), *(batch.rows for batch in self.batches)]
        return np.concatenate(rows), np.concatenate([np.zeros(0, bool), *(batch.is_intact for batch in self.batches)])

    def _scale(self, layout: Layout, beta: float) -> float:
        largest = self.station.largest_scale(layout, self.programmed)
        if largest * beta < 1 and not self.may_shrink:
            raise HardwareError(
                f"The model is at least {1 / (largest * beta):.3g} times too strong for the ranges of "
                f"{layout.device.name} at its temperature. Scale it down, or leave refine_sweeps on to correct for it "
                "in a forward anneal."
            )
        return min(1 / beta, largest)

    def _pilot(self, layout: Layout) -> tuple[int, ...]:
        """One job measures the temperature and breaks of this very model, which a probe can miss by a third."""
        if not self.top_up or self.station.has_measured(layout, self.programmed, self.calibrated_parameters):
            return ()
        rows = min(_MOST_PILOT_ROWS, self.num_reads / 5)
        reads = max(_FEWEST_PILOT_READS, math.ceil(rows / layout.copies))
        return split_into_jobs(layout, reads, self.calibrated_parameters)[:1]

    def _jobs(self, layout: Layout) -> tuple[int, ...]:
        num_rows = sum(len(batch.rows) for batch in self.batches)
        num_intact = sum(int(batch.is_intact.sum()) for batch in self.batches)
        missing = self._rows_to_buy(layout, self.num_reads - num_rows, self.num_reads - num_intact)
        return split_into_jobs(layout, math.ceil(missing / layout.copies), self.parameters) if missing > 0 else ()

    def _rows_to_buy(self, layout: Layout, missing: int, missing_intact: int) -> float:
        share = self.station.intact_share(layout, self.parameters)
        share = _EXPECTED_INTACT_SHARE if share is None else share
        may_have_flaws = layout.lengths.max() > 1 or len(self.network.topology.groups)
        if not self.top_up or not may_have_flaws or share < _LEAST_INTACT_SHARE:
            return missing
        # A few spare reads cost far less than another programming.
        wanted = max(0, missing_intact)
        return (wanted + 4 * math.sqrt(wanted)) / share * (1 + 0.2 * (1 - share))

    def _price(self, jobs: Sequence[int], parameters: dict[str, Any]) -> float:
        prices = {reads: self.station.submitter.price(reads, parameters) for reads in set(jobs)}
        return sum(prices[reads] for reads in jobs)


def _pooled(measures: list[tuple[Temperature, float]]) -> Temperature:
    """One β for the model, from each job's β of the device and the scale at which the model was programmed."""
    known = [(beta * scale, stderr * scale) for (beta, stderr), scale in measures if beta is not None and stderr]
    if not known:
        return Temperature()
    precision = sum(stderr**-2 for _, stderr in known)
    return Temperature(sum(beta / stderr**2 for beta, stderr in known) / precision, precision**-0.5)
