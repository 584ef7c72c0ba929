"""What the simulated service accepts: the working graph, the ranges, and the controls that a mode can honour."""

from collections.abc import Mapping, Sequence
from typing import Any

import dimod
import numpy as np

from bm_quantum.errors import HardwareError
from bm_quantum.hardware.device import Device, anneal_microseconds, is_reverse_anneal
from bm_quantum.kernels.network import Topology
from bm_quantum.simulator.anneal import Controls

_TOLERANCE = 1e-9
_FITTED_MODE_ONLY = ("h_gain_schedule", "flux_biases", "initial_state")


def qubit_numbers(device: Device, labels: Sequence[Any], topology: Topology) -> np.ndarray:
    """Each variable's place among the device's qubits."""
    qubits = np.array([device.index.get(label, -1) for label in labels], np.int64)
    ends = qubits[topology.first], qubits[topology.second]
    if (qubits < 0).any() or (topology.num_links and not device.adjacency[ends].all()):
        raise dimod.exceptions.BinaryQuadraticModelStructureError("The problem is not on the working graph.")
    return qubits


def checked_seconds(device: Device, num_qubits: int, num_reads: int, parameters: dict[str, Any]) -> float:
    """The job's access time."""
    if not 1 <= num_reads <= device.most_reads or num_reads % 1:
        raise HardwareError(f"num_reads must be a whole number from 1 to {device.most_reads}.")
    seconds = device.seconds(max(1, num_qubits), num_reads, parameters)
    if seconds > device.longest_job:
        raise HardwareError(f"The problem would run for {seconds:.2f} s, past the solver's limit.")
    return seconds


def programmed_scale(
    device: Device, qubits: np.ndarray, topology: Topology, fields: np.ndarray, couplings: np.ndarray, auto_scale: bool
) -> float:
    """What the problem is multiplied by: with `auto_scale`, so that it fills one of the device's ranges."""
    properties = device.properties
    checks = [(fields, properties["h_range"]), (couplings, properties.get("extended_j_range", properties["j_range"]))]
    low, high = device.coupling_sum_range
    if topology.sum_at_units(np.abs(couplings)).max(initial=0) > min(-low, high) or couplings.max(initial=0) < 0:
        groups = device.coupling_groups(qubits[topology.first], qubits[topology.second])
        checks.append((np.bincount(groups.ravel(), np.tile(couplings, 2)), (low, high)))
    use = max(max(values.min(initial=0) / low, values.max(initial=0) / high) for values, (low, high) in checks)
    if auto_scale:
        return float(1 / use) if use > 0 else 1.0
    if use > 1 + _TOLERANCE:
        raise HardwareError("The problem is outside the solver's ranges for h, J or summed couplings.")
    return 1.0


def refuse_what_has_no_effect(mode: str, parameters: Mapping[str, Any]) -> None:
    """A control that the simulation would ignore must not seem to have been applied."""
    ignored = ["anneal_offsets"] if np.any(parameters.get("anneal_offsets")) else []
    if not parameters.get("reinitialize_state", True):
        ignored.append("reinitialize_state=False")
    if ignored:
        raise HardwareError(f"SimulatedQPU does not simulate {ignored[0]}; leave it out.")
    ignored = [name for name in _FITTED_MODE_ONLY if name in parameters]
    # An ideal device is in equilibrium on any schedule. Ocean's two annealers follow only a plain ramp.
    if mode != "thermal" and len(parameters.get("anneal_schedule", ())) > 2:
        ignored.append("a pause or a quench")
    if mode != "thermal" and parameters.get("fast_anneal"):
        ignored.append("fast_anneal")
    if ignored and mode != "fitted":
        raise HardwareError(f'mode="{mode}" does not simulate {ignored[0]}; use the default mode.')


def read_controls(labels: Sequence[int], parameters: Mapping[str, Any], auto_scale: bool) -> Controls:
    """The controls of a job on the qubits `labels`, from its checked parameters."""
    if is_reverse_anneal(parameters) != ("initial_state" in parameters):
        raise HardwareError("A reverse anneal needs both an initial_state and an anneal_schedule that starts at s = 1.")
    ramp = [(0.0, 0.0), (anneal_microseconds(parameters), 1.0)]
    controls = Controls(parameters.get("anneal_schedule", ramp))
    if "h_gain_schedule" in parameters:
        controls = controls._replace(h_gain=parameters["h_gain_schedule"])
    if np.any(parameters.get("flux_biases")):
        if auto_scale:
            raise HardwareError("flux_biases needs auto_scale=False.")
        controls = controls._replace(flux_biases=np.array(parameters["flux_biases"])[labels])
    if "initial_state" in parameters:
        given = parameters["initial_state"]
        values = given if isinstance(given, Mapping) else dict(enumerate(given))
        if unset := [qubit for qubit in labels if values.get(qubit) not in (-1, 0, 1)]:
            raise HardwareError(f"initial_state has no value for qubit {unset[0]}, which the problem uses.")
        controls = controls._replace(initial_state=np.array([values[qubit] > 0 for qubit in labels]))
    return controls
