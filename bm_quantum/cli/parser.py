"""The command line's arguments. Nothing slow may be imported here."""

import argparse
import csv
import json
from typing import Any, NoReturn

from bm_quantum import __version__

_SAMPLERS = "gibbs (the default), tempering, neal, exact, qpu, simulated-qpu, or auto (qpu if one answers, else neal)"
_MODEL = "a model.npz, a dimod BQM or COO file, a .qubo file, or an Ising or QUBO problem as JSON"
_DATA = "a table: CSV, TSV, rows of digits, .gz, .npy, .npz, .parquet, .xlsx, .mat or .arff"
# For a column that --bins names with no number.
_USUAL_BINS = 5


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser("bm-quantum", description="Train and sample Boltzmann machines, on quantum annealers or locally.")
    parser.add_argument("--version", action="version", version=f"bm-quantum {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_arguments in _COMMANDS.items():
        summary = add_arguments.__doc__ or ""
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        add_arguments(command)
        command.add_argument("--quiet", action="store_true", help="show no progress")
    return parser


def _train(command: Any) -> None:
    """Fit a machine to a table, and write model.npz, history.csv, couplings.csv and report.html."""
    command.add_argument("data", metavar="DATA", help=_DATA)
    command.add_argument("--out", metavar="DIR", required=True, help="the run's folder")
    command.add_argument("--resume", action="store_true", help="go on with the run in DIR, or start if it has none")
    command.add_argument("--overwrite", action="store_true", help="replace the run in DIR")
    _add_seed(command)
    data = command.add_argument_group("data (columns are named, or numbered from 0 if there is no header)")
    data.add_argument("--columns", type=names, metavar="A,B", help="keep only these columns")
    _add_ways_to_read(data)
    data.add_argument(
        "--bins",
        type=rules_for_bins,
        action="extend",
        metavar="RULES",
        help="make categories of many numbers: 5 for every such column, age=4 for one, or age=30:50 to give the edges",
    )
    data.add_argument("--categories", type=names, action="extend", metavar="A,B", help="keep every value of these")
    data.add_argument(
        "--one-hot",
        type=names,
        action="append",
        metavar="A,B,C",
        help="at most one of these columns is on; A:C is a range; repeat it for each group",
    )
    data.add_argument("--targets", type=names, metavar="A,B", help="train to predict these columns from the others")
    data.add_argument("--validation", metavar="FILE", help="rows that tune the penalty and choose the model")
    machine = command.add_argument_group("machine (by default fully connected, with no hidden units)")
    machine.add_argument(
        "--hidden", type=counts, metavar="N", help="hidden units of a restricted machine; 64,32 is a deep one"
    )
    shape = machine.add_mutually_exclusive_group()
    shape.add_argument("--structure", choices=["full", "native"], help="link all units, or use the QPU's own graph")
    shape.add_argument("--model", metavar="FILE", help="start from this model's graph and parameters")
    machine.add_argument("--copies", type=int, metavar="N", help="the qubits for each target of a native machine")
    learning = command.add_argument_group("learning (by default each is chosen for you)")
    learning.add_argument("--steps", type=int, metavar="N", help="the number of updates")
    learning.add_argument(
        "--l1", type=number_or_auto, default=0.0, metavar="X", help="the penalty on Σ|w|; auto finds a sparse network"
    )
    learning.add_argument("--l2", type=float, metavar="X", help="the penalty on Σw²/2")
    learning.add_argument(
        "--generative", type=float, metavar="X", help="with targets, the likelihood's share of the objective, 0 to 1"
    )
    learning.add_argument("--cd", type=int, metavar="K", help="use contrastive divergence with K sweeps")
    learning.add_argument("--search", action="store_true", help="search among the optima of a few hidden units")
    _add_sampler(command).add_argument(
        "--submissions", type=int, metavar="N", help="batches of reads to ask a QPU for, within the budget"
    )


def _evaluate(command: Any) -> None:
    """Print the mean log-likelihood of a table in nats, and the accuracy of a model that has targets."""
    _add_model_and_data(command)
    command.add_argument("--targets", type=names, metavar="A,B", help="the columns to predict (the model's own)")
    command.add_argument("--no-likelihood", action="store_true", help="print only the accuracy, which is far quicker")
    _add_json(command)


def _sample(command: Any) -> None:
    """Draw states from a model."""
    command.add_argument("model", metavar="MODEL", help=_MODEL)
    command.add_argument("--reads", type=int, default=1000, metavar="N", help="how many (1000)")
    command.add_argument(
        "--out",
        metavar="FILE",
        help="a table (.csv, .tsv, .npy, .parquet) or a dimod SampleSet (.json); else CSV is printed",
    )
    command.add_argument("--all-units", action="store_true", help="put hidden units in a table too")
    command.add_argument(
        "--clamp", action="append", default=[], metavar="NAME=VALUE", help="hold a column or unit; may be repeated"
    )
    _add_seed(command)
    sampler = _add_sampler(command)
    sampler.add_argument("--sweeps", type=int, metavar="N", help="run each read for just N sweeps")
    sampler.add_argument("--initial-states", metavar="FILE", help="a table of every unit, to reverse anneal from")
    sampler.add_argument("--fast-anneal", action="store_true", default=None, help="for a model with no h as spins")
    _add_effort(sampler, default=None)


def _complete(command: Any) -> None:
    """Fill each gap in a table with the chance that it is on, or with that of each category."""
    _add_model_and_data(command)
    command.add_argument("--out", metavar="FILE", help="a table (.csv, .tsv, .npy, .parquet); else CSV is printed")
    fill = command.add_mutually_exclusive_group()
    fill.add_argument("--likeliest", action="store_true", help="fill in the likeliest value, in the table's own words")
    fill.add_argument("--draw", action="store_true", help="fill in a random completion, in the table's own words")


def _convert(command: Any) -> None:
    """Write a model in another form, with every state's energy kept."""
    command.add_argument("model", metavar="MODEL", help=_MODEL)
    forms = ["bqm", "ising", "qubo", "model"]
    command.add_argument("--to", choices=forms, required=True, help="dimod's file, JSON, JSON, or our .npz")
    command.add_argument("--out", metavar="FILE", required=True, help="where to write it")
    command.add_argument("--vartype", choices=["BINARY", "SPIN"], help="for a COO file or a matrix that does not say")


def _audit(command: Any) -> None:
    """Test whether samples are a model's Boltzmann distribution, and find their temperature."""
    command.add_argument("model", metavar="MODEL", help=_MODEL)
    command.add_argument(
        "samples", metavar="SAMPLES", help="a dimod SampleSet as JSON, a table of every unit, or a file of QPU reads"
    )
    command.add_argument("--beta", type=float, default=1.0, metavar="X", help="the inverse temperature to test for (1)")
    _add_seed(command)
    _add_json(command)


def _experiment(command: Any) -> None:
    """Run a spec's trials, and write results.csv and report.html. Run it again to resume."""
    command.add_argument(
        "spec", metavar="SPEC", help="a TOML file; one that names a sampler by import path runs that code"
    )
    command.add_argument("--out", metavar="DIR", required=True, help="the experiment's folder")
    command.add_argument("--workers", type=int, metavar="N", help="local processes (one for each core)")
    command.add_argument("--scheduler", metavar="ADDRESS", help="use the Dask cluster at this address")
    command.add_argument("--retry", action="store_true", help="also run failed trials again, even paid ones")
    command.add_argument("--dry-run", action="store_true", help="check the spec and list its trials, but run none")


def _add_sampler(command: Any) -> Any:
    group = command.add_argument_group("sampler")
    group.add_argument("--sampler", default="gibbs", metavar="NAME", help=_SAMPLERS)
    group.add_argument("--budget", type=float, metavar="SECONDS", help="the most QPU access time to spend (10)")
    group.add_argument(
        "--dry-run", action="store_true", help="show the layout, jobs and QPU seconds, but submit nothing"
    )
    group.add_argument("--refine-sweeps", type=int, metavar="N", help="local sweeps on each QPU read (16); 0 for none")
    group.add_argument("--annealing-time", type=float, metavar="US", help="in microseconds")
    group.add_argument(
        "--anneal-schedule", type=json_text, metavar="JSON", help="such as [[0,0],[8,0.4],[28,0.4],[40,1]]"
    )
    group.add_argument(
        "--fixed-beta", type=float, metavar="X", help="take the device's β as given, and do not measure it"
    )
    group.add_argument("--embedding", metavar="FILE", help='JSON such as {"a": [4, 60]}, or a list of several')
    group.add_argument(
        "--twin",
        action="store_true",
        default=None,
        help="the matched control: coin flips for the QPU's reads, at no cost",
    )
    group.add_argument("--timeout", type=float, metavar="SECONDS", help="cancel a QPU job that takes longer (600)")
    return group


def _add_model_and_data(command: Any) -> None:
    command.add_argument("model", metavar="MODEL", help=_MODEL)
    command.add_argument("data", metavar="DATA", help=_DATA)
    command.add_argument("--columns", type=names, metavar="A,B", help="pick the model's columns, where names cannot")
    _add_ways_to_read(command)
    _add_seed(command)
    command.add_argument("--tolerance", type=float, default=0.02, metavar="X", help="for each row's answer (0.02)")
    _add_effort(command, default=1.0)


def _add_effort(command: Any, default: float | None) -> None:
    summary = "the most local work for a hard model; 1, the default, is a minute or two"
    command.add_argument("--effort", type=float, default=default, metavar="X", help=summary)


def _add_ways_to_read(command: Any) -> None:
    command.add_argument("--drop", type=names, action="extend", metavar="A,B", help="leave these columns out")
    command.add_argument("--weights", metavar="COLUMN", help="count each row as often as this column says")
    command.add_argument(
        "--threshold",
        type=rules_for_thresholds,
        action="extend",
        metavar="RULES",
        help="numbers above it are on, and the rest off: 127 for the whole table, or age=40,income=2e4",
    )


def _add_seed(command: Any) -> None:
    command.add_argument("--seed", type=int, metavar="S", help="the same seed gives the same result")


def _add_json(command: Any) -> None:
    command.add_argument("--json", action="store_true", help="print one JSON object")


def names(text: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([text.replace("\n", " ").replace("\r", " ")]), [])]


