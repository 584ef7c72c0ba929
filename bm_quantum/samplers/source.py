"""The seam between any sampler and the code that uses its draws."""

import inspect
from annotationlib import Format
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

import dimod
import numpy as np

from bm_quantum.errors import SamplerError
from bm_quantum.kernels import bits
from bm_quantum.kernels.network import Network
from bm_quantum.model.constraints import are_impossible, mended
from bm_quantum.model.conversions import to_bqm
from bm_quantum.model.graph import Label
from bm_quantum.samplers.local import Capabilities, LocalSampler
from bm_quantum.samplers.samplesets import Draws, read_sampleset
from bm_quantum.storage import PathLike


class Spending(Protocol):
    """One piece of work's part of a budget."""

    @property
    def spent(self) -> float:
        """Seconds billed for it so far."""


class Metered(Protocol):
    """A sampler whose reads cost money. Training plans around these, whoever provides them."""

    @property
    def settings(self) -> dict[str, Any]:
        """What shapes the samples."""

    @property
    def capabilities(self) -> Capabilities:
        """What it offers to training."""

    @property
    def spent(self) -> float:
        """Seconds billed so far."""

    @property
    def remaining(self) -> float:
        """Seconds of the budget that are left."""

    def dry_run(self, bqm: dimod.BinaryQuadraticModel, num_reads: int, **options: Any) -> Any:
        """The request's `seconds`, of which `calibration_seconds` are paid only once."""

    def headroom(self, bqm: dimod.BinaryQuadraticModel, seed: Any = None, **options: Any) -> tuple[float, float]:
        """The most that the BQM could be multiplied by and still be sampled, and the largest weight."""

    def recording(self, folder: PathLike | None) -> AbstractContextManager[Spending]:
        """Meanwhile tally this thread's spending. A folder keeps it and the paid reads, and its past counts too."""


class Order(Protocol):
    """A batch of reads that is on its way. `hardware.orders` says what each member does."""

    is_trusted: bool

    @property
    def jobs(self) -> list[str]: ...

    @property
    def seconds_at_stake(self) -> float: ...

    def wait(self) -> None: ...

    def raw(self) -> Draws: ...

    def refined(self, raw: Draws) -> Draws: ...

    def abandon(self, *, waits: bool) -> None: ...


class Ordering(Metered, Protocol):
    """A metered sampler that can have several batches on their way."""

    def order(self, bqm: dimod.BinaryQuadraticModel, num_reads: int, seed: Any = None, **options: Any) -> Order:
        """Return without waiting for the reads."""

    def reclaim(self, jobs: Sequence[str], network: Network, rng: np.random.Generator) -> Draws | None:
        """The raw reads of an order that an earlier run paid for, if they were kept."""


def is_metered(sampler: Any) -> bool:
    return hasattr(sampler, "headroom") and hasattr(sampler, "dry_run")


def accepted_options(sampler: Any) -> list[str]:
    """Those that a dimod sampler lists, and those that its `sample` names."""
    # Its annotations may name types that it never imports.
    signature = inspect.signature(sampler.sample, annotation_format=Format.FORWARDREF)
    return [*(sampler.parameters or ()), *signature.parameters]


def layers(sampler: Any) -> Iterator[Any]:
    """The sampler and, if it is a composite, everything under it."""
    yield sampler
    for child in getattr(sampler, "children", ()):
        yield from layers(child)


