import unittest

import dimod
import numpy as np
import oracle
import pytest
from dwave.preprocessing import FixVariablesComposite, SpinReversalTransformComposite
from dwave.samplers import SimulatedAnnealingSampler

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine


def small_annealer():
    return bmq.Annealer(bmq.SimulatedQPU(size=2), budget=100)


@dimod.testing.load_sampler_bqm_tests(bmq.GibbsSampler)
class TestGibbs(unittest.TestCase):
    pass


@dimod.testing.load_sampler_bqm_tests(bmq.TemperingSampler)
class TestTempering(unittest.TestCase):
    pass


@dimod.testing.load_sampler_bqm_tests(small_annealer)
class TestAnnealer(unittest.TestCase):
    pass


@pytest.mark.parametrize("build", [bmq.GibbsSampler, bmq.TemperingSampler, small_annealer])
def test_under_oceans_composites(build):
    model, sampler = oracle.glass(4), build()
    dimod.testing.assert_sampler_api(sampler)
    gauged = SpinReversalTransformComposite(sampler, seed=0)
    samples = gauged.sample(model.to_bqm("SPIN"), num_reads=2000, num_spin_reversal_transforms=2, seed=0)
    assert oracle.is_boltzmann(model, samples, slack=0.02)
    fixed = FixVariablesComposite(sampler).sample(model.to_bqm(), fixed_variables={0: 1}, num_reads=5, seed=0)
    assert oracle.bits_of(fixed, [0]).all()


class Canned(dimod.Sampler):
    properties, parameters = property(lambda _: {}), property(lambda _: {"num_reads": []})

    def __init__(self, answer):
        self.answer = answer

    def sample(self, bqm, **_):
        return self.answer


@pytest.mark.parametrize("sampler", [bmq.GibbsSampler, bmq.NealSampler])
@pytest.mark.parametrize("num_reads", [1, 70])
def test_no_sweeps_give_back_the_initial_states(sampler, num_reads):
    bqm = oracle.glass(5).to_bqm("SPIN")
    starts = np.random.default_rng(0).choice([-1, 1], (num_reads, 5))
    reads = sampler().sample(bqm, num_sweeps=0, initial_states=(starts, list(bqm.variables)))
    np.testing.assert_array_equal(reads.record.sample, starts)


@pytest.mark.parametrize("name", ["gibbs", "neal", "tempering"])
def test_no_sweeps_from_no_states_are_coin_flips(name):
    reads = bmq.sample(Machine([9, -9], {}), name, num_reads=2500, num_sweeps=0, seed=0)
    np.testing.assert_allclose(reads.record.sample.mean(axis=0), 0.5, atol=0.05)


def test_counts_are_honoured():
    answer = dimod.SampleSet.from_samples([{0: 1}, {0: -1}], "SPIN", [0, 0], num_occurrences=[9, 1])
    assert oracle.bits_of(bmq.sample(Machine([0], {}), Canned(answer), num_reads=10), [0]).mean() == 0.9


def test_columns_are_matched_by_label():
    model = Machine({"x2": -3, "x10": 0, "x1": 3}, {})
    sorting = dimod.TrackingComposite(dimod.TruncateComposite(bmq.GibbsSampler(), 10**6, aggregate=True))
    assert oracle.is_boltzmann(model, bmq.sample(model, sorting, num_reads=4000, seed=0))


@pytest.mark.parametrize("wrap", [lambda sampler: sampler, dimod.TrackingComposite])
def test_oceans_own_annealer_is_made_to_sample(wrap):
    model = oracle.glass(4)
    assert oracle.is_boltzmann(model, bmq.sample(model, wrap(SimulatedAnnealingSampler()), num_reads=3000, seed=0))


def test_both_routes_give_the_same_draws():
    model = oracle.glass(30)
    through_dimod = bmq.GibbsSampler().sample(model.to_bqm(), num_reads=70, num_sweeps=9, seed=4)
    direct = bmq.sample(model, num_reads=70, num_sweeps=9, seed=4)
    np.testing.assert_array_equal(oracle.bits_of(through_dimod, model.labels), oracle.bits_of(direct, model.labels))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sampler": "gibs"}, "Did you mean 'gibbs'"),
        ({"sampler": dimod.ExactSolver()}, "ExactSolver"),
        ({"sampler": bmq.GibbsSampler}, "object"),
        ({"sampler": Canned(dimod.SampleSet.from_samples([{0: 1, 1: 0}], "BINARY", 0))}, "returned 1 reads"),
        ({"sampler": Canned(dimod.SampleSet.from_samples([{0: 1, "z": 0}], "BINARY", 0))}, "no variable 1"),
        ({"num_reads": 0}, "num_reads"),
        ({"num_reads": 10**12}, "limit"),
        ({"num_sweeps": -1}, "num_sweeps"),
        ({"sweeps": 3}, "no option 'sweeps'"),
        ({"clamp": {"z": 1}}, "not a unit"),
        ({"clamp": {0: 2}}, "0 or 1"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_requests_are_clear_errors(options, cause):
    with pytest.raises(bmq.Error, match=cause):
        bmq.sample(Machine.fully_connected(2), **options)


def test_exact_refuses_what_it_cannot_do():
    with pytest.raises(bmq.LimitError, match="too large for exact"):
        bmq.sample(oracle.glass(60), "exact")


def test_a_sampler_may_annotate_with_types_that_it_never_imports():
    class Annotated(dimod.RandomSampler):
        def sample(self, bqm: NotImported, num_reads=1):  # noqa: F821
            return super().sample(bqm, num_reads=num_reads)

    sampler = Annotated()
    sampler.parameters = {}
    assert len(bmq.sample(oracle.glass(3), sampler, num_reads=7)) == 7
