"""The untrained machine that a command or a spec describes in a few words."""

from collections.abc import Sequence
from typing import Any

from bm_quantum.errors import InputError
from bm_quantum.limits import check_count
from bm_quantum.model.graph import Label
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.native import native_machine

STRUCTURES = ("full", "native")


def machine_for(
    data: Any, structure: str | None, layers: Sequence[int] | None, targets: Sequence[Label], copies: Any, qpu: Any
) -> BoltzmannMachine:
    """A machine over the columns of the DataFrame `data`.

    Args:
        structure: One of `STRUCTURES`, or None to link each layer to the next.
        layers: The number of hidden units in each. None is every other qubit if native, and otherwise none.
        targets, copies, qpu: For `native_machine`.
    """
    visible = list(data.columns)
    sizes = [check_count("hidden", size, least=0) for size in layers or ()]
    if structure and len(sizes) > 1:
        raise InputError(f"A {structure} machine has no layers, so hidden must be one number.")
    if structure == "native":
        hidden = sum(sizes) if sizes else None
        return native_machine(visible, hidden, qpu, targets=targets, copies=copies, data=data)
    if copies is not None:
        raise InputError("copies is for the targets of a native machine.")
    if structure == "full" or not any(sizes):
        return BoltzmannMachine.fully_connected(visible, sum(sizes))
    return BoltzmannMachine.deep(visible, *sizes)
