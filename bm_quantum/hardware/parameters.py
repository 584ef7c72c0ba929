"""Solver parameters, checked as the service checks them. `Annealer` refuses first, and the simulator when asked."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bm_quantum.errors import InputError
from bm_quantum.hardware.device import Device, anneal_microseconds

_LONGEST_LABEL = 1024
_UNUSED_QUBIT = 3

Check = Callable[[Device, Any], None]


def as_sent(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters as plain Python values, which Ocean's checks and JSON both need. None means left out."""
    return {name: _plain(value) for name, value in parameters.items() if value is not None}


def check_solver_parameters(device: Device, parameters: Mapping[str, Any]) -> None:
    """Refuse, with an `InputError`, the plain `parameters` that the service would."""
    for name, value in parameters.items():
        if name not in device.parameters:
            raise InputError(
                f"{device.name} has no parameter {name!r}; it takes {', '.join(sorted(device.parameters))}."
            )
        try:
            if parameters.get("fast_anneal") and name in ("annealing_time", "anneal_schedule"):
                _check_fast_anneal(device, name, value)
            elif name in _CHECKS:
                _CHECKS[name](device, value)
            elif name.endswith(("_time", "_thermalization")):
                _check_duration(device.properties.get(f"{name}_range"), value)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} is not valid on {device.name}: {str(error).rstrip('.')}.") from None

    if "anneal_schedule" in parameters and "annealing_time" in parameters:
        raise InputError("Give anneal_schedule or annealing_time, not both.")
    if "h_gain_schedule" in parameters and parameters["h_gain_schedule"][-1][0] > anneal_microseconds(parameters):
        raise InputError("h_gain_schedule must end no later than the anneal does.")


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value


def _check_duration(bounds: Any, value: Any) -> None:
    low, high = bounds or (0, np.inf)
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
        raise ValueError(f"it must be from {low:g} to {high:g} microseconds, not {value!r}")


def _checked_points(points: Any, most: float) -> np.ndarray:
    """The values of a piecewise linear schedule."""
    is_pairs = isinstance(points, list) and all(isinstance(point, list) and len(point) == 2 for point in points)
    if not is_pairs or not all(isinstance(number, int | float) for point in points for number in point):
        raise ValueError("it must be a list of (microseconds, value) pairs")
    if not 2 <= len(points) <= most:
        raise ValueError(f"it must have from 2 to {most:g} points, not {len(points)}")
    times, values = np.transpose(points)
    if not np.isfinite(points).all() or times[0] != 0 or (np.diff(times) <= 0).any():
        raise ValueError("its numbers must be finite, and its times must rise from 0")
    return values


def _check_anneal_schedule(device: Device, schedule: Any) -> None:
    from dwave.system import DWaveSampler

    fractions = _checked_points(schedule, device.properties.get("max_anneal_schedule_points", np.inf))
    if fractions.min() < 0 or fractions.max() > 1:
        raise ValueError("s must stay from 0 to 1")
    if {"annealing_time_range", "max_anneal_schedule_points"} <= device.properties.keys():
        DWaveSampler.validate_anneal_schedule(device, schedule)  # it reads nothing but `properties`


def _check_fast_anneal(device: Device, name: str, value: Any) -> None:
    if name == "anneal_schedule":
        if _checked_points(value, np.inf).tolist() != [0, 1]:
            raise ValueError("a fast anneal has just two points, at s = 0 and s = 1")
        value = value[-1][0]
    _check_duration(device.properties.get("fast_anneal_time_range"), value)


def _check_h_gain_schedule(device: Device, schedule: Any) -> None:
    gains = _checked_points(schedule, device.properties.get("max_h_gain_schedule_points", np.inf))
    low, high = device.properties.get("h_gain_schedule_range", (-np.inf, np.inf))
    if gains.min() < low or gains.max() > high:
        raise ValueError(f"the gain must stay from {low:g} to {high:g}")


def _check_flux_biases(device: Device, fluxes: Any) -> None:
    count = device.properties.get("num_qubits")
    if np.shape(fluxes) != (count,) or not np.isfinite(fluxes).all():
        raise ValueError(f"it must be a list of {count} finite numbers, one for each qubit")


def _check_initial_state(device: Device, state: Any) -> None:
    count = device.properties.get("num_qubits")
    if not isinstance(state, Mapping) and np.shape(state) != (count,):
        raise ValueError(f"it must map qubits to values, or list a value for each of the {count} qubits")
    if not set(state.values() if isinstance(state, Mapping) else state) <= {-1, 0, 1, _UNUSED_QUBIT}:
        raise ValueError("each value must be a spin or a bit, or 3 for a qubit that is not used")


def _check_label(_: Device, label: Any) -> None:
    if not isinstance(label, str) or not 1 <= len(label) <= _LONGEST_LABEL:
        raise ValueError(f"it must be text of 1 to {_LONGEST_LABEL:,} characters")
    if label.encode("cp1252", "ignore").decode("cp1252") != label:
        raise ValueError("it may hold only the characters of Windows-1252")


def _check_count(_: Device, value: Any) -> None:
    if not isinstance(value, int) or value < 1:
        raise ValueError(f"it must be a whole number, 1 or more, not {value!r}")


def _check_switch(_: Device, value: Any) -> None:
    if value not in (True, False):
        raise ValueError(f"it must be True or False, not {value!r}")


_CHECKS: dict[str, Check] = {
    "anneal_schedule": _check_anneal_schedule,
    "h_gain_schedule": _check_h_gain_schedule,
    "flux_biases": _check_flux_biases,
    "initial_state": _check_initial_state,
    "label": _check_label,
    "max_answers": _check_count,
    "auto_scale": _check_switch,
    "fast_anneal": _check_switch,
    "flux_drift_compensation": _check_switch,
    "reduce_intersample_correlation": _check_switch,
    "reinitialize_state": _check_switch,
}
