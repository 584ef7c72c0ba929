"""Models in other people's formats: which reader a file goes to, and the writers."""

import functools
import io
import json
import shutil
import struct
from collections.abc import Mapping
from typing import Any, BinaryIO

import dimod
import numpy as np

from bm_quantum.errors import FormatError, InputError
from bm_quantum.formats import signatures
from bm_quantum.formats.matlab import list_matrices, load_matrices
from bm_quantum.formats.opening import decode, not_utf8, parse_file
from bm_quantum.model.archive import labels_to_json
from bm_quantum.model.keyed_problems import TERM_KEYS, as_problem, read_problem
from bm_quantum.model.machine import BoltzmannMachine, check_model
from bm_quantum.model.matrices import TRIPLES, as_square, bqm_from_matrix, needs_vartype
from bm_quantum.model.text_problems import read_text_problem
from bm_quantum.storage import PathLike, atomic_write, check_stamp, format_stamp, read_array, read_arrays

__all__ = ["read_model", "write_model"]

VERSION = 1
FORMS = ("model", "bqm", "ising", "qubo")
_FORMATS = (
    """our model.npz, dimod's BQM file, JSON and COO, qbsolv's .qubo, "h" and "J" or "Q" in JSON, .npz or .mat, """
    "and a square matrix in .npy or CSV"
)


def read_model(path: PathLike, *, vartype: str | dimod.Vartype | None = None) -> BoltzmannMachine:
    """Read our model file, dimod's BQM file, JSON or COO, qbsolv's .qubo, or an Ising or QUBO problem.

    Args:
        path: A file in any of the forms in docs/formats.md.
        vartype: "BINARY" or "SPIN", for a COO file or a bare matrix that does not say which its units are.
            A file that does say is read as it says.

    Returns:
        The machine that gives every state the same energy as the file does.

    Raises:
        FormatError: If the file is damaged, could be read in two ways, has a wrong key, value or line, or is in a
            format that we do not read.
        LimitError: If it is past a stated limit.
        InputError: If it cannot be opened, or `vartype` is neither of those.
    """
    try:
        name = None if vartype is None else dimod.as_vartype(vartype).name
    except TypeError:
        raise InputError(f'vartype must be "BINARY" or "SPIN", not {vartype!r}.') from None
    foreign = parse_file(path, "model", functools.partial(_parse, vartype=name))
    return BoltzmannMachine.load(path) if foreign is None else foreign


def write_model(model: BoltzmannMachine, path: PathLike, to: str = "model") -> None:
    """Write a model as "model", "bqm", "ising" or "qubo". Only the first keeps the coding.

    Args:
        model: The machine.
        path: The file, which is replaced only by a complete one.
        to: Our own file, dimod's BQM file, or either problem as JSON.

    Raises:
        InputError: If `to` is none of those, a label cannot be stored, or the file cannot be written.
    """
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


def _parse(content: bytes, suffix: str, vartype: str | None) -> BoltzmannMachine | None:
    """The machine in a file, or None if the file is our own."""
    match signatures.identify(content, suffix):
        case signatures.OURS:
            return None
        case signatures.BQM:
            return BoltzmannMachine.from_bqm(_read_bqm(io.BytesIO(content), len(content)))
        case signatures.JSON:
            return _from_json(_read_json(content), vartype)
        case signatures.NPY:
            return _from_bare_matrix(read_array(io.BytesIO(content), len(content)), vartype)
        case signatures.NPZ:
            return _from_arrays(read_arrays(io.BytesIO(content)), vartype)
        case signatures.MATLAB:
            return _from_arrays(load_matrices(content, list_matrices(content)), vartype)
        case signatures.TEXT:
            return _from_text(content, suffix, vartype)
        case other:
            raise _not_a_model(other)


def _not_a_model(what: str) -> FormatError:
    return FormatError(f"It is {what}. We read models from {_FORMATS}.")


def _from_text(content: bytes, suffix: str, vartype: str | None) -> BoltzmannMachine:
    text = decode(content)
    if not text.strip():
        raise EOFError("it is empty")
    bqm = read_text_problem(text, suffix, vartype)
    if bqm is None:
        raise _not_a_model("text that holds no model")
    return BoltzmannMachine.from_bqm(bqm)


def _from_arrays(arrays: Mapping[str, np.ndarray], vartype: str | None) -> BoltzmannMachine:
    if arrays.keys() & TERM_KEYS:
        return BoltzmannMachine.from_bqm(*read_problem(as_problem(arrays)))
    if len(arrays) == 1:
        return _from_bare_matrix(next(iter(arrays.values())), vartype)
    raise _not_a_model(f"a file of the arrays {list(arrays)[:8]}")


def _from_bare_matrix(array: np.ndarray, vartype: str | None) -> BoltzmannMachine:
    if array.ndim != 2 or len(array) != array.shape[1]:
        raise _not_a_model(f"an array of shape {array.shape}")
    if vartype is None:
        raise needs_vartype("a matrix", 'Name it Q or J, as np.savez("problem.npz", Q=matrix) does')
    return BoltzmannMachine.from_bqm(bqm_from_matrix(as_square(array, "the matrix"), vartype))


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


def _read_json(content: bytes) -> Any:
    try:
        return json.loads(content)
    except UnicodeDecodeError:
        raise not_utf8() from None
    except json.JSONDecodeError as error:
        text = error.doc.rstrip()
        is_unfinished = error.pos > 0 and not text.endswith("}")
        if error.pos >= len(text) or is_unfinished:
            raise
        where = f"Line {error.lineno}, column {error.colno}"
        raise FormatError(f"{where} is not valid JSON ({error.msg}); correct it.") from None


def _from_json(content: Any, vartype: str | None) -> BoltzmannMachine:
    if isinstance(content, list) and content and all(isinstance(row, list) for row in content):
        if any(len(row) != len(content) for row in content) or len(content) == 3:
            raise _not_a_model('a JSON list that needs a key, as in {"Q": [...]}')
        return _from_bare_matrix(as_square(content, "the matrix"), vartype)
    if not isinstance(content, dict):
        raise _not_a_model("JSON that is not an object")
    if content.get("type") == "BinaryQuadraticModel":
        content = _from_dimod_json(content)
    elif str(content.get("format")).startswith("bm_quantum."):
        check_stamp("It", content, "qubo" if "Q" in content else "ising", VERSION)
        content = {"layout": TRIPLES, **content}
    if not content.keys() & TERM_KEYS:
        raise _not_a_model(f"JSON with the keys {list(content)[:8]}")
    return BoltzmannMachine.from_bqm(*read_problem(content))


def _from_dimod_json(content: dict[str, Any]) -> dict[str, Any]:
    """The same problem under our keys. dimod's own reader trusts the indices."""
    labels = content["variable_labels"]
    ends = [[labels[unit] for unit in content[key]] for key in ("quadratic_head", "quadratic_tail")]
    linear = list(zip(labels, content["linear_biases"], strict=True))
    quadratic = [list(term) for term in zip(*ends, content["quadratic_biases"], strict=True)]
    problem = {"layout": TRIPLES, "offset": content.get("offset"), "hidden": content.get("hidden")}
    if content["variable_type"] == "BINARY":
        return problem | {"Q": [[label, label, value] for label, value in linear] + quadratic}
    return problem | {"h": [list(term) for term in linear], "J": quadratic, "vartype": content["variable_type"]}