def rules_for_thresholds(text: str) -> list[tuple[str | None, float]]:
    """A column's name, or None for the whole table, with its number."""
    rules = []
    for rule in names(text):
        name, _, number = rule.rpartition("=")
        rules.append((name.strip() or None, float(number)))
    return rules


def rules_for_bins(text: str) -> list[tuple[str | None, int | list[float]]]:
    """A column's name, or None for every column that needs bins, with their number or their edges."""
    rules: list[tuple[str | None, int | list[float]]] = []
    for rule in names(text):
        name, equals, wanted = rule.rpartition("=")
        if ":" in wanted:
            rules.append((name.strip() or None, [float(edge) for edge in wanted.split(":") if edge]))
        elif equals or wanted.isdigit():
            rules.append((name.strip() or None, int(wanted)))
        else:
            rules.append((rule, _USUAL_BINS))
    return rules


def number_or_auto(text: str) -> float | str:
    return text if text == "auto" else float(text)


def json_text(text: str) -> Any:
    return json.loads(text)


def counts(text: str) -> list[int]:
    return [int(part) for part in text.split(",")]


_COMMANDS = {
    "train": _train,
    "evaluate": _evaluate,
    "sample": _sample,
    "complete": _complete,
    "convert": _convert,
    "audit": _audit,
    "experiment": _experiment,
}
