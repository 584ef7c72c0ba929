"""Choose a sampler, by name or by object."""

import logging
import sys
from collections.abc import Mapping
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import dimod

from bm_quantum.errors import BudgetError, HardwareError, InputError
from bm_quantum.limits import check_number
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.samplers.chains import GibbsSampler, NealSampler
from bm_quantum.samplers.exact import ExactSampler
from bm_quantum.samplers.source import Source, is_metered, layers
from bm_quantum.samplers.tempering import TemperingSampler
from bm_quantum.samplers.transverse import PathIntegralSampler, RotorSampler

if TYPE_CHECKING:
    from bm_quantum.hardware.annealer import Annealer

LOCAL_SAMPLERS = {
    "gibbs": GibbsSampler,
    "tempering": TemperingSampler,
    "neal": NealSampler,
    "exact": ExactSampler,
    "path-integral": PathIntegralSampler,
    "rotor": RotorSampler,
}
NAMES = (*LOCAL_SAMPLERS, "qpu", "simulated-qpu", "auto")

logger = logging.getLogger("bm_quantum")


def require_annealer(source: Source) -> "Annealer":
    from bm_quantum.hardware.annealer import Annealer

    if not isinstance(source.meter, Annealer):
        reason = f" ({source.fallback})" if source.fallback else ""
        raise InputError(f'{source.name} uses no QPU{reason}. Choose "qpu", "simulated-qpu" or an Annealer.')
    return source.meter


def check_sampler_name(name: str, names: tuple[str, ...] = NAMES) -> None:
    if name not in names:
        guess = "".join(f" Did you mean {close!r}?" for close in get_close_matches(name.lower(), names, 1))
        raise InputError(f"There is no sampler {name!r}.{guess} The names are {', '.join(names)}.")


def choose_sampler(
    sampler: Any,
    *,
    budget: float | None = None,
    options: Mapping[str, Any] | None = None,
    model: BoltzmannMachine | None = None,
) -> Source:
    """Settle on a sampler for a whole run. "auto" checks that the QPU can hold `model`."""
    if isinstance(sampler, Source):
        return sampler
    options = dict(options or {})
    limit: dict[str, Any] = {} if budget is None else {"budget": check_number("budget", budget)}
    if not isinstance(sampler, str):
        return _adopt(sampler, limit, options)
    check_sampler_name(sampler)
    if sampler in LOCAL_SAMPLERS:
        return Source(sampler, LOCAL_SAMPLERS[sampler](), options=options)

    from bm_quantum.hardware.annealer import Annealer

    limit |= {name: options.pop(name) for name in ("refine_sweeps", "chain_strength") if name in options}
    if sampler == "simulated-qpu":
        from bm_quantum.simulator.qpu import SimulatedQPU

        return Source(sampler, Annealer(SimulatedQPU(), **limit), options=options)
    try:
        annealer = Annealer(**limit)
        if sampler == "auto" and model is not None:
            annealer.dry_run(model.to_bqm(), 1)
    except HardwareError as error:
        if sampler == "qpu" or isinstance(error, BudgetError):
            raise
        logger.warning('"auto" is using neal, because no QPU is usable: %s', error)
        kept = {name: value for name, value in options.items() if name in NealSampler.options}
        return Source("neal", NealSampler(), fallback=str(error), options=kept)
    return Source("qpu", annealer, options=options)


def _adopt(sampler: Any, limit: dict[str, Any], options: dict[str, Any]) -> Source:
    """Take a user's own sampler, unless its answers cannot be draws or its spending has no bound."""
    if isinstance(sampler, type) or not callable(getattr(sampler, "sample", None)):
        raise InputError(f"sampler must be one of {', '.join(NAMES)}, or a dimod.Sampler object, not {sampler!r}.")
    name, stack = getattr(sampler, "name", None) or type(sampler).__name__, list(layers(sampler))
    if any(isinstance(layer, dimod.ExactSolver) for layer in stack):
        raise InputError('dimod.ExactSolver lists each state once, which is no sample. Use "exact".')
    if any(is_metered(layer) for layer in stack):
        if limit:
            raise InputError("This Annealer has a budget of its own; set it with Annealer(budget=...).")
        return Source(name, sampler, options=options)
    categories = [(getattr(layer, "properties", None) or {}).get("category") for layer in stack]
    if categories[0] == "qpu" and isinstance(sampler, dimod.Structured) and len(stack) == 1:
        from bm_quantum.hardware.annealer import Annealer

        annealer = Annealer(sampler, **limit)
        return Source(annealer.name, annealer, options=options)
    if {"qpu", "hybrid"} & set(categories):
        raise InputError(
            f"{name} would spend solver time with no budget, on reads at an unknown temperature. "
            "Pass Annealer(DWaveSampler()), which embeds, calibrates and keeps a budget."
        )
    ocean = sys.modules.get("dwave.samplers")
    if ocean and type(sampler) is ocean.SimulatedAnnealingSampler and options.keys() <= set(NealSampler.options):
        return Source("neal", NealSampler(sampler), options=options)
    return Source(name, sampler, options=options)
