"""What the true weights may be, given fitted ones that a penalty has shrunk. Their size sets the size of the bias.

The true weights are taken to come from a mixture of normal distributions about zero, whose shares are fitted to all
the weights together (empirical Bayes). So a few strong links among many absent ones are told from a dense network.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

# From a width that no weight could tell from zero up to the largest weight, a factor of two apart or so.
_COMPONENTS, _NARROWEST_IN_STANDARD_ERRORS = 8, 0.25
# The shares have settled by then, to well within their own errors.
_EM_STEPS = 60


class Evidence(NamedTuple):
    """Each fitted weight is its true one times `kept`, plus noise, plus a part of each of the other true weights.

    Attributes:
        noise: The variance of the noise.
        crosstalk: The sum of the squares of those parts.
    """

    fitted: np.ndarray
    kept: np.ndarray
    noise: np.ndarray
    crosstalk: np.ndarray


class Prior(NamedTuple):
    """The mixture, and the mean square of the true weights."""

    variances: np.ndarray
    shares: np.ndarray
    mean_square: float

    @classmethod
    def fitted_to(cls, evidence: Evidence) -> Prior:
        gain = (np.square(evidence.kept) + evidence.crosstalk).sum()
        if gain <= 0 or evidence.noise.sum() <= 0:
            return cls(np.zeros(1), np.ones(1), 0.0)
        mean_square = max(0.0, np.square(evidence.fitted).sum() - evidence.noise.sum()) / gain
        typical_error = np.sqrt(evidence.noise.mean() * len(evidence.noise) / gain)
        largest = max(typical_error, np.abs(evidence.fitted).max() / np.sqrt(gain / len(evidence.noise)))
        widths = np.geomspace(_NARROWEST_IN_STANDARD_ERRORS * typical_error, largest, _COMPONENTS)
        prior = cls(widths**2, np.full(_COMPONENTS, 1 / _COMPONENTS), float(mean_square))
        for _ in range(_EM_STEPS):
            # One weight more for each component keeps a few weights from ruling any out.
            counts = prior._responsibilities(evidence)[0].sum(axis=0) + 1
            prior = prior._replace(shares=counts / counts.sum())
        return prior

    def posterior(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each true weight.

        A weight that was fitted near zero may just have been unlucky, and its interval must cover it then too. So
        none is taken to be smaller than the typical one.
        """
        responsibilities, spreads = self._responsibilities(evidence)
        slopes = evidence.kept[:, None] * self.variances / spreads
        means = slopes * evidence.fitted[:, None]
        variances = self.variances * (1 - slopes * evidence.kept[:, None])
        mean = (responsibilities * means).sum(axis=1)
        variance = (responsibilities * (variances + np.square(means - mean[:, None]))).sum(axis=1)
        return mean, np.maximum(variance, self.mean_square - np.square(mean))

    def _responsibilities(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """For each weight and component, the chance that it came from there, and its fitted value's variance if so."""
        others = evidence.noise + self.mean_square * evidence.crosstalk + 1e-30
        spreads = np.square(evidence.kept)[:, None] * self.variances + others[:, None]
        log_densities = -(np.log(spreads) + np.square(evidence.fitted)[:, None] / spreads) / 2
        return softmax(log_densities + np.log(self.shares), axis=1), spreads
