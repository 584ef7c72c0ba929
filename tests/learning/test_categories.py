import pickle

import categories
import numpy as np
import pandas as pd
import pytest
from scipy.special import rel_entr

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.data.coding import code_for
from bm_quantum.inference.posterior import Precision, _Table
from bm_quantum.model.ridge import Ridge

TRUTH = categories.machine([4, 2, 3, 3], seed=1)
DATA = categories.draws(TRUTH, 4000, gaps=0.15)


def excess_loss(model):
    """KL from the truth, as a multiple of what sampling error alone costs."""
    table, chances = categories.joint(TRUTH)
    fitted = np.exp(bmq.log_likelihood(model, table).per_row)
    assert fitted.sum() == pytest.approx(1, abs=0.02)
    return rel_entr(chances, fitted / fitted.sum()).sum() / (len(TRUTH.parameters) / (2 * len(DATA)))


@pytest.mark.parametrize(
    ("sampler", "options"),
    [("gibbs", {}), ("gibbs", {"num_chains": 256}), ("tempering", {}), ("neal", {}), ("simulated-qpu", {})],
)
def test_a_table_of_words_with_gaps_trains_as_it_is(sampler, options):
    sampler = bmq.Annealer(bmq.SimulatedQPU(size=3, seed=0)) if sampler == "simulated-qpu" else sampler
    result = bmq.fit(Machine.fully_connected(list(DATA)), DATA, sampler, seed=0, **options)
    assert excess_loss(result.model) < 3
    assert result.info["log_likelihood"] == pytest.approx(bmq.log_likelihood(result.model, DATA).value, abs=0.05)
    # No link stands for the rule that a column has one value.
    assert all(first[:2] != second[:2] for first, second in result.model.links)


def test_hidden_units_and_the_baseline():
    result = bmq.fit(Machine.restricted(4, 8), DATA.to_numpy(), seed=0)
    assert excess_loss(result.model) < 5
    shares = [DATA[name].value_counts() for name in DATA]
    independent = sum((counts * np.log(counts / counts.sum())).sum() for counts in shares) / len(DATA.dropna(how="all"))
    assert result.info["independent_log_likelihood"] == pytest.approx(independent, abs=1e-3)
    assert excess_loss(result.model.with_parameters(result.model.parameters / 2)) > 5


def test_a_native_machine_predicts_a_category():
    annealer = bmq.Annealer(bmq.SimulatedQPU(size=2, seed=0))
    data = DATA.assign(c0=DATA.c2.map({"a": "x", "b": "y", "c": "z"})).dropna()
    machine = bmq.native_machine(list(data), 60, annealer, targets="c0", data=data)
    model = bmq.fit(machine, data, annealer, seed=0, steps=600).model
    assert bmq.accuracy(model, data).value > 0.97
    assert set(bmq.to_table(model, bmq.sample(model, annealer, num_reads=50, seed=0)).c0) <= set("xyz")
    with pytest.raises(bmq.InputError, match="give it to native_machine too"):
        bmq.fit(bmq.native_machine(list(data), 4, annealer), data)


@pytest.mark.parametrize("hidden", [0, 2])
def test_likelihoods_and_chances_sum_over_gaps(hidden):
    model = categories.machine([4, 2, 3, 5], hidden, seed=2)
    (table, chances), rows = categories.joint(model), categories.draws(model, 25, gaps=0.5)
    likelihoods, filled = bmq.log_likelihood(model, rows).per_row, bmq.complete(model, rows)
    classes = bmq.classify(model, rows.drop(columns="c3"), "c3")
    assert list(classes) == list("abcde")
    for number, row in rows.iterrows():
        own = categories.given(table, chances, row)
        assert likelihoods[number] == pytest.approx(np.log(own.sum()), abs=1e-9)
        assert filled.c1[number] == pytest.approx(own[table.c1 == "b"].sum() / own.sum())
        for value in "abcd":
            assert filled[f"c0={value}"][number] == pytest.approx(own[table.c0 == value].sum() / own.sum(), abs=1e-9)
        own = categories.given(table, chances, row.drop("c3"))
        np.testing.assert_allclose(classes.loc[number], pd.Series(own).groupby(table.c3).sum() / own.sum(), atol=1e-9)


