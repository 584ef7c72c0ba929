"""Models in other people's formats: dimod's BQM file, and Ising and QUBO problems as JSON."""

import json
import shutil
import struct
from typing import Any, BinaryIO

import dimod
import numpy as np

from bm_quantum.errors import InputError
from bm_quantum.limits import MAX_UNPACKED_BYTES, check_limit
from bm_quantum.model.archive import labels_from_json, labels_to_json
from bm_quantum.model.machine import BoltzmannMachine, check_model
from bm_quantum.storage import PathLike, atomic_write, check_stamp, format_stamp, reading

__all__ = ["read_model", "write_model"]

VERSION = 1
FORMS = ("model", "bqm", "ising", "qubo")


def read_model(path: PathLike) -> BoltzmannMachine:
    """Read our model file, dimod's BQM file or its JSON, or an Ising or QUBO problem as JSON."""
    with reading(path, "model") as file:
        start, size = file.read(8), file.seek(0, 2)
        file.seek(0)
        if not start.startswith(b"PK"):
            check_limit("bytes", size, MAX_UNPACKED_BYTES)
            if start == b"DIMODBQM":
                return BoltzmannMachine.from_bqm(_read_bqm(file, size))
            return _from_json(path, json.load(file))
    return BoltzmannMachine.load(path)


def write_model(model: BoltzmannMachine, path: PathLike, to: str = "model") -> None:
    """Write a model as "model", "bqm", "ising" or "qubo". Only the first keeps the coding."""
    check_model(model)
    if to not in FORMS:
        raise InputError(f"Cannot convert to {to!r}; choose from {', '.join(FORMS)}.")
    if to == "model":
        return model.save(path)
    header = {**format_stamp(to, VERSION), "hidden": labels_to_json(model.hidden)}
    with atomic_write(path) as file:
        if to == "bqm":
            labels_to_json(model.labels)
            with model.to_bqm().to_file() as source:
                shutil.copyfileobj(source, file)
        elif to == "ising":
            h, couplings, offset = model.to_ising()
            terms = {"h": labels_to_json(list(h.items())), "J": _triples(couplings)}
            file.write(json.dumps({**header, **terms, "offset": offset}).encode())
        else:
            qubo, offset = model.to_qubo()
            file.write(json.dumps({**header, "Q": _triples(qubo), "offset": offset}).encode())


def _triples(terms: dict[Any, float]) -> Any:
    return labels_to_json([(*pair, value) for pair, value in terms.items()])


def _read_bqm(file: BinaryIO, size: int) -> dimod.BinaryQuadraticModel:
    """dimod's reader trusts the file's counts and indices, so check them first."""
    (length,) = struct.unpack("<I", file.read(14).ljust(14)[10:])
    header = json.loads(file.read(min(length, size)))
    num_units, num_links = header["shape"]
    real, index, position = (np.dtype(header[key]).newbyteorder("<") for key in ("dtype", "itype", "ntype"))
    units, links = np.dtype([("start", position), ("bias", real)]), np.dtype([("end", index), ("bias", real)])
    if min(num_units, num_links) < 0 or num_units * units.itemsize + 2 * num_links * links.itemsize > size:
        raise ValueError("it is cut short")
    file.read(real.itemsize)
    starts = np.frombuffer(file.read(num_units * units.itemsize), units)["start"]
    ends = np.frombuffer(file.read(2 * num_links * links.itemsize), links)["end"]
    if (np.diff(starts, prepend=0, append=len(ends)) < 0).any() or ((ends < 0) | (ends >= num_units)).any():
        raise ValueError("its links do not fit its variables")
    file.seek(0)
    try:
        return dimod.BinaryQuadraticModel.from_file(file)
    except struct.error as error:
        raise ValueError("it is cut short") from error


def _from_json(path: PathLike, problem: dict[str, Any]) -> BoltzmannMachine:
    if problem.get("type") == "BinaryQuadraticModel":
        labels = labels_from_json(problem["variable_labels"])
        ends = [[labels[unit] for unit in problem[key]] for key in ("quadratic_head", "quadratic_tail")]
        linear = list(zip(labels, problem["linear_biases"], strict=True))
        quadratic = list(zip(*ends, problem["quadratic_biases"], strict=True))
        vartype = problem["variable_type"]
    elif "Q" in problem:
        terms, vartype = _pair_terms(problem["Q"]), "BINARY"
        linear = [(u, value) for u, v, value in terms if u == v]
        quadratic = [term for term in terms if term[0] != term[1]]
    elif "J" in problem:
        quadratic, vartype = _pair_terms(problem["J"]), "SPIN"
        linear = _unit_terms(problem.get("h", []), {label for term in quadratic for label in term[:2]})
    else:
        raise ValueError('JSON needs "h" and "J", or "Q"')
    if "format" in problem:
        check_stamp(path, problem, "qubo" if "Q" in problem else "ising", VERSION)
    bqm = dimod.BinaryQuadraticModel(vartype)
    bqm.add_linear_from(linear)
    bqm.add_quadratic_from(quadratic)
    bqm.offset = problem.get("offset", 0.0)
    return BoltzmannMachine.from_bqm(bqm, labels_from_json(problem.get("hidden", [])))


def _pair_terms(terms: Any) -> list[tuple[Any, Any, float]]:
    if not isinstance(terms, list):
        raise ValueError('write "J" or "Q" as a list of [u, v, value]')
    return [(u, v, float(value)) for u, v, value in labels_from_json(terms)]


def _unit_terms(terms: Any, coupled: set[Any]) -> list[tuple[Any, float]]:
    if isinstance(terms, dict):
        # JSON's keys are always strings, so "3" here is the unit that J calls 3.
        spelt = {str(label): label for label in coupled}
        return [(key if key in coupled else spelt.get(key, key), float(value)) for key, value in terms.items()]
    pairs = [term if isinstance(term, list) else [unit, term] for unit, term in enumerate(terms)]
    return [(label, float(value)) for label, value in labels_from_json(pairs)]
