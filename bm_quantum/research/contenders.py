"""The samplers that an experiment compares: by name, or by import path."""

import json
import pkgutil
from dataclasses import dataclass, field
from typing import Any

from bm_quantum.choice import LOCAL_SAMPLERS, check_sampler_name, choose_sampler
from bm_quantum.errors import Error, InputError
from bm_quantum.research.spec import check_choice
from bm_quantum.samplers.source import Source, accepted_options

ANNEALERS = ("qpu", "simulated-qpu")
ANNEALER_SETTINGS = ("annealing_time", "anneal_schedule", "chain_strength", "fixed_beta", "refine_sweeps")
_OPTIONS_OF_A_REQUEST: tuple[str, ...] = ("bridge", "effort", "top_up", "initial_states")
# Those that `fit` takes, under its own names for them.
TRAINING_SETTINGS = {name: name for name in ("steps", "learning_rate", "l2", "generative", "submissions")}
TRAINING_SETTINGS["reads"] = "num_chains"


@dataclass(frozen=True)
class Contender:
    """A recipe for a sampler, which any process can follow.

    Attributes:
        arguments: For the sampler's constructor; for "simulated-qpu", `SimulatedQPU`'s.
        options: Sent with each request.
        is_twin: It is the annealer's matched control.
    """

    name: str
    label: str
    arguments: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    is_twin: bool = field(default=False, repr=False)

    def source(self, settings: dict[str, Any], seed: int, budget: float) -> Source:
        options = self.options | ({"num_sweeps": settings["sweeps"]} if "sweeps" in settings else {})
        if self.name in ANNEALERS:
            options |= {name: settings[name] for name in ANNEALER_SETTINGS if name in settings}
            return self._annealer(options, seed, budget)
        if self.name in LOCAL_SAMPLERS:
            return choose_sampler(self.name, options=options)
        return choose_sampler(pkgutil.resolve_name(self.name)(**self.arguments), options=options)

    def _annealer(self, options: dict[str, Any], seed: int, budget: float) -> Source:
        from bm_quantum.hardware.annealer import Annealer
        from bm_quantum.simulator.qpu import SimulatedQPU

        device: dict[str, Any] = {"seed": seed, **self.arguments}
        qpu = None if self.name == "qpu" else SimulatedQPU(**device)
        if isinstance(options.get("anneal_schedule"), str):
            options["anneal_schedule"] = json.loads(options["anneal_schedule"])
        if "fixed_beta" in options:
            options["beta"] = options.pop("fixed_beta")
        of_requests = {name: options.pop(name) for name in _OPTIONS_OF_A_REQUEST if name in options}
        annealer = Annealer(qpu, budget=budget, **options)
        annealer = annealer.twin() if self.is_twin else annealer
        return Source(annealer.name, annealer, options=of_requests)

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
        common = ("reads",) if task == "audit" else ("reads", "steps", "learning_rate", "l2", "generative")
        if self.name in ANNEALERS:
            source.sampler.close()
            return (*common, *ANNEALER_SETTINGS, *(["submissions", "qpu_seconds"] * (task == "train")))
        if source.meter:
            raise InputError(f'{self.name} would spend outside the experiment\'s budget; use the name "qpu".')
        accepted = accepted_options(source.sampler)
        for key in self.options:
            check_choice(key, accepted, f"an option of {self.name}")
        if task == "train" and not source.capabilities.gives_batches:
            return common[1:] if self.name == "exact" else common
        return (*common, "sweeps") if "num_sweeps" in accepted else common
