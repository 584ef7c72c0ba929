"""The dimod sampler that gives Boltzmann samples from a quantum annealer."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import dimod
import numpy as np

from bm_quantum.diagnostics.distances import quick_fit
from bm_quantum.errors import HardwareError, InputError
from bm_quantum.folders import locked
from bm_quantum.hardware import records, service
from bm_quantum.hardware.costs import MANAGED_PARAMETERS, Quote, checked_parameters
from bm_quantum.hardware.device import Device
from bm_quantum.hardware.embedding import unwrap
from bm_quantum.hardware.layout import Layout
from bm_quantum.hardware.ledger import Tally
from bm_quantum.hardware.refinement import bridged, refined
from bm_quantum.hardware.request import Request
from bm_quantum.hardware.station import Station
from bm_quantum.hardware.submission import GraphChanged, Submitter
from bm_quantum.kernels import bits
from bm_quantum.kernels.network import Network
from bm_quantum.limits import Seed, check_count, check_number, check_reads, random_generator
from bm_quantum.model.conversions import from_bqm
from bm_quantum.samplers.local import Capabilities
from bm_quantum.samplers.samplesets import Draws, make_sampleset, read_states
from bm_quantum.storage import PathLike

__all__ = ["Annealer"]

Result = TypeVar("Result")

DEFAULT_BUDGET = 10.0
DEFAULT_REFINE_SWEEPS = 16
DEFAULT_TIMEOUT = 600.0
_MOST_GRAPH_CHANGES = 5
_SPARE_RANGE = 0.9
_OPTIONS_OF_THE_BRIDGE = ("bridge", "effort", "hints")

logger = logging.getLogger("bm_quantum")


class Annealer(dimod.Sampler):
    """Samples exp(−E) on an annealer, with no tuning. docs/hardware.md explains how.

    Args:
        qpu: Any structured dimod sampler. None is the configured `DWaveSampler()`, or else an Advantage2.
            Of a `FixedEmbeddingComposite`, the embedding and the sampler under it are used.
        budget: Seconds of QPU access time for this object's whole life. No job is sent that could pass it.
        refine_sweeps: Local Gibbs sweeps on each read, before the bridge. 0 returns the device's own reads.
        chain_strength: In the device's units; by default the strongest that it allows.
        embedding: Ocean's `{label: qubits}`, or a list of them for several copies. Only those qubits are used.
        folder: Where to keep a ledger, the calibration and every paid read. Spending recorded there counts
            against the budget.
        timeout: Seconds to wait for one job, after which it is cancelled.
        retry_delay: Seconds to wait after a passing fault, doubled at each further one.
        parameters: Solver parameters for every job, such as `annealing_time`.

    Raises:
        InputError: If an argument is not valid, or the solver would refuse a parameter.
        HardwareError: If no QPU can be reached.
    """

    def __init__(
        self,
        qpu: Any = None,
        *,
        budget: float = DEFAULT_BUDGET,
        refine_sweeps: int = DEFAULT_REFINE_SWEEPS,
        chain_strength: float | None = None,
        embedding: Any = None,
        folder: PathLike | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        retry_delay: float = 0.5,
        **parameters: Any,
    ) -> None:
        budget, retry_delay = check_number("budget", budget), check_number("retry_delay", retry_delay)
        timeout = check_number("timeout", timeout, positive=True)
        self.refine_sweeps = check_count("refine_sweeps", refine_sweeps, least=0)
        self.chain_strength = chain_strength
        if chain_strength is not None:
            self.chain_strength = check_number("chain_strength", chain_strength, positive=True)
        self.qpu, self._embeddings = unwrap(service.connect() if qpu is None else qpu, embedding)
        self._submitter = Submitter(self.qpu, budget, retry_delay, timeout)
        self._station = Station(self._submitter, self.chain_strength, self._embeddings)
        self._folder, self._defaults = folder, checked_parameters(self.device, parameters)
        self._lock = threading.RLock()
        is_rehearsal = self.device.properties.get("simulated") and service.client_of(self.qpu) is None
        self.name = "simulated-qpu" if is_rehearsal else "qpu"
        if folder is not None:
            with self._opened(Path(folder), resuming=True):
                pass  # counts what was spent there before

    @property
    def budget(self) -> float:
        return self._submitter.ledger.budget

    @budget.setter
    def budget(self, seconds: float) -> None:
        self._submitter.ledger.budget = check_number("budget", seconds)

    @property
    def device(self) -> Device:
        return self._submitter.device

    @property
    def spent(self) -> float:
        """Seconds billed, with any job whose fate is unknown counted in full."""
        return self._submitter.ledger.spent

    @property
    def remaining(self) -> float:
        return self._submitter.ledger.remaining

    @property
    def parameters(self) -> dict[str, list[str]]:
        passed_on = sorted(self.device.parameters - MANAGED_PARAMETERS.keys())
        return {name: [] for name in ("num_reads", "seed", "top_up", *_OPTIONS_OF_THE_BRIDGE, *passed_on)}

    @property
    def properties(self) -> dict[str, Any]:
        return {"solver": self.device.name, "budget": self.budget, "refine_sweeps": self.refine_sweeps}

    @property
    def capabilities(self) -> Capabilities:
        """What it offers to training."""
        return Capabilities(is_refined=self.refine_sweeps > 0)

    @property
    def settings(self) -> dict[str, Any]:
        """What shapes the samples, for a record of a run."""
        own = {"embedding": self._embeddings} if self._embeddings else {}
        return {"refine_sweeps": self.refine_sweeps, "chain_strength": self.chain_strength, **own, **self._defaults}

    def sample(
        self,
        bqm: dimod.BinaryQuadraticModel,
        *,
        num_reads: int = 1000,
        seed: Seed = None,
        top_up: bool = True,
        bridge: bool = True,
        effort: float = 1.0,
        hints: Any = None,
        **parameters: Any,
    ) -> dimod.SampleSet:
        """Draw `num_reads` states, or refuse before anything is spent.

        Args:
            bqm: The model, of either vartype.
            num_reads: The number of rows to return.
            seed: Fixes the gauges and the local work, though not the device.
            top_up: False fixes the price: there is no pilot job, and fewer rows come back where chains broke.
            bridge: False stops at `refine_sweeps`, which leaves modes with the weights that the device gave them.
            effort: The most local work to spend on the bridge; 1 is a minute or two on two cores.
            hints: States, in any form that dimod takes, in modes that the device may miss. They serve the bridge.
            parameters: Passed to the solver.

        Returns:
            The states. docs/hardware.md describes their `info`.

        Raises:
            InputError: If the model or a parameter is not valid.
            BudgetError: If what is left of the budget cannot cover the request.
            HardwareError: If the model does not fit, or a job fails or has no answer in time.

        Warns:
            QualityWarning: If no bridge reaches the model, so that the reads are only refined.
        """
        labels, network, offset = from_bqm(bqm)
        effort = check_number("effort", effort, positive=True)
        hint_rows = None if hints is None else read_states("hints", hints, labels)
        request, rng = self._request(network, labels, num_reads, top_up, parameters), random_generator(seed)
        if not labels:
            draws = Draws(np.zeros((bits.count_blocks(num_reads), 0), np.uint64), num_reads, {"sampler": self.name})
            return make_sampleset(draws, network, labels, offset, bqm.vartype)
        with self._lock, self._own_folder(), self._submitter.ledger.tally() as tally:
            self._despite_graph_changes(lambda: request.fulfil(rng))
            diagnostics = request.diagnostics(rng)
        rows, mended = request.rows(rng, exactly=top_up)
        states, seconds = bits.pack(rows), tally.spent
        info = {
            "sampler": self.name,
            "simulated": bool(self.device.properties.get("simulated")),
            **diagnostics,
            "mended_reads": mended,
            "fit": quick_fit(network, states, len(rows), rng),
            "problem_ids": [job.problem_id for job in tally.entries if job.problem_id],
            "qpu_seconds": seconds,
            "timing": {"qpu_access_time": seconds * 1e6},
        }
        raw = Draws(states, len(rows), info)
        draws = refined(network, raw, request.heat, self.refine_sweeps, rng)
        if bridge and self.refine_sweeps:
            draws = bridged(network, raw, draws, hint_rows, effort, rng)
        return make_sampleset(draws, network, labels, offset, bqm.vartype)

    def dry_run(
        self, bqm: dimod.BinaryQuadraticModel, num_reads: int = 1000, *, top_up: bool = True, **parameters: Any
    ) -> Quote:
        """The layout, jobs and seconds that `sample` would take. Nothing is submitted."""
        labels, network, _ = from_bqm(bqm)
        if not labels:
            raise InputError("The model has no units, so there is nothing to lay out.")
        with self._lock:
            return self._request(network, labels, num_reads, top_up, parameters).quote()

    def layout(self, bqm: dimod.BinaryQuadraticModel) -> Layout:
        return self.dry_run(bqm, 1).layout

    def headroom(self, bqm: dimod.BinaryQuadraticModel, seed: Seed = None, **parameters: Any) -> tuple[float, float]:
        """The most that the BQM could be multiplied by and still fit the device, and the largest weight that does.

        This needs the temperature, so it pays for the probe if there has been none.
        """
        labels, network, _ = from_bqm(bqm)
        request, rng = self._request(network, labels, 1, False, parameters), random_generator(seed)
        with self._lock, self._own_folder():
            beta = self._despite_graph_changes(
                lambda: self._station.thermometer(request.layout, request.parameters, rng)
            ).beta
            largest = self._station.largest_scale(request.layout, network)
        return _SPARE_RANGE * beta * largest, _SPARE_RANGE * beta * 4 * self.device.largest_j

    def recording(self, folder: PathLike | None) -> AbstractContextManager[Tally]:
        """Meanwhile tally this thread's jobs, and keep their ledger, calibration and reads in `folder`, if given.

        Raises:
            InputError: If the folder holds jobs from another solver, or this object has a folder of its own.
        """
        if folder is None:
            return self._submitter.ledger.tally()
        if self._folder is not None:
            raise InputError(
                f"This Annealer keeps its records in {self._folder}; give a folder to it or to fit, not both."
            )
        if (earlier := records.solver_of(folder)) not in (None, self.device.name):
            raise InputError(f"The run in {folder} began on {earlier}, so it cannot continue on {self.device.name}.")
        return self._opened(Path(folder), resuming=True)

    def close(self) -> None:
        self._submitter.close()

    def __deepcopy__(self, memo: Any) -> "Annealer":
        """scikit-learn copies its estimators' parameters, and each copy must not get a budget of its own."""
        return self

    def __reduce__(self) -> Any:
        raise InputError("An Annealer holds an account and a budget, so it cannot be pickled or sent to a process.")

    def __repr__(self) -> str:
        return f"<Annealer on {self.device.name}: {self.spent:.3f} of {self.budget:g} QPU seconds spent>"

    def _request(
        self, network: Network, labels: Any, num_reads: int, top_up: bool, parameters: dict[str, Any]
    ) -> Request:
        # A quote may be given the options of `sample`, of which these cost the QPU nothing.
        parameters = {name: value for name, value in parameters.items() if name not in _OPTIONS_OF_THE_BRIDGE}
        parameters = checked_parameters(self.device, self._defaults | parameters)
        reads = check_reads(num_reads, network.num_units)
        return Request(self._station, network, labels, reads, parameters, top_up, self.refine_sweeps > 0)

    def _own_folder(self) -> AbstractContextManager[Tally | None]:
        return nullcontext() if self._folder is None else self._opened(Path(self._folder), resuming=False)

    @contextmanager
    def _opened(self, folder: Path, *, resuming: bool) -> Iterator[Tally]:
        with locked(folder / records.FOLDER_NAME, "*"), self._submitter.ledger.tally(folder) as tally:
            if resuming:
                with self._lock:
                    self._station.recall(folder)
                    self._submitter.recover(tally)
            yield tally

    def _despite_graph_changes(self, action: Callable[[], Result]) -> Result:
        for _ in range(_MOST_GRAPH_CHANGES):
            try:
                return action()
            except GraphChanged:
                logger.warning("The working graph of %s changed; laying out and calibrating again.", self.device.name)
        raise HardwareError(f"The working graph of {self.device.name} keeps changing; try again later.")
