"""A restricted Boltzmann machine with scikit-learn's conventions."""

import copy
import math
from typing import Any, Self

import numpy as np
import scipy.sparse
from scipy.special import expit

from bm_quantum.choice import choose_sampler, is_bare_qpu
from bm_quantum.errors import InputError, missing_extra
from bm_quantum.inference.estimate import Estimate
from bm_quantum.inference.likelihood import log_likelihood
from bm_quantum.inference.partition import log_partition
from bm_quantum.inference.recall import encode
from bm_quantum.learning.fitting import FitResult, fit
from bm_quantum.limits import check_count
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.sampling import sample

try:
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data
except ImportError:
    raise missing_extra("sklearn", "BoltzmannEstimator") from None

__all__ = ["BoltzmannEstimator"]

_ROWS_FROM_FRACTIONS, _MOST_DRAWS_OF_A_ROW = 20_000, 16
_RARE_SHARE = 0.02


class BoltzmannEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Stands in for `BernoulliRBM`, with a true likelihood, NaN for gaps, and any sampler.

    A value between 0 and 1 is the chance that the unit is on. If the training data reaches beyond those,
    as spins and grey levels do, its whole range is mapped onto them.

    Args:
        n_components: The number of hidden units.
        sampler: As in `fit`. Clones share a QPU's budget, so one budget covers a whole search.
        budget: Seconds of QPU access time, for a sampler given by name.
        n_iter: Make as many updates as `BernoulliRBM` would in this many passes. By default `fit` chooses.
        learning_rate, batch_size, l1, l2: As in `fit`. The rate is Adam's, and is best left alone.

    Attributes:
        model_, history_: What `fit` returned.
        components_, intercept_hidden_, intercept_visible_: As in `BernoulliRBM`.
    """

    def __init__(
        self,
        n_components: int = 256,
        *,
        sampler: Any = "gibbs",
        budget: float | None = None,
        n_iter: int | None = None,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        l1: float = 0.0,
        l2: float | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.sampler = sampler
        self.budget = budget
        self.n_iter = n_iter
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.l1 = l1
        self.l2 = l2
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        chances = self._start(X)
        steps = None if self.n_iter is None else check_count("n_iter", self.n_iter) * self._batches(chances)
        return self._train(chances, steps, None)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """One pass over `X`, with the chains and the optimiser going on from the last call."""
        earlier = getattr(self, "_result", None)
        chances = self._start(X) if earlier is None else self._chances(X)
        return self._train(chances, self._batches(chances), earlier or True)

    def transform(self, X: Any) -> np.ndarray:
        """P(hidden unit is on | row)."""
        chances = self._chances(X)
        kind = chances.dtype if chances.dtype.kind == "f" else np.float64
        hidden = chances @ self.components_.T.astype(kind) + self.intercept_hidden_.astype(kind)
        expit(hidden, out=hidden)
        if (has_gaps := np.isnan(hidden[:, 0])).any():
            hidden[has_gaps] = encode(self.model_, chances[has_gaps].round())
        return hidden

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-likelihood in nats, with fractions rounded to 0 or 1."""
        rows = self._chances(X).round()
        if not self._log_z:
            self._log_z.append(log_partition(self.model_, seed=self._seed, tolerance=0.05, effort=0.2))
        return np.asarray(log_likelihood(self.model_, rows, seed=self._seed, log_z=self._log_z[0]).per_row)

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Fresh 0/1 rows from the model, by the estimator's sampler."""
        check_is_fitted(self)
        seed = self._rng if random_state is None else _seed_from(random_state)
        reads = sample(self.model_, self._sampler(), num_reads=n_samples, seed=seed, budget=self._own_budget())
        return np.array(reads.record.sample[:, : self.n_features_in_])

    def gibbs(self, v: Any) -> np.ndarray:
        """One step of block Gibbs sampling from the rows `v`, as in `BernoulliRBM`.

        Args:
            v: Rows of the visible units, or one row as a vector.

        Returns:
            Booleans in the shape of `v`.

        Raises:
            ValueError: If the estimator is not fitted, or the rows do not fit it.
        """
        shape = v.shape if hasattr(v, "shape") else np.shape(v)
        if len(shape) == 1:
            row = v.to_frame().T if hasattr(v, "to_frame") else np.reshape(v, (1, -1))
            return self.gibbs(row)[0]
        hidden = self._draw(np.asarray(self.transform(v)))
        return self._draw(expit(hidden @ self.components_ + self.intercept_visible_))

    def _start(self, X: Any) -> np.ndarray:
        values = self._validated(X, reset=True)
        known = values[~np.isnan(values)] if values.dtype.kind == "f" and np.isnan(values.max()) else values
        low, high = float(known.min(initial=1)), float(known.max(initial=0))
        self._range = (0.0, 1.0) if low >= 0 and high <= 1 else (float(known.min()), high)
        if self._range != (0.0, 1.0) and np.mean((known != 0) & (known != 1)) < _RARE_SHARE:
            _refuse_slips(values)
        self._seed = _seed_from(self.random_state)
        self._rng = np.random.default_rng(self._seed)
        return self._rescaled(values)

    def _chances(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._rescaled(self._validated(X, reset=False))

    def _validated(self, X: Any, *, reset: bool) -> np.ndarray:
        values = validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan")
        return np.asarray(values.toarray() if scipy.sparse.issparse(values) else values)

    def _rescaled(self, values: np.ndarray) -> np.ndarray:
        low, high = self._range
        if (low, high) != (0, 1):
            return np.clip((values - low) / (high - low or 1), 0, 1)
        return values.view(np.int8) if values.dtype == bool else values.clip(0, 1)

    def _draw(self, chances: np.ndarray) -> np.ndarray:
        return np.asarray(self._rng.random(chances.shape, np.float32) < chances)

    def _batches(self, rows: np.ndarray) -> int:
        return math.ceil(len(rows) / (10 if self.batch_size is None else check_count("batch_size", self.batch_size)))

    def _train(self, rows: np.ndarray, steps: int | None, carry: FitResult | bool | None) -> Self:
        earlier = carry if isinstance(carry, FitResult) else None
        if rows.dtype.kind == "f" and ((rows > 0) & (rows < 1)).any():
            rows = np.tile(rows, (min(_MOST_DRAWS_OF_A_ROW, _ROWS_FROM_FRACTIONS // len(rows) + 1), 1))
            rows = np.where(np.isnan(rows), np.float32(np.nan), self._draw(rows))
        model = earlier.model if earlier else BoltzmannMachine.restricted(rows.shape[1], self.n_components)
        options = {name: getattr(self, name) for name in ("learning_rate", "batch_size", "l1", "l2")}
        options |= {"steps": steps, "budget": self._own_budget(), "progress": bool(self.verbose), "carry": carry}
        self._result = fit(model, rows, self._sampler(), seed=self._rng if earlier else self._seed, **options)
        self.model_, self.history_, self._log_z = self._result.model, self._result.history, list[Estimate]()
        self.components_ = self.model_.network.weights.reshape(self.n_components, -1).copy()
        self.intercept_visible_, self.intercept_hidden_ = np.split(self.model_.biases, [rows.shape[1]])
        self._n_features_out = self.n_components
        return self

    def _sampler(self) -> Any:
        """A QPU given by name is opened once, so that its budget covers every fit of every clone."""
        if not isinstance(self.sampler, str) or self.sampler not in ("qpu", "auto"):
            return self.sampler
        opened = self.__dict__.setdefault("_opened", {})
        if (key := (self.sampler, self.budget)) not in opened:
            opened[key] = choose_sampler(self.sampler, budget=self.budget)
        return opened[key]

    def _own_budget(self) -> float | None:
        return self.budget if self._sampler() is self.sampler else None

    def __sklearn_clone__(self) -> Any:
        self._sampler()
        original = copy.copy(self)
        # A copy of a QPU's sampler would have a budget of its own, so clones share the one object.
        is_shared = is_bare_qpu(self.sampler)
        original.sampler = None if is_shared else self.sampler
        twin = super(BoltzmannEstimator, original).__sklearn_clone__()
        twin.sampler = self.sampler if is_shared else twin.sampler
        twin._opened = self.__dict__.setdefault("_opened", {})
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """A fitted estimator is saved without its QPU. An unfitted one is bound for a worker, and is refused."""
        state = dict(super().__getstate__())
        return state | {"_opened": {}} if "model_" in state and "_opened" in state else state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _seed_from(random_state: Any) -> int:
    is_whole = isinstance(random_state, int | np.integer)
    return int(random_state if is_whole else check_random_state(random_state).randint(2**31))


def _refuse_slips(values: np.ndarray) -> None:
    row, column = np.argwhere((values < 0) | (values > 1))[0]
    raise InputError(f"Row {row}, column {column} holds {values[row, column]} among 0s and 1s; correct it.")
