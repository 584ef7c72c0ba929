import dimod
import networkx as nx
import numpy as np
import oracle
import pytest
import scipy.optimize

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.research.families import bars_and_stripes

TRUTH = oracle.glass(8, scale=0.3)
DATA = oracle.draws(TRUTH, 5000)


def score(result, data=DATA):
    return bmq.log_likelihood(result.model, data, seed=0).value


@pytest.fixture(scope="module")
def optimum():
    def features(rows):
        return np.c_[rows, (rows[:, :, None] * rows[:, None])[:, *np.tril_indices(8, -1)]]

    every, means = features(oracle.all_states(8)), features(DATA).mean(axis=0)
    return -scipy.optimize.minimize(lambda w: scipy.special.logsumexp(every @ w) - means @ w, np.zeros(36)).fun


@pytest.mark.parametrize(
    ("sampler", "options"),
    [
        ("gibbs", {}),
        ("gibbs", {"num_chains": 512}),
        ("gibbs", {"cd": 5}),
        ("tempering", {}),
        ("neal", {}),
        ("exact", {}),
        (dimod.TrackingComposite(bmq.GibbsSampler()), {}),
    ],
)
def test_every_sampler_reaches_the_optimum(sampler, options, optimum):
    untrained = Machine.fully_connected(8)
    result = bmq.fit(untrained, DATA, sampler, seed=0, **options)
    assert optimum - 0.01 < score(result) <= optimum + 1e-6
    assert not untrained.parameters.any()
    assert {"step", "moment_error", "log_likelihood"} <= result.history[-1].keys()


def test_gaps_are_summed_over(optimum):
    assert score(bmq.fit(Machine.fully_connected(8), oracle.with_gaps(DATA, 0.3), seed=0)) > optimum - 0.015


def test_bars_and_stripes():
    assert score(bmq.fit(Machine.restricted(16, 16), bars_and_stripes(), seed=0), bars_and_stripes()) > -3.6


@pytest.mark.parametrize(
    "shape",
    [
        Machine.deep(9, 8, 4),
        Machine.fully_connected(9, 9),
        Machine.from_graph(nx.random_regular_graph(10, 24, 0), range(9, 24)),
    ],
    ids=repr,
)
def test_other_structures_come_near_the_limit(shape):
    data = bars_and_stripes(3)
    assert score(bmq.fit(shape, data, seed=0), data) > -np.log(len(data)) - 0.1


