"""Tidy tables of a machine's couplings and fields, by the user's own names."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bm_quantum.data.coding import code_for
from bm_quantum.errors import InputError, warn_of_quality
from bm_quantum.inference.columns import Columns
from bm_quantum.interactions.error_bars import StandardErrors
from bm_quantum.interactions.strengths import Strengths
from bm_quantum.interactions.uncertainty import standard_errors
from bm_quantum.learning.fitting import FitResult
from bm_quantum.learning.rows import rows_of
from bm_quantum.learning.start import IndependentUnits
from bm_quantum.limits import Seed, check_number, random_generator
from bm_quantum.model.machine import BoltzmannMachine, check_model
from bm_quantum.samplers import equilibrium

__all__ = ["couplings", "fields"]

# Without data, the values' shares are the model's own. An error this small moves a strength by a percent or so.
_STDERR_OF_A_SHARE, _EFFORT_FOR_SHARES = 0.003, 0.02


def couplings(
    fitted: FitResult | BoltzmannMachine,
    data: Any = None,
    *,
    spins: bool = False,
    by_value: bool = False,
    p_values: bool = False,
    row_weights: Any = None,
    effort: float = 1.0,
    seed: Seed = 0,
) -> pd.DataFrame:
    """A row for each linked pair of columns, with its weight and standard error. docs/network.md gives the method.

    Args:
        fitted: What `fit` returned, or a machine. It must have no hidden units.
        data: The rows that it was trained on. Without them `stderr` is NaN.
        spins: Give the couplings between spins of ±1, which are a quarter of the weights between bits. Either way
            a positive one makes two columns agree.
        by_value: Give a row for each pair of values, `u_value` and `v_value`, against their columns' references.
        p_values: Add `p_value`, which tests that the two columns have no link. Under a penalty it is the better
            guide to that, since `stderr` includes a bias that only a real link has.
        row_weights: As they were given to `fit`.
        effort: The most work to spend, as a multiple of the default, which is a few seconds.
        seed: Fixes the draws from which a large machine's errors are estimated.

    Returns:
        The columns `u`, `v`, `weight` and `stderr`. Where `u` or `v` is categorical, `weight` is the pair's strength:
        the root mean square of its log odds ratios. `.attrs` has the errors' `method`, the `l2` that they allow
        for, and any `caveats`.

    Raises:
        InputError: If the machine has hidden units, or the data does not suit it.

    Warns:
        QualityWarning: If the errors are approximate, widened or left out, and why.
    """
    found = Interactions(fitted, data, row_weights=row_weights, effort=effort, seed=seed).checked()
    table = found.couplings_by_value(spins=spins) if by_value else found.couplings(spins=spins)
    if p_values:
        pairs = np.sort(found.columns.pair_of_link) if by_value else slice(None)
        table["p_value"] = found.errors.p_values[pairs]
    return table


def fields(
    fitted: FitResult | BoltzmannMachine,
    data: Any = None,
    *,
    spins: bool = False,
    row_weights: Any = None,
    effort: float = 1.0,
    seed: Seed = 0,
) -> pd.DataFrame:
    """A row for each value of each column but its reference, with its field and standard error.

    Args:
        fitted, data, row_weights, effort, seed: As for `couplings`.
        spins: Give the fields on spins of ±1, as `spin_parameters` does, in place of the biases of bits. Either way
            a positive one favours `value`.

    Returns:
        The columns `u`, `value`, `field` and `stderr`, with `.attrs` as for `couplings`.

    Raises:
        InputError: If the machine has hidden units, or the data does not suit it.

    Warns:
        QualityWarning: If the errors are approximate, widened or left out, and why.
    """
    return Interactions(fitted, data, row_weights=row_weights, effort=effort, seed=seed).checked().fields(spins=spins)


class Interactions:
    """A machine by its user's columns, among which each hidden unit counts as one. Errors are found once, on use.

    Attributes:
        names: Of each column.
    """

    def __init__(
        self, fitted: Any, data: Any = None, *, row_weights: Any = None, effort: float = 1.0, seed: Seed = 0
    ) -> None:
        self._result = fitted if isinstance(fitted, FitResult) else None
        self.model = self._result.model if self._result else fitted
        check_model(self.model)
        self._effort, self._rng = check_number("effort", effort, positive=True), random_generator(seed)
        self.columns = Columns(self.model.graph.topology)
        self._rows = None if data is None else rows_of(code_for(self.model, data), row_weights)
        self.names, self._values = _names_and_values(self.model, self.columns)

    def checked(self) -> Interactions:
        """For a caller who has asked for errors."""
        if self.model.hidden:
            raise InputError("With hidden units, many sets of weights fit equally well; use a machine that has none.")
        for caveat in self.errors.caveats:
            warn_of_quality(caveat)
        return self

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight, or strength, of each pair of `columns`."""
        return self._strengths.of_pairs()

    @cached_property
    def errors(self) -> StandardErrors:
        if self._rows is None:
            return StandardErrors.unknown(self.columns)
        if self.model.hidden:
            return StandardErrors.unknown(self.columns, "with hidden units, many sets of weights fit equally well.")
        if self.model.targets and not (self._result and self._result.recipe.generative == 1):
            reason = "the machine was trained to predict its targets, and not for the likelihood of whole rows."
            return StandardErrors.unknown(self.columns, reason)
        return standard_errors(self.model, self.columns, self._strengths, self._rows, self._effort, self._rng)

    def couplings(self, *, spins: bool = False) -> pd.DataFrame:
        scale = 1 / 4 if spins else 1
        ends = {"u": self.names[self.columns.first], "v": self.names[self.columns.second]}
        return self._table(**ends, weight=scale * self.weights, stderr=scale * self.errors.pairs)

    def couplings_by_value(self, *, spins: bool = False) -> pd.DataFrame:
        network, scale = self.model.network, 1 / 4 if spins else 1
        order = np.lexsort((network.topology.second, network.topology.first, self.columns.pair_of_link))
        first, second = network.topology.first[order], network.topology.second[order]
        return self._table(
            u=self.names[self.columns.of_unit[first]],
            u_value=self._values[first],
            v=self.names[self.columns.of_unit[second]],
            v_value=self._values[second],
            weight=scale * network.weights[order],
            stderr=scale * self.errors.parameters[network.num_units :][order],
        )

    def fields(self, *, spins: bool = False) -> pd.DataFrame:
        if spins:
            biases, errors = self.model.spin_parameters()[0], self.errors.spin_biases
        else:
            biases, errors = self.model.biases, self.errors.parameters[: len(self.model.labels)]
        return self._table(u=self.names[self.columns.of_unit], value=self._values, field=biases, stderr=errors)

    def _table(self, **columns: np.ndarray) -> pd.DataFrame:
        table = pd.DataFrame(columns).infer_objects()
        table.attrs = {"method": self.errors.method, "l2": self.errors.l2, "caveats": list(self.errors.caveats)}
        return table

    @cached_property
    def _strengths(self) -> Strengths:
        network = self.model.network
        if not self.columns.is_categorical_pair.any():
            shares = np.full(network.num_units, 0.5)  # they play no part
        elif self._rows is not None:
            shares = IndependentUnits(self.model.graph, self._rows).means
        else:
            request = equilibrium.Request(self.model.hints, _EFFORT_FOR_SHARES)
            shares = equilibrium.means(network, _STDERR_OF_A_SHARE, self._rng, request)[0]
        return Strengths(self.columns, network.weights, shares)


def _names_and_values(model: BoltzmannMachine, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """Each column's name, and the value that each unit stands for."""
    is_hidden = model.graph.is_hidden
    names, values = np.fromiter(model.labels, object)[columns.bounds[:-1]], np.ones(len(model.labels), object)
    own_names = [variable.name for variable in model.variables]
    # An array's columns have only their positions for names, and the machine's labels say more.
    if own_names != list(range(len(model.visible))):
        names[~is_hidden[columns.bounds[:-1]]] = np.fromiter(own_names, object)
    values[~is_hidden] = np.fromiter((value for variable in model.variables for value in variable.unit_values), object)
    return names, values
