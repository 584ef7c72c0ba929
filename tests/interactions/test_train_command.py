"""What `bm-quantum train` writes about the network."""

from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from surveys import survey

import bm_quantum as bmq
from bm_quantum.cli import main


@pytest.fixture
def train(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(frame, options=""):
        frame.to_csv("data.csv", index=False)
        assert main(f"train data.csv --out run --seed 0 {options}".split()) == 0
        return capsys.readouterr().out

    return command


def test_the_tables_are_the_models_and_are_not_left_stale(train):
    frame = pd.DataFrame(oracle.with_gaps(oracle.draws(oracle.glass(3), 500), 0.1), columns=["a", "<b>", "=1+1"])
    train(frame)
    model, table = bmq.BoltzmannMachine.load("run/model.npz"), pd.read_csv("run/couplings.csv")
    assert list(table) == ["u", "v", "weight", "stderr"]
    assert list(table.v) == ["<b>", "'=1+1", "'=1+1"]
    np.testing.assert_allclose(table.weight, model.weights.toarray()[np.triu_indices(3, 1)])
    np.testing.assert_allclose(table.stderr, bmq.couplings(model, frame).stderr)
    np.testing.assert_allclose(pd.read_csv("run/fields.csv").field, model.biases)
    report = Path("run/report.html").read_text(encoding="utf-8")
    assert "The strongest couplings" in report
    assert "<b>" not in report

    train(frame, "--hidden 2 --steps 50 --overwrite")
    assert [path.name for path in Path("run").glob("*.csv")] == ["history.csv"]


def test_a_sparse_run_lists_only_its_links_and_can_be_priced(train):
    assert "Recipe" in train(survey(2000), "--l1 auto --sampler simulated-qpu --dry-run")
    train(survey(2000), "--l1 auto")
    table = pd.read_csv("run/couplings.csv")
    assert list(table.u + " " + table.v) == ["colour size", "size sold"]
    assert (table.stderr > 0).all()


def test_a_run_for_targets_says_why_it_has_no_errors(train):
    assert "trained to predict" in train(survey(300), "--targets sold --steps 50")
    assert pd.read_csv("run/couplings.csv").stderr.isna().all()