def test_few_hidden_units_escape_local_optima():
    patterns = np.tile(np.eye(8), 2)
    graph = nx.complete_bipartite_graph(16, 3)
    graph.add_edges_from((u, v) for u in range(16) for v in range(u // 8 * 8, u))
    model = bmq.fit(Machine.from_graph(graph, [16, 17, 18]), patterns, search=True, seed=0).model
    assert len(np.unique(bmq.encode(model, patterns) > 0.5, axis=0)) == 8


def test_bits_spins_and_booleans_give_one_model():
    models = [
        bmq.fit(Machine.restricted(8, 2), data, seed=0, steps=20).model
        for data in (DATA, 2 * DATA - 1, DATA > 0, DATA + 1)
    ]
    assert all((model.parameters == models[0].parameters).all() for model in models)


def test_a_constant_column_stays_finite():
    result = bmq.fit(Machine.fully_connected(3), np.c_[DATA[:200, :2], np.zeros(200)], seed=0)
    assert -12 < score(result, [[1, 1, 1]]) < -4


def test_a_reckless_rate_does_not_end_worse_than_it_has_been():
    data = bars_and_stripes()
    result = bmq.fit(Machine.restricted(16, 12), data, seed=0, learning_rate=3, reach=100, steps=1500)
    assert any(record.get("undone") for record in result.history)
    assert score(result, data) > max(record["log_likelihood"] for record in result.history) - 0.5


def test_the_reach_tames_a_reckless_rate():
    data = bars_and_stripes()
    assert score(bmq.fit(Machine.restricted(16, 16), data, seed=0, learning_rate=3, reach=0.3), data) > -4


@pytest.mark.parametrize("validated", [False, True])
def test_noise_is_not_overfitted(validated):
    train, valid, test = np.split(np.random.default_rng(0).integers(2, size=(1300, 24)), [150, 300])
    options = {"validation": valid} if validated else {}
    assert score(bmq.fit(Machine.fully_connected(24), train, seed=0, **options), test) > -24 * np.log(2) - 0.15
    assert score(bmq.fit(Machine.fully_connected(24), train, seed=0, l2=0), test) < -24 * np.log(2) - 0.8


def test_validation_stops_a_run_that_overfits_and_no_other():
    noise = np.random.default_rng(0).integers(2, size=(300, 24))
    with pytest.warns(bmq.QualityWarning):
        overfit = bmq.fit(Machine.restricted(24, 12), noise[:100], validation=noise[100:], l2=0, seed=0)
    assert "stopped improving" in overfit.info["stop_reason"]
    noisy = bmq.fit(Machine.restricted(8, 3), DATA[:4000], validation=DATA[4000:], seed=0, learning_rate=0.5)
    assert noisy.info["stop_reason"] is None


def test_row_weights_act_as_repeats():
    rows, counts = np.unique(DATA, axis=0, return_counts=True)
    weighted = bmq.fit(Machine.fully_connected(8), rows, row_weights=counts, seed=0, l2=0)
    assert score(weighted) == pytest.approx(score(bmq.fit(Machine.fully_connected(8), DATA, seed=0, l2=0)), abs=1e-3)


def test_penalties():
    def weights(**options):
        return bmq.fit(Machine.fully_connected(8), DATA, seed=0, **options).model.parameters[8:]

    assert (weights(l1=0.02) == 0).sum() > 5 > (weights() == 0).sum()
    assert np.linalg.norm(weights(l2=0.1)) < 0.6 * np.linalg.norm(weights())


@pytest.mark.parametrize(
    ("shape", "data", "options"),
    [
        (Machine.restricted(8, 3), DATA[:300], {}),
        (Machine.restricted(8, 2), DATA[:300], {"search": True}),
        (Machine.fully_connected(8), DATA, {}),
        (Machine.fully_connected(8), oracle.with_gaps(DATA, 0.4), {}),
        (Machine.fully_connected(8), DATA, {"sampler": dimod.TrackingComposite(bmq.GibbsSampler())}),
    ],
    ids=["hidden", "search", "exact finish", "doubling", "reads"],
)
def test_giving_a_default_runs_own_length_changes_nothing(shape, data, options):
    default = bmq.fit(shape, data, seed=0, **options)
    again = bmq.fit(shape, data, seed=0, steps=default.info["steps"], **options)
    np.testing.assert_array_equal(again.model.parameters, default.model.parameters)


def test_the_recipe_prints_and_each_number_can_be_given():
    given = {"steps": 30, "learning_rate": 0.03, "reach": 0.7, "batch_size": 128, "num_chains": 192, "sweeps": 3}
    recipe = bmq.fit(Machine.restricted(8, 3), DATA, seed=0, l2=0.25, **given).recipe
    assert {name: getattr(recipe, name) for name in given} == given
    assert all(part in str(recipe) for part in ("30 steps", "reach 0.7", "192 chains with 3 sweeps", "l2 = 0.25"))


def test_a_later_piece_takes_a_new_penalty_or_keeps_the_old():
    first = bmq.fit(Machine.fully_connected(8), DATA, seed=0, steps=300, l2=0.001, carry=True)
    kept, heavier = (bmq.fit(first.model, DATA, seed=0, steps=300, carry=first, l2=l2) for l2 in (None, 0.5))
    assert (kept.info["l2"], heavier.info["l2"]) == (0.001, 0.5)
    assert np.linalg.norm(heavier.model.parameters[8:]) < 0.3 * np.linalg.norm(kept.model.parameters[8:])


def test_no_hidden_unit_is_left_dead():
    from sklearn.datasets import load_digits

    digits = load_digits().data[:600, 16:48] > 7
    model = bmq.fit(Machine.restricted(32, 24), digits, seed=0, steps=2500, l2=0.004).model
    assert bmq.encode(model, digits).std(axis=0).min() > 0.05


def test_a_callback_watches_without_disturbing_and_can_stop():
    def run(callback):
        return bmq.fit(Machine.restricted(8, 3), DATA, seed=0, steps=100, callback=callback)

    watched = run(lambda model, _: bmq.sample(model, num_reads=1) is None)
    np.testing.assert_array_equal(watched.model.parameters, run(None).model.parameters)
    assert run(lambda _, record: record["step"] >= 10).info["steps"] == 10


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ([[0, 1], [1, 0], [0, 2], [1, 1]], {}, "Row 2, column 1"),
        ([[0, 0.5], [1, 1]], {}, "threshold"),
        ([[0, 1, 1]], {}, "3 columns"),
        ([[0, 1], [1]], {}, "differ in length"),
        (np.zeros((0, 2)), {}, "no rows"),
        ([[np.nan, np.nan]], {}, "missing"),
        ("data.csv", {}, "read_data"),
        ([[0, 1]], {"steps": 0}, "steps"),
        ([[0, 1]], {"learning_rate": np.nan}, "learning_rate"),
        ([[0, 1]], {"row_weights": [-1]}, "row_weights"),
        ([[0, 1]], {"resume": True}, "folder"),
        ([[0, 1]], {"reach": 0}, "reach"),
        ([[0, 1]], {"sampler": "exact", "cd": 5}, "cd needs"),
        ([[0, 1]], {"sampler": "tempering", "cd": 5}, "cd needs"),
        ([[0, 1]], {"sampler": "exact", "sweeps": 5}, "sweeps"),
        ([[0, 1]], {"submissions": 5}, "submissions"),
        ([[0, 1]], {"search": True}, "hidden units"),
        ([[0, 1]], {"carry": "earlier"}, "carry"),
    ],
)
def test_bad_input_is_a_clear_error(data, options, cause):
    with pytest.raises(bmq.Error, match=cause):
        bmq.fit(Machine.fully_connected(2), data, **options)
