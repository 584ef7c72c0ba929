import dimod
import networkx as nx
import numpy as np
import oracle
import pytest

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.cli import main
from bm_quantum.research import comparison
from bm_quantum.research.families import spin_glass

GLASS = oracle.glass(12, scale=0.3)


def samples_of(model, rows):
    return dimod.SampleSet.from_samples_bqm((rows, model.labels), model.to_bqm())


@pytest.mark.parametrize("count", [40, 5000])
@pytest.mark.parametrize(
    "model",
    [GLASS, oracle.glass(8, scale=2.5), oracle.two_modes(), Machine.fully_connected(3)],
    ids=["glass", "cold", "modes", "zero"],
)
def test_right_samples_pass_19_times_in_20(model, count):
    assert sum(bmq.audit(model, samples_of(model, oracle.draws(model, count, seed))).passed for seed in range(60)) >= 57


def test_both_error_bars_are_honest():
    audits = [
        bmq.audit(GLASS, samples_of(GLASS, oracle.draws(GLASS, 3000, seed, 1.3)), seed=seed) for seed in range(50)
    ]
    for scores in (
        [(a.beta - 1.3) / a.beta_stderr for a in audits],
        [(a.energy_beta - 1.3) / a.energy_beta_stderr for a in audits],
    ):
        assert np.sqrt(np.mean(np.square(scores))) == pytest.approx(1, abs=3.5 / np.sqrt(100))


@pytest.mark.parametrize("beta", [0.85, 1.15, 2.0])
def test_another_temperature_fails_and_is_found(beta):
    samples = samples_of(GLASS, oracle.draws(GLASS, 20_000, beta=beta))
    found = bmq.audit(GLASS, samples)
    assert not found.passed
    assert found.beta == pytest.approx(beta, abs=4 * found.beta_stderr)
    assert "They are consistent with" in found.verdict
    assert bmq.audit(GLASS, samples, beta=beta).passed


@pytest.mark.parametrize("size", [12, 60])
def test_a_missing_mode_fails_though_the_local_temperature_is_right(size):
    model = oracle.two_modes(size, 0, -2.4 / size)
    rows = bmq.sample(model, "tempering", num_reads=4000, seed=0).record.sample
    found = bmq.audit(model, samples_of(model, rows[rows.mean(axis=1) > 0.5]))
    assert not found.passed
    assert found.beta == pytest.approx(1, abs=4 * found.beta_stderr)


def test_vartype_order_and_aggregation_change_nothing():
    rows = oracle.draws(GLASS, 3000)
    other = dimod.SampleSet.from_samples(
        (2 * rows[:, ::-1] - 1, GLASS.labels[::-1]), "SPIN", np.zeros(3000), sort_labels=False
    )
    plain, merged = bmq.audit(GLASS, samples_of(GLASS, rows)), bmq.audit(GLASS.to_bqm("SPIN"), other.aggregate())
    for name in ("beta", "beta_stderr", "total_variation", "kl", "num_reads", "passed"):
        assert getattr(merged, name) == pytest.approx(getattr(plain, name), rel=1e-4)


def test_total_variation_and_kl_against_brute_force():
    rows, chances = oracle.draws(GLASS, 3000), oracle.chances(GLASS)
    shares = np.bincount(rows @ 2 ** np.arange(12), minlength=4096) / 3000
    found = bmq.audit(GLASS, samples_of(GLASS, rows))
    assert found.total_variation == pytest.approx(np.abs(shares - chances).sum() / 2)
    assert found.kl == pytest.approx((shares * np.log(np.maximum(shares, 1e-300) / chances)).sum())


def test_correlated_reads_are_worth_fewer():
    found = bmq.audit(GLASS, samples_of(GLASS, np.repeat(oracle.draws(GLASS, 2000), 10, axis=0)))
    assert found.passed
    assert found.effective_reads == pytest.approx(2000, rel=0.35)


