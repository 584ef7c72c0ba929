import numpy as np
import oracle
import pytest
from bm_quantum.learning.negative import ExactMoments
from bm_quantum.learning.positive import PositivePhase, Rows
from bm_quantum.learning.state import State

from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.data.coding import code_for


def gradients(model, data, count):
    rng, network = np.random.default_rng(0), model.network
    state = State.at(model.parameters, model.biases, 0.0, rng)
    positive = PositivePhase("all", model.graph, Rows(code_for(model, data).rows, None), 2048, rng)
    free = ExactMoments(network).moments(network, state)
    return np.array([positive.moments(network, state) - free for _ in range(count)])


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
