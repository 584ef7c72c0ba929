import copy
import io
import subprocess
import sys

import dimod
import networkx as nx
import numpy as np
import oracle
import pytest

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine

torch = pytest.importorskip("torch")
ROWS = oracle.all_states(3)[[1, 2, 2, 7]]
TRUTH = oracle.glass(6)
DATA = oracle.draws(TRUTH, 2000)


def gradient(prior, loss):
    return torch.cat(torch.autograd.grad(loss, [prior.biases, prior.weights])).numpy()


def annealer(budget, **options):
    return bmq.Annealer(bmq.SimulatedQPU(size=2, mode="thermal"), budget=budget, **options)


def train(prior, steps):
    optimiser = torch.optim.Adam(prior.parameters(), 0.02)
    for _ in range(steps):
        optimiser.zero_grad()
        prior(torch.tensor(DATA)).backward()
        optimiser.step()


def through_a_file(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize(
    ("shape", "sampler"),
    [(Machine.restricted(3, 2), name) for name in ("gibbs", "tempering", "neal", "exact")]
    + [
        (Machine.fully_connected(3, 2), "gibbs"),
        (Machine.fully_connected(3), dimod.TrackingComposite(bmq.GibbsSampler())),
    ],
)
def test_the_loss_has_the_exact_gradient(shape, sampler):
    model, gradients = oracle.randomised(shape), []
    prior = bmq.torch.BoltzmannPrior(model, sampler, num_reads=1024, seed=0)
    for _ in range(120):
        gradients.append(gradient(prior, prior.loss(torch.tensor(np.tile(ROWS, (50, 1))))))
    gradients = gradients[::4]  # the last four batches of reads are pooled
    found, tolerance = np.mean(gradients, axis=0), 5 * np.std(gradients, axis=0) / np.sqrt(30) + 1e-5
    expected = -oracle.likelihood_gradient(model, ROWS)
    assert (np.abs(found - expected) < tolerance).all()
    assert not (np.abs(found - 1.2 * expected) < tolerance).all()


@pytest.mark.parametrize("graph", [nx.complete_graph(5), nx.cycle_graph(100)])
def test_energies_and_the_gradient_for_the_rows(graph):
    model = oracle.randomised(Machine.from_graph(graph))
    states = np.random.default_rng(0).integers(2, size=(4, len(graph)))
    prior, rows = bmq.torch.BoltzmannPrior(model), torch.tensor(states, dtype=torch.float32, requires_grad=True)
    np.testing.assert_allclose(prior.energy(rows).detach(), model.energy(states), atol=1e-4)
    prior(rows).backward()
    np.testing.assert_allclose(rows.grad, -model.energy_gaps(states) / 4, atol=1e-5)


def test_an_optimiser_trains_it():
    truth = oracle.glass(5)
    data, prior = oracle.draws(truth, 2000), bmq.torch.BoltzmannPrior(Machine.fully_connected(5), seed=0)
    optimiser = torch.optim.Adam(prior.parameters(), 0.05)
    for _ in range(300):
        optimiser.zero_grad()
        prior(torch.tensor(data)).backward()
        optimiser.step()
    assert bmq.log_likelihood(prior.machine(), data).value > oracle.log_likelihoods(truth, data).mean()
    assert prior.sample(7).shape == (7, 5)
    with pytest.raises(bmq.InputError, match="spins"):
        prior(-torch.ones(2, 5))


@pytest.mark.parametrize("refine_sweeps", [0, 16])
def test_a_batch_of_reads_serves_many_steps_and_then_the_work_is_local(refine_sweeps, caplog):
    qpu = annealer(0.5, refine_sweeps=refine_sweeps)
    prior = bmq.torch.BoltzmannPrior(Machine.fully_connected(6), qpu, steps=1000, seed=0)
    train(prior, 700)
    assert prior.info["sampler"] == "simulated-qpu"
    assert 0.3 < prior.spent == pytest.approx(qpu.qpu.billed)
    assert f"{prior.spent:.3f} QPU seconds" in repr(prior)
    assert bmq.log_likelihood(prior.machine(), DATA).value > oracle.log_likelihoods(TRUTH, DATA).mean() - 0.03

    train(prior, 400)
    assert prior.info["sampler"] == "gibbs"
    assert "goes on with local chains" in caplog.text
    assert prior.sample(200_000).shape == (200_000, 6)
    assert prior.sample_info["sampler"] == "gibbs"
    assert "samples of the prior are local" in caplog.text
    assert qpu.qpu.billed <= 0.5


def test_training_is_local_if_samples_have_taken_the_budget():
    qpu = annealer(1.0)
    prior = bmq.torch.BoltzmannPrior(TRUTH, qpu)
    qpu.budget = 0
    train(prior, 2)
    assert "spent before the first batch" in prior.info["fallback"]
    assert "too small" in bmq.torch.BoltzmannPrior(TRUTH, qpu).info["fallback"]


def test_nothing_is_paid_without_a_gradient_for_the_parameters():
    prior, rows = bmq.torch.BoltzmannPrior(TRUTH, annealer(1.0)), torch.tensor(DATA[:9])
    with torch.no_grad():
        assert prior(rows).item() == pytest.approx(TRUTH.energy(DATA[:9]).mean(), abs=1e-5)
    prior.log_prob(rows).sum().backward()
    prior.requires_grad_(False)(rows)
    assert prior.spent == 0
    prior.sample(10)
    assert prior.spent > 0


@pytest.mark.parametrize("shape", [Machine.fully_connected(3), Machine.restricted(3, 2)])
def test_log_prob_and_its_gradient_are_exact(shape):
    model = oracle.randomised(shape)
    prior = bmq.torch.BoltzmannPrior(model)
    found = prior.log_prob(torch.tensor(ROWS).reshape(2, 2, 3))
    np.testing.assert_allclose(found.detach().ravel(), oracle.log_likelihoods(model, ROWS), atol=1e-5)
    np.testing.assert_allclose(gradient(prior, found[0].mean()), oracle.likelihood_gradient(model, ROWS[:2]), atol=1e-5)
    with torch.no_grad():
        prior.biases += 1
    np.testing.assert_allclose(prior.log_prob(torch.tensor(oracle.all_states(3))).exp().sum().item(), 1, atol=1e-5)
    with pytest.raises(bmq.InputError, match="rows of 0 and 1"):
        prior.log_prob(torch.full((1, 3), 0.5))


def test_clamped_samples_follow_the_conditional():
    drawn = bmq.torch.BoltzmannPrior(TRUTH, seed=0).sample(20_000, clamp={0: 1, 3: torch.tensor(0.0)})
    expected = oracle.conditionals(TRUTH, [[1, np.nan, np.nan, 0, np.nan, np.nan]])[0]
    np.testing.assert_allclose(drawn.mean(0), expected, atol=0.016)


@pytest.mark.parametrize("sampler", ["gibbs", "tempering", None])
def test_chains_and_spending_survive_a_state_dict(sampler):
    def build(seed):
        return bmq.torch.BoltzmannPrior(TRUTH, sampler or annealer(1.0, refine_sweeps=0), num_reads=256, seed=seed)

    first, second, rows = build(0), build(1), torch.tensor(DATA[:64])
    for _ in range(3):
        first(rows)
    second.load_state_dict(through_a_file({name: value.clone() for name, value in first.state_dict().items()}))
    first.load_state_dict(first.state_dict())
    assert second.spent == first.spent
    np.testing.assert_array_equal(gradient(second, second(rows)), gradient(first, first(rows)))


def test_a_state_dict_of_bare_parameters_loads_and_one_of_another_graph_does_not():
    ring, other = (
        bmq.torch.BoltzmannPrior(oracle.randomised(Machine.from_graph(graph), seed))
        for seed, graph in enumerate([nx.cycle_graph(4), nx.Graph([(0, 1), (1, 2), (2, 3), (1, 3)])])
    )
    before = copy.deepcopy(ring.state_dict())
    with pytest.raises(bmq.InputError, match="other links"):
        ring.load_state_dict(other.state_dict())
    assert torch.equal(ring.weights, before["weights"])
    ring.load_state_dict({"biases": torch.ones(4), "weights": torch.ones(4)})
    assert copy.deepcopy(ring).machine().parameters.tolist() == [1] * 8


@pytest.mark.parametrize("kind", [torch.int8, torch.bool, torch.float64, torch.bfloat16])
def test_any_kind_of_tensor_and_autocast(kind):
    prior, rows = bmq.torch.BoltzmannPrior(TRUTH), torch.tensor(DATA[:9]).to(kind)
    with torch.autocast("cpu"):
        energies, loss = prior.energy(rows), prior(rows)
    np.testing.assert_allclose(energies.detach(), TRUTH.energy(DATA[:9]), atol=1e-5)
    np.testing.assert_allclose(gradient(prior, loss), -oracle.likelihood_gradient(TRUTH, DATA[:9]), atol=1e-5)


def test_torch_keeps_its_threads():
    code = (
        "import torch, bm_quantum as bmq; torch.set_num_threads(1)\n"
        "bmq.torch.BoltzmannPrior(bmq.BoltzmannMachine.fully_connected(300))(torch.ones(4, 300))\n"
        "print(torch.get_num_threads())"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "1\n"
