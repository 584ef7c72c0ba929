"""Turn an Ising problem into the values programmed on a device, and its reads back into units' values."""

from typing import NamedTuple

import numpy as np

from bm_quantum.errors import InputError
from bm_quantum.hardware.layout import Layout
from bm_quantum.kernels import bits, gibbs
from bm_quantum.model.conversions import from_spins
from bm_quantum.model.graph import Label

_SAFETY = 1 - 1e-9


class Program(NamedTuple):
    """h for each slot and J for each coupler of a layout, and for each chain whether its gauge flips it."""

    fields: np.ndarray
    couplings: np.ndarray
    flipped: np.ndarray


class Unembedded(NamedTuple):
    """A row of 0/1 for each read of each copy, and the share of that row's chains that broke."""

    rows: np.ndarray
    broken: np.ndarray


def chain_strength(layout: Layout, wanted: float | None) -> float:
    """The strongest that leaves half of each group's range to the model, unless the user has chosen."""
    crowd = _group_sums(layout, (layout.links < 0) * 1.0).max(initial=0)
    strongest = min(layout.device.strongest_chain, -layout.device.coupling_sum_range[0] / max(1.0, 2 * crowd))
    if wanted is not None and wanted > layout.device.strongest_chain:
        raise InputError(f"chain_strength can be at most {layout.device.strongest_chain:g} on {layout.device.name}.")
    return float(strongest if wanted is None else min(wanted, 1.9 * strongest if strongest < wanted else wanted))


def largest_scale(layout: Layout, fields: np.ndarray, couplings: np.ndarray, strength: float) -> float:
    """The most that h and J can be multiplied by and stay within the device's ranges, under every gauge."""
    device, (low, high) = layout.device, layout.device.coupling_sum_range
    spread_fields, spread_couplings = map(np.abs, _spread(layout, fields, couplings))
    chains = strength * _group_sums(layout, (layout.links < 0) * 1.0)
    use = max(
        spread_fields.max(initial=0) / device.largest_h,
        spread_couplings.max(initial=0) / device.largest_j,
        (_group_sums(layout, spread_couplings) / np.minimum(-low - chains, high + chains)).max(initial=0),
    )
    return float(_SAFETY / use) if use > 1e-300 else np.inf


def program(
    layout: Layout, fields: np.ndarray, couplings: np.ndarray, strength: float, rng: np.random.Generator
) -> Program:
    """Give each chain of each copy a fresh gauge. A chain flips as a whole, so its own couplers keep their sign."""
    flipped = rng.random(len(layout.lengths)) < 0.5
    signs = (1.0 - 2 * flipped)[layout.chains]
    spread_fields, spread_couplings = _spread(layout, fields, couplings)
    gauged = spread_couplings * signs[layout.wiring.first] * signs[layout.wiring.second]
    return Program(spread_fields * signs, np.where(layout.links < 0, -strength, gauged), flipped)


def initial_state(layout: Layout, starts: np.ndarray, flipped: np.ndarray) -> dict[Label, int]:
    """The spin of each qubit, for a 0/1 row of `starts` on each copy and under the chains' gauges."""
    is_up = starts.ravel().astype(bool) ^ flipped
    return dict(zip(layout.labels, np.where(is_up, 1, -1)[layout.chains].tolist(), strict=True))


def unembed(
    reads: np.ndarray, lengths: np.ndarray, flipped: np.ndarray, num_units: int, rng: np.random.Generator
) -> Unembedded:
    """Read each chain by majority, with a fair coin for a tie, and undo the gauges."""
    votes = _sum_chains(np.ascontiguousarray(reads.T).astype(np.int16), lengths)
    lengths = lengths.astype(np.int16)[:, None]
    on = 2 * votes > lengths
    ties = np.flatnonzero(2 * votes == lengths)
    on.ravel()[ties] = rng.random(len(ties)) < 0.5
    is_broken = ((votes > 0) & (votes < lengths)).reshape(-1, num_units, len(reads))
    rows = (on ^ flipped[:, None]).T.reshape(-1, num_units)
    return Unembedded(rows.view(np.int8), is_broken.sum(axis=1, dtype=np.int32).T.ravel() / num_units)


def chain_flip_costs(layout: Layout, programmed: Program, reads: np.ndarray) -> np.ndarray:
    """The rise in programmed energy from flipping each chain as a whole, shaped (chains, reads).

    Such a flip obeys the device's temperature whether or not the chain is broken, so breaks do not bias an
    estimate made from these.
    """
    between = np.where(layout.links < 0, 0.0, programmed.couplings)
    network, _ = from_spins(layout.wiring, programmed.fields, between)
    gaps = gibbs.fields(network, bits.pack(reads), np.arange(network.num_units))[:, : len(reads)]
    return _sum_chains(gaps * (2 * reads.T - 1), layout.lengths)


def _sum_chains(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    starts = np.cumsum(lengths) - lengths
    totals = values[starts]
    for member in range(1, lengths.max()):
        totals[lengths > member] += values[starts[lengths > member] + member]
    return totals


def _spread(layout: Layout, fields: np.ndarray, couplings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    per_chain = np.tile(fields, layout.copies) / layout.lengths
    return per_chain[layout.chains], np.append(couplings, 0.0)[layout.links] * layout.shares


def _group_sums(layout: Layout, values: np.ndarray) -> np.ndarray:
    size = 2 * len(layout.device.qubits)
    return sum((np.bincount(end, values, size) for end in layout.groups), np.zeros(size))
