"""From information to the covariance of a fit's errors, which a penalty makes of two parts: noise and bias.

With information H and a penalty Λ on the weights, let A = (H + Λ)⁻¹. The noise has covariance A − AΛA. The bias is
−AΛw for the true weights w, so its square is averaged over what they may be. With no penalty, only H⁻¹ is left.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from bm_quantum.interactions.shrinkage import Evidence
from bm_quantum.kernels.network import Network

# What the rows say nothing of gets a standard error of 1,000, and does not spoil the rest.
_LEAST_PRECISION = 1e-6


class LocalErrors(NamedTuple):
    """The errors of a few parameters.

    Attributes:
        spread, shortfall: Their covariance, and the mean of the true parameters less the fitted ones.
        pulls: What each true weight among them adds to each shortfall, for each unit of its own size.
        true_means, true_variances: What is known of those weights; zero for a bias.
    """

    spread: np.ndarray
    shortfall: np.ndarray
    pulls: np.ndarray
    true_means: np.ndarray
    true_variances: np.ndarray

    def mean_squares(self) -> np.ndarray:
        return self.spread.diagonal().clip(min=0) + np.square(self.shortfall)

    def among(self, chosen: np.ndarray) -> LocalErrors:
        block = np.ix_(chosen, chosen)
        known = (self.true_means[chosen], self.true_variances[chosen])
        return LocalErrors(self.spread[block], self.shortfall[chosen], self.pulls[block], *known)

    def mean_squares_if_each_were_zero(self) -> np.ndarray:
        """A weight of zero is not shrunk, so only the noise and the pull of the other weights would be left."""
        pulls = self.pulls.diagonal()
        spread = self.spread.diagonal() - np.square(pulls) * self.true_variances
        return spread.clip(min=0) + np.square(self.shortfall - pulls * self.true_means)

    def mean_products_if_all_were_zero(self) -> np.ndarray:
        shortfall = self.shortfall - self.pulls @ self.true_means
        return self.spread - (self.pulls * self.true_variances) @ self.pulls.T + np.outer(shortfall, shortfall)


class Curvature(NamedTuple):
    """The inverse of the penalised information of some parameters.

    The penalty is a sum of squares of `root` times the weights. What is known of the true weights is in those terms.

    Attributes:
        precision: The penalty's size, as a prior's precision: the observations times `l2`.
        responses: `inverse` times the transpose of `root`, which is how each parameter yields to each pull.
    """

    inverse: np.ndarray
    is_weight: np.ndarray
    precision: float
    root: csr_array
    responses: np.ndarray

    @classmethod
    def of(cls, information: np.ndarray, is_weight: np.ndarray, precision: float, root: csr_array) -> Curvature:
        """`information` is used up. Raises `LinAlgError` if the penalised likelihood has no peak here."""
        is_plain = (root.data == 1).all()
        if is_plain:
            information[np.diag_indices_from(information)] += precision * is_weight
        else:
            information += precision * (root[is_weight].T @ root[is_weight]).toarray()
        information[np.diag_indices_from(information)] += _LEAST_PRECISION
        # The transpose of a symmetric matrix is itself in LAPACK's order, so nothing is copied.
        factor, failure = lapack.dpotrf(information.T, overwrite_a=True)
        if failure:
            raise np.linalg.LinAlgError("the information is not positive definite")
        inverse = lapack.dpotri(factor, overwrite_c=True)[0].T
        inverse += np.tril(inverse, -1).T
        return cls(inverse, is_weight, precision, root, inverse if is_plain else (root @ inverse).T)

    @property
    def degrees_of_freedom(self) -> float:
        return float(len(self.inverse) - self.precision * (self._in_the_penaltys_terms().diagonal() @ self.is_weight))

    def evidence(self, parameters: np.ndarray) -> Evidence:
        """How the fitted weights among `parameters` bear on the true ones."""
        inverse = self._in_the_penaltys_terms()
        variances = inverse.diagonal()[self.is_weight]
        squares = np.einsum("ij,ij,j->i", inverse, inverse, self.is_weight.astype(float))[self.is_weight]
        return Evidence(
            fitted=(self.root @ parameters)[self.is_weight],
            kept=1 - self.precision * variances,
            noise=(variances - self.precision * squares).clip(min=0),
            crosstalk=self.precision**2 * (squares - variances**2).clip(min=0),
        )

    def shrinkage(self, true_weights: np.ndarray) -> np.ndarray:
        """By how much the penalty makes each parameter fall short, on average."""
        return self.precision * (self.responses @ self._padded(true_weights))

    def errors_at(self, places: np.ndarray, true_means: np.ndarray, true_variances: np.ndarray) -> LocalErrors:
        """Of the parameters at `places`, given what is known of each true weight."""
        responses = self.responses[places]
        factors = self._padded(self.precision * (self.precision * true_variances - 1))
        return LocalErrors(
            spread=self.inverse[np.ix_(places, places)] + (responses * factors) @ responses.T,
            shortfall=self.precision * (responses @ self._padded(true_means)),
            pulls=self.precision * responses[:, places],
            true_means=self._padded(true_means)[places],
            true_variances=self._padded(true_variances)[places],
        )

    def _in_the_penaltys_terms(self) -> np.ndarray:
        return self.inverse if self.responses is self.inverse else self.root @ self.responses

    def _padded(self, weight_values: np.ndarray) -> np.ndarray:
        """With a zero for each bias."""
        values = np.zeros(len(self.inverse))
        values[self.is_weight] = weight_values
        return values


def precision_in_force(network: Network, gradient: np.ndarray, means: np.ndarray, root: csr_array) -> float:
    """The L2 penalty that the fit is the optimum of, given the gradient of the whole log-likelihood there.

    Measuring it serves a model from a file too, and counts any other pull towards zero: L1, or an early stop.
    """
    if not network.weights.any():
        return 0.0
    # The change of parameters that scales the weights up, about the units' means.
    growth = np.concatenate([-network.topology.pulls(network.weights, means), network.weights])
    penalised = (root @ network.parameters)[network.num_units :]
    return max(0.0, float(growth @ gradient / np.square(penalised).sum()))
