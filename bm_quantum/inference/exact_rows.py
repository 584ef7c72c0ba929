"""Exact sums over the unknown units of many rows at once: in closed form, or by a short enumeration."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from bm_quantum.data.table import GAP
from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.conditionals import sum_unknowns
from bm_quantum.kernels.variable_sums import sum_unknown_variables
from bm_quantum.model.machine import BoltzmannMachine

_VALUES_PER_PASS = 2**22
# None is above 2, so their product cannot overflow.
_FACTORS_OF_A_PRODUCT = 512


def exact_log_masses(model: BoltzmannMachine, rows: np.ndarray, most_terms: float) -> np.ndarray:
    """Each visible row's log Σ exp(−E) without the offset, or NaN if that has more than `most_terms` terms."""
    values, closed = np.empty(len(rows)), has_closed_form(model, rows)
    for part in passes(np.flatnonzero(closed), len(model.labels)):
        values[part] = _closed_log_masses(model, rows[part])
    for part in passes(np.flatnonzero(~closed), len(model.labels)):
        values[part] = _enumerated(model, rows[part], most_terms, chances=False)[0]
    return values


def exact_chances(model: BoltzmannMachine, rows: np.ndarray, units: np.ndarray, most_terms: float) -> np.ndarray:
    """P(on) for each of `units` given each visible row, or a row of NaN as in `exact_log_masses`."""
    result, closed = np.empty((len(rows), len(units))), has_closed_form(model, rows)
    is_hidden, hidden_positions = model.graph.is_hidden[units], np.cumsum(model.graph.is_hidden) - 1
    for part in passes(np.flatnonzero(closed), len(model.labels)):
        if is_hidden.all():
            result[part] = expit(_hidden_gaps(model, rows[part])[:, hidden_positions[units]])
        else:
            known = model.graph.widen(rows[part], 0)[:, units].astype(np.float64)
            if is_hidden.any():
                known[:, is_hidden] = expit(_hidden_gaps(model, rows[part])[:, hidden_positions[units[is_hidden]]])
            result[part] = known
    for part in passes(np.flatnonzero(~closed), len(model.labels)):
        result[part] = _enumerated(model, rows[part], most_terms, chances=True)[1][:, units]
    return result


def has_closed_form(model: BoltzmannMachine, rows: np.ndarray) -> np.ndarray:
    return (rows.min(axis=1, initial=0) != GAP) & (not model.graph.hidden_units_are_linked)


def passes(rows: np.ndarray, values_each: int) -> Iterator[np.ndarray]:
    """The rows' numbers, a few million values at a time."""
    stride = max(1, _VALUES_PER_PASS // max(1, values_each))
    return (rows[start : start + stride] for start in range(0, len(rows), stride))


def _closed_log_masses(model: BoltzmannMachine, rows: np.ndarray) -> np.ndarray:
    log_masses = -gibbs.energies(model.visible_network, bits.pack(rows))[: len(rows)]
    if not model.hidden:
        return log_masses
    # softplus(gap) = max(gap, 0) + log(1 + exp(−|gap|)), and one log serves a product of many such factors.
    gaps = _hidden_gaps(model, rows)
    log_masses += np.maximum(gaps, 0).sum(axis=1)
    factors = 1 + np.exp(-np.abs(gaps))
    products = np.multiply.reduceat(factors, np.arange(0, gaps.shape[1], _FACTORS_OF_A_PRODUCT), axis=1)
    return log_masses + np.log(products).sum(axis=1)


def _enumerated(
    model: BoltzmannMachine, rows: np.ndarray, most_terms: float, *, chances: bool
) -> tuple[np.ndarray, np.ndarray]:
    method = sum_unknown_variables if len(model.graph.topology.groups) else sum_unknowns
    return method(model.network, model.graph.widen(rows, GAP), most_terms, chances=chances)


def _hidden_gaps(model: BoltzmannMachine, rows: np.ndarray) -> np.ndarray:
    return rows.astype(np.float64) @ model.visible_to_hidden + model.network.biases[model.graph.is_hidden]
