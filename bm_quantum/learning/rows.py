"""The rows that training sees: their weights, how many observations they are, and which to hold out."""

from typing import Any, NamedTuple

import numpy as np

from bm_quantum.data.coding import Coded
from bm_quantum.data.table import GAP
from bm_quantum.errors import InputError
from bm_quantum.kernels import bits
from bm_quantum.model.parameters import real_array

# Resampling with replacement gives a row five copies or more once in 270 times.
_MOST_COPIES_BY_ACCIDENT = 4.5
# More rows than this are even enough by chance. A row is compared with a few hundred others at most.
_MOST_ROWS_TO_STRATIFY, _MOST_ROWS_TO_COMPARE = 10_000, 400


class Rows(NamedTuple):
    """Coded visible rows.

    Attributes:
        weights: One for each row, on any scale, unless all count the same.
        size: How many observations the rows stand for.
    """

    values: np.ndarray
    weights: np.ndarray | None
    size: float

    @classmethod
    def counted(cls, values: np.ndarray, counts: np.ndarray) -> Rows:
        kept = slice(None) if counts.all() else counts > 0
        return cls(values[kept], counts[kept], float(counts.sum()))

    @property
    def counts(self) -> np.ndarray:
        """How many observations each row stands for."""
        if self.weights is None:
            return np.ones(len(self.values))
        return self.weights * (self.size / self.weights.sum())

    def merged(self) -> Rows:
        """Each distinct row once."""
        _, firsts, groups = np.unique(bits.row_keys(self.values), return_index=True, return_inverse=True)
        return Rows.counted(self.values[firsts], np.bincount(groups, self.counts))

    def thinned(self, most_rows: int, rng: np.random.Generator) -> Rows:
        """The rows themselves if they are few enough, or else a sample that is fair to their weights."""
        if len(self.values) <= most_rows:
            return self
        # Few patterns may hide among many rows, and a look at some of them tells.
        some = Rows(self.values[:most_rows], None, most_rows)
        if len(some.merged().values) < most_rows / 2 and len((distinct := self.merged()).values) <= 4 * most_rows:
            return distinct
        chosen, counts = np.unique(self.fair_picks(most_rows, rng), return_counts=True)
        return Rows.counted(self.values[chosen], counts.astype(np.float64))

    def fair_picks(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The positions of that many rows, among which each has its share as nearly as can be."""
        order = rng.permutation(len(self.values))
        edges = np.cumsum(self.counts[order])
        evenly_spaced = (np.arange(count) + rng.random()) / count
        return order[np.searchsorted(edges, evenly_spaced * edges[-1])]

    def column_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """For each column, how many observations have it on, and how many have it at all."""
        return bits.column_counts(self.values, self.counts)

    def is_designed(self) -> bool:
        """Whether the rows state a whole distribution, and so are no sample that could be overfitted."""
        return self._is_table_of_chances() or self._is_balanced_set_of_patterns()

    def _is_table_of_chances(self) -> bool:
        """Most of the possible rows, once each, with weights that are not counts."""
        num_rows, num_columns = self.values.shape
        if self.weights is None or num_rows <= 2 ** min(num_columns - 1, 62):
            return False
        return len(self.merged().values) == num_rows and not np.allclose(self.counts, self.counts.round())

    def _is_balanced_set_of_patterns(self) -> bool:
        """Such as all the bars and stripes. A sample all but never has every column on equally often."""
        on, known = self.column_counts()
        is_balanced = np.ptp(on) < 1e-6 and np.allclose(known, self.size)
        return bool(is_balanced and np.ptp(self.merged().counts) < 1e-6)

    def luck_of_a_split(self, share: float) -> float:
        """The standard error of a mean over the held-out rows, in standard deviations of one row."""
        counts = self.merged().counts
        left_to_chance = counts[counts <= _MOST_COPIES_BY_ACCIDENT]
        return float(np.sqrt(np.square(left_to_chance).sum() / share) / self.size)

    def split(self, share: float, rng: np.random.Generator) -> tuple[Rows, Rows]:
        """Rows to train on, and about `share` of the observations to hold out. Neither is empty.

        A pattern with few copies goes wholly to one side: they may be one observation repeated, and would then
        flatter the model. A common pattern would recur in new data too, so its copies are shared out.
        """
        distinct = self.merged()
        counts = distinct.counts
        is_common = counts > _MOST_COPIES_BY_ACCIDENT
        held = np.where(is_common, share * counts, 0.0)
        rare = rng.permutation(np.flatnonzero(~is_common))
        # Taken at even steps from usual to odd, the held-out rows are no easier or harder than the rest.
        if 0 < len(rare) <= _MOST_ROWS_TO_STRATIFY:
            rare = rare[np.argsort(_oddness(distinct.values[rare]), kind="stable")]
        marks_passed = np.floor(share * np.arange(len(rare) + 1) + rng.random())
        chosen = rare[np.diff(marks_passed) > 0]
        held[chosen] = counts[chosen]
        if not 0 < held.sum() < self.size - 1e-6:
            held = share * counts  # too few patterns to part with any
        kept = np.where(counts - held > 1e-9 * counts, counts - held, 0)
        return Rows.counted(distinct.values, kept), Rows.counted(distinct.values, held)


def rows_of(table: Coded, row_weights: Any = None) -> Rows:
    """With the table's own counts as weights, times any `row_weights`."""
    if table.counts is not None and row_weights is not None:
        row_weights = table.counts * _checked_weights(row_weights, len(table.rows))
    return informative_rows(table.rows, table.counts if row_weights is None else row_weights)


def informative_rows(values: np.ndarray, row_weights: Any = None) -> Rows:
    """Without the rows that are wholly empty or weigh nothing, whose likelihood no model can change."""
    kept = values.max(axis=1, initial=GAP) != GAP
    if row_weights is not None:
        weights = _checked_weights(row_weights, len(values))
        kept &= weights / weights.max() > 1e-30
    if not kept.any():
        raise InputError("Every value in the data is missing; give at least one row with values.")
    values = values if kept.all() else values[kept]
    if row_weights is None:
        return Rows(values, None, len(values))
    return Rows(values, weights[kept] / weights.max(), _observations(weights[kept]))


def _checked_weights(row_weights: Any, num_rows: int) -> np.ndarray:
    weights = real_array(row_weights, "row_weights")
    if weights.shape != (num_rows,) or not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise InputError(f"row_weights must be {num_rows} finite numbers, 0 or more and not all zero.")
    return weights


def _oddness(values: np.ndarray) -> np.ndarray:
    """Each row's distance from the nearest tenth of the rows, which says how unlikely a model will find it."""
    words = bits.pack(values.T)  # a word holds 64 columns of one row
    others = words.T[:_MOST_ROWS_TO_COMPARE, :, None]
    distances = np.array([np.bitwise_count(words ^ other).sum(axis=0, dtype=np.int32) for other in others])
    distances.sort(axis=0)
    return distances[1 : 2 + len(others) // 10].sum(axis=0)


def _observations(weights: np.ndarray) -> float:
    """Whole weights are counts, and so are whole multiples of the smallest. Otherwise a typical row counts once."""
    for unit in (1.0, weights.min()):
        with np.errstate(over="ignore"):
            counts = weights / unit
        if counts.min() > 0.5 and counts.max() < 2**40 and np.abs(counts - counts.round()).max() < 1e-6:
            return float(counts.round().sum())
    typical_weight = min(weights.mean(), 2 * np.median(weights))  # a few huge weights must not make the rest vanish
    return float((weights / typical_weight).sum())
