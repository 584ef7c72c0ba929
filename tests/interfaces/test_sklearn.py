import pickle

import numpy as np
import oracle
import pandas as pd
import pytest
from processes import python
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import bm_quantum as bmq
from bm_quantum.sklearn import BoltzmannEstimator

TRUTH = oracle.two_modes(6, 0.05, -0.35)
DATA = oracle.draws(TRUTH, 1500)
BEST = oracle.log_likelihoods(TRUTH, DATA).mean()


@parametrize_with_checks([BoltzmannEstimator(4, n_iter=5)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_it_agrees_with_the_model_and_with_bernoulli_rbm():
    ours, rows = BoltzmannEstimator(3, n_iter=10, random_state=0).fit(DATA), oracle.with_gaps(DATA[:50], 0.1)
    np.testing.assert_allclose(ours.score_samples(rows), oracle.log_likelihoods(ours.model_, rows))
    np.testing.assert_allclose(ours.transform(rows), oracle.conditionals(ours.model_, rows)[:, 6:])
    theirs, fractions = BernoulliRBM(3).fit(DATA), np.random.default_rng(0).random((9, 6))
    theirs.components_, theirs.intercept_hidden_ = ours.components_, ours.intercept_hidden_
    np.testing.assert_allclose(ours.transform(fractions), theirs.transform(fractions))
    assert ours.score(DATA) > BEST - 0.03
    for drawn in (ours.sample(4000), ours.gibbs(ours.sample(4000))):
        np.testing.assert_allclose(drawn.mean(axis=0), DATA.mean(axis=0), atol=5 * 0.5 / np.sqrt(4000))


def test_gibbs_takes_one_vector():
    first, second = (BoltzmannEstimator(3, n_iter=1, random_state=0).fit(DATA) for _ in range(2))
    np.testing.assert_array_equal(first.gibbs(DATA[0]), second.gibbs(DATA[:1])[0], strict=True)
    assert first.gibbs(DATA[0].tolist()).shape == (6,)


def test_fractions_are_chances_and_a_slip_is_refused():
    chances = np.tile([0.2, 0.7], (2000, 1))
    drawn = BoltzmannEstimator(1, n_iter=3, random_state=0).fit(chances).sample(10_000)
    np.testing.assert_allclose(drawn.mean(axis=0), [0.2, 0.7], atol=0.03)
    with pytest.raises(ValueError, match="Row 1500, column 2"):
        BoltzmannEstimator(1).fit(np.vstack([DATA, [0, 0, 2, 0, 0, 0]]))


def test_partial_fit_goes_on_learning():
    estimator = BoltzmannEstimator(3, random_state=0)
    for batch in np.tile(DATA, (4, 1)).reshape(-1, 100, 6):
        estimator = pickle.loads(pickle.dumps(estimator.partial_fit(batch)))
    assert estimator.score(DATA) > BEST - 0.15


def test_in_a_pipeline_and_a_search():
    frame = pd.DataFrame(DATA[:, 1:], columns=list("abcde"))
    pipeline = make_pipeline(BoltzmannEstimator(n_iter=5, random_state=0), LogisticRegression())
    search = GridSearchCV(pipeline, {"boltzmannestimator__n_components": [1, 3]}, cv=2).fit(frame, DATA[:, 0])
    assert search.best_score_ > 0.85


def test_one_budget_covers_a_whole_search(server):
    estimator = BoltzmannEstimator(2, sampler="qpu", budget=0.6, random_state=0)
    with pytest.warns(Warning, match="fits failed|non-finite"):
        GridSearchCV(estimator, {"l2": [0, 0.1]}, cv=2, refit=False).fit(DATA)
    assert 0 < server.qpu.billed <= 0.6
    with pytest.raises(bmq.InputError, match="cannot be pickled"):
        pickle.dumps(estimator)


@pytest.mark.parametrize("extra", ["sklearn", "torch"])
def test_a_missing_extra_says_how_to_install_it(extra):
    code = f"""
import sys
sys.modules["{extra}"] = None
try:
    import bm_quantum.{extra}
except ImportError as error:
    print(error)
"""
    assert f'pip install ".[{extra}]"' in python(code)
