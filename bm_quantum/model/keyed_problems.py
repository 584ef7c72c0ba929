"""Ising and QUBO problems under the keys "h", "J" and "Q": a JSON object, or the arrays of an .npz or .mat file."""

import difflib
import logging
import math
from collections.abc import Mapping
from typing import Any

import dimod
import numpy as np

from bm_quantum.errors import FormatError
from bm_quantum.model.archive import labels_from_json
from bm_quantum.model.graph import Label
from bm_quantum.model.matrices import MATRIX, TRIPLES, as_square, bqm_from_matrix, find_layout, is_number

TERM_KEYS = frozenset({"h", "J", "Q"})
_KEYS = ("h", "J", "Q", "offset", "hidden", "layout", "vartype", "format", "version")

logger = logging.getLogger("bm_quantum")


def read_problem(problem: Mapping[str, Any]) -> tuple[dimod.BinaryQuadraticModel, list[Label]]:
    """The problem, and the labels of its hidden units.

    Raises:
        FormatError: If a key or its value is wrong. The message names the key.
    """
    problem = {key: value for key, value in problem.items() if value is not None or key in TERM_KEYS}
    _check_keys(problem)
    key, vartype = ("Q", "BINARY") if "Q" in problem else ("J", "SPIN")
    if str(problem.get("vartype", vartype)).upper() != vartype:
        raise FormatError(f'"vartype" is {problem["vartype"]!r}, but "Q" is for BINARY, and "h" and "J" for SPIN.')
    terms, fields = problem.get(key, []), problem.get("h", [])
    if _layout(problem, key) == MATRIX:
        bqm = _from_matrix(as_square(terms, f'"{key}"'), fields, vartype)
    else:
        bqm = _from_triples(_triples(terms, key), fields, vartype)
    bqm.offset = _number(problem.get("offset", 0.0), '"offset"')
    return bqm, _hidden_units(problem.get("hidden", []), bqm)


