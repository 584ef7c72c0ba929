"""MATLAB, ARFF and workbooks, and the formats that we do not read."""

import bz2
import gzip
import io
import pickle
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from processes import python

import bm_quantum as bmq
from bm_quantum.data import arff
from bm_quantum.data.files import read_table
from bm_quantum.formats import matlab

CASES = Path(__file__).parent / "cases"
BITS = np.array([[0, 1], [1, 1], [0, 0]])
WEATHER = """% It's a comment, with a comma
@RELATION 'the weather'
@ATTRIBUTE "wind speed" REAL
@attribute sky {clear, 'part, cloud', état}  % from light to dark
@attribute\t'w'\t{n,y}
@attribute note string

@DATA
1.5,état,y,plain
% between rows
?, 'part, cloud' ,?,'it\\'s 50%'
{0 2e-1, 2 y, 3 "a b"}
"""


def written(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def mat(variables, **options):
    file = io.BytesIO()
    scipy.io.savemat(file, variables, **options)
    return file.getvalue()


def zipped(*names):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in names:
            archive.writestr(zipfile.ZipInfo(name), "0,1\n")
    return file.getvalue()


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


def cells_of(table, index):
    codes, cells, _ = table.column(index)
    return [None if code < 0 else cells[code] for code in codes]


def test_a_raster_and_names():
    np.testing.assert_array_equal(bmq.read_data(CASES / "raster.mat"), BITS)
    assert bmq.read_data(CASES / "names.arff").sum().to_dict() == {"rain": 3, "wet": 3, "cold": 3}


@pytest.mark.parametrize(
    ("variables", "options"),
    [
        ({"X": BITS.astype(bool)}, {"do_compression": True}),
        ({"X": scipy.sparse.csc_array(BITS.astype(float))}, {}),
        ({"X": scipy.sparse.csc_array(BITS.astype(bool))}, {}),
        ({"X": BITS.astype(float)}, {"format": "4"}),
        ({"width": 0.02, "times": [1, 2, 3], "note": "retina", "X": BITS}, {}),
    ],
)
def test_matlab_matrices(variables, options, tmp_path):
    np.testing.assert_array_equal(bmq.read_data(written(tmp_path, "a.mat", mat(variables, **options))), BITS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (mat({"train": BITS, "test": BITS}), r"train \(3 × 2\), test \(3 × 2\); save the one"),
        (mat({"X": np.zeros((2, 3, 4))}), r"which axis.*permute\(X, \[1 3 2\]\), \[\], 3"),
        (mat({"s": {"X": BITS}}), r"s \(struct\)"),
        (b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM".ljust(388, b"\x00") + b"\x89HDF", "'-v7'"),
    ],
    ids=["several", "three axes", "struct", "7.3"],
)
def test_a_matlab_file_with_no_one_table_says_how_to_save_it(content, cause, tmp_path):
    with pytest.raises(bmq.InputError, match=cause):
        read_table(written(tmp_path, "a.mat", content))


@pytest.mark.parametrize("matrix", [BITS, scipy.sparse.csc_array(BITS.astype(float))], ids=["full", "sparse"])
def test_a_wrong_byte_in_a_matlab_file_does_not_crash(matrix, tmp_path):
    content = mat({"X": matrix})
    refused = 0
    for place in range(128, len(content)):
        try:
            read_table(written(tmp_path, "a.mat", content[:place] + b"\x0e" + content[place + 1 :]))
        except bmq.InputError:
            refused += 1
    assert refused > 20


def test_matlab_bombs(tmp_path, monkeypatch):
    with pytest.raises(bmq.LimitError, match="cells"):
        read_table(written(tmp_path, "a.mat", mat({"X": scipy.sparse.csc_array((10**9, 100))})))
    small = mat({"X": BITS})
    padded = zlib.compress(small[128:] + bytes(10**6))
    monkeypatch.setattr(matlab, "MAX_UNPACKED_BYTES", 10**5)
    with pytest.raises(bmq.LimitError, match="unpacks"):
        read_table(written(tmp_path, "b.mat", small[:128] + struct.pack("<II", 15, len(padded)) + padded))


@pytest.mark.parametrize(
    "save", [str.encode, lambda text: gzip.compress(text.replace("\n", "\r\n").encode("utf-8-sig"))]
)
def test_arff_quotes_comments_gaps_and_sparse_rows(save, tmp_path):
    table = read_table(written(tmp_path, "weather", save(WEATHER)))
    assert list(table.names) == ["wind speed", "sky", "w", "note"]
    assert [cells_of(table, index) for index in range(4)] == [
        [1.5, None, 0.2],
        ["état", "part, cloud", "clear"],
        ["y", None, "y"],
        ["plain", "it's 50%", "a b"],
    ]


def test_arff_keeps_the_declared_order(tmp_path, monkeypatch):
    frames, as_table = [], arff.as_table
    monkeypatch.setattr(arff, "as_table", lambda frame: frames.append(frame) or as_table(frame))
    read_table(written(tmp_path, "a.arff", WEATHER))
    assert list(frames[0]["sky"].cat.categories) == ["clear", "part, cloud", "état"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("y,plain", "y,plain,more", r"line 9\) has 5 values"),
        ("1.5,état", "1.5,fog", r"line 9\), column 'sky': 'fog'"),
        ("1.5,", "fast,", "'fast' is not a number"),
        ("2 y", "7 y", "Line 12"),
        ("REAL", "complex", "complex"),
    ],
)
def test_a_slip_in_arff_is_named(old, new, cause, tmp_path):
    with pytest.raises(bmq.InputError, match=cause):
        read_table(written(tmp_path, "a.arff", WEATHER.replace(old, new)))


