"""Choose which pairs of columns to link, by an adaptive lasso (Zou, 2006) on the pseudo-likelihood.

A light L1 penalty first drops the pairs that are plainly idle. The rest each get a penalty that is smaller for a
stronger pair, and all these are scaled together along a path. Each set of pairs on the path is refitted with no
penalty, and the one with the best extended BIC is chosen. A pair of categorical columns is kept or dropped whole.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri

from bm_quantum.inference.columns import Columns
from bm_quantum.kernels import bits
from bm_quantum.learning.completions import completed, resampled
from bm_quantum.learning.rows import Rows
from bm_quantum.learning.sparse.coordinates import Coordinates, Links
from bm_quantum.learning.sparse.pseudo_likelihood import PseudoLikelihood

# Penalties are stated as the χ² of one degree of freedom that a pair needs to overcome them.
# Screening ends at 4, well under what any criterion asks. It gets there in stages, to keep few pairs in play.
_SCREENING_THRESHOLDS = (256, 32, 8, 4)
# From more than any criterion asks, down to what passed the screen.
_PATH_THRESHOLDS = np.geomspace(40, 3, 14)
# The criterion is not quite smooth, so the path goes on for this many sets of pairs after its best.
_STEPS_PAST_THE_BEST = 3
# At 0 the criterion is BIC, and at 1 every number of links is as likely as any other. In simulations of 30 and 100
# spins, 0.5 lets in false links where the true ones are clear, and 1 misses true ones where they are faint.
_GAMMA = 0.75
# Each step of EM leaves about the share of the error that gaps hide, so these leave a few percent.
_EM_STEPS = 6
# With this many completions of each row, their noise is small beside that of the rows.
_COMPLETIONS = 4
# A larger table is sampled, since the work of each of several hundred steps grows with it.
_MOST_VALUES = 2**24


class Fit(NamedTuple):
    """Whitened parameters on some links."""

    links: Links
    parameters: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        return self.parameters[len(self.parameters) - len(self.links.owners) :]

    def on(self, links: Links) -> Fit:
        """The same parameters on other links, with zeros for new ones."""
        intercepts, weights = self.parameters[: len(self.parameters) - len(self.weights)], np.zeros(len(links.owners))
        is_kept = np.isin(self.links.pairs, links.pairs)[self.links.owners]
        weights[np.isin(links.pairs, self.links.pairs)[links.owners]] = self.weights[is_kept]
        return Fit(links, np.concatenate([intercepts, weights]))

    @property
    def linked_pairs(self) -> np.ndarray:
        return self.links.pairs[self.links.norms(self.weights) > 0]


class Selection:
    """The choice for one table. It has no randomness of its own, so a resumed run makes the same."""

    def __init__(self, columns: Columns, rows: Rows, shares: np.ndarray) -> None:
        self._columns, self._coordinates = columns, Coordinates(columns, shares)
        self._rng = np.random.default_rng(0)
        self._most_rows = max(1, _MOST_VALUES // len(shares))
        self._rows = rows = rows.merged().thinned(self._most_rows, self._rng)
        self._likelihood = PseudoLikelihood(self._coordinates, rows.values, rows.values >= 0, rows.counts)
        self._unexplained = np.ones(columns.count)

        # How many observations have each column, and each pair. A tiny count stands for none.
        is_known = (rows.values[:, columns.bounds[:-1]] >= 0).astype(np.float32)
        self._seen = rows.counts @ is_known + 1e-9
        self._seen_together = np.full(len(columns.first), rows.size)
        if not is_known.all():
            self._seen_together = ((is_known.T * rows.counts) @ is_known)[columns.first, columns.second] + 1e-9

    def chosen_pairs(self) -> np.ndarray:
        """Their numbers in `Columns`."""
        screened = self._refitted(self._screened())[0]
        if (self._rows.values < 0).any():
            screened = self._with_gaps_drawn(screened)
        self._unexplained = self._likelihood.unexplained(*screened)
        criteria, candidates = [], []
        for links, loss in self._path(screened):
            criteria.append(self._criterion(links, loss))
            candidates.append(links.pairs)
            if len(criteria) - 1 - np.argmin(criteria) == _STEPS_PAST_THE_BEST:
                break
        return candidates[np.argmin(criteria)]

    def _screened(self) -> Fit:
        """The lasso, with each pair's penalty in proportion to the noise in its gradient."""
        columns = self._columns
        every_link = Links(columns, np.arange(len(columns.first)))
        fit = Fit(Links(columns, np.zeros(0, int)), np.zeros(columns.topology.num_units))
        for threshold in _SCREENING_THRESHOLDS:
            first, second = self._unexplained[columns.first], self._unexplained[columns.second]
            variances = self._seen_together * (first + second + 2 * first * second)
            penalties = np.sqrt(variances * _for_sizes(threshold, every_link.sizes))
            gradient = self._likelihood.loss_and_gradient(*fit.on(every_link))[1]
            wants_in = every_link.norms(gradient[columns.topology.num_units :]) > penalties
            links = Links(columns, np.union1d(fit.linked_pairs, np.flatnonzero(wants_in)))
            fit = self._minimised(fit.on(links), penalties[links.pairs])[0]
            self._unexplained = self._likelihood.unexplained(*fit)
        return fit

    def _with_gaps_drawn(self, fit: Fit) -> Fit:
        """From here on, gaps that predict are drawn from the model (stochastic EM).

        With a mean in its place, a gap's neighbours would seem to be linked to each other.
        """
        count = int(min(_COMPLETIONS * self._rows.size, self._most_rows)) + 1
        values, counts = resampled(self._rows, count, self._rng), np.full(count, self._rows.size / count)
        for _ in range(_EM_STEPS):
            states = completed(self._coordinates.network(*fit).without_idle_links(), values, self._rng)
            self._likelihood = PseudoLikelihood(self._coordinates, bits.unpack(states, count), values >= 0, counts)
            fit = self._minimised(fit, np.zeros(len(fit.links.pairs)))[0]
        return fit

    def _path(self, fit: Fit) -> Iterator[tuple[Links, float]]:
        """Each distinct set of pairs with its refitted loss, beginning with none."""
        links = fit.links
        # At this penalty a pair that is independent of the others is kept just if its χ² passes the threshold.
        scales = self._inflation(links) / (links.norms(fit.weights) + 1e-12)
        refit, loss = self._refitted(fit.on(Links(self._columns, np.zeros(0, int))))
        yield refit.links, loss
        unpenalised = fit
        for threshold in _PATH_THRESHOLDS:
            fit = self._minimised(fit, scales * _for_sizes(threshold, links.sizes))[0]
            if not np.array_equal(fit.linked_pairs, refit.links.pairs):
                refit, loss = self._refitted(unpenalised.on(Links(self._columns, fit.linked_pairs)))
                yield refit.links, loss

    def _criterion(self, links: Links, loss: float) -> float:
        """The extended BIC (Chen and Chen, 2008), whose cost is shared out among the pairs."""
        count, total = len(links.pairs), len(self._columns.first)
        if not count:
            return 2 * loss
        log_choices = math.lgamma(total + 1) - math.lgamma(count + 1) - math.lgamma(total - count + 1)
        cost = math.log(1 + self._rows.size) + 2 * _GAMMA * log_choices / count
        return 2 * loss + float(self._inflation(links) @ _for_sizes(cost, links.sizes))

    def _inflation(self, links: Links) -> np.ndarray:
        """What an idle pair gains in twice the log pseudo-likelihood, for each unit of χ².

        Both of its ends count the same evidence, the more so the less else explains them. A drawn gap is counted as
        evidence, and is none.
        """
        first, second = self._columns.first[links.pairs], self._columns.second[links.pairs]
        twice_counted = 1 + 2 / (1 / self._unexplained[first] + 1 / self._unexplained[second])
        return twice_counted * (self._seen[first] + self._seen[second]) / (2 * self._seen_together[links.pairs])

    def _refitted(self, fit: Fit) -> tuple[Fit, float]:
        """With no penalty, on the pairs that have weights."""
        links = Links(self._columns, fit.linked_pairs)
        return self._minimised(fit.on(links), np.zeros(len(links.pairs)))

    def _minimised(self, start: Fit, penalties: np.ndarray) -> tuple[Fit, float]:
        parameters, loss = self._likelihood.minimised(*start, penalties)
        return Fit(start.links, parameters), loss


def _for_sizes(threshold: float, sizes: np.ndarray) -> np.ndarray:
    """The χ² that a pair with that many links passes by chance as often as one link passes the threshold."""
    distinct, places = np.unique(sizes, return_inverse=True)
    return chdtri(distinct, chdtrc(1, threshold))[places]
