"""Choose a sampler, by name or by object."""

import logging
import sys
import threading
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import dimod

from bm_quantum.errors import BudgetError, HardwareError, InputError
from bm_quantum.limits import check_number
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.samplers.chains import GibbsSampler, NealSampler
from bm_quantum.samplers.exact import ExactSampler
from bm_quantum.samplers.local import LocalSampler
from bm_quantum.samplers.source import Source, is_metered, layers
from bm_quantum.samplers.tempering import TemperingSampler
from bm_quantum.samplers.transverse import PathIntegralSampler, RotorSampler
from bm_quantum.storage import PathLike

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
# The options of a named QPU that go to its `Annealer`, under these names.
_ANNEALER_SETTINGS = {name: name for name in ("refine_sweeps", "chain_strength", "embedding", "timeout")}
_ANNEALER_SETTINGS["fixed_beta"] = "beta"

logger = logging.getLogger("bm_quantum")
_wrapping = threading.Lock()


def require_annealer(source: Source) -> Annealer:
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
    folder: PathLike | None = None,
) -> Source:
    """Settle on a sampler for a whole run.

    "auto" checks that the QPU can hold `model`. A QPU given by name is the one that `folder` has used, if any.
    The option `twin` gives an annealer's matched control in its place.
    """
    source = sampler
    if not isinstance(sampler, Source):
        options = dict(options or {})
        is_twin = options.pop("twin", False)
        source = _choose(sampler, budget, options, model, folder)
        if is_twin:
            control = require_annealer(source).twin()
            source = Source(control.name, control, options=source.options)
    return source if model is None else replace(source, placement=model.graph.placement)


def _choose(
    sampler: Any, budget: float | None, options: dict[str, Any], model: BoltzmannMachine | None, folder: PathLike | None
) -> Source:
    limit: dict[str, Any] = {} if budget is None else {"budget": check_number("budget", budget)}
    if not isinstance(sampler, str):
        return _adopt(sampler, limit, options)
    check_sampler_name(sampler)
    if sampler in LOCAL_SAMPLERS:
        return Source(sampler, LOCAL_SAMPLERS[sampler](), options=options)

    from bm_quantum.hardware import records, service
    from bm_quantum.hardware.annealer import Annealer

    limit |= {own: options.pop(name) for name, own in _ANNEALER_SETTINGS.items() if name in options}
    if sampler == "simulated-qpu":
        from bm_quantum.simulator.qpu import SimulatedQPU

        return Source(sampler, Annealer(SimulatedQPU(), **limit), options=options)
    earlier_solver = None if folder is None else records.solver_of(folder)
    try:
        annealer = Annealer(service.connect(earlier_solver), **limit)
        if sampler == "auto" and model is not None:
            annealer.dry_run(model.to_bqm(), 1)
    except HardwareError as error:
        if sampler == "qpu" or earlier_solver or isinstance(error, BudgetError):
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
    if is_bare_qpu(sampler):
        annealer = _annealer_of(sampler, limit)
        return Source(annealer.name, annealer, options=options)
    if _spends_unmetered(sampler, set()):
        raise InputError(
            f"{name} would spend solver time with no budget, on reads at an unknown temperature. "
            "Pass Annealer(DWaveSampler()), which embeds, calibrates and keeps a budget."
        )
    if limit and any(is_metered(layer) for layer in stack):
        raise InputError("This Annealer has a budget of its own; set it with Annealer(budget=...).")
    ocean = sys.modules.get("dwave.samplers")
    is_neal = ocean and type(sampler) is ocean.SimulatedAnnealingSampler
    if limit and not (is_neal or isinstance(sampler, LocalSampler)):
        raise InputError(f"A budget cannot be enforced on {name}. Leave it out, or pass Annealer(DWaveSampler()).")
    if is_neal and options.keys() <= set(NealSampler.options):
        return Source("neal", NealSampler(sampler), options=options)
    return Source(name, sampler, options=options)


def is_bare_qpu(sampler: Any) -> bool:
    """Whether it is a `DWaveSampler` or the like, with no composite around it."""
    is_plain = isinstance(sampler, dimod.Structured) and not getattr(sampler, "children", ())
    return is_plain and (sampler.properties or {}).get("category") == "qpu"


def _annealer_of(qpu: Any, limit: dict[str, Any]) -> Annealer:
    """The same one each time, so that one budget covers every call that is given this sampler object."""
    from bm_quantum.hardware.annealer import Annealer

    with _wrapping:
        if "_bm_quantum_annealer" not in vars(qpu):
            qpu._bm_quantum_annealer = Annealer(qpu)
    annealer = qpu._bm_quantum_annealer
    annealer.budget = limit.get("budget", annealer.budget)
    return annealer


def _spends_unmetered(sampler: Any, seen: set[int]) -> bool:
    """Whether a paid solver is anywhere inside. Not every wrapper lists what it holds as its `children`."""
    if is_metered(sampler) or id(sampler) in seen:
        return False
    seen.add(id(sampler))
    properties = getattr(sampler, "properties", None) or {}
    if properties.get("category") in ("qpu", "hybrid") or "qpu_properties" in properties:
        return True
    attributes = [value for value in getattr(sampler, "__dict__", {}).values() if isinstance(value, dimod.Sampler)]
    return any(_spends_unmetered(inner, seen) for inner in (*getattr(sampler, "children", ()), *attributes))
