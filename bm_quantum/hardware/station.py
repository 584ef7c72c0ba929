"""A device as `Annealer` works with it: layouts found once, a calibrated temperature, and single jobs."""

import hashlib
import json
import logging
import math
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bm_quantum.diagnostics.distances import quick_global_temperature
from bm_quantum.diagnostics.temperature import Temperature, local_temperature
from bm_quantum.errors import SamplerError
from bm_quantum.hardware import probes, programming
from bm_quantum.hardware.calibration import Calibration, read_calibration, write_calibration
from bm_quantum.hardware.device import Device
from bm_quantum.hardware.embedding import Embedding, layout_from, qubits_of
from bm_quantum.hardware.layout import Layout, cache_layout, cached_layout, layout_key
from bm_quantum.hardware.records import Problem
from bm_quantum.hardware.submission import Flight, Parcel, Submitter
from bm_quantum.hardware.thermometer import Reading, Thermometer, clear_beta, coupling_strength
from bm_quantum.kernels import bits
from bm_quantum.kernels.network import Network, Topology
from bm_quantum.model.constraints import are_impossible
from bm_quantum.model.conversions import bqm_from_vectors, to_spins
from bm_quantum.model.graph import Label

_PROBED_VALUES = 100_000
_FLIPS_TO_MEASURE = 200_000
_FEWEST_ROWS_FOR_AN_ENERGY, _MOST_ROWS_FOR_AN_ENERGY = 30, 8192

logger = logging.getLogger("bm_quantum")


class Job(NamedTuple):
    """`num_reads` reads of `scale` times the network. `purpose` is "probe", "pilot" or "reads".

    Attributes:
        grouped: The model's own topology, if `network` has penalties in place of its groups.
        starts: For a reverse anneal, a 0/1 row for each copy.
    """

    layout: Layout
    network: Network
    labels: Sequence[Label]
    scale: float
    num_reads: int
    parameters: dict[str, Any]
    purpose: str
    grouped: Topology | None = None
    starts: np.ndarray | None = None


class Batch(NamedTuple):
    """One job's rows. `measured` is the device's own β, and the model was multiplied by `scale`.

    Attributes:
        broken: The share of each row's chains that broke.
        is_impossible: Whether each row gives some group two values.
    """

    rows: np.ndarray
    broken: np.ndarray
    is_impossible: np.ndarray
    measured: Reading
    scale: float

    @property
    def is_intact(self) -> np.ndarray:
        return (self.broken == 0) & ~self.is_impossible


class Sent(NamedTuple):
    """A job that the service has accepted, with the values that were programmed."""

    job: Job
    program: programming.Program
    flight: Flight


