"""The samplers that an experiment compares: by name, or by import path."""

import inspect
import pkgutil
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from bm_quantum.choice import LOCAL_SAMPLERS, check_sampler_name, choose_sampler
from bm_quantum.errors import Error, InputError
from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.network import Network
from bm_quantum.research.spec import check_choice
from bm_quantum.samplers.local import Capabilities, LocalSampler
from bm_quantum.samplers.samplesets import Draws
from bm_quantum.samplers.source import Source

CONTROL = "random starts"
ANNEALERS = ("qpu", "simulated-qpu")
ANNEALER_SETTINGS = ("annealing_time", "chain_strength", "refine_sweeps")


class RandomStarts(LocalSampler):
    """The control for an annealer: the same local refinement, of coin flips."""

    name = CONTROL
    options: ClassVar[tuple[str, ...]] = ("num_sweeps",)
    capabilities = Capabilities(is_refined=True)

    def draw(self, network: Network, num_reads: int, rng: np.random.Generator, **options: Any) -> Draws:
        states = bits.random_states(bits.count_blocks(num_reads), network.num_units, rng)
        gibbs.sweep(network, states, rng, options["num_sweeps"])
        return Draws(states, num_reads, options)


@dataclass(frozen=True)
class Contender:
    """A recipe for a sampler, which any process can follow.

    Attributes:
        arguments: For the sampler's constructor; for "simulated-qpu", `SimulatedQPU`'s.
        options: Sent with each request.
    """

    name: str
    label: str
    arguments: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)

    def source(self, settings: dict[str, Any], seed: int, budget: float) -> Source:
        if self.name == CONTROL:
            return Source(CONTROL, RandomStarts(), options={"num_sweeps": settings["refine_sweeps"]})
        options = self.options | ({"num_sweeps": settings["sweeps"]} if "sweeps" in settings else {})
        if self.name in ANNEALERS:
            from bm_quantum.hardware.annealer import Annealer
            from bm_quantum.simulator.qpu import SimulatedQPU

            device: dict[str, Any] = {"seed": seed, **self.arguments}
            qpu = None if self.name == "qpu" else SimulatedQPU(**device)
            options |= {name: settings[name] for name in ANNEALER_SETTINGS if name in settings}
            return Source(self.name, Annealer(qpu, budget=budget, **options))
        if self.name in LOCAL_SAMPLERS:
            return choose_sampler(self.name, options=options)
        return choose_sampler(pkgutil.resolve_name(self.name)(**self.arguments), options=options)

    def checked_settings(self, task: str) -> tuple[str, ...]:
        """The grid's settings that apply to this sampler. Building it here brings out any fault in the recipe."""
        if "." not in self.name and ":" not in self.name:
            check_sampler_name(self.name, (*LOCAL_SAMPLERS, *ANNEALERS))
            if self.name != "simulated-qpu":
                for key in self.arguments:
                    check_choice(key, (), f"an argument of {self.name}")
        try:
            source = self.source({}, 0, 0.0)
        except Error:
            raise
        except Exception as error:
            raise InputError(f"The sampler {self.name!r} cannot be built ({type(error).__name__}: {error}).") from error
        common = ("reads",) if task == "audit" else ("reads", "steps")
        if self.name in ANNEALERS:
            source.sampler.close()
            return (*common, *ANNEALER_SETTINGS, *(["qpu_seconds"] * (task == "train")))
        if source.meter:
            raise InputError(f'{self.name} would spend outside the experiment\'s budget; use the name "qpu".')
        accepted = [*source.sampler.parameters, *inspect.signature(source.sampler.sample).parameters]
        for key in self.options:
            check_choice(key, accepted, f"an option of {self.name}")
        if task == "train" and not source.capabilities.gives_batches:
            return ("steps",) if self.name == "exact" else common
        return (*common, "sweeps") if "num_sweeps" in accepted else common