def test_frozen_reads_say_what_cannot_be_concluded():
    found = bmq.audit(GLASS, samples_of(GLASS, bmq.settle(GLASS, oracle.draws(GLASS, 1000))))
    assert (found.passed, found.beta) == (False, None)
    assert "nearly frozen" in found.verdict
    assert "undetermined" in repr(found)


def test_a_large_model_has_a_sampled_reference():
    model = Machine.from_bqm(spin_glass(nx.complete_graph(50)))
    found = bmq.audit(model, bmq.sample(model, num_reads=2000, seed=0))
    assert (found.passed, found.reference, found.total_variation) == (True, "sampled", None)
    assert not bmq.audit(model, bmq.sample(model, num_reads=2000, beta=1.15, seed=0)).passed


RESTRICTED = oracle.randomised(Machine.restricted(7, 5), scale=0.9)


def visible_reads(model, count, seed=0, beta=1.0):
    columns = [model.labels.index(label) for label in model.visible]
    rows = oracle.draws(model, count, seed, beta)[:, columns]
    return dimod.SampleSet.from_samples((rows, model.visible), "BINARY", np.zeros(count))


@pytest.mark.parametrize("model", [RESTRICTED, oracle.randomised(Machine.deep(6, 3, 3))], ids=["restricted", "deep"])
def test_true_reads_of_the_visible_units_pass_and_others_fail(model):
    audits = [bmq.audit(model, visible_reads(model, 2000, seed)) for seed in range(20)]
    assert sum(found.passed for found in audits) >= 19
    assert "the rest are summed out" in audits[0].verdict
    assert not bmq.audit(model, visible_reads(model, 20_000, beta=1.2)).passed


def test_both_temperatures_of_visible_reads_have_honest_error_bars():
    audits = [bmq.audit(RESTRICTED, visible_reads(RESTRICTED, 2000, seed, 1.3), seed=seed) for seed in range(25)]
    local = [(found.beta - 1.3) / found.beta_stderr for found in audits]
    overall = [(found.energy_beta - 1.3) / found.energy_beta_stderr for found in audits]
    assert np.sqrt(np.mean(np.square([local, overall]), axis=1)) == pytest.approx(1, abs=3.5 / np.sqrt(50))
    assert "They are consistent with" in audits[0].verdict


def test_visible_total_variation_against_brute_force_from_a_bqm():
    samples, states = visible_reads(RESTRICTED, 3000), oracle.all_states(7)
    shares = np.bincount(oracle.bits_of(samples, RESTRICTED.visible) @ 2 ** np.arange(7), minlength=128) / 3000
    found = bmq.audit(RESTRICTED.to_bqm("SPIN"), samples.change_vartype("SPIN", inplace=False).aggregate())
    assert found.total_variation == pytest.approx(
        np.abs(shares - np.exp(oracle.log_likelihoods(RESTRICTED, states))).sum() / 2
    )


def test_a_missing_visible_unit_is_still_an_error():
    with pytest.raises(bmq.SamplerError, match="no variable"):
        bmq.audit(RESTRICTED, dimod.drop_variables(visible_reads(RESTRICTED, 100), RESTRICTED.visible[:1]))


def test_the_command_audits_the_table_that_sample_writes(tmp_path, capsys):
    RESTRICTED.save(model := str(tmp_path / "model.npz"))
    assert main(["sample", model, "--seed", "0", "--out", table := str(tmp_path / "samples.csv")]) == 0
    assert main(["audit", model, table]) == 0
    assert capsys.readouterr().out.startswith("Passed")


CLASSES = np.array([[0.2] * 100, [0.95] * 100])


def test_true_draws_of_a_narrow_class_pass_and_draws_without_it_fail():
    (model, _), rng = oracle.class_machine(CLASSES, np.array([0.5, 0.5]), spare=39), np.random.default_rng(0)
    classes = rng.integers(2, size=2000)
    rows = np.c_[rng.random((2000, 100)) < CLASSES[classes], classes, rng.integers(2, size=(2000, 39))]
    assert bmq.audit(model, samples_of(model, rows)).passed
    assert bmq.audit(model, samples_of(model, rows[classes == 0])).passed is False


