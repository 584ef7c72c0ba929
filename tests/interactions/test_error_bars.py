"""Standard errors, against the curvature of the likelihood by brute force and against simulated truths."""

import itertools

import networkx as nx
import numpy as np
import oracle
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import logsumexp
from surveys import LINKED, survey

import bm_quantum as bmq
from bm_quantum.data.coding import code_for
from bm_quantum.inference.columns import Columns
from bm_quantum.interactions import information, uncertainty
from bm_quantum.interactions.strengths import Strengths
from bm_quantum.kernels.network import Topology

Machine = bmq.BoltzmannMachine


def brute_force(model, rows):
    """The model at the peak of the likelihood, and the inverse of minus its second differences there."""
    topology, states = model.graph.topology, oracle.all_states(len(model.labels))
    states = states[np.isfinite(model.energy(states))]
    statistics = np.hstack([states, states[:, topology.first] * states[:, topology.second]])
    distinct, counts = np.unique(np.nan_to_num(rows, nan=-1), axis=0, return_counts=True)
    agrees = ((states == distinct[:, None]) | (distinct[:, None] < 0)).all(axis=2)

    def loss_and_gradient(parameters):
        log_chances = statistics @ parameters - logsumexp(statistics @ parameters)
        masses = agrees @ np.exp(log_chances)
        excess = np.exp(log_chances) * (counts.sum() - (counts / masses) @ agrees)
        return -counts @ np.log(masses), excess @ statistics

    peak = minimize(loss_and_gradient, model.parameters, jac=True, method="BFGS").x
    steps = 1e-5 * np.eye(len(peak))
    hessian = [(loss_and_gradient(peak + step)[1] - loss_and_gradient(peak - step)[1]) / 2e-5 for step in steps]
    return model.with_parameters(peak), np.linalg.inv(hessian)


def parameter_errors(model, data, **options):
    """In the order of `parameters`, for a fully connected machine."""
    topology, table = model.graph.topology, bmq.couplings(model, data, by_value=True, **options)
    by_weight = dict(zip(table.weight, table.stderr, strict=True))
    assert len(by_weight) == topology.num_links
    return np.r_[bmq.fields(model, data, **options).stderr, [by_weight[each] for each in model.network.weights]]


@pytest.fixture(scope="module", params=["whole", "gaps", "categories"])
def solved(request):
    if request.param == "categories":
        data = survey(3000, gaps=0.15).drop(columns="region")
        model = bmq.fit(Machine.fully_connected(list(data)), data, steps=100, seed=0).model
        coded = code_for(model, data).rows
        rows = np.where(coded < 0, np.nan, coded)
    else:
        model = Machine.fully_connected(5)
        data = rows = oracle.with_gaps(oracle.draws(oracle.glass(5, scale=0.25), 3000), 0.3 * (request.param == "gaps"))
    return *brute_force(model, rows), data


def test_exact_errors_are_the_inverse_curvature(solved):
    model, covariance, data = solved
    np.testing.assert_allclose(parameter_errors(model, data), np.sqrt(covariance.diagonal()), rtol=1e-4)
    assert bmq.couplings(model, data).attrs["method"] == "observed information, exact"


def test_errors_from_draws_agree(solved, monkeypatch):
    monkeypatch.setattr(information, "MOST_UNITS_TO_ENUMERATE", 0)
    model, covariance, data = solved
    ratios = parameter_errors(model, data) / np.sqrt(covariance.diagonal())
    # The rarest pair of values is drawn about 500 times, which leaves its standard error uncertain by 2.2%.
    np.testing.assert_allclose(ratios, 1, atol=0.08)
    assert ratios.mean() == pytest.approx(1, abs=0.02)


def test_errors_column_by_column_are_close_and_say_so(solved, monkeypatch):
    monkeypatch.setattr(information, "MOST_UNITS_TO_ENUMERATE", 0)
    monkeypatch.setattr(uncertainty, "_MOST_JOINT_PARAMETERS", 0)
    model, covariance, data = solved
    with pytest.warns(bmq.QualityWarning, match="approximate"):
        ratios = parameter_errors(model, data) / np.sqrt(covariance.diagonal())
    np.testing.assert_allclose(ratios[len(model.labels) :], 1, atol=0.15)


