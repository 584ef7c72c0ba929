import dimod
import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.hardware import thermometer
from bm_quantum.hardware.programming import unembed
from bm_quantum.research.families import bars_and_stripes


def raw(device="zephyr", *, budget=30, chain_strength=None, **flaws):
    qpu = bmq.SimulatedQPU(device, **{"size": 4, "mode": "thermal"} | flaws)
    return bmq.Annealer(qpu, refine_sweeps=0, budget=budget, chain_strength=chain_strength)


@pytest.mark.parametrize("beta", [3, 12])
@pytest.mark.parametrize("device", ["zephyr", "pegasus"])
def test_raw_reads_are_boltzmann_at_any_temperature(device, beta):
    model, annealer = oracle.glass(9), raw(device, beta=beta)
    samples = bmq.sample(model, annealer, num_reads=60_000, seed=0)
    assert oracle.is_boltzmann(model, samples, slack=0.015)
    assert not oracle.is_boltzmann(model, samples, 1.2, slack=0.015)
    assert samples.info["device_beta"] == pytest.approx(beta, rel=0.08)
    assert samples.info["qpu_seconds"] == pytest.approx(annealer.qpu.billed) == annealer.spent
    assert samples.info["fit"]["passed"]
    assert (samples.info["sampler"], samples.info["refine_sweeps"]) == ("simulated-qpu", 0)


def test_one_spin_on_a_device_of_unknown_temperature():
    samples = raw(beta=5).sample(dimod.BQM({"s": 0.5}, {}, 0, "SPIN"), num_reads=40_000, seed=0)
    assert samples.record.sample.mean() == pytest.approx(-0.462, abs=4 / np.sqrt(40_000) + 0.005)


def test_tied_chains_are_fair():
    rows, broken = unembed(
        np.tile([[0, 1]], (10_000, 1)), np.array([2]), np.array([False]), 1, np.random.default_rng(0)
    )
    assert rows.mean() == pytest.approx(0.5, abs=4 * 0.5 / 100)
    assert broken.all()


def test_weak_chains_are_reported_and_do_not_bias():
    model = oracle.glass(8)
    samples = bmq.sample(model, raw(beta=5, chain_strength=0.3), num_reads=30_000, seed=0)
    assert samples.info["broken_read_fraction"] > 0.1
    assert samples.info["device_beta"] == pytest.approx(5, rel=0.08)
    assert oracle.is_boltzmann(model, samples, slack=0.015)


class Histogram(dimod.StructureComposite):
    """Merges its rows whatever it is asked, with 98 in 100 broken along any chain."""

    def sample(self, bqm, num_reads, **_):
        broken = int(0.98 * num_reads)
        rows = ([[qubit % 2 * 2 - 1 for qubit in bqm.variables], [1] * len(bqm)], list(bqm.variables))
        return dimod.SampleSet.from_samples_bqm(rows, bqm, num_occurrences=[broken, num_reads - broken])


def test_break_rates_honour_counts():
    square = Histogram(dimod.RandomSampler(), range(4), [(0, 1), (1, 2), (2, 3), (0, 3)])
    samples = bmq.Annealer(square).sample(Machine.fully_connected(3).to_bqm(), num_reads=100, top_up=False)
    assert samples.info["broken_read_fraction"] == pytest.approx(0.98)


def test_a_zero_model_has_no_temperature():
    samples = bmq.sample(Machine.fully_connected(3), raw(), seed=0)
    assert (samples.info["temperature"], samples.info["beta"]) == ("undetermined", None)


def test_a_model_too_strong_for_the_device_is_corrected_for_or_refused():
    model = oracle.two_modes(4, 0.1, -8.0)
    with pytest.raises(bmq.HardwareError, match="too strong"):
        bmq.sample(model, raw(beta=3), seed=0)
    annealer = bmq.Annealer(bmq.SimulatedQPU(size=4, mode="thermal", beta=3))
    samples = bmq.sample(model, annealer, num_reads=5000, seed=0, bridge=False)
    assert samples.info["cooling_sweeps"] > 0
    assert oracle.is_boltzmann(model, samples, slack=0.02)


