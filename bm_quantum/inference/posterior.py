"""Sums and averages over the unknown units of each row: hidden units and gaps, marked by −1.

Identical rows are answered once. Each then takes the first way that meets its tolerance: an exact sum, chains that
mix, or all the care that a whole model gets. A long table may change the way, and never the tolerance.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bm_quantum.data.table import GAP
from bm_quantum.errors import warn_of_quality
from bm_quantum.inference.exact_rows import exact_chances, exact_log_masses, has_closed_form, passes
from bm_quantum.inference.one_row import Row
from bm_quantum.inference.row_chains import BLOCKS_OF_A_ROW, RowChains, common_lag
from bm_quantum.kernels import bits
from bm_quantum.kernels.lanes import LANES
from bm_quantum.limits import check_number
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.progress import Progress
from bm_quantum.samplers.exact import exact_method

DEFAULT_TOLERANCE = 0.02
# Exact sums share this work, though each row may have what its chains would take.
_WORK_OF_EXACT_SUMS, _LEAST_WORK_OF_A_ROW = 4e9, 2**18
# Planning an exact sum takes as long as a row's chains do, so a few plans speak for the rest.
_WORK_OF_A_PLAN, _TELLING_PLANS = 1e6, 8
_ROWS_BETWEEN_NOTICES = 2**12


@dataclass(frozen=True)
class Precision:
    """What is asked of each row.

    Attributes:
        tolerance: The largest standard error, in nats or as a chance. Half of it is aimed for, wherever that is cheap.
        effort: As for `log_partition`.
    """

    tolerance: float = DEFAULT_TOLERANCE
    effort: float = 1.0

    def __post_init__(self) -> None:
        check_number("tolerance", self.tolerance, positive=True)
        check_number("effort", self.effort, positive=True)

    @property
    def stderr(self) -> float:
        return self.tolerance / 2

    def warn_of(self, errors: np.ndarray) -> None:
        if count := np.count_nonzero(errors > self.tolerance):
            warn_of_quality(
                f"{count:,} of {len(errors):,} rows missed the tolerance of {self.tolerance:g}, with standard errors "
                f"of up to {errors.max():.2g}. Give more effort, such as effort=10 (--effort 10), or a wider tolerance."
            )


@dataclass(frozen=True)
class LogMasses:
    """Each row's log Σ exp(−E) without the offset.

    Attributes:
        errors: Their standard errors, which are 0 where exact.
        owners: The same for identical rows, which share one error.
    """

    values: np.ndarray
    errors: np.ndarray
    owners: np.ndarray

    def stderr_of_sum(self, weights: np.ndarray) -> float:
        return float(np.linalg.norm(np.bincount(self.owners, weights * self.errors))) if self.errors.any() else 0.0


def log_masses(model: BoltzmannMachine, rows: np.ndarray, precision: Precision, rng: np.random.Generator) -> LogMasses:
    table = _Table(model, rows, precision, rng, "Summing over unknown values")
    values, errors = np.empty(len(table.rows)), np.zeros(len(table.rows))
    for part in table.exact_passes():
        values[part] = exact_log_masses(model, table.rows[part], table.exact_work)
    left = np.flatnonzero(np.isnan(values))
    errors[left] = np.inf
    for part, chains in table.chain_passes(left):
        values[part], errors[part] = chains.log_masses(precision.stderr)
        for place in np.flatnonzero((errors[part] > precision.tolerance) & (chains.lags > 0)).tolist():
            number, found = part[place], chains.survey(place)
            table.progress.report(f"row {number + 1:,} of {len(table.rows):,} distinct rows")
            values[number], errors[number] = table.row(number).log_mass(precision.tolerance, rng, found)
    for number, row in table.one_by_one(np.flatnonzero(np.isinf(errors))):
        values[number], errors[number] = row.log_mass(precision.tolerance, rng)
    return LogMasses(values[table.owners], errors[table.owners], table.owners)


def chances(
    model: BoltzmannMachine, rows: np.ndarray, units: np.ndarray, precision: Precision, rng: np.random.Generator
) -> np.ndarray:
    """P(on) for each of `units`, given each visible row. Warns of rows that miss the tolerance."""
    if has_closed_form(model, rows).all():
        return exact_chances(model, rows, units, 0)
    table = _Table(model, rows, precision, rng, "Averaging over unknown values")
    result, errors = np.empty((len(table.rows), len(units))), np.zeros(len(table.rows))
    for part in table.exact_passes():
        # Chances take a few times as long as the sum alone.
        result[part] = exact_chances(model, table.rows[part], units, table.exact_work / 4)
    left = np.flatnonzero(np.isnan(result[:, 0]))
    errors[left] = np.inf
    for part, chains in table.chain_passes(left):
        result[part], errors[part] = chains.chances(units, precision.stderr)
    for number, row in table.one_by_one(np.flatnonzero(errors > precision.stderr)):
        own, errors[number] = row.chances(precision.stderr, rng)
        result[number] = own[units]
    precision.warn_of(errors[table.owners])
    return result.clip(0, 1, out=result)[table.owners]


def draws(model: BoltzmannMachine, rows: np.ndarray, precision: Precision, rng: np.random.Generator) -> np.ndarray:
    """One joint draw of each visible row's gaps and hidden units, as rows over all the units. Warns as `chances`."""
    table = _Table(model, rows, precision, rng, "Drawing unknown values")
    result, errors = np.array(model.graph.widen(rows, GAP)), np.zeros(len(rows))
    is_left = np.ones(len(table.rows), bool)
    for part, chains in table.chain_passes(np.arange(len(table.rows)), skips_exact_rows=False):
        is_left[part] = chains.lags == 0
        copies = np.flatnonzero(np.isin(table.owners, part[chains.lags > 0]))
        result[copies] = chains.draws(np.searchsorted(part, table.owners[copies]))
    for number, row in table.one_by_one(np.flatnonzero(is_left)):
        copies = np.flatnonzero(table.owners == number)
        result[copies], errors[copies] = row.draws(len(copies), rng)
    precision.warn_of(errors)
    return result


