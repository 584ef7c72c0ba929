"""bm-quantum sample"""

import logging
from argparse import Namespace
from typing import Any

from bm_quantum.cli.common import check_output, sampler_options
from bm_quantum.data.writing import TABLE_SUFFIXES, check_table_path, columns_of, in_users_words, write_table
from bm_quantum.errors import InputError
from bm_quantum.model.exchange import read_model
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.samplers.sampleset_files import write_sampleset
from bm_quantum.sampling import dry_run, sample


def run(options: Namespace) -> None:
    model, out = read_model(options.model), options.out
    request = {"num_reads": options.reads, "budget": options.budget, "clamp": _clamp(model, options.clamp)}
    if options.dry_run:
        return print(dry_run(model, options.sampler, **request, **sampler_options(options)))
    check_output(out, options.model)
    if out is not None:
        check_table_path(out, (*TABLE_SUFFIXES, ".json"))
    sampleset = sample(model, options.sampler, seed=options.seed, **request, **sampler_options(options))
    if out is not None and out.lower().endswith(".json"):
        write_sampleset(sampleset, out)
    else:
        units = model.labels if options.all_units else model.visible
        rows = sampleset.record.sample[:, model.graph.positions(units, "units")]
        write_table(in_users_words(rows, columns_of(model, units)), out)
    info = sampleset.info
    cost = f", for {info['qpu_seconds']:.3f} s of QPU time" if "qpu_seconds" in info else ""
    logging.getLogger("bm_quantum").info("Drew %s reads with %s%s.", f"{options.reads:,}", info["sampler"], cost)


def _clamp(model: BoltzmannMachine, assignments: list[str]) -> dict[Any, str]:
    if malformed := [text for text in assignments if "=" not in text]:
        raise InputError(f"--clamp takes NAME=VALUE, not {malformed[0]!r}.")
    labels = {str(label): label for label in model.labels} if assignments else {}
    return {labels.get(name, name): value for name, value in (text.rsplit("=", 1) for text in assignments)}
