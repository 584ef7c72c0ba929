"""The Solver API's "qp" format, from the server's side. Ocean's client has only the other direction."""

import base64
from typing import Any

import dimod
import numpy as np


def decode_problem(job: dict[str, Any], properties: dict[str, Any]) -> dimod.BinaryQuadraticModel:
    """`lin` has a value for each working qubit, NaN if unused; `quad` one for each coupler between used qubits."""
    linear, quadratic = (np.frombuffer(base64.b64decode(job["data"][part]), "<f8") for part in ("lin", "quad"))
    qubits, couplers = np.array(properties["qubits"]), np.array(properties["couplers"])
    used = ~np.isnan(linear)
    position = np.full(properties["num_qubits"], -1)
    position[qubits[used]] = np.arange(used.sum())
    ends = position[couplers]
    ends = ends[(ends >= 0).all(axis=1)][quadratic != 0]
    links = (ends[:, 0], ends[:, 1], quadratic[quadratic != 0])
    vartype = "SPIN" if job["type"] == "ising" else "BINARY"
    return dimod.BQM.from_numpy_vectors(linear[used], links, 0.0, vartype, variable_order=qubits[used].tolist())


def encode_answer(sampleset: dimod.SampleSet, num_qubits: int) -> dict[str, Any]:
    qubits, record = np.array(list(sampleset.variables)), sampleset.record
    parts = {
        "active_variables": np.sort(qubits).astype("<i4"),
        "energies": record.energy.astype("<f8"),
        "num_occurrences": record.num_occurrences.astype("<i4"),
        "solutions": np.packbits(record.sample[:, np.argsort(qubits)] > 0, axis=1),
    }
    encoded = {name: base64.b64encode(array.tobytes()).decode() for name, array in parts.items()}
    return {"format": "qp", "num_variables": num_qubits, "timing": sampleset.info["timing"], **encoded}
