"""What a structured sampler says of itself: its working graph, its ranges and its prices."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse

from bm_quantum.errors import InputError

# Published single-qubit figures. They serve only until the device has been measured.
_TYPICAL_BETA = {"zephyr": 8.5, "pegasus": 4.8}
# For a sampler that publishes no timing: slower than any current device, so that the budget holds.
_PROGRAMMING_SECONDS, _SECONDS_PER_READ = 0.04, 300e-6


class Device:
    """Qubits are numbered by their place in `qubits`, which holds the sampler's own labels."""

    def __init__(self, qpu: Any) -> None:
        self.properties = properties = _inherited(qpu.properties)
        self.parameters = set(qpu.parameters)
        identity = getattr(getattr(qpu, "solver", None), "identity", None)
        self.name = str(identity.name if identity else properties.get("chip_id", type(qpu).__name__))
        self.graph_id = getattr(getattr(identity, "version", None), "graph_id", None)

        # A live sampler's `edgelist` is sorted in Python on first use, so read the same pairs where they came from.
        qubits, edges = (properties["qubits"], properties["couplers"]) if identity else (qpu.nodelist, qpu.edgelist)
        self.qubits = sorted(qubits) if all(isinstance(qubit, int) for qubit in qubits) else list(qubits)
        self.index = {qubit: position for position, qubit in enumerate(self.qubits)}
        ends = np.fromiter(map(self.index.__getitem__, chain.from_iterable(edges)), np.int64).reshape(-1, 2)
        keys = np.unique(ends.max(axis=1, initial=0) * len(self.qubits) + ends.min(axis=1, initial=len(self.qubits)))
        self.second, self.first = np.divmod(keys, len(self.qubits))

        topology = properties.get("topology") or {}
        self.family, self.shape = topology.get("type"), topology.get("shape")
        self.largest_h = _half_width(properties.get("h_range", (-2, 2)))
        self.largest_j = _half_width(properties.get("j_range", (-1, 1)))
        self.strongest_chain = -float(properties.get("extended_j_range", (-self.largest_j,))[0])
        self.most_reads = int(properties.get("num_reads_range", (1, 10_000))[1])
        self.longest_job = properties.get("problem_run_duration_range", (0, 1e6))[1] / 1e6
        self.typical_beta = _TYPICAL_BETA.get(str(self.family), 5.0)
        self.key = hashlib.sha256(repr((self.name, self.graph_id, self.qubits)).encode() + keys.tobytes()).hexdigest()

    @cached_property
    def adjacency(self) -> scipy.sparse.csr_array:
        ends = np.concatenate([self.first, self.second]), np.concatenate([self.second, self.first])
        return scipy.sparse.csr_array((np.ones(len(ends[0]), np.int32), ends), shape=(len(self.qubits),) * 2)

    def seconds(self, num_qubits: int, num_reads: int, parameters: dict[str, Any]) -> float:
        """The access time that one job should bill."""
        if "version" not in (self.properties.get("problem_timing_data") or ()):
            return _PROGRAMMING_SECONDS + num_reads * (_SECONDS_PER_READ + anneal_microseconds(parameters) / 1e6)
        if is_reverse_anneal(parameters):
            # The estimator wants some state, and does not share the service's default of reinitialising.
            parameters = {"initial_state": [1], "reinitialize_state": True} | parameters
        try:
            return float(self._offline_solver.estimate_qpu_access_time(num_qubits, num_reads, **parameters)) / 1e6
        except (TypeError, ValueError, LookupError) as error:
            raise InputError(f"The solver parameters {parameters} are not valid: {error}.") from None

    @cached_property
    def _offline_solver(self) -> Any:
        from dwave.cloud.solver import StructuredSolver

        bare = {"qubits": [], "couplers": [], "parameters": {}, "supported_problem_types": ["ising"]}
        properties = bare | {"problem_timing_data": self.properties["problem_timing_data"]}
        return StructuredSolver(None, {"identity": {"name": self.name}, "properties": properties})

    def coupling_groups(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For the couplers given, the group that each end belongs to, as an array of shape (2, couplers).

        The device limits the sum of J within each group. A group is a qubit, or on Zephyr half of one.
        """
        groups = 2 * np.stack([first, second])
        if "per_group_coupling_range" not in self.properties or self.family != "zephyr":
            return groups
        import networkx as nx
        from dwave.system.coupling_groups import coupling_groups

        pairs = [(self.qubits[u], self.qubits[v]) for u, v in zip(first.tolist(), second.tolist(), strict=True)]
        graph = nx.Graph(pairs, family="zephyr", rows=(self.shape or [0])[0])
        half = {pair: number % 2 for number, group in enumerate(coupling_groups(graph)) for pair in group}
        return groups + np.array([[half[v, u] for u, v in pairs], [half[pair] for pair in pairs]], np.int64)

    @property
    def coupling_sum_range(self) -> tuple[float, float]:
        names = ("per_group_coupling_range", "per_qubit_coupling_range")
        low, high = next((self.properties[name] for name in names if self.properties.get(name)), (-np.inf, np.inf))
        return float(low), float(high)


def is_reverse_anneal(parameters: Mapping[str, Any]) -> bool:
    return "anneal_schedule" in parameters and parameters["anneal_schedule"][0][1] == 1


def anneal_microseconds(parameters: Mapping[str, Any]) -> float:
    if "anneal_schedule" in parameters:
        return float(parameters["anneal_schedule"][-1][0])
    return float(parameters.get("annealing_time", 20))


def _inherited(properties: Any) -> dict[str, Any]:
    """A composite keeps the device's ranges and prices among its child's properties."""
    own = dict(properties)
    return _inherited(own.pop("child_properties")) | own if "child_properties" in own else own


def _half_width(bounds: Any) -> float:
    """Gauges flip signs, so only the symmetric part of a range can be used."""
    return float(min(-bounds[0], bounds[1]))
