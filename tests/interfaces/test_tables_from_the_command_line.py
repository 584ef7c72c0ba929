import io
import json

import categories
import numpy as np
import pandas as pd
import pytest

import bm_quantum as bmq
from bm_quantum.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(line):
        assert main(line.split()) == 0
        return capsys.readouterr().out

    return command


def test_a_survey_from_its_file_to_samples_and_completions(run, tmp_path):
    table = categories.draws(categories.machine([4, 2, 3], seed=1), 600, gaps=0.1)
    table = table.assign(id=range(600), age=np.random.default_rng(0).integers(18, 80, 600)).replace("c", "<=50K")
    table.to_csv(tmp_path / "survey.csv", index=False)
    said = run("train survey.csv --out run --bins age=30:50 --steps 200 --quiet")
    for line in ("Categories: c0 (<=50K/a/b/d), c2", "off/on: c1 (a/b)", "age (cut at 30, 50)", "Left out: id"):
        assert line in said

    drawn = pd.read_csv(io.StringIO(run("sample run/model.npz --clamp c2=<=50K --clamp age=25 --seed 0")))
    assert list(drawn) == ["c0", "c1", "c2", "age"]
    assert set(drawn.c0) == set(table.c0.dropna())
    assert set(drawn.c2 + drawn.age) == {"<=50K(-inf, 30]"}

    chances = pd.read_csv(io.StringIO(run("complete run/model.npz survey.csv"))).filter(like="c0=")
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-5)
    run("complete run/model.npz survey.csv --likeliest --out filled.parquet")
    filled = pd.read_parquet(tmp_path / "filled.parquet")
    assert list("c0=" + filled.c0) == list(chances.idxmax(axis=1))
    assert list(filled.age.astype(int)) == list(table.age)

    run("sample run/model.npz --reads 3000 --seed 0 --out drawn.csv")
    assert json.loads(run("audit run/model.npz drawn.csv --json"))["passed"]
    assert 0.25 < json.loads(run("evaluate run/model.npz survey.csv --targets c0 --json"))["accuracy"] < 1


def test_a_table_of_samples_with_counts(run, tmp_path):
    (tmp_path / "model.json").write_text('{"h": [["a", 0.0], ["b", 0.0]], "J": [["a", "b", -1.0]]}')
    rows = ",a,b,energy,num_occurrences\n0,1,1,-1.0,4404\n1,-1,-1,-1.0,4404\n2,1,-1,1.0,596\n3,-1,1,1.0,596\n"
    (tmp_path / "samples.csv").write_text(rows)
    found = json.loads(run("audit model.json samples.csv --json"))
    assert (found["num_reads"], round(found["beta"], 2), found["passed"]) == (10_000, 1.0, True)

    entropy = -(0.8808 * np.log(0.4404) + 0.1192 * np.log(0.0596))
    assert "10,000 in all" in run("train samples.csv --out run --quiet")
    for model in ("model.json", "run/model.npz"):
        assert json.loads(run(f"evaluate {model} samples.csv --json"))["log_likelihood"] == pytest.approx(
            -entropy, abs=1e-4
        )


def test_one_hot_columns_as_targets_and_an_audit_of_paid_reads(run, tmp_path):
    table = categories.draws(categories.machine([4, 2, 3], seed=1), 600)
    pd.get_dummies(table, columns=["c0", "c2"], dtype=int).to_csv(tmp_path / "wide.csv", index=False)
    train = "train wide.csv --one-hot c0_a:c0_d --one-hot c2_a,c2_b,c2_c --steps 200 --seed 0 --quiet"
    assert "Training accuracy" in run(f"{train} --targets c2_a,c2_b,c2_c --out aimed")
    drawn = pd.read_csv(io.StringIO(run("sample aimed/model.npz --seed 0")))
    assert set(drawn.filter(like="c0_").sum(axis=1)) == {1}

    model = bmq.read_model(tmp_path / "aimed" / "model.npz")
    bmq.sample(model, bmq.Annealer(bmq.SimulatedQPU(size=2, seed=0), folder=tmp_path / "paid"), num_reads=300, seed=0)
    job = max((tmp_path / "paid" / "reads").glob("*.npz"))
    (reads,) = bmq.load_reads(job)
    audited = json.loads(run(f"audit aimed/model.npz paid/reads/{job.name} --json"))["num_reads"]
    assert 300 <= audited < (reads.record.chain_break_fraction == 0).sum()
