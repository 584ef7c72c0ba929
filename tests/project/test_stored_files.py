"""The files in tests/stored were written by earlier versions of each format, and every release must open them."""

import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from processes import ROOT

import bm_quantum as bmq
from bm_quantum.hardware.calibration import read_calibration
from bm_quantum.hardware.ledger import read_ledger, spent_in
from bm_quantum.learning.checkpoint import read_run
from bm_quantum.research.families import bars_and_stripes

STORED = ROOT / "tests" / "stored"
READERS = {
    "model.npz": bmq.BoltzmannMachine.load,
    "model_v2.npz": bmq.BoltzmannMachine.load,
    "checkpoint_v2.npz": read_run,
    "model_v3.npz": bmq.BoltzmannMachine.load,
    "checkpoint_v3.npz": read_run,
    "checkpoint_v4.npz": read_run,
    "model_v4.npz": bmq.BoltzmannMachine.load,
    "ising.json": bmq.read_model,
    "model.bqm": bmq.read_model,
    "checkpoint.npz": read_run,
    "ledger.jsonl": read_ledger,
    "calibration.json": lambda path: read_calibration(path.parent),
    "reads.npz": bmq.load_reads,
    "results.jsonl": lambda path: bmq.load_results(path.parent),
}


def test_a_model():
    model = bmq.BoltzmannMachine.load(STORED / "model.npz")
    assert (model.labels, model.hidden, model.offset) == (("vote", (0, 1), 7), (7,), 0.25)
    assert model.coding == (("vote", "n", "y"), ((0, 1), 0, 1))
    assert model.hints is None
    assert bmq.read_model(STORED / "model_v2.npz").hints.tolist() == [[1, 2, 3]]
    for name in ("model.npz", "model_v2.npz", "ising.json", "model.bqm"):
        assert bmq.read_model(STORED / name).energy([1, 1, 1]) == -1 + 2 - 0.5 - 4 + 3 + 0.25


@pytest.mark.parametrize(("name", "num_chains"), [("checkpoint.npz", None), ("checkpoint_v2.npz", 128)])
def test_a_checkpoint_resumes(name, num_chains, tmp_path):
    shutil.copy(STORED / name, tmp_path / "checkpoint.npz")
    shape, data = bmq.BoltzmannMachine.deep(9, 6, 4), bars_and_stripes(3)
    seen = []
    result = bmq.fit(
        shape,
        data,
        "tempering",
        steps=1500,
        num_chains=num_chains,
        seed=0,
        folder=tmp_path,
        resume=True,
        callback=lambda _, record: seen.append(record["step"]),
    )
    assert seen[0] > 30
    assert (result.history[0]["step"], result.history[-1]["step"]) == (30, 1500)
    assert bmq.log_likelihood(result.model, data).value > -3


def test_a_model_with_categories():
    model = bmq.read_model(STORED / "model_v4.npz")
    assert model.visible == ("party=a", "party=c", "age=(-inf, 30]", "age=(60, inf)", "job=y", "job=(none)")
    assert bmq.log_partition(model).value == pytest.approx(8.067979621)
    later = bmq.read_data(pd.DataFrame({"party": ["B"], "age": [61], "x": [1], "y": [0], "n": [2]}), model=model)
    assert later.to_numpy().tolist() == [["b", "(60, inf)", "x", 2]]


def test_a_native_model_and_its_run_keep_their_targets(tmp_path):
    model = bmq.read_model(STORED / "model_v3.npz")
    assert (model.targets, len(model.copies[8]), len(model.placement)) == ((8,), 2, 15)
    shutil.copy(STORED / "checkpoint_v3.npz", tmp_path / "checkpoint.npz")
    result = bmq.fit(model, bars_and_stripes(3), steps=200, num_chains=64, seed=0, folder=tmp_path, resume=True)
    assert (result.history[0]["step"], result.history[-1]["step"]) == (4, 200)
    assert result.info["accuracy"] > 0.7


def test_a_paid_run_resumes_with_its_spending(tmp_path):
    shutil.copytree(STORED / "paid_run", tmp_path, dirs_exist_ok=True)
    header = json.loads(np.load(tmp_path / "checkpoint.npz")["header"].tobytes())
    old, planned, spent = header["state"], header["run"]["schedule"]["submissions"], spent_in(tmp_path)
    annealer, data = bmq.Annealer(bmq.SimulatedQPU(size=2), budget=1.5), bars_and_stripes(3)
    result = bmq.fit(bmq.BoltzmannMachine.restricted(9, 4), data, annealer, seed=0, folder=tmp_path, resume=True)
    assert header["version"] == 1
    assert result.history[: len(old["history"])] == [record | {"sampler": "simulated-qpu"} for record in old["history"]]
    assert result.history[len(old["history"])]["step"] > old["step"]
    assert result.history[len(old["history"])]["log_likelihood"] > old["best_score"] - 0.5
    assert (result.info["submissions"], result.info["steps"]) == (planned, 100 * planned)
    assert result.info["qpu_seconds"] == pytest.approx(spent + annealer.qpu.billed)
    assert result.info["log_likelihood"] > old["best_score"] + 0.2


