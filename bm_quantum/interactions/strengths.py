"""One number for each linked pair of columns.

For two two-valued columns it is their weight, which is a log odds ratio. A categorical column has such a ratio for
every choice of two of its values and two of the other's. The *strength* is their root mean square, with each
counted as often as its four values occur. So the reference and the order play no part, and rare values little.
"""

import math

import numpy as np

from bm_quantum.inference.columns import Columns, indicator_covariance
from bm_quantum.interactions.curvature import LocalErrors


class Strengths:
    """The strengths of a machine's `weights`, where its units are on in these `shares` of the rows."""

    def __init__(self, columns: Columns, weights: np.ndarray, shares: np.ndarray) -> None:
        self._columns, self._weights, self._shares = columns, weights, shares

    def of_pairs(self) -> np.ndarray:
        """The weight of each pair of two-valued columns, and the strength of each other pair."""
        columns = self._columns
        values = np.bincount(columns.pair_of_link, self._weights, len(columns.first)).astype(np.float64)
        for pair in np.flatnonzero(columns.is_categorical_pair).tolist():
            values[pair] = self._strength_and_pull(pair, self._weights[columns.links(pair)])[0]
        return values

    def stderr(self, pair: int, errors: LocalErrors) -> float:
        """Of a pair's strength, given the errors of its links' weights.

        A strength is a length, so noise along the weights moves it either way. Noise in other directions can only add
        to it: in full where it is all noise, and less and less as it stands clear of that.
        """
        weights = self._weights[self._columns.links(pair)]
        strength, pull = self._strength_and_pull(pair, weights)
        (first_metric, down), (second_metric, across) = self._sides(pair)
        metric = first_metric[np.ix_(down, down)] * second_metric[np.ix_(across, across)]
        noise = max(0.0, float(np.vdot(metric, errors.spread)))
        if strength == 0:
            return math.sqrt(noise)
        along = max(0.0, pull @ errors.spread @ pull) / strength**2
        sideways = max(0.0, noise - along) * min(1.0, noise / strength**2)
        shrinkage = self._strength_and_pull(pair, weights + errors.shortfall)[0] - strength
        # The penalty works against that noise, so only the larger of the two counts.
        return math.sqrt(along + max(sideways, shrinkage**2))

    def _strength_and_pull(self, pair: int, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The square of the strength is a quadratic form wᵀQw in the pair's weights. The pull is Qw."""
        (first_metric, down), (second_metric, across) = self._sides(pair)
        table = np.zeros((len(first_metric), len(second_metric)))
        table[down, across] = weights
        pull = (first_metric @ table @ second_metric)[down, across]
        return math.sqrt(max(0.0, weights @ pull)), pull

    def _sides(self, pair: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each of the two columns, its factor of Q and which of its units each link ends at."""
        columns, links, sides = self._columns, self._columns.links(pair), []
        for column, ends in ((columns.first, columns.topology.first), (columns.second, columns.topology.second)):
            units = columns.units(column[pair])
            shares = self._shares[units]
            # Half the chance that two rows differ here, which is the variance of a two-valued column.
            diversity = (1 - np.square(shares).sum() - (1 - shares.sum()) ** 2) / 2
            sides.append((indicator_covariance(shares) / max(diversity, 1e-12), ends[links] - units.start))
        return sides
