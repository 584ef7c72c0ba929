"""Send one job, pay for it at most once knowingly, and keep its answer."""

import logging
import math
import time
from collections.abc import Callable
from typing import Any

import dimod
import numpy as np

from bm_quantum.errors import HardwareError, InputError
from bm_quantum.hardware import records, service
from bm_quantum.hardware.costs import Tariff
from bm_quantum.hardware.device import Device
from bm_quantum.hardware.ledger import Ledger, Tally
from bm_quantum.hardware.service import Fault, Outlook
from bm_quantum.hardware.waiting import Overdue, Waiter
from bm_quantum.samplers.samplesets import read_sampleset

_ATTEMPTS = 7

logger = logging.getLogger("bm_quantum")

type Outcome = dimod.SampleSet | Fault


class GraphChanged(Exception):
    """The working graph is no longer the one that the job was laid out on."""


class Submitter:
    """Everything between a programmed problem and its reads: the ledger, the archive, and the service's faults."""

    def __init__(self, qpu: Any, budget: float, retry_delay: float, timeout: float) -> None:
        self.qpu, self.device, self.ledger, self.tariff = qpu, Device(qpu), Ledger(budget), Tariff()
        self._waiter, self._retry_delay = Waiter(qpu, timeout), retry_delay

    def price(self, num_reads: int, parameters: dict[str, Any]) -> float:
        """The most that a job should bill."""
        return self.tariff.price(self.device, num_reads, parameters)

    def submit(
        self, bqm: dimod.BinaryQuadraticModel, problem: records.Problem, num_reads: int, parameters: dict[str, Any]
    ) -> np.ndarray:
        """The job's 0/1 reads, with a column for each of the problem's qubits. It is tried again after a passing fault.

        Raises:
            GraphChanged: If the job must be laid out again.
            HardwareError: If there is no answer to be had, or no budget for another try.
        """
        for attempt in range(_ATTEMPTS):
            job = self.ledger.reserve(self.price(num_reads, parameters))
            outcome = self._send(job, bqm, problem, parameters | {"num_reads": num_reads})
            if not isinstance(outcome, Fault):
                reads = self._keep(job, problem, outcome, self.device.seconds(len(bqm), num_reads, parameters))
                self.tariff.observe(self.device, num_reads, parameters, self.ledger.entries[job].seconds)
                return reads
            if outcome.outlook is Outlook.MAYBE_STALE and self._graph_has_changed():
                raise GraphChanged
            # Sending a job that may yet be answered would pay for it twice. A resumed run fetches it.
            if outcome.outlook is not Outlook.PASSING or self.ledger.entries[job].status == "submitted":
                break
            self._back_off(attempt, outcome)
        kept = f" The ledger and all paid reads are kept in {self.ledger.folder}." if self.ledger.folder else ""
        assert isinstance(outcome, Fault)
        raise HardwareError(f"Stopped on {self.device.name}: {outcome.message}.{kept}")

    def recover(self, tally: Tally) -> None:
        """Fetch what was paid for in the tally's folder and never received, or say why that cannot be done."""
        assert tally.folder is not None
        if self._waiter.client is None:
            return
        for entry in tally.entries:
            path = records.record_path(tally.folder, entry.job)
            if entry.status != "submitted" or not path.exists():
                continue
            outcome = self._retrieve(entry.job)
            if isinstance(outcome, Fault):
                self._settle(entry.job, outcome)
                cost = self.ledger.entries[entry.job].seconds
                notice = "Problem %s of an earlier run gave no reads, and counts as %.3f s, because %s."
                logger.warning(notice, entry.problem_id, cost, outcome.message)
            else:
                self._keep(entry.job, records.read_record(path)[0], outcome, entry.seconds)
                logger.info("Recovered the reads of problem %s.", entry.problem_id)

    def close(self) -> None:
        """Ocean's own `close` would wait for any job that has been given up on."""
        if self._waiter.client and any(entry.status == "submitted" for entry in self.ledger.entries.values()):
            self._waiter.client.close(wait=False)
        if hasattr(self.qpu, "close"):
            self.qpu.close()

    def _send(
        self, job: str, bqm: dimod.BinaryQuadraticModel, problem: records.Problem, parameters: dict[str, Any]
    ) -> Outcome:
        if self.ledger.folder:
            try:
                records.write_record(self.ledger.folder, job, problem)
            except InputError:
                self.ledger.note_unanswered(job, "refused")
                raise

        def note_id(problem_id: str) -> None:
            self.ledger.note_submitted(job, problem_id)

        outcome = self._await(job, lambda: self._waiter.resolve(self.qpu.sample(bqm, **parameters), note_id))
        if _is_worth_asking_again(outcome) and self.ledger.entries[job].problem_id and self._waiter.client:
            outcome = self._retrieve(job)
        if isinstance(outcome, Fault):
            self._settle(job, outcome)
        return outcome

    def _retrieve(self, job: str) -> Outcome:
        problem_id = str(self.ledger.entries[job].problem_id)
        for attempt in range(_ATTEMPTS):
            outcome = self._await(job, lambda: self._waiter.retrieve(problem_id))
            if not _is_worth_asking_again(outcome):
                break
            self._back_off(attempt, outcome)
        return outcome

    def _await(self, job: str, wait: Callable[[], dimod.SampleSet]) -> Outcome:
        """A job that nobody is waiting for any more must not be left in the queue to be billed."""
        try:
            return wait()
        except KeyboardInterrupt:
            if self._cancel(job):
                self.ledger.note_unanswered(job, "cancelled")
                logger.warning("Cancelled problem %s.", self.ledger.entries[job].problem_id)
            raise
        except Overdue:
            problem_id = self.ledger.entries[job].problem_id
            name = f"problem {problem_id}" if problem_id else "a job"
            late = f"{name} had no answer in {self._waiter.timeout:g} s"
            if self._cancel(job):
                advice = "Check the account's quota and the solver's queue, or raise the timeout"
                return Fault(Outlook.FATAL, False, f"{late}, and was cancelled. {advice}", "cancelled")
            return Fault(Outlook.FATAL, False, f"{late}, and could not be cancelled, so it counts as spent")
        except Exception as error:
            return self._diagnose(error)

    def _cancel(self, job: str) -> bool:
        problem_id = self.ledger.entries[job].problem_id
        try:
            return bool(problem_id and self._waiter.client and service.cancel(self._waiter.client, problem_id))
        except Exception as error:
            logger.warning("Problem %s could not be cancelled, because %s.", problem_id, self._diagnose(error).message)
            return False

    def _settle(self, job: str, fault: Fault) -> None:
        """Close the job's entry, if the fault shows its fate."""
        if not self.ledger.entries[job].problem_id:
            if fault.was_refused:
                self.ledger.note_unanswered(job, "refused")
        elif fault.job_status:
            self.ledger.note_unanswered(job, fault.job_status)

    def _keep(self, job: str, problem: records.Problem, sampleset: dimod.SampleSet, estimate: float) -> np.ndarray:
        billed = sampleset.info.get("timing", {}).get("qpu_access_time", math.nan) / 1e6
        seconds = float(billed) if 0 <= billed < math.inf else estimate
        problem_id = self.ledger.entries[job].problem_id
        rows, counts = read_sampleset(sampleset, problem.qubits)
        reads = rows if (counts == 1).all() else np.repeat(rows, counts, axis=0)
        if self.ledger.folder:
            records.write_record(self.ledger.folder, job, problem, reads, problem_id=problem_id, qpu_seconds=seconds)
        self.ledger.note_billed(job, seconds)
        return reads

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


def _is_worth_asking_again(outcome: Outcome) -> bool:
    """The fault was in asking after the job, which may itself be well."""
    return isinstance(outcome, Fault) and outcome.outlook is Outlook.PASSING and not outcome.job_status
