"""The model file. Its layout is described in docs/formats.md."""

from dataclasses import astuple
from typing import Any

import numpy as np
from dimod.variables import deserialize_variable

from bm_quantum.errors import InputError
from bm_quantum.kernels import bits, groups
from bm_quantum.kernels.network import Network, Topology
from bm_quantum.model.coding import Coding, Column, Variable
from bm_quantum.model.graph import Graph, canonical_links
from bm_quantum.model.parameters import check_magnitudes
from bm_quantum.storage import PathLike, read_archive, write_archive

VERSION = 4


def labels_to_json(label: Any) -> Any:
    """A label, or a sequence of them, as JSON that `labels_from_json` turns back into the same types."""
    if isinstance(label, tuple | list):
        return [labels_to_json(part) for part in label]
    label = label.item() if isinstance(label, np.generic) else label
    if label is None or isinstance(label, str | int | float):
        return label
    raise InputError(f"The label {label!r} cannot be stored. Use numbers, strings, or tuples of them.")


labels_from_json = deserialize_variable


def write_model(
    path: PathLike, graph: Graph, parameters: np.ndarray, offset: float, coding: Coding | None, hints: np.ndarray | None
) -> None:
    header = {"labels": labels_to_json(graph.labels), "offset": offset, "coding": labels_to_json(coding)}
    header |= _roles_to_json(graph) | _table_to_json(coding)
    arrays = {
        "hidden": graph.is_hidden,
        "biases": parameters[: len(graph.labels)],
        "links": np.stack([graph.topology.first, graph.topology.second], axis=1),
        "weights": parameters[len(graph.labels) :],
    }
    if hints is not None:
        arrays["hints"] = hints
    write_archive(path, "model", VERSION, header, arrays)


def read_model(path: PathLike) -> tuple[Graph, Network, float, Coding | None, np.ndarray | None]:
    with read_archive(path, "model", VERSION) as (header, arrays):
        labels = labels_from_json(header["labels"])
        topology, parameters = stored_network(len(labels), arrays)
        coding, offset = _stored_coding(header), float(header["offset"])
        is_hidden = arrays["hidden"].astype(bool, casting="safe")
        if not np.isfinite(offset) or (coding is not None and len(coding) != np.count_nonzero(~is_hidden)):
            raise ValueError("its header does not fit its units")
        if coding is not None and coding.has_categories:
            topology = _with_groups(topology, coding, is_hidden)
        graph = Graph(labels, [labels[unit] for unit in np.flatnonzero(is_hidden)], topology)
        graph = _with_stored_roles(graph, header)
        hints = arrays.get("hints")
        if hints is not None and not bits.are_states(hints, len(labels)):
            raise ValueError("its hints do not fit its units")
        return graph, Network(topology, parameters), offset, coding, hints


def _table_to_json(coding: Coding | None) -> dict[str, Any]:
    if coding is None:
        return {}
    variables = [labels_to_json(astuple(variable)) for variable in coding.variables]
    return {
        "variables": variables,
        "left_out": labels_to_json(coding.left_out),
        "counts": labels_to_json(coding.counts),
    }


def _stored_coding(header: dict[str, Any]) -> Coding | None:
    if "variables" not in header:  # before version 4, every column had two values
        return header["coding"] and Coding.of([Column(*column) for column in labels_from_json(header["coding"])])
    variables = [Variable(*fields) for fields in labels_from_json(header["variables"])]
    for variable in variables:
        has_its_values = variable.width == 1 or (variable.width > 1 and variable.is_category)
        if not has_its_values or variable.reference not in range(len(variable.values)):
            raise ValueError(f"its column {variable.name!r} has no valid values")
    return Coding(variables, labels_from_json(header["left_out"]), labels_from_json(header["counts"]))


def _with_groups(topology: Topology, coding: Coding, is_hidden: np.ndarray) -> Topology:
    spans = groups.groups_of(np.diff(coding.bounds))
    visible = np.flatnonzero(~is_hidden)
    found = np.stack([visible[spans[:, 0]], visible[spans[:, 1] - 1] + 1], axis=1)
    grouped, kept = topology.with_groups(found)
    if not kept.all() or (np.diff(found) != np.diff(spans)).any():
        raise ValueError("its categories do not fit its units")
    return grouped


def _roles_to_json(graph: Graph) -> dict[str, Any]:
    roles: dict[str, Any] = {}
    if graph.targets.units:
        roles["targets"] = labels_to_json([graph.labels[unit] for unit in graph.targets.units])
        roles["targets_are_exclusive"] = graph.targets.are_exclusive
    if graph.placement is not None:
        roles["placement"] = labels_to_json(list(graph.placement.values()))
        roles["copies"] = labels_to_json(list(graph.copies.items()))
    return roles


def _with_stored_roles(graph: Graph, header: dict[str, Any]) -> Graph:
    if "targets" in header:
        are_exclusive = bool(header["targets_are_exclusive"])
        graph = graph.with_targets(labels_from_json(header["targets"]), are_exclusive=are_exclusive)
    if "placement" in header:
        graph = graph.placed(labels_from_json(header["placement"]), dict(labels_from_json(header["copies"])))
    return graph


def stored_network(num_units: int, arrays: dict[str, np.ndarray]) -> tuple[Any, np.ndarray]:
    """Check stored arrays before compiled code, which trusts its indices, ever sees them."""
    first, second = arrays["links"].astype(np.int64, casting="safe").T
    biases, weights = (arrays[name].astype(np.float64, casting="safe") for name in ("biases", "weights"))
    topology, links = canonical_links(num_units, first, second)
    in_range = ((first >= 0) & (first < second) & (second < num_units)).all()
    sizes = (biases.shape, weights.shape, topology.num_links)
    if not in_range or sizes != ((num_units,), links.shape, len(links)):
        raise ValueError("its links and parameters do not fit its units")
    parameters = np.concatenate([biases, weights[np.argsort(links)]])
    check_magnitudes(parameters, "Parameters")
    return topology, parameters
