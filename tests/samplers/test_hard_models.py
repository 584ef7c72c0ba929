"""Default answers on models whose modes are narrow, far apart or walled in by penalties."""

import json
import logging
from pathlib import Path

import networkx as nx
import numpy as np
import oracle
import pytest
from scipy.special import softmax

import bm_quantum as bmq
from benchmarks.hard_models import FAMILIES
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum import progress
from bm_quantum.model.exchange import read_model
from bm_quantum.research.families import spin_glass

pytestmark = pytest.mark.filterwarnings("error::bm_quantum.errors.QualityWarning")

HERE = Path(__file__).parent
CLASSES = np.array([[0.2] * 100, [0.95] * 100])
TWO_CLASSES, LOG_Z_OF_TWO_CLASSES = oracle.class_machine(CLASSES, np.array([0.5, 0.5]), spare=39)
HOPELESS = Machine.from_bqm(spin_glass(nx.random_regular_graph(6, 1500, seed=0), strength=5))


@pytest.mark.parametrize("sampler", ["gibbs", "neal", "tempering"])
def test_a_narrow_class_gets_its_share(sampler):
    samples = bmq.sample(TWO_CLASSES, sampler, num_reads=2000, seed=0)
    means = np.r_[CLASSES.mean(axis=0), 0.5, np.full(39, 0.5)]
    assert oracle.has_means(samples, means)
    assert not oracle.has_means(samples, means + 0.08)
    assert samples.info["effective_reads"] > 1000


def test_a_narrow_class_counts_in_log_z_and_in_the_likelihood():
    rng = np.random.default_rng(0)
    rows = rng.random((300, 100)) < CLASSES[rng.integers(2, size=300)]
    in_each_class = rows @ np.log(CLASSES).T + ~rows @ np.log1p(-CLASSES).T
    log_z, score = bmq.log_partition(TWO_CLASSES, seed=0), bmq.log_likelihood(TWO_CLASSES, rows, seed=0)
    assert max(log_z.stderr, score.stderr) <= 0.02
    assert log_z.value == pytest.approx(LOG_Z_OF_TWO_CLASSES, abs=4 * log_z.stderr)
    np.testing.assert_allclose(score.per_row, np.logaddexp(*in_each_class.T) - np.log(2), atol=4 * score.stderr)


def test_a_knapsack():
    model, means = read_model(HERE / "penalty60.json"), json.loads((HERE / "penalty60_true_means.json").read_text())
    log_z = bmq.log_partition(model, seed=0, tolerance=0.05)
    assert oracle.has_means(bmq.sample(model, seed=0), means)
    assert log_z.value == pytest.approx(77.049, abs=4 * log_z.stderr)


@pytest.mark.parametrize("options", [{}, {"start": "annealed"}], ids=["default", "chains"])
@pytest.mark.parametrize("penalty", [100, 10_000])
def test_one_hot_groups(penalty, options):
    worth = np.random.default_rng(0).normal(size=(8, 10))
    model = Machine(worth.ravel() + penalty, np.kron(np.eye(8), -2 * penalty * (1 - np.eye(10))))
    samples = bmq.sample(model, num_reads=8000, seed=0, **options)
    assert (samples.info["start"] == "exact") == (not options)
    assert oracle.has_means(samples, softmax(worth, axis=1).ravel())
    assert not oracle.has_means(samples, softmax(1.2 * worth, axis=1).ravel())


