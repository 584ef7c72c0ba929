"""The numeric variables of a MATLAB file, read by SciPy once their sizes are known to be within the limits."""

import io
import math
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from bm_quantum.errors import FormatError
from bm_quantum.formats.opening import MOST_DEFLATION, unpacks_too_far
from bm_quantum.limits import MAX_TABLE_CELLS, MAX_UNPACKED_BYTES, check_limit

Shape = tuple[int, ...]

_NUMERIC_CLASSES = ("double", "single", "int", "uint", "logical", "sparse")
# These numbers are those of the MAT-file format, level 5.
_HEADER_BYTES = 128
_VERSION_OF_HDF5 = (b"\x00\x02IM", b"\x02\x00MI")
_TAG_BYTES = 8
_COMPRESSED = 15
_TYPES_OF_PARTS = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16}
_SPARSE_CLASS_CODE = 5
_NUMERIC_CLASS_CODES = range(_SPARSE_CLASS_CODE, 16)
_IS_LOGICAL = 0x200
_IS_COMPLEX = 0x800
_BYTES_AT_A_TIME = 2**14
_HOW_TO_SAVE = "Save a plain matrix with save('data.mat', 'X', '-v7'), or a table with writetable(T, 'data.csv')."


def list_matrices(content: bytes) -> dict[str, Shape]:
    """The shape of each numeric or logical variable, by name.

    Raises:
        FormatError: If there is none, or the file is of version 7.3.
    """
    import scipy.io

    if content.startswith(b"MATLAB 7.3") or content[:_HEADER_BYTES].endswith(_VERSION_OF_HDF5):
        raise FormatError(f"It is a MATLAB 7.3 file, which is HDF5; we read up to version 7. {_HOW_TO_SAVE}")
    if any(start + size > len(content) for _, start, size in _elements(content)):
        raise EOFError("it is cut short")
    with _as_damage():
        try:
            variables = scipy.io.whosmat(io.BytesIO(content))
        except TypeError:  # SciPy finds no shape for an object of one of MATLAB's classes
            raise FormatError(f"It holds a MATLAB object, such as a table or a string. {_HOW_TO_SAVE}") from None
    named = [(name, shape, kind) for name, shape, kind in variables if not name.startswith("__")]
    shapes = {name: shape for name, shape, kind in named if kind.startswith(_NUMERIC_CLASSES)}
    if not shapes:
        found = ", ".join(f"{name} ({kind})" for name, _, kind in named) or "nothing"
        raise FormatError(f"It holds no matrix of numbers, but {found}. {_HOW_TO_SAVE}")
    return shapes


def load_matrices(content: bytes, shapes: dict[str, Shape]) -> dict[str, np.ndarray]:
    """Read some of the variables that `list_matrices` gave, as dense arrays.

    Raises:
        LimitError: If they have too many cells, or the file unpacks too far.
    """
    import scipy.io

    check_limit("cells", sum(math.prod(shape) for shape in shapes.values()), MAX_TABLE_CELLS)
    _check_unpacked_size(content)
    for kind, start, size in _elements(content):
        if kind == _COMPRESSED:
            variable = zlib.decompressobj().decompress(content[start : start + size])
        else:
            variable = content[start - _TAG_BYTES : start + size]
        _check_parts(variable, _tag_of(content))
    with _as_damage():
        variables = scipy.io.loadmat(io.BytesIO(content), variable_names=list(shapes), spmatrix=False)
    return {name: _dense(variables[name]) for name in shapes}


@contextmanager
def _as_damage() -> Iterator[None]:
    from scipy.io.matlab import MatReadError

    try:
        yield
    except MatReadError as error:
        raise ValueError(error) from error


def _dense(matrix: Any) -> np.ndarray:
    if isinstance(matrix, np.ndarray):
        return matrix
    if matrix.format == "csc":
        matrix.check_format(full_check=True)  # toarray trusts the indices
    # MATLAB's sparse numbers are doubles, which would make a raster eight times its size.
    if np.isin(matrix.data, (-1, 0, 1)).all():
        matrix = matrix.astype(np.int8)
    check_limit("unpacked bytes", math.prod(matrix.shape) * matrix.dtype.itemsize, MAX_UNPACKED_BYTES)
    return np.asarray(matrix.toarray())


def _tag_of(content: bytes) -> struct.Struct:
    """A type and a size, in the file's byte order."""
    return struct.Struct("<II" if content[:_HEADER_BYTES].endswith(b"IM") else ">II")


def _check_parts(variable: bytes, tag: struct.Struct) -> None:
    """SciPy trusts the types of a numeric variable's parts, and one wrong byte there crashes the process."""
    flags, _ = tag.unpack_from(variable, 2 * _TAG_BYTES)
    class_code = flags & 0xFF
    if class_code not in _NUMERIC_CLASS_CODES:
        if flags & _IS_LOGICAL:
            raise ValueError("a variable's class is not valid")
        return
    # After the flags come the shape, the name, a sparse matrix's two indices, and the real and imaginary values.
    num_parts = 3 + 2 * (class_code == _SPARSE_CLASS_CODE) + bool(flags & _IS_COMPLEX)
    start = 3 * _TAG_BYTES
    for _ in range(num_parts):
        kind, size = tag.unpack_from(variable, start)
        if kind >> 16:  # a small part lies within its tag
            kind, size = kind & 0xFFFF, 0
        start += _TAG_BYTES + size
        if kind not in _TYPES_OF_PARTS or start > len(variable):
            raise ValueError("a variable's parts are not valid")
        start += -size % _TAG_BYTES


def _elements(content: bytes) -> Iterator[tuple[int, int, int]]:
    """The type, start and size of each variable's bytes. Version 4 has no such parts, and no compression."""
    if 0 in content[:4]:
        return
    if len(content) < _HEADER_BYTES:
        raise EOFError("it is cut short")
    tag = _tag_of(content)
    start = _HEADER_BYTES
    while start + tag.size <= len(content):
        kind, size = tag.unpack_from(content, start)
        yield kind, start + tag.size, size
        start += tag.size + size


def _check_unpacked_size(content: bytes) -> None:
    """Unpack without keeping anything, since the sizes that a file states may be false."""
    if MOST_DEFLATION * len(content) <= MAX_UNPACKED_BYTES:
        return
    unpacked = 0
    for kind, start, size in _elements(content):
        if kind != _COMPRESSED:
            continue
        packed = io.BytesIO(content[start : start + size])
        stream = zlib.decompressobj()
        while piece := packed.read(_BYTES_AT_A_TIME):
            unpacked += len(stream.decompress(piece))
            if unpacked > MAX_UNPACKED_BYTES:
                raise unpacks_too_far()
