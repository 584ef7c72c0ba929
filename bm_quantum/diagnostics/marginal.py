"""The energy and temperature of reads that lack some units, which are summed out."""

import functools
import math
from collections.abc import Callable

import numpy as np
import scipy.sparse
from scipy.optimize import brentq, minimize_scalar
from scipy.special import expit, softmax

from bm_quantum.diagnostics.temperature import (
    FEWEST_EXCITATIONS,
    FEWEST_SUPPORTING_DRAWS,
    Temperature,
    global_stderr,
    typical_cost,
)
from bm_quantum.kernels import groups
from bm_quantum.kernels.network import Network
from bm_quantum.samplers.annealing import effective_share

# The search for β starts where a typical flip costs one nat, and doubles or halves it at most this often.
_MOST_DOUBLINGS = 10
_DENSITY_WORTH_A_FULL_MATRIX = 0.05


class Marginal:
    """p(v) ∝ exp(−β·F(v)) of the units that were read. The rest must have no links among themselves.

    Unlike an energy, the free energy F depends on β. Rows have a 0/1 column for each unit that was read.
    """

    def __init__(self, network: Network, is_read: np.ndarray) -> None:
        topology = network.topology
        weights = scipy.sparse.csr_array((network.weights, (topology.first, topology.second)), (network.num_units,) * 2)
        weights, read, unread = weights + weights.T, np.flatnonzero(is_read), np.flatnonzero(~is_read)
        self._biases, self._unread_biases = network.biases[read], network.biases[unread]
        self._among_read, self._links = weights[read][:, read], weights[read][:, unread].tocoo()
        is_dense = self._links.nnz > _DENSITY_WORTH_A_FULL_MATRIX * len(read) * len(unread)
        self._to_unread = self._links.toarray() if is_dense else self._links.tocsr()
        count = self._links.nnz
        self._link_owners = scipy.sparse.csr_array(
            (np.ones(count), (np.arange(count), self._links.row)), (count, len(read))
        )
        self._bounds = groups.bounds_of(topology.groups_among(read), len(read))
        self.flip_work = self._links.nnz + len(read)

    def free_energies(self, rows: np.ndarray, beta: float) -> np.ndarray:
        """β·F of each row."""
        own_energies, gaps = self._terms(rows)
        return beta * own_energies - np.logaddexp(0, beta * gaps).sum(axis=1)

    def flip_costs(self, rows: np.ndarray, beta: float) -> np.ndarray:
        """The rise in β·F from flipping each unit of each row, shaped like `rows`."""
        links, changes = self._links, 1.0 - 2 * rows
        gaps = beta * self._terms(rows)[1]
        moved = gaps[:, links.col] + beta * changes[:, links.row] * links.data
        unread_gain = np.logaddexp(0, moved) - np.logaddexp(0, gaps)[:, links.col]
        costs = -beta * changes * (self._biases + rows @ self._among_read) - unread_gain @ self._link_owners
        has_groups = len(self._bounds) <= rows.shape[1]
        return np.where(groups.barred(rows, self._bounds), np.inf, costs) if has_groups else costs

    def local_temperature(self, rows: np.ndarray, counts: np.ndarray) -> Temperature:
        """Maximise the marginal's pseudo-likelihood, with a sandwich error that treats rows as independent."""

        def row_losses(beta: float) -> np.ndarray:
            return np.logaddexp(0, -self.flip_costs(rows, beta)).sum(axis=1)

        @functools.cache
        def loss(beta: float) -> float:
            return float(counts @ row_losses(beta))

        scale = typical_cost(self.flip_costs(rows, 1.0))
        if scale < 1e-9 or (rough := _downhill(loss, 1 / scale)) is None:
            return Temperature()
        beta = float(minimize_scalar(loss, bounds=(rough / 2, 2 * rough), options={"xatol": 1e-4 * rough}).x)

        step = 0.01 * beta
        below, at, above = (row_losses(beta + shift) for shift in (-step, 0, step))
        scores, curvature = (above - below) / (2 * step), counts @ (above - 2 * at + below) / step**2
        if not curvature > 0 or counts @ (self.flip_costs(rows, beta) < 0).sum(axis=1) < FEWEST_EXCITATIONS:
            return Temperature()
        return Temperature(beta, math.sqrt(counts @ scores**2) / float(curvature))

    def global_temperature(self, rows: np.ndarray, counts: np.ndarray, reference: np.ndarray, at: float) -> Temperature:
        """The β of greatest likelihood, at which the rows' expected energy equals the model's.

        `reference` holds true draws at β = `at`, which are reweighted. The answer is undetermined if it lies too
        far from there for that.
        """
        reference_free_energies = self.free_energies(reference, at)

        def weights(beta: float) -> np.ndarray:
            return softmax(reference_free_energies - self.free_energies(reference, beta))

        def excess(beta: float) -> float:
            ours = np.average(self._expected_energies(rows, beta), weights=counts)
            return float(weights(beta) @ self._expected_energies(reference, beta) - ours)

        # Walk from `at` in steps that the reference can follow, until the two energies cross.
        spread = float(self._expected_energies(reference, at).std())
        direction = math.copysign(1, excess(at))
        if spread < 1e-9:
            return Temperature()
        steps = at + direction * np.array([0, 0.25, 0.5, 1, 2, 3, 5]) / spread
        crossing = next((k for k in range(1, len(steps)) if direction * excess(steps[k]) <= 0), None)
        if crossing is None:
            return Temperature()
        beta = float(brentq(excess, steps[crossing - 1], steps[crossing], xtol=1e-4 / spread))
        shares = weights(beta)
        support = float(effective_share(shares)) * len(reference)
        if support < FEWEST_SUPPORTING_DRAWS:
            return Temperature()
        variance = float(np.cov(self._expected_energies(reference, beta), aweights=shares, ddof=0))
        return Temperature(beta, global_stderr(self._expected_energies(rows, beta), counts, variance, support))

    def _expected_energies(self, rows: np.ndarray, beta: float) -> np.ndarray:
        """The mean energy given each row, which is the slope of β·F."""
        own_energies, gaps = self._terms(rows)
        return own_energies - (gaps * expit(beta * gaps)).sum(axis=1)

    def _terms(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's energy with the unread units off, and their energy gaps."""
        own_energies = -rows @ self._biases - ((rows @ self._among_read) * rows).sum(axis=1) / 2
        return own_energies, self._unread_biases + rows @ self._to_unread


def _downhill(loss: Callable[[float], float], beta: float) -> float | None:
    """A β whose loss is under that of its half and of its double, if there is one within reach."""
    for _ in range(_MOST_DOUBLINGS):
        best = min((beta, beta / 2, 2 * beta), key=loss)
        if best == beta:
            return beta
        beta = best
    return None
