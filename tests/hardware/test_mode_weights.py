"""What an annealer's default reads add to its raw ones, and what the annealer adds to coin flips."""

import itertools

import dimod
import networkx as nx
import numpy as np
import oracle
import pytest
from scipy.special import gammaln, softmax

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.hardware import refinement
from bm_quantum.samplers.survey import survey

pytestmark = pytest.mark.filterwarnings("error::bm_quantum.errors.QualityWarning")


def ferromagnet(size, coupling, field):
    """The model, the share of its mode in which most spins are up, and each unit's mean."""
    up = np.arange(size + 1)
    total = 2 * up - size
    chances = softmax(-gammaln(up + 1) - gammaln(size - up + 1) - field * total - coupling * total**2 / 2)
    return oracle.two_modes(size, field, coupling), chances[total > 0].sum(), chances @ up / size


def share_up(samples):
    return (samples.record.sample.mean(axis=1) > 0.5).mean()


@pytest.mark.parametrize("flaws", [{"seed": 0}, {"seed": 1}, {"control_error": 0.05}], ids=str)
def test_a_ferromagnets_modes_get_their_weights(flaws):
    model, share, _ = ferromagnet(51, -3 / 51, -0.017)
    samples = bmq.sample(model, bmq.Annealer(bmq.SimulatedQPU(size=4, **flaws)), seed=0)
    assert share == pytest.approx(0.849, abs=0.001)
    assert samples.info["effective_reads"] > 500
    assert share_up(samples) == pytest.approx(share, abs=4 * np.sqrt(share * (1 - share) / 500))
    assert samples.info["unchecked"] is None


def test_a_device_that_freezes_out_is_bridged_unless_that_is_declined():
    model, _, mean = ferromagnet(24, -2.5 / 24, 0.02)
    annealer = bmq.Annealer(bmq.SimulatedQPU(size=3, mode="path-integral"))
    assert oracle.has_means(bmq.sample(model, annealer, num_reads=500, seed=0), np.full(24, mean))
    refined = bmq.sample(model, annealer, num_reads=500, seed=0, bridge=False)
    assert abs(refined.record.sample.mean() - mean) > 0.1
    assert "effective_reads" not in refined.info


class Scripted(dimod.StructureComposite):
    """A complete graph of qubits at β = 4, whose reads come from a child."""

    def __init__(self, child, size):
        super().__init__(child, range(size), list(nx.complete_graph(size).edges))
        self.seeds = itertools.count()

    def sample(self, bqm, num_reads, **_):
        return self.child.sample(bqm, num_reads=num_reads, beta=4.0, seed=next(self.seeds))


class CoinFlips(dimod.RandomSampler):
    def sample(self, bqm, num_reads, seed, beta):
        return super().sample(bqm, num_reads=num_reads, seed=seed)


def test_the_contribution_tells_a_true_sampler_from_coin_flips():
    model = oracle.two_modes(20, 0.04, -0.2)
    good, useless = (
        bmq.Annealer(Scripted(child, 20)).sample(model.to_bqm(), seed=0).info
        for child in (bmq.GibbsSampler(), CoinFlips())
    )
    assert good["sweeps_from_reads"] <= 1 < 4 <= good["sweeps_from_coin_flips"]
    assert useless["sweeps_from_reads"] >= 4
    assert not useless["fit"]["passed"]


def test_no_refinement_means_no_local_work():
    annealer = bmq.Annealer(Scripted(CoinFlips(), 20), refine_sweeps=0)
    samples = annealer.sample(oracle.two_modes(20, 0.001, -0.01).to_bqm("SPIN"), num_reads=4000, seed=0)
    # One sweep would take the variance of the spins' sum from 20 to about 24.
    assert samples.record.sample.sum(axis=1).var() == pytest.approx(20, abs=4 * 20 * np.sqrt(2 / 4000))
    assert "sweeps_from_reads" not in samples.info


def test_a_glass_that_no_bridge_reaches_keeps_its_reads_and_says_so():
    qpu, rng = bmq.SimulatedQPU(size=4), np.random.default_rng(0)
    model = Machine.from_ising({}, {link: rng.choice([-1, 1]) for link in qpu.edgelist})
    refined = bmq.sample(model, bmq.Annealer(qpu), num_reads=200, seed=0, bridge=False)
    with pytest.warns(bmq.QualityWarning, match="No bridge reached .* Not checked: the weights of modes"):
        samples = bmq.sample(model, bmq.Annealer(bmq.SimulatedQPU(size=4)), num_reads=200, seed=0, effort=0.002)
    assert (samples.record.sample == refined.record.sample).all()
    assert samples.info["start"] == "reads"
    assert samples.info["moment_error"] > 0.05


def test_a_models_own_hints_reach_the_bridge(monkeypatch):
    model, _, mean = ferromagnet(40, -0.2, -0.01)
    annealer = bmq.Annealer(Scripted(bmq.GibbsSampler(), 40))
    seen = []
    monkeypatch.setattr(refinement, "survey", lambda *arguments: seen.append(arguments[1]) or survey(*arguments))
    marked = np.arange(40, dtype=np.uint64)[None]
    assert oracle.has_means(bmq.sample(model.with_hints(marked), annealer, seed=0), np.full(40, mean))
    assert (seen[0][-1] == marked).all()
    spent = annealer.spent
    with pytest.raises(bmq.InputError, match="hints"):
        annealer.sample(model.to_bqm(), hints=np.zeros((2, 3)))
    assert annealer.spent == spent
