"""The inverse temperature of samples: locally from single flips, and globally from their mean energy."""

import math
from typing import NamedTuple

import numpy as np

from bm_quantum.kernels import bits, gibbs, groups
from bm_quantum.kernels.network import Network
from bm_quantum.samplers.annealing import effective_share

FEWEST_EXCITATIONS = 5
FEWEST_SUPPORTING_DRAWS = 20
_LARGEST_TRUSTED_COST = 6.0
_LEAST_TRUSTED_SHARE = 0.02


class Temperature(NamedTuple):
    """An effective β. Both fields are None where the samples cannot determine it."""

    beta: float | None = None
    stderr: float | None = None

    def __str__(self) -> str:
        return "undetermined" if self.beta is None else f"{self.beta:.3f} ± {self.stderr:.2g}"


def flip_costs(network: Network, states: np.ndarray, num_rows: int) -> np.ndarray:
    """The rise in energy from flipping each unit of each row, shaped (units, rows). It is infinite if barred."""
    gaps = gibbs.fields(network, states, np.arange(network.num_units))[:, :num_rows]
    costs = gaps * (2 * bits.unpack(states, num_rows).T - 1)
    if len(network.topology.groups):
        costs[bits.unpack(groups.barred(states, network.topology.bounds), num_rows).T > 0] = np.inf
    return costs


def typical_cost(costs: np.ndarray) -> float:
    """The mean size of the flips that are possible."""
    return float(np.abs(costs).mean(where=np.isfinite(costs))) if costs.size else 0.0


def local_temperature(costs: np.ndarray, counts: np.ndarray | None = None, *, robust: bool = False) -> Temperature:
    """Maximise the pseudo-likelihood Π logistic(β·cost), with a sandwich error that treats rows as independent.

    Args:
        costs: As from `flip_costs`, though any move that undoes itself will do.
        counts: How often each row occurred.
        robust: Leave out flips so costly that a readout error explains them better than heat does. The size
            of a cost does not depend on the unit's own value, so this adds no bias.
    """
    counts = np.ones(costs.shape[1]) if counts is None else counts
    costs = np.where((np.abs(costs) > 1e-5 * typical_cost(costs)) & np.isfinite(costs), costs, 0)
    if min((costs < 0).sum(axis=0) @ counts, (costs > 0).sum(axis=0) @ counts) < FEWEST_EXCITATIONS:
        return Temperature()
    estimate = _maximise(costs, counts, 0.0)
    if not robust or estimate.beta is None:
        return estimate
    trusted = np.abs(costs) * estimate.beta < _LARGEST_TRUSTED_COST
    costs = costs * trusted
    if trusted.mean() < _LEAST_TRUSTED_SHARE or (costs < 0).sum(axis=0) @ counts < FEWEST_EXCITATIONS:
        return Temperature()
    return _maximise(costs, counts, estimate.beta)


def _maximise(costs: np.ndarray, counts: np.ndarray, beta: float) -> Temperature:
    """Newton's method, which approaches from one side because the curvature falls as β grows."""
    for _ in range(100):
        flip = 0.5 - 0.5 * np.tanh(costs * costs.dtype.type(beta / 2))
        pulls = costs * flip
        scores, curvature = pulls.sum(axis=0), (pulls * (costs - pulls)).sum(axis=0) @ counts
        if not curvature > 0:
            break
        step = float(scores @ counts / curvature)
        stderr = math.sqrt(np.square(scores, dtype=np.float64) @ counts) / curvature
        beta += step
        if abs(step) <= max(0.05 * stderr, 1e-5 * abs(beta)):
            return Temperature(beta, float(stderr))
    return Temperature()


def global_temperature(energies: np.ndarray, counts: np.ndarray, reference: np.ndarray, at: float = 1.0) -> Temperature:
    """The β at which the model's mean energy equals the samples'.

    `reference` holds energies of true draws at β = `at`, which are reweighted. The answer is undetermined if
    it lies too far from there for that.
    """
    target = float(np.average(energies, weights=counts))
    if not reference.min() + 1e-9 < target < reference.max() - 1e-9:
        return Temperature()
    shift, offsets = 0.0, reference - target
    for _ in range(200):
        weights = np.exp(-shift * offsets - (-shift * offsets).max())
        mean = np.average(offsets, weights=weights)
        variance = float(np.average((offsets - mean) ** 2, weights=weights))
        support = effective_share(weights) * len(weights)
        if support < FEWEST_SUPPORTING_DRAWS or variance <= 0:
            break
        shift += np.clip(mean / variance, -1 / math.sqrt(variance), 1 / math.sqrt(variance))
        if abs(mean) < 1e-6 * math.sqrt(variance):
            return Temperature(float(at + shift), global_stderr(energies, counts, variance, support))
    return Temperature()


def global_stderr(energies: np.ndarray, counts: np.ndarray, model_variance: float, support: float) -> float:
    """Of a β that matches the samples' mean energy to that of `support` effective draws from the model."""
    mean = float(np.average(energies, weights=counts))
    own_variance = max(model_variance, float(np.average((energies - mean) ** 2, weights=counts)))
    return math.sqrt(own_variance / counts.sum() + model_variance / support) / model_variance
