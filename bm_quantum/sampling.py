"""Choose a sampler by name or by object, and sample a model with it."""

import logging
import sys
from collections.abc import Mapping
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import dimod
import numpy as np

from bm_quantum.data.cells import NO, YES, meaning
from bm_quantum.errors import BudgetError, HardwareError, InputError
from bm_quantum.kernels import bits
from bm_quantum.kernels.lanes import ALL_LANES
from bm_quantum.limits import Seed, check_number, check_reads, random_generator
from bm_quantum.model.graph import Label
from bm_quantum.model.machine import BoltzmannMachine, check_model
from bm_quantum.samplers.chains import GibbsSampler, NealSampler
from bm_quantum.samplers.exact import ExactSampler
from bm_quantum.samplers.samplesets import Draws, make_sampleset
from bm_quantum.samplers.source import Source, is_metered, layers
from bm_quantum.samplers.tempering import TemperingSampler

if TYPE_CHECKING:
    from bm_quantum.hardware.annealer import Annealer
    from bm_quantum.hardware.costs import Quote

__all__ = ["dry_run", "native_machine", "sample"]

LOCAL_SAMPLERS = {
    "gibbs": GibbsSampler,
    "tempering": TemperingSampler,
    "neal": NealSampler,
    "exact": ExactSampler,
}
NAMES = (*LOCAL_SAMPLERS, "qpu", "simulated-qpu", "auto")

logger = logging.getLogger("bm_quantum")


def sample(
    model: BoltzmannMachine,
    sampler: Any = "gibbs",
    *,
    num_reads: int = 1000,
    clamp: Mapping[Label, Any] | None = None,
    seed: Seed = None,
    budget: float | None = None,
    **options: Any,
) -> dimod.SampleSet:
    """Draw states of every unit from the model's distribution, as a BINARY SampleSet.

    Args:
        sampler: A name or any `dimod.Sampler`. `info["sampler"]` names what really drew the samples.
        clamp: `{label: 0 or 1}` for the units to hold fixed. A column's own words, such as "y", work too.
        budget: Seconds of QPU access time, for a sampler given by name.
        options: Passed to the sampler, such as `num_sweeps` or `annealing_time`.
    """
    check_model(model)
    num_reads, rng = check_reads(num_reads, len(model.labels)), random_generator(seed)
    values = _clamp_values(model, {} if clamp is None else clamp)
    free = values < 0
    network = model.network if free.all() else model.network.clamped(values)
    labels = model.labels if free.all() else [model.labels[unit] for unit in np.flatnonzero(free)]
    source = choose_sampler(sampler, budget=budget, options=options, model=model)
    draws = source.draw(network, labels, num_reads, rng) if free.any() else None
    if draws is None or not free.all():
        states = np.tile(np.where(values > 0, ALL_LANES, np.uint64(0)), (bits.count_blocks(num_reads), 1))
        states[:, free] = draws.states if draws else 0
        draws = Draws(states, num_reads, draws.info if draws else source.provenance)
    return make_sampleset(draws, model.network, model.labels, model.offset)


def dry_run(
    model: BoltzmannMachine,
    sampler: Any = "qpu",
    *,
    num_reads: int = 1000,
    budget: float | None = None,
    **options: Any,
) -> "Quote":
    """The layout, jobs and QPU seconds that `sample` would take. Nothing is submitted."""
    check_model(model)
    return require_annealer(choose_sampler(sampler, budget=budget)).dry_run(
        model.to_bqm(), num_reads, **options
    )


def native_machine(visible: Any, hidden: int | None = None, sampler: Any = "qpu") -> BoltzmannMachine:
    """An untrained machine on the device's own graph, where each unit is one qubit and needs no chain.

    Args:
        visible: A count, or a sequence of labels.
        hidden: A count; by default, every other qubit.
    """
    from bm_quantum.hardware.native import native_graph

    annealer = require_annealer(choose_sampler(sampler))
    graph, hidden_units = native_graph(annealer.device, visible, hidden)
    return BoltzmannMachine.from_graph(graph, hidden_units)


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
    options = dict(options or {})
    limit = {} if budget is None else {"budget": check_number("budget", budget)}
    if not isinstance(sampler, str):
        return _adopt(sampler, limit, options)
    check_sampler_name(sampler)
    if sampler in LOCAL_SAMPLERS:
        return Source(sampler, LOCAL_SAMPLERS[sampler](), options=options)

    from bm_quantum.hardware.annealer import Annealer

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


def _adopt(sampler: Any, limit: dict[str, float], options: dict[str, Any]) -> Source:
    """Take a user's own sampler, unless its answers cannot be draws or its spending has no bound."""
    if isinstance(sampler, type) or not callable(getattr(sampler, "sample", None)):
        raise InputError(
            f"sampler must be one of {', '.join(NAMES)}, or a dimod.Sampler object, not {sampler!r}."
        )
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
    if (
        ocean
        and type(sampler) is ocean.SimulatedAnnealingSampler
        and options.keys() <= set(NealSampler.options)
    ):
        return Source("neal", NealSampler(sampler), options=options)
    return Source(name, sampler, options=options)


def _clamp_values(model: BoltzmannMachine, clamp: Any) -> np.ndarray:
    """0 or 1 for each clamped unit, and −1 for each free one."""
    if not hasattr(clamp, "items"):
        raise InputError(f"clamp must map labels to 0 or 1, as in {{'a': 1}}, not {clamp!r}.")
    values, clamp = np.full(len(model.labels), -1, np.int8), dict(clamp.items())
    columns = dict(zip(model.visible, model.coding or (), strict=False)) if clamp else {}
    for (label, value), unit in zip(clamp.items(), model.graph.positions(clamp, "clamp"), strict=True):
        words = (
            {meaning(word): bit for bit, word in enumerate(columns[label][1:])} if label in columns else {}
        )
        lookup = {word: bit for word, bit in words.items() if isinstance(word, str)} | {
            0.0: 0,
            NO: 0,
            1.0: 1,
            YES: 1,
        }
        if meaning(value) not in lookup:
            raise InputError(f"clamp gives unit {label!r} the value {value!r}; it must be 0 or 1.")
        values[unit] = lookup[meaning(value)]
    return values
