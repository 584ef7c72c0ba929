"""A fixed β, reverse and fast anneals, schedules, and the twin."""

import numpy as np
import oracle
import pytest
from dwave.system import DWaveSampler

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.testing import LoopbackServer

MODEL = oracle.glass(7)
NO_BIASES = Machine.from_ising({}, MODEL.to_ising()[1])
DATA = oracle.draws(MODEL, 2000)
# So shallow that nothing moves, and so deep that everything does.
SHALLOW, DEEP = [(0, 1), (1, 0.97), (2, 1)], [(0, 1), (10, 0.1), (30, 1)]


def purposes(folder):
    return [reads.info["purpose"] for reads in bmq.load_reads(folder, calibration=True)]


@pytest.mark.parametrize("given", [4.0, 8.0])
def test_a_fixed_beta_is_neither_probed_nor_tracked(given, tmp_path):
    qpu = bmq.SimulatedQPU(size=2, mode="thermal", beta=4, drift=0, control_error=0)
    annealer = bmq.Annealer(qpu, beta=given, refine_sweeps=0, folder=tmp_path)
    assert bmq.dry_run(MODEL, annealer).calibration_seconds == 0
    for seed in range(2):
        samples = bmq.sample(MODEL, annealer, num_reads=8000, seed=seed)
    assert samples.info["device_beta"] == samples.info["fixed_beta"] == given
    assert samples.info["beta"] == pytest.approx(4 / given, rel=0.06)
    assert oracle.is_boltzmann(MODEL, samples, beta=4 / given)
    assert not oracle.is_boltzmann(MODEL, samples, beta=5 / given)
    records = bmq.load_reads(tmp_path, calibration=True)
    assert {(reads.info["purpose"], reads.info["scale"], reads.info["fixed_beta"]) for reads in records} == {
        ("reads", 1 / given, given)
    }


@pytest.mark.parametrize("num_starts", [1, 3, 30])
def test_a_reverse_anneal_starts_from_the_given_states_under_gauges_and_tiling(num_starts, tmp_path):
    starts = np.random.default_rng(0).integers(2, size=(num_starts, 7))
    with LoopbackServer(bmq.SimulatedQPU(size=2)) as server, DWaveSampler(**server.config) as qpu:
        annealer = bmq.Annealer(qpu, refine_sweeps=0, folder=tmp_path)
        request = {"initial_states": starts, "anneal_schedule": SHALLOW, "num_reads": 120}
        quote, samples = bmq.dry_run(MODEL, annealer, **request), bmq.sample(MODEL, annealer, **request, seed=0)
        assert server.qpu.billed == pytest.approx(annealer.spent)
    assert 1 < quote.layout.copies < 30
    assert quote.layout.lengths.max() > 1
    assert annealer.spent <= quote.seconds
    np.testing.assert_array_equal(samples.record.initial_state, np.arange(120) % num_starts)
    np.testing.assert_array_equal(samples.record.sample, starts[samples.record.initial_state])

    last = bmq.load_reads(tmp_path)[-1]
    assert last.info["parameters"]["anneal_schedule"] == [list(point) for point in SHALLOW]
    np.testing.assert_array_equal(last.record.sample[: quote.layout.copies], last.info["initial_states"])
    assert last.info["embeddings"] == quote.layout.embeddings(MODEL.labels)


def test_a_deep_reverse_anneal_forgets_and_none_moves_the_temperature():
    annealer, start = bmq.Annealer(bmq.SimulatedQPU(size=2), refine_sweeps=0), dict.fromkeys(range(7), -1)
    forward = bmq.sample(MODEL, annealer, num_reads=3000, seed=0)
    for schedule in (SHALLOW, DEEP):
        samples = bmq.sample(MODEL, annealer, num_reads=3000, initial_states=start, anneal_schedule=schedule, seed=0)
        assert samples.info["device_beta"] == forward.info["device_beta"]
    np.testing.assert_allclose(samples.record.sample.mean(axis=0), forward.record.sample.mean(axis=0), atol=0.1)


def test_a_fast_anneal_is_calibrated_and_sampled_with_no_bias_at_all(server, tmp_path):
    annealer = bmq.Annealer(fast_anneal=True, annealing_time=0.01, refine_sweeps=0, folder=tmp_path)
    samples = bmq.sample(NO_BIASES, annealer, num_reads=8000, seed=0)
    assert oracle.is_boltzmann(NO_BIASES, samples, slack=0.01)
    assert not oracle.is_boltzmann(NO_BIASES, samples, beta=1.25, slack=0.01)
    assert purposes(tmp_path)[0] == "probe"
    assert all(job["params"]["fast_anneal"] for job in server.problems.values())
    assert samples.info["parameters"] == {"fast_anneal": True, "annealing_time": 0.01}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fast_anneal": True}, "cannot apply biases"),
        ({"fast_anneal": True, "annealing_time": 0.001}, "from 0.005"),
        ({"fast_anneal": True, "anneal_schedule": SHALLOW}, "just two points"),
        ({"initial_states": DATA[:2]}, "needs both"),
        ({"initial_states": DATA[:2, :3], "anneal_schedule": SHALLOW}, "not samples of this model"),
        ({"initial_state": {0: 1}}, "give initial_states"),
        ({"reinitialize_state": False}, "is for a reverse anneal"),
        ({"beta": 2}, "fixed_beta"),
        ({"fixed_beta": 0}, "beta"),
    ],
)
def test_a_mistake_costs_nothing(server, options, cause):
    with pytest.raises(bmq.InputError, match=cause):
        bmq.sample(MODEL, "qpu", **options)
    with pytest.raises(bmq.InputError, match="fast anneal"):
        bmq.fit(Machine.fully_connected(7), DATA, "qpu", sampler_options={"fast_anneal": True})
    assert not server.statuses


@pytest.mark.parametrize("refine_sweeps", [0, 16])
@pytest.mark.filterwarnings("ignore::bm_quantum.QualityWarning")
def test_the_twin_does_the_same_work_on_a_tight_budget_and_submits_nothing(server, refine_sweeps):
    annealer, shape = bmq.Annealer(budget=0.4, refine_sweeps=refine_sweeps), Machine.restricted(7, 3)
    control = bmq.fit(shape, DATA, annealer.twin(), steps=400, submissions=50, l2=0.001, seed=0)
    assert not server.statuses
    assert annealer.spent == 0
    real = bmq.fit(shape, DATA, annealer, steps=400, submissions=50, l2=0.001, seed=0)
    assert control.recipe == real.recipe
    assert 4 < real.recipe.submissions < 50
    assert control.info["sampler"] == "random starts"
    for name in ("steps", "submissions", "qpu_seconds"):
        assert control.info[name] == pytest.approx(real.info[name])
    assert abs(control.history[-1]["local_beta"]) < 0.2
    if not refine_sweeps:
        assert real.info["log_likelihood"] > control.info["log_likelihood"] + 0.03


def test_the_twins_reads_are_fair_coins_with_whole_chains():
    twin = bmq.Annealer(bmq.SimulatedQPU(size=2), refine_sweeps=0).twin()
    samples = bmq.sample(MODEL, twin, num_reads=5000, seed=0)
    assert samples.info["chain_break_fraction"] == 0
    assert oracle.is_boltzmann(MODEL, samples, beta=0)
    assert not oracle.is_boltzmann(MODEL, samples, beta=0.25)
