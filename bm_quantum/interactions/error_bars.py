"""Standard errors and tests for what the tables show, gathered from the errors around each column."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.special import chdtrc

from bm_quantum.inference.columns import Columns
from bm_quantum.interactions.curvature import LocalErrors
from bm_quantum.interactions.strengths import Strengths
from bm_quantum.learning.rows import Rows


@dataclass
class StandardErrors:
    """NaN marks an error that is not known.

    Attributes:
        parameters: Of each bias, and then each weight.
        spin_biases, pairs: Of each unit's bias in spins, and of each of `Strengths.of_pairs`.
        p_values: For each pair, the chance of weights as far from zero as its own, if it had no link.
        method: Where they came from, in a few words.
        l2: The penalty that they allow for.
        caveats: A sentence for each way in which they fall short.
    """

    parameters: np.ndarray
    spin_biases: np.ndarray
    pairs: np.ndarray
    p_values: np.ndarray
    method: str = "none"
    l2: float = math.nan
    caveats: list[str] = field(default_factory=list)

    @classmethod
    def unknown(cls, columns: Columns, *reasons: str) -> StandardErrors:
        topology = columns.topology
        parameters = np.full(topology.num_units + topology.num_links, np.nan)
        pairs, p_values = np.full((2, len(columns.first)), np.nan)
        caveats = [f"There are no standard errors: {reason}" for reason in reasons]
        return cls(parameters, np.full(topology.num_units, np.nan), pairs, p_values, caveats=caveats)


def gathered(
    parameters: np.ndarray, columns: Columns, strengths: Strengths, by_column: Iterator[LocalErrors]
) -> StandardErrors:
    """Each link is described at both of its ends. Neither claims too much, so the smaller error stands."""
    found, num_units = StandardErrors.unknown(columns), columns.topology.num_units
    for column, errors in enumerate(by_column):
        places = columns.parameters_at(column)
        stderrs = np.sqrt(errors.mean_squares())
        found.parameters[places] = np.fmin(found.parameters[places], stderrs)
        found.spin_biases[columns.units(column)] = _spin_bias_stderrs(errors, is_bias=places < num_units)

        weights = np.flatnonzero(places >= num_units)
        pairs = columns.pair_of_link[places[weights] - num_units]
        is_categorical = columns.is_categorical_pair[pairs]
        chi_squares = np.square(parameters[places]) / errors.mean_squares_if_each_were_zero().clip(min=1e-300)
        plain = weights[~is_categorical]
        _keep_the_smaller(found, pairs[~is_categorical], stderrs[plain], chdtrc(1, chi_squares[plain]))

        for pair in np.unique(pairs[is_categorical]):
            own = weights[pairs == pair]
            own = own[np.argsort(places[own])]  # the order of `columns.links`
            own_errors, fitted = errors.among(own), parameters[places[own]]
            chi_square = fitted @ np.linalg.pinv(own_errors.mean_products_if_all_were_zero(), hermitian=True) @ fitted
            _keep_the_smaller(found, pair, strengths.stderr(pair, own_errors), chdtrc(len(own), max(0, chi_square)))
    return found


def _keep_the_smaller(found: StandardErrors, pairs: np.ndarray, stderrs: np.ndarray | float, p: np.ndarray) -> None:
    found.pairs[pairs] = np.fmin(found.pairs[pairs], stderrs)
    found.p_values[pairs] = np.fmin(found.p_values[pairs], p)


def _spin_bias_stderrs(errors: LocalErrors, is_bias: np.ndarray) -> np.ndarray:
    """In spins, a unit's bias is half of that in bits plus a quarter of each of its weights."""
    is_own = np.cumsum(is_bias) - 1 == np.arange(is_bias.sum())[:, None]
    to_spins = is_own * np.where(is_bias, 1 / 2, 1 / 4)
    variances = ((to_spins @ errors.spread) * to_spins).sum(axis=1)
    return np.sqrt(variances.clip(min=0) + np.square(to_spins @ errors.shortfall))


def blank_constant_columns(found: StandardErrors, columns: Columns, rows: Rows) -> None:
    """The rows say nothing of a unit that never changes, so its parameters are only what the penalty made them."""
    topology = columns.topology
    is_constant = ~((rows.values == 0).any(axis=0) & (rows.values == 1).any(axis=0))
    found.parameters[np.r_[is_constant, is_constant[topology.first] | is_constant[topology.second]]] = np.nan
    found.spin_biases[is_constant] = np.nan
    is_constant_column = columns.totals(is_constant.astype(int)) == columns.widths
    is_blank = is_constant_column[columns.first] | is_constant_column[columns.second]
    found.pairs[is_blank] = found.p_values[is_blank] = np.nan
    if count := np.count_nonzero(is_constant_column):
        found.caveats.append(f"Columns that never vary have no standard errors, and there are {count:,} of them.")