@pytest.mark.parametrize("family", FAMILIES)
def test_the_benchmarks_answers_are_those_of_brute_force(family):
    case = FAMILIES[family](np.random.default_rng(2), 16)
    assert case.log_z == pytest.approx(oracle.log_z(case.model), abs=1e-5)
    np.testing.assert_allclose(case.means, oracle.chances(case.model) @ oracle.all_states(len(case.means)), atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_random_hard_models_without_exact_methods(family):
    case = FAMILIES[family](np.random.default_rng(1), 48)
    samples = bmq.sample(case.model, seed=0, start="annealed")
    log_z = bmq.log_partition(case.model, seed=0, method="annealing", tolerance=0.05)
    assert samples.info["moment_error"] < 0.025
    assert oracle.has_means(samples, case.means)
    assert log_z.value == pytest.approx(case.log_z, abs=4 * log_z.stderr)


def test_the_error_of_a_mean_is_honest_over_many_seeds():
    case = FAMILIES["Mixture"](np.random.default_rng(1), 120)
    runs = [bmq.sample(case.model, num_reads=3000, seed=seed, start="annealed") for seed in range(20)]
    errors = np.array([run.record.sample.mean(axis=0) - case.means for run in runs])
    scores = errors / [[run.info["moment_error"]] for run in runs]
    least_certain = np.abs(case.means - 0.5) < 0.3
    assert {run.info["start"] for run in runs} <= {"hints", "annealed"}
    assert 0.4 < np.sqrt(np.mean(scores[:, least_certain] ** 2)) < 1 + 3 / np.sqrt(2 * 20)


def test_hints_find_a_mode_that_no_search_would():
    """A golf course: the well pulls on nothing until most of its key is in place."""
    key = np.random.default_rng(0).integers(2, size=400)
    model, log_z = oracle.class_machine(np.array([[0.5] * 400, 0.02 + 0.96 * key]), np.array([0.5, 0.5]), spare=39)
    score = bmq.log_likelihood(model, key, seed=0)
    assert score.value == pytest.approx(np.log(0.5) + 400 * np.log(0.98), abs=4 * score.stderr)
    assert bmq.log_partition(model, seed=0).value == pytest.approx(log_z, abs=0.08)


def test_a_hard_part_beside_easy_ones():
    bqm = TWO_CLASSES.to_bqm()
    bqm.update(oracle.two_modes(12, 0.03, -1.0).to_bqm().relabel_variables(dict(enumerate("abcdefghijkl"))))
    log_z = bmq.log_partition(Machine.from_bqm(bqm), seed=0)
    expected = LOG_Z_OF_TWO_CLASSES + oracle.log_z(oracle.two_modes(12, 0.03, -1.0))
    assert log_z.value == pytest.approx(expected, abs=4 * log_z.stderr)


def test_a_problem_beyond_the_effort_is_said_to_be():
    with pytest.warns(bmq.QualityWarning, match="worth about .* more effort") as caught:
        info = bmq.sample(HOPELESS, seed=0, effort=1e-3).info
    assert caught[0].filename == __file__
    assert info["effective_reads"] < 100
    assert info["moment_error"] > 0.04
    with pytest.warns(bmq.QualityWarning, match="standard error of .* more effort"):
        assert bmq.log_partition(HOPELESS, seed=0, effort=1e-3).stderr > 0.1


def test_a_long_call_shows_progress_and_is_not_changed_by_it(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "bm_quantum")
    silent = bmq.log_partition(TWO_CLASSES, seed=0)
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_NOTICES", 0)
    assert bmq.log_partition(TWO_CLASSES, seed=0).value == silent.value
    assert "of the way" in caplog.text


def test_neals_own_reads_are_kept_unless_they_are_wrong():
    assert not bmq.sample(oracle.glass(7), "neal", seed=0).info["replaced"]
    assert bmq.sample(TWO_CLASSES, "neal", seed=0).info["replaced"]


@pytest.mark.parametrize("model", [oracle.glass(7), oracle.glass(40, scale=0.05), TWO_CLASSES], ids=repr)
@pytest.mark.parametrize("num_reads", [1, 70])
def test_every_default_result_states_its_precision(model, num_reads):
    info = json.loads(json.dumps(bmq.sample(model, num_reads=num_reads, seed=0).info))
    assert 0.8 * num_reads < info["effective_reads"] <= num_reads
    assert info["moment_error"] == pytest.approx(0.5 / np.sqrt(num_reads), rel=0.15)


def test_rounding_does_not_add_up_over_thousands_of_like_units():
    log_z = bmq.log_partition(Machine(np.full(6000, 4.3), {}), method="annealing", seed=0, tolerance=0.005)
    assert log_z.value == pytest.approx(6000 * np.logaddexp(0, 4.3), abs=4 * log_z.stderr)
