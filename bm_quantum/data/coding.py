"""Turn a table into rows over a machine's visible units: int8 of 0, 1, or −1 for a gap."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bm_quantum.data import thresholds
from bm_quantum.data.categories import positions_of_values
from bm_quantum.data.counts import columns_beside_samples
from bm_quantum.data.deciding import Decisions, decide
from bm_quantum.data.matching import columns_for, counts_for, match_columns, units_for
from bm_quantum.data.rules import Rules
from bm_quantum.data.table import GAP, Table, as_table
from bm_quantum.data.two_valued import code_two_valued, plain_bits, recoded
from bm_quantum.errors import InputError
from bm_quantum.kernels import groups
from bm_quantum.limits import MAX_TABLE_CELLS, check_limit
from bm_quantum.model.coding import Coding, Variable
from bm_quantum.model.expansion import expanded
from bm_quantum.model.machine import BoltzmannMachine, check_model


@dataclass(frozen=True)
class Coded:
    """A table's rows, what they stand for, and how often each occurred if the table says."""

    rows: np.ndarray
    coding: Coding
    counts: np.ndarray | None = None


def code_for(model: BoltzmannMachine, data: Any, splits: Mapping[Any, float] | None = None) -> Coded:
    """Code `data` for the model's visible units, in their order. `splits` are thresholds, as in `Rules`."""
    check_model(model)
    table = as_table(data).cached()
    counts = counts_for(model, table)
    if model.coding and (of_units := units_for(model, table)):
        return Coded(_possible_rows(of_units, model.coding), model.coding, counts)
    table = columns_for(model, table)
    known = model.coding.variables if model.coding else None
    categories = {index: variable for index, variable in enumerate(known or ()) if variable.is_category}
    decisions = Decisions(table, categories, _thresholds_for(model, table, splits or {}), [])
    rows, variables = coded_columns(decisions, known, _remembered(data))
    return Coded(rows, model.coding or Coding(variables), counts)


def code_for_training(model: BoltzmannMachine, data: Any) -> tuple[BoltzmannMachine, Coded]:
    """The model with a coding, and the data in that.

    An untrained model has a unit for each column. A categorical column's then gives way to a group of units, and
    one for identifiers or counts is left out.
    """
    check_model(model)
    if model.coding is not None or model.network.parameters.any():
        coded = code_for(model, data)
        return model.with_parameters(model.parameters, coding=coded.coding), coded
    whole = as_table(data).cached()
    counts, vectors = counts_for(model, whole), columns_beside_samples(whole)
    positions = match_columns(model, whole)
    units = [unit for unit, index in enumerate(positions) if whole.names[index] not in vectors]
    decisions = decide(whole.pick([positions[unit] for unit in units]), Rules(), counts, _remembered_categories(data))
    rows, variables = coded_columns(decisions, None, _remembered(data))
    units = [unit for index, unit in enumerate(units) if index not in decisions.identifiers]

    coding = _with_the_rest_of_the_table(variables, whole, _remembered(data))
    if len(units) < len(model.visible) or len(coding) > len(variables):
        if model.placement is not None:
            raise InputError("The data has categories or identifiers; give it to native_machine too, as data=...")
        by_unit = dict(zip(units, variables, strict=True))
        graph = expanded(model.graph, [by_unit.get(unit) for unit in range(len(model.visible))])
        model = BoltzmannMachine._assemble(graph, offset=model.offset)
    return model.with_parameters(model.parameters, coding=coding), Coded(rows, coding, counts)


