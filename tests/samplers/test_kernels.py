"""The kernels against plain NumPy, on dense shapes that are cut into tiles and on ones that are not."""

import networkx as nx
import numpy as np
import oracle
import pytest
from scipy.special import expit

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.adam import Pace, centred_adam_step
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


@pytest.mark.parametrize("density", [0.0, 0.05, 0.5, 0.95, 1.0])
@pytest.mark.parametrize("shape", [Machine.restricted(150, 21), Machine.fully_connected(100)], ids=repr)
def test_tiles_with_few_units_on_or_most(shape, density):
    model, rng = oracle.randomised(shape, scale=0.3), np.random.default_rng(0)
    rows, topology = (rng.random((128, len(model.labels))) < density).astype(int), model.graph.topology
    assert len(model.network.field_terms.tiles)
    gaps, everything = model.energy_gaps(rows), np.ones(len(model.labels), bool)
    found = gibbs.fields(model.network, bits.pack(rows), np.flatnonzero(everything))
    np.testing.assert_allclose(found.T, gaps, atol=1e-4)
    products = np.c_[expit(gaps), expit(gaps)[:, topology.second] * rows[:, topology.first]]
    moments = MomentCounter(topology, everything)(model.network, bits.pack(rows))
    np.testing.assert_allclose(moments, products.mean(axis=0), atol=1e-5)


def test_a_wide_layer_keeps_its_tiles_and_its_precision_when_weights_have_grown():
    rng, shape = np.random.default_rng(0), Machine.restricted(1500, 40)
    weights = rng.normal(8, 1, (40, 1500))
    model = shape.with_parameters(np.r_[np.zeros(1500), -weights.sum(axis=1) / 2, weights.ravel()])
    rows = rng.integers(2, size=(64, 1540))
    assert len(model.network.field_terms.tiles)
    found = gibbs.fields(model.network, bits.pack(rows), np.arange(1540))
    np.testing.assert_allclose(found.T, model.energy_gaps(rows), atol=3e-3)


@pytest.mark.parametrize("log_odds", [0.0, -3.0, 1.5])
def test_every_lane_has_the_right_chance_and_no_two_are_related(log_odds):
    size, chance = 200_000, expit(log_odds)
    network = Machine.from_graph(nx.empty_graph(1000)).with_parameters(np.full(1000, log_odds)).network
    gibbs.sweep(network, states := np.zeros((size // 1000, 1000), np.uint64), np.random.default_rng(0))
    by_lane = bits.unpack(states.reshape(1, -1)).astype(np.float32)
    errors = (by_lane.mean(axis=1) - chance) / np.sqrt(chance * (1 - chance) / size)
    assert np.abs(errors).max() < 4 < np.abs(errors + 0.01 / np.sqrt(chance * (1 - chance) / size)).max()
    assert np.abs(np.corrcoef(by_lane) - np.eye(64)).max() < 5 / np.sqrt(size)


def test_an_optimisers_step_in_many_parts():
    model, rng = oracle.randomised(Machine.restricted(300, 170)), np.random.default_rng(0)
    topology, size, count = model.graph.topology, 470, len(model.parameters)
    gradient, centres, pseudo_counts = rng.normal(size=count), rng.random(size), rng.normal(0, 0.1, size)
    ends = topology.first, topology.second
    centred = gradient + np.r_[pseudo_counts, -0.1 * model.network.weights]
    centred[size:] -= centres[ends[0]] * gradient[ends[1]] + centres[ends[1]] * gradient[ends[0]]
    steps = 0.5 * 0.1 * centred / np.sqrt(0.75 + 0.25 * centred**2)
    steps[:size] -= model.with_parameters(steps).weights @ centres
    averages = np.zeros(count, np.float32), np.ones(count, np.float32)
    found = centred_adam_step(model.network, centres, pseudo_counts, gradient, *averages, Pace(0.5, 0.25, 0, 0.1, 99))
    np.testing.assert_allclose(found, model.parameters + steps, atol=1e-4)
