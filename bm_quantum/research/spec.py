"""Read an experiment's TOML file and check all of it, before anything runs."""

import json
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from bm_quantum.errors import InputError
from bm_quantum.limits import MAX_READS, check_count, check_number
from bm_quantum.reports import columns
from bm_quantum.research.families import GRAPHS
from bm_quantum.research.structures import STRUCTURES
from bm_quantum.storage import PathLike, reading

SETTINGS = tuple(columns.SETTINGS)
_WHOLE_SETTINGS = {"reads": 1, "sweeps": 1, "steps": 1, "refine_sweeps": 0, "submissions": 1}
_MAY_BE_ZERO = ("l2", "generative")
_DEFAULT_BUDGET, _MOST_BYTES, _MOST_SEEDS = 10.0, 1_000_000, 100_000

_NUMBER, _SIZES = (int, float), (int, list)
_TOP = {"title": str, "seeds": _SIZES, "budget": _NUMBER, "models": list, "data": list, "samplers": list, "grid": dict}
_SAMPLER = {"name": str, "label": str, "arguments": dict, "options": dict, "grid": dict}
_MODEL_FILE = {"file": str, "label": str}
_MODEL_FAMILY = {"family": str, "graph": str, "size": _SIZES, "strength": _NUMBER, "label": str}
_MACHINE = {"hidden": _SIZES, "structure": str, "targets": list, "copies": int}
# The options of `read_data`.
READING: dict[str, Any] = dict.fromkeys(("columns", "drop", "categories", "one_hot"), list)
READING |= {"threshold": (*_NUMBER, dict), "bins": (int, list, dict), "weights": (str, int)}
_DATA_FILE = _MODEL_FILE | _MACHINE | {"test": str, "validation": str} | READING
_DATA_FAMILY = _MACHINE | {"family": str, "size": _SIZES, "label": str}


@dataclass(frozen=True)
class Spec:
    """A checked spec. `problems` are its models if `task` is "audit", and its data if that is "train"."""

    text: str
    folder: Path
    title: str
    task: str
    seeds: list[int]
    budget: float
    problems: list[dict[str, Any]]
    samplers: list[dict[str, Any]]
    grid: dict[str, list[Any]]


def read_spec(path: PathLike) -> Spec:
    with reading(path, "TOML") as file:
        text = file.read(_MOST_BYTES + 1).decode("utf-8-sig")
    try:
        check_count("The spec's length", len(text), least=0, most=_MOST_BYTES)
        return _parse(text, Path(path))
    except (InputError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def check_choice(value: Any, choices: Collection[str], what: str) -> None:
    if value not in choices:
        guess = "".join(f" Did you mean {close!r}?" for close in get_close_matches(str(value), list(choices), 1))
        raise InputError(f"{value!r} is not {what}.{guess} The choices are {', '.join(choices) or 'none'}.")


def _parse(text: str, path: Path) -> Spec:
    top = _checked(tomllib.loads(text), _TOP, "the top level")
    if ("models" in top) == ("data" in top) or not top.get("samplers"):
        raise InputError("A spec needs samplers, and either [[models]] to sample or [[data]] to train on.")
    task, seeds = "audit" if "models" in top else "train", top.get("seeds", 3)
    if isinstance(seeds, int):
        seeds = range(check_count("seeds", seeds, most=_MOST_SEEDS))
    seeds = list(dict.fromkeys(check_count("Each seed", seed, least=0, most=2**63) for seed in seeds))
    problems = [_problem(entry, task) for entry in top["models" if task == "audit" else "data"]]
    if not seeds or not problems:
        raise InputError("The spec has no trials; give at least one seed and one model or data set.")
    samplers = [
        _checked({"name": entry} if isinstance(entry, str) else entry, _SAMPLER, "[[samplers]]", "name")
        for entry in top["samplers"]
    ]
    samplers = [entry | {"grid": _grid(entry.get("grid", {}))} for entry in samplers]
    budget = check_number("budget", top.get("budget", _DEFAULT_BUDGET))
    return Spec(
        text,
        path.parent,
        top.get("title", path.stem),
        task,
        seeds,
        budget,
        problems,
        samplers,
        _grid(top.get("grid", {})),
    )


def _problem(entry: Any, task: str) -> dict[str, Any]:
    is_audit = task == "audit"
    where, from_file, generated = (
        ("[[models]]", _MODEL_FILE, _MODEL_FAMILY) if is_audit else ("[[data]]", _DATA_FILE, _DATA_FAMILY)
    )
    entry = _checked({"file": entry} if isinstance(entry, str) else entry, from_file | generated, where)
    check_choice(entry.get("structure", "full"), (*STRUCTURES, "deep"), "a structure")
    if entry.get("structure") == "deep" and "hidden" not in entry:
        raise InputError("A deep structure needs the sizes of its layers, as in hidden = [64, 32].")
    if "family" not in entry:
        return _checked(entry, from_file, f"{where} with a file", "file")
    check_choice(
        entry["family"], ["spin-glass"] if is_audit else ["bars-and-stripes", "digits"], f"a family of {where}"
    )
    if entry["family"] == "digits":
        return _checked(entry, _MACHINE | {"family": str, "label": str}, "[[data]] of digits")
    _checked(entry, generated, f"{where} with a family", "size")
    check_choice(entry.get("graph", "complete"), GRAPHS, "a graph")
    check_number("strength", entry.get("strength", 1.0))
    return entry


def _grid(table: dict[str, Any]) -> dict[str, list[Any]]:
    _checked(table, dict.fromkeys(SETTINGS, (*_NUMBER, list)), "[grid]")
    grid = {}
    for name, given in table.items():
        is_one_schedule = name == "anneal_schedule" and not any(
            isinstance(part, list) for part in listed(listed(given)[0])
        )
        values = [given] if is_one_schedule else listed(given)
        grid[name] = list(dict.fromkeys(_setting(name, value) for value in values))
    return grid


def _setting(name: str, value: Any) -> float | str:
    """As the results show it. A schedule is JSON, and is checked against its device."""
    if name == "anneal_schedule":
        return json.dumps(value, default=str)
    if name in _WHOLE_SETTINGS:
        return check_count(name, value, least=_WHOLE_SETTINGS[name], most=MAX_READS)
    return check_number(name, value, positive=name not in _MAY_BE_ZERO)


def _checked(table: Any, kinds: Mapping[str, Any], where: str, *required: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(f"Each entry of {where} must be a table or a string, not {table!r}.")
    for key, value in table.items():
        check_choice(key, kinds, f"a key of {where}")
        if not isinstance(value, kinds[key]) or value == []:
            wanted = " or ".join(
                kind.__name__ for kind in (kinds[key] if isinstance(kinds[key], tuple) else [kinds[key]])
            )
            raise InputError(f"{key} in {where} must be a {wanted} with a value in it, not {value!r}.")
    for key in (key for key in required if key not in table):
        raise InputError(f"{where} needs the key {key!r}.")
    return table
