import itertools

import dimod
import networkx as nx
import numpy as np
import oracle
import pytest

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.research.families import spin_glass

NAMES = ["gibbs", "tempering", "neal", "exact"]
MODELS = {
    "glass": oracle.glass(7),
    "two modes": oracle.two_modes(),
    "far modes": oracle.two_modes(12, 0.03, -1.0),
    "ring": Machine.from_ising({}, dict.fromkeys(nx.cycle_graph(4).edges, -0.5)),
    "restricted": oracle.randomised(Machine.restricted(4, 5)),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("sampler", NAMES)
def test_defaults_give_the_models_distribution(sampler, name):
    samples = bmq.sample(MODELS[name], sampler, num_reads=6000, seed=1)
    assert samples.info["sampler"] == sampler
    assert oracle.is_boltzmann(MODELS[name], samples, slack=0.01 * (sampler == "neal"))
    assert not oracle.is_boltzmann(MODELS[name], samples, beta=0.5)


@pytest.mark.parametrize("name", MODELS)
def test_gibbs_chains_give_the_distribution_and_not_a_nearby_one(name):
    model = MODELS[name]
    samples = bmq.sample(model, num_reads=100_000, seed=2, start="annealed")
    assert samples.info["start"] != "exact"
    assert oracle.is_boltzmann(model, samples)
    assert not oracle.is_boltzmann(model, samples, beta=0.93)


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
@pytest.mark.parametrize("beta", [0.0, 0.6, 1.0])
def test_the_bare_kernel_against_enumeration(vartype, beta):
    model = oracle.glass(6, 3, 0.3)
    bqm = model.to_bqm(vartype)
    samples = bmq.GibbsSampler().sample(bqm, num_reads=200_001, num_sweeps=60, beta=beta, seed=0)
    dimod.testing.assert_sampleset_energies(samples.slice(50, sorted_by=None), bqm)
    assert oracle.is_boltzmann(model, samples, beta)
    assert not oracle.is_boltzmann(model, samples, beta + 0.05)


def test_single_reads():
    model = oracle.glass(3, 1, 0.6)
    samples = dimod.concatenate([bmq.sample(model, num_reads=1, num_sweeps=20, seed=seed) for seed in range(3000)])
    assert oracle.is_boltzmann(model, samples)
    assert not oracle.is_boltzmann(model, samples, 0.7)


@pytest.mark.parametrize("size", [1e2, 1e6, 1e11])
def test_huge_terms_that_cancel_leave_the_right_remainder(size):
    model = Machine([size * 2, 0.7 - size, -size], {(0, 1): size})
    samples = bmq.sample(model, num_reads=50_000, num_sweeps=8, seed=0)
    assert oracle.is_boltzmann(model, samples)
    assert not oracle.is_boltzmann(Machine([50, 0, -50], {}), samples)


@pytest.mark.parametrize("field", [0.01, 0.1, 1])
@pytest.mark.parametrize("sampler", NAMES)
def test_one_spin_is_sampled_and_not_optimised(sampler, field):
    spins = 2 * bmq.sample(Machine.from_ising([field], {}), sampler, num_reads=10_000, seed=0).record.sample - 1
    assert spins.mean() == pytest.approx(-np.tanh(field), abs=4 / np.sqrt(10_000))


@pytest.mark.parametrize("sampler", ["gibbs", "neal"])
def test_a_zero_model_leaves_a_start_of_all_ones(sampler):
    model = Machine.fully_connected(4)
    samples = bmq.sample(model, sampler, num_reads=4000, initial_states=np.ones((1, 4)), num_sweeps=2, seed=0)
    assert oracle.is_boltzmann(model, samples)


@pytest.mark.parametrize("sampler", NAMES)
def test_clamping_gives_the_conditional_distribution(sampler):
    model = oracle.glass(6)
    rows = oracle.bits_of(bmq.sample(model, sampler, num_reads=8000, clamp={1: 1, 4: 0}, seed=0), model.labels)
    expected = oracle.conditionals(model, [[np.nan, 1, np.nan, np.nan, 0, np.nan]])[0]
    assert (np.abs(rows.mean(axis=0) - expected) <= 4 * np.sqrt(expected * (1 - expected) / 8000) + 1e-9).all()
    assert (bmq.sample(model, sampler, num_reads=3, clamp=dict.fromkeys(range(6), 1)).record.sample == 1).all()


@pytest.mark.parametrize("sampler", ["gibbs", "tempering"])
def test_a_large_lattice_against_elimination(sampler):
    model = Machine.from_bqm(spin_glass(nx.grid_2d_graph(10, 10), strength=1.5))
    exact = bmq.sample(model, "exact", num_reads=20_000, seed=0)
    colder = bmq.sample(model, "exact", num_reads=20_000, seed=0, beta=1.05)
    options = {"start": "annealed"} if sampler == "gibbs" else {}
    ours = bmq.sample(model, sampler, num_reads=2000, seed=0, **options).record.energy.mean()
    tolerance = 4.5 * exact.record.energy.std() / np.sqrt(2000)
    assert exact.info["method"] == "elimination"
    assert ours == pytest.approx(exact.record.energy.mean(), abs=tolerance)
    assert ours != pytest.approx(colder.record.energy.mean(), abs=tolerance)


def test_reads_are_independent_across_lanes_and_blocks():
    rows = bmq.sample(Machine.fully_connected(2000), num_reads=130, num_sweeps=2, seed=0).record.sample
    correlations = np.corrcoef(rows)[tuple(np.transpose(list(itertools.combinations(range(130), 2))))]
    assert np.abs(correlations).max() < 5.5 / np.sqrt(2000)


def test_neals_own_sampler_object_gives_the_distribution():
    import neal

    model = oracle.glass(7)
    samples = bmq.sample(model, neal.SimulatedAnnealingSampler(), num_reads=4000, seed=0)
    assert samples.info["sampler"] == "neal"
    assert oracle.is_boltzmann(model, samples)
    assert not oracle.is_boltzmann(model, samples, 1.5)
