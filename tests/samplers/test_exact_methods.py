import networkx as nx
import numpy as np
import oracle
import pytest
from dwave.samplers import TreeDecompositionSampler
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import block_diag

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.research.families import spin_glass
from bm_quantum.samplers.elimination import Elimination
from bm_quantum.samplers.exact import exact_method


def moments_of(model):
    states, (first, second) = oracle.all_states(len(model.labels)), np.reshape(model.links, (-1, 2)).astype(int).T
    return oracle.chances(model) @ np.c_[states, states[:, first] * states[:, second]]


@given(st.integers(1, 11), st.floats(0, 1), st.sampled_from([0.3, 3.0, 3000.0]), st.integers(0, 1000))
def test_elimination_on_any_graph(size, density, scale, seed):
    model = oracle.randomised(Machine.from_graph(nx.gnp_random_graph(size, density, seed)), seed, scale)
    method = Elimination(model.network, 1e9, keeps_tables=True)
    log_z, moments = method.log_partition_and_moments()
    assert method.log_partition() == log_z == pytest.approx(oracle.log_z(model), rel=1e-9, abs=1e-9)
    np.testing.assert_allclose(moments, moments_of(model), atol=1e-9)


def test_eliminations_draws():
    model = oracle.randomised(Machine.from_graph(nx.random_regular_graph(3, 8, seed=0)))
    states = Elimination(model.network, 1e9, keeps_tables=True).draw(2000, np.random.default_rng(0))
    samples = oracle.sampleset_of(model, states)
    assert oracle.is_boltzmann(model, samples)
    assert not oracle.is_boltzmann(model, samples, beta=1.05)


def test_a_chain_of_50_000_units():
    model = Machine.from_ising({}, dict.fromkeys(nx.path_graph(50_000).edges, 0.7))
    log_z = bmq.log_partition(model)
    assert log_z.exact
    assert log_z.value == pytest.approx(np.log(2) + 49_999 * np.log(2 * np.cosh(0.7)), rel=1e-12)


def test_a_strong_grid_in_any_order_against_ocean():
    bqm = spin_glass(nx.grid_2d_graph(12, 14), strength=4)
    found = TreeDecompositionSampler().sample(bqm, beta=1.0, elimination_order=range(168)).info
    order = np.random.default_rng(0).permutation(168)
    model = Machine.from_bqm(bqm)
    shuffled = Machine(model.biases[order], model.weights.toarray()[np.ix_(order, order)], offset=model.offset)
    log_z, moments = bmq.exact_moments(shuffled)
    assert log_z == pytest.approx(found["log_partition_function"], rel=1e-10)
    np.testing.assert_allclose(moments[:168], [found["variable_marginals"][unit] for unit in order], atol=1e-9)


def test_a_20_by_20_grid_is_exact():
    """Without fields, turning over every other spin changes the sign of each coupling and leaves Z as it was."""
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(20, 20))
    couplings = dict(zip(graph.edges, np.random.default_rng(0).normal(0, 2, 760), strict=True))
    one, other = (
        bmq.log_partition(Machine.from_ising({}, {link: sign * value for link, value in couplings.items()}))
        for sign in (1, -1)
    )
    assert one.exact
    assert one.value == pytest.approx(other.value, rel=1e-12)


def test_each_part_takes_the_method_that_suits_it():
    parts = [Machine.restricted(60, 9), Machine.restricted(50, 10), Machine.from_graph(nx.cycle_graph(70))]
    parts = [oracle.randomised(part) for part in [*parts, Machine.restricted(40, 16), Machine.restricted(300, 12)]]
    sizes = [len(part.labels) for part in parts]
    weights = block_diag([part.weights for part in parts])
    model = Machine(np.concatenate([part.biases for part in parts]), weights)
    log_z, moments = bmq.exact_moments(model)
    own = [bmq.exact_moments(part) for part in parts]
    means = np.concatenate([own_moments[:size] for (_, own_moments), size in zip(own, sizes, strict=True)])
    assert exact_method(model.network).name == "parts"
    assert log_z == pytest.approx(sum(own_log_z for own_log_z, _ in own))
    np.testing.assert_allclose(moments[: sum(sizes)], means, atol=1e-9)
    assert oracle.has_means(bmq.sample(model, "exact", seed=0), means)


def test_links_of_no_weight_cost_nothing():
    assert bmq.log_partition(Machine.fully_connected(200)).value == pytest.approx(200 * np.log(2), rel=1e-12)
