"""What a report calls the columns of an experiment's results, and how it sums up their values over seeds."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

SETTINGS = {
    "reads": "Reads",
    "sweeps": "Sweeps",
    "steps": "Training steps",
    "learning_rate": "Learning rate",
    "l2": "L2 penalty",
    "generative": "Generative share",
    "annealing_time": "Anneal time (µs)",
    "anneal_schedule": "Schedule",
    "chain_strength": "Chain strength",
    "fixed_beta": "Fixed β",
    "refine_sweeps": "Refining sweeps",
    "submissions": "Batches of reads",
    "qpu_seconds": "QPU allowance (s)",
}
COSTS = {"qpu_time": "QPU time (s)", "wall_seconds": "Wall time (s)"}
FIGURES = {
    "accuracy": "Accuracy",
    "log_likelihood": "Log-likelihood (nats)",
    "moment_error": "RMS moment error",
    "excess": "Total variation above perfect",
    "beta": "Effective β",
    "chain_break_fraction": "Share of chains broken",
}
NAMES = SETTINGS | COSTS | FIGURES | {"units": "Units", "device_beta": "Device β"}


class Interval(NamedTuple):
    mean: float
    low: float
    high: float

    @classmethod
    def over_seeds(cls, values: pd.Series) -> Interval:
        """The 95% Student interval, cut to the range of the values. With a few it would reach impossible ones."""
        count, mean = values.count(), values.mean()
        half = stdtrit(count - 1, 0.975) * values.std() / np.sqrt(count) if count > 1 else 0.0
        mean = float(np.clip(mean, values.min(), values.max()))
        return cls(mean, max(mean - half, values.min()), min(mean + half, values.max()))

    def __str__(self) -> str:
        if np.isnan(self.mean):
            return "–"
        width = self.high - self.low
        digits = int(np.clip(1 - np.floor(np.log10(width / 2 or abs(self.mean) / 10 or 1)), 0, 5))
        mean, low, high = (f"{value:.{digits}f}" for value in self)
        return mean if low == high else f"{mean} ({low}\u00a0to\u00a0{high})"


def varying_settings(rows: pd.DataFrame) -> list[str]:
    """The settings that differ among these rows, the one with the most values first."""
    counts = {name: rows[name].nunique() for name in SETTINGS if name in rows}
    return sorted((name for name in counts if counts[name] > 1), key=lambda name: -counts[name])


def in_a_sentence(column: str) -> str:
    name = NAMES[column]
    return name[0].lower() + name[1:] if name[1].islower() else name


def spelt(setting: Any) -> str:
    if isinstance(setting, str):
        return setting
    return "–" if pd.isna(setting) else f"{setting:g}"