def test_a_sheet_of_notes_is_passed_over(caplog):
    data = bmq.read_data(CASES / "notes_sheet_first.xlsx")
    assert (list(data), len(data)) == (["smoker", "home", "sex", "cough", "shift"], 10)
    assert "sheet 'Sheet'" in caplog.text


def test_the_first_of_two_tables_is_read_and_errors_name_it(tmp_path):
    path = workbook(tmp_path, first=[["a", "b"], [0, 1], [1, 0]], second=[["c", "d"], [0, 1], [0, 0]])
    table = read_table(path)
    assert (list(table.names), table.locate(1)) == (["a", "b"], "row 2 (line 3 of sheet 'first')")
    with pytest.raises(bmq.InputError, match="Sheet 'names': The data has no rows"):
        read_table(workbook(tmp_path, names=[["a", "b"]]))


def test_an_error_cell_is_named_unless_it_is_left_out_or_marks_a_gap(tmp_path):
    with pytest.raises(bmq.InputError, match="Cell D2 of sheet 'Sheet' holds the error #DIV/0!"):
        bmq.read_data(CASES / "error_cell.xlsx")
    assert bmq.read_data(CASES / "error_cell.xlsx", columns=["smoker"]).shape == (10, 1)
    path = workbook(tmp_path, votes=[["a", "b"], [0, "#N/A"], [1, 0], [0, 1]])
    np.testing.assert_array_equal(bmq.read_data(path), [[0, np.nan], [1, 0], [0, 1]])


FOREIGN = {
    "a.RData": gzip.compress(b"RDX3\nX\n\x00\x00\x00\x03\xff"),
    "a.rds": gzip.compress(b"X\n\x00\x00\x00\x03\x00\x04"),
    "a.pt": zipped("a/data.pkl", "a/version"),
    "a.pkl": pickle.dumps(BITS),
    "old_pickle": pickle.dumps({"a": 1}, 0),
    "a.h5": b"\x89HDF\r\n\x1a\n\x00",
    "a.sav": b"$FL2@(#) IBM SPSS STATISTICS",
    "a.dta": b"\x72\x02\x01\x00\x02\x00\x03\x00\x00\x00\xfe",
    "a.xls": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\x00",
    "a.pdf": b"%PDF-1.7\n%\xe2\xe3",
    "a.png": b"\x89PNG\r\n\x1a\n",
    "a.zip": zipped("a.csv"),
    "a.docx": zipped("[Content_Types].xml", "word/document.xml"),
    "a.csv.bz2": bz2.compress(b"0,1\n"),
    "a.html": b"<!DOCTYPE html>\n<table>",
    "a.json": b'{"rows": [[0, 1], [1, 0]]}',
    "noise.csv": np.random.default_rng(0).bytes(500),
}


@pytest.mark.parametrize("name", FOREIGN)
@pytest.mark.parametrize(
    ("read", "formats"), [(bmq.read_data, "ARFF"), (bmq.read_model, "COO"), (bmq.BoltzmannMachine.load, "own .npz")]
)
def test_another_format_is_told_what_we_read(name, read, formats, tmp_path):
    with pytest.raises(bmq.FormatError, match=formats) as caught:
        read(written(tmp_path, name, FOREIGN[name]))
    assert not any(word in str(caught.value) for word in ("damaged", "whole", "intact", "UTF-8"))


@pytest.mark.parametrize("name", ["raster.mat", "names.arff", "error_cell.xlsx", "a.parquet"])
@pytest.mark.parametrize("length", [30, -3])
def test_a_truncated_table_is_called_so(name, length, tmp_path):
    content = pd.DataFrame(BITS).to_parquet() if name == "a.parquet" else (CASES / name).read_bytes()
    with pytest.raises(bmq.FormatError, match="not a whole"):
        read_table(written(tmp_path, name, content[:length]))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "latin-1"])
@pytest.mark.parametrize("read", [bmq.read_data, bmq.read_model])
def test_other_encodings_are_told_to_use_utf8(encoding, read, tmp_path):
    with pytest.raises(bmq.InputError, match="not UTF-8"):
        read(written(tmp_path, "a.csv", "# café,b\n0,1\n1,0\n".encode(encoding)))


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="reads /proc")
def test_reading_starts_none_of_arrows_workers(tmp_path):
    """They abort a process that exits while they are busy, which is too rare to test for itself."""
    frame = pd.DataFrame(np.eye(40, dtype=int)).add_prefix("q")
    frame.to_csv(tmp_path / "a.csv")
    frame.to_parquet(tmp_path / "a.parquet")
    code = """
import os, sys, pyarrow
from bm_quantum.data.files import read_table
for workers in (1, 8):
    pyarrow.set_cpu_count(workers)
    read_table(sys.argv[1]), read_table(sys.argv[2])
    print(len(os.listdir("/proc/self/task")))
"""
    with_one, with_eight = python(code, tmp_path / "a.csv", tmp_path / "a.parquet").split()
    assert with_one == with_eight
