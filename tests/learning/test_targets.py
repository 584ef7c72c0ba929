"""Training for prediction, against exact conditional distributions."""

import numpy as np
import oracle
import pandas as pd
import pytest
from scipy.special import log_softmax

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.inference.accuracy import aimed_at
from bm_quantum.learning.phases.clamped import ClampedPhase
from bm_quantum.learning.phases.conditional import conditional_phase
from bm_quantum.learning.rows import Rows
from bm_quantum.learning.start import IndependentUnits


def labelled(num_rows, seed=0, size=12, noise=0.2):
    """Noisy copies of three prototypes, and one-hot columns that say which."""
    rng = np.random.default_rng(seed)
    prototypes, classes = np.random.default_rng(5).integers(2, size=(3, size)), rng.integers(3, size=num_rows)
    inputs = prototypes[classes] ^ (rng.random((num_rows, size)) < noise)
    best_guesses = (inputs[:, None] != prototypes).sum(axis=2).argmin(axis=1)
    return np.hstack([inputs, np.eye(3)[classes]]), np.mean(best_guesses == classes)


TRAIN, _ = labelled(1500)
TEST, BEST_ACCURACY = labelled(3000, seed=1)
CLASSES = [12, 13, 14]


def slopes(objective, model):
    steps = 1e-5 * np.eye(len(model.parameters))
    values = [[objective(model.with_parameters(model.parameters + sign * step)) for step in steps] for sign in (1, -1)]
    return np.subtract(*values) / 2e-5


def mean_gradient(model, rows, count):
    rng, coded = np.random.default_rng(0), np.nan_to_num(rows, nan=-1).astype(np.int8)
    clamped, phase = ClampedPhase(model.graph, Rows(coded, None, len(rows)), 1024, rng), conditional_phase(model.graph)
    chains = clamped.init(model.network, rng)
    found = [phase.gradient(model.network, clamped.step(chains, model.network, rng)[1], rng) for _ in range(count)]
    return np.mean(found, axis=0), np.std(found, axis=0) / np.sqrt(count) + 1e-5


ONE_HOT = np.array([[0, 1, 1, 0, 0], [1, 1, 0, 1, 0], [1, 0, 0, 0, 1], [0, 1, 0, 0, 1]], float)
SEPARATE = np.array([[0, 1, 1, 1, 0], [1, 1, 0, 0, 0], [1, 0, 0, np.nan, 1], [0, 1, 1, 1, 1]], float)
WITH_GAPS = np.array([[np.nan, 1, 1, 0, 0], [1, 1, 0, 1, 0], [1, 0, np.nan, np.nan, np.nan]], float)


@pytest.mark.parametrize("rows", [ONE_HOT, SEPARATE, WITH_GAPS], ids=["one-hot", "separate", "gaps"])
@pytest.mark.parametrize("shape", [Machine.fully_connected(5), Machine.restricted(5, 3), Machine.deep(5, 2, 2)])
def test_the_conditional_phase_has_the_exact_gradient(shape, rows):
    model = aimed_at(oracle.randomised(shape, scale=0.8), [2, 3, 4], np.nan_to_num(rows, nan=-1))
    assert model.graph.targets.are_exclusive == (rows is not SEPARATE)
    patterns = oracle.all_states(3) if rows is SEPARATE else np.eye(3)

    def conditional_likelihood(model):
        total = 0.0
        for row in rows:
            chances = np.exp(log_softmax(oracle.log_likelihoods(model, [[*row[:2], *own] for own in patterns])))
            total += np.log(chances[((patterns == row[2:]) | np.isnan(row[2:])).all(axis=1)].sum())
        return total / len(rows)

    expected, (found, stderr) = slopes(conditional_likelihood, model), mean_gradient(model, rows, 600)
    assert (np.abs(found - expected) < 5 * stderr).all()
    assert not (np.abs(found - 1.3 * expected) < 5 * stderr).all()


def test_the_vote_phase_follows_the_exact_slope_of_the_vote():
    shape = bmq.native_machine(4, 7, bmq.SimulatedQPU(size=2), targets=[2, 3], copies=3)
    model, rows = oracle.randomised(shape, scale=0.5), np.array([[0, 1, 1, 0], [1, 1, 0, 1], [1, 0, 0, 1]], float)

    def log_chance_of_the_truth(model):
        return np.log((oracle.votes(model, rows) * rows[:, 2:]).sum(axis=1)).mean()

    expected, (found, _) = slopes(log_chance_of_the_truth, model), mean_gradient(model, rows, 600)
    # A finite nudge and a single reading shrink it a little.
    assert np.corrcoef(found, expected)[0, 1] > 0.98
    assert 0.75 < found @ expected / (expected @ expected) < 1.1


@pytest.mark.parametrize(
    ("shape", "sampler", "generative"),
    [
        (Machine.restricted(15, 6), "gibbs", None),
        (Machine.restricted(15, 6), "gibbs", 1),
        (Machine.fully_connected(15), "exact", 0),
        (Machine.deep(15, 6, 4), "neal", None),
        (Machine.restricted(15, 6), "tempering", 0.3),
    ],
)
def test_each_objective_comes_near_the_best_possible_accuracy(shape, sampler, generative):
    options = {"targets": CLASSES, "generative": generative, "steps": 500, "seed": 0}
    result = bmq.fit(shape, TRAIN, sampler, validation=TEST[:500], **options)
    found = bmq.accuracy(result.model, TEST)
    assert found.value > BEST_ACCURACY - 0.02
    assert result.model.targets == tuple(CLASSES)
    assert result.info["validation_accuracy"] == pytest.approx(found.per_row[:500].mean(), abs=0.02)
    assert result.history[-1]["accuracy"] > 0.85


