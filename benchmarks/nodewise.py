"""The usual way to find a sparse network: an L1 logistic regression of each spin on the rest, in scikit-learn."""

import math

import numpy as np
from scipy.special import log_expit
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV

# glmnet's path has up to 100 penalties. These few, over the range that matters, find as much in less time.
_PENALTIES, _SMALLEST_PENALTY = 25, 0.01
# IsingFit's default.
_GAMMA = 0.25
# The quickest of its L1 solvers here, and like glmnet's.
_SOLVER = {"solver": "newton-cd-gram", "tol": 1e-3}


def links_by_ebic(rows: np.ndarray) -> np.ndarray:
    """As IsingFit does: each spin's penalty has the best extended BIC, and both ends must want a link."""
    return _agreed(rows, _by_ebic)


def links_by_cross_validation(rows: np.ndarray) -> np.ndarray:
    """Each spin's penalty has the best log loss over five folds, and both ends must want a link."""
    return _agreed(rows, _by_cross_validation)


def _agreed(rows: np.ndarray, regress) -> np.ndarray:
    size = rows.shape[1]
    features = (rows - rows.mean(axis=0)) / rows.std(axis=0).clip(min=1e-9)
    is_wanted = np.zeros((size, size), bool)
    for spin in range(size):
        others, outcomes = np.arange(size) != spin, rows[:, spin]
        largest_penalty = np.abs((outcomes - outcomes.mean()) @ features[:, others]).max()
        penalties = largest_penalty * np.geomspace(1, _SMALLEST_PENALTY, _PENALTIES)
        is_wanted[spin, others] = regress(features[:, others], outcomes, penalties) != 0
    return is_wanted & is_wanted.T


def _by_ebic(features: np.ndarray, outcomes: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """The path is left once the criterion is clearly past its best, which spares the slow, dense fits."""
    cost = math.log(len(outcomes)) + 2 * _GAMMA * math.log(features.shape[1])
    best, best_score = None, math.inf
    fitted = LogisticRegression(l1_ratio=1, warm_start=True, **_SOLVER)
    for penalty in penalties:
        fitted.set_params(alpha=penalty).fit(features, outcomes)
        log_likelihood = log_expit((2 * outcomes - 1) * fitted.decision_function(features)).sum()
        score = cost * np.count_nonzero(fitted.coef_) - 2 * log_likelihood
        if score < best_score:
            best, best_score = fitted.coef_[0].copy(), score
        elif score > best_score + 5 * cost:
            break
    return best


def _by_cross_validation(features: np.ndarray, outcomes: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    options = {"l1_ratios": (1,), "cv": 5, "scoring": "neg_log_loss"}
    return LogisticRegressionCV(alphas=penalties[::3], **options, **_SOLVER).fit(features, outcomes).coef_[0]
