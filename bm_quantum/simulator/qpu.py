"""A structured dimod sampler with a real device's limits, prices and flaws."""

import threading
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import dimod
import numpy as np

from bm_quantum.errors import HardwareError, InputError
from bm_quantum.hardware.device import Device
from bm_quantum.hardware.parameters import as_sent, check_solver_parameters
from bm_quantum.kernels import bits
from bm_quantum.kernels.network import Topology
from bm_quantum.limits import Seed, check_number, random_generator
from bm_quantum.model.conversions import bqm_vectors, from_spins
from bm_quantum.samplers.transverse import PathIntegralSampler, RotorSampler
from bm_quantum.simulator import jobs
from bm_quantum.simulator.anneal import Controls, annealed_reads, lone_qubit_beta
from bm_quantum.simulator.chips import chip_of
from bm_quantum.simulator.description import describe, identified
from bm_quantum.simulator.flaws import ErrorSizes, Flaws
from bm_quantum.simulator.thermal import thermal_reads
from bm_quantum.storage import PathLike

__all__ = ["SimulatedQPU"]

_OCEAN_ANNEALERS = {"path-integral": PathIntegralSampler, "rotor": RotorSampler}
_MODES = ("fitted", "thermal", *_OCEAN_ANNEALERS)
_SWEEPS_PER_MICROSECOND = 2
# D-Wave publishes control errors from 0.01 up, χ from −0.015 down, and one wrong read of the whole chip in 1,000.
_PUBLISHED_CONTROL_ERROR, _IDEAL_CONTROL_ERROR = 0.01, 0.005
_SUSCEPTIBILITY = -0.015
_WRONG_READS, _FULL_CHIP = 0.001, 5000