class Station:
    """Holds what has been learnt of one device. A new working graph starts all of it afresh.

    Args:
        embeddings: The user's own, one for each copy. If there are none, layouts are searched for.
        fixed_beta: The device's β as the user gives it, in place of probes and tracking.
        original: For a twin, whose own probes show nothing, the station whose probes stand in.

    Attributes:
        is_responsive: The latest reads that could show it did depend on their problem. A twin's count as if they did.
    """

    def __init__(
        self,
        submitter: Submitter,
        chain_strength: float | None,
        embeddings: list[Embedding],
        fixed_beta: float | None,
        original: Station | None = None,
    ) -> None:
        self.submitter, self._chain_strength, self._embeddings = submitter, chain_strength, embeddings
        self.fixed_beta, self._original = fixed_beta, original
        self.is_responsive = original is not None and fixed_beta is None
        self._calibration = Calibration()
        self._layouts: dict[Hashable, Layout] = {}

    def recall(self, folder: Path) -> None:
        """Take up the calibration that the folder holds, where nothing newer is known."""
        stored, margin = read_calibration(folder)
        self._calibration.fill_from(stored)
        self.submitter.tariff.margin = max(self.submitter.tariff.margin, margin)

    def layout(self, topology: Topology, labels: Sequence[Label], placement: Sequence[Label] | None) -> Layout:
        """The user's embedding if there is one, or else the model's `placement` if it holds, or else a search."""
        device = self.submitter.device
        key = layout_key(device, topology, placement or labels, is_placed=placement is not None)
        if self._embeddings:
            if (key, *labels) not in self._layouts:
                self._layouts[key, *labels] = layout_from(self._embeddings, device, topology, labels)
            return self._layouts[key, *labels]
        if key not in self._layouts:
            layout = cached_layout(key, device, topology)
            if layout is None:
                cache_layout(key, layout := _new_layout(device, topology, labels, placement))
            self._layouts[key] = layout
        return self._layouts[key]

    def intact_share(self, layout: Layout, parameters: dict[str, Any]) -> float | None:
        """The share of the layout's latest rows that were possible and had no broken chain, if it has run."""
        return self._calibration.intact_shares.get(self._key(parameters, layout))

    def strength(self, layout: Layout) -> float:
        return programming.chain_strength(layout, self._chain_strength)

    def largest_scale(self, layout: Layout, network: Network) -> float:
        return programming.largest_scale(layout, *to_spins(network)[:2], self.strength(layout))

    def is_probed(self, parameters: dict[str, Any]) -> bool:
        return self.fixed_beta is not None or self._key(parameters) in self._calibration.probes

    def has_measured(self, layout: Layout, network: Network, parameters: dict[str, Any]) -> bool:
        """Whether a model of about this strength was the last to run on the layout."""
        thermometer = self._calibration.thermometers.get(self._key(parameters, layout))
        is_known = thermometer is not None and thermometer.knows(coupling_strength(network))
        return is_known or self.fixed_beta is not None

    def forget(self, layout: Layout, parameters: dict[str, Any]) -> None:
        """Start again from the probe, which is a better guess than the β of a quite different model."""
        self._calibration.thermometers.pop(self._key(parameters, layout), None)

    def probe_reads(self) -> int:
        return min(self.submitter.device.most_reads, 400, math.ceil(_PROBED_VALUES / len(self._usable_qubits())))

    def thermometer(self, layout: Layout, parameters: dict[str, Any], rng: np.random.Generator) -> Thermometer:
        """The layout's own, after a probe if there has been none. The temperature depends on the anneal too."""
        if self.fixed_beta is not None:
            return Thermometer.fixed(self.fixed_beta)
        calibration = self._calibration
        if not self.is_probed(parameters):
            calibration.probes[self._key(parameters)] = self._probe(parameters, rng)
            self._store()
        probed = calibration.probes[self._key(parameters)]
        first_guess = Thermometer.from_probe(probed, has_chains=bool(layout.lengths.max() > 1))
        return calibration.thermometers.setdefault(self._key(parameters, layout), first_guess)

    def run(self, job: Job, rng: np.random.Generator) -> Batch:
        return self.collect(self.send(job, rng), rng)

    def send(self, job: Job, rng: np.random.Generator) -> Sent:
        layout, network, labels, scale, num_reads, parameters, purpose, _, starts = job
        device, (fields, couplings, _) = layout.device, to_spins(network)
        if parameters.get("fast_anneal"):
            fields = np.zeros_like(fields)  # what is left is rounding error, which the service would refuse
        program = programming.program(layout, scale * fields, scale * couplings, self.strength(layout), rng)
        bqm = bqm_from_vectors(layout.wiring, program.fields, program.couplings, 0.0, "SPIN", layout.labels)
        fixed = {"auto_scale": False, "answer_mode": "raw", "label": f"bm_quantum {purpose}"}
        given = {name: value for name, value in fixed.items() if name in device.parameters} | parameters
        if starts is not None:
            given["initial_state"] = programming.initial_state(layout, starts, program.flipped)
        problem = Problem(labels, network, layout.labels, layout.lengths, program.flipped, self._facts(job))
        return Sent(job, program, self.submitter.send(Parcel(device, bqm, problem, num_reads, given)))

    def collect(self, sent: Sent, rng: np.random.Generator) -> Batch:
        """Wait for the job, and learn from its reads."""
        job, batch = sent.job, self._batch_of(sent, rng)
        measured = Reading(batch.measured.local, _global_temperature(job.network, batch, rng))
        if self.fixed_beta is None and job.starts is None:
            self.thermometer(job.layout, job.parameters, rng).observe(measured, coupling_strength(job.network))
        self._calibration.intact_shares[self._key(job.parameters, job.layout)] = float(batch.is_intact.mean())
        self._store()
        return batch._replace(measured=measured)

    def _probe(self, parameters: dict[str, Any], rng: np.random.Generator) -> float:
        """The β of every usable qubit."""
        device, qubits = self.submitter.device, self._usable_qubits()
        make_probe = probes.coupled_pairs if parameters.get("fast_anneal") else probes.lone_qubits
        network = make_probe(device, qubits, rng)
        layout = Layout(device, network.topology, qubits, np.arange(len(qubits)))
        job = Job(layout, network, layout.labels, 1.0, self.probe_reads(), parameters, "probe")
        batch = self._batch_of(self.send(job, rng), rng)
        if self._original is not None:
            return self._original._calibration.probes.get(self._key(parameters), device.typical_beta)
        return clear_beta(batch.measured.local) or device.typical_beta

    def _batch_of(self, sent: Sent, rng: np.random.Generator) -> Batch:
        job, program, flight = sent
        layout, network, reads = job.layout, job.network, self.submitter.collect(flight)
        if len(reads) < job.num_reads:
            raise SamplerError(
                f"{layout.device.name} returned {len(reads)} reads where {job.num_reads} were asked for."
            )

        some = reads[:: math.ceil(len(reads) * len(layout.lengths) / _FLIPS_TO_MEASURE)]
        costs = programming.chain_flip_costs(layout, program, some)
        # Copies are independent of each other, and so are a probe's qubits.
        together = network.num_units if layout.topology.num_links else 1
        costs = costs.reshape(-1, together, len(some)).swapaxes(0, 1).reshape(together, -1)
        measured = Reading(local_temperature(costs, robust=True), Temperature())
        if measured.local.beta is not None:
            self.is_responsive = clear_beta(measured.local) is not None or self._original is not None
        rows, broken = programming.unembed(reads, layout.lengths, program.flipped, network.num_units, rng)
        return Batch(rows, broken, are_impossible(job.grouped or network.topology, rows), measured, job.scale)

    def _facts(self, job: Job) -> dict[str, Any]:
        """What is recorded with the job's reads."""
        device = job.layout.device
        facts = {"purpose": job.purpose, "solver": device.name, "graph_id": device.graph_id, "scale": job.scale}
        facts |= {"chain_strength": self.strength(job.layout), "parameters": job.parameters}
        facts |= {"fixed_beta": self.fixed_beta, "coin_flips": self._original is not None}
        return facts if job.starts is None else facts | {"initial_states": job.starts.tolist()}

    def _usable_qubits(self) -> np.ndarray:
        device = self.submitter.device
        if not self._embeddings:
            return np.arange(len(device.qubits))
        return np.array([device.index[qubit] for qubit in qubits_of(self._embeddings) if qubit in device.index])

    def _store(self) -> None:
        if folder := self.submitter.ledger.folder:
            write_calibration(folder, self._calibration, self.submitter.tariff.margin)

    def _key(self, parameters: dict[str, Any], layout: Layout | None = None) -> str:
        anneal = {name: value for name, value in parameters.items() if name != "label"}
        chains = layout and (layout.digest, self._chain_strength)
        text = json.dumps([self.submitter.device.key, anneal, chains], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:32]


def _new_layout(
    device: Device, topology: Topology, labels: Sequence[Label], placement: Sequence[Label] | None
) -> Layout:
    from bm_quantum.hardware.packing import find_layout, layout_in_place

    if placement is not None and (layout := layout_in_place(device, topology, placement)):
        return layout
    logger.info("Laying the model out on %s. Later runs reuse the layout.", device.name)
    return find_layout(device, topology, placement or labels)


def _global_temperature(network: Network, batch: Batch, rng: np.random.Generator) -> Temperature:
    """In the device's units, from the mean energy of the intact rows."""
    local = clear_beta(batch.measured.local)
    intact = np.flatnonzero(batch.broken == 0)[:_MOST_ROWS_FOR_AN_ENERGY]
    if not local or len(intact) < _FEWEST_ROWS_FOR_AN_ENERGY:
        return Temperature()
    states = bits.pack(batch.rows[intact])
    beta, stderr = quick_global_temperature(network, states, len(intact), local * batch.scale, rng)
    return Temperature() if beta is None or stderr is None else Temperature(beta / batch.scale, stderr / batch.scale)
