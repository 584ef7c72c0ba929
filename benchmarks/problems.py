"""Training problems drawn at random, and two simple models to set each result beside."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import networkx as nx
import numpy as np
from scipy.special import expit, logsumexp, softmax

import bm_quantum as bmq

Machine = bmq.BoltzmannMachine
Draw = Callable[[int], np.ndarray]

KINDS = ("clustered", "one-hot", "rare", "weighted", "gapped")
STRUCTURES = ("restricted", "fully connected", "deep", "linked hidden", "sparse")
_TEST_ROWS = 1000
# The most columns for each structure. Those with linked hidden units are slow to score independently.
_MOST_COLUMNS = {"restricted": 800, "fully connected": 300, "deep": 200, "linked hidden": 120, "sparse": 800}
_MOST_COLUMNS_ON_A_CHIP = 24


@dataclass(frozen=True)
class Problem:
    kind: str
    structure: str
    sampler: str
    shape: Machine
    train: np.ndarray
    weights: np.ndarray | None
    test: np.ndarray


def draw_problem(number: int, seed: int) -> Problem:
    """Every 25 problems pair each kind of data with each structure, and every fourth is for an annealer."""
    rng = np.random.default_rng([seed, number])
    kind, structure = KINDS[number % 5], STRUCTURES[(number + number // 5) % 5]
    sampler = ("simulated-qpu", "raw reads")[number // 4 % 2] if number % 4 == 3 else "gibbs"
    most_columns = _MOST_COLUMNS[structure] if sampler == "gibbs" else _MOST_COLUMNS_ON_A_CHIP
    num_rows, columns = _log_uniform(rng, 5, 50_000), _log_uniform(rng, 6, most_columns)
    # The first problems pin down the corners of the range.
    corners = {0: (5, 800), 1: (50_000, 6), 4: (50_000, 800), 5: (5, 6)}
    num_rows, columns = corners.get(number, (num_rows, columns))

    source = kind if kind in _SOURCES else rng.choice(list(_SOURCES))
    draw = _SOURCES[source](rng, columns)
    train, weights = draw(num_rows).astype(np.float32), None
    if kind == "weighted":
        train, weights = _weighted(train, rng)
    if kind == "gapped":
        train[rng.random(train.shape) < rng.uniform(0.05, 0.4)] = np.nan
    hidden = _log_uniform(rng, 2, 64 if sampler == "gibbs" else 8)
    return Problem(
        kind, structure, sampler, _machine(structure, columns, hidden, rng), train, weights, draw(_TEST_ROWS)
    )


def independent_log_likelihood(problem: Problem) -> float:
    return _fit_mixture(problem.train, _counts(problem), 1, np.random.default_rng(0))(problem.test).mean()


def mixture_log_likelihood(problem: Problem) -> float:
    """A mixture of Bernoullis by EM, with its size and its start chosen on a fifth of the training rows."""
    rng, counts = np.random.default_rng(0), _counts(problem)
    held_out, kept = np.split(rng.permutation(len(counts))[:5000], [max(1, min(len(counts), 5000) // 5)])

    def held_out_score(size: int, seed: int) -> float:
        score = _fit_mixture(problem.train[kept], counts[kept], size, np.random.default_rng(seed))
        return np.average(score(problem.train[held_out]), weights=counts[held_out])

    tries = [(size, seed) for size in (1, 2, 4, 8, 16, 32) if size <= len(kept) for seed in range(2)]
    size, seed = max(tries, key=lambda pair: held_out_score(*pair)) if tries else (1, 0)
    return _fit_mixture(problem.train, counts, size, np.random.default_rng(seed))(problem.test).mean()


def _fit_mixture(
    rows: np.ndarray, counts: np.ndarray, size: int, rng: np.random.Generator
) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function that gives rows' log-likelihoods. Each mean has half an observation added each way."""
    on, off = (rows == 1).astype(np.float32), (rows == 0).astype(np.float32)
    means = 0.5 + 0.25 * (on - off)[rng.choice(len(rows), size, replace=False)]
    log_shares = np.zeros(size)

    def log_joints(on: np.ndarray, off: np.ndarray) -> np.ndarray:
        return on @ np.log(means).T.astype(np.float32) + off @ np.log1p(-means).T.astype(np.float32) + log_shares

    for _ in range(30 if size > 1 else 1):
        owners = (softmax(log_joints(on, off), axis=1) * counts[:, None]).astype(np.float32)
        on_counts, off_counts = (owners.T @ on).astype(float), (owners.T @ off).astype(float)
        means = (on_counts + 0.5) / (on_counts + off_counts + 1)
        log_shares = np.log((owners.sum(axis=0, dtype=float) + 0.5) / (counts.sum() + size / 2))
    return lambda others: logsumexp(log_joints(1.0 * (others == 1), 1.0 * (others == 0)), axis=1)


def _counts(problem: Problem) -> np.ndarray:
    return np.ones(len(problem.train)) if problem.weights is None else problem.weights


def _log_uniform(rng: np.random.Generator, low: int, high: int) -> int:
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def _clustered(rng: np.random.Generator, columns: int) -> Draw:
    """Noisy copies of a few prototypes, in unequal shares."""
    prototypes = rng.random((rng.integers(2, 13), columns)) < rng.uniform(0.2, 0.5)
    shares, noise = rng.dirichlet(np.full(len(prototypes), 2.0)), rng.uniform(0.02, 0.25)
    return lambda count: prototypes[rng.choice(len(shares), count, p=shares)] ^ (rng.random((count, columns)) < noise)


def _one_hot(rng: np.random.Generator, columns: int) -> Draw:
    """Answers to questions of about four choices, which depend on two traits."""
    questions = np.array_split(np.arange(columns), max(2, columns // rng.integers(3, 7)))
    loadings, biases = rng.normal(0, 1, (2, columns)), rng.normal(0, 1, columns)

    def draw(count: int) -> np.ndarray:
        appeal = rng.normal(size=(count, 2)) @ loadings + biases + rng.gumbel(size=(count, columns))
        return np.hstack([appeal[:, part] == appeal[:, part].max(axis=1, keepdims=True) for part in questions])

    return draw


def _rare(rng: np.random.Generator, columns: int) -> Draw:
    """Events of a few in a hundred or less, which three causes make likelier."""
    biases = rng.normal(-4.5, 1, columns)
    loadings = rng.uniform(1, 4, (3, columns)) * (rng.random((3, columns)) < 0.3)
    return lambda count: rng.random((count, columns)) < expit((rng.random((count, 3)) < 0.15) @ loadings + biases)


_SOURCES = {"clustered": _clustered, "one-hot": _one_hot, "rare": _rare}


def _weighted(rows: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Distinct rows with their counts, or the rows with a survey's weights."""
    if rng.random() < 0.5:
        return np.unique(rows, axis=0, return_counts=True)
    weights = rng.lognormal(0, 0.7, len(rows))
    return rows, weights / weights.mean()


def _machine(structure: str, columns: int, hidden: int, rng: np.random.Generator) -> Machine:
    if structure == "restricted":
        return Machine.restricted(columns, hidden)
    if structure == "deep":
        return Machine.deep(columns, hidden, max(2, hidden // 2))
    if structure == "sparse":
        graph = nx.random_regular_graph(5, 2 * math.ceil((columns + hidden) / 2), int(rng.integers(2**31)))
        return Machine.from_graph(graph, range(columns, len(graph)))
    return Machine.fully_connected(columns, hidden if structure == "linked hidden" else 0)
