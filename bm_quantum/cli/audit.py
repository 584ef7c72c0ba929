"""bm-quantum audit"""

import json
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

import dimod
import numpy as np

from bm_quantum.errors import InputError
from bm_quantum.model.constraints import are_impossible
from bm_quantum.model.exchange import read_model
from bm_quantum.model.machine import BoltzmannMachine
from bm_quantum.research.audit import audit
from bm_quantum.samplers.sampleset_files import read_sampleset_file
from bm_quantum.samplers.samplesets import read_sampleset


def run(options: Namespace) -> None:
    model = read_model(options.model)
    found = audit(model, _read_samples(Path(options.samples), model), beta=options.beta, seed=options.seed or 0)
    print(json.dumps(asdict(found)) if options.json else found)


def _read_samples(path: Path, model: BoltzmannMachine) -> dimod.SampleSet:
    if path.suffix.lower() == ".json":
        return read_sampleset_file(path)
    if path.suffix == ".npz" and path.resolve().parent.name == "reads":
        from bm_quantum.hardware.records import load_reads

        for sampleset in load_reads(path):
            return _intact(sampleset, model)
        raise InputError(f"{path} holds a job that was never answered; choose another.")
    return _read_table(path, model)


def _intact(reads: dimod.SampleSet, model: BoltzmannMachine) -> dimod.SampleSet:
    """Those of a job's reads that `Annealer` keeps: with no broken chain, and one value in each column."""
    is_intact = reads.record.chain_break_fraction == 0
    if len(model.graph.topology.groups):
        is_intact &= ~are_impossible(model.graph.topology, read_sampleset(reads, model.labels)[0])
    return dimod.SampleSet(reads.record[is_intact], reads.variables, reads.info, reads.vartype)


def _read_table(path: Path, model: BoltzmannMachine) -> dimod.SampleSet:
    """Of every unit or, failing that, of the visible ones."""
    from bm_quantum.data.coding import code_for
    from bm_quantum.data.files import read_table
    from bm_quantum.data.samples import as_one_table, whole_counts

    table, errors = read_table(path), []
    for shown in (as_one_table(model), model):
        try:
            coded = code_for(shown, table)
            vectors = {"energy": np.zeros(len(coded.rows)), "num_occurrences": whole_counts(coded)}
            return dimod.SampleSet.from_samples((coded.rows, shown.visible), "BINARY", **vectors)
        except InputError as error:
            errors.append(error)
    raise InputError(f"{path}: {errors[0]}")
