"""Exact sums for a network with groups, over every combination of its variables' values and no impossible state.

As in `enumeration`, some variables are enumerated, and the rest, which have no links among themselves, are summed in
closed form. A state's number has a digit for each enumerated variable: 0 for its reference, and k for its k-th unit.
"""

import math
from typing import NamedTuple

import numpy as np

from bm_quantum.kernels.conditionals import dense_links, split_unknowns
from bm_quantum.kernels.network import Network
from bm_quantum.kernels.runtime import kernel, spread

# In the terms of `conditionals.sum_unknowns`, which are vectorised where these are not.
_TERMS_OF_A_STATE, _TERMS_OF_A_SUMMED_UNIT = 16, 8


class Order(NamedTuple):
    """Unknown variables in the order that they are visited, of which the first `enumerated` are not summed.

    Attributes:
        units, bounds: Their units, and where each variable's begin among those.
    """

    units: np.ndarray
    bounds: np.ndarray
    enumerated: int
    num_states: float
    terms: float


def order_of(network: Network) -> Order:
    """With every variable unknown."""
    return Order(*_order(*_variable_graph(network), np.full(network.num_units, -1, np.int8)))


def sum_unknown_variables(
    network: Network, rows: np.ndarray, most_terms: float, *, chances: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """As `conditionals.sum_unknowns`. In each row a group is wholly known, or wholly unknown."""
    graph, variables = network.graph, _variable_graph(network)
    rows = np.require(rows, np.int8, ["C", "W"])
    log_masses, on = np.full(len(rows), np.nan), np.full(rows.shape if chances else (0, 0), np.nan)

    def task(a: int, b: int) -> None:
        _sum_rows(graph, variables, rows[a:b], float(most_terms), log_masses[a:b], on[a:b])

    most_unknown = int((rows[:: len(rows) // 100 + 1] < 0).sum(axis=1).max(initial=0))
    spread(task, len(rows), network.topology.sweep_work + min(most_terms, 2.0 ** min(most_unknown, 60)))
    return log_masses, on


@kernel
def sum_states(
    biases: np.ndarray,
    links: np.ndarray,
    bounds: np.ndarray,
    enumerated: int,
    first_state: int,
    log_masses: np.ndarray,
    log_total: float,
    moments: np.ndarray,
) -> None:
    """Fill in the log mass of each state from `first_state` on.

    Args:
        links: The weights from each enumerated unit to every unit.
        moments: Unless it is empty, each state's share of exp(`log_total`) is added to it. Entry (i, j) is for
            enumerated unit i with a later unit j, and the last row is for each unit alone.
    """
    size, first_summed = len(biases), bounds[enumerated]
    # Level d holds the gaps and −E once d variables are set, so a state costs only what it changes.
    gaps, gains = np.empty((enumerated + 1, size)), np.zeros(enumerated + 1)
    for unit in range(size):
        gaps[0, unit] = biases[unit]
    digits, rest = np.zeros(enumerated, np.int64), first_state
    for variable in range(enumerated - 1, -1, -1):
        rest, digits[variable] = divmod(rest, bounds[variable + 1] - bounds[variable] + 1)
    chances, active, changed = np.zeros(size), np.empty(enumerated, np.int64), 0

    for number in range(len(log_masses)):
        for variable in range(changed, enumerated):
            is_on, chosen = digits[variable] > 0, bounds[variable] + max(digits[variable] - 1, 0)
            gains[variable + 1] = gains[variable] + is_on * gaps[variable, chosen]
            for unit in range(bounds[variable + 1], size):
                gaps[variable + 1, unit] = gaps[variable, unit] + is_on * links[chosen, unit]
        log_masses[number] = gains[enumerated]
        if first_summed < size:
            log_masses[number] += _sum_unlinked(gaps, enumerated, bounds, chances)

        if len(moments):
            share, num_active = math.exp(log_masses[number] - log_total), 0
            for variable in range(enumerated):
                if digits[variable]:
                    active[num_active] = chosen = bounds[variable] + digits[variable] - 1
                    moments[first_summed, chosen] += share
                    for place in range(num_active):
                        moments[active[place], chosen] += share
                    for unit in range(first_summed, size):
                        moments[chosen, unit] += share * chances[unit]
                    num_active += 1
            for unit in range(first_summed, size):
                moments[first_summed, unit] += share * chances[unit]

        changed = enumerated - 1
        while changed >= 0 and digits[changed] == bounds[changed + 1] - bounds[changed]:
            digits[changed] = 0
            changed -= 1
        if changed >= 0:
            digits[changed] += 1


@kernel
def _sum_unlinked(gaps: np.ndarray, enumerated: int, bounds: np.ndarray, chances: np.ndarray) -> float:
    """The log mass of the summed variables. Their units' chances are left in `chances`."""
    log_mass = 0.0
    for variable in range(enumerated, len(bounds) - 1):
        peak = 0.0
        for unit in range(bounds[variable], bounds[variable + 1]):
            peak = max(peak, gaps[enumerated, unit])
        total = math.exp(-peak)
        for unit in range(bounds[variable], bounds[variable + 1]):
            chances[unit] = math.exp(gaps[enumerated, unit] - peak)
            total += chances[unit]
        for unit in range(bounds[variable], bounds[variable + 1]):
            chances[unit] /= total
        log_mass += peak + math.log(total)
    return log_mass


def _variable_graph(network: Network) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts, neighbours, _ = network.topology.of_variables.adjacency
    return starts, neighbours, network.topology.bounds


@kernel
def _order(
    starts: np.ndarray, neighbours: np.ndarray, all_bounds: np.ndarray, row: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int, float, float]:
    """The fields of `Order`, from the graph of the variables."""
    first_values = np.empty(len(all_bounds) - 1, np.int8)
    for variable in range(len(first_values)):
        first_values[variable] = row[all_bounds[variable]]
    variables, enumerated = split_unknowns(starts, neighbours, first_values)
    units, bounds, num_states = np.empty(len(row), np.int64), np.zeros(len(variables) + 1, np.int64), 1.0
    for place in range(len(variables)):
        start = all_bounds[variables[place]]
        width = all_bounds[variables[place] + 1] - start
        bounds[place + 1] = bounds[place] + width
        for offset in range(width):
            units[bounds[place] + offset] = start + offset
        if place < enumerated:
            num_states *= width + 1
    terms = num_states * (_TERMS_OF_A_STATE + _TERMS_OF_A_SUMMED_UNIT * (bounds[-1] - bounds[enumerated]))
    return units[: bounds[-1]], bounds, enumerated, num_states, terms


@kernel
def _sum_rows(
    graph: tuple, variables: tuple, rows: np.ndarray, most_terms: float, log_masses: np.ndarray, chances: np.ndarray
) -> None:
    starts, neighbours, weights, biases = graph
    for index in range(len(rows)):
        row = rows[index]
        units, bounds, enumerated, num_states, terms = _order(variables[0], variables[1], variables[2], row)
        if enumerated and terms > most_terms:
            continue
        gaps = biases.copy()
        for unit in range(len(row)):
            if row[unit] > 0:
                for slot in range(starts[unit], starts[unit + 1]):
                    gaps[neighbours[slot]] += weights[slot]
        known = 0.0
        for unit in range(len(row)):
            known += 0.5 * (biases[unit] + gaps[unit]) * (row[unit] > 0)

        own_biases, links = np.empty(len(units)), dense_links(starts, neighbours, weights, units, bounds[enumerated])
        for place in range(len(units)):
            own_biases[place] = gaps[units[place]]
        links, of_states = links.T.copy(), np.empty(int(num_states))
        sum_states(own_biases, links, bounds, enumerated, np.int64(0), of_states, 0.0, np.zeros((0, 0)))
        peak, total = -math.inf, 0.0
        for log_mass in of_states:
            peak = max(peak, log_mass)
        for log_mass in of_states:
            total += math.exp(log_mass - peak)
        log_total = peak + math.log(total)
        log_masses[index] = known + log_total
        if len(chances):
            moments = np.zeros((bounds[enumerated] + 1, len(units)))
            sum_states(own_biases, links, bounds, enumerated, np.int64(0), of_states, log_total, moments)
            for unit in range(len(row)):
                chances[index, unit] = row[unit]
            for place in range(len(units)):
                chances[index, units[place]] = moments[-1, place]
