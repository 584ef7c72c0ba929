"""Where the copies of a model sit on a device, and the cache that remembers it."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import platformdirs

from bm_quantum.errors import InputError
from bm_quantum.hardware.device import Device
from bm_quantum.kernels.network import Topology
from bm_quantum.model.graph import Label
from bm_quantum.storage import read_archive, write_archive

VERSION = 2


class Layout:
    """Chains of qubits, one for each unit of each copy. Chain c holds unit c % n of copy c // n.

    The qubits in use are called *slots*, and are ordered by chain.

    Attributes:
        qubits, chains: For each slot, its qubit on the device and its chain.
        wiring: The couplers in use, between slots.
        links: For each of those, the model's link that it carries, or −1 within a chain.
        shares: For each of those, its share of that link's coupling.
    """

    def __init__(self, device: Device, topology: Topology, qubits: np.ndarray, chains: np.ndarray) -> None:
        order, size = np.argsort(chains, kind="stable"), topology.num_units
        self.device, self.topology, self.qubits, self.chains = device, topology, qubits[order], chains[order]
        self.lengths = np.bincount(chains)
        self.copies = len(self.lengths) // size

        slot = np.full(len(device.qubits), -1)
        slot[self.qubits] = np.arange(len(qubits))
        ends = np.stack([slot[device.first], slot[device.second]])
        ends = np.sort(ends[:, (ends >= 0).all(axis=0)], axis=0)
        ends = ends[:, np.lexsort(ends)]
        copies, units = np.divmod(self.chains[ends], size)
        wanted, found = topology.second.astype(np.int64) * size + topology.first, units[1] * size + units[0]
        sorter = np.argsort(wanted)
        nearest = np.append(sorter, -1)[np.searchsorted(wanted, found, sorter=sorter)]
        links = np.where(np.append(wanted, -1)[nearest] == found, nearest, -1)
        used = (copies[0] == copies[1]) & ((links >= 0) | (units[0] == units[1]))
        self.wiring, self.links = Topology(len(qubits), *ends[:, used]), links[used]
        placed = np.where(self.links >= 0, copies[0, used] * topology.num_links + self.links + 1, 0)
        couplers = np.bincount(placed, minlength=self.copies * topology.num_links + 1)
        self.shares = np.where(self.links >= 0, 1 / couplers[placed], 0.0)
        self.has_every_link = bool(couplers[1:].all())

    @cached_property
    def groups(self) -> np.ndarray:
        return self.device.coupling_groups(self.qubits[self.wiring.first], self.qubits[self.wiring.second])

    @cached_property
    def digest(self) -> str:
        """The same for the same chains and couplers on the same working graph, in any process."""
        arrays = (self.qubits, self.chains, self.wiring.first, self.wiring.second)
        content = b"".join(array.astype("<i8").tobytes() for array in arrays)
        return hashlib.sha256(self.device.key.encode() + content).hexdigest()[:32]

    @cached_property
    def labels(self) -> list[Label]:
        """The sampler's label for each slot."""
        return [self.device.qubits[qubit] for qubit in self.qubits.tolist()]

    def embeddings(self, labels: Sequence[Label]) -> list[dict[Label, list[Label]]]:
        """For each copy, each unit's qubits, in the form that Ocean uses."""
        return embeddings_of(labels, self.labels, self.lengths)

    def __repr__(self) -> str:
        return (
            f"<Layout: {self.copies} copies on {len(self.qubits):,} of {len(self.device.qubits):,} qubits of "
            f"{self.device.name}, longest chain {self.lengths.max()}>"
        )


def embeddings_of(
    labels: Sequence[Label], qubits: Sequence[Label], lengths: np.ndarray
) -> list[dict[Label, list[Label]]]:
    """As `Layout.embeddings`, from the `qubits` in the order of their chains."""
    chains = [list(qubits[start:stop]) for start, stop in pairwise([0, *np.cumsum(lengths).tolist()])]
    return [dict(zip(labels, chains[first:], strict=False)) for first in range(0, len(chains), len(labels))]


def layout_key(device: Device, topology: Topology, labels: Sequence[Label], *, is_placed: bool = False) -> str:
    """Labels count only where they name the device's own qubits, as those of a placement do."""
    named = [device.index.get(label, -1) for label in labels]
    is_native = is_placed or (2 * named.count(-1) < len(named) and named != list(range(len(named))))
    text = repr((VERSION, device.key, topology.num_units, named if is_native else None)) + "placed" * is_placed
    return hashlib.sha256(text.encode() + topology.first.tobytes() + topology.second.tobytes()).hexdigest()[:32]


def cached_layout(key: str, device: Device, topology: Topology) -> Layout | None:
    """A cache is no record: whatever is wrong with an entry, it is simply made again."""
    with suppress(InputError), read_archive(_cache_path(key), "layout", VERSION) as (_, arrays):
        layout = Layout(device, topology, arrays["qubits"], arrays["chains"])
        if layout.has_every_link and layout.lengths.all() and arrays["groups"].shape == (2, len(layout.links)):
            layout.groups = arrays["groups"]
            return layout
    return None


def cache_layout(key: str, layout: Layout) -> None:
    with suppress(InputError, OSError):
        _cache_path(key).parent.mkdir(parents=True, exist_ok=True)
        arrays = {"qubits": layout.qubits, "chains": layout.chains, "groups": layout.groups}
        write_archive(_cache_path(key), "layout", VERSION, {}, arrays)


def _cache_path(key: str) -> Path:
    return Path(os.environ.get("BM_QUANTUM_CACHE") or platformdirs.user_cache_dir("bm_quantum"), f"{key}.npz")
