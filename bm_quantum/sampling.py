"""Sample a model, or see what that would cost."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import dimod
import numpy as np

from bm_quantum.choice import choose_sampler, require_annealer
from bm_quantum.data.categories import position_of_value
from bm_quantum.data.cells import NO, YES, meaning, needs_own_letters
from bm_quantum.errors import InputError
from bm_quantum.kernels import bits, groups
from bm_quantum.kernels.lanes import ALL_LANES
from bm_quantum.kernels.network import Network
from bm_quantum.limits import Seed, check_reads, random_generator
from bm_quantum.model.coding import Variable
from bm_quantum.model.conversions import to_bqm
from bm_quantum.model.graph import Label
from bm_quantum.model.machine import BoltzmannMachine, check_model
from bm_quantum.samplers.samplesets import Draws, make_sampleset

if TYPE_CHECKING:
    from bm_quantum.hardware.costs import Quote

__all__ = ["dry_run", "sample"]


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

    `to_table` puts them in the columns and words of the training data.

    Args:
        model: The machine.
        sampler: A name or any `dimod.Sampler`. `info["sampler"]` names what really drew the samples.
        num_reads: How many states.
        clamp: `{label: 0 or 1}` for the units to hold fixed. A column's own words, such as "y", work too, as
            does `{column: value}` for a category. A
            target's copies are held with it, and a class that is held on turns the other classes off.
        seed: Fixes the local work.
        budget: Seconds of QPU access time, for a sampler given by name.
        options: Passed to the sampler, such as `effort`, `num_sweeps` or `annealing_time`.

    Returns:
        The states. By default `info["effective_reads"]` is how many independent draws they are worth, and
        `info["moment_error"]` is the standard error of the least certain unit's mean.

    Raises:
        InputError: If an argument is not valid.
        HardwareError: If a QPU cannot be reached, cannot hold the model, or would pass the budget.

    Warns:
        QualityWarning: If the model is too hard for the effort that is allowed.
    """
    network, labels, values = _unclamped_part(model, clamp)
    num_reads, rng, free = check_reads(num_reads, len(model.labels)), random_generator(seed), values < 0
    source = choose_sampler(sampler, budget=budget, options=options, model=model)
    hints = None if model.hints is None else np.ascontiguousarray(model.hints[:, free])
    draws = source.draw(network, labels, num_reads, rng, hints=hints) if free.any() else None
    if draws is None or not free.all():
        states = np.tile(np.where(values > 0, ALL_LANES, np.uint64(0)), (bits.count_blocks(num_reads), 1))
        certain = {"effective_reads": float(num_reads), "moment_error": 0.0}
        states[:, free] = draws.states if draws else 0
        draws = Draws(states, num_reads, draws.info if draws else source.provenance | certain)
    starts = draws.info.pop("initial_state", None)
    sampleset = make_sampleset(draws, model.network, model.labels, model.offset)
    return sampleset if starts is None else dimod.append_data_vectors(sampleset, initial_state=starts)


def dry_run(
    model: BoltzmannMachine,
    sampler: Any = "qpu",
    *,
    num_reads: int = 1000,
    clamp: Mapping[Label, Any] | None = None,
    budget: float | None = None,
    **options: Any,
) -> "Quote":  # noqa: UP037 (not imported at run time, where `inspect.signature` would look for it)
    """The layout, jobs and QPU seconds that `sample` would take. Nothing is submitted."""
    network, labels, _ = _unclamped_part(model, clamp)
    source = choose_sampler(sampler, budget=budget, options=options)
    bqm = to_bqm(network, labels, placement=model.graph.placement)
    return require_annealer(source).dry_run(bqm, num_reads, **source.options)


def _unclamped_part(model: BoltzmannMachine, clamp: Any) -> tuple[Network, Sequence[Label], np.ndarray]:
    """The network and labels of the free units, and every unit's clamped value."""
    check_model(model)
    values = _clamp_values(model, {} if clamp is None else clamp)
    if (values < 0).all():
        return model.network, model.labels, values
    return model.network.clamped(values), [model.labels[unit] for unit in np.flatnonzero(values < 0)], values


def _clamp_values(model: BoltzmannMachine, clamp: Any) -> np.ndarray:
    """0 or 1 for each clamped unit, and −1 for each free one."""
    if not hasattr(clamp, "items"):
        raise InputError(f"clamp must map labels to 0 or 1, as in {{'a': 1}}, not {clamp!r}.")
    values, of_units = np.full(len(model.labels), -1, np.int8), dict(clamp.items())
    for variable, units in _categories_named(model, of_units):
        values[units] = variable.to_units(position_of_value(variable, of_units.pop(variable.name)))
    columns = dict(zip(model.visible, model.coding or (), strict=False)) if of_units else {}
    for (label, value), unit in zip(of_units.items(), model.graph.positions(of_units, "clamp"), strict=True):
        values[unit] = _bit_of(label, value, columns[label][1:] if label in columns else ())
    if len(model.graph.topology.groups):
        bounds = model.graph.topology.bounds
        if groups.are_clashes(values[None], bounds).any():
            raise InputError("clamp gives a categorical column two values at once; hold one.")
        values[groups.barred(values[None] > 0, bounds)[0]] = 0
    targets = model.graph.targets
    classes = np.array(targets.units, np.intp)
    if targets.are_exclusive and (values[classes] == 1).any():
        values[classes] = values[classes].clip(min=0)
    implied = values.copy()
    targets.copy_values(implied)
    return np.where(values < 0, implied, values)


def _categories_named(model: BoltzmannMachine, names: Mapping[Label, Any]) -> list[tuple[Variable, np.ndarray]]:
    """Each with its units."""
    if not names or model.coding is None:
        return []
    visible = np.flatnonzero(~model.graph.is_hidden)
    columns = zip(model.coding.variables, model.coding.spans, strict=True)
    return [(variable, visible[span]) for variable, span in columns if variable.is_category and variable.name in names]


def _bit_of(label: Label, value: Any, own_words: Sequence[Any]) -> int:
    is_literal = needs_own_letters(own_words)
    words = {meaning(word, is_literal): bit for bit, word in enumerate(own_words)}
    lookup = {0.0: 0, NO: 0, 1.0: 1, YES: 1} | {word: bit for word, bit in words.items() if isinstance(word, str)}
    if meaning(value, is_literal) not in lookup:
        raise InputError(f"clamp gives unit {label!r} the value {value!r}; it must be 0 or 1.")
    return lookup[meaning(value, is_literal)]
