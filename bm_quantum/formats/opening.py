"""Hand the bytes of a user's file to a parser, and put the file's name on whatever goes wrong."""

import gzip
import io
from collections.abc import Callable
from pathlib import Path

from bm_quantum.errors import FormatError, InputError, LimitError
from bm_quantum.limits import MAX_UNPACKED_BYTES, check_limit
from bm_quantum.storage import PathLike, reading

MOST_DEFLATION = 1032  # deflate packs no more bytes than this into one


def parse_file[Parsed](path: PathLike, kind: str, parse: Callable[[bytes, str], Parsed]) -> Parsed:
    """Return `parse(content, suffix)`, both as they are under any gzip.

    Args:
        path: The file.
        kind: What it should hold, for the message if it is damaged.
        parse: Raises an `InputError` for a fault that it can explain. Its other errors are taken for damage.

    Raises:
        InputError: If the file cannot be opened or parsed, or is past a limit.
    """
    suffix = Path(Path(path).name.lower().removesuffix(".gz")).suffix
    with reading(path, kind) as file:
        check_limit("bytes", file.seek(0, io.SEEK_END), MAX_UNPACKED_BYTES)
        file.seek(0)
        content = file.read()
        if content.startswith(b"\x1f\x8b"):
            content = _gunzip(content)
        try:
            return parse(content, suffix)
        except InputError as error:
            problem = error
    raise type(problem)(f"{path}: {problem}")


def decode(content: bytes) -> str:
    """The text of a file, which must be UTF-8."""
    if b"\x00" in content:  # UTF-16 with no byte-order mark would decode
        raise not_utf8()
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise not_utf8() from None


def not_utf8() -> FormatError:
    return FormatError("The file is not UTF-8 text; save it as UTF-8.")


def unpacks_too_far() -> LimitError:
    return LimitError(f"The file unpacks past the limit of {MAX_UNPACKED_BYTES:,} bytes; split it.")


def _gunzip(packed: bytes) -> bytes:
    if MOST_DEFLATION * len(packed) > MAX_UNPACKED_BYTES:
        # Seeking unpacks without keeping anything, so a bomb costs no memory.
        with gzip.GzipFile(fileobj=io.BytesIO(packed)) as stream:
            if stream.seek(MAX_UNPACKED_BYTES + 1) > MAX_UNPACKED_BYTES:
                raise unpacks_too_far()
    return gzip.decompress(packed)
