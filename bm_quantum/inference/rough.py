"""Quick, unchecked answers for rows, for training and for hints, where errors average out or do no harm."""

import math

import numpy as np

from bm_quantum.data.table import GAP
from bm_quantum.inference.exact_rows import exact_log_masses, has_closed_form, passes
from bm_quantum.kernels import bits, gibbs
from bm_quantum.kernels.free_energy import FreeEnergy
from bm_quantum.kernels.lanes import LANES
from bm_quantum.kernels.network import Network
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.samplers.annealing import anneal
from bm_quantum.samplers.bridge import bridge_rows, copies_of_rows

# An exact sum of this many terms takes about as long as a short bridge for this many chains.
_MOST_TERMS, _FEWEST_COPIES = 2**13, 8
_MOST_COPIES, _WORK_OF_A_SWEEP = 256, 2.5e7
_SWEEPS_TO_A_HINT = 8


def rough_log_masses(
    model: BoltzmannMachine, rows: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each visible row's log Σ exp(−E) and its variance, for a mean over many. Errors mostly fall short."""
    if len(model.graph.topology.tiling.tiles) and has_closed_form(model, rows).all():
        # On dense layers, float32 is several times as quick.
        free_energy = FreeEnergy.of_rows(model.graph.topology, model.graph.is_hidden)
        return -free_energy(model.network, bits.pack(model.graph.widen(rows, 0)))[: len(rows)], np.zeros(len(rows))
    values, variances = exact_log_masses(model, rows, _MOST_TERMS), np.zeros(len(rows))
    for part in passes(np.flatnonzero(np.isnan(values)), len(model.labels) * _FEWEST_COPIES):
        wide = model.graph.widen(rows[part], GAP)
        values[part], variances[part] = bridge_rows(model.network, wide, _FEWEST_COPIES, rng)
    return values, variances


def rough_draws(model: BoltzmannMachine, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One joint draw of each visible row's gaps and hidden units, from a small annealed population of its own."""
    result = np.array(model.graph.widen(rows, GAP))
    affordable = LANES * _WORK_OF_A_SWEEP / (max(1, len(rows)) * model.network.topology.sweep_work)
    copies = 2 ** int(math.log2(np.clip(affordable, _FEWEST_COPIES, _MOST_COPIES)))
    for part in passes(np.arange(len(rows)), max(32, len(model.labels)) * copies // 4):
        states = _anneal_rows(model.network, result[part], copies, rng)
        picked = np.arange(len(part)) * copies + rng.integers(copies, size=len(part))
        result[part] = bits.unpack(bits.take(states, picked), len(part))
    return result


def hints_from_rows(model: BoltzmannMachine, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Packed states that have the visible rows' known values, repeated to fill whole blocks."""
    filled = rows[np.arange(bits.count_blocks(len(rows)) * LANES) % len(rows)]
    states, free, _ = copies_of_rows(model.graph.widen(filled, GAP), 1, rng)
    gibbs.sweep(model.network, states, rng, _SWEEPS_TO_A_HINT, warm_up=_SWEEPS_TO_A_HINT // 2, free=free)
    return states


def _anneal_rows(network: Network, rows: np.ndarray, copies: int, rng: np.random.Generator) -> np.ndarray:
    states, free, owners = copies_of_rows(rows, copies, rng)
    if len(network.topology.groups):
        gibbs.sweep(network, states, rng, beta=0.0, free=free)

    def move(population: np.ndarray, beta: float) -> None:
        gibbs.sweep(network, population, rng, 2, beta=beta, free=free)

    stride = max(0.25, math.sqrt((rows == GAP).sum(axis=1).mean()) / 40)
    return anneal(network, states, rng, move, stride=stride, populations=len(owners) // copies).states
