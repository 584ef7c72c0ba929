"""Sample a model, or see what that would cost."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import dimod
import numpy as np

from bm_quantum.choice import choose_sampler, require_annealer
from bm_quantum.data.cells import NO, YES, meaning
from bm_quantum.data.coding import code_for
from bm_quantum.errors import InputError
from bm_quantum.kernels import bits
from bm_quantum.kernels.lanes import ALL_LANES
from bm_quantum.kernels.network import Network
from bm_quantum.limits import Seed, check_count, check_reads, random_generator
from bm_quantum.model.conversions import to_bqm
from bm_quantum.model.graph import Label, as_labels, find_labels, index_labels
from bm_quantum.model.machine import BoltzmannMachine, check_model
from bm_quantum.samplers.samplesets import Draws, make_sampleset

if TYPE_CHECKING:
    from bm_quantum.hardware.costs import Quote

__all__ = ["dry_run", "native_machine", "sample"]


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
        model: The machine.
        sampler: A name or any `dimod.Sampler`. `info["sampler"]` names what really drew the samples.
        num_reads: How many states.
        clamp: `{label: 0 or 1}` for the units to hold fixed. A column's own words, such as "y", work too. A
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
) -> "Quote":
    """The layout, jobs and QPU seconds that `sample` would take. Nothing is submitted."""
    network, labels, _ = _unclamped_part(model, clamp)
    source = choose_sampler(sampler, budget=budget, options=options)
    bqm = to_bqm(network, labels, placement=model.graph.placement)
    return require_annealer(source).dry_run(bqm, num_reads, **source.options)


def native_machine(
    visible: Any,
    hidden: int | None = None,
    sampler: Any = "qpu",
    *,
    targets: Iterable[Label] = (),
    placement: Any = None,
    copies: int | None = None,
    data: Any = None,
) -> BoltzmannMachine:
    """An untrained machine on the device's own graph, where each unit is one qubit and needs no chain.

    Args:
        visible: A sequence of labels, or a count. With a count and no other option, the labels are the qubits' own,
            and otherwise they run from 0.
        hidden: A count, which includes the targets' copies; by default, every other qubit.
        sampler: A QPU, by name or as an object. Nothing is submitted.
        targets: The visible units that are to be predicted. Each gets several qubits, whose vote predicts it.
        placement: `{label: qubit}` for some visible units or all, where a target may have a list of qubits; or a
            qubit for each visible unit in turn. The rest are placed for you.
        copies: The qubits that each target gets in all. By default the targets share two for each input.
        data: Training rows. Columns with much mutual information then sit together, and beside their targets.

    Returns:
        The machine, which keeps its `placement`, `targets` and `copies` through `fit` and `save`.

    Raises:
        InputError: If the device has too few qubits, or an argument is not valid.
        HardwareError: If no QPU can be reached.
    """
    from bm_quantum.hardware.native import Brief, given_qubits, native_graph

    is_count = isinstance(visible, int | np.integer)
    names = as_labels(range(check_count("visible", visible)) if is_count else visible, "visible")
    targets = as_labels(() if targets is None else targets, "targets")
    if copies is not None and not targets:
        raise InputError("copies is the number of qubits for each target; give targets too.")
    device = require_annealer(choose_sampler(sampler)).device
    brief = Brief(
        num_visible=check_count("visible", len(names)),
        num_hidden=None if hidden is None else check_count("hidden", hidden, least=0),
        targets=find_labels(index_labels(names), index_labels(targets), "targets").tolist(),
        qubits_of_a_target=None if copies is None else check_count("copies", copies),
        given={} if placement is None else given_qubits(device, names, targets, placement),
        rows=None if data is None else code_for(BoltzmannMachine(dict.fromkeys(names, 0), {}), data).rows,
    )
    keeps_qubit_labels = is_count and not targets and placement is None and data is None
    return BoltzmannMachine._assemble(native_graph(device, None if keeps_qubit_labels else names, brief))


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
    values, clamp = np.full(len(model.labels), -1, np.int8), dict(clamp.items())
    columns = dict(zip(model.visible, model.coding or (), strict=False)) if clamp else {}
    for (label, value), unit in zip(clamp.items(), model.graph.positions(clamp, "clamp"), strict=True):
        words = {meaning(word): bit for bit, word in enumerate(columns[label][1:])} if label in columns else {}
        lookup = {word: bit for word, bit in words.items() if isinstance(word, str)} | {0.0: 0, NO: 0, 1.0: 1, YES: 1}
        if meaning(value) not in lookup:
            raise InputError(f"clamp gives unit {label!r} the value {value!r}; it must be 0 or 1.")
        values[unit] = lookup[meaning(value)]
    targets = model.graph.targets
    classes = np.array(targets.units, np.intp)
    if targets.are_exclusive and (values[classes] == 1).any():
        values[classes] = values[classes].clip(min=0)
    implied = values.copy()
    targets.copy_values(implied)
    return np.where(values < 0, implied, values)
