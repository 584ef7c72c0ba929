"""The Boltzmann machine that users hold."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any, Self

import dimod
import numpy as np
import scipy.sparse

from bm_quantum.errors import InputError
from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.network import Network, Topology
from bm_quantum.model import archive, conversions
from bm_quantum.model.coding import Coding, Column, Variable
from bm_quantum.model.constraints import are_impossible, without_groups
from bm_quantum.model.graph import Graph, Label, Units, layered_graph, unused_label
from bm_quantum.model.parameters import check_magnitudes, parse_parameters, real_array
from bm_quantum.storage import PathLike

__all__ = ["BoltzmannMachine"]


class BoltzmannMachine:
    """Units of 0 or 1, with p(x) ∝ exp(−E(x)) and E(x) = −Σ b_i x_i − Σ_{i<j} w_ij x_i x_j + offset.

    A machine never changes; `fit` returns a new one.

    Args:
        biases: One for each unit, or `{label: bias}`.
        weights: A symmetric dense or SciPy sparse matrix, or `{(label, label): w}`. A zero in a dense
            matrix is no link. A stated zero in the other two forms is a link, which training may change.
        labels: A hashable name for each unit; 0..n−1 by default.
        hidden: The labels of the units that data never shows.
        offset: A constant added to every energy.

    Attributes:
        coding: After `fit`, each visible unit's column name and its values for off and on. The units of a
            categorical column share a name and a value for off, and at most one of them is ever on.
        hints: After `fit` with hidden units, packed states in the machine's modes, which help `sample` find them.
    """

    graph: Graph
    network: Network
    offset: float
    coding: Coding | None
    hints: np.ndarray | None = None

    def __init__(
        self,
        biases: Any,
        weights: Any,
        *,
        labels: Iterable[Label] | None = None,
        hidden: Iterable[Label] = (),
        offset: float = 0.0,
    ) -> None:
        if not isinstance(offset, Real) or not math.isfinite(offset):
            raise InputError(f"offset must be a finite number, not {offset!r}.")
        labels, network = parse_parameters(biases, weights, labels)
        self._set(Graph(labels, hidden, network.topology), network, offset, None)

    def _set(self, graph: Graph, network: Network, offset: float, coding: Coding | None) -> None:
        self.graph, self.network, self.offset, self.coding = graph, network, float(offset), coding

    @classmethod
    def _assemble(
        cls, graph: Graph, network: Network | None = None, offset: float = 0.0, coding: Coding | None = None
    ) -> Self:
        machine, topology = cls.__new__(cls), graph.topology
        zeros = network or Network(topology, np.zeros(topology.num_units + topology.num_links))
        machine._set(graph, zeros, offset, coding)
        return machine

    @classmethod
    def fully_connected(cls, visible: Units, hidden: Units = 0) -> Self:
        """Link every pair of units, with zero parameters. Each argument is a count or a list of labels."""
        return cls._assemble(layered_graph(visible, [hidden], fully_connected=True))

    @classmethod
    def restricted(cls, visible: Units, hidden: Units) -> Self:
        """Link each visible unit to each hidden one, with zero parameters."""
        return cls.deep(visible, hidden)

    @classmethod
    def deep(cls, visible: Units, *layers: Units) -> Self:
        """Link each layer to the next, with zero parameters."""
        if not layers:
            raise InputError("A deep machine needs at least one hidden layer, as in deep(64, 32, 16).")
        return cls._assemble(layered_graph(visible, layers))

    @classmethod
    def from_graph(cls, graph: Any, hidden: Iterable[Label] = ()) -> Self:
        """A unit for each node of a NetworkX graph and a link for each edge, with zero parameters."""
        if not hasattr(graph, "nodes") or not hasattr(graph, "edges"):
            raise InputError(f"Expected a NetworkX graph, not {type(graph).__name__}.")
        # A weight of 1 lets the constructor notice self-links.
        ones = cls(dict.fromkeys(graph.nodes, 0.0), dict.fromkeys(graph.edges(), 1.0), hidden=hidden)
        return cls._assemble(ones.graph)

    @classmethod
    def from_thresholds(cls, thresholds: Any, weights: Any, **options: Any) -> Self:
        """Build a machine from thresholds θ = −b. `options` are the constructor's."""
        flipped = cls(thresholds, weights, **options)
        return flipped.with_parameters(np.concatenate([-flipped.biases, flipped.network.weights]))

    @classmethod
    def from_bqm(cls, bqm: dimod.BinaryQuadraticModel, hidden: Iterable[Label] = ()) -> Self:
        """The machine with the same energies as a BQM of either vartype, where spin +1 is on."""
        labels, network, offset = conversions.plain_from_bqm(bqm)
        check_magnitudes(network.parameters, "Biases and weights")
        return cls._assemble(Graph(labels, hidden, network.topology), network, offset)

    @classmethod
    def from_ising(cls, h: Any, J: Mapping[tuple[Label, Label], float], offset: float = 0.0) -> Self:
        """The machine with energies h·s + Σ J s s + offset, in Ocean's signs."""
        try:
            bqm = dimod.BinaryQuadraticModel("SPIN")
            bqm.add_linear_from(h if isinstance(h, Mapping) else enumerate(h))
            bqm.add_quadratic_from(J)
            bqm.offset = offset
        except (TypeError, ValueError) as error:
            raise InputError(f"h and J are not an Ising problem ({error}). J is {{(u, v): value}}.") from error
        return cls.from_bqm(bqm)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a file that `save` wrote."""
        graph, network, offset, coding, hints = archive.read_model(path)
        return cls._assemble(graph, network, offset, coding).with_hints(hints)

    def save(self, path: PathLike) -> None:
        """Write one .npz file, with no pickle. An existing file is replaced only by a complete one."""
        archive.write_model(path, self.graph, self.network.parameters, self.offset, self.coding, self.hints)

    @property
    def labels(self) -> tuple[Label, ...]:
        return self.graph.labels

    @property
    def visible(self) -> tuple[Label, ...]:
        return self.graph.visible

    @property
    def hidden(self) -> tuple[Label, ...]:
        return self.graph.hidden

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        """The columns that the visible units stand for, each with its `name` and `values`."""
        return self.coding.variables if self.coding else tuple(Variable(label) for label in self.visible)

    @property
    def targets(self) -> tuple[Label, ...]:
        """The visible units that it was built or trained to predict."""
        return tuple(self.labels[unit] for unit in self.graph.targets.units)

    @property
    def copies(self) -> dict[Label, tuple[Label, ...]]:
        """For each target that has several qubits, the hidden units on the others."""
        return self.graph.copies

    @property
    def placement(self) -> dict[Label, Label] | None:
        """Each unit's qubit, if it came from `native_machine`."""
        return None if self.graph.placement is None else dict(self.graph.placement)

    @property
    def links(self) -> list[tuple[Label, Label]]:
        """The linked pairs, in the order that `parameters` uses."""
        ends = zip(self.graph.topology.first.tolist(), self.graph.topology.second.tolist(), strict=True)
        return [(self.labels[first], self.labels[second]) for first, second in ends]

    @property
    def parameters(self) -> np.ndarray:
        """A copy of the biases, followed by the weight of each of `links`."""
        return self.network.parameters.copy()

    @property
    def biases(self) -> np.ndarray:
        return self.network.biases.copy()

    @property
    def thresholds(self) -> np.ndarray:
        return -self.network.biases

    @property
    def weights(self) -> scipy.sparse.csr_array:
        """The symmetric matrix of weights; `.toarray()` makes it dense."""
        starts, neighbours, links = self.graph.topology.adjacency
        entries = (self.network.weights[links], neighbours.astype(np.int32), starts.astype(np.int32))
        return scipy.sparse.csr_array(entries, shape=(len(self.labels),) * 2)

    @cached_property
    def visible_network(self) -> Network:
        """That of the visible units alone, with every hidden one off."""
        return self.network.clamped(self.graph.is_hidden - np.int8(1)) if self.hidden else self.network

    @cached_property
    def visible_to_hidden(self) -> Any:
        """The weights with a row for each visible unit and a column for each hidden one; dense if most exist."""
        block = self.weights[~self.graph.is_hidden][:, self.graph.is_hidden]
        return block.toarray() if 8 * block.nnz >= math.prod(block.shape) else block

    def with_parameters(self, parameters: Any, *, coding: Sequence[Column] | None = None) -> Self:
        """The same graph with other `parameters`."""
        values = real_array(parameters, "Parameters").copy()
        if values.shape != self.network.parameters.shape:
            raise InputError(f"Expected {len(self.network.parameters)} parameters, not shape {values.shape}.")
        check_magnitudes(values, "Parameters")
        network = Network(self.graph.topology, values)
        machine = self._assemble(self.graph, network, self.offset, Coding.of(coding) if coding else self.coding)
        machine.hints = self.hints  # stale ones cost time, but bias nothing
        return machine

    def with_hints(self, hints: np.ndarray | None) -> Self:
        """The same machine with other `hints`: a uint64 array of shape (blocks, units), or None."""
        if hints is not None and not bits.are_states(hints, len(self.labels)):
            raise InputError(f"hints must be packed states of {len(self.labels)} units, as another machine's are.")
        machine = self._assemble(self.graph, self.network, self.offset, self.coding)
        machine.hints = None if hints is None else np.ascontiguousarray(hints)
        return machine

    def with_graph(self, graph: Graph) -> Self:
        """The same machine, on a `graph` that differs only in its targets or placement."""
        return self._assemble(graph, self.network, self.offset, self.coding).with_hints(self.hints)

    def with_bias_unit(self) -> Self:
        """Fold the biases into links to a last unit, "bias". Clamped on, it leaves every energy as it was."""
        old, size = self.graph.topology, len(self.labels)
        topology = Topology(
            size + 1, np.r_[old.first, np.arange(size)], np.r_[old.second, np.full(size, size)], old.groups
        )
        parameters = np.concatenate([np.zeros(size + 1), self.network.weights, self.network.biases])
        graph = Graph([*self.labels, unused_label("bias", self.graph.index)], self.hidden, topology)
        coding = Coding([*self.variables, Variable(graph.labels[-1])]) if len(old.groups) else None
        return self._assemble(graph, Network(topology, parameters), self.offset, coding)

    def energy(self, states: Any) -> Any:
        """The energy of one 0/1 row over all the units, or an array for many rows.

        It is infinite where a categorical column has two values at once.
        """
        rows = self.as_states(states)
        packed = bits.pack(np.atleast_2d(rows))
        energies = gibbs.energies(self.network, packed)[: len(np.atleast_2d(rows))] + self.offset
        energies[are_impossible(self.graph.topology, np.atleast_2d(rows))] = np.inf
        return float(energies[0]) if rows.ndim == 1 else energies

    def energy_gaps(self, states: Any) -> np.ndarray:
        """E(unit off) − E(unit on) for each unit, shaped like `states`."""
        return (self.weights @ self.as_states(states).T).T + self.network.biases

    def as_states(self, states: Any) -> np.ndarray:
        """Check 0/1 rows over all the units. A DataFrame or a mapping is matched by label."""
        if isinstance(states, Mapping) or hasattr(states, "columns"):
            if absent := [label for label in self.labels if label not in states]:
                raise InputError(f"The states have no value for unit {absent[0]!r}; give every unit.")
            states = np.transpose([states[label] for label in self.labels])
        is_compact = isinstance(states, np.ndarray) and states.dtype.kind in "biuf"
        rows = states if is_compact else real_array(states, "States")
        if rows.ndim not in (1, 2) or rows.shape[-1] != len(self.labels):
            raise InputError(f"States need a value for each of {len(self.labels)} units, not shape {rows.shape}.")
        if (wrong := (rows != 0) & (rows != 1)).any():
            raise InputError(f"States must be 0 or 1, not {rows[wrong][0]}. For spins s, pass (s + 1) // 2.")
        return rows.astype(np.int8, copy=False)

    def to_bqm(self, vartype: Any = "BINARY") -> dimod.BinaryQuadraticModel:
        """A "BINARY" or "SPIN" BQM with the same labels and energies. Penalties give a category one value at a time."""
        return conversions.to_bqm(self.network, self.labels, self.offset, vartype, self.graph.placement)

    def to_ising(self) -> tuple[dict[Label, float], dict[tuple[Label, Label], float], float]:
        """(h, J, offset), with E = h·s + Σ J s s + offset."""
        penalised = self._with_penalties()
        fields, couplings, constant = conversions.to_spins(penalised.network)
        h = dict(zip(self.labels, fields.tolist(), strict=True))
        return h, dict(zip(penalised.links, couplings.tolist(), strict=True)), self.offset + constant

    def to_qubo(self) -> tuple[dict[tuple[Label, Label], float], float]:
        """(Q, offset), with E = Σ Q x x + offset."""
        penalised = self._with_penalties()
        pairs = [*zip(self.labels, self.labels, strict=True), *penalised.links]
        return dict(zip(pairs, (-penalised.network.parameters).tolist(), strict=True)), self.offset

    def spin_parameters(self) -> tuple[np.ndarray, scipy.sparse.csr_array, float]:
        """(b̃, w̃, c), with E = −b̃·s − Σ_{i<j} w̃_ij s_i s_j + c and s = 2x − 1."""
        fields, _, constant = conversions.to_spins(self.network)
        return -fields, self.weights / 4, self.offset + constant

    def _with_penalties(self) -> Self:
        """For other programs, which know nothing of categories."""
        if not len(self.graph.topology.groups):
            return self
        network = without_groups(self.network)
        return self._assemble(Graph(self.labels, self.hidden, network.topology), network, self.offset)

    def __repr__(self) -> str:
        largest = np.abs(self.network.weights).max(initial=0)
        weights = f"largest weight {largest:.3g}" if self.network.parameters.any() else "untrained"
        columns = f" for {len(self.variables)} columns" if len(self.graph.topology.groups) else ""
        sizes = (
            f"{len(self.visible)} visible{columns}, {len(self.hidden)} hidden, {self.graph.topology.num_links} links"
        )
        return f"<BoltzmannMachine: {sizes}, {weights}>"


def check_model(model: object) -> None:
    if not isinstance(model, BoltzmannMachine):
        raise InputError(
            f"Expected a BoltzmannMachine, not {type(model).__name__}. "
            "Use BoltzmannMachine.from_bqm(bqm), BoltzmannMachine.load(path), or a fit result's .model."
        )
