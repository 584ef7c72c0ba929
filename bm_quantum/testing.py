"""A Solver API server on loopback, so that hardware code can be tested through Ocean's real client."""

import json
import os
import threading
import zlib
from collections import deque
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qs, unquote, urlsplit

import dimod

from bm_quantum.errors import Error, InputError
from bm_quantum.simulator import wire
from bm_quantum.simulator.qpu import SimulatedQPU

__all__ = ["LoopbackServer"]

Reply = tuple[int, str, Any]
_NAMED_FAULTS = (None, "drop", "lost reply", "lost answer", "quota", "offline")


class LoopbackServer:
    """Serves a `SimulatedQPU` on 127.0.0.1 for the length of a `with` block.

    Attributes:
        problems: For each problem that ran, by its id: the `bqm`, its `params` and the `answer`.
    """

    def __init__(self, qpu: SimulatedQPU | None = None, *, token: str = "loopback-token") -> None:
        self.qpu, self.token = SimulatedQPU(size=4) if qpu is None else qpu, token
        self.problems: dict[str, dict[str, Any]] = {}
        self._faults: deque[int | str | None] = deque()
        self._withheld: set[str] = set()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"service": self}))
        self.endpoint = f"http://127.0.0.1:{self._http.server_port}/"

    def __enter__(self) -> Self:
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._http.shutdown()
        self._http.server_close()

    @property
    def config(self) -> dict[str, Any]:
        """Keywords for `DWaveSampler`. Every endpoint is set, since Ocean otherwise turns to the real service."""
        endpoints = dict.fromkeys(("endpoint", "metadata_api_endpoint", "leap_api_endpoint"), self.endpoint)
        return {"config_file": False, "token": self.token, "cache_home": "off", **endpoints}

    @property
    def environment(self) -> dict[str, str]:
        """The same as environment variables. Clear any other DWAVE_* variable."""
        names = ("DWAVE_API_ENDPOINT", "DWAVE_METADATA_API_ENDPOINT", "DWAVE_LEAP_API_ENDPOINT")
        rest = {"DWAVE_API_TOKEN": self.token, "DWAVE_CACHE_HOME": "off", "DWAVE_CONFIG_FILE": os.devnull}
        return dict.fromkeys(names, self.endpoint) | rest | {"no_proxy": "127.0.0.1"}

    def fail_next(self, *faults: int | str | None) -> None:
        """Give each coming submission a fate.

        A fate is an HTTP status; "drop", which cuts the connection before the job runs; "lost reply", which cuts
        it after; "lost answer", which fails the first poll; "quota"; "offline"; or None for no fault.
        """
        if unknown := [fault for fault in faults if not isinstance(fault, int) and fault not in _NAMED_FAULTS]:
            raise InputError(f"{unknown[0]!r} is no fault; use an HTTP status or one of {_NAMED_FAULTS}.")
        self._faults.extend(faults)

    def get(self, path: list[str], query: dict[str, list[str]]) -> Reply:
        if path[:2] == ["solvers", "remote"]:
            solver = self.qpu.description
            if query.get("filter", [""])[0].startswith("none"):
                solver = {"identity": solver["identity"], "status": "ONLINE", "avg_load": 0.0}
            if len(path) == 2:
                return 200, "solver-definition-list", [solver]
            if path[2].split(";")[0] == solver["identity"]["name"]:
                return 200, "solver-definition", solver
        ids = path[1:2] or query.get("id", [""])[0].split(",")
        if path[:1] != ["problems"] or not self.problems.keys() >= set(ids):
            return _error(404, "Not found")
        if self._withheld & set(ids):
            self._withheld -= set(ids)
            return _error(429, "Too many requests")
        statuses = [self.problems[problem_id]["status"] | {"status": "COMPLETED"} for problem_id in ids]
        if len(path) == 1:
            return 200, "problems", statuses
        return 200, "problem", statuses[0] | {"answer": self.problems[ids[0]]["answer"]}

    def submit(self, jobs: list[dict[str, Any]]) -> Reply | None:
        fault = self._faults.popleft() if self._faults else None
        if isinstance(fault, int):
            return _error(fault, "Injected fault")
        statuses = [] if fault == "drop" else [self._run(job, fault) for job in jobs]
        return None if fault in ("drop", "lost reply") else (200, "problems", statuses)

    def _run(self, job: dict[str, Any], fault: str | None) -> dict[str, Any]:
        description, now = self.qpu.description, datetime.now(UTC).isoformat()
        status = {"solver": description["identity"], "type": job["type"], "label": job.get("label")}
        status |= {"submitted_on": now, "solved_on": now}
        if fault == "quota":
            return _error(403, "Problem not accepted because user has insufficient remaining solver access time")[2]
        if fault == "offline":
            return status | {"id": "offline", "status": "FAILED", "error_message": "Solver is offline"}
        if job["solver"] != description["identity"]:
            return _error(404, "Solver does not exist or apitoken does not have access")[2]
        try:
            bqm = wire.decode_problem(job, description["properties"])
            sampleset = self.qpu.sample(bqm, **job["params"])
        except (Error, IndexError, dimod.exceptions.BinaryQuadraticModelStructureError) as error:
            return _error(400, str(error))[2]
        status["id"] = sampleset.info["problem_id"]
        answer = wire.encode_answer(sampleset, description["properties"]["num_qubits"])
        self.problems[status["id"]] = {"bqm": bqm, "params": job["params"], "answer": answer, "status": status}
        if fault == "lost answer":
            self._withheld.add(status["id"])
        return status | {"status": "PENDING"}


def _error(code: int, message: str) -> Reply:
    return code, "error", {"error_code": code, "error_msg": message}


class _Handler(BaseHTTPRequestHandler):
    service: LoopbackServer

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        path = [unquote(part) for part in url.path.split("/") if part]
        self._send(self._refusal() or self.service.get(path, parse_qs(url.query)))

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        jobs = json.loads(zlib.decompress(body) if self.headers["Content-Encoding"] == "deflate" else body)
        self._send(self._refusal() or self.service.submit(jobs))

    def _refusal(self) -> Reply | None:
        return None if self.headers["X-Auth-Token"] == self.service.token else _error(401, "Invalid token")

    def _send(self, reply: Reply | None) -> None:
        if reply is None:
            return
        code, kind, content = reply
        body = json.dumps(content).encode()
        self.send_response(code)
        self.send_header("Content-Type", f"application/vnd.dwave.sapi.{kind}+json; version=3.0.0")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any, **__: Any) -> None:
        pass
