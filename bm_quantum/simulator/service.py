"""The Solver API's side of a conversation: solvers, a queue of problems, bills, and faults on demand."""

import math
import threading
import time
import uuid
from collections import deque
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import dimod

from bm_quantum.errors import Error, InputError
from bm_quantum.limits import check_number
from bm_quantum.simulator import wire
from bm_quantum.simulator.qpu import SimulatedQPU

# An HTTP status, the kind of content, and the content.
Reply = tuple[int, str, Any]
Fate = int | str | None

_FAILURES = {"offline": "Solver is offline", "internal error": "Internal SAPI Error occurred. Please try again later."}
_DELAYS = {"stuck": "PENDING", "running": "IN_PROGRESS"}
_NAMED_FATES = (None, "drop", "lost reply", "lost answer", "quota", *_FAILURES, *_DELAYS)
_NO_QUOTA = "Problem not accepted because user has insufficient remaining solver access time"
# The real service holds a poll for up to 30 s. A test should not have to wait so long to close its client.
_LONGEST_HOLD = 0.5


class SimulatedService:
    """Answers the Solver API's requests with simulated devices. `LoopbackServer` documents what users may set."""

    def __init__(
        self, qpus: Sequence[SimulatedQPU], queue_seconds: float, answer_seconds: float, overbilling: float
    ) -> None:
        self.qpu, self.solvers = qpus[0], {qpu.description["identity"]["name"]: qpu for qpu in qpus}
        if len(self.solvers) < len(qpus):
            raise InputError("Two of the devices have the same name; give them different families or sizes.")
        self.queue_seconds = check_number("queue_seconds", queue_seconds)
        self.answer_seconds = check_number("answer_seconds", answer_seconds)
        self.overbilling = check_number("overbilling", overbilling, positive=True)
        self.offline: set[str] = set()
        self.problems: dict[str, dict[str, Any]] = {}
        self.statuses: dict[str, dict[str, Any]] = {}
        self.billed, self.polls = 0.0, 0
        self._waiting: dict[str, dict[str, Any]] = {}
        self._fates: deque[Fate] = deque()
        self._withheld: set[str] = set()
        self._outage = (200, 0.0)
        self._change = threading.Condition()
        self._turn = threading.Lock()

    def fail_next(self, *faults: Fate) -> None:
        """Give each coming submission a fate.

        Args:
            faults: Each is an HTTP status, None for no fault, or one of these:
                "drop" cuts the connection before the job runs, and "lost reply" cuts it after.
                "lost answer" fails the first poll. "quota" rejects the job.
                "offline" and "internal error" fail it after it has an id.
                "stuck" leaves it in the queue, and "running" past cancelling, until `release`.

        Raises:
            InputError: If a fault is none of these.
        """
        if unknown := [fault for fault in faults if not isinstance(fault, int) and fault not in _NAMED_FATES]:
            raise InputError(f"{unknown[0]!r} is no fault; use an HTTP status or one of {_NAMED_FATES}.")
        self._fates.extend(faults)

    def fail_polls(self, status: int, seconds: float) -> None:
        """For `seconds` from now, answer every question about a problem with the HTTP `status`."""
        self._outage = (status, time.monotonic() + seconds)

    def release(self) -> None:
        """Run every job that is still waiting."""
        for problem_id in list(self._waiting):
            self._run(problem_id)

    def get(self, path: list[str], query: dict[str, list[str]]) -> Reply:
        if path[:2] == ["solvers", "remote"]:
            return self._describe(path[2:], is_brief=query.get("filter", [""])[0].startswith("none"))
        ids = path[1:2] or query.get("id", [""])[0].split(",")
        self.polls += 1
        if time.monotonic() < self._outage[1]:
            return error_reply(self._outage[0], "Injected fault")
        if path[:1] != ["problems"] or not self.statuses.keys() >= set(ids):
            return error_reply(404, "Problem does not exist or apitoken does not have access")
        if self._withheld & set(ids):
            self._withheld -= set(ids)
            return error_reply(429, "Too many requests")
        with self._change:
            hold = min(_LONGEST_HOLD, float(query.get("timeout", ["0"])[0]))
            self._change.wait_for(lambda: any("solved_on" in self.statuses[each] for each in ids), hold)
            statuses = [dict(self.statuses[problem_id]) for problem_id in ids]
        if len(path) == 1:
            return 200, "problems", statuses
        if statuses[0]["status"] == "COMPLETED":
            time.sleep(self.answer_seconds)
            statuses[0]["answer"] = self.problems[ids[0]]["answer"]
        return 200, "problem", statuses[0]

    def submit(self, jobs: list[dict[str, Any]]) -> Reply | None:
        """None stands for a connection that is cut."""
        fate = self._fates.popleft() if self._fates else None
        if isinstance(fate, int):
            return error_reply(fate, "Injected fault")
        statuses = [] if fate == "drop" else [self._accept(job, fate) for job in jobs]
        return None if fate in ("drop", "lost reply") else (200, "problems", statuses)

    def cancel(self, ids: list[str]) -> Reply:
        replies = []
        with self._change:
            for problem_id in ids:
                if self.statuses.get(problem_id, {}).get("status") == "PENDING":
                    self._end(problem_id, "CANCELLED")
                    replies.append(self.statuses[problem_id])
                else:
                    replies.append(error_reply(409, "Problem has been started or finished")[2])
        return 200, "problems", replies

    def _describe(self, names: list[str], *, is_brief: bool) -> Reply:
        descriptions = {name: qpu.description for name, qpu in self.solvers.items()}
        if is_brief:
            descriptions = {
                name: {
                    "identity": each["identity"],
                    "status": "OFFLINE" if name in self.offline else "ONLINE",
                    "avg_load": 0.0,
                }
                for name, each in descriptions.items()
            }
        if not names:
            return 200, "solver-definition-list", list(descriptions.values())
        if (name := names[0].split(";")[0]) in descriptions:
            return 200, "solver-definition", descriptions[name]
        return error_reply(404, "Solver does not exist or apitoken does not have access")

    def _accept(self, job: dict[str, Any], fate: str | None) -> dict[str, Any]:
        """The job's first status, or the error that stands in its place."""
        qpu = self.solvers.get(job["solver"]["name"])
        if fate == "quota":
            return error_reply(403, _NO_QUOTA)[2]
        if qpu is None or job["solver"] != qpu.description["identity"]:
            return error_reply(404, "Solver does not exist or apitoken does not have access")[2]
        if job["solver"]["name"] in self.offline:
            fate = "offline"
        problem_id = str(uuid.uuid4())
        status = {"id": problem_id, "solver": job["solver"], "type": job["type"], "label": job.get("label")}
        status |= {"submitted_on": _now(), "status": _DELAYS.get(str(fate), "PENDING")}
        self.statuses[problem_id] = dict(status)
        due = math.inf if fate in _DELAYS else time.monotonic() + self.queue_seconds
        self._waiting[problem_id] = job | {"fate": fate, "due": due}
        if fate == "lost answer":
            self._withheld.add(problem_id)
        if fate in _DELAYS:
            return status
        if self.queue_seconds:
            timer = threading.Timer(self.queue_seconds, self._run_those_due, [due])
            timer.daemon = True
            timer.start()
        else:
            self._run_those_due(due)
        return status

    def _run_those_due(self, moment: float) -> None:
        """One at a time and in the order that they came, as a device does, whichever thread gets here first."""
        with self._turn:
            for problem_id, job in list(self._waiting.items()):
                if job["due"] <= moment:
                    self._run(problem_id)

    def _run(self, problem_id: str) -> None:
        with self._change:
            if (job := self._waiting.pop(problem_id, None)) is None:
                return  # it was cancelled or released meanwhile
            self.statuses[problem_id]["status"] = "IN_PROGRESS"
        if job["fate"] in _FAILURES:
            return self._end(problem_id, "FAILED", error_message=_FAILURES[job["fate"]])
        qpu = self.solvers[job["solver"]["name"]]
        try:
            bqm = wire.decode_problem(job, qpu.description["properties"])
            sampleset = qpu.sample(bqm, label=job.get("label"), **job["params"])
        except (Error, IndexError, dimod.exceptions.BinaryQuadraticModelStructureError) as error:
            return self._end(problem_id, "FAILED", error_message=str(error))
        sampleset.info["timing"] = {name: self.overbilling * part for name, part in sampleset.info["timing"].items()}
        answer = wire.encode_answer(sampleset, qpu.description["properties"]["num_qubits"])
        with self._change:
            self.billed += sampleset.info["timing"]["qpu_access_time"] / 1e6
            status = self.statuses[problem_id]
            self.problems[problem_id] = {"bqm": bqm, "params": job["params"], "answer": answer, "status": status}
            self._end(problem_id, "COMPLETED")

    def _end(self, problem_id: str, status: str, **details: str) -> None:
        with self._change:
            self._waiting.pop(problem_id, None)
            self.statuses[problem_id] |= {"status": status, "solved_on": _now(), **details}
            self._change.notify_all()


def error_reply(code: int, message: str) -> Reply:
    return code, "error", {"error_code": code, "error_msg": message}


def _now() -> str:
    return datetime.now(UTC).isoformat()
