"""The choice of an exact method, for every caller, and the sampler that uses it."""

import math
from typing import Any, Protocol

import numpy as np

from bm_quantum.errors import LimitError
from bm_quantum.kernels import bits
from bm_quantum.kernels.network import Network
from bm_quantum.limits import MAX_ENUMERATED_STATES, MAX_ENUMERATED_UNITS
from bm_quantum.samplers.elimination import MAX_TREEWIDTH, Elimination
from bm_quantum.samplers.enumeration import enumeration_of
from bm_quantum.samplers.local import Capabilities, LocalSampler
from bm_quantum.samplers.parts import Part, independent_parts, side_by_side
from bm_quantum.samplers.precision import precision_of
from bm_quantum.samplers.samplesets import Draws

__all__ = ["ExactSampler"]

# Work is roughly in nanoseconds on one core.
MOST_EXACT_WORK = 6e10
_WORK_OF_PLANNING, _WORK_OF_PLANNING_FOR_A_LINK = 2e6, 100


class ExactMethod(Protocol):
    """Exact answers for one network. `work` is that of one of them."""

    name: str
    work: float

    def log_partition(self) -> float: ...

    def log_partition_and_moments(self) -> tuple[float, np.ndarray]: ...

    def draw(self, num_blocks: int, rng: np.random.Generator) -> np.ndarray: ...


def exact_method(
    network: Network, most_work: float = MOST_EXACT_WORK, *, only_log_z: bool = False
) -> ExactMethod | None:
    """The quickest exact method, if there is one within `most_work`. Draws and moments take more than log Z does.

    The choice rests on the links alone. A caller that needs no moments of links may first drop those of no weight.
    """
    best = _for_the_whole(network, most_work, only_log_z)
    if min(best.work, most_work) > 4 * _work_of_planning(network) and len(parts := independent_parts(network)) > 1:
        by_parts = _ByParts(parts, min(best.work, most_work), only_log_z)
        best = min(best, by_parts, key=lambda method: method.work)
    return best if best.work <= most_work else None


def require_exact_method(network: Network, *, only_log_z: bool = False) -> ExactMethod:
    if method := exact_method(network, only_log_z=only_log_z):
        return method
    raise LimitError(
        f"This model of {network.num_units:,} units is too large for exact methods, which need each independent part "
        f"to have about {MAX_ENUMERATED_UNITS} units or fewer (on one side, if restricted) or a treewidth of at most "
        f"{MAX_TREEWIDTH}, or with categories at most {MAX_ENUMERATED_STATES:,} combinations of values. "
        'Use "gibbs" or "tempering".'
    )


class ExactSampler(LocalSampler):
    """Independent draws from exp(−βE), by enumeration or elimination. `info["method"]` says which."""

    name = "exact"
    capabilities = Capabilities(is_exact=True)

    def draw(self, network: Network, num_reads: int, rng: np.random.Generator, **options: Any) -> Draws:
        method = require_exact_method(network.without_idle_links())
        states = method.draw(bits.count_blocks(num_reads), rng)
        return Draws(states, num_reads, {"method": method.name, **precision_of(states, num_reads)})


def _work_of_planning(network: Network) -> float:
    return _WORK_OF_PLANNING + _WORK_OF_PLANNING_FOR_A_LINK * network.topology.num_links


def _for_the_whole(network: Network, most_work: float, only_log_z: bool) -> ExactMethod:
    enumeration = enumeration_of(network)
    most_work = min(enumeration.work, most_work)
    if most_work <= _work_of_planning(network) or len(network.topology.groups):
        return enumeration
    elimination = Elimination(network, most_work, keeps_tables=not only_log_z)
    return elimination if elimination.work < enumeration.work else enumeration


class _ByParts:
    """Each independent part by the method that suits it."""

    name = "parts"

    def __init__(self, parts: list[Part], most_work: float, only_log_z: bool) -> None:
        self._parts, self._methods, self.work = parts, [], 0.0
        for part in parts:
            self._methods.append(_for_the_whole(part.network, most_work - self.work, only_log_z))
            self.work += self._methods[-1].work
            if self.work > most_work:
                self.work = math.inf
                break

    def log_partition(self) -> float:
        return math.fsum(method.log_partition() for method in self._methods)

    def log_partition_and_moments(self) -> tuple[float, np.ndarray]:
        num_units = sum(len(part.units) for part in self._parts)
        log_partition, moments = 0.0, np.empty(sum(len(part.network.parameters) for part in self._parts))
        for part, method in zip(self._parts, self._methods, strict=True):
            own_log_partition, own_moments = method.log_partition_and_moments()
            log_partition += own_log_partition
            moments[np.concatenate([part.units, num_units + part.links])] = own_moments
        return log_partition, moments

    def draw(self, num_blocks: int, rng: np.random.Generator) -> np.ndarray:
        return side_by_side(self._parts, [method.draw(num_blocks, rng) for method in self._methods])
