"""From hints to the start of a bridge: a component for each mode that they show, and islands for each component."""

from typing import NamedTuple

import numpy as np

from bm_quantum.kernels import bits
from bm_quantum.kernels.chances import surprises
from bm_quantum.kernels.free_energy import rough_energies
from bm_quantum.kernels.network import Network
from bm_quantum.samplers.annealing import resample
from bm_quantum.samplers.mixture import Mixture, far_apart_centres, mixture_of, unit_chances

_MOST_COMPONENTS = 64
_LEVELS_OF_CHANCE = (0.1, 0.35, 0.65, 0.9)
_FEWEST_ISLANDS, _ISLANDS_PER_COMPONENT, _FEWEST_OF_A_COMPONENT = 32, 4, 2
# Two clusters are one mode unless their squared distance, in standard deviations of units, passes its noise by this.
# Cutting one round cloud into many clusters puts them about so far apart.
LEAST_DISTANCE = 2 * np.log(_MOST_COMPONENTS)


class Hints(NamedTuple):
    """States in a network's modes, as 0/1 rows.

    Attributes:
        masses: The log mass of each one's mode, if its units were independent there.
        shares: What is known of the share of the whole that each one stands for. It guides only the effort.
    """

    rows: np.ndarray
    masses: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, network: Network, states: np.ndarray, shares: np.ndarray | None = None) -> Hints:
        rows = bits.unpack(states, None if shares is None else len(shares))
        # Where variables are independent, p(x) is the product of each one's chance given the rest.
        masses = (surprises(network, states) - rough_energies(network, states))[: len(rows)]
        return cls(rows, masses, np.zeros(len(rows)) if shares is None else shares)

    @classmethod
    def joined(cls, *groups: Hints) -> Hints:
        return cls(*(np.concatenate(fields) for fields in zip(*groups, strict=True)))

    def where(self, chosen: np.ndarray) -> Hints:
        return Hints(self.rows[chosen], self.masses[chosen], self.shares[chosen])


class Modes(NamedTuple):
    """The units' means in each mode, shaped (units, modes), and a guess at the modes' shares."""

    means: np.ndarray
    shares: np.ndarray

    @property
    def islands_needed(self) -> int:
        """A power of two."""
        return max(_FEWEST_ISLANDS, 2 ** int(np.ceil(np.log2(_ISLANDS_PER_COMPONENT * len(self.shares)))))

    def start(self, network: Network, num_islands: int, rng: np.random.Generator) -> tuple[Mixture, np.ndarray]:
        """A mixture, and the component that each island is drawn from.

        Each component has enough islands to show its own error, and the rest follow the shares.
        """
        num_modes = len(self.shares)
        spare = resample(self.shares[None], rng, num_islands - _FEWEST_OF_A_COMPONENT * num_modes)
        counts = _FEWEST_OF_A_COMPONENT + np.bincount(spare, minlength=num_modes)
        return mixture_of(network, self.means, counts / num_islands), np.repeat(np.arange(num_modes), counts)


def one_mode(means: np.ndarray) -> Modes:
    return Modes(means[:, None], np.ones(1))


def find_modes(network: Network, hints: Hints, most_modes: int = _MOST_COMPONENTS) -> Modes:
    hints = hints.where(np.argsort(-hints.masses))
    chances = unit_chances(network, bits.pack(hints.rows))[:, : len(hints.rows)].T
    clusters = _clusters(chances, most_modes)
    modes = _merged(chances, clusters)[clusters]
    sizes, sums = _sums(chances, modes)
    # A mode that only scouts have found has no known share, and may hold any.
    shares = np.bincount(modes, hints.shares) + (1 + hints.shares.sum()) / len(sizes) / 8
    return Modes((sums / sizes[:, None]).T, shares)


def _clusters(chances: np.ndarray, count: int) -> np.ndarray:
    """Around centres that are far apart. Half are among the first rows, lest slight modes take them all.

    Distances are between chances and not bits, whose noise would give every centre to one broad mode.
    """
    codes = np.hstack([chances > level for level in _LEVELS_OF_CHANCE])
    best_quarter = 1 + len(codes) // 4
    pool_sizes = np.resize([best_quarter, len(codes)], count)
    nearest, _ = far_apart_centres(codes, count, pool_sizes)
    return np.unique(nearest, return_inverse=True)[1]


def _merged(chances: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Each cluster's mode. From the largest down, a cluster joins the nearest mode unless it stands clear of all."""
    sizes, sums = _sums(chances, clusters)
    squares = _sums(chances**2, clusters)[1]
    order = np.argsort(-sizes, kind="stable")
    leaders, modes = [order[0]], np.zeros(len(sizes), np.intp)
    for cluster in order[1:]:
        their_sizes, own_size = sizes[leaders, None], sizes[cluster]
        theirs, own = sums[leaders] / their_sizes, sums[cluster] / own_size
        pooled = (sums[leaders] + sums[cluster]) / (their_sizes + own_size)
        scatter = squares[leaders] - their_sizes * theirs**2 + squares[cluster] - own_size * own**2
        noise = scatter / np.maximum(their_sizes + own_size - 2, 1) * (1 / their_sizes + 1 / own_size)
        distances = (((theirs - own) ** 2 - 2 * noise) / (pooled * (1 - pooled) + 0.01)).sum(axis=1)
        modes[cluster] = distances.argmin()
        if distances.min() > LEAST_DISTANCE:
            modes[cluster] = len(leaders)
            leaders.append(cluster)
        else:
            for totals in (sizes, sums, squares):
                totals[leaders[modes[cluster]]] += totals[cluster]
    return modes


def _sums(values: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The size of each group of rows, and their sum."""
    sizes = np.bincount(groups)
    in_order = values[np.argsort(groups, kind="stable")]
    return sizes, np.array([part.sum(axis=0) for part in np.split(in_order, np.cumsum(sizes)[:-1])])