def test_a_reference_that_cannot_be_trusted_gives_no_verdict(monkeypatch):
    monkeypatch.setattr(comparison, "_EFFORT", 1e-3)
    model = Machine.from_bqm(spin_glass(nx.random_regular_graph(6, 1500, seed=0), strength=5))
    found = bmq.audit(model, bmq.sample(model, num_reads=500, num_sweeps=300, seed=0))
    assert (found.passed, found.reference, found.energy_beta) == (None, "unmixed", None)
    assert found.verdict.startswith("No verdict")
    # The local temperature needs no reference.
    assert bmq.audit(model, bmq.sample(model, num_reads=500, num_sweeps=300, beta=0.7, seed=0)).passed is False


WARM = Machine.from_bqm(spin_glass(nx.grid_2d_graph(8, 8), strength=0.8))


def true_rows(model, count, seed):
    return bmq.sample(model, "exact", num_reads=count, seed=seed).record.sample


@pytest.mark.parametrize("merged", [False, True], ids=["shuffled", "merged"])
@pytest.mark.parametrize("model", [GLASS, WARM], ids=["12 units", "64 units"])
def test_resampled_reads_are_worth_their_ancestors(model, merged):
    audits = []
    for seed in range(12):
        resampled = true_rows(model, 400, seed)[np.random.default_rng(seed).integers(400, size=4000)]
        samples = samples_of(model, resampled)
        audits.append(bmq.audit(model, samples.aggregate() if merged else samples, seed=seed))
    assert sum(found.passed for found in audits) >= 11
    assert np.median([found.effective_reads for found in audits]) == pytest.approx(1 / (1 / 400 + 1 / 4000), rel=0.3)
    assert np.sqrt(np.mean([((found.beta - 1) / found.beta_stderr) ** 2 for found in audits])) < 1 + 3 / np.sqrt(24)
    assert "share ancestors" in audits[0].verdict


@pytest.mark.parametrize("seed", range(4))
def test_a_surplus_of_the_likeliest_states_is_a_fault_and_not_kinship(seed):
    """As a real annealer leaves: the reads are independent, and a few low states are far too common."""
    model = oracle.glass(12, scale=0.6)
    rows = true_rows(model, 1000, seed)
    likeliest = oracle.all_states(12)[np.argsort(-oracle.chances(model))[[1, 4]]]
    rows[:200] = np.repeat(likeliest, 100, axis=0)
    found = bmq.audit(model, samples_of(model, np.random.default_rng(seed).permutation(rows)), seed=seed)
    assert found.passed is False
    assert found.effective_reads > 500


def test_a_shuffled_chain_is_worth_few_reads():
    """Each step of the chain redraws four units."""
    rng, weights = np.random.default_rng(0), WARM.weights.toarray()
    rows = np.repeat(true_rows(WARM, 1, 0), 4000, axis=0)
    for step in range(1, 4000):
        rows[step] = rows[step - 1]
        for unit in rng.integers(64, size=4):
            rows[step, unit] = rng.logistic() < WARM.biases[unit] + weights[unit] @ rows[step]
    found = bmq.audit(WARM, samples_of(WARM, rng.permutation(rows)))
    assert found.passed
    # A unit with no links would be redrawn every 16 steps, which makes 4000 of them worth 125.
    assert 30 < found.effective_reads < 150


@pytest.mark.parametrize("beta", [1.0, 1.5])
@pytest.mark.parametrize("model", [GLASS, WARM, oracle.two_modes(), oracle.glass(8, scale=2.5)], ids=repr)
def test_independent_reads_show_no_kinship_at_any_temperature(model, beta):
    for seed in range(5):
        samples = bmq.sample(model, "exact", num_reads=3000, beta=beta, seed=seed).aggregate()
        assert bmq.audit(model, samples).effective_reads == 3000