@settings(max_examples=20)
@given(st.sampled_from(["zephyr", "pegasus"]), st.floats(-300, 300), st.floats(-300, 300), st.sampled_from([None, 2.0]))
def test_a_submitted_problem_is_always_within_range(device, field, coupling, strength):
    # The simulator refuses any h, J or sum of J that is out of range.
    annealer = bmq.Annealer(bmq.SimulatedQPU(device, size=3, mode="thermal", beta=3), chain_strength=strength)
    assert len(bmq.sample(oracle.two_modes(14, field, coupling), annealer, num_reads=10, seed=0)) == 10


def test_training_holds_its_temperature_and_its_budget():
    annealer, data = raw(size=8, beta=7.3, budget=1.0), bars_and_stripes()
    result = bmq.fit(Machine.restricted(16, 16), data, annealer, seed=0)
    assert bmq.log_likelihood(result.model, data).value > -3.6
    assert all(0.85 < record["beta"] < 1.15 for record in result.history[10:] if record["beta"])
    assert annealer.qpu.billed <= 1.0
    assert result.info["steps"] > 20 * result.info["submissions"]


def test_clamped_phases_cost_no_submissions():
    result = bmq.fit(
        Machine.fully_connected(9, 3), oracle.with_gaps(bars_and_stripes(3), 0.1), annealer := raw(budget=0.5), seed=0
    )
    assert result.info["submissions"] < 0.5 / 0.033
    assert result.info["qpu_seconds"] == pytest.approx(annealer.qpu.billed)


@pytest.mark.parametrize("mode", ["path-integral", "rotor"])
def test_a_device_that_freezes_out_is_seen_to_misfit(mode):
    samples = bmq.sample(oracle.two_modes(8, 0.1, -0.6), raw(size=2, mode=mode), num_reads=1500, seed=0)
    assert not samples.info["fit"]["passed"]


@pytest.mark.parametrize("device", ["zephyr", "pegasus"])
def test_a_fitted_chip_is_steered_by_its_global_temperature(device, monkeypatch):
    def energy_betas():
        model, annealer = oracle.glass(9, scale=0.55), raw(device, mode="fitted")
        *_, samples = (bmq.sample(model, annealer, num_reads=6000, seed=seed) for seed in range(3))
        return samples.info, bmq.audit(model, samples).energy_beta

    info, steered = energy_betas()
    assert steered == pytest.approx(1, abs=0.04)
    assert info["beta"] == pytest.approx(steered, abs=0.03)
    assert info["local_beta"] > info["beta"] + 0.04
    monkeypatch.setattr(thermometer, "_GLOBAL_SHARES", (1, 1))
    assert energy_betas()[1] < 0.95


def test_each_model_gets_its_own_temperature_even_for_a_few_reads():
    annealer = raw(mode="fitted", size=5)
    models = oracle.glass(3), oracle.glass(20, scale=0.2), oracle.glass(3, seed=1)
    loose, chained, _ = infos = [bmq.sample(model, annealer, seed=0).info for model in models]
    assert chained["device_beta"] < 0.8 * loose["device_beta"]
    assert all(abs(info["beta"] - 1) < 0.07 + 2 * info["beta_stderr"] < 0.25 for info in infos)


def test_a_much_weaker_model_on_the_same_layout_is_measured_afresh():
    annealer = raw(mode="fitted", size=5)
    models = [oracle.glass(14, scale=scale) for scale in (0.6, 0.62, 0.1)]
    strong, similar, weak = (bmq.sample(model, annealer, num_reads=2000, seed=0).info for model in models)
    assert len(similar["problem_ids"]) == len(weak["problem_ids"]) - 1
    assert weak["device_beta"] > 1.15 * strong["device_beta"]
    assert weak["beta"] == pytest.approx(1, abs=0.1)