def test_a_run_whose_ordered_batches_never_came_orders_them_again(tmp_path):
    shutil.copy(STORED / "checkpoint_v4.npz", tmp_path / "checkpoint.npz")
    run = {"steps": 200, "submissions": 8, "num_chains": 32, "seed": 0, "folder": tmp_path, "resume": True}
    annealer = bmq.Annealer(bmq.SimulatedQPU(size=2))
    result = bmq.fit(bmq.BoltzmannMachine.restricted(9, 4), bars_and_stripes(3), annealer, **run)
    assert (result.info["submissions"], result.info["steps"]) == (8, 200)
    assert len(bmq.load_reads(tmp_path)) == 8


def test_a_run_that_was_searching_resumes(tmp_path):
    shutil.copy(STORED / "searching_checkpoint.npz", tmp_path / "checkpoint.npz")
    run = {"model": bmq.BoltzmannMachine.restricted(9, 3), "data": bars_and_stripes(3), "seed": 0}
    result = bmq.fit(**run, folder=tmp_path, resume=True)
    assert (result.history[0]["step"], result.info["steps"]) == (164, 8200)
    assert (
        result.info["log_likelihood"] >= max(record.get("log_likelihood", -9) for record in result.history[:6]) - 1e-3
    )
    again = bmq.fit(**run, folder=tmp_path, resume=True)
    np.testing.assert_array_equal(again.model.parameters, result.model.parameters)


@pytest.mark.parametrize("name", ["parameters", "momentum", "centres", "kept_parameters"])
def test_a_checkpoint_whose_arrays_do_not_fit_is_refused(name, tmp_path):
    arrays = dict(np.load(STORED / "searching_checkpoint.npz"))
    np.savez(tmp_path / "checkpoint.npz", **arrays | {name: arrays[name][:-1]})
    with pytest.raises(bmq.FormatError, match="does not fit"):
        bmq.fit(bmq.BoltzmannMachine.restricted(9, 3), bars_and_stripes(3), seed=0, folder=tmp_path, resume=True)


def test_a_ledger_still_counts_against_the_budget(tmp_path):
    shutil.copy(STORED / "ledger.jsonl", tmp_path)
    with (tmp_path / "ledger.jsonl").open("a") as file:
        file.write('{"job": "cut short by a cra')
    assert bmq.Annealer(bmq.SimulatedQPU(size=2), folder=tmp_path).spent == pytest.approx(0.1348063)


def test_a_calibration():
    calibration, margin = read_calibration(STORED)
    (probed,), (thermometer,) = calibration.probes.values(), calibration.thermometers.values()
    assert (margin, thermometer.probed) == (1.02, probed)
    assert thermometer.beta == pytest.approx(8.9708, abs=1e-4)


def test_reads_and_results():
    (reads,) = bmq.load_reads(STORED / "reads.npz")
    assert (len(reads), int(reads.record.sample.sum()), set(reads.variables)) == (141, 258, {"vote", (0, 1), 7})
    results = bmq.load_results(STORED)
    assert (results.sampler.tolist(), results.attrs["seeds"]) == (["exact", "exact"], [0, 1])


@pytest.mark.parametrize("name", sorted(READERS.keys() - {"model.bqm"}))
def test_a_newer_file_says_to_upgrade(name, tmp_path):
    if name.endswith(".npz"):
        arrays = dict(np.load(STORED / name))
        header = json.dumps(json.loads(arrays["header"].tobytes()) | {"version": 99})
        np.savez(tmp_path / name, **arrays | {"header": np.frombuffer(header.encode(), np.uint8)})
    else:
        (tmp_path / name).write_text((STORED / name).read_text().replace('"version": 1', '"version": 99'))
    with pytest.raises(bmq.FormatError, match="Upgrade"):
        READERS[name](tmp_path / name)


@pytest.mark.parametrize("name", READERS)
def test_a_truncated_file_is_a_clear_error(name, tmp_path):
    (tmp_path / name).write_bytes((STORED / name).read_bytes()[:40])
    with pytest.raises(bmq.FormatError, match="not a whole"):
        READERS[name](tmp_path / name)


@pytest.mark.parametrize("name", READERS)
@settings(max_examples=100)
@given(place=st.floats(0, 1), patch=st.binary(min_size=1, max_size=3))
def test_a_damaged_file_opens_or_is_a_clear_error(name, place, patch, tmp_path_factory):
    content, path = bytearray((STORED / name).read_bytes()), tmp_path_factory.getbasetemp() / name
    start = int(place * len(content))
    content[start : start + len(patch)] = patch
    path.write_bytes(content)
    try:
        assert READERS[name](path) is not None
    except bmq.Error as error:
        message = str(error)
    else:
        return
    assert name in message or "limit" in message


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


@pytest.mark.parametrize("read", [bmq.read_model, bmq.read_data, bmq.load_reads, read_run])
def test_no_pickle_is_ever_loaded(read, tmp_path):
    trap = Trap(str(tmp_path / "sprung"))
    np.savez(tmp_path / "a.npz", header=np.array([[trap]]))
    np.save(tmp_path / "b.npy", np.array([[trap]]))
    (tmp_path / "c.npz").write_bytes(pickle.dumps(trap))
    for name in ("a.npz", "b.npy", "c.npz"):
        with pytest.raises(bmq.Error):
            read(tmp_path / name)
    assert not (tmp_path / "sprung").exists()