def test_errors_in_spins_follow_from_those_in_bits(solved):
    model, covariance, data = solved
    jacobian = np.transpose([model.with_parameters(each).spin_parameters()[0] for each in np.eye(len(covariance))])
    fields = bmq.fields(model, data, spins=True)
    np.testing.assert_allclose(fields.field, model.spin_parameters()[0])
    np.testing.assert_allclose(fields.stderr, np.sqrt((jacobian @ covariance @ jacobian.T).diagonal()), rtol=1e-4)
    numbers = ["weight", "stderr"]
    np.testing.assert_allclose(bmq.couplings(model, data, spins=True)[numbers], bmq.couplings(model, data)[numbers] / 4)


def test_a_two_by_two_table_has_woolfs_error_however_it_is_counted():
    patterns, counts = oracle.all_states(2), np.array([30, 12, 9, 41])
    result = bmq.fit(Machine.fully_connected(["a", "b"]), patterns, row_weights=counts, l2=0, seed=0)
    counted = pd.DataFrame(patterns, columns=["a", "b"]).assign(num_occurrences=counts)
    for data, weights in [(patterns, counts), (np.repeat(patterns, counts, axis=0), None), (counted, None)]:
        (row,) = bmq.couplings(result, data, row_weights=weights).itertuples()
        assert row.weight == pytest.approx(np.log(30 * 41 / (12 * 9)), abs=1e-4)
        assert row.stderr == pytest.approx(np.sqrt((1 / counts).sum()), rel=1e-4)


@pytest.mark.parametrize(("num_rows", "gaps"), [(250, 0), (3000, 0.3)])
def test_intervals_from_default_fits_cover_the_truth(num_rows, gaps):
    misses = []
    for seed in range(12):
        true = oracle.glass(10, seed, scale=0.25)
        data = oracle.with_gaps(oracle.draws(true, num_rows, seed), gaps, seed)
        table = bmq.couplings(bmq.fit(Machine.fully_connected(10), data, seed=seed), data)
        misses += list(np.abs(table.weight - true.weights.toarray()[table.u, table.v]) / table.stderr)
    # 540 intervals have a standard error of 1% in their coverage. Errors that are off by half fail.
    is_right = [0.92 <= np.mean(np.array(misses) <= 1.96 * factor) <= 0.98 for factor in (1 / 1.5, 1, 1.5)]
    assert is_right == [False, True, False]


def test_a_heavy_penalty_is_measured_and_its_bias_is_in_the_errors():
    true = oracle.glass(8, scale=0.25)
    data = oracle.draws(true, 5000)
    model = bmq.fit(Machine.fully_connected(8), data, l2=0.03, seed=0).model
    table = bmq.couplings(model, data, p_values=True)
    misses = np.abs(table.weight - true.weights.toarray()[table.u, table.v])
    unpenalised = bmq.couplings(bmq.fit(model, data, l2=0, seed=0), data)
    assert table.attrs["l2"] == pytest.approx(0.03, rel=1e-3)
    assert np.mean(misses <= 1.96 * table.stderr) > 0.9
    assert np.mean(misses <= 1.96 * unpenalised.stderr) < 0.6
    assert table.p_value[table.weight.abs().idxmax()] < 1e-6


def test_a_constant_column_has_no_errors_and_spoils_no_others():
    data = pd.DataFrame(oracle.draws(oracle.glass(3), 2000), columns=["a", "b", "c"]).assign(never=0)
    with pytest.warns(bmq.QualityWarning, match="never vary"):
        table = bmq.couplings(bmq.fit(Machine.fully_connected(list(data)), data, seed=0), data)
    without = data.drop(columns="never")
    expected = bmq.couplings(bmq.fit(Machine.fully_connected(list(without)), without, seed=0), without)
    assert list(table.stderr.isna()) == list(table.v == "never")
    np.testing.assert_allclose(table.stderr.dropna(), expected.stderr, rtol=0.02)


def test_errors_that_would_mislead_are_left_out_with_the_reason():
    data = oracle.draws(oracle.glass(5), 2000)
    shape, wide = Machine.fully_connected(5), Machine.fully_connected(400)
    cases = {
        "from the optimum": (oracle.glass(5, seed=1), data),
        "targets": (bmq.fit(shape, data, targets=[0], steps=100, seed=0), data),
        "too many links": (wide, np.tile(data, 80)),
    }
    for reason, arguments in cases.items():
        with pytest.warns(bmq.QualityWarning, match=reason):
            assert bmq.couplings(*arguments).stderr.isna().all()
    with pytest.raises(bmq.InputError, match="hidden units"):
        bmq.couplings(Machine.restricted(5, 2), data)


