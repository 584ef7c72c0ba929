"""bm-quantum sample"""

import logging
from argparse import Namespace
from collections.abc import Container
from typing import Any

import numpy as np

from bm_quantum.cli.common import check_output, qpu_time, sampler_options
from bm_quantum.data.samples import as_one_table, in_users_words, reads_of
from bm_quantum.data.writing import TABLE_SUFFIXES, check_table_path, write_table
from bm_quantum.errors import InputError
from bm_quantum.model.coding import Coding
from bm_quantum.model.exchange import read_model
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.samplers.sampleset_files import write_sampleset
from bm_quantum.sampling import dry_run, sample


def run(options: Namespace) -> None:
    model, out = read_model(options.model), options.out
    request = {"num_reads": options.reads, "budget": options.budget, "clamp": _clamp(model, options.clamp)}
    request |= sampler_options(options, model)
    if options.initial_states:
        request["initial_states"] = _read_states(options.initial_states, model)
    if options.dry_run:
        return print(dry_run(model, options.sampler, **request))
    check_output(out, options.model)
    if out is not None:
        check_table_path(out, (*TABLE_SUFFIXES, ".json"))
    sampleset = sample(model, options.sampler, seed=options.seed, **request)
    if out is not None and out.lower().endswith(".json"):
        write_sampleset(sampleset, out)
    else:
        shown = as_one_table(model) if options.all_units else model
        rows = sampleset.record.sample[:, model.graph.positions(shown.visible, "units")]
        write_table(in_users_words(rows, Coding(shown.variables)), out)
    logging.getLogger("bm_quantum").info(_summary(options.reads, sampleset.info))


def _summary(num_reads: int, info: dict[str, Any]) -> str:
    cost = f", for {info['qpu_seconds']:.3f} s of {qpu_time(info)}" if "qpu_seconds" in info else ""
    sentences = [f"Drew {num_reads:,} reads with {info['sampler']}{cost}."]
    if info.get("replaced"):
        sentences.append("Its own reads could not be confirmed, so these come from gibbs.")
    if "effective_reads" in info:
        worth, error = info["effective_reads"], info["moment_error"]
        sentences.append(f"They are worth {worth:,.0f} independent ones, and give each mean to ± {error:.2g}.")
    else:
        sentences.append("They need not follow the model's distribution; bm-quantum audit tests that.")
    if "fit" in info:
        sentences.append(f"The device's own reads had a moment error of {info['fit']['moment_error']:.2g}.")
    if "most_sweeps" in info:
        needs = (info["sweeps_from_reads"], info["sweeps_from_coin_flips"])
        own, control = (f"over {info['most_sweeps']}" if sweeps is None else sweeps for sweeps in needs)
        sentences.append(f"They needed {own} local sweeps, where coin flips need {control}.")
    return " ".join(sentences)


def _read_states(path: str, model: BoltzmannMachine) -> tuple[np.ndarray, list[Any]]:
    """A table with a column for every unit, as `--all-units` writes it."""
    from bm_quantum.data.reading import read_data

    shown = as_one_table(model)
    return reads_of(shown, read_data(path, model=shown)), list(model.labels)


def _clamp(model: BoltzmannMachine, assignments: list[str]) -> dict[Any, str]:
    if malformed := [text for text in assignments if "=" not in text]:
        raise InputError(f"--clamp takes NAME=VALUE, not {malformed[0]!r}.")
    categories = (variable.name for variable in model.variables if variable.is_category)
    labels = {str(label): label for label in (*model.labels, *categories)} if assignments else {}
    return {labels.get(name, name): value for name, value in (_parted(text, labels) for text in assignments)}


def _parted(text: str, names: Container[str]) -> tuple[str, str]:
    """Either side may have an equals sign of its own, as a value such as "<=50K" does."""
    signs = [place for place, letter in enumerate(text) if letter == "="]
    place = max((place for place in signs if text[:place] in names), default=signs[-1])
    return text[:place], text[place + 1 :]
