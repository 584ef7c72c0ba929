"""Independent exact draws, where the model's size or structure allows."""

from typing import Any

import numpy as np

from bm_quantum.errors import LimitError
from bm_quantum.kernels import bits
from bm_quantum.kernels.network import Network
from bm_quantum.limits import MAX_ENUMERATED_UNITS
from bm_quantum.samplers.elimination import MAX_TREEWIDTH, Elimination
from bm_quantum.samplers.enumeration import Enumeration
from bm_quantum.samplers.local import Capabilities, LocalSampler
from bm_quantum.samplers.samplesets import Draws

__all__ = ["ExactSampler"]

# Work is roughly in nanoseconds on one core.
MOST_EXACT_WORK = 6e10
_WORK_OF_PLANNING_AN_ELIMINATION = 3e8


def exact_method(network: Network, most_work: float = MOST_EXACT_WORK) -> Enumeration | Elimination | None:
    """The quickest exact method, if there is one within `most_work`."""
    best: Enumeration | Elimination = Enumeration(network)
    if min(best.work, most_work) > _WORK_OF_PLANNING_AN_ELIMINATION:
        best = min(best, Elimination(network), key=lambda method: method.work)
    return best if best.work <= most_work else None


def require_exact_method(network: Network) -> Enumeration | Elimination:
    if method := exact_method(network):
        return method
    raise LimitError(
        f"This model of {network.num_units:,} units is too large for exact methods, which need about "
        f"{MAX_ENUMERATED_UNITS} units or fewer (on one side, if restricted) or a treewidth of at most "
        f'{MAX_TREEWIDTH}. Use "gibbs" or "tempering".'
    )


class ExactSampler(LocalSampler):
    """Independent draws from exp(−βE), by enumeration or tree decomposition."""

    name = "exact"
    capabilities = Capabilities(is_exact=True)

    def draw(self, network: Network, num_reads: int, rng: np.random.Generator, **options: Any) -> Draws:
        method = require_exact_method(network)
        states = method.draw(bits.count_blocks(num_reads), rng)
        return Draws(states, num_reads, {"method": type(method).__name__.lower()})
