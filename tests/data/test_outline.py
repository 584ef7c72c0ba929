"""Titles, headers and index columns, in tables of any kind of value."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bm_quantum as bmq
from bm_quantum.data.files import read_table

CASES = Path(__file__).parent / "cases"
RNG = np.random.default_rng(0)
SIZE = 30
COLUMNS = {
    "region": ["far north", *RNG.choice(["east", "south", "west"], SIZE - 1)],
    "opinion": RNG.choice(["agree", "strongly agree", "neutral", "disagree"], SIZE),
    "y": RNG.choice(["F", "M"], SIZE),
    "Q1": RNG.integers(1, 6, SIZE),
    "score": RNG.normal(size=SIZE).round(3),
    "count": RNG.poisson(300, SIZE),
    "id": [f"P{number:03}" for number in RNG.permutation(SIZE)],
    "name": [f"{first} {last}" for first in ("Ann", "Bo", "Cy", "Di", "Ed") for last in "UVWXYZ"],
}


def table_of(folder, text):
    (folder / "table.csv").write_text(text, encoding="utf-8")
    return read_table(folder / "table.csv")


def first_row(table):
    return [column.cells[column.codes[0]] for column in map(table.column, range(len(table.names)))]


@pytest.mark.parametrize("names", [list(COLUMNS), ["region", "opinion"], ["id", "name"], ["name", "y", "score"]])
@pytest.mark.parametrize("style", [{"sep": ","}, {"sep": ";", "decimal": ","}], ids=["commas", "semicolons"])
@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize("title", ["none", "bare", "padded"])
def test_no_row_is_lost_or_gained(names, style, has_header, title, tmp_path):
    frame, separator = pd.DataFrame(COLUMNS)[names], style["sep"]
    padding = separator * (len(names) - 1)
    above = {"none": "", "bare": "Drinks survey 2026\n", "padded": f"Drinks survey 2026{padding}\n{padding}\n"}[title]
    table = table_of(tmp_path, above + frame.to_csv(index=False, header=has_header, **style))
    assert list(table.names) == (names if has_header else list(range(len(names))))
    assert table.num_rows == SIZE
    assert first_row(table) == frame.to_csv(index=False, header=False, **style).split("\n")[0].split(separator)


@pytest.mark.parametrize(
    ("text", "names", "num_rows"),
    [
        ("1,2,3\n4,5,1\n2,2,4\n5,3,3\n", [0, 1, 2], 4),
        ("0,1,2\n1,2,1\n2,1,1\n3,2,2\n", [0, 1], 4),
        ("refused,3\n2,4\n5,1\n2,2\n", [0, 1], 4),
        ("Ann,,\nBob,1,0\nCy,0,1\nDi,1,1\n", [0, 1, 2], 4),
        ("maybe,no\nyes,no\nno,yes\nyes,yes\n", [0, 1], 4),
        ("0,1,2\n0.5,2.5,1.5\n-1.5,0.2,3.1\n", [0, 1, 2], 2),
        ("0,1\n-1,1\n1,1\n1,-1\n", [0, 1], 3),
        ("2019,2020,2021\n4,5,1\n2,2,4\n", ["2019", "2020", "2021"], 2),
        ("0,4,9\n1,-1,1\n-1,1,1\n", ["0", "4", "9"], 2),
        (",0,1,energy,num_occurrences\n0,1,1,-1.0,40\n1,0,1,1.0,6\n", ["0", "1", "energy", "num_occurrences"], 2),
        ("x,y\nyes,no\nno,no\n", ["x", "y"], 2),
        ("name,city\nAnn,Oslo\nBob,Rome\nCy,Lima\n", ["name", "city"], 3),
        ("a,b\nrefused,3\n2,4\n5,1\n", ["a", "b"], 3),
        ("Survey, wave two, spring\na,b,c\n0,1,1\n1,0,1\n", ["a", "b", "c"], 2),
        ("Year,2026,,\na,b,c,d\n0,1,1,0\n1,0,1,0\n", ["a", "b", "c", "d"], 2),
        ("habits,habits,signs\na,b,c\n0,1,1\n1,0,1\n", ["a", "b", "c"], 2),
        ("a,b\n0,1,\n1,0,\n", ["a", "b"], 2),
        ("a,b,\n0,1\n1,0\n", ["a", "b"], 2),
        ("drinks,b\ntea;milk,1\ntea;coffee,0\nmilk;coffee,1\n", ["drinks", "b"], 3),
        ("town,answer\nOslo\x00,yes\nRome,no\nRome,yes\nLima,no\nRome,no\n", ["town", "answer"], 5),
        ("age\n23\n45\n61\n", ["age"], 3),
        ("opinion\nstrongly agree\nmildly agree\nstrongly agree\n", ["opinion"], 3),
        (",a\nred,0\nblue,1\ngreen,1\nred,0\nblue,1\n", ["", "a"], 5),
        (",a\n7,0\n3,1\n9,1\n4,0\n", ["a"], 4),
    ],
)
def test_awkward_first_rows(text, names, num_rows, tmp_path):
    table = table_of(tmp_path, text)
    assert (list(table.names), table.num_rows) == (names, num_rows)


def test_a_row_that_could_be_a_header_is_kept_with_a_notice(tmp_path, caplog):
    assert first_row(table_of(tmp_path, "1,2,3\n4,5,1\n2,2,4\n5,3,3\n")) == ["1", "2", "3"]
    assert "Line 1 ('1', '2', '3') is read as values" in caplog.text


@pytest.mark.parametrize(
    ("name", "names", "row"),
    [
        ("counts_first.csv", [0, 1, 2], ["440", "1", "1"]),
        ("counts_samples.csv", ["a", "b", "energy", "num_occurrences"], ["1", "1", "-1.0", "4404"]),
        ("rownames.csv", ["rownames", "Q1", "Q2"], ["1", "0", "0"]),
    ],
)
def test_counts_and_row_names(name, names, row):
    table = read_table(CASES / name)
    assert (list(table.names), table.num_rows, first_row(table)) == (names, 4, row)


@pytest.mark.parametrize(
    "text",
    [
        (CASES / "units_row.csv").read_text(encoding="utf-8"),
        "age,weight\nyears,kg\n31,70.5\n45,81\n",
        "name,age,weight\n,years,kg\nAnn,31,70.5\nBob,45,81\n",
        "name,sex,weight\n,,kg\nAnn,F,70.5\nBob,M,81\n",
        "smoker,sex\nyes/no,male or female\nyes,male\nno,female\n",
    ],
)
def test_a_row_of_units_is_named(text, tmp_path):
    with pytest.raises(bmq.InputError, match=r"Line 2 .* second header"):
        table_of(tmp_path, text)
