"""log Z and the shares of a restricted machine's modes, in plain NumPy, to check the package's own estimates."""

import numpy as np
from scipy.special import expit, logit, logsumexp

import bm_quantum as bmq


def mode_log_masses(model: bmq.BoltzmannMachine, groups: list[np.ndarray], temperatures: int = 1000) -> np.ndarray:
    """The log mass of the states that are nearest to the mean of each group of rows.

    Annealed importance sampling (Neal, 2001) starts from independent units at each mean. A chain that ends nearer
    to another mean counts for nothing, so the masses add up to Z.
    """
    rng = np.random.default_rng(0)
    means = np.array([(rows.sum(axis=0) + 0.5) / (len(rows) + 1) for rows in groups])
    log_masses = []
    for number, chances in enumerate(means):
        log_weights, ends = _anneal(model, chances, temperatures, rng)
        log_weights[nearest(ends, means) != number] = -np.inf
        log_masses.append(logsumexp(log_weights) - np.log(len(log_weights)))
    return np.array(log_masses)


def nearest(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (np.square(centres).sum(axis=1) - 2 * rows @ centres.T).argmin(axis=1)


def _anneal(
    model: bmq.BoltzmannMachine, chances: np.ndarray, temperatures: int, rng: np.random.Generator, chains: int = 192
) -> tuple[np.ndarray, np.ndarray]:
    weights = np.asarray(model.visible_to_hidden, np.float32)
    visible_biases, hidden_biases = np.split(model.biases.astype(np.float32), [len(weights)])
    first_biases, first_gaps = logit(chances).astype(np.float32), (chances @ weights + hidden_biases).astype(np.float32)

    def draw(gaps: np.ndarray) -> np.ndarray:
        return (rng.random(gaps.shape, np.float32) < expit(gaps)).astype(np.float32)

    def softplus_sums(gaps: np.ndarray) -> np.ndarray:
        return (np.maximum(gaps, 0) + np.log1p(np.exp(-np.abs(gaps)))).sum(axis=-1, dtype=np.float64)

    # At t, the energy is that of the start plus t times the rest.
    rows = draw(np.tile(first_biases, (chains, 1)))
    log_weights = np.full(chains, softplus_sums(first_biases) + softplus_sums(first_gaps))
    for step in range(temperatures):
        before, t = step / temperatures, (step + 1) / temperatures
        change_of_gaps = rows @ weights + hidden_biases - first_gaps
        log_weights += rows @ (visible_biases - first_biases) / temperatures
        log_weights += softplus_sums(first_gaps + t * change_of_gaps) - softplus_sums(
            first_gaps + before * change_of_gaps
        )
        hidden = draw(first_gaps + t * change_of_gaps)
        rows = draw(first_biases + t * (visible_biases - first_biases + hidden @ weights.T))
    return log_weights, rows
