"""Run a whole experiment from its spec, and keep its results."""

import itertools
import platform
from contextlib import closing
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from bm_quantum import __version__
from bm_quantum.data.writing import write_table
from bm_quantum.errors import InputError
from bm_quantum.folders import check_same_run, locked
from bm_quantum.learning.checkpoint import digest
from bm_quantum.limits import check_count
from bm_quantum.reports.experiment import write_report
from bm_quantum.research.design import Trial, choose_contenders, design
from bm_quantum.research.metered import run_metered
from bm_quantum.research.spec import SETTINGS, read_spec
from bm_quantum.research.workers import run_trials
from bm_quantum.storage import PathLike, append_to_journal, atomic_write, open_journal, read_journal

__all__ = ["load_results", "run_experiment"]

VERSION = 1
JOURNAL, TABLE, REPORT, SPEC = "results.jsonl", "results.csv", "report.html", "spec.toml"
MODELS = "models"
_PACKAGES = ("dimod", "dwave-samplers", "dwave-system", "minorminer", "numba", "numpy", "scipy")
_FIRST_COLUMNS = ("trial", "problem", "family", "units", "sampler", *SETTINGS, "seed", "status")


def run_experiment(
    spec: PathLike,
    out: PathLike,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    retry: bool = False,
    progress: bool = False,
) -> pd.DataFrame:
    """Run the trials of a TOML spec that `out` does not hold yet, and return a row for every trial.

    A spec that names a sampler by its import path runs that code, so read a spec before you run it.

    Args:
        workers: The number of local processes; by default, one for each core.
        scheduler: The address of a Dask scheduler, whose workers then take the place of local ones.
        retry: Also run the trials that failed, even those that have been paid for.
    """
    checked, journal = read_spec(spec), Path(out, JOURNAL)
    workers = None if workers is None else check_count("workers", workers, most=4096)
    contenders, auto = choose_contenders(checked, _read(journal)[0].get("auto") if journal.exists() else None)
    trials = design(checked, contenders)
    problems = {id(trial.problem): trial.problem for trial in trials}.values()
    identity = {
        "trials in its spec_digest": digest([trial.description for trial in trials], contenders),
        "models or data_digest": digest(*(problem.fingerprint for problem in problems)),
    }
    with locked(out, JOURNAL, TABLE, REPORT, SPEC) as folder:
        if not journal.exists() and any((folder / name).exists() for name in (TABLE, REPORT)):
            raise InputError(f"{out} already holds another run; choose another folder.")
        if not journal.exists() and (folder / SPEC).exists() and not (folder / SPEC).samefile(spec):
            raise InputError(f"{out} already holds another {SPEC}; choose another folder.")
        facts = {"identity": identity, "auto": auto, "task": checked.task, "seeds": checked.seeds}
        open_journal(journal, "results", VERSION, facts | {"versions": _versions()})
        header, rows = _read(journal)
        check_same_run(out, header["identity"], identity)
        with atomic_write(folder / SPEC) as file:
            file.write(checked.text.encode())
        due = [trial for trial in trials if _is_due(trial, rows.get(trial.number), retry)]
        metered = [[trial for trial in group if trial.is_metered] for group in (trials, due)]
        with closing(run_trials([trial for trial in due if not trial.is_metered], workers, scheduler)) as free:
            finished = itertools.chain(free, run_metered(metered[0], metered[1], checked.budget, folder, retry=retry))
            done = len(trials) - len(due)
            for row in tqdm(finished, "Trials", len(trials), initial=done, unit="trial", disable=not progress):
                append_to_journal(journal, _with_model_saved(row, folder))
        results = load_results(folder)
        write_table(results, folder / TABLE)
        write_report(folder / REPORT, checked.title, checked.text, results)
    return results


def load_results(folder: PathLike) -> pd.DataFrame:
    """The tidy table of an experiment's folder. `attrs` holds its task, seeds and package versions."""
    header, rows = _read(Path(folder, JOURNAL))
    table = pd.DataFrame([rows[number] for number in sorted(rows)])
    table = table[list(dict.fromkeys([*(name for name in _FIRST_COLUMNS if name in table), *table.columns]))]
    table.attrs = {name: header.get(name) for name in ("task", "seeds", "versions")}
    return table


def _read(journal: Path) -> tuple[dict[str, Any], dict[int, dict[str, Any]]]:
    with read_journal(journal, "results", VERSION) as (header, rows):
        header["identity"] = dict(header["identity"])
        return header, {int(row["trial"]): row | {"status": row["status"]} for row in rows}


def _with_model_saved(row: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Here and not in the trial, since a worker may have no share in this disk."""
    if "model" not in row:
        return row
    name = f"{MODELS}/{row['trial']:06}.npz"
    (folder / MODELS).mkdir(exist_ok=True)
    row["model"].save(folder / name)
    return row | {"model": name}


def _is_due(trial: Trial, row: dict[str, Any] | None, retry: bool) -> bool:
    return row is None or (retry and row["status"] != "done")


def _versions() -> dict[str, str]:
    ours = {"bm_quantum": __version__, "python": platform.python_version()}
    return ours | {package: metadata.version(package) for package in _PACKAGES}
