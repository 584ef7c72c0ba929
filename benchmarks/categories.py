"""Categorical columns: a real survey, tables with one-hot groups, and the choice of a coding."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.linalg
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

import bm_quantum as bmq
from benchmarks import datasets
from benchmarks.timing import Row, duration, timed
from bm_quantum import BoltzmannMachine as Machine

# From the UCI descriptions of the attributes, in the order of the columns.
_GROUP_SIZES = {
    "adult": [5, 8, 5, 16, 5, 7, 14, 6, 5, 2, 2, 2, 5, 41],
    "mushrooms": [6, 4, 10, 2, 9, 2, 2, 2, 12, 2, 4, 4, 9, 9, 1, 4, 3, 5, 9, 6, 7],
    "connect4": [3] * 42,
}
_NADE = {"adult": 13.19, "mushrooms": 9.81, "connect4": 11.99}
_LONGEST_LAG = 4096


def survey(folder: Path) -> Iterator[Row]:
    data = bmq.read_data(folder / "surveys" / "chile.csv", bins=5)
    samplers = {f"`{name}`": name for name in ("gibbs", "tempering", "neal", "simulated-qpu")}
    for name, sampler in (samplers | {"Its twin": bmq.Annealer(bmq.SimulatedQPU()).twin()}).items():
        result, seconds = timed(bmq.fit, Machine.fully_connected(list(data)), data, sampler, seed=0)
        reads = bmq.sample(result.model, num_reads=200_000, seed=0)
        drawn = bmq.read_data(reads, model=result.model)  # refuses an impossible row
        shares, pairs = (_misfits(data, drawn, size) for size in (1, 2))
        yield {
            "Trained on": name,
            "Log-likelihood": f"{result.info['log_likelihood']:.3f}",
            "Shares: typical, worst": f"{np.sqrt(np.mean(shares**2)):.2f}, {shares.max():.2f}",
            "Pairs: typical, worst": f"{np.sqrt(np.mean(pairs**2)):.2f}, {pairs.max():.2f}",
            "Pairs' cells past 2": f"{np.mean(pairs > 2):.1%}",
            "Training": duration(seconds),
        }


def vote(folder: Path) -> Iterator[Row]:
    """Logistic regression takes no gaps, so everyone gets the complete rows."""
    table = pd.read_csv(folder / "surveys" / "chile.csv", index_col=0).dropna()
    answers = pd.Categorical(table.vote).codes
    folds = list(KFold(10, shuffle=True, random_state=1).split(table))

    def scored(name: str, predict: object) -> Row:
        chances = np.empty((len(table), answers.max() + 1))
        for train, test in folds:
            chances[test] = predict(train, test)
        loss = -np.log(chances[np.arange(len(table)), answers]).mean()
        return {
            "Predictor": name,
            "Accuracy": f"{np.mean(chances.argmax(axis=1) == answers):.1%}",
            "Log loss": f"{loss:.4f}",
        }

    def regression(inputs: pd.DataFrame) -> object:
        model = LogisticRegression(max_iter=1000)
        return lambda train, test: model.fit(inputs.iloc[train], answers[train]).predict_proba(inputs.iloc[test])

    def machine(data: pd.DataFrame, targets: str | None) -> object:
        def predict(train: np.ndarray, test: np.ndarray) -> pd.DataFrame:
            model = bmq.fit(Machine.fully_connected(list(data)), data.iloc[train], targets=targets, seed=0).model
            return bmq.classify(model, data.iloc[test], "vote")

        return predict

    for num_bins in (5, 10):
        data = bmq.read_data(table, bins=num_bins)
        yield scored(f"{num_bins} bins: logistic regression", regression(pd.get_dummies(data.drop(columns="vote"))))
        yield scored(f"{num_bins} bins: `fit`", machine(data, None))
        yield scored(f'{num_bins} bins: `fit(targets="vote")`', machine(data, "vote"))
    raw = pd.get_dummies(table.drop(columns="vote"), dtype=float)
    yield scored("The numbers themselves: logistic regression", regression((raw - raw.mean()) / raw.std()))


def one_hot(folder: Path) -> Iterator[Row]:
    for name, nade in _NADE.items():
        train, valid, test = datasets.splits(folder, name)
        data = _with_groups(train, name)
        result, seconds = timed(bmq.fit, Machine.fully_connected(list(data)), data, validation=valid, seed=0)
        score = bmq.log_likelihood(result.model, test, seed=0)
        yield {
            "Data": name,
            "NADE, not told": f"{nade}",
            "Test NLL, told the groups": f"{-score.value:.3f} ± {score.stderr:.2f}",
            "Training": duration(seconds),
        }


def codings(folder: Path) -> Iterator[Row]:
    """One distribution in each coding, so that only the sampling differs."""
    tables = {"chile": bmq.read_data(folder / "surveys" / "chile.csv", bins=5)}
    tables["adult"] = _with_groups(datasets.splits(folder, "adult").train, "adult")
    for name, data in tables.items():
        model = bmq.fit(Machine.fully_connected(list(data)), data, steps=2000, seed=0).model
        starts = bmq.sample(model, num_reads=2048, seed=0).record.sample
        same = np.eye(len(model.labels)), np.zeros(len(model.labels))
        walls, *to_units = _as_domain_walls(model)
        contenders = {
            "A unit for each value, a column at a time": (model, *same),
            "A unit for each value, single flips": (Machine.from_bqm(model.to_bqm()), *same),
            "Domain walls, single flips": (walls, *to_units),
        }
        yield {"Model": name} | {coding: _sweeps_to_forget(model, starts, *own) for coding, own in contenders.items()}


def _with_groups(rows: np.ndarray, name: str) -> pd.DataFrame:
    edges = np.cumsum([0, *_GROUP_SIZES[name]])
    return bmq.read_data(rows, one_hot=itertools.starmap(range, itertools.pairwise(edges)))


def _misfits(data: pd.DataFrame, drawn: pd.DataFrame, size: int) -> np.ndarray:
    """Of each cell in the tables of every `size` columns, in standard errors of the data's own share."""
    misfits = []
    for names in map(list, itertools.combinations(data, size)):
        counts = data[names].value_counts()
        theirs, ours = (counts / counts.sum()).align(drawn[names].value_counts(normalize=True), fill_value=0)
        # One more row is allowed for, since a cell that is empty in the data has no error by the usual formula.
        variances = (ours * (1 - ours) + 1 / counts.sum()) / counts.sum()
        misfits += list(np.abs(ours - theirs) / np.sqrt(variances))
    return np.array(misfits)


