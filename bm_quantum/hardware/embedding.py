"""A user's own embedding, given outright or inside one of Ocean's composites."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bm_quantum.errors import HardwareError, InputError
from bm_quantum.hardware.device import Device
from bm_quantum.hardware.layout import Layout
from bm_quantum.kernels.network import Topology
from bm_quantum.model.graph import Label, connected_parts
from bm_quantum.samplers.source import layers

Embedding = dict[Label, tuple[Label, ...]]


def unwrap(qpu: Any, embedding: Any) -> tuple[Any, list[Embedding]]:
    """The sampler whose qubits are to be programmed, and a user's embedding for each copy, if there are any.

    A composite would hide its chains, and mend their breaks with a bias, so only its embedding is kept.
    """
    if getattr(qpu, "embedding", None) is not None and hasattr(qpu, "child"):
        if embedding is not None:
            raise InputError(f"{type(qpu).__name__} has an embedding of its own; give one or the other.")
        qpu, embedding = qpu.child, qpu.embedding
    is_structured = getattr(qpu, "nodelist", None) is not None and hasattr(qpu, "edgelist")
    if not is_structured or any(hasattr(layer, "find_embedding") for layer in layers(qpu)):
        raise InputError(
            f"qpu must be a structured sampler, such as DWaveSampler(), not {type(qpu).__name__}. "
            "Annealer does its own embedding."
        )
    return qpu, [] if embedding is None else _checked(embedding)


def _checked(embedding: Any) -> list[Embedding]:
    try:
        given = [embedding] if isinstance(embedding, Mapping) else list(embedding)
        copies = [{label: tuple(chain) for label, chain in copy.items()} for copy in given]
    except TypeError, AttributeError:
        raise InputError("embedding must map each unit to a list of qubits, or be a list of such mappings.") from None
    qubits = qubits_of(copies)
    if not copies or not all(copy and all(copy.values()) for copy in copies):
        raise InputError("embedding must give every unit at least one qubit.")
    if len(set(qubits)) < len(qubits):
        raise InputError("embedding uses a qubit twice; chains and copies must not overlap.")
    return copies


def qubits_of(copies: Sequence[Embedding]) -> list[Label]:
    return [qubit for copy in copies for chain in copy.values() for qubit in chain]


def layout_from(copies: Sequence[Embedding], device: Device, topology: Topology, labels: Sequence[Label]) -> Layout:
    """The chains of the model's units. Those of other labels, such as clamped units, lie idle."""
    if absent := [label for copy in copies for label in labels if label not in copy]:
        raise InputError(f"The embedding has no chain for unit {absent[0]!r}.")
    chains = [copy[label] for copy in copies for label in labels]
    if unknown := [qubit for chain in chains for qubit in chain if qubit not in device.index]:
        raise HardwareError(f"The embedding uses qubit {unknown[0]!r}, which {device.name} does not have now.")
    qubits = np.array([device.index[qubit] for chain in chains for qubit in chain])
    layout = Layout(device, topology, qubits, np.repeat(np.arange(len(chains)), [len(chain) for chain in chains]))

    is_within = layout.links < 0
    num_parts, _ = connected_parts(len(qubits), layout.wiring.first[is_within], layout.wiring.second[is_within])
    if num_parts > len(chains):
        raise HardwareError(f"A chain of the embedding is not connected on {device.name}.")
    if not layout.has_every_link:
        raise HardwareError(f"The embedding has no coupler on {device.name} for some link of the model.")
    return layout
