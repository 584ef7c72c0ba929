"""Decide how to read each column of a table that no model has a coding for, by the user's rules and by its cells."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bm_quantum.data.categories import from_one_hot, listed
from bm_quantum.data.kinds import Kind, Profile, category
from bm_quantum.data.rules import Rules
from bm_quantum.data.table import Table
from bm_quantum.data.thresholds import columns_to_split
from bm_quantum.data.two_valued import plain_bits
from bm_quantum.errors import InputError
from bm_quantum.model.coding import Variable


class Decisions(NamedTuple):
    """What becomes of a table's columns, by their positions. Any other column has two values as it stands.

    Attributes:
        table: With one column in place of each group of one-hot ones.
    """

    table: Table
    categories: dict[int, Variable]
    thresholds: dict[int, float]
    identifiers: list[int]


def decide(table: Table, rules: Rules, counts: np.ndarray | None, settled: Mapping[Any, Variable]) -> Decisions:
    """`counts` say how often each row occurred, if the table does. Some categories may be `settled` already, by name.

    Raises:
        InputError: If a rule does not fit its column, or a column is ambiguous and has none.
    """
    table, categories = _with_one_hot_groups(table, rules.one_hot, counts)
    categories |= {index: settled[name] for index, name in enumerate(table.names) if name in settled}
    for index, rule in _named_rules(table, rules).items():
        if index in categories:
            raise InputError(f"Column {table.names[index]!r} has two rules; give it one.")
        profile = Profile(table, index, counts)
        if len(profile.values) > 1:
            categories[index] = profile.as_category() if rule is None else profile.in_bins(rule)
    decisions = Decisions(table, categories, {}, [])
    rest = [index for index in range(len(table.names)) if index not in categories]

    if None in rules.thresholds:
        chosen = columns_to_split(table, rest, rules.thresholds[None])
        # An array of numbers, such as images, has no identifiers, and may be too large to look through for them.
        if table.numbers is None or table.has_header:
            chosen = [index for index in chosen if Profile(table, index).kind is not Kind.IDENTIFIER]
        decisions.thresholds.update(dict.fromkeys(chosen, rules.thresholds[None]))
        rest = [index for index in rest if index not in decisions.thresholds]
    if rest and plain_bits(table.pick(rest)) is None:
        _decide_by_cells(decisions, rest, rules, counts)
    return decisions


def _named_rules(table: Table, rules: Rules) -> dict[int, Any]:
    """For each column that is named: its bins, or None if its own values are the categories."""
    named: list[tuple[Any, Any]] = [(name, None) for name in rules.categories]
    named += [(name, wanted) for name, wanted in rules.bins.items() if name is not None]
    named += [(name, [number]) for name, number in rules.thresholds.items() if name is not None]
    positions = table.positions([name for name, _ in named])
    for index in (index for index in positions if positions.count(index) > 1):
        raise InputError(f"Column {table.names[index]!r} has two rules; give it one.")
    return {index: rule for index, (_, rule) in zip(positions, named, strict=True)}


def _decide_by_cells(decisions: Decisions, positions: list[int], rules: Rules, counts: np.ndarray | None) -> None:
    doubtful = []
    for index in positions:
        profile = Profile(decisions.table, index, counts)
        profile.refuse_a_total()
        if profile.kind is Kind.IDENTIFIER:
            decisions.identifiers.append(index)
        elif profile.kind is Kind.CATEGORY:
            decisions.categories[index] = profile.as_category()
        elif profile.kind is Kind.MANY_NUMBERS and None in rules.bins:
            decisions.categories[index] = profile.in_bins(rules.bins[None])
        elif profile.kind is not Kind.TWO_VALUED:
            doubtful.append(profile)
    if doubtful:
        raise _ambiguity(doubtful)


def _ambiguity(doubtful: list[Profile]) -> InputError:
    first = doubtful[0]
    names = [repr(profile.name) for profile in doubtful if profile.kind is first.kind]
    subject = f"Column {names[0]} holds" if len(names) == 1 else f"Columns {listed(names)} hold"
    name = first.name
    if first.kind is Kind.MANY_NUMBERS:
        problem = (
            f"{subject} many different numbers. Say how to read them: --bins 5 makes five equally full bins of every "
            f"such column, and --bins {name}=5 of one; --threshold {name}={np.median(first.numbers):g} splits one "
            f"in two; --weights {name} counts each row that many times; --drop {name} leaves it out; and "
            f"--categories {name} keeps each value."
        )
    elif first.kind is Kind.PERHAPS_COUNTS:
        problem = f"{subject} what may be counts. Say which: --weights {name}, --categories {name} or --drop {name}."
    else:
        problem = (
            f"{subject} many different words, or words that seldom recur. --drop {name} leaves it out, and "
            f"--categories {name} keeps each value."
        )
    return InputError(f"{problem} In Python, read_data has the same options.")


def _with_one_hot_groups(
    table: Table, groups: list[tuple[Any, list[Any]]], counts: np.ndarray | None
) -> tuple[Table, dict[int, Variable]]:
    """Each group takes the place of its first column. A group of one is just a column."""
    members = [[index for name in names for index in _range_of(table, name)] for _, names in groups]
    taken = [index for own in members for index in own]
    for index in (index for index in taken if taken.count(index) > 1):
        raise InputError(f"Column {table.names[index]!r} is in two one-hot groups; put it in one.")
    columns = {index: table.pick([index]) for index in range(len(table.names) if groups else 0)}
    variables = {}
    for (name, _), positions in zip(groups, members, strict=True):
        if len(positions) > 1:
            sources = tuple(table.names[index] for index in positions)
            factor = from_one_hot(table, positions, sources)
            name = _name_of_group(sources, table.names) if name is None else name
            observations = np.bincount(factor.codes + 1, counts, len(factor.cells) + 1)[1:]
            variables[min(positions)] = category(name, factor.cells, observations, sources)
            columns = {index: own for index, own in columns.items() if index not in positions}
            columns[min(positions)] = table.with_one_column(name, factor)
    if not variables:
        return table, {}
    order = sorted(columns)
    joined = Table.joined([columns[index] for index in order])
    return joined, {order.index(index): variable for index, variable in variables.items()}


def _range_of(table: Table, name: Any) -> Sequence[int]:
    """A column, or for a name such as "a:c" that no column has, all from the first to the last."""
    if table.find([name]) != [None] or str(name).count(":") != 1:
        return table.positions([name])
    first, last = table.positions(str(name).split(":"))
    return range(min(first, last), max(first, last) + 1)


def _name_of_group(sources: Sequence[Any], taken: Sequence[Any]) -> str:
    """What its columns' names begin with, as `pandas.get_dummies` leaves them; or else the first and the last."""
    first = str(sources[0])
    for mark in reversed(list(re.finditer(r"[_=.: ]", first))):
        stem, sharers = first[: mark.start()], {name for name in taken if str(name).startswith(first[: mark.end()])}
        if stem and stem not in taken and sharers == set(sources):
            return stem
    return f"{sources[0]}:{sources[-1]}"