def coded_columns(
    decisions: Decisions, known: Sequence[Variable] | None, remembered: Coding | None = None
) -> tuple[np.ndarray, list[Variable]]:
    """The rows, and a variable for each column that is kept.

    Args:
        known: A model's variables, one for each column.
        remembered: What the bits of a frame from `read_data` stood for.
    """
    table, categories, splits, identifiers = decisions
    kept = [index for index in range(len(table.names)) if index not in identifiers]
    if not kept:
        raise InputError("Every column holds identifiers, so there is nothing to model.")
    plain = [index for index in kept if index not in categories]
    variables = dict(categories)
    if plain:
        own_splits = [splits.get(index) for index in plain]
        own_known = known and [known[index] for index in plain]
        bits, found = _two_valued(thresholds.split(table.pick(plain), own_splits), own_known, remembered)
        for index, variable, threshold in zip(plain, found, own_splits, strict=True):
            variables[index] = variable if threshold is None else replace(variable, threshold=threshold)
    in_order = [variables[index] for index in kept]
    if not categories:
        return bits, in_order

    spans = dict(zip(kept, Coding(in_order).spans, strict=True))
    num_units = sum(variable.width for variable in in_order)
    check_limit("cells, with one for each value of a category,", table.num_rows * num_units, MAX_TABLE_CELLS)
    rows = np.empty((table.num_rows, num_units), np.int8)
    if plain:
        rows[:, [spans[index].start for index in plain]] = bits
    for index, variable in categories.items():
        rows[:, spans[index]] = variable.to_units(positions_of_values(table, index, variable))
    return rows, in_order


def _two_valued(
    table: Table, known: Sequence[Variable] | None, remembered: Coding | None
) -> tuple[np.ndarray, Sequence[Variable]]:
    earlier = {own.name: own for own in getattr(remembered, "variables", ()) if not own.is_category}
    if all(name in earlier for name in table.names) and (rows := _bits_of(table)) is not None:
        own = [earlier[name] for name in table.names]
        return (recoded(rows, Coding(own), Coding(known), table), known) if known else (rows, own)
    rows, columns = code_two_valued(table, Coding(known) if known else None)
    return rows, known or Coding.of(columns).variables


def _bits_of(table: Table) -> np.ndarray | None:
    """The rows, if the table holds nothing but 0, 1 and gaps."""
    if table.numbers is not None:
        return plain_bits(table)
    cells = (cell for index in range(len(table.names)) for cell in table.column(index).cells)
    return code_two_valued(table)[0] if all(cell in (0, 1) for cell in cells) else None


def _remembered_categories(data: Any) -> dict[Any, Variable]:
    """Those of a frame from `read_data` whose values the user has not changed since."""
    variables = getattr(_remembered(data), "variables", ())
    still_there = (own for own in variables if own.is_category and own.name in data.columns)
    return {
        own.name: own for own in still_there if tuple(getattr(data[own.name].dtype, "categories", ())) == own.values
    }


def _remembered(data: Any) -> Coding | None:
    coding = getattr(data, "attrs", {}).get("coding")
    return Coding.of(coding) if coding else None


def _with_the_rest_of_the_table(variables: list[Variable], table: Table, remembered: Coding | None) -> Coding:
    """With what only `read_data` saw of the user's table, or else with this one's other columns."""
    if remembered is None:
        names = {variable.name for variable in variables}
        return Coding(variables, [name for name in table.names if name not in names and isinstance(name, str | int)])
    return Coding(variables, remembered.left_out, remembered.counts)


def _thresholds_for(model: BoltzmannMachine, table: Table, given: Mapping[Any, float]) -> dict[int, float]:
    """Those that are given, or else the model's own unless the table has been split already."""
    variables = model.variables
    stored = {index: own.threshold for index, own in enumerate(variables) if own.threshold is not None}
    if None in given:
        # A model from before thresholds were stored has 0 and 1 in the columns that were split.
        of_bits = [index for index, own in enumerate(variables) if own.values == (0, 1)]
        chosen = dict.fromkeys(stored or of_bits or range(len(variables)), given[None])
    else:
        chosen = {} if not stored or thresholds.holds_only_bits(table, list(stored)) else stored
    named = [name for name in given if name is not None]
    return chosen | {index: given[name] for index, name in zip(table.positions(named), named, strict=True)}


def _possible_rows(table: Table, coding: Coding) -> np.ndarray:
    """From a table with a column for each unit."""
    rows, _ = code_two_valued(table)
    num_gaps = groups.sums((rows.T == GAP).astype(np.int32), coding.bounds).T
    is_wrong = groups.are_clashes(rows, coding.bounds) | ((num_gaps > 0) & (num_gaps < np.diff(coding.bounds)))
    for row, number in np.argwhere(is_wrong)[:1].tolist():
        problem = f"the units of {coding.variables[number].name!r} stand for none of its values"
        raise table.refuse(coding.bounds[number], row, problem, "Turn at most one on, or leave them all empty")
    return rows
