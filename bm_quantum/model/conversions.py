"""Bits to spins, and our signs to Ocean's. Every state keeps its energy, constant included.

This is the one module where signs change: we write E = −b·x − Σ w x x, and Ocean E = h·s + Σ J s s.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import dimod
import numpy as np

from bm_quantum.errors import InputError
from bm_quantum.kernels.network import Network, Topology
from bm_quantum.limits import MAX_LINKS, MAX_UNITS, check_limit
from bm_quantum.model.constraints import without_groups
from bm_quantum.model.graph import Label, canonical_links
from bm_quantum.model.parameters import check_magnitudes

_PLACEMENT, _GROUPS = "_bm_quantum_placement", "_bm_quantum_groups"


def to_spins(network: Network) -> tuple[np.ndarray, np.ndarray, float]:
    """Return (h, J, offset) in Ocean's signs, for s = 2x − 1."""
    biases, weights = network.biases, network.weights
    fields = -biases / 2 - network.topology.sum_at_units(weights) / 4
    return fields, -weights / 4, float(-biases.sum() / 2 - weights.sum() / 4)


def from_spins(topology: Topology, fields: np.ndarray, couplings: np.ndarray) -> tuple[Network, float]:
    """Return the network of an Ising problem in Ocean's signs, and the constant to add to its energies."""
    biases = 2 * topology.sum_at_units(couplings) - 2 * fields
    return Network(topology, np.concatenate([biases, -4 * couplings])), float(couplings.sum() - fields.sum())


def to_bqm(
    network: Network,
    labels: Sequence[Label] | None = None,
    offset: float = 0.0,
    vartype: Any = "BINARY",
    placement: Mapping[Label, Label] | None = None,
) -> dimod.BinaryQuadraticModel:
    """Groups become penalties.

    They and a `placement` also travel with the BQM, since dimod's interface gives a sampler nothing else.
    """
    try:
        vartype = dimod.as_vartype(vartype)
    except TypeError:
        raise InputError(f'vartype must be "BINARY" or "SPIN", not {vartype!r}.') from None
    groups, network = network.topology.groups, without_groups(network)
    is_spin = vartype is dimod.SPIN
    linear, quadratic, constant = to_spins(network) if is_spin else (-network.biases, -network.weights, 0.0)
    bqm = bqm_from_vectors(network.topology, linear, quadratic, offset + constant, vartype, labels)
    if placement is not None:
        vars(bqm)[_PLACEMENT] = placement
    if len(groups):
        vars(bqm)[_GROUPS] = (groups, bqm.copy())
    return bqm


def placement_of(bqm: dimod.BinaryQuadraticModel) -> list[Label] | None:
    """The qubit of each variable, if the BQM came from a machine that has a placement."""
    placement = vars(bqm).get(_PLACEMENT)
    if placement is None or not all(label in placement for label in bqm.variables):
        return None
    return [placement[label] for label in bqm.variables]


def bqm_from_vectors(
    topology: Topology,
    linear: np.ndarray,
    quadratic: np.ndarray,
    offset: float,
    vartype: Any,
    labels: Sequence[Label] | None,
) -> dimod.BinaryQuadraticModel:
    links = (topology.second, topology.first, quadratic)
    return dimod.BinaryQuadraticModel.from_numpy_vectors(linear, links, offset, vartype, variable_order=labels)


def bqm_vectors(bqm: dimod.BinaryQuadraticModel) -> tuple[list[Label], Topology, np.ndarray, np.ndarray]:
    """Return the labels, the canonical topology, and the BQM's own linear and quadratic biases."""
    if not isinstance(bqm, dimod.BinaryQuadraticModel):
        raise InputError(f"Expected a dimod.BinaryQuadraticModel, not {type(bqm).__name__}; see model.to_bqm().")
    check_limit("units", bqm.num_variables, MAX_UNITS)
    check_limit("links", bqm.num_interactions, MAX_LINKS)
    labels = list(bqm.variables)
    linear, (rows, columns, values), offset = bqm.to_numpy_vectors(labels)
    topology, links = canonical_links(len(labels), rows, columns)
    linear, quadratic = linear.astype(np.float64), np.empty(topology.num_links)
    quadratic[links] = values
    check_magnitudes(np.concatenate([linear, quadratic]), "The BQM's biases")
    if not np.isfinite(float(offset)):
        raise InputError("The BQM's offset must be finite.")
    return labels, topology, linear, quadratic


def from_bqm(bqm: dimod.BinaryQuadraticModel) -> tuple[list[Label], Network, float]:
    """As `plain_from_bqm`, but with groups in place of penalties if the BQM is just as `to_bqm` made it."""
    labels, network, offset = plain_from_bqm(bqm)
    groups, as_made = vars(bqm).get(_GROUPS, (None, None))
    if groups is None or labels != list(as_made.variables) or not bqm.is_equal(as_made):
        return labels, network, offset
    topology, kept = network.topology.with_groups(groups)
    return labels, Network(topology, np.concatenate([network.biases, network.weights[kept]])), offset


def plain_from_bqm(bqm: dimod.BinaryQuadraticModel) -> tuple[list[Label], Network, float]:
    """Return the labels, the network, and the constant to add to its energies."""
    labels, topology, linear, quadratic = bqm_vectors(bqm)
    if bqm.vartype is dimod.SPIN:
        network, constant = from_spins(topology, linear, quadratic)
        return labels, network, float(bqm.offset) + constant
    return labels, Network(topology, -np.concatenate([linear, quadratic])), float(bqm.offset)
