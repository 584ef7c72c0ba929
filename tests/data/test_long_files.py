"""A file that is parsed in pieces reads as it would whole."""

import numpy as np
import pandas as pd
import pytest

import bm_quantum as bmq
from bm_quantum.data import text


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("answer", ["maybe", "yes, but", "two\nlines"])
def test_pieces_change_nothing(tmp_path, monkeypatch, ending, answer):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"vote": rng.choice(["y", "n", ""], 900), "view": rng.choice(["for", "against", answer], 900)})
    table.loc[850:, "view"] = "only late"
    table.to_csv(tmp_path / "long.csv", index=False, lineterminator=ending, quoting=1 if "\n" in answer else 0)
    whole = bmq.read_data(tmp_path / "long.csv")
    monkeypatch.setattr(text, "_PIECE_BYTES", 200)
    pd.testing.assert_frame_equal(bmq.read_data(tmp_path / "long.csv"), whole)
    assert len(whole) == 900


def test_a_short_row_in_a_late_piece_is_named(tmp_path, monkeypatch):
    (tmp_path / "long.csv").write_text("a,b\n" + "0,1\n1,0\n" * 400 + "1\n" + "0,1\n" * 200)
    monkeypatch.setattr(text, "_PIECE_BYTES", 200)
    with pytest.raises(bmq.InputError, match="line 802"):
        bmq.read_data(tmp_path / "long.csv")
