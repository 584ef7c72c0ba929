"""Send a job, pay for it at most once knowingly, and keep its answer."""

import logging
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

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


class Parcel(NamedTuple):
    """A programmed problem for one working graph, as it is sent at each attempt."""

    device: Device
    bqm: dimod.BinaryQuadraticModel
    problem: records.Problem
    num_reads: int
    parameters: dict[str, Any]


class Flight(NamedTuple):
    """One attempt, under its name in the ledger. A SampleSet as its `outcome` may not have its answer yet."""

    parcel: Parcel
    attempt: int
    job: str
    outcome: Outcome


class Submitter:
    """Everything between a programmed problem and its reads: the ledger, the archive, and the service's faults."""

    def __init__(self, qpu: Any, budget: float, retry_delay: float, timeout: float) -> None:
        self.qpu, self.device, self.ledger, self.tariff = qpu, Device(qpu), Ledger(budget), Tariff()
        self._waiter, self._retry_delay = Waiter(qpu, timeout), retry_delay

    def price(self, num_reads: int, parameters: dict[str, Any]) -> float:
        """The most that a job should bill."""
        return self.tariff.price(self.device, num_reads, parameters)

    def send(self, parcel: Parcel) -> Flight:
        """Return once the service has accepted the job. It is tried again after a passing fault.

        Raises:
            GraphChanged: If the job must be laid out again.
            HardwareError: If there is no answer to be had, or no budget for another try.
        """
        return self._accepted(self._launch(parcel, 0))

    def collect(self, flight: Flight) -> np.ndarray:
        """The job's 0/1 reads, with a column for each of the problem's qubits. It is retried, and raises, as `send`."""
        while isinstance(outcome := self._answer(flight), Fault):
            flight = self._accepted(flight._replace(outcome=outcome))
        return self._bill(flight, outcome)

    def abandon(self, flight: Flight, *, waits: bool) -> None:
        """Cancel the job, or else keep its reads. One that is left unanswered can be recovered later."""
        assert not isinstance(flight.outcome, Fault)
        if not flight.outcome.done() and self._cancel(flight.job):
            self.ledger.note_unanswered(flight.job, "cancelled")
        elif (waits or flight.outcome.done()) and not isinstance(outcome := self._answer(flight), Fault):
            self._bill(flight, outcome)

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

    def _launch(self, parcel: Parcel, attempt: int) -> Flight:
        job = self.ledger.reserve(self.price(parcel.num_reads, parcel.parameters))
        if self.ledger.folder:
            try:
                records.write_record(self.ledger.folder, job, parcel.problem)
            except InputError:
                self.ledger.note_unanswered(job, "refused")
                raise
        outcome = self._follow(job, lambda: self._dispatch(parcel), only_accepted=True)
        return Flight(parcel, attempt, job, outcome)

    def _dispatch(self, parcel: Parcel) -> dimod.SampleSet:
        return self.qpu.sample(parcel.bqm, **parcel.parameters, num_reads=parcel.num_reads)

    def _accepted(self, flight: Flight) -> Flight:
        """The flight itself, or else the first further attempt that meets no fault."""
        while isinstance(fault := flight.outcome, Fault):
            is_stale = flight.parcel.device.key != self.device.key
            if fault.outlook is Outlook.MAYBE_STALE and (is_stale or self._graph_has_changed()):
                raise GraphChanged
            # Sending a job that may yet be answered would pay for it twice. A resumed run fetches it.
            may_be_answered = self.ledger.entries[flight.job].status == "submitted"
            if fault.outlook is not Outlook.PASSING or may_be_answered or flight.attempt + 1 == _ATTEMPTS:
                folder = self.ledger.folder
                kept = f" The ledger and all paid reads are kept in {folder}." if folder else ""
                raise HardwareError(f"Stopped on {self.device.name}: {fault.message}.{kept}")
            self._back_off(flight.attempt, fault)
            flight = self._launch(flight.parcel, flight.attempt + 1)
        return flight

    def _answer(self, flight: Flight) -> Outcome:
        return self._follow(flight.job, lambda: flight.outcome, only_accepted=False)

    def _follow(self, job: str, sampleset: Callable[[], Any], *, only_accepted: bool) -> Outcome:
        def note_id(problem_id: str) -> None:
            if not self.ledger.entries[job].problem_id:
                self.ledger.note_submitted(job, problem_id)

        outcome = self._await(job, lambda: self._waiter.resolve(sampleset(), note_id, only_accepted=only_accepted))
        if _is_worth_asking_again(outcome) and self.ledger.entries[job].problem_id and self._waiter.client:
            outcome = self._retrieve(job)
        if isinstance(outcome, Fault):
            self._settle(job, outcome)
        return outcome

    def _bill(self, flight: Flight, sampleset: dimod.SampleSet) -> np.ndarray:
        device, bqm, problem, num_reads, parameters = flight.parcel
        reads = self._keep(flight.job, problem, sampleset, device.seconds(len(bqm), num_reads, parameters))
        self.tariff.observe(device, num_reads, parameters, self.ledger.entries[flight.job].seconds)
        return reads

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
