"""The dimod sampler that gives Boltzmann samples from a quantum annealer."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import dimod
import numpy as np

from bm_quantum.errors import InputError
from bm_quantum.folders import locked
from bm_quantum.hardware import records, service, twin
from bm_quantum.hardware.costs import MANAGED_PARAMETERS, Quote, checked_parameters
from bm_quantum.hardware.device import Device, is_reverse_anneal
from bm_quantum.hardware.embedding import unwrap
from bm_quantum.hardware.layout import Layout
from bm_quantum.hardware.ledger import Tally
from bm_quantum.hardware.orders import Order, despite_graph_changes
from bm_quantum.hardware.refinement import bridged
from bm_quantum.hardware.request import Request
from bm_quantum.hardware.reverse import ReverseRequest
from bm_quantum.hardware.station import Station
from bm_quantum.hardware.submission import Submitter
from bm_quantum.kernels import bits
from bm_quantum.kernels.network import Network
from bm_quantum.limits import Seed, check_count, check_number, check_reads, random_generator
from bm_quantum.model.constraints import mended, without_groups
from bm_quantum.model.conversions import from_bqm, placement_of, to_spins
from bm_quantum.samplers.local import Capabilities
from bm_quantum.samplers.samplesets import Draws, make_sampleset, read_states
from bm_quantum.storage import PathLike

__all__ = ["Annealer"]

DEFAULT_BUDGET = 10.0
DEFAULT_REFINE_SWEEPS = 16
DEFAULT_TIMEOUT = 600.0
_SPARE_RANGE = 0.9
_OPTIONS_OF_THE_BRIDGE = ("bridge", "effort", "hints")
_TIMINGS = ("annealing_time", "anneal_schedule")


class Annealer(dimod.Sampler):
    """Samples exp(−E) on an annealer, with no tuning. docs/hardware.md explains how.

    Args:
        qpu: Any structured dimod sampler. None is the configured `DWaveSampler()`, or else an Advantage2.
            Of a `FixedEmbeddingComposite`, the embedding and the sampler under it are used.
        budget: Seconds of QPU access time for this object's whole life. No job is sent that could pass it.
        refine_sweeps: Local Gibbs sweeps on each read, before the bridge. 0 returns the device's own reads.
        chain_strength: In the device's units; by default the strongest that it allows.
        embedding: Ocean's `{label: qubits}`, or a list of them for several copies. Only those qubits are used.
        beta: The device's inverse temperature, taken as given. There is then no probe, pilot or tracking.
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
        beta: float | None = None,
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
        self.beta = None if beta is None else check_number("beta", beta, positive=True)
        self.qpu, self._embeddings = unwrap(service.connect() if qpu is None else qpu, embedding)
        self._submitter = Submitter(self.qpu, budget, retry_delay, timeout)
        self._station = Station(self._submitter, self.chain_strength, self._embeddings, self.beta)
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
        return {
            name: [] for name in ("num_reads", "seed", "top_up", "initial_states", *_OPTIONS_OF_THE_BRIDGE, *passed_on)
        }

    @property
    def properties(self) -> dict[str, Any]:
        return {"solver": self.device.name, "budget": self.budget, "refine_sweeps": self.refine_sweeps}

    @property
    def capabilities(self) -> Capabilities:
        """What it offers to training."""
        # A subclass that has its own `sample` means it to be called.
        takes_orders = type(self).sample is Annealer.sample
        return Capabilities(
            is_refined=self.refine_sweeps > 0, is_control=self.name == twin.NAME, takes_orders=takes_orders
        )

    @property
    def settings(self) -> dict[str, Any]:
        """What shapes the samples, for a record of a run."""
        own = {name: value for name, value in (("embedding", self._embeddings), ("beta", self.beta)) if value}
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
        initial_states: Any = None,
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
            initial_states: The starts of a reverse anneal, in any form that dimod takes, which share the reads. It
                needs an `anneal_schedule` from s = 1, and has no bridge. The vector `initial_state` numbers each
                row's start.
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
        parameters |= {"initial_states": initial_states}
        request = self._request(network, labels, placement_of(bqm), num_reads, top_up, parameters)
        rng = random_generator(seed)
        effort = check_number("effort", effort, positive=True)
        hint_rows = None if hints is None else read_states("hints", hints, labels)
        if not labels:
            draws = Draws(np.zeros((bits.count_blocks(num_reads), 0), np.uint64), num_reads, {"sampler": self.name})
            return make_sampleset(draws, network, labels, offset, bqm.vartype)
        order = self._order(request, rng)
        raw = order.raw()
        draws = order.refined(raw)
        if isinstance(request, ReverseRequest):
            draws.info["unchecked"] = "whether the reads have forgotten their starts, and so are draws from the model"
            sampleset = make_sampleset(draws, network, labels, offset, bqm.vartype)
            return dimod.append_data_vectors(sampleset, initial_state=request.origins)
        if bridge and self.refine_sweeps:
            draws = bridged(network, raw, draws, hint_rows, effort, rng)
        return make_sampleset(draws, network, labels, offset, bqm.vartype)

    def order(self, bqm: dimod.BinaryQuadraticModel, num_reads: int, seed: Seed = None, **parameters: Any) -> Order:
        """For training: send the jobs of `sample(top_up=False, bridge=False)`, and return before they are answered."""
        labels, network, _ = from_bqm(bqm)
        request = self._request(network, labels, placement_of(bqm), num_reads, False, parameters)
        order = self._order(request, random_generator(seed))
        order.send()
        return order

    def reclaim(self, jobs: Sequence[str], network: Network, rng: np.random.Generator) -> Draws | None:
        """For training: the raw reads of an earlier run's order, if the folder that is being recorded in has any."""
        with self._at_work():
            ledger = self._submitter.ledger
            billed = [job for job in jobs if job in ledger.entries and ledger.entries[job].status == "billed"]
            rows = records.best_rows(ledger.folder, billed, network.num_units, rng) if ledger.folder else None
        return None if rows is None else Draws(bits.pack(mended(network, rows, rng)), len(rows), {})

    def twin(self) -> Annealer:
        """A matched control: the same layouts, jobs, reads and local work, with coin flips for the device's answers.

        It submits nothing. Its ledger starts empty, with the same budget, and counts what its jobs would have cost.
        """
        control = object.__new__(type(self))
        control.__dict__ = vars(self).copy()
        control._submitter = twin.CoinFlips(self.qpu, self.budget, 0.0, DEFAULT_TIMEOUT)
        control._station = Station(control._submitter, self.chain_strength, self._embeddings, self.beta, self._station)
        control.name, control._folder, control._lock = twin.NAME, None, threading.RLock()
        return control

    def dry_run(
        self, bqm: dimod.BinaryQuadraticModel, num_reads: int = 1000, *, top_up: bool = True, **parameters: Any
    ) -> Quote:
        """The layout, jobs and seconds that `sample` would take. Nothing is submitted."""
        labels, network, _ = from_bqm(bqm)
        if not labels:
            raise InputError("The model has no units, so there is nothing to lay out.")
        with self._lock:
            return self._request(network, labels, placement_of(bqm), num_reads, top_up, parameters).quote()

    def layout(self, bqm: dimod.BinaryQuadraticModel) -> Layout:
        return self.dry_run(bqm, 1).layout

    def headroom(self, bqm: dimod.BinaryQuadraticModel, seed: Seed = None, **parameters: Any) -> tuple[float, float]:
        """The most that the BQM could be multiplied by and still fit the device, and the largest weight that does.

        This needs the temperature, so it pays for the probe if there has been none.
        """
        labels, network, _ = from_bqm(bqm)
        request = self._request(network, labels, placement_of(bqm), 1, False, parameters)
        rng = random_generator(seed)
        with self._at_work():
            beta = despite_graph_changes(self._station, lambda: request.thermometer(rng)).beta
            largest = self._station.largest_scale(request.layout, request.programmed)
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

    def __deepcopy__(self, memo: Any) -> Annealer:
        """scikit-learn copies its estimators' parameters, and each copy must not get a budget of its own."""
        return self

    def __reduce__(self) -> Any:
        raise InputError("An Annealer holds an account and a budget, so it cannot be pickled or sent to a process.")

    def __repr__(self) -> str:
        if self.capabilities.is_control:
            return f"<Twin of an Annealer on {self.device.name}: {self.spent:.3f} QPU seconds matched, none spent>"
        return f"<Annealer on {self.device.name}: {self.spent:.3f} of {self.budget:g} QPU seconds spent>"

    def _request(
        self, network: Network, labels: Any, placement: Any, num_reads: int, top_up: bool, options: dict[str, Any]
    ) -> Request:
        # A quote may be given the options of `sample`, of which those of the bridge cost the QPU nothing.
        given = {name: value for name, value in options.items() if name not in _OPTIONS_OF_THE_BRIDGE}
        initial_states = given.pop("initial_states", None)
        # A request's own timing takes the place of the annealer's, whichever way each is given.
        replaced = _TIMINGS if any(given.get(name) is not None for name in _TIMINGS) else ()
        parameters = checked_parameters(self.device, self._defaults | dict.fromkeys(replaced) | given)
        if is_reverse_anneal(parameters) != (initial_states is not None):
            raise InputError("A reverse anneal needs both initial_states and an anneal_schedule that starts at s = 1.")
        if parameters.get("fast_anneal"):
            _refuse_biases(without_groups(network), labels)
        reads = check_reads(num_reads, network.num_units)
        task = (self._station, network, labels, placement, reads, parameters, top_up)
        if initial_states is None:
            return Request(*task, may_shrink=self.refine_sweeps > 0)
        return ReverseRequest(*task, starts=read_states("initial_states", initial_states, labels)[:reads])

    def _order(self, request: Request, rng: np.random.Generator) -> Order:
        is_simulated = bool(self.device.properties.get("simulated")) or self.capabilities.is_control
        return Order(request, self.refine_sweeps, {"sampler": self.name, "simulated": is_simulated}, self._at_work, rng)

    @contextmanager
    def _at_work(self) -> Iterator[None]:
        with self._lock, nullcontext() if self._folder is None else self._opened(Path(self._folder), resuming=False):
            yield

    @contextmanager
    def _opened(self, folder: Path, *, resuming: bool) -> Iterator[Tally]:
        with locked(folder / records.FOLDER_NAME, "*"), self._submitter.ledger.tally(folder) as tally:
            if resuming:
                with self._lock:
                    self._station.recall(folder)
                    self._submitter.recover(tally)
            yield tally


def _refuse_biases(network: Network, labels: Any) -> None:
    fields, couplings, _ = to_spins(network)
    rounding_error = 1e-12 * network.topology.sum_at_units(np.abs(couplings))
    for unit in np.flatnonzero(np.abs(fields) > rounding_error)[:1]:
        raise InputError(
            f"A fast anneal cannot apply biases, and as a spin unit {labels[unit]!r} has h = {fields[unit]:.3g}. "
            "Give a model whose Ising form has only couplings, or leave out fast_anneal."
        )
