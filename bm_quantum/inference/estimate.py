"""A number with its error bar."""

from dataclasses import dataclass, field

import numpy as np

__all__ = ["Estimate"]


@dataclass(frozen=True)
class Estimate:
    """A value in nats, or an accuracy.

    Attributes:
        stderr: The standard error that comes from sampling the model; 0 if `exact`.
        per_row: For a likelihood or an accuracy, each row's own.
    """

    value: float
    stderr: float
    exact: bool
    per_row: np.ndarray | None = field(default=None, compare=False)
    unit: str = "nats"

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        precision = "(exact)" if self.exact else f"± {self.stderr:.2g} (estimated)"
        rows = "" if self.per_row is None else f", the mean of {len(self.per_row):,} rows"
        return f"{self.value:.4f} {self.unit} {precision}{rows}"
