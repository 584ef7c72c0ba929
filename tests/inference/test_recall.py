import numpy as np
import oracle
import pandas as pd
import pytest

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine

SHAPES = [Machine.fully_connected(7), Machine.restricted(7, 4), Machine.fully_connected(7, 3), Machine.deep(7, 3, 2)]


def case(shape):
    model = oracle.randomised(shape)
    rows = oracle.with_gaps(oracle.draws(model, 30)[:, :7], 0.3)
    return model, np.vstack([rows, np.ones(7), np.full(7, np.nan)])


@pytest.mark.parametrize("shape", SHAPES, ids=repr)
def test_gaps_and_hidden_units_are_summed_over_exactly(shape):
    model, rows = case(shape)
    score, expected = bmq.log_likelihood(model, rows), oracle.conditionals(model, rows)
    assert score.exact
    np.testing.assert_allclose(score.per_row, oracle.log_likelihoods(model, rows), atol=1e-9)
    np.testing.assert_allclose(bmq.complete(model, rows), expected[:, :7], atol=1e-9)
    if model.hidden:
        np.testing.assert_allclose(bmq.encode(model, rows), expected[:, 7:], atol=1e-9)


def test_drawn_completions_are_joint_draws():
    model, cue = oracle.two_modes(6, 0.05, -0.5), [1, 0, np.nan, np.nan, np.nan, np.nan]
    rows = bmq.complete(model, np.tile(cue, (3000, 1)), draw=True, seed=0)
    all_on = np.exp(np.diff(oracle.log_likelihoods(model, [cue, [1, 0, 1, 1, 1, 1]])))[0]
    assert (rows[:, :2] == [1, 0]).all()
    assert rows[:, 2:].all(axis=1).mean() == pytest.approx(all_on, abs=4 * 0.5 / np.sqrt(3000))


def test_classification_compares_whole_label_patterns():
    model, rows = case(SHAPES[1])
    options = [np.c_[rows[:, :4], np.tile(pattern, (len(rows), 1))] for pattern in np.eye(3)]
    expected = np.exp([oracle.log_likelihoods(model, option) for option in options]).T
    np.testing.assert_allclose(bmq.classify(model, rows, [4, 5, 6]), expected / expected.sum(axis=1, keepdims=True))


def test_a_frame_keeps_its_index_and_its_order_of_columns():
    model = Machine({"a": 0, "b": -1}, {("a", "b"): 3})
    filled = bmq.complete(model, pd.DataFrame({"b": [np.nan], "a": [1]}, index=["row"]))
    assert list(filled) == ["b", "a"]
    assert filled.loc["row", "b"] == pytest.approx(1 / (1 + np.exp(-2)))
