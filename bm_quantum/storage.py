"""Files that are whole or absent, carry a format version, and never hold a pickle."""

import json
import math
import os
import struct
import tokenize
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from bm_quantum.errors import FormatError, InputError, LimitError
from bm_quantum.limits import MAX_UNPACKED_BYTES, check_limit

PathLike = str | os.PathLike[str]

# Of a file's name, in that of its partial file, which must stay within the system's limit.
_LONGEST_TAG = 40
_SIGNS_OF_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    struct.error,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` only once it is complete and on the disk."""
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name[:_LONGEST_TAG]}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if partial.exists():
            partial.unlink()


def remove_partial_files(folder: Path, name: str) -> None:
    """Remove what killed writers of `name`, which may be a pattern, left behind. None of them may be alive."""
    for leftover in folder.glob(f".{name}.{'?' * 32}.partial"):
        leftover.unlink(missing_ok=True)


@contextmanager
def reading(path: PathLike, kind: str) -> Iterator[BinaryIO]:
    """Open `path`, and report whatever goes wrong in making sense of it as one clear error."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    with file:
        try:
            yield file
        except FormatError, LimitError:
            raise
        except _SIGNS_OF_DAMAGE as error:
            raise FormatError(f"{path} is not a whole {kind} file ({error}). Use an intact copy.") from error


def format_stamp(kind: str, version: int) -> dict[str, Any]:
    return {"format": f"bm_quantum.{kind}", "version": version}


def check_stamp(path: PathLike, header: Mapping[str, Any], kind: str, version: int) -> None:
    if header["format"] != f"bm_quantum.{kind}":
        raise FormatError(f"{path} holds {header['format']!r}, where a {kind} file is needed.")
    if header["version"] > version:
        raise FormatError(
            f"{path} has {kind} format version {header['version']}, newer than this release's {version}. "
            "Upgrade bm_quantum to open it."
        )


def write_archive(
    path: PathLike, kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    """Write an .npz file of `arrays` and a JSON `header`."""
    with atomic_write(path) as file:
        save_archive(file, kind, version, header, arrays)


def save_archive(
    file: BinaryIO, kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    text = json.dumps({**format_stamp(kind, version), **header})
    members: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    np.savez(file, **members)


@contextmanager
def read_archive(path: PathLike, kind: str, version: int) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """Yield the header and arrays. A missing or misshapen entry met in the block is a `FormatError`."""
    with reading(path, kind) as file:
        if not _may_be_ours(file):
            advice = " read_model takes models in other formats." if kind == "model" else ""
            raise FormatError(f"{path} is not a {kind} file in bm_quantum's own .npz format.{advice}")
        yield load_archive(file, path, kind, version)


def _may_be_ours(file: BinaryIO) -> bool:
    """Whether a file is an archive with a header, or the stump of an archive."""
    if not b"PK".startswith(file.read(2)):
        return False
    with zipfile.ZipFile(file) as archive:
        return "header.npy" in archive.namelist()


def load_archive(
    file: BinaryIO, name: PathLike, kind: str, version: int
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    arrays = read_arrays(file)
    header = json.loads(arrays.pop("header").tobytes())
    check_stamp(name, header, kind, version)
    return header, arrays


def read_arrays(file: BinaryIO) -> dict[str, np.ndarray]:
    """Read an .npz file, refusing one that would unpack past the limit."""
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        check_limit("unpacked bytes", sum(entry.file_size for entry in archive.infolist()), MAX_UNPACKED_BYTES)
        for entry in archive.infolist():
            with archive.open(entry) as member:
                arrays[entry.filename.removesuffix(".npy")] = read_array(member, entry.file_size)
    return arrays


def read_array(file: Any, size: int) -> np.ndarray:
    """Read an .npy stream of `size` bytes. NumPy alone would allocate whatever its header claims."""
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if not dtype.hasobject and math.prod(shape) * dtype.itemsize > size:
        raise ValueError("an array is cut short")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def open_journal(path: Path, kind: str, version: int, header: Mapping[str, Any]) -> None:
    """Make ready a file of JSON lines, the first of which is its header."""
    if not path.exists():
        with atomic_write(path) as file:
            file.write(json.dumps({**format_stamp(kind, version), **header}).encode() + b"\n")
    with read_journal(path, kind, version):
        os.truncate(path, path.read_bytes().rindex(b"\n") + 1)


def append_to_journal(path: Path, entry: Mapping[str, Any]) -> None:
    size = path.stat().st_size
    try:
        with path.open("ab") as file:
            file.write(json.dumps(entry).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        os.truncate(path, size)
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


@contextmanager
def read_journal(path: PathLike, kind: str, version: int) -> Iterator[tuple[dict[str, Any], list[Any]]]:
    """Yield the header and entries. A last line cut short by a crash never took effect, and is left out."""
    with reading(path, kind) as file:
        header, *lines = file.read(MAX_UNPACKED_BYTES).split(b"\n")[:-1]
        check_stamp(path, json.loads(header), kind, version)
        yield json.loads(header), [json.loads(line) for line in lines]
