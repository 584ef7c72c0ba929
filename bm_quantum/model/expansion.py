"""From a graph with a unit for each column, to one with a group of units for each categorical column."""

from collections.abc import Sequence

import numpy as np

from bm_quantum.kernels.groups import groups_of
from bm_quantum.kernels.network import Topology
from bm_quantum.limits import MAX_LINKS, check_limit
from bm_quantum.model.coding import Variable
from bm_quantum.model.graph import Graph, Label, canonical_links


def unit_labels(label: Label, variable: Variable) -> list[Label]:
    """A lone unit keeps its label, and those of a group are such as "vote=Y"."""
    return [label] if variable.width == 1 else [variable.label_of(value) for value in variable.unit_values]


def expanded(graph: Graph, variables: Sequence[Variable | None]) -> Graph:
    """Each visible unit gives way to those of its variable, with all of its links, or to none if that is None."""
    of_units = [[label] for label in graph.labels]
    for unit, variable in zip(np.flatnonzero(~graph.is_hidden), variables, strict=True):
        of_units[unit] = [] if variable is None else unit_labels(graph.labels[unit], variable)
    widths = np.array([len(labels) for labels in of_units])
    starts = np.cumsum(widths) - widths

    first, second = graph.topology.first, graph.topology.second
    copies = widths[first] * widths[second]
    check_limit("links", copies.sum(), MAX_LINKS)
    originals = np.repeat(np.arange(len(copies)), copies)
    places = np.arange(len(originals)) - (np.cumsum(copies) - copies)[originals]
    first_offsets, second_offsets = np.divmod(places, widths[second[originals]])
    ends = starts[first[originals]] + first_offsets, starts[second[originals]] + second_offsets
    linked, _ = canonical_links(int(widths.sum()), *ends)

    topology = Topology(linked.num_units, linked.first, linked.second, groups_of(widths))
    return Graph([label for labels in of_units for label in labels], graph.hidden, topology)