def test_the_conditional_objective_finds_what_the_likelihood_overlooks():
    """A few hidden units are enough for an exclusive or, unless they are spent on the other columns."""
    rng = np.random.default_rng(0)
    inputs = np.hstack([rng.integers(2, size=(3000, 2)), oracle.clusters(30, 8, 3000)[1]])
    rows = np.column_stack([inputs, inputs[:, 0] ^ inputs[:, 1]])
    conditional, generative = (
        bmq.fit(Machine.restricted(33, 8), rows, targets=[32], generative=share, steps=1500, seed=0)
        for share in (None, 1)
    )
    assert conditional.info["accuracy"] > 0.9
    assert generative.info["accuracy"] < 0.6
    assert generative.info["log_likelihood"] > conditional.info["log_likelihood"]


@pytest.mark.parametrize("refine_sweeps", [0, 16])
def test_a_native_machine_learns_to_vote_on_the_device(refine_sweeps, tmp_path):
    annealer = bmq.Annealer(bmq.SimulatedQPU(size=2, mode="thermal"), refine_sweeps=refine_sweeps)
    shape = bmq.native_machine(15, 60, annealer, targets=CLASSES)
    result = bmq.fit(shape, TRAIN, annealer, generative=0.02, steps=800, submissions=16, seed=0, folder=tmp_path)
    model = Machine.load(tmp_path / "model.npz")
    assert (model.targets, model.copies, model.placement) == (shape.targets, shape.copies, shape.placement)
    assert result.info["submissions"] >= 8
    assert bmq.accuracy(model, TEST, tolerance=0.1).value > BEST_ACCURACY - 0.04

    drawn = bmq.sample(model, clamp={13: 1}, num_sweeps=200, seed=0).record.sample
    assert drawn[:, model.graph.positions(model.copies[13], "copies")].all()
    assert not drawn[:, model.graph.positions([12, *model.copies[14]], "copies")].any()
    means = np.array([TRAIN[TRAIN[:, label] == 1, :12].mean(axis=0) for label in CLASSES])
    assert np.abs(means - drawn[:, :12].mean(axis=0)).sum(axis=1).argmin() == 1


@pytest.mark.parametrize("targets", [[2], [2, 3, 4]])
def test_the_vote_of_independent_units_gives_the_base_rates(targets):
    rows = np.c_[np.zeros((400, 2)), np.repeat(np.eye(3), [80, 280, 40], axis=0)].astype(np.int8)
    shape = bmq.native_machine(5, 50, bmq.SimulatedQPU(size=2), targets=targets)
    model = shape.with_parameters(IndependentUnits(shape.graph, Rows(rows, None, 400)).parameters)
    np.testing.assert_allclose(bmq.classify(model, rows[0]), rows[:, targets].mean(axis=0), atol=0.005)


def test_a_conditional_run_pays_nothing_and_says_so(caplog):
    annealer = bmq.Annealer(bmq.SimulatedQPU(size=2, mode="thermal"))
    result = bmq.fit(Machine.restricted(15, 4), TRAIN, annealer, targets=CLASSES, generative=0, steps=100, seed=0)
    assert annealer.spent == result.info["qpu_seconds"] == 0
    assert "is not used" in caplog.text


def test_unlabelled_rows_do_not_count_and_separate_targets_do_not_help_each_other():
    frame = pd.DataFrame(TRAIN[:, :13], columns=[*"abcdefghijkl", "sick"]).assign(treated=lambda rows: rows.sick)
    frame.loc[::2, ["sick", "treated"]] = np.nan
    model = bmq.fit(Machine.restricted(14, 6), frame, targets=["sick", "treated"], steps=400, seed=0).model
    found = bmq.accuracy(model, frame)
    assert np.isnan(found.per_row[::2]).all()
    assert 0.85 < found.value < 0.99
    np.testing.assert_allclose(bmq.classify(model, frame), bmq.classify(model, frame.assign(sick=1, treated=0)))


def test_an_interrupted_run_ends_in_the_same_model(tmp_path):
    run = {"model": Machine.restricted(15, 4), "data": TRAIN, "targets": CLASSES, "steps": 300, "seed": 0}

    def interrupt(_, record):
        if record["step"] > 100:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bmq.fit(**run, folder=tmp_path, callback=interrupt)
    with pytest.raises(bmq.InputError, match="targets"):
        bmq.fit(**run | {"targets": [12]}, folder=tmp_path, resume=True)
    resumed = bmq.fit(**run, folder=tmp_path, resume=True)
    np.testing.assert_array_equal(resumed.model.parameters, bmq.fit(**run).model.parameters)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"targets": [15]}, "15, in targets, is not a unit"),
        ({"targets": "ab"}, "is not a unit"),
        ({"targets": [1, 1]}, "duplicate"),
        ({"targets": range(15)}, "Every column"),
        ({"generative": 0.5}, "needs targets"),
        ({"targets": [1], "generative": 2}, "from 0 to 1"),
        ({"targets": [1], "generative": 0, "cd": 1}, "nothing is sampled"),
        ({"targets": [0], "validation": np.c_[np.full(3, np.nan), TRAIN[:3, 1:]]}, "validation data has a value"),
    ],
)
def test_mistakes_are_named(options, cause):
    with pytest.raises(bmq.InputError, match=cause):
        bmq.fit(Machine.restricted(15, 2), TRAIN, **options)
