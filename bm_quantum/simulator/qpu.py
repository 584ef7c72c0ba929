"""A structured dimod sampler with a real device's limits, prices and flaws."""

import math
import threading
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import dimod
import numpy as np

from bm_quantum.errors import HardwareError, InputError
from bm_quantum.hardware.device import Device
from bm_quantum.kernels import bits
from bm_quantum.kernels.network import Topology
from bm_quantum.limits import Seed, check_number, random_generator
from bm_quantum.model.conversions import bqm_vectors, from_spins
from bm_quantum.samplers.transverse import PathIntegralSampler, RotorSampler
from bm_quantum.simulator.description import describe, identified
from bm_quantum.simulator.thermal import thermal_reads
from bm_quantum.storage import PathLike

__all__ = ["SimulatedQPU"]

_ANNEALERS = {"path-integral": PathIntegralSampler, "rotor": RotorSampler}
_SWEEPS_PER_MICROSECOND = 2
_DRIFT_MEMORY = 0.95
_TOLERANCE = 1e-9


class SimulatedQPU(dimod.Sampler, dimod.Structured):
    """A simulated annealer. Like a real one it rescales problems unless given `auto_scale=False`.

    Args:
        device: "zephyr", "pegasus", or a recorded solver description, as a mapping or a JSON file.
        size, defects: For a lattice, its size (by default a full chip) and the share of dead qubits.
        mode: "thermal" samples in equilibrium. "path-integral" and "rotor" anneal, and so freeze out.
        beta: The hidden inverse temperature; by default typical of the family.
        drift: The standard deviation of log β, which wanders slowly from job to job.
        control_error: The standard deviation of each h and J's fixed error. Each programming adds half as much.
        readout_error: The chance that a qubit is misread.
        seed: Fixes the flaws and the reads.

    Attributes:
        billed: Seconds of access time so far.
    """

    def __init__(
        self,
        device: str | PathLike | Mapping[str, Any] = "zephyr",
        *,
        size: int | None = None,
        defects: float = 0.02,
        mode: str = "thermal",
        beta: float | None = None,
        drift: float = 0.01,
        control_error: float = 0.005,
        readout_error: float = 0.0005,
        seed: Seed = 0,
    ) -> None:
        if mode not in ("thermal", *_ANNEALERS):
            raise InputError(f'mode must be "thermal", "path-integral" or "rotor", not {mode!r}.')
        self._adopt(describe(device, size, defects))
        self._beta = self._device.typical_beta if beta is None else check_number("beta", beta, positive=True)
        self._mode, self._drift = mode, check_number("drift", drift)
        self._control_error = check_number("control_error", control_error)
        self._readout_error = check_number("readout_error", readout_error)
        self._rng, self._lock = random_generator(seed), threading.Lock()
        self._flaws, self._wander, self.billed = self._rng.standard_normal(2**18 - 5), 0.0, 0.0

    def _adopt(self, description: dict[str, Any]) -> None:
        self.description = description
        self._edgelist = sorted((min(edge), max(edge)) for edge in description["properties"]["couplers"])
        self._device = Device(self)
        self.__dict__.pop("_adjacency", None)

    @property
    def properties(self) -> dict[str, Any]:
        return dict(self.description["properties"])

    @property
    def parameters(self) -> dict[str, list[str]]:
        return {name: [] for name in (*self.description["properties"]["parameters"], "label")}

    @property
    def nodelist(self) -> list[int]:
        return sorted(self.description["properties"]["qubits"])

    @property
    def edgelist(self) -> list[tuple[int, int]]:
        return self._edgelist

    def remove_qubits(self, qubits: Iterable[int]) -> None:
        """Change the working graph, as a recalibration of a real device can."""
        lost, properties = set(qubits), self.properties
        properties["qubits"] = [qubit for qubit in properties["qubits"] if qubit not in lost]
        properties["couplers"] = [edge for edge in properties["couplers"] if lost.isdisjoint(edge)]
        self._adopt(identified(self.description["identity"]["name"], properties))

    def sample(
        self,
        bqm: dimod.BinaryQuadraticModel,
        *,
        num_reads: int = 1,
        auto_scale: bool = True,
        answer_mode: str = "histogram",
        label: str | None = None,
        **parameters: Any,
    ) -> dimod.SampleSet:
        labels, topology, fields, couplings = bqm_vectors(bqm.change_vartype("SPIN", inplace=False))
        qubits = self._check_structure(labels, topology)
        seconds = self._check_job(len(labels), num_reads, parameters)
        use = self._use_of_ranges(qubits, topology, fields, couplings)
        if use > 1 + _TOLERANCE and not auto_scale:
            raise HardwareError("The problem is outside the solver's ranges for h, J or summed couplings.")
        scale = 1 / use if auto_scale and use > 0 else 1.0
        with self._lock:
            rows = self._read(
                np.array(labels, np.int64), topology, scale * fields, scale * couplings, num_reads, parameters
            )
            self.billed += seconds
        programming = self._device.seconds(max(1, len(labels)), 0, parameters) * 1e6
        timing = {"qpu_access_time": seconds * 1e6, "qpu_programming_time": programming}
        info = {"timing": timing | {"qpu_sampling_time": seconds * 1e6 - programming}, "problem_id": str(uuid.uuid4())}
        values = 2 * rows - 1 if bqm.vartype is dimod.SPIN else rows
        sampleset = dimod.SampleSet.from_samples_bqm((values, labels), bqm, info=info, sort_labels=False)
        if answer_mode == "raw":
            return sampleset
        merged = sampleset.aggregate()
        return dimod.SampleSet(merged.record[np.argsort(merged.record.energy)], merged.variables, info, bqm.vartype)

    def __repr__(self) -> str:
        return f"<SimulatedQPU {self._device.name}: {len(self._device.qubits):,} qubits, {self._mode}>"

    def _check_structure(self, labels: list[Any], topology: Topology) -> np.ndarray:
        qubits = np.array([self._device.index.get(label, -1) for label in labels], np.int64)
        ends = qubits[topology.first], qubits[topology.second]
        if (qubits < 0).any() or (topology.num_links and not self._device.adjacency[ends].all()):
            raise dimod.exceptions.BinaryQuadraticModelStructureError("The problem is not on the working graph.")
        return qubits

    def _check_job(self, num_qubits: int, num_reads: int, parameters: dict[str, Any]) -> float:
        for name, value in parameters.items():
            low, high = self._device.properties.get(f"{name}_range", (None, None))
            if name not in self._device.parameters:
                raise InputError(f"{name} is not a parameter of this solver.")
            if low is not None and np.isscalar(value) and not low <= value <= high:
                raise HardwareError(f"{name} must be from {low} to {high}.")
        if not 1 <= num_reads <= self._device.most_reads:
            raise HardwareError(f"num_reads must be from 1 to {self._device.most_reads}.")
        seconds = self._device.seconds(max(1, num_qubits), num_reads, parameters)
        if seconds > self._device.longest_job:
            raise HardwareError(f"The problem would run for {seconds:.2f} s, past the solver's limit.")
        return seconds

    def _use_of_ranges(
        self, qubits: np.ndarray, topology: Topology, fields: np.ndarray, couplings: np.ndarray
    ) -> float:
        """The largest share of any range that the problem takes."""
        properties = self._device.properties
        checks = [
            (fields, properties["h_range"]),
            (couplings, properties.get("extended_j_range", properties["j_range"])),
        ]
        low, high = self._device.coupling_sum_range
        if topology.sum_at_units(np.abs(couplings)).max(initial=0) > min(-low, high) or couplings.max(initial=0) < 0:
            groups = self._device.coupling_groups(qubits[topology.first], qubits[topology.second])
            checks.append((np.bincount(groups.ravel(), np.tile(couplings, 2)), (low, high)))
        return float(
            max(max(values.min(initial=0) / low, values.max(initial=0) / high) for values, (low, high) in checks)
        )

    def _read(
        self,
        qubits: np.ndarray,
        topology: Topology,
        fields: np.ndarray,
        couplings: np.ndarray,
        num_reads: int,
        parameters: Any,
    ) -> np.ndarray:
        rng, ends = self._rng, np.sort([qubits[topology.first], qubits[topology.second]], axis=0)
        if not len(qubits):
            return np.zeros((num_reads, 0), np.int8)
        self._wander = _DRIFT_MEMORY * self._wander + math.sqrt(1 - _DRIFT_MEMORY**2) * rng.standard_normal()
        beta = self._beta * math.exp(self._drift * self._wander)

        def felt(values: np.ndarray, places: np.ndarray) -> np.ndarray:
            errors = self._flaws[places % len(self._flaws)] + 0.5 * rng.standard_normal(len(values))
            return beta * (values + self._control_error * errors)

        problem = felt(fields, qubits), felt(couplings, (ends[0] + 1) * 40_507 + ends[1])
        if self._mode == "thermal":
            strongest = couplings.min(initial=0)
            is_chain = (couplings < -self._device.largest_j) | ((couplings == strongest) & (beta * strongest < -1.5))
            rows = thermal_reads(topology, *problem, is_chain, num_reads, rng)
        else:
            microseconds = parameters.get("anneal_schedule", [[parameters.get("annealing_time", 20)]])[-1][0]
            sweeps = max(2, round(_SWEEPS_PER_MICROSECOND * microseconds))
            draws = _ANNEALERS[self._mode](beta).draw(
                from_spins(topology, *problem)[0], num_reads, rng, num_sweeps=sweeps
            )
            rows = bits.unpack(draws.states, num_reads)
        rows.ravel()[rng.integers(rows.size, size=rng.poisson(self._readout_error * rows.size))] ^= 1
        return rows
