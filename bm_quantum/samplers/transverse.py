"""dwave-samplers' two models of quantum annealing, on a schedule that ends at β = 1."""

from typing import Any, ClassVar

import numpy as np

from bm_quantum.kernels import bits
from bm_quantum.kernels.network import Network
from bm_quantum.model.constraints import mended
from bm_quantum.model.conversions import to_bqm
from bm_quantum.samplers.local import LocalSampler
from bm_quantum.samplers.samplesets import Draws, read_sampleset

_DEFAULT_SWEEPS = 200


class PathIntegralSampler(LocalSampler):
    """Path-integral Monte Carlo. Like a real annealer it can freeze out, so its reads need not be Boltzmann.

    Args:
        transverse_field: Its strength at the start, in the units of the model's spin couplings.
    """

    name = "path-integral"
    options: ClassVar[tuple[str, ...]] = ("num_sweeps",)
    _ocean_class: ClassVar[str] = "PathIntegralAnnealingSampler"
    _ocean_options: ClassVar[dict[str, Any]] = {}

    def __init__(self, transverse_field: float = 3.0) -> None:
        self.transverse_field = transverse_field

    def draw(self, network: Network, num_reads: int, rng: np.random.Generator, **options: Any) -> Draws:
        import dwave.samplers

        num_sweeps = options.get("num_sweeps", _DEFAULT_SWEEPS)
        progress = np.arange(1, num_sweeps + 1) / num_sweeps
        reads = getattr(dwave.samplers, self._ocean_class)().sample(
            to_bqm(network, vartype="SPIN"),
            num_reads=num_reads,
            beta_schedule_type="custom",
            Hp_field=progress**2,
            Hd_field=self.transverse_field * (1 - progress) ** 2,
            seed=int(rng.integers(1, 2**31)),
            **self._ocean_options,
        )
        rows = np.repeat(*read_sampleset(reads, range(network.num_units)), axis=0)
        return Draws(bits.pack(mended(network, rows, rng)), num_reads, {"num_sweeps": num_sweeps})


class RotorSampler(PathIntegralSampler):
    """Spin-vector Monte Carlo, with moves that shrink as the transverse field fades."""

    name = "rotor"
    _ocean_class = "RotorModelAnnealingSampler"
    _ocean_options: ClassVar[dict[str, Any]] = {"proposal_acceptance_criteria": "MetropolisTF"}
