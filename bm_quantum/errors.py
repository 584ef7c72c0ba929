"""The errors and the warning that a user can act on. Each message names the cause and the remedy."""

import sys
import warnings

__all__ = [
    "BudgetError",
    "Error",
    "FormatError",
    "HardwareError",
    "InputError",
    "LimitError",
    "QualityWarning",
    "SamplerError",
]


class Error(Exception):
    """The base of every error that this package raises on purpose."""


class InputError(Error, ValueError):
    """An argument, a model or a table is not valid."""


class LimitError(InputError):
    """The request is past a stated limit."""


class FormatError(InputError):
    """A file is truncated, corrupt, of another kind, or from a newer release."""


class SamplerError(Error):
    """A sampler's answer cannot be used as draws from the model."""


class HardwareError(Error):
    """The QPU cannot be reached, or cannot run the problem."""


class BudgetError(HardwareError):
    """The request would cost more QPU time than is left. It was not submitted."""


class QualityWarning(UserWarning):
    """The result is less good, or less precise, than was asked for."""


def warn_of_quality(message: str) -> None:
    """Give a `QualityWarning` that points at the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("bm_quantum."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, QualityWarning, stacklevel=level)


class MissingExtraError(Error, ImportError):
    """An optional dependency is not installed."""


def missing_extra(extra: str, feature: str) -> MissingExtraError:
    return MissingExtraError(
        f'{feature} needs the {extra} extra. In a clone of the project, run: pip install ".[{extra}]"'
    )
