"""Exact answers by brute force in plain NumPy, and models and data to test with."""

import itertools

import dimod
import numpy as np
from scipy.special import logsumexp, softmax

import bm_quantum as bmq
from bm_quantum.kernels import bits


def all_states(size):
    return np.arange(2**size)[:, None] >> np.arange(size) & 1


def energies(model, states=None):
    states = all_states(len(model.labels)) if states is None else states
    return model.offset - states @ model.biases - (states @ model.weights.toarray() * states).sum(axis=1) / 2


def chances(model, beta=1.0):
    return softmax(-beta * energies(model))


def log_z(model):
    return logsumexp(-energies(model))


def _matching(model, row):
    states = all_states(len(model.labels))
    visible = states[:, [model.labels.index(label) for label in model.visible]]
    return ((visible == row) | np.isnan(row)).all(axis=1)


def log_likelihoods(model, rows):
    shares = chances(model)
    return np.array([np.log(shares[_matching(model, row)].sum()) for row in np.asarray(rows, float)])


def conditionals(model, rows):
    """P(on) of every unit, given each visible row."""
    states, shares = all_states(len(model.labels)), chances(model)
    return np.array([np.average(states, 0, shares * _matching(model, row)) for row in np.asarray(rows, float)])


def likelihood_gradient(model, rows):
    def score(parameters):
        return log_likelihoods(model.with_parameters(parameters), rows).mean()

    steps = 1e-5 * np.eye(len(model.parameters))
    return np.array([score(model.parameters + step) - score(model.parameters - step) for step in steps]) / 2e-5


def bits_of(sampleset, labels):
    columns = [sampleset.variables.index(label) for label in labels]
    return np.repeat(sampleset.record.sample[:, columns] > 0, sampleset.record.num_occurrences, axis=0).astype(int)


def excess_variation(model, sampleset, beta=1.0):
    """Total variation above that of as many perfect draws, and the standard deviation of the latter."""
    rows, shares = bits_of(sampleset, model.labels), chances(model, beta)
    counts = np.bincount(rows @ 2 ** np.arange(rows.shape[1]), minlength=len(shares))
    perfect = np.random.default_rng(0).multinomial(len(rows), shares, 50)
    variations = np.abs(np.vstack([counts, perfect]) / len(rows) - shares).sum(axis=1) / 2
    return variations[0] - variations[1:].mean(), variations[1:].std()


def is_boltzmann(model, sampleset, beta=1.0, slack=0.0):
    excess, spread = excess_variation(model, sampleset, beta)
    return excess <= 4.5 * spread + slack + 1e-12


def randomised(model, seed=0, scale=1.0):
    return model.with_parameters(np.random.default_rng(seed).normal(0, scale, len(model.parameters)))


def glass(size, seed=0, scale=0.4):
    rng = np.random.default_rng(seed)
    couplings = {pair: rng.normal(0, scale) for pair in itertools.combinations(range(size), 2)}
    return bmq.BoltzmannMachine.from_ising(rng.normal(0, scale, size), couplings)


def two_modes(size=8, field=0.04, coupling=-0.4):
    couplings = dict.fromkeys(itertools.combinations(range(size), 2), coupling)
    return bmq.BoltzmannMachine.from_ising([field] * size, couplings)


def draws(model, count, seed=0, beta=1.0):
    """Perfect draws of every unit."""
    return all_states(len(model.labels))[
        np.random.default_rng(seed).choice(2 ** len(model.labels), count, p=chances(model, beta))
    ]


def with_gaps(rows, share, seed=0):
    return np.where(np.random.default_rng(seed).random(np.shape(rows)) < share, np.nan, rows)


def clusters(size, count, num_rows, seed=0, noise=0.05, shares=None):
    """Random prototypes, and noisy copies of them."""
    rng = np.random.default_rng(seed)
    prototypes = rng.integers(2, size=(count, size))
    return prototypes, prototypes[rng.choice(count, num_rows, p=shares)] ^ (rng.random((num_rows, size)) < noise)


def independent_score(train, test):
    means = (np.nansum(train, axis=0) + 0.5) / ((~np.isnan(train)).sum(axis=0) + 1)
    return np.nansum(test * np.log(means) + (1 - test) * np.log1p(-means), axis=1).mean()


def class_machine(chances, shares, spare=0):
    """A restricted machine that is a mixture of two classes of independent units, and its log Z.

    One hidden unit chooses the class. `spare` more are all but unlinked, to defeat enumeration.
    """
    log_odds, log_norms = np.log(chances / (1 - chances)), np.log1p(-chances).sum(axis=1) + np.log(shares)
    shape = bmq.BoltzmannMachine.restricted(chances.shape[1], len(chances) - 1 + spare)
    biases = np.r_[log_odds[0], log_norms[1:] - log_norms[0], np.zeros(spare)]
    weights = np.r_[(log_odds[1:] - log_odds[0]).ravel(), np.full(spare * chances.shape[1], 1e-9)]
    return shape.with_parameters(np.r_[biases, weights]), spare * np.log(2) - log_norms[0]


def has_means(sampleset, expected):
    """Whether every unit's mean is within 4.5 of the standard errors that the sample claims."""
    rows, expected, worth = sampleset.record.sample > 0, np.asarray(expected), sampleset.info["effective_reads"]
    # Counts of rare events have longer tails than their variance suggests.
    stderrs = np.sqrt((expected * (1 - expected)).clip(0) / worth) + 1 / worth
    return bool((np.abs(rows.mean(axis=0) - expected) <= 4.5 * stderrs).all())


def sampleset_of(model, packed_states):
    return dimod.SampleSet.from_samples_bqm((bits.unpack(packed_states), model.labels), model.to_bqm())


def class_chances(model, rows, columns):
    """P(class | the row's other columns), where just one of the visible `columns` is on."""
    rows, scores = np.array(rows, float), []
    for pattern in np.eye(len(columns)):
        rows[:, columns] = pattern
        scores.append(log_likelihoods(model, rows))
    return softmax(scores, axis=0).T


def votes(model, rows):
    """The chances of a model's one-hot targets, by the vote of their copies in equilibrium."""
    inputs = np.array(rows, float)
    inputs[:, [model.visible.index(target) for target in model.targets]] = np.nan
    leanings, scores = conditionals(model, inputs) - 0.5, []
    for target in model.targets:
        voters = [model.labels.index(label) for label in (target, *model.copies[target])]
        scores.append(3 / np.sqrt(len(voters)) * leanings[:, voters].sum(axis=1))
    return softmax(scores, axis=0).T
