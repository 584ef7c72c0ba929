"""Population annealing (Hukushima and Iba, 2003), which both draws states and estimates log Z.

Plain annealing freezes separated modes in the proportions that they had when they parted. Here each step
in β also reweights the chains, and resampling moves chains from modes that lose weight to those that gain.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from bm_quantum.kernels import bits
from bm_quantum.kernels.free_energy import rough_energies
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.network import Network

RESAMPLE_BELOW = 0.7
_FEWEST_STEPS = 8


@dataclass(frozen=True)
class Annealed:
    """Equally weighted states at β = 1.

    Attributes:
        log_ratios: For each population, its estimate of log Z(1) − log Z(start).
        ancestors: For each chain, the starting chain that it descends from.
    """

    states: np.ndarray
    log_ratios: np.ndarray
    steps: int
    ancestors: np.ndarray

    @property
    def families(self) -> float:
        """The effective number of starting chains that have descendants."""
        sizes = np.bincount(self.ancestors)
        return float(effective_share(sizes) * len(sizes))

    @property
    def variances(self) -> np.ndarray:
        """Of each population's log ratio, from its family tree (Chan and Lai, 2013). None can pass 1."""
        sizes = np.bincount(self.ancestors, minlength=len(self.ancestors)).reshape(len(self.log_ratios), -1)
        num_chains = sizes.shape[1]
        # Where resampling happened to keep every chain, the tree shows nothing; one lost chain is the least it can.
        return np.maximum(np.square(sizes / num_chains).sum(axis=1) - 1 / num_chains, 1 / num_chains**2)

    @property
    def stderr(self) -> float:
        """Of a lone population's log ratio."""
        return math.sqrt(self.variances[0])


class Weighed(NamedTuple):
    """Chains at one point of a path.

    Attributes:
        log_density: Their log p_t as a function of t, up to a term that may depend on the chain but not on t.
        move: Called with states, t, and which of the weighed chains each state is. It advances the states in place,
            and leaves p_t as it is.
    """

    log_density: Callable[[float], np.ndarray]
    move: Callable[[np.ndarray, float, np.ndarray | slice], None]


# A family of distributions p_t, from t = 0 to 1, which weighs packed states.
type Path = Callable[[np.ndarray], Weighed]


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
        base: As in `gibbs.sweep`.
        stride, populations: As in `follow`.
    """
    change = without_base(network, base)

    def path(chains: np.ndarray) -> Weighed:
        energies = rough_energies(change, chains)
        return Weighed(lambda t: -t * energies, lambda moved, t, _: move(moved, t))

    # A population may look uniform only because it has yet to find a state, so no step is long.
    longest_step = min(stride / 2, 1 / _FEWEST_STEPS)
    return follow(path, states, rng, stride=stride, start=start, populations=populations, longest_step=longest_step)


def follow(
    path: Path,
    states: np.ndarray,
    rng: np.random.Generator,
    *,
    stride: float,
    start: float = 0.0,
    populations: int = 1,
    longest_step: float = 1.0,
    most_steps: float = math.inf,
    unhurried_steps: float = math.inf,
    on_step: Callable[[float], None] | None = None,
) -> Annealed:
    """Take `states`, in equilibrium at t = `start`, to t = 1.

    Args:
        stride: The spread of log weights that one step may add; smaller is slower and more accurate.
        populations: The blocks form this many equal populations, which never exchange chains.
        longest_step: The most that t may rise by at once.
        most_steps: Steps are lengthened beyond the stride where they would otherwise be more than this.
        unhurried_steps: After these, the stride doubles with each quarter as many more. Unlike even steps, that
            keeps the short ones that a strong penalty needs.
        on_step: Is told each new t.
    """
    shape = (populations, len(states) * LANES // populations)
    log_weights, log_ratios = np.zeros(shape), np.zeros(populations)
    ancestors = np.arange(len(states) * LANES)
    t, steps = start, 0
    while t < 1:
        log_density, move = path(states)
        now = log_density(t)
        rest_of_the_way = (log_density(1.0) - now).reshape(shape)
        spread = np.sqrt(rest_of_the_way.var(axis=1).mean()) / (1 - t)
        shortest_step = max(1e-6 * t, (1 - t) / max(1, most_steps - steps))
        haste = 2 ** (4 * max(0.0, steps / unhurried_steps - 1))
        step = max(shortest_step, min(haste * stride / max(spread, 1e-300), longest_step))
        t = 1.0 if step >= 1 - t else t + step
        log_weights += (log_density(t) - now).reshape(shape)
        peaks = log_weights.max(axis=1, keepdims=True)
        weights = np.exp(log_weights - peaks)
        chosen: np.ndarray | slice = slice(None)
        if t == 1 or effective_share(weights).mean() < RESAMPLE_BELOW:
            log_ratios += peaks[:, 0] + np.log(weights.mean(axis=1))
            chosen = survivors = resample(weights, rng)
            states, ancestors, log_weights = bits.take(states, survivors), ancestors[survivors], np.zeros(shape)
        move(states, t, chosen)
        steps += 1
        if on_step:
            on_step(t)
    return Annealed(states, log_ratios, steps, ancestors)


def pooled(run: Annealed, rng: np.random.Generator) -> Annealed:
    """One population from several, each in proportion to its estimate of Z."""
    shares = softmax(run.log_ratios)
    chosen = resample(np.repeat(shares, len(run.ancestors) // len(shares))[None], rng)
    log_ratio = logsumexp(run.log_ratios) - math.log(len(shares))
    return Annealed(bits.take(run.states, chosen), np.array([log_ratio]), run.steps, run.ancestors[chosen])


def without_base(network: Network, base: np.ndarray | None) -> Network:
    """The network whose energy β multiplies, on the way from independent units with biases `base`."""
    if base is None:
        return network
    return Network(network.topology, np.concatenate([network.biases - base, network.weights]))


def effective_share(weights: np.ndarray) -> np.ndarray:
    """The effective sample size of importance weights, as a share of their number."""
    return weights.mean(axis=-1) ** 2 / (weights**2).mean(axis=-1)


def resample(weights: np.ndarray, rng: np.random.Generator, count: int | None = None) -> np.ndarray:
    """Systematic resampling within each row of `weights`, by default to as many as it has.

    Returns positions in the flattened array, in order.
    """
    count = weights.shape[1] if count is None else count
    edges = np.cumsum(weights, axis=1)
    reached = np.minimum(edges / edges[:, -1:] * count + rng.random((len(weights), 1)), count).astype(np.intp)
    return np.repeat(np.arange(weights.size), np.diff(reached, prepend=0, axis=1).ravel())