def test_categorical_columns_have_one_row_for_each_pair():
    data = survey(3000, seed=2, gaps=0.1)
    result = bmq.fit(Machine.fully_connected(list(data)), data, seed=0)
    table = bmq.couplings(result, data, p_values=True)
    assert list(zip(table.u, table.v, strict=True)) == list(itertools.combinations(data, 2))
    assert list(table[table.p_value < 1e-3].set_index(["u", "v"]).index) == LINKED
    assert list(table[table.weight > 3 * table.stderr].set_index(["u", "v"]).index) == LINKED
    # With no data, the values' shares are the model's.
    np.testing.assert_allclose(bmq.couplings(result).weight, table.weight, rtol=0.03)
    fields = bmq.fields(result, data)
    assert set(fields[fields.u == "colour"].value) == {"green", "blue", "grey"}
    assert set(bmq.to_networkx(result)) == set(data)


def test_the_penalty_on_categories_is_measured_too():
    data = survey(1000)
    table = bmq.couplings(bmq.fit(Machine.fully_connected(list(data)), data, l2=0.02, seed=0), data)
    assert table.attrs["l2"] == pytest.approx(0.02, rel=1e-3)
    assert table.attrs["caveats"] == []


def strength(table, shares_down, shares_across):
    """Of a table of log potentials, whose first row and column are taken for the references."""
    down, across = np.array(table.shape) - 1
    first, second = np.divmod(np.arange(down * across), across)
    groups = np.array([span for span in [(0, down), (down, down + across)] if span[1] - span[0] > 1], int)
    columns = Columns(Topology(down + across, first, down + second, groups.reshape(-1, 2)))
    weights = (table - table[:1] - table[:, :1] + table[0, 0])[1:, 1:].ravel()
    return abs(Strengths(columns, weights, np.r_[shares_down[1:], shares_across[1:]]).of_pairs()[0])


@given(st.integers(2, 5), st.integers(2, 5), st.integers(0, 1000))
def test_a_strength_is_the_root_mean_square_log_odds_ratio_in_any_order(down, across, seed):
    rng = np.random.default_rng(seed)
    table, p, q = rng.normal(size=(down, across)), rng.dirichlet(np.ones(down)), rng.dirichlet(np.ones(across))
    choices = list(itertools.product(itertools.combinations(range(down), 2), itertools.combinations(range(across), 2)))
    ratios = [table[a, c] - table[a, d] - table[b, c] + table[b, d] for (a, b), (c, d) in choices]
    chances = [p[a] * p[b] * q[c] * q[d] for (a, b), (c, d) in choices]
    rows, columns = rng.permutation(down), rng.permutation(across)
    expected = np.sqrt(np.average(np.square(ratios), weights=chances))
    assert strength(table[np.ix_(rows, columns)], p[rows], q[columns]) == pytest.approx(expected)


def test_a_graph_holds_the_table_and_can_be_written(tmp_path):
    true = Machine({"a": 0.5, "b": -1, "c": 0}, {("a", "b"): 1.5, ("b", "c"): -1, ("a", "c"): 0})
    assert dict(bmq.to_networkx(true).edges.items()) == {
        ("a", "b"): {"weight": 1.5, "strength": 1.5},
        ("b", "c"): {"weight": -1, "strength": 1},
    }
    data = oracle.draws(true, 1000)
    result = bmq.fit(true, data, seed=0)
    nx.write_graphml(bmq.to_networkx(result, data, spins=True), tmp_path / "graph.xml")
    graph = nx.read_graphml(tmp_path / "graph.xml")
    for u, v, weight, stderr in bmq.couplings(result, data, spins=True).itertuples(index=False):
        assert (graph.edges[u, v]["weight"], graph.edges[u, v]["stderr"]) == (weight, stderr)
    assert [field for _, field in graph.nodes(data="field")] == list(result.model.spin_parameters()[0])
    assert dict(bmq.to_networkx(Machine.restricted(["a"], 1)).nodes(data="hidden")) == {"a": False, "h0": True}