def as_problem(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Named arrays as `read_problem` takes them. MATLAB makes a matrix even of a number."""
    problem: dict[str, Any] = {**arrays, "layout": MATRIX if arrays.keys() & {"J", "Q"} else TRIPLES}
    for key in arrays.keys() & {"h", "hidden"}:
        problem[key] = np.atleast_1d(arrays[key].squeeze()).tolist()
    for key in arrays.keys() & {"offset", "vartype"}:
        problem[key] = arrays[key].squeeze().tolist()
    return problem


def _check_keys(problem: Mapping[str, Any]) -> None:
    if "Q" in problem and (others := sorted(problem.keys() & {"h", "J"})):
        raise FormatError(f'It has both "Q" and "{others[0]}"; give either a QUBO or an Ising problem.')
    unknown = [key for key in problem if key not in _KEYS]
    absent = {key.lower(): key for key in _KEYS if key not in problem}
    has_couplings = "J" in problem or "Q" in problem
    for key in unknown:
        if meant := difflib.get_close_matches(key.lower(), absent, n=1, cutoff=0.8):
            raise FormatError(f'It has the unknown key "{key}"; write "{absent[meant[0]]}" if that is meant.')
        if not has_couplings and isinstance(problem[key], list | dict | np.ndarray):
            raise FormatError(f'It has the unknown key "{key}", and no "J"; put any couplings under "J".')
    if unknown:
        logger.warning("The model's file has keys that are not read: %s.", ", ".join(f'"{key}"' for key in unknown))


def _layout(problem: Mapping[str, Any], key: str) -> str:
    terms = problem.get(key, [])
    is_rows = isinstance(terms, list) and all(isinstance(row, list) for row in terms)
    if not is_rows and not isinstance(terms, np.ndarray):
        raise FormatError(f'"{key}" must be a list of [u, v, value] or a square matrix, not {terms!r:.40}.')
    if "layout" in problem:
        if problem["layout"] not in (MATRIX, TRIPLES):
            raise FormatError(f'"layout" must be "{MATRIX}" or "{TRIPLES}", not {problem["layout"]!r:.40}.')
        return str(problem["layout"])
    layout = find_layout(terms, may_repeat_a_unit=key == "Q")
    if layout is None:
        raise FormatError(
            f'"{key}" could be either a 3 × 3 matrix or three triples of [u, v, value]. '
            f'Say which by adding "layout": "{MATRIX}" or "layout": "{TRIPLES}".'
        )
    return layout


def _from_matrix(matrix: np.ndarray, fields: Any, vartype: str) -> dimod.BinaryQuadraticModel:
    if vartype == "SPIN" and matrix.diagonal().any():
        raise FormatError('The diagonal of "J" must be zero; put the fields in "h".')
    units = set(range(len(matrix)))
    linear = _fields(fields, units)
    if any(label not in units for label, _ in linear) or (_is_plain_list(fields) and len(fields) != len(units)):
        raise FormatError(f'"h" does not fit "J", whose {len(units)} units are numbered from 0.')
    bqm = bqm_from_matrix(matrix, vartype)
    bqm.add_linear_from(linear)
    return bqm


def _from_triples(triples: list[tuple[Label, Label, float]], fields: Any, vartype: str) -> dimod.BinaryQuadraticModel:
    coupled = {label for u, v, _ in triples for label in (u, v)}
    if _is_plain_list(fields) and coupled and not any(map(is_number, coupled)):
        raise FormatError('"h" is a plain list, but "J" names its units; write "h" as a list of [unit, value].')
    bqm = dimod.BinaryQuadraticModel(vartype)
    bqm.add_linear_from(_fields(fields, coupled))
    bqm.add_linear_from((u, value) for u, v, value in triples if u == v)
    bqm.add_quadratic_from((u, v, value) for u, v, value in triples if u != v)
    return bqm


def _triples(terms: list[list[Any]], key: str) -> list[tuple[Label, Label, float]]:
    triples = []
    for place, term in enumerate(terms, 1):
        where = f'Entry {place} of "{key}"'
        if len(term) != 3:
            raise FormatError(f"{where} is {term!r:.40}; write [u, v, value], or make the matrix square.")
        u, v = _label(term[0], where), _label(term[1], where)
        if u == v and key == "J":
            raise FormatError(f'{where} couples {u!r} to itself; put its field in "h".')
        triples.append((u, v, _number(term[2], where)))
    return triples


def _is_plain_list(fields: Any) -> bool:
    return isinstance(fields, list) and bool(fields) and not isinstance(fields[0], list)


def _fields(terms: Any, coupled: set[Any]) -> list[tuple[Label, float]]:
    if isinstance(terms, dict):
        # JSON's keys are always strings, so "3" here is the unit that J calls 3.
        spelt = {str(label): label for label in coupled}
        labels = [name if name in coupled else spelt.get(name, name) for name in terms]
        values = [_number(value, f'"{name}" in "h"') for name, value in terms.items()]
        return list(zip(labels, values, strict=True))
    if not isinstance(terms, list):
        raise FormatError(f'"h" must be a list or an object, not {terms!r:.40}.')
    fields = []
    for unit, term in enumerate(terms):
        where = f'Entry {unit + 1} of "h"'
        pair = term if isinstance(term, list) else [unit, term]
        if len(pair) != 2:
            raise FormatError(f"{where} is {term!r:.40}; write [unit, value].")
        fields.append((_label(pair[0], where), _number(pair[1], where)))
    return fields


def _hidden_units(listed: Any, bqm: dimod.BinaryQuadraticModel) -> list[Label]:
    if not isinstance(listed, list):
        raise FormatError(f'"hidden" must be a list of units, not {listed!r:.40}.')
    labels = [_label(entry, '"hidden"') for entry in listed]
    for label in labels:
        if label not in bqm.variables:
            raise FormatError(f'"hidden" lists {label!r}, which is not a unit of the problem.')
    return labels


def _label(value: Any, where: str) -> Label:
    if value is None or isinstance(value, dict):
        raise FormatError(f"{where} has {value!r:.40} for a unit; use a number, a string or a list of them.")
    return labels_from_json(value)


def _number(value: Any, where: str) -> float:
    if not is_number(value) or not math.isfinite(value):
        raise FormatError(f"{where} has the value {value!r:.40}; write a finite number, with no quotes.")
    return float(value)
