"""bm-quantum train"""

import logging
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from bm_quantum.choice import check_sampler_name, choose_sampler, require_annealer
from bm_quantum.cli.common import qpu_time, sampler_options, ways_to_read
from bm_quantum.data.coding import code_for, code_for_training
from bm_quantum.data.reading import find_columns, read_data
from bm_quantum.data.summary import how_it_was_read
from bm_quantum.data.writing import write_table
from bm_quantum.errors import InputError
from bm_quantum.interactions.tables import Interactions
from bm_quantum.learning import session
from bm_quantum.learning.fitting import FitResult, fit, with_checked_targets
from bm_quantum.learning.recipe import Settings, choose_recipe
from bm_quantum.learning.rows import rows_of
from bm_quantum.learning.sparse.pruning import with_chosen_links
from bm_quantum.model.exchange import read_model
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.research.structures import machine_for

logger = logging.getLogger("bm_quantum")


def run(options: Namespace) -> None:
    check_sampler_name(options.sampler)
    start = options.model and read_model(options.model)
    rules = {"bins": dict(options.bins or ()), "categories": options.categories, "one_hot": options.one_hot}
    data = read_data(options.data, model=start, **ways_to_read(options), **rules)
    targets = options.targets and find_columns(data, options.targets)
    model, coded = code_for_training(_machine(data, targets, options, start), data)
    how_read = how_it_was_read(coded)
    for heading, columns in how_read.items():
        logger.info("%s: %s", heading, columns)
    validation = options.validation and _read_validation(options, model)
    settings = {
        name: getattr(options, name) for name in ("steps", "l1", "l2", "cd", "search", "submissions", "generative")
    }
    if options.dry_run:
        return _show_plan(model, data, validation, targets, Settings(**settings).checked(), options)
    logger.info("Training %r on %s rows.", model, f"{len(data):,}")
    result = fit(
        model,
        data,
        options.sampler,
        targets=targets,
        validation=validation,
        sampler_options=sampler_options(options, model),
        folder=options.out,
        progress=not options.quiet,
        seed=options.seed,
        budget=options.budget,
        resume=options.resume,
        overwrite=options.overwrite,
        **settings,
    )
    _write_views(result, data, how_read, options)


def _write_views(result: FitResult, data: pd.DataFrame, how_read: dict[str, str], options: Namespace) -> None:
    """The history, the tables and the report, and a summary on standard output."""
    from bm_quantum.reports.training import write_report

    folder, facts = Path(options.out), _facts(result)
    write_table(pd.DataFrame(result.history), folder / session.HISTORY)
    saved, interactions = session.REPORT, None
    if not result.model.hidden:
        interactions = Interactions(result, data)
        write_table(interactions.couplings(), folder / session.COUPLINGS)
        write_table(interactions.fields(), folder / session.FIELDS)
        facts["Standard errors"] = " ".join([f"{interactions.errors.method}.", *interactions.errors.caveats])
        saved = f"{session.COUPLINGS}, {session.FIELDS} and {session.REPORT}"
    title = f"Training on {Path(options.data).name}"
    write_report(folder / session.REPORT, title, result, data, facts | how_read, interactions)
    not_yet_said = how_read if options.quiet else {}
    for name, fact in (not_yet_said | facts | {"Saved": f"{folder / session.MODEL}, with {saved}"}).items():
        print(f"{name}: {fact}")


def _machine(
    data: pd.DataFrame, targets: list[Any] | None, options: Namespace, start: BoltzmannMachine | None
) -> BoltzmannMachine:
    if start is None:
        return machine_for(data, options.structure, options.hidden, targets or (), options.copies, options.sampler)
    if any(options.hidden or ()) or options.copies:
        raise InputError("--model has a graph of its own; leave out --hidden and --copies.")
    return start


def _read_validation(options: Namespace, model: BoltzmannMachine) -> pd.DataFrame:
    return read_data(options.validation, columns=options.columns, threshold=dict(options.threshold or ()), model=model)


def _show_plan(
    model: BoltzmannMachine,
    data: pd.DataFrame,
    validation: pd.DataFrame | None,
    targets: list[Any] | None,
    settings: Settings,
    options: Namespace,
) -> None:
    source = choose_sampler(
        options.sampler, budget=options.budget, options=sampler_options(options, model), model=model
    )
    annealer = require_annealer(source)
    rows = rows_of(code_for(model, data))
    held_out = None if validation is None else rows_of(code_for(model, validation))
    model = with_checked_targets(model, targets, rows, held_out)
    if settings.l1 == "auto":
        model = with_chosen_links(model, rows)
    recipe = choose_recipe(model, rows, held_out, source, settings)
    print(f"Recipe: {recipe}")
    quote = annealer.dry_run(model.to_bqm(), max(1, recipe.num_reads), top_up=False, **source.options)
    print(quote.repeated(recipe.submissions))


def _facts(result: FitResult) -> dict[str, Any]:
    info = result.info
    facts = {"Model": repr(result.model).strip("<>").partition(": ")[2]}
    facts["Sampler"] = f"{info['sampler']} ({info['negative_phase']})"
    facts |= {"Fell back because": info["fallback"]} if "fallback" in info else {}
    facts["Steps"] = f"{info['steps']:,}" + (f", stopped because {info['stop_reason']}" if info["stop_reason"] else "")
    if "qpu_seconds" in info:
        kind = qpu_time(info)
        facts[kind[0].upper() + kind[1:]] = f"{info['qpu_seconds']:.3f} s for {info['submissions']} batches of reads"
    facts["Training log-likelihood"] = _score(info["log_likelihood"], info["log_likelihood_stderr"])
    facts["With independent units"] = f"{info['independent_log_likelihood']:.4f} nats"
    if "validation_log_likelihood" in info:
        facts["Validation log-likelihood"] = _score(info["validation_log_likelihood"], info["log_likelihood_stderr"])
    for name, key in (("Training", "accuracy"), ("Validation", "validation_accuracy")):
        if key in info:
            facts[f"{name} accuracy"] = f"{info[key]:.2%}"
    return facts


def _score(value: float, stderr: float) -> str:
    return f"{value:.4f} nats" + (f" ± {stderr:.2g} (estimated)" if stderr else "")
