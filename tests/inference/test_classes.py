"""`classify` by each of its ways, against brute force."""

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.inference import classes, posterior
from bm_quantum.inference.class_chains import ClassMove
from bm_quantum.kernels import bits
from bm_quantum.model.targets import Question

ROWS = np.c_[oracle.all_states(3), np.zeros((8, 3))]


@pytest.fixture
def no_short_sums(monkeypatch):
    monkeypatch.setattr(classes, "exact_log_masses", lambda model, rows, most: np.full(len(rows), np.nan))


@given(seed=st.integers(0, 999), scale=st.sampled_from([0.1, 2.0, 50.0]), hidden=st.integers(0, 4))
def test_a_move_sums_out_unlinked_hidden_units_exactly(seed, scale, hidden):
    model = oracle.randomised(Machine.restricted(6, hidden) if hidden else Machine.fully_connected(6), seed, scale)
    states = bits.pack(model.graph.widen(ROWS.astype(np.int8), 1))
    found = ClassMove(model.graph, Question(np.array([3, 4, 5]))).chances(model.network, states)
    np.testing.assert_allclose(found[:, :8].T, bmq.classify(model, ROWS, [3, 4, 5]), atol=1e-4)


@pytest.mark.usefixtures("no_short_sums")
@pytest.mark.parametrize("shape", [Machine.deep(6, 4, 3), Machine.fully_connected(6, 6)])
def test_one_run_of_chains_meets_the_tolerance(shape, monkeypatch):
    monkeypatch.setattr(posterior, "log_masses", None)
    model, rows = oracle.randomised(shape, scale=0.5), oracle.with_gaps(ROWS, 0.2)
    found = bmq.classify(model, rows, [3, 4, 5])
    assert np.abs(found - oracle.class_chances(model, rows, [3, 4, 5])).max() < 0.03
    colder = model.with_parameters(1.5 * model.parameters)
    assert np.abs(found - oracle.class_chances(colder, rows, [3, 4, 5])).max() > 0.03


@pytest.mark.usefixtures("no_short_sums")
def test_chains_that_stay_in_their_class_are_not_believed():
    """Each class has a clique of hidden units that holds it fast, so only sums can weigh them."""
    weights = {(label, 3 + 4 * label + member): 6.0 for label in range(2) for member in range(4)}
    for first in (3, 7):
        weights |= {(first + one, first + other): 8.0 for one in range(4) for other in range(one)}
    biases = {0: 1.5, 1: 0.0, 2: 0.0} | dict.fromkeys(range(3, 11), -15.0)
    model = Machine(biases, weights, hidden=range(3, 11))
    np.testing.assert_allclose(bmq.classify(model, [[0, 0, 1]], [0, 1]), [[0.8176, 0.1824]], atol=0.02)


def test_a_vote_matches_that_of_the_exact_means():
    shape = bmq.native_machine(6, 8, bmq.SimulatedQPU(size=2), targets=[3, 4, 5], copies=3)
    model = oracle.randomised(shape, scale=0.6)
    found = bmq.classify(model, ROWS, tolerance=0.005)
    assert np.abs(found - oracle.votes(model, ROWS)).max() < 0.02
    assert np.abs(found - oracle.votes(oracle.randomised(shape, scale=0.9), ROWS)).max() > 0.02
    np.testing.assert_array_equal(bmq.classify(model, ROWS, [5, 3], tolerance=0.005), found[:, [2, 0]])


def test_accuracy_counts_the_rows_that_classify_gets_right():
    model = oracle.randomised(Machine.restricted(6, 3))
    rows = np.c_[ROWS[:, :3], np.eye(3)[np.arange(8) % 3]]
    is_right = oracle.class_chances(model, rows, [3, 4, 5]).argmax(axis=1) == np.arange(8) % 3
    np.testing.assert_array_equal(bmq.accuracy(model, rows, [3, 4, 5]).per_row, is_right)
    with pytest.raises(bmq.InputError, match="not trained with targets"):
        bmq.accuracy(model, rows)
