"""The peers' own training, as generators that yield a way to read their model after each update.

Each takes a `rate` to call before every update, so that it can decay.
"""

from collections.abc import Callable, Iterator
from typing import Any

import networkx as nx
import numpy as np
import torch

import bm_quantum as bmq

# rbms asks for TorchScript, which PyTorch has dropped, so its functions run as they are written.
torch.jit.script = lambda function: function

Rate = Callable[[], float]
Updates = Iterator[Callable[[], bmq.BoltzmannMachine]]


def restricted(weights: Any, visible_biases: Any, hidden_biases: Any) -> bmq.BoltzmannMachine:
    """From weights with a row for each hidden unit."""
    parameters = np.concatenate([visible_biases, hidden_biases, np.ravel(weights)])
    return bmq.BoltzmannMachine.restricted(len(visible_biases), len(hidden_biases)).with_parameters(parameters)


def plugin(
    shape: bmq.BoltzmannMachine, data: np.ndarray, rate: Rate, seed: int, sweeps: int = 1, build_sampler: Any = None
) -> Updates:
    """dwave-pytorch-plugin with Adam, by default on its own persistent block Gibbs chains."""
    from dwave.plugins.torch.models import GraphRestrictedBoltzmannMachine
    from dwave.plugins.torch.samplers.block_spin_sampler import BlockSampler

    torch.manual_seed(seed)
    edges = [pair[::-1] if pair[0] in shape.hidden else pair for pair in shape.links]
    small = {edge: 0.05 * torch.randn(1).item() for edge in edges}
    machine = GraphRestrictedBoltzmannMachine(
        [*shape.visible, *shape.hidden], edges, shape.hidden or None, quadratic=small
    )
    colours = nx.greedy_color(nx.Graph(edges))
    sampler = (
        build_sampler(machine) if build_sampler else BlockSampler(machine, colours.get, 128, [1.0] * sweeps, seed=seed)
    )
    optimiser, spins = torch.optim.Adam(machine.parameters(), rate()), torch.tensor(2.0 * data - 1).float()

    def current() -> bmq.BoltzmannMachine:
        bqm = bmq.BoltzmannMachine.from_ising(*machine.to_ising(1.0)).to_bqm()
        return bmq.BoltzmannMachine.from_bqm(bqm, shape.hidden)

    while True:
        batch = spins if len(spins) <= 256 else spins[torch.randint(len(spins), (256,))]
        optimiser.param_groups[0]["lr"] = rate()
        optimiser.zero_grad()
        machine.quasi_objective(batch, sampler.sample(), "exact-disc" if shape.hidden else None).backward()
        optimiser.step()
        yield current


def plugin_on_neal(shape: bmq.BoltzmannMachine, data: np.ndarray, rate: Rate, seed: int) -> Updates:
    """Fresh anneals at each step, for data on which the plugin's persistent chains get trapped."""
    from dwave.plugins.torch.samplers.dimod_sampler import DimodSampler
    from dwave.samplers import SimulatedAnnealingSampler

    options = {"num_reads": 100, "num_sweeps": 50, "beta_range": (0.1, 1), "proposal_acceptance_criteria": "Gibbs"}
    return plugin(
        shape,
        data,
        rate,
        seed,
        build_sampler=lambda machine: DimodSampler(machine, SimulatedAnnealingSampler(), 1.0, sample_kwargs=options),
    )


def bernoulli_rbm(shape: bmq.BoltzmannMachine, data: np.ndarray, rate: Rate, seed: int) -> Updates:
    """An update here is a pass over 5,000 rows, in its own inner loop."""
    from sklearn.neural_network import BernoulliRBM

    rng, rows = np.random.RandomState(seed), data.astype(np.float32)
    machine = BernoulliRBM(len(shape.hidden), learning_rate=rate(), batch_size=50, n_iter=1, random_state=seed).fit(
        rows[:50]
    )
    while True:
        machine.learning_rate = rate()
        for batch in rows[rng.randint(len(rows), size=(100, 50))]:
            machine._fit(batch, rng)
        yield lambda: restricted(machine.components_, machine.intercept_visible_, machine.intercept_hidden_)


def rbms(shape: bmq.BoltzmannMachine, data: np.ndarray, rate: Rate, seed: int) -> Updates:
    """Its own update, without the file that its command line writes at each step."""
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.training.pcd import fit_batch_pcd

    torch.manual_seed(seed)
    rows, hidden = torch.tensor(data).float(), len(shape.hidden)
    machine = BBRBM(0.01 * torch.randn(rows.shape[1], hidden), rows.mean(0).logit(1e-4), torch.zeros(hidden))
    for parameter in machine.parameters():
        parameter.grad = torch.zeros_like(parameter)
    optimiser, chains = torch.optim.SGD(machine.parameters(), rate(), maximize=True), machine.init_chains(128)
    while True:
        optimiser.param_groups[0]["lr"] = rate()
        with torch.no_grad():
            chains, _ = fit_batch_pcd(
                (rows[torch.randint(len(rows), (128,))], torch.ones(128)), chains, machine, 2, 1.0
            )
            optimiser.step()
        yield lambda: restricted(machine.weight_matrix.T.numpy(), machine.vbias.numpy(), machine.hbias.numpy())
