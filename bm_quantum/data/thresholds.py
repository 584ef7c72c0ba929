"""One threshold for a whole table, and the columns that it is not meant for."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from bm_quantum.data.kinds import Kind, Profile
from bm_quantum.data.table import Factor, Table
from bm_quantum.errors import InputError

# A table with this many columns of many numbers is taken for one measure throughout, as an image's pixels are.
_COLUMNS_OF_ONE_MEASURE = 8
# There a dim column is a quiet pixel, unless this share of its rows differ from its commonest value.
_LEAST_VARIETY = {Kind.TWO_VALUED: 0.01, Kind.CATEGORY: 0.2}
_READABLE = (Kind.TWO_VALUED, Kind.CATEGORY, Kind.IDENTIFIER)


def columns_to_split(table: Table, candidates: Sequence[int], threshold: float) -> list[int]:
    """The columns of numbers, but for those that it would make constant and that can be read as they are.

    Raises:
        InputError: If it would make a column constant that has no other reading.
    """
    lowest, highest = _ranges(table, candidates)
    numeric = np.array(candidates, np.intp)[lowest <= highest]
    is_flattened = (lowest < highest) & ((highest <= threshold) | (lowest > threshold))
    kinds = (Profile(table, index).kind for index in numeric.tolist())
    many_numbers = islice((kind for kind in kinds if kind not in _READABLE), _COLUMNS_OF_ONE_MEASURE)
    is_one_measure = len(list(many_numbers)) == _COLUMNS_OF_ONE_MEASURE

    spared = set()
    for index in np.array(candidates, np.intp)[is_flattened].tolist():
        profile = Profile(table, index)
        variety = 1 - profile.rows.max() / profile.rows.sum()
        has_strays = profile.kind is Kind.TWO_VALUED and len(profile.values) > 2
        if is_one_measure and (has_strays or variety < _LEAST_VARIETY.get(profile.kind, np.inf)):
            continue
        if profile.kind not in _READABLE:
            raise InputError(
                f"A threshold of {threshold:g} would make column {profile.name!r} constant. Give each column its own, "
                f"as in --threshold {profile.name}={np.median(profile.numbers):g}, or use --bins, --weights or --drop."
            )
        spared.add(index)
    return [index for index in numeric.tolist() if index not in spared]


def split(table: Table, thresholds: Sequence[float | None]) -> Table:
    """With 1 for each number above its column's threshold, if it has one, and 0 for the rest."""
    if all(threshold is None for threshold in thresholds):
        return table

    def column(index: int) -> Factor:
        factor, threshold = table.column(index), thresholds[index]
        if threshold is None:
            return factor
        numbers = zip(factor.cells, table.numbers_of(index).tolist(), strict=True)
        return Factor(factor.codes, [cell if number != number else int(number > threshold) for cell, number in numbers])

    bits = None
    if table.numbers is not None and None not in thresholds:
        bits = (table.numbers > np.array(thresholds)).view(np.int8)
        if table.numbers.dtype.kind == "f" and (is_gap := np.isnan(table.numbers)).any():
            bits = np.where(is_gap, np.float16(np.nan), bits)
    return replace(table, column=column, numbers=bits)


def holds_only_bits(table: Table, positions: Sequence[int]) -> bool:
    return all(np.isin(np.nan_to_num(table.numbers_of(index)), (0, 1)).all() for index in positions)


def _ranges(table: Table, positions: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Each column's lowest and highest number, which are NaN if it has none."""
    if table.numbers is not None:
        return tuple(extreme.reduce(table.numbers).astype(np.float64)[positions] for extreme in (np.fmin, np.fmax))
    numbers = [np.append(table.numbers_of(index), np.nan) for index in positions]
    return np.array([np.fmin.reduce(own) for own in numbers]), np.array([np.fmax.reduce(own) for own in numbers])
