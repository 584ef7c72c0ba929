import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bm_quantum import BoltzmannMachine as Machine
from bm_quantum import exact_moments
from bm_quantum.data.coding import code_for
from bm_quantum.learning.phases.clamped import ClampedPhase
from bm_quantum.learning.rows import informative_rows


def gradients(model, data, count, weights=None, batch_size=2048):
    rng, network = np.random.default_rng(0), model.network
    phase = ClampedPhase(model.graph, informative_rows(code_for(model, data).rows, weights), batch_size, rng)
    chains, free = phase.init(network, rng), exact_moments(model)[1]
    return np.array([phase.step(chains, network, rng)[0] - free for _ in range(count)])


@pytest.mark.parametrize("gaps", [0, 0.3])
@pytest.mark.parametrize(
    "shape", [Machine.fully_connected(3), Machine.restricted(3, 3), Machine.fully_connected(3, 3)], ids=repr
)
def test_the_gradient_matches_finite_differences(shape, gaps):
    model, data = oracle.randomised(shape), oracle.with_gaps(oracle.all_states(3)[[1, 2, 2, 5, 7]], gaps, 1)
    found, expected = gradients(model, data, 100), oracle.likelihood_gradient(model, data)
    tolerance = 5 * found.std(axis=0) / np.sqrt(len(found)) + 1e-5
    assert (np.abs(found.mean(axis=0) - expected) < tolerance).all()
    assert not (np.abs(found.mean(axis=0) - 1.1 * expected) < tolerance).all()


def test_neither_edge_direction_nor_unit_order_matters():
    model, data = oracle.randomised(Machine.restricted(["a", "b", "c"], ["x", "y"])), oracle.all_states(3)[[1, 6, 7]]
    weights = {pair[:: (-1) ** k]: w for k, (pair, w) in enumerate(zip(model.links, model.parameters[5:], strict=True))}
    biases = dict(zip(model.labels, model.biases, strict=True))
    other = Machine(biases, weights, labels=["y", "a", "x", "b", "c"], hidden=model.hidden)

    def by_label(machine):
        names = [*machine.labels, *map(frozenset, machine.links)]
        return dict(zip(names, gradients(machine, data, 1)[0], strict=True))

    assert by_label(other) == pytest.approx(by_label(model), abs=1e-6)


@settings(max_examples=15)
@given(num_rows=st.integers(65, 700), heavy_share=st.floats(0, 0.9), batch_size=st.sampled_from([64, 256]))
def test_each_row_gets_its_share_of_the_gradient(num_rows, heavy_share, batch_size):
    rng, model = np.random.default_rng(num_rows), Machine.restricted(14, 1)
    data, weights = rng.integers(2, size=(num_rows, 14)), rng.lognormal(size=num_rows)
    data[:, 0] = np.arange(num_rows) == 0
    weights[0] += weights.sum() * heavy_share / (1 - heavy_share)
    means = gradients(model, data, 400, weights, batch_size)[:, :14] + 0.5
    tolerance = 5 * means.std(axis=0) / np.sqrt(len(means)) + 1e-5
    assert (np.abs(means.mean(axis=0) - np.average(data, 0, weights)) < tolerance).all()
    assert not (np.abs(means.mean(axis=0) - data.mean(axis=0)) < tolerance).all()
