"""The `bm-quantum` command. Results go to standard output, and progress to standard error."""

import io
import logging
import os
import pkgutil
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from bm_quantum.cli.parser import build_parser
from bm_quantum.errors import Error, QualityWarning

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected output is a file like our others. Windows would give it a code page, which lacks most letters.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    options = build_parser().parse_args(arguments)
    logger, handler = logging.getLogger("bm_quantum"), logging.StreamHandler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if options.quiet else logging.INFO)
    try:
        # Each command is imported only now, so that --help is quick.
        command = pkgutil.resolve_name(f"bm_quantum.cli.{options.command}:run")
        with _warnings_in_one_line():
            status = command(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (Error, OSError, UnicodeError) as error:
        print(f"bm-quantum: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("bm-quantum: There is not enough memory; ask for fewer reads, rows or units.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        advice = {"train": " Go on with --resume.", "experiment": " Run it again to go on."}
        print(f"\nbm-quantum: Interrupted.{advice.get(options.command, '')}", file=sys.stderr)
        return 130
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
    return status or 0


@contextmanager
def _warnings_in_one_line() -> Iterator[None]:
    """A user of the command has no use for the line of our code that a warning came from."""

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        print(f"bm-quantum: Warning: {message}", file=sys.stderr)

    with warnings.catch_warnings(action="always", category=QualityWarning):
        warnings.showwarning = show
        yield
