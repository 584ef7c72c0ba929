"""Population annealing (Hukushima and Iba, 2003), which both draws states and estimates log Z.

Plain annealing freezes separated modes in the proportions that they had when they parted. Here each step
in β also reweights the chains, and resampling moves chains from modes that lose weight to those that gain.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.network import Network

_RESAMPLE_BELOW = 0.7
_FEWEST_STEPS = 8


@dataclass(frozen=True)
class Annealed:
    """Equally weighted states at β = 1.

    Attributes:
        log_ratios: For each population, its estimate of log Z(1) − log Z(start).
        families: The effective number of starting chains that have descendants.
    """

    states: np.ndarray
    log_ratios: np.ndarray
    steps: int
    families: float


def anneal(
    network: Network,
    states: np.ndarray,
    rng: np.random.Generator,
    move: Callable[[np.ndarray, float], None],
    *,
    stride: float,
    start: float = 0.0,
    base: np.ndarray | None = None,
    populations: int = 1,
) -> Annealed:
    """Take `states`, in equilibrium at β = `start`, to β = 1.

    Args:
        move: Advances states in place at a given β.
        stride: The spread of log weights that one step may add; smaller is slower and more accurate.
        base: As in `gibbs.sweep`.
        populations: The blocks form this many equal populations, which never exchange chains.
    """
    path = without_base(network, base)
    shape = (populations, len(states) * LANES // populations)
    log_weights, log_ratios, ancestors = (np.zeros(shape), np.zeros(populations), np.arange(len(states) * LANES))
    beta, steps = start, 0
    while beta < 1:
        energies = gibbs.rough_energies(path, states).reshape(shape)
        spread = np.sqrt(energies.var(axis=1).mean())
        # A population may look uniform only because it has yet to find a state, so no step is long.
        step = min(stride / max(spread, 1e-300), stride / 2, 1 / _FEWEST_STEPS)
        previous, beta = beta, min(1.0, beta + max(step, 1e-6 * beta))
        log_weights -= (beta - previous) * energies
        peaks = log_weights.max(axis=1, keepdims=True)
        weights = np.exp(log_weights - peaks)
        if beta == 1 or effective_share(weights).min() < _RESAMPLE_BELOW:
            log_ratios += peaks[:, 0] + np.log(weights.mean(axis=1))
            chosen = _systematic_resample(weights, rng)
            states, ancestors, log_weights = bits.take(states, chosen), ancestors[chosen], np.zeros(shape)
        move(states, beta)
        steps += 1
    family_sizes = np.bincount(ancestors)
    return Annealed(states, log_ratios, steps, float(effective_share(family_sizes) * len(family_sizes)))


def without_base(network: Network, base: np.ndarray | None) -> Network:
    """The network whose energy β multiplies, on the way from independent units with biases `base`."""
    if base is None:
        return network
    return Network(network.topology, np.concatenate([network.biases - base, network.weights]))


def effective_share(weights: np.ndarray) -> np.ndarray:
    """The effective sample size of importance weights, as a share of their number."""
    return weights.mean(axis=-1) ** 2 / (weights**2).mean(axis=-1)


def _systematic_resample(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    size = weights.shape[1]
    edges = np.cumsum(weights, axis=1)
    reached = np.minimum(edges / edges[:, -1:] * size + rng.random((len(weights), 1)), size).astype(np.intp)
    return np.repeat(np.arange(weights.size), np.diff(reached, prepend=0, axis=1).ravel())
