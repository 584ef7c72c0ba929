"""Groups: runs of consecutive units of which at most one is on, as a categorical column's are.

A *variable* is a group or a lone unit, and variable v has the units `bounds[v]:bounds[v + 1]`. With all of them off it
has its *reference* value, so a lone unit is just a variable of two values. No link joins two units of one group.
"""

import numpy as np

NO_GROUPS = np.zeros((0, 2), np.int64)


def bounds_of(groups: np.ndarray, num_units: int) -> np.ndarray:
    """From each group's start and stop."""
    is_bound = np.ones(num_units + 1, bool)
    for start, stop in groups.tolist():
        is_bound[start + 1 : stop] = False
    return np.flatnonzero(is_bound)


def groups_of(widths: np.ndarray) -> np.ndarray:
    """The start and stop of each group, from every variable's number of units."""
    stops = np.cumsum(widths, dtype=np.int64)
    return np.stack([stops - widths, stops], axis=1)[widths > 1]


def sums(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Over each variable's units, which are the first axis."""
    return values if _are_all_lone(values, bounds) else np.add.reduceat(values, bounds[:-1])


def for_units(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Each variable's entry along the first axis, repeated for its units."""
    return np.repeat(values, np.diff(bounds), axis=0)


def log_norms(log_odds: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """log(1 + Σ exp(log_odds)) over each variable's units, which are the first axis."""
    if _are_all_lone(log_odds, bounds):
        return np.logaddexp(0, log_odds)
    peaks = np.maximum.reduceat(log_odds, bounds[:-1]).clip(min=0)
    odds = np.exp(log_odds - for_units(peaks, bounds))
    return peaks + np.log(np.exp(-peaks) + sums(odds, bounds))


def log_odds_of(means: np.ndarray, bounds: np.ndarray, least_chance: float = 0.0) -> np.ndarray:
    """The biases of unlinked variables whose units have these `means`, but with no value under `least_chance`."""
    chances = means.clip(least_chance, 1 - least_chance)
    chances_of_references = (1 - sums(means, bounds)).clip(least_chance, 1 - least_chance)
    return np.log(chances / for_units(chances_of_references, bounds))


def are_clashes(rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """For each 0/1 row and each variable, whether several of its units are on."""
    return sums((rows.T > 0).astype(np.int32), bounds).T > 1


def barred(states: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The bits of packed states, or of 0/1 rows, that are off and must stay so while another of their group is on."""
    has_one_on = np.bitwise_or.reduceat(states, bounds[:-1], axis=1)
    return np.repeat(has_one_on, np.diff(bounds), axis=1) & ~states


def _are_all_lone(values: np.ndarray, bounds: np.ndarray) -> bool:
    return len(bounds) == len(values) + 1
