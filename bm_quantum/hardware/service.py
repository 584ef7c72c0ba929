"""Ocean's client: connecting, and what each of its failures means for the job and for the bill."""

import enum
import re
from typing import Any, NamedTuple

import dimod

from bm_quantum.errors import HardwareError

_SET_UP = 'Run `dwave setup` or set DWAVE_API_TOKEN, or work offline with the sampler "simulated-qpu" or "gibbs".'


class Outlook(enum.Enum):
    PASSING = "worth another try"
    MAYBE_STALE = "fatal, unless the working graph has changed"
    FATAL = "fatal"


class Fault(NamedTuple):
    """`was_refused`: the request itself was turned down. `has_failed`: the service says that the job did not run."""

    outlook: Outlook
    was_refused: bool
    message: str
    has_failed: bool = False


def connect() -> Any:
    """A `DWaveSampler`, configured by dwave.conf and the DWAVE_* variables."""
    from dwave.cloud.config import load_config

    try:
        token = load_config().get("token")
    except Exception as error:
        # The parser quotes the line that it stumbled on, which may hold the token.
        raise HardwareError(f"Ocean's configuration cannot be read ({type(error).__name__}). {_SET_UP}") from None
    if not token:
        raise HardwareError(f"No D-Wave account is configured. {_SET_UP}")
    from dwave.system import DWaveSampler

    try:
        return DWaveSampler()
    except Exception as error:
        fault = diagnose(error, token)
    raise HardwareError(f"No QPU is usable: {fault.message if fault else 'the configuration is not valid'}. {_SET_UP}")


def token_of(qpu: Any) -> str | None:
    return getattr(getattr(getattr(qpu, "client", None), "config", None), "token", None)


def diagnose(error: BaseException, token: str | None) -> Fault | None:
    """None for an error that does not come from the service."""
    import requests
    from dwave.cloud import api, exceptions

    if type(error).__name__ in ("FailoverCondition", "RetryCondition") and error.__cause__:
        error = error.__cause__
    text = re.sub(r"\s+", " ", str(error).replace(token, "…") if token else str(error))[:200] or type(error).__name__
    code = getattr(error, "error_code", None)
    if "remaining solver access time" in text.lower():
        return Fault(Outlook.FATAL, True, "the account's quota of solver access time is spent")
    if isinstance(error, exceptions.SolverAuthenticationError) or code in (401, 403):
        return Fault(Outlook.FATAL, True, "the service refused the API token; check it with `dwave ping`")
    if isinstance(error, exceptions.SolverOfflineError):
        return Fault(Outlook.FATAL, True, "the solver is offline; try again later", has_failed=True)
    if isinstance(error, dimod.exceptions.BinaryQuadraticModelStructureError):
        return Fault(Outlook.MAYBE_STALE, True, "the problem uses qubits that the solver lacks")
    if isinstance(error, exceptions.SolverNotFoundError):
        return Fault(Outlook.MAYBE_STALE, True, "the solver is offline or unknown")
    if isinstance(code, int) and (code in (408, 429) or code >= 500):
        return Fault(Outlook.PASSING, code == 429, f"the service answered {code} ({text})")
    if isinstance(error, exceptions.CanceledFutureError):
        return Fault(Outlook.FATAL, False, "the problem was cancelled")
    if isinstance(error, exceptions.SolverFailureError) or (isinstance(error, exceptions.SolverError) and code):
        return Fault(Outlook.MAYBE_STALE, True, f"the problem failed ({text})")
    timeouts = (exceptions.RequestTimeout, exceptions.PollingTimeout, TimeoutError, exceptions.InvalidAPIResponseError)
    others = (exceptions.SolverError, api.exceptions.RequestError, requests.RequestException, ConnectionError)
    if isinstance(error, (*timeouts, *others)):
        return Fault(Outlook.PASSING, False, f"the service could not be reached ({type(error).__name__})")
    return None


def refresh(qpu: Any) -> None:
    """Fetch the same solver's current description. Ocean alone might switch to another QPU."""
    if not hasattr(qpu, "client"):
        if hasattr(qpu, "trigger_failover"):
            qpu.trigger_failover()
        return
    config = qpu.client.config
    filters, config.solver = config.solver, {"name": qpu.solver.name}
    try:
        qpu.trigger_failover()
    finally:
        config.solver = filters
