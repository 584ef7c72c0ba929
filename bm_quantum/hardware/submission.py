"""Send one job, pay for it at most once knowingly, and keep its answer."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import dimod
import numpy as np

from bm_quantum.errors import HardwareError, InputError
from bm_quantum.folders import locked
from bm_quantum.hardware import records, service
from bm_quantum.hardware.device import Device
from bm_quantum.hardware.ledger import Ledger
from bm_quantum.hardware.service import Fault, Outlook
from bm_quantum.samplers.samplesets import read_sampleset
from bm_quantum.storage import PathLike

_ATTEMPTS = 7
_MARGIN = 1.02

logger = logging.getLogger("bm_quantum")


class GraphChanged(Exception):
    """The working graph is no longer the one that the job was laid out on."""


class Answer(NamedTuple):
    """0/1 reads with a column for each of the problem's qubits."""

    reads: np.ndarray
    problem_id: str | None


class Submitter:
    """Everything between a programmed problem and its reads: the ledger, the archive, and the service's faults.

    Attributes:
        margin: What an estimate is multiplied by to bound the bill. It grows if a bill passes that bound.
    """

    def __init__(self, qpu: Any, budget: float, retry_delay: float) -> None:
        self.qpu, self.device, self.ledger, self.margin = qpu, Device(qpu), Ledger(budget), _MARGIN
        self.folder: Path | None = None
        self._retry_delay = retry_delay

    @contextmanager
    def recording(self, folder: PathLike) -> Iterator[None]:
        with locked(Path(folder, records.FOLDER_NAME)):
            self.ledger.open(Path(folder))
            self.folder = Path(folder)
            try:
                self._recover_unanswered(self.folder)
                yield
            finally:
                self.folder = None
                self.ledger.close()

    def submit(self, bqm: dimod.BinaryQuadraticModel, problem: records.Problem, parameters: dict[str, Any]) -> Answer:
        estimate = self.device.seconds(bqm.num_variables, parameters["num_reads"], _without(parameters, "num_reads"))
        for attempt in range(_ATTEMPTS):
            job = self.ledger.reserve(estimate * self.margin)
            outcome = self._send(job, bqm, problem, parameters)
            problem_id = self.ledger.entries[job].problem_id
            if isinstance(outcome, Fault) and problem_id and outcome.outlook is Outlook.PASSING:
                outcome = self._retrieve(problem_id)
                if isinstance(outcome, Fault) and outcome.outlook is Outlook.PASSING:
                    break  # sending it again would pay twice; a resumed run fetches it
            if not isinstance(outcome, Fault):
                answer = self._keep(job, problem, outcome, estimate)
                self.margin = max(self.margin, _MARGIN * self.ledger.entries[job].seconds / estimate)
                return answer
            if outcome.has_failed or (outcome.was_refused and not problem_id):
                self.ledger.note_refused(job)
            if outcome.outlook is Outlook.MAYBE_STALE and self._graph_has_changed():
                raise GraphChanged
            if outcome.outlook is not Outlook.PASSING:
                break
            self._back_off(attempt, outcome)
        kept = f" The ledger and all paid reads are kept in {self.folder}." if self.folder else ""
        assert isinstance(outcome, Fault)
        raise HardwareError(f"Stopped on {self.device.name}: {outcome.message}.{kept}")

    def _send(
        self, job: str, bqm: dimod.BinaryQuadraticModel, problem: records.Problem, parameters: dict[str, Any]
    ) -> dimod.SampleSet | Fault:
        if self.folder:
            try:
                records.write_record(self.folder, job, problem)
            except InputError:
                self.ledger.note_refused(job)
                raise
        try:
            sampleset = self.qpu.sample(bqm, **parameters)
            if problem_id := _wait_for_id(sampleset):
                self.ledger.note_submitted(job, problem_id)
            sampleset.resolve()
        except Exception as error:
            return self._diagnose(error)
        if not problem_id and "problem_id" in sampleset.info:
            self.ledger.note_submitted(job, str(sampleset.info["problem_id"]))
        return sampleset

    def _retrieve(self, problem_id: str) -> dimod.SampleSet | Fault:
        outcome = Fault(Outlook.PASSING, False, f"the answer to problem {problem_id} was lost")
        for attempt in range(_ATTEMPTS if hasattr(self.qpu, "client") else 0):
            try:
                sampleset = self.qpu.client.retrieve_answer(problem_id).sampleset
                sampleset.resolve()
            except Exception as error:
                outcome = self._diagnose(error)
            else:
                return sampleset
            if outcome.outlook is not Outlook.PASSING:
                break
            self._back_off(attempt, outcome)
        return outcome

    def _keep(self, job: str, problem: records.Problem, sampleset: dimod.SampleSet, estimate: float) -> Answer:
        billed = sampleset.info.get("timing", {}).get("qpu_access_time", math.nan) / 1e6
        seconds, problem_id = (
            float(billed) if 0 <= billed < math.inf else estimate,
            self.ledger.entries[job].problem_id,
        )
        rows, counts = read_sampleset(sampleset, problem.qubits)
        reads = rows if (counts == 1).all() else np.repeat(rows, counts, axis=0)
        if self.folder:
            records.write_record(self.folder, job, problem, reads, problem_id=problem_id, qpu_seconds=seconds)
        self.ledger.note_billed(job, seconds)
        return Answer(reads, problem_id)

    def _recover_unanswered(self, folder: Path) -> None:
        """Fetch what an earlier process paid for and did not live to receive."""
        for job, entry in list(self.ledger.entries.items()):
            if entry.status == "submitted" and entry.problem_id and records.record_path(folder, job).exists():
                outcome = self._retrieve(entry.problem_id)
                if not isinstance(outcome, Fault):
                    self._keep(job, records.read_record(records.record_path(folder, job))[0], outcome, entry.seconds)

    def _graph_has_changed(self) -> bool:
        for attempt in range(_ATTEMPTS):
            try:
                service.refresh(self.qpu)
            except Exception as error:
                fault = self._diagnose(error)
            else:
                old, self.device = self.device, Device(self.qpu)
                return old.key != self.device.key
            if fault.outlook is not Outlook.PASSING:
                break
            self._back_off(attempt, fault)
        raise HardwareError(f"Stopped on {self.device.name}: {fault.message}.")

    def _diagnose(self, error: Exception) -> Fault:
        if fault := service.diagnose(error, service.token_of(self.qpu)):
            return fault
        raise error

    def _back_off(self, attempt: int, fault: Fault) -> None:
        if attempt + 1 < _ATTEMPTS:
            logger.warning("Trying again in %g s, because %s.", self._retry_delay * 2**attempt, fault.message)
            time.sleep(self._retry_delay * 2**attempt)


def _wait_for_id(sampleset: Any) -> str | None:
    """Ocean's own wait never ends if the submission failed before it had an id."""
    while hasattr(sampleset, "wait_id"):
        has_ended = sampleset.done()
        with suppress(TimeoutError):
            problem_id = sampleset.wait_id(timeout=0.005)
            return None if problem_id is None else str(problem_id)
        if has_ended:
            break
    return None


def _without(values: dict[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key != name}
