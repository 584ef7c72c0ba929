"""The checkpoint file: a run's description and its `State`. The layout is described in docs/formats.md."""

import hashlib
from dataclasses import fields
from typing import Any

import numpy as np

from bm_quantum.kernels import bits
from bm_quantum.learning.loop import Plan
from bm_quantum.learning.state import State
from bm_quantum.samplers.ladder import Ladder
from bm_quantum.storage import PathLike, read_archive, write_archive

VERSION = 1
_GROUPS = ("rng", "ladder", "clamped")


def digest(*parts: Any) -> str:
    """A fingerprint of arrays and plain values."""
    total = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        total.update(repr(part.shape if is_array else part).encode())
        total.update(np.ascontiguousarray(part).data if is_array else b"")
    return total.hexdigest()[:32]


def write_checkpoint(path: PathLike, run: dict[str, Any], state: State) -> None:
    values = {field.name: getattr(state, field.name) for field in fields(state) if field.name not in _GROUPS}
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    plain = {name: value for name, value in values.items() if name not in arrays}
    arrays |= {f"clamped.{name}": chains for name, chains in state.clamped.items()}
    arrays |= {f"ladder.{name}": array for name, array in (vars(state.ladder) if state.ladder else {}).items()}
    header = {"run": run, "state": plain, "rng": state.rng.bit_generator.state}
    write_archive(path, "checkpoint", VERSION, header, arrays)


def read_run(path: PathLike) -> dict[str, Any]:
    with read_archive(path, "checkpoint", VERSION) as (header, _):
        return {"identity": dict(header["run"]["identity"])} | {
            name: header["run"][name] for name in ("seed", "sampler", "fallback", "schedule")
        }


def read_state(path: PathLike, plan: Plan) -> State:
    with read_archive(path, "checkpoint", VERSION) as (header, arrays):
        rng = np.random.default_rng()
        rng.bit_generator.state = header["rng"]
        ladder, clamped = (
            {name.split(".")[1]: arrays.pop(name) for name in list(arrays) if name.startswith(f"{group}.")}
            for group in ("ladder", "clamped")
        )
        state = State(rng, **(header["state"] | arrays), clamped=clamped, ladder=Ladder(**ladder) if ladder else None)
        _check_shapes(state, plan)
        return state


def _check_shapes(state: State, plan: Plan) -> None:
    """Compiled code trusts these arrays, and the file may have come from someone else."""
    units = plan.topology.num_units
    size = (units + plan.topology.num_links,)
    expected: list[tuple[np.ndarray, tuple[int, ...], Any]] = [(state.centres, (units,), np.float64)]
    expected += [(array, size, np.float64) for array in (state.parameters, state.best_parameters)]
    expected += [(array, size, np.float32) for array in (state.momentum, state.variance)]
    phases = {
        phase.name: phase for phase in (plan.positive, *((plan.tuner.training, plan.tuner.other) if plan.tuner else ()))
    }
    expected += [(chains, phases[name].start.shape, np.uint64) for name, chains in state.clamped.items()]
    if state.kept_parameters is not None:
        expected.append((state.kept_parameters, size, np.float64))
    if state.ladder is not None:
        expected.append(
            (state.ladder.states, (len(state.ladder.betas), *state.ladder.renewed.shape[1:], units), np.uint64)
        )
    if state.reads is not None and state.read_energies is not None:
        expected.append((state.reads, (bits.count_blocks(len(state.read_energies)), units), np.uint64))
    if any(a.shape != shape or a.dtype != dtype or not np.isfinite(a).all() for a, shape, dtype in expected):
        raise ValueError("its arrays do not fit the model")
