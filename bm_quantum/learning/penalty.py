"""The weight penalty that tunes itself on rows kept out of training.

At a penalised optimum the training gradient is λw. Scaling w up or down then changes the likelihood of other
rows at the rate w·(m_other − m_training) + λ|w|², which is zero for λ = w·(m_training − m_other) / |w|².
That needs only clamped moments, so it works where log Z is out of reach.
"""

import numpy as np

from bm_quantum.kernels.network import Network
from bm_quantum.learning.positive import PositivePhase, Rows
from bm_quantum.learning.state import State

STEPS_BETWEEN_TUNINGS = 25
_PRIOR_PRECISION, _LEAST_TUNED_PRECISION = 0.002, 0.05
_FEWEST_ROWS_TO_SPLIT = 64
_ROWS_PER_PARAMETER_TO_BE_SAFE = 15
_HELD_OUT_SHARE = 0.15
_BLOCKS_TO_COMPARE = 16


def least_penalty(num_rows: int) -> float:
    """A wide Gaussian prior, which keeps weights finite and little else."""
    return _PRIOR_PRECISION / num_rows


def least_tuned_penalty(num_rows: int) -> float:
    """Held-out rows can be easy ones by chance, which is no reason to drop the penalty."""
    return (_LEAST_TUNED_PRECISION if num_rows >= _FEWEST_ROWS_TO_SPLIT else _PRIOR_PRECISION) / num_rows


def rows_to_hold_out(num_rows: int, num_parameters: int) -> int:
    if num_rows < _FEWEST_ROWS_TO_SPLIT or num_rows > _ROWS_PER_PARAMETER_TO_BE_SAFE * num_parameters:
        return 0
    return max(16, min(10_000, round(_HELD_OUT_SHARE * num_rows)))


class PenaltyTuner:
    def __init__(self, training: PositivePhase, other: PositivePhase, least: float) -> None:
        self.training, self.other, self._least = training, other, least

    def tune(self, network: Network, state: State) -> None:
        seen = self.training.moments(network, state, _BLOCKS_TO_COMPARE)
        gap = seen - self.other.moments(network, state, _BLOCKS_TO_COMPARE)
        size, first, second = network.num_units, network.topology.first, network.topology.second
        centred = gap[size:] - state.centres[first] * gap[second] - state.centres[second] * gap[first]
        balance = float((network.weights * centred).sum() / max(1e-12, np.square(network.weights).sum()))
        # A slow average, since single batches are noisy and the weights need time to follow.
        gain = min(0.1, max(0.01, 5 * STEPS_BETWEEN_TUNINGS / (state.updates + 1)))
        state.l2 = max(self._least, state.l2 + gain * (balance - state.l2))


def split(rows: Rows, count: int, rng: np.random.Generator) -> tuple[Rows, Rows]:
    order = rng.permutation(len(rows.values))
    return rows.pick(order[count:]), rows.pick(order[:count])
