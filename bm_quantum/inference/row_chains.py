"""Chains for many rows at once, each with its known values held. They answer only for rows whose chains mix."""

import numpy as np
from scipy.special import logsumexp, softmax

from bm_quantum.data.table import GAP
from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.chances import mean_spins
from bm_quantum.kernels.lanes import ALL_LANES, LANES
from bm_quantum.kernels.network import Network
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.samplers.bridge import cross_rows
from bm_quantum.samplers.convexity import has_one_mode
from bm_quantum.samplers.equilibrium import LONGEST_LAG_OF_ONE_MODE
from bm_quantum.samplers.mixture import mean_field_biases
from bm_quantum.samplers.runner import sweep_time
from bm_quantum.samplers.scouts import send_scouts, sweeps_to_forget
from bm_quantum.samplers.survey import LAGS_TO_A_READ, Survey

# Most of these are there to search for modes. Where there can be only one, a single block will do.
BLOCKS_OF_A_ROW = 4
# With fewer rows than this, that saves less than it takes to find out.
FEWEST_ROWS_TO_TEST = 32
_ROWS_OF_A_PILOT = 8
# Chains that need more sweeps than this to forget take longer than the bridges of a row on its own.
_LONGEST_LAGS, _WORK_OF_A_LAG = (256, 2048), 1e7
# A row that is still short of its tolerance after this many is left for methods that take more care.
_MOST_READINGS, _MOST_BRIDGES = 512, 64
_FIRST_READINGS = 2
_ISLAND_SIZE, _STRIDE = 8, 0.3


