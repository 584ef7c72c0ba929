"""What several commands need."""

import json
import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from bm_quantum.errors import InputError
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.storage import reading

_PASSED_ON = (
    "refine_sweeps",
    "annealing_time",
    "anneal_schedule",
    "fast_anneal",
    "fixed_beta",
    "twin",
    "timeout",
    "effort",
)


def sampler_options(options: Namespace, model: BoltzmannMachine) -> dict[str, Any]:
    given = {name: getattr(options, name, None) for name in _PASSED_ON}
    given["num_sweeps"] = getattr(options, "sweeps", None)
    given["embedding"] = options.embedding and _read_embeddings(options.embedding, model)
    return {name: value for name, value in given.items() if value is not None}


def ways_to_read(options: Namespace) -> dict[str, Any]:
    """The options of `read_data` that every command with a table has."""
    chosen = {"columns": options.columns, "drop": options.drop, "weights": options.weights}
    return chosen | {"threshold": dict(options.threshold or ())}


def qpu_time(info: dict[str, Any]) -> str:
    """What kind of seconds a result's `qpu_seconds` are."""
    kinds = {"qpu": "QPU time", "simulated-qpu": "simulated QPU time"}
    return kinds.get(info["sampler"], "QPU time matched but not spent")


def _read_embeddings(path: str, model: BoltzmannMachine) -> list[dict[Any, Any]]:
    """JSON's keys are text, so "3" stands for the label 3."""
    labels = {str(label): label for label in model.labels}
    with reading(path, "embedding") as file:
        content = json.load(file)
        copies = content if isinstance(content, list) else [content]
        return [{labels.get(name, name): chain for name, chain in copy.items()} for copy in copies]


def check_output(out: str | None, *inputs: str) -> None:
    """Refuse before any work is done or paid for."""
    if out is None:
        return
    path = Path(out)
    if path.is_dir() or not path.resolve().parent.is_dir() or not os.access(path.resolve().parent, os.W_OK):
        raise InputError(f"Cannot write {out}; name a file in a folder that exists and is writable.")
    if path.exists() and any(Path(name).exists() and path.samefile(name) for name in inputs):
        raise InputError(f"{out} is also an input, and would be lost; choose another --out.")
