import networkx as nx
import numpy as np
import oracle
import pytest

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.research.families import spin_glass


@pytest.mark.parametrize("scale", [0.0, 1.0, 300.0])
@pytest.mark.parametrize(
    "shape",
    [Machine.fully_connected(13), Machine.restricted(3, 10), Machine.restricted(9, 5), Machine.deep(4, 5, 3)],
    ids=repr,
)
def test_exact_log_z(shape, scale):
    model = oracle.randomised(shape, scale=scale)
    estimate = bmq.log_partition(model)
    assert (estimate.exact, estimate.stderr) == (True, 0)
    assert estimate.value == pytest.approx(oracle.log_z(model), rel=1e-10)


@pytest.mark.parametrize("shape", [Machine.fully_connected(12), Machine.deep(4, 6, 3)], ids=repr)
def test_exact_moments(shape):
    model, states = oracle.randomised(shape), oracle.all_states(len(shape.labels))
    first, second = np.transpose(model.links)
    expected = oracle.chances(model) @ np.c_[states, states[:, first] * states[:, second]]
    np.testing.assert_allclose(bmq.exact_moments(model)[1], expected, atol=1e-10)


def test_a_long_chain_has_its_closed_form():
    model = Machine.from_ising({}, dict.fromkeys(nx.path_graph(500).edges, 0.7), offset=3)
    assert bmq.log_partition(model).value == pytest.approx(np.log(2) + 499 * np.log(2 * np.cosh(0.7)) - 3)


@pytest.mark.parametrize("model", [oracle.glass(12, 0, 0.8), oracle.two_modes(12, 0.1, -0.6)], ids=["glass", "modes"])
def test_annealings_error_bar_is_honest_over_many_seeds(model):
    estimates = [bmq.log_partition(model, seed=seed, method="annealing") for seed in range(40)]
    scores = np.array([(estimate.value - oracle.log_z(model)) / estimate.stderr for estimate in estimates])
    assert not estimates[0].exact
    assert 0.4 < np.sqrt(np.mean(scores**2)) < 1.5
    assert np.abs(scores).max() < 4.5


def test_annealing_on_a_strong_lattice():
    model = Machine.from_bqm(spin_glass(nx.grid_2d_graph(9, 9), strength=4))
    estimate = bmq.log_partition(model, seed=0, method="annealing", tolerance=0.05)
    assert estimate.stderr <= 0.05
    assert estimate.value == pytest.approx(bmq.log_partition(model).value, abs=4 * estimate.stderr)
