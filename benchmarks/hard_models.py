"""Randomly drawn models that are hard to sample, with answers found here in NumPy, or by Ocean's tree decomposition."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import networkx as nx
import numpy as np
from dwave.samplers import TreeDecompositionSampler
from scipy.special import expit, logit, logsumexp, softmax

import bm_quantum as bmq

Machine = bmq.BoltzmannMachine


class Case(NamedTuple):
    description: str
    model: Machine
    log_z: float
    means: np.ndarray


def mixture(rng: np.random.Generator, size: int) -> Case:
    """Classes of independent units, some narrow and some broad. A hidden unit stands for each class but the first."""
    classes = int(rng.integers(2, 7))
    visible = size - classes + 1
    noise = rng.permutation(np.r_[rng.uniform(0.2, 0.45), rng.uniform(0.02, 0.08), rng.uniform(0.02, 0.3, classes - 2)])
    chances = np.abs(rng.integers(2, size=(classes, visible)) - noise[:, None])
    log_norms = np.log1p(-chances).sum(axis=1) + np.log(rng.dirichlet(np.full(classes, 2.0)))
    weights = np.zeros((size, size))
    weights[visible:, :visible] = logit(chances[1:]) - logit(chances[0])
    # No two classes may be on together.
    weights[visible:, visible:] = np.tril(np.full((classes - 1,) * 2, -10.0 * visible), -1)
    biases = np.r_[logit(chances[0]), log_norms[1:] - log_norms[0]]
    log_z, means = _sum_over(biases, weights + weights.T, np.arange(visible, size))
    return _scrambled(f"{classes} classes", biases, weights + weights.T, log_z, means, rng)


def curie_weiss(rng: np.random.Generator, size: int) -> Case:
    return _patterns(rng, size, 1, rng.uniform(1.2, 3.0))


def hopfield(rng: np.random.Generator, size: int) -> Case:
    return _patterns(rng, size, int(rng.integers(2, 4)), rng.uniform(1.5, 3.0))


def one_hot(rng: np.random.Generator, size: int) -> Case:
    """A chain of categories with random tables between neighbours, summed by the forward and backward recursions."""
    values = int(rng.integers(4, 13))
    groups, penalty = max(2, round(size / values)), 10 ** rng.uniform(2, 4)
    own, tables = rng.normal(0, 1, (groups, values)), rng.normal(0, 1, (groups - 1, values, values))
    weights = np.kron(np.eye(groups), -2 * penalty * np.tri(values, k=-1))
    for group, table in enumerate(tables):
        weights[group * values : (group + 1) * values, (group + 1) * values : (group + 2) * values] = table

    forward, backward = own.copy(), np.zeros_like(own)
    for group in range(1, groups):
        forward[group] += logsumexp(forward[group - 1, :, None] + tables[group - 1], axis=0)
        backward[-1 - group] = logsumexp(tables[-group] + own[-group] + backward[-group], axis=1)
    log_z, means = logsumexp(forward[-1]) + groups * penalty, softmax(forward + backward, axis=1).ravel()
    description = f"{groups} groups of {values}, penalty {penalty:.0f}"
    return _scrambled(description, own.ravel() + penalty, weights + weights.T, log_z, means, rng)


def knapsack(rng: np.random.Generator, size: int) -> Case:
    """Items whose sizes must add up to a capacity; half the time, with binary slack units, to at most that."""
    slack = 2 ** np.arange(rng.choice([0, 5]))
    sizes = np.r_[rng.integers(1, rng.integers(5, 30), size - len(slack)), slack]
    worth = np.r_[rng.normal(0, 1.2, size - len(slack)), np.zeros(len(slack))]
    capacity, penalty = int(sizes.sum() * rng.uniform(0.2, 0.5)), 10 ** rng.uniform(1, 2.5)

    # Row k holds the log mass of each total of the first k items; `rest`, that of going on from each total.
    totals = np.arange(capacity + 8)
    rest = -penalty * (totals - capacity) ** 2.0
    reached = np.full((size + 1, len(totals)), -np.inf)
    reached[0, 0] = 0
    for item in range(size):
        taken = np.r_[np.full(sizes[item], -np.inf), reached[item]][: len(totals)] + worth[item]
        reached[item + 1] = np.logaddexp(reached[item], taken)
    log_z, means = logsumexp(reached[-1] + rest), np.empty(size)
    for item in reversed(range(size)):
        taken = np.r_[rest, np.full(sizes[item], -np.inf)][sizes[item] :] + worth[item]
        means[item] = np.exp(logsumexp(reached[item] + taken) - log_z)
        rest = np.logaddexp(rest, taken)

    biases = worth + penalty * sizes * (2 * capacity - sizes)
    weights = -2 * penalty * np.outer(sizes, sizes) * (1 - np.eye(size))
    description = f"sizes to {sizes.max()}{', slack' * bool(len(slack))}, penalty {penalty:.0f}"
    return _scrambled(description, biases, weights, log_z + penalty * capacity**2, means, rng)


def grid(rng: np.random.Generator, size: int) -> Case:
    """A strip, with couplings of one sign or of both."""
    width = min(int(np.sqrt(size)), int(rng.integers(6, 13)))
    length, strength, is_mixed = round(size / width), rng.uniform(1, 3), rng.random() < 0.7
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(length, width))
    couplings = {link: rng.uniform(-strength, strength * is_mixed) for link in graph.edges}
    model = Machine.from_ising(rng.normal(0, rng.choice([0.05, 0.5]), len(graph)), couplings)
    found = TreeDecompositionSampler().sample(model.to_bqm(), beta=1.0, elimination_order=list(graph)).info
    means = np.array([found["variable_marginals"][unit] for unit in graph])
    description = f"{width}×{length}, {'mixed' if is_mixed else 'ferromagnetic'} couplings to {strength:.1f}"
    log_z = found["log_partition_function"] + model.offset
    return _scrambled(description, model.biases, model.weights.toarray(), log_z, means, rng)


def trained(rng: np.random.Generator, size: int) -> Case:
    """A restricted machine trained on noisy prototypes. Nearly idle hidden units put it past enumeration."""
    padding = 36 if size >= 80 else 0
    hidden, count = int(rng.integers(6, 13)), int(rng.integers(3, 12))
    visible = size - hidden - padding
    prototypes, noise = rng.random((count, visible)) < rng.uniform(0.2, 0.5), rng.uniform(0.02, 0.25, count)
    owners = rng.integers(count, size=1000)
    rows = prototypes[owners] ^ (rng.random((1000, visible)) < noise[owners, None])
    machine = bmq.fit(Machine.restricted(visible, hidden), rows, steps=400, l2=1e-4, seed=rng).model
    log_z, means = _sum_over(machine.biases, machine.weights.toarray(), np.arange(visible, visible + hidden))

    weights = np.pad(machine.weights.toarray(), (0, padding))
    weights[:visible, size - padding :] = weights[size - padding :, :visible] = 1e-9
    # The training's hints are left behind, as they are when a model arrives as a BQM.
    model = Machine(np.pad(machine.biases, (0, padding)), weights)
    description = f"{visible}×{hidden} on {count} prototypes, padded by {padding}"
    return Case(description, model, log_z + padding * np.log(2), np.r_[means, np.full(padding, 0.5)])


FAMILIES: dict[str, Callable[[np.random.Generator, int], Case]] = {
    "Mixture": mixture,
    "Curie–Weiss": curie_weiss,
    "Hopfield": hopfield,
    "One-hot": one_hot,
    "Knapsack": knapsack,
    "Grid": grid,
    "Trained": trained,
}


def _patterns(rng: np.random.Generator, size: int, count: int, strength: float) -> Case:
    """Hebb's couplings, and weak fields along the patterns. Each overlap is a Gaussian integral, done on a grid."""
    patterns = rng.choice([-1, 1], (size, count))
    pulls = rng.normal(0, 0.7, count) / size
    kinds, kind_of, numbers = np.unique(patterns, axis=0, return_inverse=True, return_counts=True)
    width = 1 / np.sqrt(strength * size)
    axis = np.arange(-1 - 6 * width, 1 + 6 * width, width)
    overlaps = np.array(list(itertools.product(axis, repeat=count)))
    fields = (strength * overlaps + pulls) @ kinds.T
    log_masses = np.logaddexp(fields, -fields) @ numbers - (overlaps**2).sum(axis=1) / (2 * width**2)
    log_z = logsumexp(log_masses) - count * (np.log(2 * np.pi) + strength) / 2
    means = (softmax(log_masses) @ expit(2 * fields))[kind_of]

    couplings = strength / size * (patterns @ patterns.T) * (1 - np.eye(size))
    biases = 2 * patterns @ pulls - 2 * couplings.sum(axis=1)
    all_off = couplings.sum() / 2 - (patterns @ pulls).sum()
    description = f"{count} pattern{'s' * (count > 1)} at β = {strength:.1f}"
    return Case(description, Machine(biases, 4 * couplings), log_z - all_off, means)


def _sum_over(biases: np.ndarray, weights: np.ndarray, few: np.ndarray) -> tuple[float, np.ndarray]:
    """log Z and the means, by listing the states of the last few units. The others have no links among themselves."""
    states = np.array(list(itertools.product([0, 1], repeat=len(few))))
    gaps = biases[: few[0]] + states @ weights[few, : few[0]]
    own = states @ biases[few] + (states @ weights[np.ix_(few, few)] * states).sum(axis=1) / 2
    log_masses = own + np.logaddexp(0, gaps).sum(axis=1)
    return logsumexp(log_masses), softmax(log_masses) @ np.c_[expit(gaps), states]


def _scrambled(
    description: str, biases: np.ndarray, weights: np.ndarray, log_z: float, means: np.ndarray, rng: np.random.Generator
) -> Case:
    """With its units in a random order, so that no method gains by the order in which they were made."""
    order = rng.permutation(len(biases))
    return Case(description, Machine(biases[order], weights[np.ix_(order, order)]), log_z, means[order])
