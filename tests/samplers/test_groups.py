import categories
import dimod
import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

import bm_quantum as bmq
from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.moments import MomentCounter
from bm_quantum.model.constraints import are_impossible

MODEL = categories.machine([4, 2, 3, 5], hidden=1, seed=1)


@settings(max_examples=40)
@given(st.lists(st.integers(2, 5), min_size=1, max_size=4), st.integers(0, 5), st.booleans(), st.integers(0, 99))
def test_exact_sums_cover_only_possible_states(sizes, hidden, restricted, seed):
    model = categories.machine([3, *sizes], hidden, seed, scale=3, restricted=restricted and hidden > 0)
    states = categories.possible_states(model)
    topology, chances = model.graph.topology, softmax(-oracle.energies(model, states))
    log_z, moments = bmq.exact_moments(model)
    assert log_z == pytest.approx(categories.log_z(model))
    expected = chances @ np.hstack([states, states[:, topology.first] * states[:, topology.second]])
    np.testing.assert_allclose(moments, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("sampler", "options"),
    [
        ("gibbs", {}),
        ("gibbs", {"num_sweeps": 30}),
        ("gibbs", {"start": "annealed"}),
        ("exact", {}),
        ("tempering", {"num_sweeps": 40}),
        ("neal", {"num_sweeps": 300}),
        ("neal", {}),
    ],
)
def test_every_local_sampler_draws_the_distribution(sampler, options):
    reads = bmq.sample(MODEL, sampler, num_reads=8000, seed=0, **options)
    assert categories.is_boltzmann(MODEL, reads)
    assert not categories.is_boltzmann(MODEL.with_parameters(1.25 * MODEL.parameters), reads)
    assert not reads.info.get("replaced")


def test_draws_with_summed_groups_and_very_strong_fields():
    model = categories.machine([3, 4, 3, 3], hidden=2, seed=2, restricted=True)
    assert categories.is_boltzmann(model, bmq.sample(model, "exact", num_reads=8000, seed=0))
    # Two values far above the reference still differ by just their own gap.
    strong = categories.machine([3])
    reads = bmq.sample(strong.with_parameters([300, 301]), num_sweeps=2, num_reads=8000, seed=0)
    np.testing.assert_allclose(reads.record.sample.mean(axis=0), softmax([0, 1]), atol=4.5 * 0.5 / np.sqrt(8000))


def test_dense_tiles_give_the_same_fields_and_moments():
    model = categories.machine([8] * 12 + [2, 70, 3, 2] + [5] * 14, seed=3, scale=0.1)
    network, rng = model.network, np.random.default_rng(0)
    assert len(network.field_terms.tiles)
    states = bits.random_states(300, network.num_units, rng)
    gibbs.sweep(network, states, rng, 10)
    rows = bits.unpack(states)
    assert not are_impossible(network.topology, rows).any()
    gaps = gibbs.fields(network, states, np.arange(network.num_units)).T
    np.testing.assert_allclose(gaps, model.energy_gaps(rows), atol=1e-4)
    plain = MomentCounter(network.topology)(network, states)
    smoothed = MomentCounter(network.topology, np.ones(network.num_units, bool))(network, states)
    assert (np.abs(smoothed - plain) < 5.5 * np.sqrt(smoothed / len(rows)) + 2 / len(rows)).all()


@pytest.mark.parametrize("scale", [0.3, 2.0])
def test_log_z_by_bridges_and_by_parts(scale):
    model = categories.machine([6, 3, 8, 2, 5, 7, 4], hidden=2, seed=4, scale=scale)
    found = bmq.log_partition(model, method="annealing", seed=0)
    assert abs(found.value - bmq.log_partition(model).value) < 4.5 * found.stderr < 0.1


def test_a_clamp_takes_a_columns_value_or_its_units():
    table, chances = categories.joint(MODEL)
    for clamp, is_kept in [
        ({"c0": "D", "c1": "a"}, (table.c0 == "d") & (table.c1 == "a")),
        ({"c0=a": 0}, table.c0 != "a"),
    ]:
        reads = bmq.to_table(MODEL, bmq.sample(MODEL, num_reads=8000, clamp=clamp, seed=0))
        for name in table:
            expected = table.assign(p=chances * is_kept / (chances * is_kept).sum()).groupby(name).p.sum()
            found = reads[name].value_counts(normalize=True).reindex(expected.index, fill_value=0)
            assert (np.abs(found - expected) <= 4.5 * np.sqrt(expected / 8000)).all()
    with pytest.raises(bmq.InputError, match="none of the values of 'c0', which are a, b, c, d"):
        bmq.sample(MODEL, clamp={"c0": "z"})
    with pytest.raises(bmq.InputError, match="two values"):
        bmq.sample(MODEL, clamp={"c0=a": 1, "c0=c": 1})


def test_other_programs_get_penalties_that_leave_the_distribution():
    model = categories.machine([4, 2, 3], seed=5, scale=4)
    states = categories.possible_states(model)
    for bqm in (model.to_bqm(), dimod.BQM.from_ising(*model.to_ising()), dimod.BQM.from_qubo(*model.to_qubo())):
        plain = bmq.BoltzmannMachine.from_bqm(bqm)
        assert oracle.log_z(plain) == pytest.approx(categories.log_z(model), abs=1e-9)
        np.testing.assert_allclose(plain.energy(states), model.energy(states), atol=1e-9)
    assert model.energy(np.ones(len(model.labels))) == np.inf
    assert not are_impossible(model.graph.topology, bmq.settle(model, np.ones((1, len(model.labels))))).any()


def test_a_bqm_that_was_changed_is_sampled_as_it_stands():
    bqm = MODEL.to_bqm()
    bqm.set_quadratic("c0=a", "c0=c", -9.0)
    assert are_impossible(MODEL.graph.topology, bmq.GibbsSampler().sample(bqm, seed=0).record.sample).any()


def test_a_foreign_samplers_impossible_reads_are_mended_and_counted():
    reads = bmq.sample(MODEL, dimod.RandomSampler(), num_reads=200, seed=0)
    assert reads.info["mended_reads"] > 100
    assert np.isfinite(MODEL.energy(reads.record.sample)).all()


def test_an_audit_passes_true_draws_and_no_others():
    reads = bmq.sample(MODEL, num_reads=6000, seed=0)
    for own in (reads, dimod.keep_variables(reads, MODEL.visible)):
        found = bmq.audit(MODEL, own)
        assert found.passed
        assert abs(found.beta - 1) < 4 * found.beta_stderr < 0.2
        assert not bmq.audit(MODEL, own, beta=1.3).passed
    with pytest.raises(bmq.SamplerError, match="two values at once"):
        bmq.audit(MODEL, dimod.RandomSampler().sample(MODEL.to_bqm(), seed=0))


@pytest.mark.parametrize("refine_sweeps", [0, 16])
def test_an_annealers_impossible_reads_are_discarded(refine_sweeps):
    model = categories.machine([4, 2, 3], seed=6)
    annealer = bmq.Annealer(bmq.SimulatedQPU(size=3, seed=0), refine_sweeps=refine_sweeps)
    reads = bmq.sample(model, annealer, num_reads=4000, seed=0)
    assert 0 < reads.info["impossible_read_fraction"] < 0.5
    assert reads.info["mended_reads"] == 0
    assert categories.is_boltzmann(model, reads, slack=0.03 * (refine_sweeps == 0))
