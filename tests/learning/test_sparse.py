"""`l1="auto"`, and the pseudo-likelihood behind it."""

import networkx as nx
import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp
from surveys import LINKED, survey

import bm_quantum as bmq
from bm_quantum.inference.columns import Columns
from bm_quantum.kernels.groups import groups_of
from bm_quantum.kernels.network import Topology
from bm_quantum.learning.rows import informative_rows
from bm_quantum.learning.sparse.coordinates import Coordinates, Links
from bm_quantum.learning.sparse.pruning import with_chosen_links
from bm_quantum.learning.sparse.pseudo_likelihood import PseudoLikelihood

Machine = bmq.BoltzmannMachine


def ring(size, coupling=-0.5):
    return Machine.from_ising([0.1] * size, dict.fromkeys(nx.cycle_graph(size).edges, coupling))


def chosen_links(rows, weights=None):
    coded = np.nan_to_num(rows, nan=-1).astype(np.int8)
    return set(with_chosen_links(Machine.fully_connected(rows.shape[1]), informative_rows(coded, weights)).links)


@given(st.lists(st.integers(1, 3), min_size=2, max_size=4), st.integers(0, 1000))
def test_the_loss_is_that_of_the_machines_conditionals_and_the_gradient_its_slope(widths, seed):
    rng, size = np.random.default_rng(seed), sum(widths)
    second, first = np.tril_indices(size, -1)
    columns = Columns(Topology(size, first, second).with_groups(groups_of(np.array(widths)))[0])
    patterns = [np.eye(width + 1, width, dtype=np.int8) for width in widths]
    rows, counts = np.hstack([rng.choice(each, 8) for each in patterns]), rng.integers(1, 4, 8).astype(float)
    coordinates = Coordinates(columns, np.concatenate([rng.dirichlet([5] * (width + 1))[1:] for width in widths]))
    links = Links(columns, np.arange(len(columns.first)))
    parameters, direction = rng.normal(0, 0.2, (2, size + len(links.owners)))
    likelihood = PseudoLikelihood(coordinates, rows, rows >= 0, counts)

    def expected_loss(values):
        network, loss = coordinates.network(links, values), 0
        for row, count in zip(rows, counts, strict=True):
            fields = network.biases + columns.topology.pulls(network.weights, row)
            loss += count * sum(logsumexp([0, *fields[columns.units(each)]]) for each in range(len(widths)))
            loss -= count * fields @ row
        return loss

    loss, gradient = likelihood.loss_and_gradient(links, parameters)
    rise = expected_loss(parameters + 1e-5 * direction) - expected_loss(parameters - 1e-5 * direction)
    assert loss == pytest.approx(expected_loss(parameters), rel=1e-4)
    assert gradient @ direction == pytest.approx(rise / 2e-5, abs=1e-3)


def test_the_true_links_are_found_and_the_rest_are_exactly_zero():
    true = ring(12)
    model = bmq.fit(Machine.fully_connected(12), oracle.draws(true, 4000), l1="auto", seed=0).model
    assert set(model.links) == set(true.links)
    # Each weight has a standard error of about 0.09, and is not shrunk.
    np.testing.assert_allclose(model.weights.toarray(), true.weights.toarray(), atol=0.35)
    assert np.count_nonzero(model.weights.toarray()) == 2 * 12


def test_gaps_do_not_link_the_neighbours_of_what_is_missing():
    true = ring(8, coupling=-0.7)
    rows = oracle.draws(true, 10_000)
    with_gaps = oracle.with_gaps(rows, 0.3)
    assert chosen_links(with_gaps) == set(true.links)
    assert chosen_links(np.nan_to_num(with_gaps)) > set(true.links)


def test_counts_choose_as_copies_do():
    rows = oracle.draws(oracle.glass(6, scale=0.15), 1000)
    chosen = chosen_links(rows)
    assert 0 < len(chosen) < 15
    assert chosen_links(*np.unique(rows, axis=0, return_counts=True)) == chosen


def test_independent_constant_and_empty_columns_get_no_links():
    rows = np.random.default_rng(0).integers(2, size=(500, 10)).astype(float)
    rows[:, 0], rows[:, 1] = 0, np.nan
    assert chosen_links(rows) == set()
    result = bmq.fit(Machine.fully_connected(8), rows[:, 2:], l1="auto", seed=0)
    assert (result.model.links, result.info["warnings"]) == ([], [])
    assert bmq.couplings(result, rows[:, 2:]).empty


def test_copies_of_a_column_are_linked():
    rows = np.random.default_rng(0).integers(2, size=(200, 5))
    assert chosen_links(rows[:, [0, 1, 2, 3, 4, 0]]) == {(0, 5)}


def test_a_pair_of_categorical_columns_is_kept_or_dropped_whole():
    data = survey(3000, seed=2, gaps=0.1)
    model = bmq.fit(Machine.fully_connected(list(data)), data, l1="auto", seed=0).model
    assert bmq.couplings(model, by_value=True).groupby(["u", "v"]).size().to_dict() == dict(
        zip(LINKED, [6, 2], strict=True)
    )


def test_only_the_links_of_the_graph_are_candidates():
    rows = oracle.draws(ring(6), 2000)
    model = bmq.fit(Machine.from_graph(nx.path_graph(6)), rows, l1="auto", seed=0).model
    assert model.links == list(nx.path_graph(6).edges)


def test_an_interrupted_run_resumes_to_the_same_model(tmp_path):
    rows = oracle.with_gaps(oracle.draws(ring(6), 1000), 0.1)
    arguments, options = (Machine.fully_connected(6), rows), {"l1": "auto", "seed": 0, "steps": 200}

    def interrupt(_, record):
        if record["step"] >= 100:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bmq.fit(*arguments, folder=tmp_path, callback=interrupt, **options)
    with pytest.raises(bmq.InputError, match="l1"):
        bmq.fit(*arguments, folder=tmp_path, resume=True, **options | {"l1": 0})
    resumed = bmq.fit(*arguments, folder=tmp_path, resume=True, **options)
    np.testing.assert_array_equal(resumed.model.parameters, bmq.fit(*arguments, **options).model.parameters)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Machine.restricted(3, 2), {"l1": "auto"}, "no hidden units"),
        (Machine.fully_connected(3), {"l1": "auto", "carry": True}, "One piece"),
        (Machine.fully_connected(3), {"l1": "best"}, 'a number or "auto"'),
    ],
)
def test_what_cannot_choose_is_refused(model, options, message):
    with pytest.raises(bmq.InputError, match=message):
        bmq.fit(model, oracle.all_states(3), **options)