class _Table:
    """The distinct `rows` of a table, and each of its rows' number among them as `owners`.

    Attributes:
        exact_work: What each distinct row may spend on an exact sum.
    """

    def __init__(
        self, model: BoltzmannMachine, rows: np.ndarray, precision: Precision, rng: np.random.Generator, task: str
    ) -> None:
        self._model, self._precision, self._rng, self.progress = model, precision, rng, Progress(task)
        self.rows, self.owners = rows, np.arange(len(rows))
        # A closed form takes less time than a search for its like.
        if not has_closed_form(model, rows).all():
            _, firsts, self.owners = np.unique(bits.row_keys(rows), return_index=True, return_inverse=True)
            self.rows = rows[firsts]
        share = _WORK_OF_EXACT_SUMS / max(1, int((~has_closed_form(model, self.rows)).sum()))
        self.exact_work = max(share, _LEAST_WORK_OF_A_ROW)

    def exact_passes(self) -> Iterator[np.ndarray]:
        for start in range(0, len(self.rows), _ROWS_BETWEEN_NOTICES):
            self.progress.report(f"{start:,} of {len(self.rows):,} distinct rows")
            yield np.arange(start, min(start + _ROWS_BETWEEN_NOTICES, len(self.rows)))

    def chain_passes(
        self, chosen: np.ndarray, *, skips_exact_rows: bool = True
    ) -> Iterator[tuple[np.ndarray, RowChains]]:
        """Chains for the chosen rows, a few at a time, but for rows that an exact method can afford one by one."""
        model, done = self._model, 0
        if skips_exact_rows and self.exact_work > _WORK_OF_A_PLAN + 100 * model.network.topology.num_links:
            chosen = np.setdiff1d(chosen, self._exact_among(chosen))
        lag = common_lag(model, self.rows[chosen], self._rng)
        for part in passes(chosen, len(model.labels) * (1 if lag else BLOCKS_OF_A_ROW) * LANES):
            self.progress.report(f"chains for {done:,} of {len(chosen):,} distinct rows")
            yield part, RowChains(model.network, model.graph.widen(self.rows[part], GAP), model.hints, self._rng, lag)
            done += len(part)

    def one_by_one(self, chosen: np.ndarray) -> Iterator[tuple[int, Row]]:
        for done, number in enumerate(chosen):
            self.progress.report(f"{done:,} of the {len(chosen):,} distinct rows that need more care")
            yield number, self.row(number)

    def row(self, number: int) -> Row:
        return Row(self._model, self._widened(number), self._precision.effort, self.exact_work)

    def _exact_among(self, chosen: np.ndarray) -> np.ndarray:
        """All, if the emptiest rows are. Otherwise from the fullest on, until several in turn have been too hard."""
        fullest_first = chosen[np.argsort(np.count_nonzero(self.rows[chosen] < 0, axis=1), kind="stable")]
        is_exact = functools.cache(self._is_exact)
        if all(map(is_exact, fullest_first[::-1][:_TELLING_PLANS])):
            return chosen
        found, failures = [], 0
        for number in fullest_first:
            failures = 0 if is_exact(number) else failures + 1
            if failures == 0:
                found.append(number)
            elif failures == _TELLING_PLANS:
                break
        return np.array(found, np.intp)

    def _is_exact(self, number: int) -> bool:
        network = self._model.network.clamped(self._widened(number)).without_idle_links()
        return exact_method(network, self.exact_work) is not None

    def _widened(self, number: int) -> np.ndarray:
        return self._model.graph.widen(self.rows[number, None], GAP)[0]
