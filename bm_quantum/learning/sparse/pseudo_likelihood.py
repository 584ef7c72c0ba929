"""The pseudo-likelihood (Besag, 1975), which is each column's likelihood given the others, and its optimum under L1.

It needs no samples. Both ends of a link share one weight, so no rule is needed to reconcile them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bm_quantum.kernels.link_sums import add_pulls, link_slopes
from bm_quantum.learning.sparse.coordinates import Coordinates, Links

# A chunk's few float32 arrays stay in the cache, and its rows are long enough for vector loops.
_VALUES_PER_CHUNK, _FEWEST_ROWS_PER_CHUNK = 2**16, 256
# Its exponential is well within float32.
_LARGEST_LOG_ODDS = 60.0
# In nats of the whole data. A link is worth its place at about ten.
_GAIN_LEFT_AT_THE_OPTIMUM = 0.02
# Weights that separate the rows have no optimum, and have shown their worth long before this.
_MOST_STEPS = 200
# A step need only beat the worst of this many before it, as spectral steps require.
_STEPS_REMEMBERED = 5


class _Chunk(NamedTuple):
    """Some rows, as columns.

    Attributes:
        features: The whitened units, which are 0 at a gap.
        counts: How much each unit's own prediction counts.
    """

    is_on: np.ndarray
    features: np.ndarray
    counts: np.ndarray


class PseudoLikelihood:
    """A function of whitened parameters: one for each unit, and then one for each of some `Links`.

    Args:
        values: The rows that predict. A gap is taken to be its column's mean.
        is_known: Which of them were seen, and so are predicted.
        counts: How many observations each row stands for.
    """

    def __init__(self, coordinates: Coordinates, values: np.ndarray, is_known: np.ndarray, counts: np.ndarray) -> None:
        self._coordinates, self._size = coordinates, values.shape[1]
        self._observations = float(counts.sum())
        columns = coordinates.columns
        self._known = np.einsum("r,ru->u", counts, is_known)
        self._shares_of_a_column = (1 / columns.widths[columns.of_unit]).astype(np.float32)[:, None]
        self._base_log_odds = coordinates.base_log_odds.astype(np.float32)[:, None]
        self._chunks = []
        stride = max(_FEWEST_ROWS_PER_CHUNK, _VALUES_PER_CHUNK // self._size)
        for rows in (slice(start, start + stride) for start in range(0, len(values), stride)):
            own = np.ascontiguousarray(values[rows].T)
            centred = np.where(own < 0, 0, own - coordinates.shares[:, None]).astype(np.float32)
            own_counts = np.ascontiguousarray(is_known[rows].T * counts[rows], np.float32)
            self._chunks.append(_Chunk(own > 0, coordinates.whitened(centred), own_counts))

    def loss_and_gradient(self, links: Links, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log pseudo-likelihood of all the rows."""
        loss, gradient = 0.0, np.zeros(len(parameters))
        for chunk, losses, residuals in self._predictions(links, parameters):
            loss += float((losses * chunk.counts).sum(axis=1).sum(dtype=np.float64))
            residuals *= chunk.counts
            gradient[: self._size] += residuals.sum(axis=1)
            gradient[self._size :] += link_slopes(links.first, links.second, chunk.features, residuals)
        return loss, gradient

    def unexplained(self, links: Links, parameters: np.ndarray) -> np.ndarray:
        """The share of each column's variance that the others do not predict."""
        squares = np.zeros(self._size)
        for chunk, _, residuals in self._predictions(links, parameters):
            squares += (np.square(residuals) * chunk.counts).sum(axis=1)
        columns = self._coordinates.columns
        # One more observation, which nothing predicts, keeps the share above zero.
        return columns.totals(squares + 1) / columns.totals(self._known + 1)

    def minimised(self, links: Links, start: np.ndarray, penalties: np.ndarray) -> tuple[np.ndarray, float]:
        """The parameters and loss at the optimum, where each pair pays its penalty times the norm of its weights.

        It takes proximal gradient steps of spectral length (Wright, Nowak and Figueiredo, 2009).
        """
        size, curvatures = self._size, self._curvatures(links, start)

        def stepped(parameters: np.ndarray, gradient: np.ndarray, length: float) -> np.ndarray:
            moved = parameters - length * gradient / curvatures
            pulls = length * penalties[links.owners] / curvatures[size:]
            moved[size:] *= (1 - pulls / (links.norms(moved[size:])[links.owners] + 1e-300 + 1e-9 * pulls)).clip(min=0)
            return moved

        parameters, length = start, 0.5
        loss, gradient = self.loss_and_gradient(links, parameters)
        objectives = [loss + penalties @ links.norms(parameters[size:])]
        for _ in range(_MOST_STEPS):
            if curvatures @ np.square(stepped(parameters, gradient, 1) - parameters) / 2 < _GAIN_LEFT_AT_THE_OPTIMUM:
                break
            proposed = stepped(parameters, gradient, length)
            new_loss, new_gradient = self.loss_and_gradient(links, proposed)
            objective = new_loss + penalties @ links.norms(proposed[size:])
            if objective > max(objectives[-_STEPS_REMEMBERED:]):
                length /= 4
                continue
            step = proposed - parameters
            bend = step @ (new_gradient - gradient)
            length = curvatures @ np.square(step) / bend if bend > 0 else 1.0
            parameters, loss, gradient = proposed, new_loss, new_gradient
            objectives.append(objective)
        return parameters, loss

    def _curvatures(self, links: Links, parameters: np.ndarray) -> np.ndarray:
        """Roughly the second derivative in each parameter, from squared slopes. A pair's links share theirs."""
        at_units, at_links = np.ones(self._size), np.ones(len(links.owners))
        for chunk, _, residuals in self._predictions(links, parameters):
            squares = np.square(residuals) * chunk.counts
            at_units += squares.sum(axis=1)
            at_links += link_slopes(links.first, links.second, np.square(chunk.features), squares)
        at_pairs = np.bincount(links.owners, at_links, len(links.pairs)) / links.sizes
        return np.concatenate([at_units, at_pairs[links.owners]])

    def _predictions(self, links: Links, parameters: np.ndarray) -> Iterator[tuple[_Chunk, np.ndarray, np.ndarray]]:
        """For each chunk, each unit's part in the loss, and its slope in the unit's whitened field."""
        coordinates, intercepts = self._coordinates, parameters[: self._size, None].astype(np.float32)
        for chunk in self._chunks:
            fields = np.repeat(intercepts, chunk.features.shape[1], axis=1)
            add_pulls(links.first, links.second, parameters[self._size :], chunk.features, fields)
            log_odds = coordinates.whitened(fields) + self._base_log_odds
            log_odds.clip(-_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS, out=log_odds)
            odds = np.exp(log_odds)
            totals = 1 + odds
            for units in coordinates.groups:
                totals[units] = 1 + odds[units].sum(axis=0)
            losses = np.log(totals) * self._shares_of_a_column - chunk.is_on * log_odds
            yield chunk, losses, coordinates.whitened(odds / totals - chunk.is_on)
