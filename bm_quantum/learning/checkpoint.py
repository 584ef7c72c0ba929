"""The checkpoint file: a run's description, and each part's state. Its layout is described in docs/formats.md."""

import hashlib
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from bm_quantum.learning import migration
from bm_quantum.learning.plan import Plan, State
from bm_quantum.learning.recipe import Recipe
from bm_quantum.storage import PathLike, read_archive, write_archive

VERSION = 4


def digest(*parts: Any) -> str:
    """A fingerprint of arrays and plain values."""
    total = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        total.update(repr(part.shape if is_array else part).encode())
        total.update(np.ascontiguousarray(part).data if is_array else b"")
    return total.hexdigest()[:32]


def write_checkpoint(path: PathLike, run: dict[str, Any], state: State) -> None:
    plain, arrays = separated(flattened(state, ""))
    write_archive(path, "checkpoint", VERSION, {"run": run, "state": plain}, arrays)


def read_run(path: PathLike) -> dict[str, Any]:
    """The run's `seed`, `sampler`, `fallback`, `identity` and `recipe`. One of version 1 has an `outline` instead."""
    with read_archive(path, "checkpoint", VERSION) as (header, _):
        stored = header["run"]
        run = {"seed": int(stored["seed"]), "sampler": stored["sampler"], "fallback": stored["fallback"]}
        if header["version"] == 1:
            return run | migration.run_from_version_1(header)
        recipe = migration.recipe_from_version_2(stored["recipe"]) if header["version"] == 2 else stored["recipe"]
        return run | {"identity": dict(stored["identity"]), "recipe": Recipe.from_json(recipe)}


def read_state(path: PathLike, plan: Plan, fresh: State) -> State:
    """The stored state. `fresh` is the plan's first state, which shows the shape that every part must have."""
    with read_archive(path, "checkpoint", VERSION) as (header, arrays):
        if header["version"] == 1:
            values = flattened(fresh, "") | migration.state_from_version_1(header, arrays, plan)
            return migration.rescored(plan, restored(fresh, "", values))
        plain = migration.state_from_version_2(header["state"]) if header["version"] == 2 else header["state"]
        if header["version"] <= 3:
            plain = migration.state_from_version_3(plain)
        return restored(fresh, "", plain | arrays)


def separated(values: dict[str, Any]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The plain values, and the arrays."""
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    return {name: value for name, value in values.items() if name not in arrays}, arrays


def flattened(state: Any, name: str) -> dict[str, Any]:
    """Each array and plain value in nested dataclasses, under a dotted name such as "free.chains.states"."""
    if isinstance(state, np.random.Generator):
        return {name: state.bit_generator.state}
    if not is_dataclass(state):
        return {name: state}
    values: dict[str, Any] = {}
    for field in fields(state):
        values |= flattened(getattr(state, field.name), _joined(name, field.name))
    return values


def restored(fresh: Any, name: str, values: dict[str, Any]) -> Any:
    """The state that was `flattened` into `values`. `fresh` shows the shape that it must have."""
    if is_dataclass(fresh) and not isinstance(fresh, type):
        names = [field.name for field in fields(fresh)]
        return replace(fresh, **{each: restored(getattr(fresh, each), _joined(name, each), values) for each in names})
    value = values[name]
    if isinstance(fresh, np.random.Generator):
        rng = np.random.default_rng()
        rng.bit_generator.state = value
        return rng
    if not _fits(fresh, value):
        raise ValueError(f"its {name} does not fit the run")
    return np.ascontiguousarray(value) if isinstance(value, np.ndarray) else value


def _fits(fresh: Any, value: Any) -> bool:
    """Compiled code trusts these arrays, and the file may have come from someone else."""
    if not isinstance(fresh, np.ndarray):
        is_number = isinstance(fresh, int | float) and isinstance(value, int | float)
        return is_number or fresh is None or type(value) is type(fresh)
    if not isinstance(value, np.ndarray) or (value.dtype, value.ndim) != (fresh.dtype, fresh.ndim):
        return False
    # A population that starts out empty may have any size.
    has_the_shape = value.shape[1:] == fresh.shape[1:] and len(fresh) in (0, len(value))
    return has_the_shape and bool(np.isfinite(value).all())


def _joined(name: str, part: str) -> str:
    return f"{name}.{part}" if name else part