def test_chains_for_rows_agree_with_exact_sums():
    model, rng = categories.machine([6, 2, 8, 5, 7, 4], 3, seed=3, scale=0.4), np.random.default_rng(0)
    rows = code_for(model, bmq.to_table(model, bmq.sample(model, num_reads=8, seed=0)).mask(rng.random((8, 6)) < 0.7))
    table = _Table(model, rows.rows, Precision(), rng, "")
    ((_, chains),) = table.chain_passes(np.arange(len(table.rows)), skips_exact_rows=False)
    exact = [table.row(number) for number in range(len(table.rows))]
    found, errors = chains.chances(np.arange(len(model.labels)), 0.005)
    assert (np.abs(found - [row.chances(1, rng)[0] for row in exact]).max(axis=1) < 5 * errors + 1e-6).all()
    found, errors = chains.log_masses(0.01)
    assert (np.abs(found - [row.log_mass(1, rng)[0] for row in exact]) < 5 * errors).all()
    assert errors.max() < 0.02


def test_drawn_completions_keep_the_row_and_follow_the_chances():
    row = pd.DataFrame({"c0": [None], "c1": ["b"], "c2": ["a"], "c3": [None]})
    drawn = bmq.complete(TRUTH, pd.concat([row] * 4000), draw=True, seed=0)
    assert set(drawn.c1 + drawn.c2) == {"ba"}
    expected = bmq.complete(TRUTH, row).filter(like="c0=").to_numpy()[0]
    assert (
        np.abs(drawn.c0.value_counts(normalize=True).sort_index() - expected) < 4.5 * np.sqrt(expected / 4000)
    ).all()


@pytest.mark.parametrize("targets", ["c0", ["c3", "c1"]])
def test_training_for_categorical_targets(targets):
    model = bmq.fit(Machine.fully_connected(list(DATA)), DATA, targets=targets, seed=0).model
    found, best = bmq.classify(model, DATA[:200], targets), bmq.classify(TRUTH, DATA[:200], targets)
    assert list(found) == list(best) == (list("abcd") if targets == "c0" else ["c3=a", "c3=b", "c3=c", "c1"])
    assert np.abs(found - best).to_numpy().mean() < 0.03
    assert np.abs(best - best.mean()).to_numpy().mean() > 0.05


def test_the_penalty_favours_no_value():
    """With another reference, a strongly penalised fit is the same distribution."""
    data, table = DATA.dropna()[:150], categories.joint(TRUTH)[0]
    fits = []
    for seed in (0, 1):
        shape = categories.machine([4, 2, 3, 3], seed=seed, scale=0)
        fits.append(bmq.fit(shape, data, "exact", l2=0.05, seed=0).model)
        assert not Ridge(shape).is_plain
    assert fits[0].visible != fits[1].visible
    np.testing.assert_allclose(*(bmq.log_likelihood(model, table).per_row for model in fits), atol=1e-3)


def test_a_model_keeps_its_categories(tmp_path):
    model = bmq.fit(Machine.fully_connected(list(DATA), 1), DATA, targets="c2", steps=50, seed=0).model
    model.save(tmp_path / "model.npz")
    for other in (Machine.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert other.variables == model.variables
        assert bmq.log_likelihood(other, DATA) == bmq.log_likelihood(model, DATA)
        assert list(bmq.classify(other, DATA[:2])) == list("abc")


def test_counts_act_as_copies_of_rows():
    rows = DATA.dropna()
    counted = rows.value_counts().rename("num_occurrences").reset_index()
    whole, short = (bmq.fit(Machine.fully_connected(list(data)), data, seed=0).model for data in (rows, counted))
    np.testing.assert_allclose(whole.parameters, short.parameters, atol=2e-3)
    assert bmq.log_likelihood(whole, counted).value == pytest.approx(bmq.log_likelihood(whole, rows).value)
    for figure in ("value", "stderr"):
        assert getattr(bmq.accuracy(whole, counted, "c0"), figure) == pytest.approx(
            getattr(bmq.accuracy(whole, rows, "c0"), figure)
        )
    reads = bmq.sample(whole, num_reads=500, seed=0)
    assert bmq.log_likelihood(whole, reads.aggregate()).value == pytest.approx(bmq.log_likelihood(whole, reads).value)
    assert len(bmq.to_table(whole, reads.aggregate())) == 500