class SimulatedQPU(dimod.Sampler, dimod.Structured):
    """A simulated annealer, fitted to real chips. docs/simulator.md sets it beside them.

    Like a real one, it rescales problems unless given `auto_scale=False`.

    Args:
        device: "zephyr", "pegasus", or a recorded solver description, as a mapping or a JSON file.
        size, defects: For a lattice, its size (by default a full chip) and the share of dead qubits.
        mode: "fitted" anneals as an Advantage2 does on Zephyr, or as an Advantage does on any other graph.
            "thermal" is the ideal device, in equilibrium. "path-integral" and "rotor" are Ocean's models.
        beta: The inverse temperature of uncoupled qubits at 20 µs; by default typical of the family.
        drift: The standard deviation of log β, which wanders slowly from job to job.
        control_error: The standard deviation of each h and J's fixed error; each programming adds half as much.
            By default 0.01 when fitted, where it also sizes the errors in gain and the bias of chains; else 0.005.
        readout_error: The chance that a qubit is misread. By default one read of the whole chip in 1,000 is wrong.
        seed: Fixes the flaws and the reads.

    Attributes:
        billed: Seconds of access time so far.

    Raises:
        InputError: If an argument is not valid.
    """

    def __init__(
        self,
        device: str | PathLike | Mapping[str, Any] = "zephyr",
        *,
        size: int | None = None,
        defects: float = 0.02,
        mode: str = "fitted",
        beta: float | None = None,
        drift: float = 0.01,
        control_error: float | None = None,
        readout_error: float | None = None,
        seed: Seed = 0,
    ) -> None:
        if mode not in _MODES:
            raise InputError(f'mode must be "fitted", "thermal", "path-integral" or "rotor", not {mode!r}.')
        self._adopt(describe(device, size, defects))
        self._mode, self._chip = mode, chip_of(self._device.family)
        typical_beta = lone_qubit_beta(self._chip) if mode == "fitted" else self._device.typical_beta
        self._beta = typical_beta if beta is None else check_number("beta", beta, positive=True)
        self._coldness = self._beta / typical_beta
        if readout_error is None:
            readout_error = _WRONG_READS / _FULL_CHIP
        self._readout_error = check_number("readout_error", readout_error)
        self._rng, self._lock = random_generator(seed), threading.Lock()
        self._flaws = Flaws(_error_sizes(mode, control_error, drift), self._rng)
        self.billed = 0.0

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
        """Run one job, as `DWaveSampler.sample` would.

        Args:
            bqm: A problem on the working graph.
            num_reads, auto_scale, answer_mode, label, parameters: The solver's parameters, as D-Wave defines them.

        Returns:
            The reads, with `timing` and `problem_id` in `info`.

        Raises:
            InputError, HardwareError: If the service would refuse the job, or if this mode cannot honour a control.
        """
        device, parameters = self._device, as_sent(parameters)
        labels, topology, fields, couplings = bqm_vectors(bqm.change_vartype("SPIN", inplace=False))
        qubits = jobs.qubit_numbers(device, labels, topology)
        check_solver_parameters(device, parameters | as_sent({"label": label}))
        if answer_mode not in ("raw", "histogram"):
            raise HardwareError(f'answer_mode must be "raw" or "histogram", not {answer_mode!r}.')
        jobs.refuse_what_has_no_effect(self._mode, parameters)
        if parameters.get("fast_anneal") and fields.any():
            raise HardwareError("fast_anneal needs every h to be zero.")
        controls = jobs.read_controls(labels, parameters, auto_scale)  # type: ignore[arg-type]
        seconds = jobs.checked_seconds(device, len(labels), num_reads, parameters)
        scale = jobs.programmed_scale(device, qubits, topology, fields, couplings, auto_scale)
        with self._lock:
            problem = (np.array(labels, np.int64), topology, scale * fields, scale * couplings)
            rows = self._read(*problem, controls, int(num_reads))
            self.billed += seconds

        programming = device.seconds(max(1, len(labels)), 0, parameters) * 1e6
        timing = {"qpu_access_time": seconds * 1e6, "qpu_programming_time": programming}
        info = {"timing": timing | {"qpu_sampling_time": seconds * 1e6 - programming}, "problem_id": str(uuid.uuid4())}
        values = 2 * rows - 1 if bqm.vartype is dimod.SPIN else rows
        sampleset = dimod.SampleSet.from_samples_bqm((values, labels), bqm, info=info, sort_labels=False)
        if answer_mode == "histogram":
            merged = sampleset.aggregate()
            by_energy = merged.record[np.argsort(merged.record.energy)]
            sampleset = dimod.SampleSet(by_energy, merged.variables, info, bqm.vartype)
        if "max_answers" in parameters:
            return sampleset.truncate(parameters["max_answers"], sorted_by=None)
        return sampleset

    def __repr__(self) -> str:
        return f"<SimulatedQPU {self._device.name}: {len(self._device.qubits):,} qubits, {self._mode}>"

    def _read(
        self,
        qubits: np.ndarray,
        topology: Topology,
        fields: np.ndarray,
        couplings: np.ndarray,
        controls: Controls,
        num_reads: int,
    ) -> np.ndarray:
        if not len(qubits):
            return np.zeros((num_reads, 0), np.int8)
        rng, drift = self._rng, self._flaws.drifted()
        felt, beta = self._flaws.felt(qubits, topology, fields, couplings), drift * self._beta
        scaled = beta * (felt.fields + felt.stray_fields), beta * felt.couplings
        if self._mode == "fitted":
            rows = annealed_reads(self._chip, felt, controls, drift * self._coldness, num_reads, rng)
        elif self._mode == "thermal":
            strongest = couplings.min(initial=0)
            is_chain = (couplings < -self._device.largest_j) | ((couplings == strongest) & (beta * strongest < -1.5))
            rows = thermal_reads(topology, *scaled, is_chain, num_reads, rng)
        else:
            network, _ = from_spins(topology, *scaled)
            sweeps = max(2, round(_SWEEPS_PER_MICROSECOND * controls.schedule[-1][0]))
            draws = _OCEAN_ANNEALERS[self._mode](beta).draw(network, num_reads, rng, num_sweeps=sweeps)
            rows = bits.unpack(draws.states, num_reads)
        misread = rng.integers(rows.size, size=rng.poisson(self._readout_error * rows.size))
        rows.ravel()[misread] ^= 1
        return rows


def _error_sizes(mode: str, control_error: float | None, drift: float) -> ErrorSizes:
    if control_error is None:
        control_error = _PUBLISHED_CONTROL_ERROR if mode == "fitted" else _IDEAL_CONTROL_ERROR
    control, drift = check_number("control_error", control_error), check_number("drift", drift)
    if mode != "fitted":
        return ErrorSizes(control, drift)
    return ErrorSizes(control, drift, gain=control, chain_bias=control, susceptibility=_SUSCEPTIBILITY)