@dataclass(frozen=True)
class Source:
    """A sampler, chosen once.

    Attributes:
        fallback: Why "auto" did not use a QPU, if it did not.
        options: Passed on with every request.
        spending: What a metered sampler has spent on this run.
        placement: The qubits of the model that it was chosen for, if that has its own.
    """

    name: str
    sampler: Any
    fallback: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    spending: Spending | None = None
    placement: Mapping[Label, Label] | None = None

    @property
    def meter(self) -> Metered | None:
        return next((layer for layer in layers(self.sampler) if is_metered(layer)), None)

    @property
    def settings(self) -> dict[str, Any]:
        """Everything that the user chose that shapes the samples."""
        return (self.meter.settings if self.meter else {}) | self.options

    @property
    def provenance(self) -> dict[str, Any]:
        return {"sampler": self.name} | ({"requested": "auto", "fallback": self.fallback} if self.fallback else {})

    @property
    def takes_arrays(self) -> bool:
        # A subclass that has its own `sample` means it to be called.
        return isinstance(self.sampler, LocalSampler) and type(self.sampler).sample is LocalSampler.sample

    @property
    def capabilities(self) -> Capabilities:
        """What the sampler states of itself. Behind a dimod interface, only a metered one is asked."""
        if self.takes_arrays:
            return self.sampler.capabilities
        return self.meter.capabilities if self.meter else Capabilities()

    @property
    def takes_orders(self) -> bool:
        """An order has no bridge, and would go round any composite."""
        return self.sampler is self.meter and self.capabilities.takes_orders and not self.options.get("bridge")

    def bqm(self, network: Network, labels: Sequence[Label]) -> dimod.BinaryQuadraticModel:
        return to_bqm(network, labels, placement=self.placement)

    def draw(
        self,
        network: Network,
        labels: Sequence[Label],
        num_reads: int,
        rng: np.random.Generator,
        *,
        at_most: bool = False,
        hints: np.ndarray | None = None,
    ) -> Draws:
        """With `at_most`, as in training, a metered sampler keeps to its price and bridges nothing.

        `hints` are packed states in the network's modes, for a sampler that takes them.
        """
        if self.takes_arrays:
            draws = self.sampler.draw_labelled(network, labels, num_reads, rng, hints, **self.options)
        else:
            keeps_price = at_most and self.meter is not None
            draws = self._draw_through_dimod(network, labels, num_reads, rng, keeps_price, hints)
        return draws._replace(info=draws.info | self.provenance)

    def _draw_through_dimod(
        self,
        network: Network,
        labels: Sequence[Label],
        num_reads: int,
        rng: np.random.Generator,
        at_most: bool,
        hints: np.ndarray | None,
    ) -> Draws:
        accepted = set(accepted_options(self.sampler))
        wanted = {"num_reads": num_reads, "beta": 1.0, "seed": int(rng.integers(2**31))}
        options: dict[str, Any] = {name: value for name, value in wanted.items() if name in accepted}
        if at_most:
            options |= {"top_up": False, "bridge": False}
        # A composite over the annealer may change the variables, and the hints would no longer fit.
        if hints is not None and "hints" in accepted and self.sampler is self.meter:
            options["hints"] = (bits.unpack(hints), list(labels))
        if {"beta_range", "proposal_acceptance_criteria"} <= accepted and "Hd_field" not in accepted:
            # Neal under a composite, whose defaults would look for ground states.
            options |= {"beta_range": (0.01, 1.0), "proposal_acceptance_criteria": "Gibbs"}
        sampleset = self.sampler.sample(self.bqm(network, labels), **options | self.options)
        rows, counts = read_sampleset(sampleset, labels)
        if at_most:
            num_reads = min(num_reads, int(counts.sum()))
        if counts.sum() < num_reads:
            raise SamplerError(
                f"{self.name} returned {counts.sum()} reads where {num_reads} were asked for. "
                "It must list num_reads in its parameters, and honour it."
            )
        info = dict(sampleset.info)
        if len(rows) != num_reads or (counts != 1).any():
            # Merged rows come sorted by energy, so put them back in a random order.
            picked = rng.choice(counts.sum(), num_reads, replace=False)
            rows = rows[np.searchsorted(np.cumsum(counts), picked, side="right")]
        elif "initial_state" in sampleset.record.dtype.names:
            info["initial_state"] = sampleset.record.initial_state
        if num_impossible := int(are_impossible(network.topology, rows).sum()):
            rows, info["mended_reads"] = mended(network, rows, rng), num_impossible
        return Draws(bits.pack(rows), num_reads, info)
