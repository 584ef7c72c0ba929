"""bm-quantum sample"""

import logging
from argparse import Namespace
from typing import Any

import numpy as np

from bm_quantum.cli.common import check_output, qpu_time, sampler_options
from bm_quantum.data.writing import TABLE_SUFFIXES, check_table_path, columns_of, in_users_words, write_table
from bm_quantum.errors import InputError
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
        units = model.labels if options.all_units else model.visible
        rows = sampleset.record.sample[:, model.graph.positions(units, "units")]
        write_table(in_users_words(rows, columns_of(model, units)), out)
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

    all_visible = BoltzmannMachine(dict.fromkeys(model.labels, 0.0), {})
    all_visible = all_visible.with_parameters(all_visible.parameters, coding=columns_of(model, model.labels))
    return model.as_states(read_data(path, model=all_visible).to_numpy()), list(model.labels)


def _clamp(model: BoltzmannMachine, assignments: list[str]) -> dict[Any, str]:
    if malformed := [text for text in assignments if "=" not in text]:
        raise InputError(f"--clamp takes NAME=VALUE, not {malformed[0]!r}.")
    labels = {str(label): label for label in model.labels} if assignments else {}
    return {labels.get(name, name): value for name, value in (text.rsplit("=", 1) for text in assignments)}
