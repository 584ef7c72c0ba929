"""Wide restricted machines, in which nearly every setting of the hidden units is a mode that no sweep leaves."""

import numpy as np
import oracle
import pytest
from scipy.special import expit

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.kernels import bits
from bm_quantum.samplers import census
from bm_quantum.samplers.climbers import Climbers
from bm_quantum.samplers.scouts import scout_whole

pytestmark = pytest.mark.filterwarnings("error::bm_quantum.errors.QualityWarning")


def wide_machine(leanings, width):
    """Each hidden unit steers visible ones of its own, and is on with its log odds. Faint links join them all.

    Returns the model, its log Z, and the units' means.
    """
    hidden, off, on = len(leanings), np.logaddexp(0, -1), np.logaddexp(0, 3)
    weights = np.kron(np.eye(hidden), np.full(width, 4.0)) + 1e-9
    parameters = np.r_[np.full(hidden * width, -1.0), leanings - width * (on - off), weights.ravel()]
    model = Machine.restricted(hidden * width, hidden).with_parameters(parameters)
    visible_means = expit(leanings) * expit(3) + expit(-leanings) * expit(-1)
    log_z = hidden * width * off + np.logaddexp(0, leanings).sum()
    return model, log_z, np.r_[np.repeat(visible_means, width), expit(leanings)]


def test_more_modes_than_there_are_clusters():
    model, expected, means = wide_machine(np.linspace(-1, 1, 7), 60)
    log_z = bmq.log_partition(model, method="annealing", seed=0)
    assert log_z.value == pytest.approx(expected, abs=4 * log_z.stderr)
    assert log_z.stderr < 0.005
    assert oracle.has_means(bmq.sample(model, seed=0, start="annealed"), means)


def test_modes_that_get_no_component_count_as_error(monkeypatch):
    monkeypatch.setattr(census, "_MOST_COMPONENTS", 64)
    model, expected, _ = wide_machine(np.linspace(-1, 1, 8), 150)
    with pytest.warns(bmq.QualityWarning):
        log_z = bmq.log_partition(model, method="annealing", seed=0, effort=0.01)
    assert 0.1 < expected - log_z.value < 4 * log_z.stderr


def test_climbers_find_a_mode_by_its_mass_where_scouts_do_not():
    rng = np.random.default_rng(0)
    key = rng.integers(2, size=24)
    network = wide_machine(6.0 * (2 * key - 1), 30)[0].network

    def share_at_the_key(states):
        return (bits.unpack(states)[:, -24:] == key).all(axis=1).mean()

    assert share_at_the_key(Climbers(network).send(2, rng)) > 0.5
    assert share_at_the_key(scout_whole(network, 16, rng)) == 0


def test_climbers_are_only_for_strong_units_over_a_wide_layer():
    assert not Climbers(oracle.glass(30, scale=3).network)
    assert not Climbers(oracle.randomised(Machine.restricted(60, 5), scale=0.1).network)
