"""Machines with categorical columns, and their exact answers by brute force."""

import itertools

import numpy as np
import oracle
import pandas as pd
from scipy.special import logsumexp, softmax

import bm_quantum as bmq
from bm_quantum.data.coding import code_for_training

WORDS = list("abcdefgh")


def machine(sizes, hidden=0, seed=0, scale=0.8, *, restricted=False):
    """Column k is called "ck", and has the first `sizes[k]` of `WORDS`, or of the numbers if those are too few."""
    values = [WORDS[:size] if size <= len(WORDS) else list(range(size)) for size in sizes]
    columns = {f"c{k}": pd.Categorical([own[seed % len(own)]] * 2 + own[:2], own) for k, own in enumerate(values)}
    shape = bmq.BoltzmannMachine.restricted if restricted else bmq.BoltzmannMachine.fully_connected
    return oracle.randomised(code_for_training(shape(list(columns), hidden), pd.DataFrame(columns))[0], seed, scale)


def possible_states(model):
    widths = [variable.width for variable in model.variables] + [1] * len(model.hidden)
    patterns = [np.eye(width + 1, width, dtype=int) for width in widths]
    return np.array([np.concatenate(parts) for parts in itertools.product(*patterns)])


def log_z(model):
    return logsumexp(-oracle.energies(model, possible_states(model)))


def joint(model):
    """Every possible state as a row in the user's words, and its chance."""
    states = possible_states(model)
    columns, start = {}, 0
    for variable in model.variables:
        words = np.array([variable.values[variable.reference], *variable.unit_values], object)
        columns[variable.name] = words[states[:, start : start + variable.width] @ np.arange(1, variable.width + 1)]
        start += variable.width
    return pd.DataFrame(columns), softmax(-oracle.energies(model, states))


def draws(model, count, seed=0, gaps=0.0):
    table, chances = joint(model)
    rng = np.random.default_rng(seed)
    rows = table.iloc[rng.choice(len(table), count, p=chances)].reset_index(drop=True)
    return rows.mask(rng.random(rows.shape) < gaps)


def given(table, chances, row):
    """The chances of the states that agree with the row's known values, and 0 for the rest."""
    known = row.dropna()
    return chances * (table[known.index] == known).all(axis=1).to_numpy()


def is_boltzmann(model, sampleset, slack=0.0):
    """Whether every read is possible, and their total variation is what perfect draws would show."""
    states, rows = possible_states(model), oracle.bits_of(sampleset, model.labels)
    chances, powers = softmax(-oracle.energies(model, states)), 2 ** np.arange(states.shape[1])
    counts = (rows @ powers == (states @ powers)[:, None]).sum(axis=1)
    perfect = np.random.default_rng(0).multinomial(len(rows), chances, 50)
    variations = np.abs(np.vstack([counts, perfect]) / len(rows) - chances).sum(axis=1) / 2
    return counts.sum() == len(rows) and variations[0] <= variations[1:].mean() + 4.5 * variations[1:].std() + slack
