"""Everything that training carries from one step to the next. A checkpoint is this, on disk."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bm_quantum.samplers.ladder import Ladder


@dataclass
class State:
    """Training's state after `step` steps.

    Attributes:
        momentum, variance: Adam's running averages, over `updates` updates.
        centres: The running mean of each unit when the data is clamped.
        clamped: For each set of rows that has unknown units to sample, its persistent chains.
        ladder: The persistent free-running chains.
        reads, read_energies: A costly sampler's latest draws, and their free energies when drawn.
        weight_limit: The largest weight that the sampler can represent, if it has a limit.
        caution: What the learning rate is multiplied by, after setbacks.
        kept_parameters, kept_score: Where the search among local optima has got to.
        best_parameters, best_score: The best model whose likelihood was computed.
        notes: The sampler's latest diagnostics, for the next record in `history`.
    """

    rng: np.random.Generator
    parameters: np.ndarray
    momentum: np.ndarray
    variance: np.ndarray
    centres: np.ndarray
    best_parameters: np.ndarray
    l2: float
    step: int = 0
    updates: int = 0
    clamped: dict[str, np.ndarray] = field(default_factory=dict)
    ladder: Ladder | None = None
    reads: np.ndarray | None = None
    read_energies: np.ndarray | None = None
    submissions: int = 0
    next_submission: int = 0
    weight_limit: float | None = None
    caution: float = 1.0
    kept_parameters: np.ndarray | None = None
    kept_score: float | None = None
    best_score: float | None = None
    best_step: int = 0
    stop_reason: str | None = None
    moment_error: float = 0.0
    notes: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def at(cls, parameters: np.ndarray, centres: np.ndarray, l2: float, rng: np.random.Generator) -> "State":
        momentum, variance = np.zeros((2, len(parameters)), np.float32)
        return cls(rng, parameters, momentum, variance, centres.copy(), parameters, l2)
