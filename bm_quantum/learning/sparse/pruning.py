"""A machine with only the links that the rows support."""

import copy
import logging

import numpy as np

from bm_quantum.errors import InputError
from bm_quantum.inference.columns import Columns
from bm_quantum.kernels.network import Network
from bm_quantum.learning.rows import Rows
from bm_quantum.learning.sparse.selection import Selection
from bm_quantum.learning.start import IndependentUnits
from bm_quantum.model.machine import BoltzmannMachine

logger = logging.getLogger("bm_quantum")


def with_chosen_links(model: BoltzmannMachine, rows: Rows) -> BoltzmannMachine:
    """The model without the links that are not chosen. All else about it stays, its other parameters included."""
    if model.hidden:
        raise InputError('l1="auto" chooses links between columns, so it needs a machine with no hidden units.')
    columns = Columns(model.graph.topology)
    if not len(columns.first):
        return model
    pairs = Selection(columns, rows, IndependentUnits(model.graph, rows).means).chosen_pairs()
    logger.info("The L1 penalty keeps %s of %s pairs of columns.", f"{len(pairs):,}", f"{len(columns.first):,}")
    is_kept = np.isin(columns.pair_of_link, pairs)
    graph = copy.copy(model.graph)
    graph.topology = model.graph.topology.with_links(is_kept)
    network = Network(graph.topology, np.concatenate([model.biases, model.network.weights[is_kept]]))
    return BoltzmannMachine._assemble(graph, network, model.offset, model.coding)
