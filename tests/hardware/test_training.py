"""Training on simulated annealers, good and bad."""

import numpy as np
import oracle
import pytest

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine

SMALL = oracle.draws(oracle.glass(6, scale=0.4), 3000)


class Deaf(bmq.SimulatedQPU):
    """Keeps its chains and ignores the problem."""

    def sample(self, bqm, **parameters):
        chains = bqm.copy()
        chains.add_linear_from((qubit, -field) for qubit, field in bqm.linear.items())
        strongest = min(bqm.quadratic.values(), default=0)
        chains.add_quadratic_from((u, v, -value) for (u, v), value in bqm.quadratic.items() if value > strongest)
        return super().sample(chains, **parameters)


def with_rare_units():
    rng, (_, rows) = np.random.default_rng(1), oracle.clusters(14, 4, 3000, noise=0.1)
    return np.c_[rows, rng.random((3000, 10)) < 0.004 + 0.01 * rows[:, :10]]


@pytest.mark.parametrize(
    ("mode", "refine_sweeps", "tolerance"),
    [("fitted", 16, 0.05), ("rotor", 16, 0.05), ("thermal", 0, 0.25), ("fitted", 0, 0.4)],
)
def test_an_annealer_learns_about_as_well_as_local_chains(mode, refine_sweeps, tolerance):
    data, shape = with_rare_units(), Machine.restricted(24, 4)
    annealer = bmq.Annealer(bmq.SimulatedQPU(size=4, mode=mode), refine_sweeps=refine_sweeps)
    ours, local = (bmq.log_likelihood(bmq.fit(shape, data, each, seed=0).model, data) for each in (annealer, "gibbs"))
    assert ours.value > local.value - tolerance > oracle.independent_score(data, data) + 2


@pytest.mark.parametrize("refine_sweeps", [16, 0])
def test_each_batch_leaves_its_raw_diagnostics_in_the_history(refine_sweeps):
    annealer = bmq.Annealer(bmq.SimulatedQPU(size=2, mode="thermal"), refine_sweeps=refine_sweeps)
    result = bmq.fit(Machine.fully_connected(6), SMALL, annealer, seed=0, submissions=70, steps=700, num_chains=256)
    batches = {record["submissions"]: record for record in result.history}
    assert list(batches) == list(range(1, 71))
    assert batches[70]["qpu_seconds"] == pytest.approx(annealer.qpu.billed)
    assert len({record["fit_moment_error"] for record in batches.values()}) == 70
    assert np.mean([record["fit_passed"] for record in batches.values()]) > 0.9


def test_more_submissions_use_the_budget_and_never_pass_it():
    def spent(**options):
        annealer = bmq.Annealer(bmq.SimulatedQPU(size=2, mode="thermal"), budget=1.5)
        bmq.fit(Machine.fully_connected(6), SMALL, annealer, seed=0, **options)
        return annealer.qpu.billed

    assert spent() < 0.5
    assert 1.35 < spent(submissions=1000) <= 1.5


@pytest.mark.parametrize("refine_sweeps", [16, 0])
@pytest.mark.parametrize("shape", [Machine.fully_connected(9), Machine.restricted(9, 3)], ids=repr)
def test_a_device_that_ignores_the_problem_is_not_paid_for_long(shape, refine_sweeps):
    # The columns' means are near a half, so the first problem hardly differs from coin flips.
    data = oracle.draws(oracle.two_modes(9, 0.005, -0.2), 2000)
    annealer = bmq.Annealer(Deaf(size=3), refine_sweeps=refine_sweeps)
    with pytest.warns(bmq.QualityWarning) as caught:
        result = bmq.fit(shape, data, annealer, seed=0, submissions=40)
    assert "do not depend on the problem" in str(caught[0].message)
    assert result.info["submissions"] <= 4
    assert result.history[-1]["beta"] == pytest.approx(0, abs=0.2)
    gain = bmq.log_likelihood(result.model, data).value - oracle.independent_score(data, data)
    assert gain > (1 if refine_sweeps else -1e-9)


def test_reads_alone_are_all_that_drives_learning_with_no_refinement():
    class Mirrored(bmq.ExactSampler):
        """Draws from the model with every weight's sign changed."""

        def sample(self, bqm, **options):
            spins = bqm.change_vartype("SPIN", inplace=False)
            spins.add_quadratic_from([(u, v, -2 * value) for (u, v), value in spins.quadratic.items()])
            return super().sample(spins, **options)

    with pytest.warns(bmq.QualityWarning):
        misled = bmq.fit(Machine.fully_connected(6), SMALL, Mirrored(), seed=0)
    best = bmq.fit(Machine.fully_connected(6), SMALL, seed=0)
    assert misled.info["independent_log_likelihood"] <= misled.info["log_likelihood"] < best.info["log_likelihood"]
    assert misled.history[-1]["log_likelihood"] < best.info["log_likelihood"] - 0.1
