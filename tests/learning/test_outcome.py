"""Every run knows how it is doing, returns its best model, and says when it fell short."""

import warnings
from pathlib import Path

import networkx as nx
import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.samplers.population import stderr_of_islands

DATA = oracle.draws(oracle.glass(8, scale=0.3), 5000)
_, CLUSTERED = oracle.clusters(40, 3, 700, noise=0.15)


@pytest.mark.parametrize(
    ("shape", "gaps"),
    [
        (Machine.restricted(40, 40), 0),
        (Machine.restricted(40, 40), 0.4),
        (Machine.fully_connected(40), 0),
        (Machine.deep(40, 24, 12), 0),
        (Machine.from_graph(nx.random_regular_graph(12, 70, 0), range(40, 70)), 0),
    ],
    ids=repr,
)
def test_the_likelihood_is_tracked_where_it_cannot_be_exact(shape, gaps):
    train, valid = np.split(oracle.with_gaps(CLUSTERED[:250], gaps), [125])
    result = bmq.fit(shape, train, validation=valid, seed=0, steps=400)
    log_z = bmq.log_partition(result.model, seed=0, effort=0.02)
    for name, rows in (("log_likelihood", train), ("validation_log_likelihood", valid)):
        expected = bmq.log_likelihood(result.model, rows, seed=0, log_z=log_z)
        tolerance = 4 * np.hypot(expected.stderr, result.info["log_likelihood_stderr"]) + 0.1
        assert (
            abs(result.info[name] - expected.value) < tolerance < expected.value - oracle.independent_score(train, rows)
        )
        assert sum(name in record for record in result.history) >= 5


def test_fine_tuning_never_ends_worse_than_its_start():
    start = bmq.fit(Machine.fully_connected(8), DATA, seed=0, l2=0).model
    annealer = bmq.Annealer(bmq.SimulatedQPU(size=2, control_error=0.05), refine_sweeps=0)
    with pytest.warns(bmq.QualityWarning, match="did not improve"):
        result = bmq.fit(start, DATA, annealer, seed=0)
    assert (result.info["returned"], result.info["chosen_step"]) == ("start", 0)
    np.testing.assert_array_equal(result.model.parameters, start.parameters)


def test_a_start_that_is_worse_than_independent_units_is_not_returned():
    with pytest.warns(bmq.QualityWarning, match="independent units"):
        result = bmq.fit(oracle.glass(8, seed=5, scale=3), DATA, seed=0, steps=2)
    assert bmq.log_likelihood(result.model, DATA).value == pytest.approx(oracle.independent_score(DATA, DATA))
    assert not result.model.parameters[8:].any()


@settings(max_examples=8)
@given(
    num_rows=st.sampled_from([5, 9, 20, 40, 63, 64]),
    shape=st.sampled_from([Machine.restricted(16, 12), Machine.fully_connected(16)]),
    seed=st.integers(0, 1000),
)
def test_few_rows_do_no_worse_than_independent_units(num_rows, shape, seed):
    _, rows = oracle.clusters(16, 3, num_rows + 2000, seed, noise=0.15)
    train, test = np.split(rows, [num_rows])
    with warnings.catch_warnings(action="ignore", category=bmq.QualityWarning):
        result = bmq.fit(shape, train, seed=seed, steps=1000)
    gain = bmq.log_likelihood(result.model, test).value - oracle.independent_score(train, test)
    assert gain > (0.5 if num_rows >= 40 else -0.01)


def test_an_ill_conditioned_fit_goes_on_until_it_converges():
    data = bmq.read_data(Path(__file__).with_name("six_spins.csv.gz"))
    result = bmq.fit(Machine.fully_connected(data.columns), data, seed=0, l2=0)
    assert result.info["stop_reason"] == "it converged"
    assert result.model.to_ising()[1]["a", "d"] == pytest.approx(0.332, abs=0.002)
    assert bmq.log_likelihood(result.model, data).value == pytest.approx(-1.792068, abs=1e-6)


def test_a_sampled_fit_doubles_its_length_until_it_converges():
    slow = bmq.fit(Machine.fully_connected(8), DATA, seed=0, num_chains=256, learning_rate=0.001)
    assert (slow.info["stop_reason"], slow.info["warnings"]) == ("it converged", [])
    assert slow.info["steps"] > slow.recipe.steps
    with pytest.warns(bmq.QualityWarning, match="not converged"):
        bmq.fit(Machine.fully_connected(8), DATA, seed=0, num_chains=256, learning_rate=0.001, steps=slow.recipe.steps)


def test_the_last_scores_error_bar_allows_for_a_heavy_tail():
    """Each island is an unbiased estimate of its part of Z = 1, whose log is normal."""
    rng, components, spread = np.random.default_rng(0), np.repeat(np.arange(32), 2), 1.8
    parts = np.log(rng.dirichlet(np.full(32, 0.3)))[components] - np.log(2)
    runs = parts + rng.normal(-(spread**2) / 2, spread, (400, 64))
    errors = np.abs(logsumexp(runs, axis=1))
    stderrs = np.array([stderr_of_islands(run, components) for run in runs])
    of_shares_alone = np.sqrt(np.square(softmax(runs, axis=1)).sum(axis=1) - 1 / 64)
    assert np.mean(errors < 2 * of_shares_alone) < 0.8 < np.mean(errors < 2 * stderrs)
    assert np.median(stderrs) < 3 * np.sqrt(np.mean(errors**2))
