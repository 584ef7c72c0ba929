"""A count of a network's rigid modes, which are too many and too alike for clusters to tell apart.

A mode is *rigid* if a sweep leaves its units' chances as they were, as when a wide restricted machine's hidden units
are stuck. No bridge gets into one from outside, so each that matters needs a component of its own. In return its units
are independent, so one state gives its mass, and a search can go on until it finds no more.
"""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.lanes import LANES
from bm_quantum.samplers.climbers import Climbers
from bm_quantum.samplers.mixture import unit_chances
from bm_quantum.samplers.modes import LEAST_DISTANCE, Hints, Modes
from bm_quantum.samplers.runner import Runner, sweep_time
from bm_quantum.samplers.scouts import SWEEPS_OF_A_SCOUT, scout_whole

_MOST_COUNTED, _MOST_COMPONENTS = 1024, 256
# A mode that is this many nats lighter than Z is not counted.
_NEGLIGIBLE = 10.0
# Independent units that are this near to a mode, in squared standard deviations, draw from it well enough.
_SLIGHT_DISTANCE = 2.0
# The search ends when a wave of scouts, as large as all before it, adds less than this share of Z.
_SLIGHT_SHARE = 0.002
_PARTIES_OF_A_FIRST_WAVE, _BLOCKS_OF_A_PARTY = 2, 16
_WORK_OF_A_HINTS_VALUE = 40


class Census:
    """The distinct rigid modes among all the hints that it has been given. Masses are logarithms."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._climbers = runner, Climbers(runner.network)
        self._chances, self._masses = np.empty((0, runner.network.num_units), np.float32), np.empty(0)
        self._log_z = self._unseen_mass = self._left_out_mass = -math.inf

    def raise_log_z(self, log_z: float) -> None:
        """Modes are judged beside the highest guess so far."""
        self._log_z = max(self._log_z, log_z)

    def add(self, hints: Hints) -> None:
        """Count the modes that are new, from the heaviest down."""
        self.raise_log_z(hints.masses.max())
        hints = hints.where(hints.masses > self._log_z - _NEGLIGIBLE)
        if not len(hints.rows) or len(self._masses) == _MOST_COUNTED:
            return
        chances, is_rigid = self._chances_and_rigidity(hints.rows)
        angles = _angles(chances)
        is_new = is_rigid & (_distances(angles, _angles(self._chances)) > LEAST_DISTANCE).all(axis=1)
        heaviest_first = np.flatnonzero(is_new)[np.argsort(-hints.masses[is_new])]
        new = list(islice(_without_repeats(angles, heaviest_first), _MOST_COUNTED - len(self._masses)))
        self._chances = np.concatenate([self._chances, chances[new]])
        self._masses = np.concatenate([self._masses, hints.masses[new]])
        self.raise_log_z(_total(self._masses))

    def search(self, most_work: float) -> None:
        """If there are rigid modes, send ever larger waves of scouts and climbers until one finds next to nothing."""
        began, sent = self._runner.work, 0
        while 0 < len(self._masses) < _MOST_COUNTED and 2 * (self._runner.work - began) <= most_work:
            known, wave = len(self._masses), max(sent, _PARTIES_OF_A_FIRST_WAVE)
            for _ in range(wave):
                self.add(self._send_a_party())
            sent += wave
            # What the last wave found is the guess at what is still to be found.
            self._unseen_mass = _total(self._masses[known:])
            if self._unseen_mass < self._log_z + math.log(_SLIGHT_SHARE):
                return

    def completed(self, modes: Modes) -> Modes:
        """With components for the heaviest rigid modes that they lack."""
        is_lacking = (_distances(_angles(self._chances), _angles(modes.means.T)) > _SLIGHT_DISTANCE).all(axis=1)
        is_lacking &= self._masses > self._log_z - _NEGLIGIBLE
        lacking = np.flatnonzero(is_lacking)[np.argsort(-self._masses[is_lacking])]
        added, left_out = np.split(lacking, [_MOST_COMPONENTS - len(modes.shares)])
        shares = np.exp(self._masses[added] - self._log_z) * modes.shares.sum()
        self._left_out_mass = _total(self._masses[left_out])
        return Modes(np.hstack([modes.means, self._chances[added].T]), np.concatenate([modes.shares, shares]))

    def doubt(self, log_z: float) -> float:
        """How much too low a run's log Z may be. If it is above the count, the run has reached what was left out."""
        below_the_count = np.logaddexp(_total(self._masses), self._unseen_mass) - log_z
        missing = np.logaddexp(self._left_out_mass, self._unseen_mass)
        return float(np.clip(below_the_count, 0, np.logaddexp(0, missing - log_z)))

    def _send_a_party(self) -> Hints:
        runner, network = self._runner, self._runner.network
        states, sweeps = scout_whole(network, _BLOCKS_OF_A_PARTY, runner.rng), SWEEPS_OF_A_SCOUT
        if self._climbers:
            states = np.concatenate([states, self._climbers.send(_BLOCKS_OF_A_PARTY, runner.rng)])
            sweeps += self._climbers.sweeps
        runner.work += _BLOCKS_OF_A_PARTY * sweeps * sweep_time(network) + _WORK_OF_A_HINTS_VALUE * LANES * states.size
        return Hints.of(network, states)

    def _chances_and_rigidity(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        network, states = self._runner.network, bits.pack(rows)
        before = unit_chances(network, states).T[: len(rows)]
        gibbs.sweep(network, states, self._runner.rng)
        after = unit_chances(network, states).T[: len(rows)]
        return before, ((_angles(before) - _angles(after)) ** 2).sum(axis=1) < _SLIGHT_DISTANCE


def _without_repeats(angles: np.ndarray, candidates: np.ndarray) -> Iterator[int]:
    """Each candidate that is not in the mode of an earlier one."""
    while len(candidates):
        first, others = candidates[0], candidates[1:]
        yield first
        candidates = others[_distances(angles[others], angles[[first]])[:, 0] > LEAST_DISTANCE]


def _angles(chances: np.ndarray) -> np.ndarray:
    """Chances on a scale on which a unit's standard deviation is always 1."""
    return np.arcsin(2 * chances - 1, dtype=np.float32)


def _distances(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Squared, between each row of one and each of the other."""
    return (some**2).sum(axis=1)[:, None] + (others**2).sum(axis=1) - 2 * some @ others.T


def _total(log_masses: np.ndarray) -> float:
    return float(np.logaddexp.reduce(log_masses))
