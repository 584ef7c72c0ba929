import json
import os

import dimod
import networkx as nx
import numpy as np
import oracle
import pandas as pd
import pytest
from processes import python

import bm_quantum as bmq
from bm_quantum.cli import main
from bm_quantum.research.families import spin_glass

NAMES = ["<script>", "=1+1", r"$\x$", "party"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds a survey and a model trained on it."""
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(oracle.with_gaps(oracle.draws(oracle.glass(4), 300), 0.05), columns=NAMES)
    frame = frame.replace({0: "n", 1: "y"}).replace({"party": {"n": "blue", "y": "red"}})
    frame.to_csv("survey.csv", sep=";")

    def command(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    command("train survey.csv --out run --steps 200 --seed 0")
    return command


def test_train_and_evaluate(run, tmp_path):
    model = bmq.BoltzmannMachine.load("run/model.npz")
    expected = oracle.log_likelihoods(model, bmq.read_data("survey.csv")).mean()
    assert model.labels == tuple(NAMES)
    assert json.loads(run("evaluate run/model.npz survey.csv --json").out) == {
        "log_likelihood": pytest.approx(expected),
        "stderr": 0,
        "exact": True,
    }
    assert pd.read_csv("run/history.csv").step.iloc[-1] == 200
    assert "<script>" not in (tmp_path / "run" / "report.html").read_text()


@pytest.mark.parametrize(
    ("options", "hidden", "links"),
    [
        ("--hidden 3", 3, 12),
        ("--hidden 3,2", 5, 18),
        ("--hidden 2 --structure full", 2, 15),
        ("--model run/model.npz", 0, 6),
        ("--columns party,=1+1 --validation survey.csv", 0, 1),
    ],
)
def test_structures(run, options, hidden, links):
    run(f"train survey.csv --out other --steps 5 {options}")
    model = bmq.BoltzmannMachine.load("other/model.npz")
    assert (len(model.hidden), len(model.links)) == (hidden, links)


def test_samples_come_in_the_users_words_and_stay_text(run):
    header, *rows = run("sample run/model.npz --reads 50 --clamp party=red").out.splitlines()
    assert header == r"<script>,'=1+1,$\x$,party"
    assert len(rows) == 50
    assert {cell for row in rows for cell in row.split(",")} == {"y", "n", "red"}


@pytest.mark.parametrize("out", ["s.json", "s.csv", "s.tsv.gz", "s.parquet", "s.npy"])
def test_saved_samples_can_be_audited(run, out, tmp_path):
    run(f"sample run/model.npz --reads 3000 --seed 0 --out {out}")
    assert json.loads(run(f"audit run/model.npz {out} --json").out)["passed"]
    assert run(f"audit run/model.npz {out} --beta 2").out.startswith("Failed")
    if out == "s.json":
        assert len(dimod.SampleSet.from_serializable(json.loads((tmp_path / out).read_text()))) == 3000


def test_complete(run):
    run("complete run/model.npz survey.csv --out chances.csv")
    model = bmq.BoltzmannMachine.load("run/model.npz")
    np.testing.assert_allclose(
        pd.read_csv("chances.csv"), oracle.conditionals(model, bmq.read_data("survey.csv")), atol=1e-6
    )
    for way in ("--draw", "--likeliest"):
        run(f"complete run/model.npz survey.csv {way} --out filled.csv")
        assert set(pd.read_csv("filled.csv").party) == {"blue", "red"}


@pytest.mark.parametrize("form", ["bqm", "ising", "qubo"])
def test_converted_models_serve_as_models(run, form):
    run(f"convert run/model.npz --to {form} --out problem")
    run("sample problem --reads 2000 --seed 0 --out s.json")
    assert run("audit problem s.json").out.startswith("Passed")
    assert run("audit run/model.npz s.json").out.startswith("Passed")


def test_a_run_that_falls_short_says_so_in_one_line(run, tmp_path):
    np.save(tmp_path / "noise.npy", np.random.default_rng(0).integers(2, size=(5000, 8)))
    error = run("train noise.npy --out noise --seed 0 --quiet").err
    assert error.startswith("bm-quantum: Warning: Training found nothing")
    assert error.count("\n") == 1
    assert "found nothing" in (tmp_path / "noise" / "report.html").read_text()


def test_the_hardware_path(run, server, tmp_path):
    assert "QPU time" in run("train survey.csv --out paid --sampler qpu --dry-run").out
    assert "copies" in run("sample run/model.npz --sampler qpu --dry-run").out
    run("sample run/model.npz --sampler qpu --out no/such/folder.csv", 1)
    assert not server.problems
    assert not (tmp_path / "paid").exists()
    assert (
        f"{run('train survey.csv --out paid --sampler qpu --budget 0.3').out}".count(f"{server.qpu.billed:.3f} s") == 1
    )
    assert "β from single flips" in run(f"audit paid/model.npz {max((tmp_path / 'paid' / 'reads').glob('*.npz'))}").out
    run("sample run/model.npz --sampler qpu --out s.json")
    assert json.loads((tmp_path / "s.json").read_text())["info"]["problem_ids"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train nowhere.csv --out x", "Cannot read"),
        ("train survey.csv --out run", "--resume"),
        ("train survey.csv --out survey.csv", "Cannot write"),
        ("train survey.csv --out x --hidden -2", "hidden"),
        ("train survey.csv --out x --steps 0", "steps"),
        ("train survey.csv --out x --sampler neel", "'neal'"),
        ("train survey.csv --out x --sampler qpu", "dwave setup"),
        ("train survey.csv --out x --columns nope", "no column"),
        ("evaluate survey.csv survey.csv", "We read models from"),
        ("evaluate run/checkpoint.npz survey.csv", "model file is needed"),
        ("sample run/model.npz --reads 99999999999", "limit"),
        ("sample run/model.npz --clamp party=green", "0 or 1"),
        ("sample run/model.npz --out s.xyz", ".csv"),
        ("complete run/model.npz survey.csv --out survey.csv", "also an input"),
        ("audit run/model.npz survey.csv", "gaps"),
        ("experiment survey.csv --out x", "line 1"),
    ],
)
def test_a_users_error_is_a_short_message(run, line, cause):
    out, error = run(f"{line} --quiet", 1)
    assert (out, error.count("\n")) == ("", 1)
    assert cause in error


def test_help_imports_nothing_slow():
    code = """
import contextlib, sys
from bm_quantum.cli import main
with contextlib.suppress(SystemExit):
    main(["train", "--help"])
print(sorted({"numpy", "dimod", "numba"} & set(sys.modules)))
"""
    assert python(code).endswith("[]\n")


def test_only_the_first_run_compiles_and_local_work_never_imports_dwave_system(run, tmp_path):
    code = """
import sys
from bm_quantum.cli import main
sys.stderr = sys.stdout
main("train survey.csv --out again --overwrite --steps 20".split())
print("dwave.system" in sys.modules)
"""
    first, second = (python(code, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}) for _ in range(2))
    assert ("Compiling" in first, "Compiling" in second) == (True, False)
    assert second.endswith("False\n")


def test_sample_states_its_precision(run):
    assert "worth 500 independent ones, and give each mean to ± 0.02" in run("sample run/model.npz --reads 500").err
    assert "need not follow the model's distribution" in run("sample run/model.npz --sampler rotor --reads 5").err
    assert "where coin flips need" in run("sample run/model.npz --sampler simulated-qpu --reads 100").err


def test_a_problem_beyond_the_effort_gets_one_line_with_the_remedy(run):
    bmq.BoltzmannMachine.from_bqm(spin_glass(nx.random_regular_graph(6, 1500, seed=0), strength=5)).save("glass.npz")
    (warning,) = run("sample glass.npz --effort 0.001 --out reads.csv --quiet").err.splitlines()
    assert warning.startswith("bm-quantum: Warning: ")
    assert "--effort" in warning
    assert len(pd.read_csv("reads.csv")) == 1000


def test_targets_by_name_or_position_and_their_accuracy(run, tmp_path):
    assert "Training accuracy" in run("train survey.csv --out named --targets party --steps 100").out
    expected = bmq.accuracy(bmq.read_model("named/model.npz"), bmq.read_data("survey.csv")).value
    assert json.loads(run("evaluate named/model.npz survey.csv --json").out)["accuracy"] == expected
    assert "accuracy" in pd.read_csv("named/history.csv")
    assert "There is no column 'prty'" in run("train survey.csv --out typo --targets prty", 1).err

    np.savetxt("bare.csv", oracle.draws(oracle.glass(4), 200), "%d", ",")
    run("train bare.csv --out bare --targets 3 --steps 100")
    assert bmq.read_model("bare/model.npz").targets == (3,)
    assert run("evaluate bare/model.npz bare.csv --targets 0 --no-likelihood").out.startswith("Accuracy")


def test_a_native_twin_and_the_controls(run, server, tmp_path):
    native = "--structure native --hidden 9 --targets party --copies 4 --steps 60 --submissions 4"
    assert "matched but not spent" in run(f"train survey.csv --out twin --sampler qpu --twin {native}").out
    assert len(bmq.read_model("twin/model.npz").copies["party"]) == 3
    assert not server.statuses
    assert "uses no QPU" in run("sample run/model.npz --twin", 1).err

    model = bmq.read_model("run/model.npz")
    embedding = bmq.Annealer().layout(model.to_bqm()).embeddings(model.labels)[0]
    (tmp_path / "qubits.json").write_text(json.dumps(embedding))
    run("sample run/model.npz --sampler qpu --fixed-beta 6 --embedding qubits.json --anneal-schedule [[0,0],[9,1]]")
    for job in server.problems.values():
        assert set(job["bqm"].variables) == {qubit for chain in embedding.values() for qubit in chain}
        assert job["params"]["anneal_schedule"] == [[0, 0], [9, 1]]

    run("sample run/model.npz --reads 3 --all-units --out starts.csv")
    reverse = "--initial-states starts.csv --anneal-schedule [[0,1],[1,0.98],[2,1]] --refine-sweeps 0 --fixed-beta 8"
    run(f"sample run/model.npz --sampler simulated-qpu --reads 3 --out ends.csv {reverse}")
    assert (tmp_path / "ends.csv").read_text() == (tmp_path / "starts.csv").read_text()
