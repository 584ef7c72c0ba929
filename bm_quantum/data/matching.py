"""Find a model's columns in a table: by name where both have names, and otherwise by position."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bm_quantum.data.categories import from_one_hot
from bm_quantum.data.counts import columns_beside_samples, counts_at
from bm_quantum.data.table import Table
from bm_quantum.errors import InputError
from bm_quantum.model.coding import Coding
from bm_quantum.model.graph import Label, index_labels
from bm_quantum.model.machine import BoltzmannMachine


def match_columns(model: BoltzmannMachine, table: Table) -> Sequence[int]:
    """The table's column for each of the model's, where each one-hot column counts as one."""
    stored = [name for variable in model.variables for name in variable.sources]
    size, every_name = len(stored), [*stored, *(model.coding.left_out if model.coding else ())]
    is_numbered = set(every_name) == set(range(len(every_name)))  # it was trained on a table with no header
    if table.has_header:
        for names in [model.visible, stored] if len(model.visible) == len(model.variables) == size else [stored]:
            if None not in (positions := table.find(names)):
                return [position for position in positions if position is not None]
        if not is_numbered:
            absent = stored[positions.index(None)]
            raise InputError(f"The data has no column {absent!r}; the model needs each that it was trained on.")

    vectors = columns_beside_samples(table)
    candidates = [index for index, name in enumerate(table.names) if name not in vectors or len(table.names) == size]
    if _has_the_first_layout(model.coding, table):
        return stored
    if len(candidates) != size:
        raise InputError(f"The data has {len(candidates)} columns, but the model has {size}.")
    if is_numbered and size > len(model.variables):
        # One-hot groups may have gathered columns from anywhere in the table.
        return [candidates[rank] for rank in np.argsort(np.argsort(stored))]
    return candidates


def columns_for(model: BoltzmannMachine, table: Table) -> Table:
    """With a column for each of the model's variables, in their order."""
    variables = model.variables
    if not any(variable.one_hot for variable in variables):
        return table.pick(match_columns(model, table))
    if table.has_header and None not in table.find(names := [variable.name for variable in variables]):
        return table.pick(table.positions(names))  # as `read_data` gives them
    positions, columns = iter(match_columns(model, table)), []
    for variable in variables:
        own = [next(positions) for _ in variable.sources]
        if variable.one_hot:
            columns.append(table.with_one_column(variable.name, from_one_hot(table, own, variable.one_hot)))
        else:
            columns.append(table.pick(own))
    return Table.joined(columns)


def units_for(model: BoltzmannMachine, table: Table) -> Table | None:
    """With a column for each visible unit, if the table has those, as samples do, and not the user's columns."""
    if len(model.visible) == len(model.variables):
        return None
    if table.has_header:
        return None if None in table.find(model.visible) else table.pick(table.positions(model.visible))
    num_columns = sum(len(variable.sources) for variable in model.variables)
    is_users = len(table.names) == num_columns or _has_the_first_layout(model.coding, table)
    return table if len(table.names) == len(model.visible) and not is_users else None


def counts_for(model: BoltzmannMachine, table: Table) -> np.ndarray | None:
    """How often each row occurred, if the table has dimod's column for that or the one that training had."""
    own = None if model.coding is None else model.coding.counts
    may_have_own = own is not None and (isinstance(own, str) or _has_the_first_layout(model.coding, table))
    for name in columns_beside_samples(table)[:1] + ([own] if may_have_own else []):
        (index,) = table.find([name])
        if index is not None and (model.coding is None or all(name != each.name for each in model.variables)):
            return counts_at(table, index)
    return None


def _variables_named(model: BoltzmannMachine, names: Sequence[Label]) -> list[int] | None:
    """The positions of the variables with these names, unless the names are labels of units or name no columns."""
    given = index_labels(names).keys()
    by_name = {source: number for number, own in enumerate(model.variables) for source in (*own.sources, own.name)}
    if given <= set(model.visible) or not given <= by_name.keys():
        return None
    return list(dict.fromkeys(by_name[name] for name in names))


def labels_of_columns(model: BoltzmannMachine, names: Sequence[Label]) -> Sequence[Label]:
    """`names` themselves, unless they are no labels but do name the columns that the model was trained on."""
    chosen = _variables_named(model, names)
    if chosen is None or model.coding is None:
        return names
    return tuple(label for number in chosen for label in model.visible[model.coding.spans[number]])


def _has_the_first_layout(coding: Coding | None, table: Table) -> bool:
    """Whether the table has no header, and has the columns that training left out of one with none."""
    if coding is None or not coding.left_out or table.has_header:
        return False
    names: list[Any] = [*coding.left_out, *(name for variable in coding.variables for name in variable.sources)]
    return set(names) == set(table.names)
