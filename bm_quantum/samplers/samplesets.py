"""The one place where a dimod SampleSet becomes rows in a model's order, and the reverse."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import dimod
import numpy as np

from bm_quantum.errors import InputError, SamplerError
from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.network import Network
from bm_quantum.model.graph import Label


class Draws(NamedTuple):
    """`num_reads` equally weighted states at β = 1, packed, and what their sampler said of them."""

    states: np.ndarray
    num_reads: int
    info: dict[str, Any]


def read_sampleset(sampleset: dimod.SampleSet, labels: Sequence[Label]) -> tuple[np.ndarray, np.ndarray]:
    """Return 0/1 rows with a column for each of `labels`, and how often each row occurred."""
    if not isinstance(sampleset, dimod.SampleSet):
        raise InputError(f"Expected a dimod.SampleSet, not {type(sampleset).__name__}.")
    columns = {label: column for column, label in enumerate(sampleset.variables)}
    if absent := [label for label in labels if label not in columns]:
        raise SamplerError(f"The samples have no variable {absent[0]!r}; they must cover the model's units.")
    if len(columns) > len(labels):
        extra = next(iter(columns.keys() - set(labels)))
        raise SamplerError(f"The samples have a variable {extra!r} that the model lacks; unembed or drop it.")
    values, counts = sampleset.record.sample, sampleset.record.num_occurrences
    on, off = values == 1, -1 if sampleset.vartype is dimod.SPIN else 0
    if not (on | (values == off)).all():
        raise SamplerError(f"The samples hold values other than {off} and 1; check their vartype.")
    if not (np.isfinite(counts) & (counts >= 0) & (counts == np.round(counts))).all():
        raise SamplerError("The samples' num_occurrences must be whole numbers, 0 or more.")
    order = [columns[label] for label in labels]
    return (on if order == sorted(order) else on.take(order, axis=1)).view(np.int8), counts.astype(np.int64)


def make_sampleset(
    draws: Draws, network: Network, labels: Sequence[Label], offset: float, vartype: Any = dimod.BINARY
) -> dimod.SampleSet:
    rows = bits.unpack(draws.states, draws.num_reads)
    if vartype is dimod.SPIN:
        rows += rows - 1
    energies = gibbs.energies(network, draws.states)[: draws.num_reads] + offset
    fields = [("sample", np.int8, rows.shape[1:]), ("energy", np.float64), ("num_occurrences", np.int64)]
    record = np.recarray(len(rows), fields)
    record["sample"], record["energy"], record["num_occurrences"] = rows, energies, 1
    return dimod.SampleSet(record, labels, draws.info, vartype)


def read_states(name: str, states: Any, labels: Sequence[Label]) -> np.ndarray:
    """The option `name`, which holds states in any form that dimod takes, as 0/1 rows."""
    if not isinstance(states, dimod.SampleSet):
        try:
            values, names = dimod.as_samples((states, labels) if isinstance(states, np.ndarray) else states)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} are not samples of this model ({error}).") from error
        vartype = "SPIN" if (values < 0).any() else "BINARY"
        states = dimod.SampleSet.from_samples((values, names), vartype, np.zeros(len(values)))
    rows = np.repeat(*read_sampleset(states, labels), axis=0)
    if not len(rows):
        raise InputError(f"{name} is empty; give at least one state.")
    return rows
