"""What several commands need."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from bm_quantum.errors import InputError


def sampler_options(options: Namespace) -> dict[str, Any]:
    given = {"refine_sweeps": options.refine_sweeps, "annealing_time": options.annealing_time}
    given |= {"timeout": options.timeout, "num_sweeps": getattr(options, "sweeps", None)}
    given["effort"] = getattr(options, "effort", None)
    return {name: value for name, value in given.items() if value is not None}


def check_output(out: str | None, *inputs: str) -> None:
    """Refuse before any work is done or paid for."""
    if out is None:
        return
    path = Path(out)
    if path.is_dir() or not path.resolve().parent.is_dir() or not os.access(path.resolve().parent, os.W_OK):
        raise InputError(f"Cannot write {out}; name a file in a folder that exists and is writable.")
    if path.exists() and any(Path(name).exists() and path.samefile(name) for name in inputs):
        raise InputError(f"{out} is also an input, and would be lost; choose another --out.")
