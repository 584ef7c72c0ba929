"""A device as `Annealer` works with it: layouts found once, a calibrated temperature, and single jobs."""

import json
import logging
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bm_quantum.diagnostics.temperature import Temperature, local_temperature
from bm_quantum.errors import SamplerError
from bm_quantum.hardware import programming
from bm_quantum.hardware.layout import Layout, cache_layout, cached_layout, layout_key
from bm_quantum.hardware.records import Problem
from bm_quantum.hardware.submission import Submitter
from bm_quantum.hardware.thermometer import Thermometer
from bm_quantum.kernels.network import Network, Topology
from bm_quantum.model.conversions import bqm_from_vectors, from_spins, to_spins
from bm_quantum.model.graph import Label

_PROBED_VALUES = 100_000
_FLIPS_TO_MEASURE = 200_000

logger = logging.getLogger("bm_quantum")


class Batch(NamedTuple):
    """One job's rows. `measured` is the device's own β, and the model was multiplied by `scale`."""

    rows: np.ndarray
    broken: np.ndarray
    measured: Temperature
    scale: float
    problem_id: str | None


class Station:
    """Holds what has been learnt of one device. A new working graph starts all of it afresh.

    Attributes:
        intact_shares: For each layout that has run, the share of its latest rows with no broken chain.
    """

    def __init__(self, submitter: Submitter, chain_strength: float | None) -> None:
        self.submitter, self._chain_strength = submitter, chain_strength
        self.intact_shares: dict[Layout, float] = {}
        self._layouts: dict[str, Layout] = {}
        self._thermometers: dict[str, Thermometer] = {}

    def layout(self, topology: Topology, labels: Sequence[Label]) -> Layout:
        device = self.submitter.device
        key = layout_key(device, topology, labels)
        if key not in self._layouts:
            layout = cached_layout(key, device, topology)
            if layout is None:
                from bm_quantum.hardware.packing import find_layout

                logger.info("Laying the model out on %s. Later runs reuse the layout.", device.name)
                cache_layout(key, layout := find_layout(device, topology, labels))
            self._layouts[key] = layout
        return self._layouts[key]

    def strength(self, layout: Layout) -> float:
        return programming.chain_strength(layout, self._chain_strength)

    def largest_scale(self, layout: Layout, network: Network) -> float:
        return programming.largest_scale(layout, *to_spins(network)[:2], self.strength(layout))

    def thermometer(self, parameters: dict[str, Any]) -> Thermometer | None:
        """The temperature depends on the anneal, so each set of parameters has its own."""
        return self._thermometers.get(self._thermometer_key(parameters))

    def probe_reads(self) -> int:
        device = self.submitter.device
        return min(device.most_reads, 400, math.ceil(_PROBED_VALUES / len(device.qubits)))

    def calibrated(self, parameters: dict[str, Any], rng: np.random.Generator) -> Thermometer:
        """The thermometer, after a probe of every qubit, uncoupled, if there has been none."""
        if known := self.thermometer(parameters):
            return known
        device = self.submitter.device
        everything = np.arange(len(device.qubits))
        layout = Layout(device, Topology(len(everything), everything[:0], everything[:0]), everything, everything)
        fields = np.exp(rng.uniform(math.log(0.03), 0, len(everything))) * min(1.0, device.largest_h)
        network, _ = from_spins(layout.topology, fields, np.zeros(0))
        measured = self.run(layout, network, device.qubits, 1.0, self.probe_reads(), parameters, rng, "probe").measured
        is_clear = measured.beta is not None and measured.stderr is not None and measured.beta > 4 * measured.stderr
        thermometer = Thermometer(measured.beta if is_clear and measured.beta else device.typical_beta)
        return self._thermometers.setdefault(self._thermometer_key(parameters), thermometer)

    def run(
        self,
        layout: Layout,
        network: Network,
        labels: Sequence[Label],
        scale: float,
        num_reads: int,
        parameters: dict[str, Any],
        rng: np.random.Generator,
        purpose: str,
    ) -> Batch:
        """Submit `scale` times the network as one job, and learn from its reads."""
        device, (fields, couplings, _) = layout.device, to_spins(network)
        program = programming.program(layout, scale * fields, scale * couplings, self.strength(layout), rng)
        bqm = bqm_from_vectors(layout.wiring, program.fields, program.couplings, 0.0, "SPIN", layout.labels)
        fixed = {"auto_scale": False, "answer_mode": "raw", "label": f"bm_quantum {purpose}"}
        sent = {name: value for name, value in fixed.items() if name in device.parameters} | parameters
        facts = {"purpose": purpose, "solver": device.name, "graph_id": device.graph_id, "scale": scale}
        facts |= {"chain_strength": self.strength(layout), "parameters": json.loads(_as_json(parameters))}
        problem = Problem(labels, network, layout.labels, layout.lengths, program.flipped, facts)
        reads, problem_id = self.submitter.submit(bqm, problem, sent | {"num_reads": num_reads})
        if len(reads) < num_reads:
            raise SamplerError(f"{device.name} returned {len(reads)} reads where {num_reads} were asked for.")

        some = reads[:: math.ceil(len(reads) * len(layout.lengths) / _FLIPS_TO_MEASURE)]
        costs = programming.chain_flip_costs(layout, program, some)
        # Copies are independent of each other, and so are a probe's qubits.
        together = network.num_units if layout.topology.num_links else 1
        costs = costs.reshape(-1, together, len(some)).swapaxes(0, 1).reshape(together, -1)
        measured = local_temperature(costs, robust=True)
        rows, broken = programming.unembed(reads, layout.lengths, program.flipped, network.num_units, rng)
        if thermometer := self.thermometer(parameters):
            thermometer.observe(measured)
            self.intact_shares[layout] = float(np.mean(broken == 0))
        return Batch(rows, broken, measured, scale, problem_id)

    def _thermometer_key(self, parameters: dict[str, Any]) -> str:
        return self.submitter.device.key + _as_json({name: parameters[name] for name in parameters.keys() - {"label"}})


def _as_json(parameters: dict[str, Any]) -> str:
    return json.dumps(parameters, sort_keys=True, default=lambda value: np.asarray(value).tolist())
