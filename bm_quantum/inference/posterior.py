"""Sums and averages over the unknown units of each row: hidden units and gaps, marked by −1.

Each row takes the quickest way that is open to it: a closed form, an exact sum, or annealed chains.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from bm_quantum.data.coding import GAP
from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.conditionals import sum_unknowns
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.network import Network
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.samplers.annealing import Annealed, anneal
from bm_quantum.samplers.bridge import bridge_rows, copies_of_rows

_VALUES_PER_PASS = 2**22
_EXACT_TERMS = 4e9
_LEAST_EXACT_TERMS_PER_ROW = 2**14
_WORK_OF_A_SWEEP = 2.5e7
_FEWEST_COPIES, _MOST_COPIES = 8, 2048
_READINGS = 24
# An exact sum of this many terms takes about as long as a short bridge for this many chains.
_TERMS_OF_A_ROUGH_ROW, _ROUGH_COPIES = 2**13, 8


def log_masses(model: BoltzmannMachine, rows: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each visible row's log Σ exp(−E) without the offset, and its variance, which is 0 where exact."""
    values, variances = exact_log_masses(model, rows, _exact_terms(len(rows))), np.zeros(len(rows))
    for part, wide, copies in _chain_passes(model, rows, np.flatnonzero(np.isnan(values))):
        runs = [_anneal_rows(model.network, wide, copies, rng)[0].log_ratios[: len(part)] for _ in range(2)]
        variances[part] = np.maximum((runs[0] - runs[1]) ** 2 / 4, 1e-18)
        # The log of an unbiased estimate falls short by half its variance.
        values[part] = np.mean(runs, axis=0) + variances[part] + math.log(2) * (wide == GAP).sum(axis=1)
    return values, variances


def rough_log_masses(
    model: BoltzmannMachine, rows: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """As `log_masses`, quickly, for a mean over many rows. Where an estimate errs, it mostly falls short."""
    values, variances = exact_log_masses(model, rows, _TERMS_OF_A_ROUGH_ROW), np.zeros(len(rows))
    for part in _passes(np.flatnonzero(np.isnan(values)), len(model.labels) * _ROUGH_COPIES):
        wide = model.graph.widen(rows[part], GAP)
        values[part], variances[part] = bridge_rows(model.network, wide, _ROUGH_COPIES, rng)
    return values, variances


def exact_log_masses(model: BoltzmannMachine, rows: np.ndarray, most_terms: float) -> np.ndarray:
    """As `log_masses`, with NaN for a row whose sum has more than `most_terms` terms."""
    values, closed = np.empty(len(rows)), _has_closed_form(model, rows)
    for part in _passes(np.flatnonzero(closed), len(model.labels)):
        states = bits.pack(model.graph.widen(rows[part], 0))
        values[part] = -gibbs.energies(model.network, states)[: len(part)]
        if model.hidden:
            gaps = _hidden_gaps(model, rows[part])
            values[part] += (np.maximum(gaps, 0) + np.log1p(np.exp(-np.abs(gaps)))).sum(axis=1)
    for part in _passes(np.flatnonzero(~closed), len(model.labels)):
        values[part] = sum_unknowns(model.network, model.graph.widen(rows[part], GAP), most_terms)[0]
    return values


def chances(model: BoltzmannMachine, rows: np.ndarray, units: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """P(on) for each of `units`, given each visible row."""
    result, closed = np.empty((len(rows), len(units))), _has_closed_form(model, rows)
    is_hidden, hidden_positions = model.graph.is_hidden[units], np.cumsum(model.graph.is_hidden) - 1
    for part in _passes(np.flatnonzero(closed), len(model.labels)):
        if is_hidden.all():
            result[part] = expit(_hidden_gaps(model, rows[part])[:, hidden_positions[units]])
        else:
            known = model.graph.widen(rows[part], 0)[:, units].astype(np.float64)
            if is_hidden.any():
                known[:, is_hidden] = expit(_hidden_gaps(model, rows[part])[:, hidden_positions[units[is_hidden]]])
            result[part] = known
    left = [np.zeros(0, np.intp)]
    for part in _passes(np.flatnonzero(~closed), len(model.labels)):
        wide = model.graph.widen(rows[part], GAP)
        masses, on = sum_unknowns(model.network, wide, _exact_terms((~closed).sum()) / 4, chances=True)
        result[part] = on[:, units]
        left.append(part[np.isnan(masses)])
    for part, wide, copies in _chain_passes(model, rows, np.concatenate(left)):
        run, free = _anneal_rows(model.network, wide, copies, rng)
        total = np.zeros((len(units), len(part)))
        for _ in range(_READINGS):
            gibbs.sweep(model.network, run.states, rng, 2, free=free)
            gaps = gibbs.fields(model.network, run.states, units)[:, : len(part) * copies]
            total += np.tanh(gaps / 2).reshape(len(units), len(part), copies).mean(axis=2)
        result[part] = np.where(wide[:, units] == GAP, (1 + total.T / _READINGS) / 2, wide[:, units])
    return result.clip(0, 1, out=result)


def draws(model: BoltzmannMachine, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One joint draw of each visible row's gaps and hidden units, as rows over all the units."""
    result = np.array(model.graph.widen(rows, GAP))
    for part, wide, copies in _chain_passes(model, rows, np.flatnonzero((result == GAP).any(axis=1)), 4 * LANES):
        states = _anneal_rows(model.network, wide, copies, rng)[0].states
        picked = np.arange(len(part)) * copies + rng.integers(copies, size=len(part))
        result[part] = bits.unpack(bits.take(states, picked), len(part))
    return result


def _exact_terms(num_rows: int) -> float:
    return max(_LEAST_EXACT_TERMS_PER_ROW, _EXACT_TERMS / num_rows)


def _has_closed_form(model: BoltzmannMachine, rows: np.ndarray) -> np.ndarray:
    return (rows.min(axis=1, initial=0) != GAP) & (not model.graph.hidden_units_are_linked)


def _hidden_gaps(model: BoltzmannMachine, rows: np.ndarray) -> np.ndarray:
    return rows.astype(np.float64) @ model.visible_to_hidden + model.network.biases[model.graph.is_hidden]


def _passes(rows: np.ndarray, values_each: int) -> Iterator[np.ndarray]:
    stride = max(1, _VALUES_PER_PASS // max(1, values_each))
    return (rows[start : start + stride] for start in range(0, len(rows), stride))


def _chain_passes(
    model: BoltzmannMachine, rows: np.ndarray, chosen: np.ndarray, most_copies: int = _MOST_COPIES
) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    """Yield some of the chosen rows' numbers, those rows over all units, and the chains to give each."""
    affordable = LANES * _WORK_OF_A_SWEEP / (max(1, len(chosen)) * model.network.topology.sweep_work)
    copies = 2 ** int(math.log2(min(most_copies, max(_FEWEST_COPIES, affordable))))
    for part in _passes(chosen, max(32, len(model.labels)) * copies // 4):
        yield part, model.graph.widen(rows[part], GAP), copies


def _anneal_rows(
    network: Network, rows: np.ndarray, copies: int, rng: np.random.Generator
) -> tuple[Annealed, np.ndarray]:
    """Anneal a population of `copies` chains for each row. Also return which of their bits are free."""
    states, free, owners = copies_of_rows(rows, copies, rng)

    def move(population: np.ndarray, beta: float) -> None:
        gibbs.sweep(network, population, rng, 2, beta=beta, free=free)

    stride = max(0.25, math.sqrt((rows == GAP).sum(axis=1).mean()) / 40)
    return anneal(network, states, rng, move, stride=stride, populations=len(owners) // copies), free
