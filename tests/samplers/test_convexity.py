"""The test for one mode, and the answers for many rows that rest on it."""

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln, softmax

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.inference.row_chains import common_lag
from bm_quantum.samplers.convexity import has_one_mode


@given(st.integers(1, 40), st.floats(0, 2), st.integers(0, 2**32))
def test_it_follows_the_largest_eigenvalue_among_the_free_units(size, scale, seed):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.normal(0, scale, (size, size)), 1)
    is_free, is_exclusive = rng.random((2, size)) < [[0.8], [0.2]]
    deviations = is_free * np.sqrt(np.where(is_exclusive, 0.5, 0.25))
    largest = np.linalg.eigvalsh(np.outer(deviations, deviations) * (upper + upper.T))[-1]
    found = has_one_mode(Machine(np.zeros(size), upper + upper.T).network, is_free, is_exclusive)
    assert found == (largest < 0.9) or abs(largest - 0.9) < 0.05


def curie_weiss_layer(coupling):
    """Sixty hidden units that all attract each other, and whose common field is set by eight visible ones."""
    weights = np.zeros((68, 68))
    weights[8:, 8:] = coupling / 15 * (1 - np.eye(60))
    weights[:8, 8:] = np.linspace(-0.1, 0.1, 8)[:, None]
    weights[8:, :8] = weights[:8, 8:].T
    biases = np.r_[np.full(8, 0.3), np.full(60, -59 * coupling / 30)]
    return Machine(biases, weights, hidden=range(8, 68))


def exact_chances(model, coupling, rows):
    """Of each visible unit and of any hidden one, by a sum over the number of hidden units that are on."""

    on, visible = np.arange(61), (np.arange(256)[:, None] >> np.arange(8)) & 1
    fields = model.biases[8] + visible @ np.linspace(-0.1, 0.1, 8)
    log_masses = np.outer(fields, on) + coupling / 30 * on * (on - 1) - gammaln(on + 1) - gammaln(61 - on)
    log_masses += 0.3 * visible.sum(axis=1)[:, None]
    for row in rows:
        fits = ((visible == row) | np.isnan(row)).all(axis=1)
        shares = softmax(log_masses[fits])
        yield np.r_[shares.sum(axis=1) @ visible[fits], shares.sum(axis=0) @ on / 60]


@pytest.mark.parametrize(("coupling", "is_one_mode"), [(0.5, True), (1.3, False)])
def test_many_rows_meet_their_tolerance_with_few_chains_or_many(coupling, is_one_mode):
    model, rng = curie_weiss_layer(coupling), np.random.default_rng(0)
    rows = np.where(rng.random((60, 8)) < 0.2, np.nan, rng.integers(2, size=(60, 8)))
    rows[:, [0, 1, 6]] = np.where(np.isnan(rows[:, [0, 1, 6]]), 0, rows[:, [0, 1, 6]])
    assert bool(common_lag(model, np.nan_to_num(rows, nan=-1).astype(np.int8), rng)) == is_one_mode
    truth = np.array(list(exact_chances(model, coupling, rows)))
    found = np.c_[bmq.complete(model, rows, seed=0), bmq.encode(model, rows, seed=0).mean(axis=1)]
    assert np.abs(found - truth).max() < 0.04
    assert np.abs(found - list(exact_chances(model, 1.2 * coupling, rows))).max() > 0.08

    rows[:, 3] = np.nan
    truth = np.array(list(exact_chances(model, coupling, rows)))
    assert np.abs(bmq.classify(model, rows, [3])[:, 0] - truth[:, 3]).max() < 0.04


def test_a_narrow_mode_is_never_taken_for_one():
    model = oracle.randomised(Machine.restricted(200, 3), scale=0.01)
    parameters = model.parameters
    parameters[-200:] = 0.4
    everything = np.ones(203, bool)
    assert has_one_mode(model.network, everything, ~everything)
    assert not has_one_mode(model.with_parameters(parameters).network, everything, ~everything)
