"""bm-quantum train"""

import logging
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from bm_quantum.choice import check_sampler_name, choose_sampler, require_annealer
from bm_quantum.cli.common import sampler_options
from bm_quantum.data.coding import code_for
from bm_quantum.data.reading import read_data
from bm_quantum.data.writing import write_table
from bm_quantum.errors import InputError
from bm_quantum.learning import session
from bm_quantum.learning.fitting import FitResult, fit
from bm_quantum.learning.recipe import Settings, choose_recipe
from bm_quantum.learning.rows import informative_rows
from bm_quantum.model.exchange import read_model
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.sampling import native_machine


def run(options: Namespace) -> None:
    check_sampler_name(options.sampler)
    start = options.model and read_model(options.model)
    data = read_data(options.data, columns=options.columns, threshold=options.threshold, model=start)
    model = _machine(list(data.columns), options, start)
    model = model.with_parameters(model.parameters, coding=code_for(model, data).coding)
    validation = options.validation and _read_validation(options, model)
    settings = {name: getattr(options, name) for name in ("steps", "l1", "l2", "cd", "search", "submissions")}
    if options.dry_run:
        return _show_plan(model, data, validation, Settings(**settings).checked(), options)
    logging.getLogger("bm_quantum").info("Training %r on %s rows.", model, f"{len(data):,}")
    result = fit(
        model,
        data,
        options.sampler,
        validation=validation,
        sampler_options=sampler_options(options),
        folder=options.out,
        progress=not options.quiet,
        seed=options.seed,
        budget=options.budget,
        resume=options.resume,
        overwrite=options.overwrite,
        **settings,
    )
    from bm_quantum.reports.training import write_report

    folder, facts = Path(options.out), _facts(result)
    write_table(pd.DataFrame(result.history), folder / session.HISTORY)
    write_report(folder / session.REPORT, f"Training on {Path(options.data).name}", result, data, facts)
    for name, fact in (facts | {"Saved": f"{folder / session.MODEL}, with {session.REPORT}"}).items():
        print(f"{name}: {fact}")


def _machine(visible: list[Any], options: Namespace, start: BoltzmannMachine | None) -> BoltzmannMachine:
    layers = [] if options.hidden in (None, [0]) else options.hidden
    if (start and layers) or (options.structure and len(layers) > 1):
        raise InputError("--hidden takes no number with --model, and only one with --structure.")
    if options.structure == "native":
        return native_machine(visible, options.hidden and sum(layers), options.sampler)
    if options.structure == "full" or not layers:
        return start or BoltzmannMachine.fully_connected(visible, sum(layers))
    return BoltzmannMachine.deep(visible, *layers)


def _read_validation(options: Namespace, model: BoltzmannMachine) -> pd.DataFrame:
    return read_data(options.validation, columns=options.columns, threshold=options.threshold, model=model)


def _show_plan(
    model: BoltzmannMachine, data: pd.DataFrame, validation: pd.DataFrame | None, settings: Settings, options: Namespace
) -> None:
    source = choose_sampler(options.sampler, budget=options.budget, options=sampler_options(options), model=model)
    annealer = require_annealer(source)
    rows = informative_rows(code_for(model, data).rows)
    held_out = None if validation is None else informative_rows(code_for(model, validation).rows)
    recipe = choose_recipe(model, rows, held_out, source, settings)
    quote = annealer.dry_run(model.to_bqm(), recipe.num_reads, top_up=False, **source.options)
    print(f"Recipe: {recipe}")
    print(quote.repeated(recipe.submissions))


def _facts(result: FitResult) -> dict[str, Any]:
    info = result.info
    facts = {"Model": repr(result.model).strip("<>").partition(": ")[2]}
    facts["Sampler"] = f"{info['sampler']} ({info['negative_phase']})"
    facts |= {"Fell back because": info["fallback"]} if "fallback" in info else {}
    facts["Steps"] = f"{info['steps']:,}" + (f", stopped because {info['stop_reason']}" if info["stop_reason"] else "")
    if "qpu_seconds" in info:
        kind = "QPU time" if info["sampler"] == "qpu" else "Simulated QPU time"
        facts[kind] = f"{info['qpu_seconds']:.3f} s for {info['submissions']} batches of reads"
    facts["Training log-likelihood"] = _score(info["log_likelihood"], info["log_likelihood_stderr"])
    facts["With independent units"] = f"{info['independent_log_likelihood']:.4f} nats"
    if "validation_log_likelihood" in info:
        facts["Validation log-likelihood"] = _score(info["validation_log_likelihood"], info["log_likelihood_stderr"])
    return facts


def _score(value: float, stderr: float) -> str:
    return f"{value:.4f} nats" + (f" ± {stderr:.2g} (estimated)" if stderr else "")
