"""`native_machine`: check the user's arguments, and have the device's graph laid out."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from bm_quantum.choice import choose_sampler, require_annealer
from bm_quantum.data.coding import code_for_training
from bm_quantum.data.matching import labels_of_columns
from bm_quantum.errors import InputError
from bm_quantum.hardware.native import Brief, given_qubits, native_graph
from bm_quantum.limits import check_count
from bm_quantum.model.graph import Label, as_labels, as_names, find_labels, index_labels
from bm_quantum.model.machine import BoltzmannMachine

__all__ = ["native_machine"]


def native_machine(
    visible: Any,
    hidden: int | None = None,
    sampler: Any = "qpu",
    *,
    targets: Iterable[Label] = (),
    placement: Any = None,
    copies: int | None = None,
    data: Any = None,
) -> BoltzmannMachine:
    """An untrained machine on the device's own graph, where each unit is one qubit and needs no chain.

    Args:
        visible: A sequence of labels, or a count. With a count and no other option, the labels are the qubits' own,
            and otherwise they run from 0.
        hidden: A count, which includes the targets' copies; by default, every other qubit.
        sampler: A QPU, by name or as an object. Nothing is submitted.
        targets: The visible units that are to be predicted. Each gets several qubits, whose vote predicts it.
        placement: `{label: qubit}` for some visible units or all, where a target may have a list of qubits; or a
            qubit for each visible unit in turn. The rest are placed for you.
        copies: The qubits that each target gets in all. By default the targets share two for each input.
        data: Training rows. Columns with much mutual information then sit together, and beside their targets.
            A table with categorical columns must be given, since each of those takes several qubits.

    Returns:
        The machine, which keeps its `placement`, `targets` and `copies` through `fit` and `save`.

    Raises:
        InputError: If the device has too few qubits, or an argument is not valid.
        HardwareError: If no QPU can be reached.
    """
    is_count = isinstance(visible, int | np.integer)
    names: Sequence[Label] = as_labels(range(check_count("visible", visible)) if is_count else visible, "visible")
    targets = as_names(() if targets is None else targets, "targets")
    if copies is not None and not targets:
        raise InputError("copies is the number of qubits for each target; give targets too.")
    device = require_annealer(choose_sampler(sampler)).device
    columns, rows = BoltzmannMachine(np.zeros(check_count("visible", len(names))), {}, labels=names), None
    if data is not None:
        columns, coded = code_for_training(columns, data)
        names, targets, rows = columns.visible, labels_of_columns(columns, targets), coded.rows
    brief = Brief(
        num_visible=len(names),
        num_hidden=None if hidden is None else check_count("hidden", hidden, least=0),
        targets=find_labels(index_labels(names), index_labels(targets), "targets").tolist(),
        qubits_of_a_target=None if copies is None else check_count("copies", copies),
        given={} if placement is None else given_qubits(device, names, targets, placement),
        rows=rows,
        groups=columns.graph.topology.groups,
    )
    keeps_qubit_labels = is_count and not targets and placement is None and data is None
    graph = native_graph(device, None if keeps_qubit_labels else names, brief)
    return BoltzmannMachine._assemble(graph, coding=columns.coding if len(brief.groups) else None)
