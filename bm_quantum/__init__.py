"""Train and sample Boltzmann machines on quantum annealers, or locally at speed.

Names load on first use, so that the command line starts quickly and local work never imports dwave.system.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bm_quantum.data.reading import read_data
    from bm_quantum.data.samples import to_table
    from bm_quantum.errors import (
        BudgetError,
        Error,
        FormatError,
        HardwareError,
        InputError,
        LimitError,
        QualityWarning,
        SamplerError,
    )
    from bm_quantum.hardware.annealer import Annealer
    from bm_quantum.hardware.records import load_reads
    from bm_quantum.inference.accuracy import accuracy
    from bm_quantum.inference.estimate import Estimate
    from bm_quantum.inference.likelihood import log_likelihood
    from bm_quantum.inference.partition import exact_moments, log_partition
    from bm_quantum.inference.recall import classify, complete, encode, settle
    from bm_quantum.interactions.graphs import to_networkx
    from bm_quantum.interactions.tables import couplings, fields
    from bm_quantum.learning.fitting import FitResult, fit
    from bm_quantum.model.exchange import read_model, write_model
    from bm_quantum.model.machine import BoltzmannMachine
    from bm_quantum.native import native_machine
    from bm_quantum.research.audit import Audit, audit
    from bm_quantum.research.experiment import load_results, run_experiment
    from bm_quantum.samplers.chains import GibbsSampler, NealSampler
    from bm_quantum.samplers.exact import ExactSampler
    from bm_quantum.samplers.tempering import TemperingSampler
    from bm_quantum.sampling import dry_run, sample
    from bm_quantum.simulator.qpu import SimulatedQPU

__version__ = "0.1.0"

_HOMES = {
    "data.reading": "read_data",
    "data.samples": "to_table",
    "errors": "BudgetError Error FormatError HardwareError InputError LimitError QualityWarning SamplerError",
    "hardware.annealer": "Annealer",
    "hardware.records": "load_reads",
    "inference.accuracy": "accuracy",
    "inference.estimate": "Estimate",
    "inference.likelihood": "log_likelihood",
    "inference.partition": "exact_moments log_partition",
    "inference.recall": "classify complete encode settle",
    "interactions.graphs": "to_networkx",
    "interactions.tables": "couplings fields",
    "learning.fitting": "FitResult fit",
    "model.exchange": "read_model write_model",
    "model.machine": "BoltzmannMachine",
    "native": "native_machine",
    "research.audit": "Audit audit",
    "research.experiment": "load_results run_experiment",
    "samplers.chains": "GibbsSampler NealSampler",
    "samplers.exact": "ExactSampler",
    "samplers.tempering": "TemperingSampler",
    "sampling": "dry_run sample",
    "simulator.qpu": "SimulatedQPU",
}

__all__ = [
    "Annealer",
    "Audit",
    "BoltzmannMachine",
    "BudgetError",
    "Error",
    "Estimate",
    "ExactSampler",
    "FitResult",
    "FormatError",
    "GibbsSampler",
    "HardwareError",
    "InputError",
    "LimitError",
    "NealSampler",
    "QualityWarning",
    "SamplerError",
    "SimulatedQPU",
    "TemperingSampler",
    "accuracy",
    "audit",
    "classify",
    "complete",
    "couplings",
    "dry_run",
    "encode",
    "exact_moments",
    "fields",
    "fit",
    "load_reads",
    "load_results",
    "log_likelihood",
    "log_partition",
    "native_machine",
    "read_data",
    "read_model",
    "run_experiment",
    "sample",
    "settle",
    "to_networkx",
    "to_table",
    "write_model",
]


def __getattr__(name: str) -> Any:
    if name in ("plots", "sklearn", "testing", "torch"):
        return importlib.import_module(f"{__name__}.{name}")
    for module, names in _HOMES.items():
        if name in names.split():
            globals()[name] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
