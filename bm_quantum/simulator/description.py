"""Solver descriptions in the Solver API's form: made up for a lattice, or read from a recording."""

import functools
import gzip
import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from bm_quantum.errors import InputError
from bm_quantum.limits import MAX_UNPACKED_BYTES, check_count, check_number
from bm_quantum.storage import PathLike, reading

_PARAMETERS = (
    "anneal_schedule annealing_time answer_mode auto_scale fast_anneal flux_biases flux_drift_compensation "
    "h_gain_schedule initial_state max_answers num_reads programming_thermalization readout_thermalization "
    "reduce_intersample_correlation reinitialize_state"
)
# The ranges are an Advantage2's (Zephyr) and an Advantage's (Pegasus). The timing is fitted to their bills:
# microseconds to program and between reads, and log10 of those to read out at each of these log10 numbers of qubits.
_READOUT_SIZES = [0.0, 1.2, 1.81, 2.41, 3.01, 3.6]
_FAMILIES: dict[str, dict[str, Any]] = {
    "zephyr": {
        "size": 12,
        "ranges": {
            "h_range": [-6.0, 6.0],
            "per_group_coupling_range": [-13.0, 10.0],
            "h_gain_schedule_range": [-1.0, 1.0],
        },
        "timing": (33_592.0, 60.57, [1.37, 1.688, 1.791, 1.916, 1.967, 1.99]),
    },
    "pegasus": {
        "size": 16,
        "ranges": {
            "h_range": [-4.0, 4.0],
            "per_qubit_coupling_range": [-18.0, 15.0],
            "h_gain_schedule_range": [-3.0, 3.0],
        },
        "timing": (14_927.0, 20.58, [1.26, 1.769, 1.924, 2.079, 2.117, 2.24]),
    },
}


def describe(device: str | PathLike | Mapping[str, Any], size: int | None, defects: float) -> dict[str, Any]:
    """The description of "zephyr" or "pegasus", or a recorded one given as a mapping or a JSON file."""
    if isinstance(device, str) and device in _FAMILIES:
        size = check_count("size", _FAMILIES[device]["size"] if size is None else size, least=2, most=32)
        if check_number("defects", defects) > 0.5:
            raise InputError(f"defects is the share of qubits that do not work, at most 0.5, not {defects}.")
        return _lattice(device, size, defects)
    if not isinstance(device, Mapping):
        with reading(device, "solver description") as file:
            stream = gzip.GzipFile(fileobj=file) if str(device).endswith(".gz") else file
            device = dict(json.loads(stream.read(MAX_UNPACKED_BYTES // 20)))
    if not {"qubits", "couplers", "parameters", "problem_timing_data"} <= set(device.get("properties", ())):
        raise InputError('The device must be "zephyr", "pegasus", or a solver description with its "properties".')
    name = device.get("identity", {}).get("name") or device.get("id", "recorded")
    return identified(f"simulated-{name}", device["properties"])


def identified(name: str, properties: Mapping[str, Any]) -> dict[str, Any]:
    """A whole description, whose graph_id follows from the working graph."""
    graph_id = hashlib.sha256(repr((properties["qubits"], properties["couplers"])).encode()).hexdigest()[:10]
    return {
        "identity": {"name": name, "version": {"graph_id": graph_id}},
        "description": "A simulated quantum annealer",
        "properties": {**properties, "chip_id": name, "simulated": True},
    }


@functools.lru_cache(8)
def _lattice(family: str, size: int, defects: float) -> dict[str, Any]:
    import dwave.graphs

    graph = (
        dwave.graphs.zephyr_graph(size, data=False)
        if family == "zephyr"
        else dwave.graphs.pegasus_graph(size, data=False)
    )
    num_qubits = len(graph) if family == "zephyr" else 24 * size * (size - 1)
    graph.remove_nodes_from(np.random.default_rng(0).choice(sorted(graph), int(defects * len(graph)), False).tolist())
    programming, delay, readout = _FAMILIES[family]["timing"]
    timing = {
        "version": "1.0.0",
        "typical_programming_time": programming,
        "default_programming_thermalization": 1000.0,
        "default_annealing_time": 20.0,
        "default_readout_thermalization": 0.0,
        "qpu_delay_time_per_sample": delay,
        "readout_time_model": "pwl_log_log",
        "readout_time_model_parameters": _READOUT_SIZES + readout,
        "decorrelation_max_nominal_anneal_time": 2000.0,
        "decorrelation_time_range": [500.0, 10_000.0],
    }
    for kind in ("with", "without"):
        timing |= {f"reverse_annealing_{kind}_reinit_{part}_time_delta": 0.0 for part in ("prog", "delay")}
    properties = _FAMILIES[family]["ranges"] | {
        "category": "qpu",
        "supported_problem_types": ["ising", "qubo"],
        "topology": {"type": family, "shape": [size, 4] if family == "zephyr" else [size]},
        "num_qubits": num_qubits,
        "qubits": sorted(graph),
        "couplers": sorted(sorted(edge) for edge in graph.edges),
        "j_range": [-1.0, 1.0],
        "extended_j_range": [-2.0, 1.0],
        "num_reads_range": [1, 10_000],
        "problem_run_duration_range": [0.0, 1e6],
        "annealing_time_range": [0.5, 2000.0],
        "fast_anneal_time_range": [0.005, 2000.0],
        "programming_thermalization_range": [0.0, 10_000.0],
        "readout_thermalization_range": [0.0, 10_000.0],
        "max_anneal_schedule_points": 12,
        "max_h_gain_schedule_points": 20,
        "problem_timing_data": timing,
        "parameters": dict.fromkeys(_PARAMETERS.split(), ""),
    }
    return identified(f"simulated-{family}-{size}", properties)