def _as_domain_walls(model: Machine, penalty: float = 200.0) -> tuple[Machine, np.ndarray, np.ndarray]:
    """The machine over units d for "past the first value" and so on; and A and c, where its own are x = A·d + c."""
    maps, offsets, penalties = [], [], []
    for variable in model.variables:
        width, has_a_unit = variable.width, np.arange(len(variable.values)) != variable.reference
        maps.append((np.eye(width + 1, width, -1) - np.eye(width + 1, width))[has_a_unit])
        offsets.append(np.eye(width + 1)[0][has_a_unit])
        penalties.append(penalty * np.eye(width, k=1))
    linear, offset, chain = scipy.linalg.block_diag(*maps), np.concatenate(offsets), scipy.linalg.block_diag(*penalties)
    weights = model.weights.toarray()
    biases = linear.T @ (model.biases + weights @ offset) - chain.sum(axis=0)
    links = np.triu(linear.T @ weights @ linear, 1) + chain
    return Machine(biases, links + links.T), linear, offset


def _sweeps_to_forget(
    model: Machine, starts: np.ndarray, coded: Machine, linear: np.ndarray, offset: np.ndarray
) -> str:
    """Until no column agrees with its start by more than a tenth of the way from chance to always."""
    before = bmq.read_data(starts, model=model)
    by_chance = before.apply(lambda column: (column.value_counts(normalize=True) ** 2).sum())
    states, lag = np.linalg.solve(linear, (starts - offset).T).T.round().astype(np.int8), 1
    while lag <= _LONGEST_LAG:
        reads = bmq.sample(coded, num_reads=len(states), initial_states=states, num_sweeps=lag, seed=0)
        after = bmq.read_data((reads.record.sample @ linear.T + offset).round(), model=model)
        if (((before == after).mean() - by_chance) / (1 - by_chance)).max() < 0.1:
            return f"{lag:,}"
        lag *= 2
    return f"over {_LONGEST_LAG:,}"
