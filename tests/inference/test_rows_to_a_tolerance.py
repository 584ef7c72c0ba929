"""A row's answer must not depend on the rest of its table, whichever way it is found."""

import networkx as nx
import numpy as np
import oracle
import pytest
from scipy.special import logsumexp, softmax

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.inference import one_row, posterior
from bm_quantum.research.families import spin_glass

pytestmark = pytest.mark.filterwarnings("error::bm_quantum.errors.QualityWarning")


@pytest.fixture
def no_exact_sums(monkeypatch):
    for name in ("_WORK_OF_EXACT_SUMS", "_LEAST_WORK_OF_A_ROW"):
        monkeypatch.setattr(posterior, name, 0)
    monkeypatch.setattr(one_row, "_WORK_OF_BRIDGES", 0)


def test_copies_of_a_row_get_the_exact_answer_that_it_gets_alone():
    model = oracle.randomised(Machine.restricted(112, 21), scale=1.5)
    row = np.r_[np.arange(12) % 2, np.full(100, np.nan)]
    alone, score = bmq.complete(model, row), bmq.log_likelihood(model, row)
    among_copies = bmq.log_likelihood(model, np.tile(row, (3000, 1)))
    assert among_copies.exact
    assert (among_copies.per_row == score.value).all()
    assert (bmq.complete(model, np.tile(row, (3000, 1))) == alone).all()
    draws = bmq.sample(model, "exact", num_reads=20_000, clamp=dict(zip(model.visible, row[:12], strict=False)), seed=0)
    np.testing.assert_allclose(alone, draws.record.sample[:, :112].mean(axis=0), atol=4.5 * 0.5 / np.sqrt(20_000))


@pytest.mark.parametrize("tolerance", [0.02, 0.005])
@pytest.mark.parametrize("scale", [1.0, 4.0])
@pytest.mark.parametrize("shape", [Machine.fully_connected(7, 4), Machine.deep(7, 3, 2)], ids=repr)
def test_chains_meet_the_tolerance(shape, scale, tolerance, no_exact_sums):
    model = oracle.randomised(shape, scale=scale)
    rows = oracle.with_gaps(oracle.draws(model, 25)[:, :7], 0.5)
    expected, options = oracle.conditionals(model, rows), {"seed": 0, "tolerance": tolerance}
    score = bmq.log_likelihood(model, rows, **options)
    assert not score.exact
    assert score.value == pytest.approx(oracle.log_likelihoods(model, rows).mean(), abs=4 * score.stderr)
    for errors, stderr in (
        (score.per_row - oracle.log_likelihoods(model, rows), tolerance),
        (bmq.complete(model, rows, **options) - expected[:, :7], tolerance / 2),
        (bmq.encode(model, rows, **options) - expected[:, 7:], tolerance / 2),
    ):
        assert 0 < np.abs(errors).max() < 4 * stderr
        assert np.sqrt(np.mean(errors**2)) < stderr * (1 + 3 / np.sqrt(2 * 25))


def test_classes_meet_the_tolerance(no_exact_sums):
    model = oracle.randomised(Machine.fully_connected(7, 4), scale=1.5)
    rows = oracle.with_gaps(oracle.draws(model, 25)[:, :7], 0.5)
    options = [np.c_[rows[:, :4], np.tile(pattern, (25, 1))] for pattern in np.eye(3)]
    expected = softmax([oracle.log_likelihoods(model, option) for option in options], axis=0).T
    assert 0 < np.abs(bmq.classify(model, rows, [4, 5, 6]) - expected).max() < 0.04


def test_rows_that_leave_two_classes_open_among_thousands_that_do_not():
    """Each row is too wide for an exact sum, and its chains never change class."""
    chances, rng = np.array([[0.2] * 100, [0.95] * 100]), np.random.default_rng(0)
    model, _ = oracle.class_machine(chances, np.array([0.5, 0.5]), spare=39)
    rows = (rng.random((2004, 100)) < chances[rng.integers(2, size=2004)]).astype(float)
    rows[:, 90:] = rows[:4] = np.nan
    rows[:4, :3] = [[1, 1, 0], [1, 0, np.nan], [1, np.nan, np.nan], [1, 1, 1]]
    joints = (rows == 1) @ np.log(chances).T + (rows == 0) @ np.log1p(-chances).T + np.log(0.5)
    expected = np.where(np.isnan(rows), softmax(joints, axis=1) @ chances, rows)
    np.testing.assert_allclose(bmq.complete(model, rows, seed=0), expected, atol=0.04)
    np.testing.assert_allclose(bmq.log_likelihood(model, rows, seed=0).per_row, logsumexp(joints, axis=1), atol=0.04)
    drawn = bmq.complete(model, np.tile(rows[0], (4000, 1)), draw=True, seed=0)
    assert drawn[:, 3:].mean() == pytest.approx(expected[0, 3], abs=4 * 0.4 / np.sqrt(2000))


def test_a_row_beyond_the_effort_is_said_to_be():
    model = Machine.from_bqm(spin_glass(nx.random_regular_graph(6, 1500, seed=0), strength=5))
    rows = np.zeros((2, 1500))
    rows[0, 1:] = np.nan
    with pytest.warns(bmq.QualityWarning, match="1 of 2 rows missed the tolerance"):
        bmq.complete(model, rows, seed=0, effort=1e-2)


@pytest.mark.parametrize(
    "shape", [Machine.restricted(5, 3), Machine.deep(5, 3, 2), Machine.fully_connected(5)], ids=repr
)
def test_rows_with_all_or_nothing_known(shape):
    model, known, unknown = oracle.randomised(shape), np.ones((2, 5)), np.full((2, 5), np.nan)
    assert (bmq.complete(model, known, draw=True) == known).all()
    assert (bmq.log_likelihood(model, unknown).per_row == 0).all()
    assert np.isin(bmq.complete(model, unknown, draw=True), (0, 1)).all()


@pytest.mark.parametrize("option", [{"tolerance": 0}, {"effort": -1}, {"tolerance": "tight"}], ids=str)
def test_bad_options_are_refused(option):
    with pytest.raises(bmq.InputError, match=next(iter(option))):
        bmq.complete(oracle.glass(3), [1, 0, np.nan], **option)
