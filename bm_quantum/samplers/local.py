"""What the package's local samplers share: a dimod interface around an array method."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import dimod
import numpy as np

from bm_quantum.errors import InputError
from bm_quantum.kernels import bits
from bm_quantum.kernels.network import Network
from bm_quantum.limits import MAX_MAGNITUDE, Seed, check_count, check_number, check_reads, random_generator
from bm_quantum.model.conversions import from_bqm
from bm_quantum.samplers.precision import warn_if_imprecise
from bm_quantum.samplers.samplesets import Draws, make_sampleset, read_states


@dataclass(frozen=True)
class Capabilities:
    """What a sampler offers besides reads. If training cannot drive it, it is asked for batches of them.

    Attributes:
        continues_chains: Its `advance` sweeps packed states in place.
        tempers: Its chains exchange states with a ladder of hotter ones.
        is_exact: It stands for exact methods, however long they take.
        may_be_exact: It uses exact methods where they are quicker than its chains.
        takes_hints: Its `draw` takes `hints`, packed states in the modes of the model.
        is_refined: Its reads have local sweeps anyway, so they may go on as local chains.
        is_control: Its reads are coin flips by design, so training must not stop for that.
        takes_orders: It is `Ordering`, so training can go on while a batch is on its way.
    """

    continues_chains: bool = False
    tempers: bool = False
    is_exact: bool = False
    may_be_exact: bool = False
    takes_hints: bool = False
    is_refined: bool = False
    is_control: bool = False
    takes_orders: bool = False

    @property
    def gives_batches(self) -> bool:
        return not (self.continues_chains or self.tempers or self.is_exact)


class LocalSampler(dimod.Sampler):
    """A sampler whose `draw` works on arrays, so that training pays for no BQM or SampleSet."""

    name: ClassVar[str]
    options: ClassVar[tuple[str, ...]] = ()
    capabilities: ClassVar[Capabilities] = Capabilities()

    @property
    def parameters(self) -> dict[str, list[str]]:
        return {name: [] for name in ("num_reads", "beta", "seed", *self.options)}

    @property
    def properties(self) -> dict[str, Any]:
        return {}

    @abstractmethod
    def draw(self, network: Network, num_reads: int, rng: np.random.Generator, **options: Any) -> Draws:
        """Draw at β = 1, with `options` already checked."""

    def sample(
        self,
        bqm: dimod.BinaryQuadraticModel,
        *,
        num_reads: int | None = None,
        beta: float = 1.0,
        seed: Seed = None,
        **options: Any,
    ) -> dimod.SampleSet:
        """Draw `num_reads` states (by default 1000, or one for each initial state) from exp(−β·E)."""
        labels, network, offset = from_bqm(bqm)
        options = self.remove_unknown_kwargs(**options)
        draws = self.draw_labelled(network, labels, num_reads, random_generator(seed), beta=beta, **options)
        return make_sampleset(draws, network, labels, offset, bqm.vartype)

    def draw_labelled(
        self,
        network: Network,
        labels: Any,
        num_reads: int | None,
        rng: np.random.Generator,
        hints: np.ndarray | None = None,
        /,
        **options: Any,
    ) -> Draws:
        """Check a user's options, draw, and warn if the draws are known to be imprecise."""
        options = {name: value for name, value in options.items() if value is not None}
        beta = check_number("beta", options.pop("beta", 1.0))
        if beta > 1 and beta * np.abs(network.parameters).max(initial=0) > 4 * MAX_MAGNITUDE:
            raise InputError(f"beta = {beta:g} takes the weights past {MAX_MAGNITUDE:g}; use a smaller one.")
        for name in options.keys() - set(self.options):
            raise InputError(f"The {self.name} sampler has no option {name!r}; it takes {list(self.parameters)}.")
        if "num_sweeps" in options:
            options["num_sweeps"] = check_count("num_sweeps", options["num_sweeps"], least=0)
        if "effort" in options:
            options["effort"] = check_number("effort", options["effort"], positive=True)
        if hints is not None and self.capabilities.takes_hints:
            options["hints"] = hints
        starts = (
            read_states("initial_states", options["initial_states"], labels) if "initial_states" in options else None
        )
        default_reads = 1000 if starts is None else len(starts)
        num_reads = check_reads(default_reads if num_reads is None else num_reads, network.num_units)
        if starts is not None:
            options["initial_states"] = bits.take(bits.pack(starts), np.arange(num_reads) % len(starts))
        if network.num_units == 0:
            return Draws(np.zeros((bits.count_blocks(num_reads), 0), np.uint64), num_reads, {"sampler": self.name})
        if options.get("num_sweeps") == 0:
            return self._unswept(network, num_reads, rng, beta, options.get("initial_states"))
        draws = self.draw(network.scaled(beta), num_reads, rng, **options)
        warn_if_imprecise(draws)
        return draws._replace(info={"sampler": self.name, "beta": beta, **draws.info})

    def _unswept(
        self, network: Network, num_reads: int, rng: np.random.Generator, beta: float, starts: np.ndarray | None
    ) -> Draws:
        """The states that chains would start from, which is what neal returns for no sweeps."""
        info = {"sampler": self.name, "beta": beta, "start": "given", "num_sweeps": 0}
        if starts is None:
            starts = bits.random_states(bits.count_blocks(num_reads), network.num_units, rng)
            info["start"] = "random"
        return Draws(starts, num_reads, info)