class RowChains:
    """Scouts for each of `rows`, which cover all the units and are negative where unknown.

    Args:
        common_lag: From the function of that name. Unless it is 0, plain chains take the place of scouts.

    Attributes:
        lags: The sweeps in which each row's chains forget their starts; 0 if they do not.
    """

    def __init__(
        self,
        network: Network,
        rows: np.ndarray,
        hints: np.ndarray | None,
        rng: np.random.Generator,
        common_lag: int = 0,
    ) -> None:
        self._network, self._rows, self._rng = network, rows, rng
        self._blocks = 1 if common_lag else BLOCKS_OF_A_ROW
        known, free = self._words(rows > 0), self._words(rows < 0)
        if common_lag:
            states, self.lags = known, np.full(len(rows), common_lag)
            gibbs.sweep(network, states, rng, beta=0.0, free=free)
            gibbs.sweep(network, states, rng, LAGS_TO_A_READ * common_lag // 2, free=free)
        else:
            states = scouts_of_rows(network, known, free, hints, rng)
            longest_lag = np.clip(_WORK_OF_A_LAG / sweep_time(network), *_LONGEST_LAGS)
            self.lags = sweeps_to_forget(network, states, rng, longest_lag, free, len(rows))
        self._states = states.reshape(len(rows), self._blocks, -1)
        for lag in np.unique(self.lags[self.lags > 0]):
            self._sweep(np.flatnonzero(self.lags == lag), LAGS_TO_A_READ * lag // 2)

    def chances(self, units: np.ndarray, stderr: float) -> tuple[np.ndarray, np.ndarray]:
        """Each row's P(on) for `units`, and their largest standard error, which is infinite where there are none."""
        result, errors = self._rows[:, units].astype(np.float64), np.full(len(self._rows), np.inf)
        is_unknown = result < 0
        wanted = np.flatnonzero(is_unknown.any(axis=0))
        for lag in np.unique(self.lags[self.lags > 0]):
            rows, readings = np.flatnonzero(self.lags == lag), 0
            totals = np.zeros((len(wanted), len(rows), self._blocks * LANES), np.float32)
            while len(rows) and readings < _MOST_READINGS * BLOCKS_OF_A_ROW // self._blocks:
                # Each round doubles the readings. The first has as many values, however many chains there are.
                for _ in range(readings or _FIRST_READINGS * BLOCKS_OF_A_ROW // self._blocks):
                    states = self._sweep(rows, lag // 2)
                    totals += mean_spins(self._network, states, units[wanted]).reshape(totals.shape)
                    readings += 1
                # Chains are independent, however alike one chain's readings are.
                means, deviations = (1 + totals.mean(axis=2).T / readings) / 2, totals.std(axis=2).T / readings / 2
                cells = np.ix_(rows, wanted)
                result[cells] = np.where(is_unknown[cells], means, result[cells])
                errors[rows] = (deviations * is_unknown[cells]).max(axis=1, initial=0) / np.sqrt(totals.shape[2] - 1)
                is_short = errors[rows] > stderr
                rows, totals = rows[is_short], totals[:, is_short]
        return result, errors

    def log_masses(self, stderr: float) -> tuple[np.ndarray, np.ndarray]:
        """Each row's log Σ exp(−E), and its standard error as in `chances`. Only rows with one mode get them."""
        values, errors = np.full(len(self._rows), np.nan), np.full(len(self._rows), np.inf)
        rows = np.flatnonzero((self.lags > 0) & (self.lags <= LONGEST_LAG_OF_ONE_MODE))
        if not len(rows):
            return values, errors
        owners = np.repeat(np.arange(len(rows)), self._blocks * LANES)
        biases = mean_field_biases(self._network, self._sweep(rows, 0), owners)
        estimates = np.zeros((len(rows), 0))
        for number in range(1, _MOST_BRIDGES + 1):
            more = cross_rows(
                self._network, self._rows[rows], biases, BLOCKS_OF_A_ROW * LANES, _ISLAND_SIZE, _STRIDE, self._rng
            )
            estimates = np.hstack([estimates, more])
            values[rows] = logsumexp(estimates, axis=1) - np.log(estimates.shape[1])
            spreads = np.maximum(softmax(estimates, axis=1).std(axis=1) * estimates.shape[1], estimates.std(axis=1))
            errors[rows] = np.maximum(spreads / np.sqrt(estimates.shape[1] - 1), 1e-6)
            is_within_reach = errors[rows] ** 2 * number <= 2 * _MOST_BRIDGES * stderr**2
            goes_on = (errors[rows] > stderr) & is_within_reach
            rows, biases, estimates = rows[goes_on], biases[:, goes_on], estimates[goes_on]
            if not len(rows):
                break
        return values, errors

    def draws(self, owners: np.ndarray) -> np.ndarray:
        """A fresh joint draw for each entry of `owners`, which are numbers of rows whose chains mix."""
        copies = self._blocks * LANES
        chains = owners * copies + self._rng.integers(copies, size=len(owners))
        states = bits.take(self._states.reshape(-1, self._network.num_units), chains)
        free = bits.pack(self._rows[owners] < 0)
        gibbs.sweep(self._network, states, self._rng, LAGS_TO_A_READ * self.lags[owners].max(initial=0), free=free)
        return bits.unpack(states, len(owners))

    def survey(self, row: int) -> Survey:
        """One row's chains, over its unknown units alone."""
        return Survey(self._states[row].compress(self._rows[row] < 0, axis=1), int(self.lags[row]))

    def _sweep(self, rows: np.ndarray, num_sweeps: int) -> np.ndarray:
        """Advance these rows' chains, and return their packed states."""
        states = self._states[rows].reshape(-1, self._network.num_units)
        gibbs.sweep(self._network, states, self._rng, num_sweeps, free=self._words(self._rows[rows] < 0))
        self._states[rows] = states.reshape(len(rows), self._blocks, -1)
        return states

    def _words(self, is_set: np.ndarray) -> np.ndarray:
        """Packed states in which every chain of a row is that row."""
        return np.repeat(is_set * ALL_LANES, self._blocks, axis=0)


def common_lag(model: BoltzmannMachine, rows: np.ndarray, rng: np.random.Generator) -> int:
    """If each of many visible rows is sure to have one mode, the longest lag that a few of them show; or else 0."""
    if len(rows) < FEWEST_ROWS_TO_TEST:
        return 0
    is_free = model.graph.widen(rows.min(axis=0, keepdims=True), GAP)[0] < 0
    if not has_one_mode(model.network, is_free, model.graph.topology.is_grouped):
        return 0
    # The rows with the most unknown units have the most links left among them.
    emptiest = np.argsort(np.count_nonzero(rows < 0, axis=1))[-_ROWS_OF_A_PILOT:]
    lags = RowChains(model.network, model.graph.widen(rows[emptiest], GAP), model.hints, rng).lags
    return int(lags.max()) if lags.all() and lags.max() <= LONGEST_LAG_OF_ONE_MODE else 0


def scouts_of_rows(
    network: Network, known: np.ndarray, free: np.ndarray, hints: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """As `send_scouts`, with `BLOCKS_OF_A_ROW` for each row, of which the last starts from the model's `hints`."""
    states = send_scouts(network, known, free, rng)
    if hints is not None:
        last = slice(BLOCKS_OF_A_ROW - 1, None, BLOCKS_OF_A_ROW)
        mixed_hints = bits.take(hints, rng.integers(len(hints) * LANES, size=len(states[last]) * LANES))
        states[last] = known[last] | (mixed_hints & free[last])
    return states
