"""The kernels against plain NumPy, on dense shapes that are cut into tiles and on ones that are not."""

import networkx as nx
import numpy as np
import oracle
import pytest
from scipy.special import expit

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.free_energy import FreeEnergy, leading_units, rough_energies, unlinked_units
from bm_quantum.kernels.moments import MomentCounter

SHAPES = [
    Machine.restricted(131, 67),
    Machine.restricted(200, 40),
    Machine.restricted(50, 5),
    Machine.fully_connected(150),
    Machine.fully_connected(90, 70),
    Machine.deep(70, 65, 50),
    Machine.restricted(64, 64).with_bias_unit(),
    Machine.from_graph(nx.gnp_random_graph(120, 0.7, 0), range(60)),
]


@pytest.mark.parametrize("scale", [0.1, 1e4])
@pytest.mark.parametrize("shape", SHAPES, ids=repr)
def test_fields_and_moments(shape, scale):
    model, rng = oracle.randomised(shape, scale=scale), np.random.default_rng(0)
    rows, topology = rng.integers(2, size=(192, len(model.labels))), model.graph.topology
    states, gaps, units = bits.pack(rows), model.energy_gaps(rows), rng.permutation(len(model.labels))
    np.testing.assert_allclose(gibbs.fields(model.network, states, units).T, gaps[:, units], 1e-6, 1e-4 * scale)
    np.testing.assert_allclose(rough_energies(model.network, states), oracle.energies(model, rows), 1e-5, 1e-3 * scale)
    for smoothed in (model.graph.is_hidden, ~model.graph.is_hidden, np.arange(len(units)) < 0):
        values = np.where(smoothed, expit(gaps), rows)
        for owners in (topology.first, topology.second):
            products = np.c_[values, values[:, owners] * rows[:, topology.first + topology.second - owners]]
            for weights in (None, rng.random(192)):
                found = MomentCounter(topology, smoothed, owners=owners)(model.network, states, weights)
                np.testing.assert_allclose(found, np.average(products, 0, weights), atol=1e-4)


@pytest.mark.parametrize("scale", [0.1, 1e4])
@pytest.mark.parametrize("shape", SHAPES, ids=repr)
def test_free_energies(shape, scale):
    model, topology = oracle.randomised(shape, scale=scale), shape.graph.topology
    rows = np.random.default_rng(0).integers(2, size=(128, len(model.labels)))
    everything = np.ones(len(model.labels), bool)
    masks = [leading_units(topology), *(unlinked_units(topology, mask) for mask in (shape.graph.is_hidden, everything))]
    for summed in masks:
        assert not (summed[topology.first] & summed[topology.second]).any()
        softplus = np.logaddexp(0, model.energy_gaps(rows)[:, summed])
        expected = oracle.energies(model, rows * ~summed) - softplus.sum(axis=1)
        found = FreeEnergy(topology, summed)(model.network, bits.pack(rows))
        np.testing.assert_allclose(found, expected, 1e-5, 1e-3 * scale)


@pytest.mark.parametrize("shape", SHAPES, ids=repr)
def test_a_cold_sweep_is_the_threshold_rule_in_order(shape):
    model, rng = oracle.randomised(shape), np.random.default_rng(0)
    rows, weights = rng.integers(2, size=(64, len(model.labels))), model.weights.toarray()
    gibbs.sweep(model.network, states := bits.pack(rows), rng, 2, beta=1e9)
    for unit in [*range(len(weights))] * 2:
        rows[:, unit] = rows @ weights[unit] + model.biases[unit] > 0
    np.testing.assert_array_equal(bits.unpack(states), rows)


def test_a_large_complete_graph_against_its_closed_form():
    from scipy.special import gammaln, softmax

    on = np.arange(201)
    shares = softmax(0.01 * on * (on - 1) / 2 - 0.8 * on - gammaln(on + 1) - gammaln(201 - on))
    model = Machine(np.full(200, -0.8), 0.01 * (1 - np.eye(200)))
    totals = bmq.sample(model, num_reads=10_000, num_sweeps=60, seed=0).record.sample.sum(axis=1)
    stderr = np.sqrt((shares @ on**2 - (shares @ on) ** 2) / 10_000)
    assert abs(totals.mean() - shares @ on) < 4 * stderr < abs(totals.mean() - 1.01 * shares @ on)
