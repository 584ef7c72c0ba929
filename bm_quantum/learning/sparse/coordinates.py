"""Coordinates in which every column has unit variance, so that one penalty is fair to all pairs.

Each column's units are centred and whitened. The norm of a pair's weights then does not depend on which values are
the references, and near independence the curvature is the same in every direction.
"""

import numpy as np
import scipy.sparse

from bm_quantum.inference.columns import Columns, indicator_covariance
from bm_quantum.kernels.groups import log_odds_of
from bm_quantum.kernels.network import Network


class Links:
    """Every link between the units of some pairs of columns, pair by pair.

    Attributes:
        pairs: Their numbers in `Columns`.
        sizes: How many links each has.
        owners: Each link's place in `pairs`.
    """

    def __init__(self, columns: Columns, pairs: np.ndarray) -> None:
        self.pairs = pairs
        first, second = columns.first[pairs], columns.second[pairs]
        self.sizes = columns.widths[first] * columns.widths[second]
        self.owners = np.repeat(np.arange(len(pairs)), self.sizes)
        place_in_pair = np.arange(len(self.owners)) - (np.cumsum(self.sizes) - self.sizes)[self.owners]
        down, across = np.divmod(place_in_pair, columns.widths[second][self.owners])
        self.first = columns.bounds[first][self.owners] + down
        self.second = columns.bounds[second][self.owners] + across

    def norms(self, link_values: np.ndarray) -> np.ndarray:
        """For each pair."""
        return np.sqrt(np.bincount(self.owners, np.square(link_values), len(self.pairs)))


class Coordinates:
    """The whitening of columns whose units are on in these `shares` of the rows.

    Attributes:
        groups: The units of each categorical column.
        base_log_odds: Each unit's, against its column's reference, where all parameters are zero.
    """

    def __init__(self, columns: Columns, shares: np.ndarray) -> None:
        self.columns, self.shares = columns, shares
        self.groups = [columns.units(column) for column in np.flatnonzero(columns.widths > 1).tolist()]
        self.base_log_odds = log_odds_of(shares, columns.bounds)
        self._scales = (1 / np.sqrt(shares * (1 - shares))).astype(np.float32)
        self._blocks = [_inverse_root(indicator_covariance(shares[units])) for units in self.groups]

    def whitened(self, values: np.ndarray) -> np.ndarray:
        """`values` has a row for each unit. The map is symmetric, so it also takes whitened fields to log odds."""
        result = values * self._scales[:, None]
        for units, block in zip(self.groups, self._blocks, strict=True):
            result[units] = block @ values[units]
        return result

    def network(self, links: Links, parameters: np.ndarray) -> Network:
        """The machine of bits that has the same conditional distributions as these whitened parameters."""
        topology, size = self.columns.topology, len(self.shares)
        whitening = scipy.sparse.diags_array(self._scales, format="lil")
        for units, block in zip(self.groups, self._blocks, strict=True):
            whitening[units, units] = block
        whitened = scipy.sparse.csr_array((parameters[size:], (links.first, links.second)), shape=(size, size))
        weights = (whitening @ whitened @ whitening).tocsr()[topology.first, topology.second]
        biases = self.base_log_odds + whitening @ parameters[:size] - topology.pulls(weights, self.shares)
        return Network(topology, np.concatenate([biases, weights]))


def _inverse_root(covariance: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(covariance)
    return ((axes / np.sqrt(variances)) @ axes.T).astype(np.float32)
