"""Models in other people's formats."""

import gzip
import json
from pathlib import Path

import dimod
import numpy as np
import oracle
import pytest
import scipy.io
import scipy.sparse
from dimod.serialization import coo

import bm_quantum as bmq

CASES = Path(__file__).parent / "cases"
UPPER = np.triu(np.random.default_rng(0).normal(size=(4, 4)))


def read(folder, name, content, **options):
    (folder / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return bmq.read_model(folder / name, **options)


def assert_is(model, bqm):
    assert set(model.labels) == set(bqm.variables)
    states = oracle.all_states(len(model.labels))
    values = 2 * states - 1 if bqm.vartype is dimod.SPIN else states
    np.testing.assert_allclose(model.energy(states), bqm.energies((values, model.labels)), atol=1e-12)


def assert_is_quadratic_form(model, matrix):
    states = oracle.all_states(len(matrix))
    assert model.labels == tuple(range(len(matrix)))
    np.testing.assert_allclose(model.energy(states), ((states @ matrix) * states).sum(axis=1), atol=1e-12)


@pytest.mark.parametrize(
    ("name", "bqm"),
    [
        ("foreign.coo", dimod.BQM.from_ising({0: 0.5}, {(0, 1): -1})),
        ("foreign.qubo", dimod.BQM.from_qubo({(0, 0): -1, (1, 1): -1, (0, 1): 2})),
        ("h_only.json", dimod.BQM.from_ising([0, 0.5, 0], {})),
    ],
)
def test_other_programs_files(name, bqm, tmp_path):
    assert_is(bmq.read_model(CASES / name), bqm)
    from_windows = b"\xef\xbb\xbf" + (CASES / name).read_bytes().replace(b"\n", b"\r\n")
    (tmp_path / "a.gz").write_bytes(gzip.compress(from_windows))
    assert_is(bmq.read_model(tmp_path / "a.gz"), bqm)


@pytest.mark.parametrize("name", ["dense_q3.json", "dense_q4.json"])
def test_a_dense_qubo(name):
    assert_is_quadratic_form(bmq.read_model(CASES / name), np.array(json.loads((CASES / name).read_bytes())["Q"]))


@pytest.mark.parametrize("matrix", [UPPER, UPPER.T, UPPER + UPPER.T, UPPER[:3, :3], UPPER[:2, :2], UPPER[:1, :1]])
def test_a_matrix_in_each_kind_of_file(matrix, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"Q": matrix.tolist()}))
    np.savez(tmp_path / "a.npz", Q=matrix)
    scipy.io.savemat(tmp_path / "a.mat", {"Q": scipy.sparse.csc_array(matrix), "offset": 0})
    np.savetxt(tmp_path / "a.txt", matrix, header="vartype=BINARY")
    for path in tmp_path.iterdir():
        assert_is_quadratic_form(bmq.read_model(path), matrix)

    np.save(tmp_path / "bare.npy", matrix)
    np.savetxt(tmp_path / "bare.csv", matrix, delimiter=",")
    scipy.io.savemat(tmp_path / "bare.mat", {"W": matrix})
    for path in tmp_path.glob("bare.*"):
        assert_is_quadratic_form(bmq.read_model(path, vartype="BINARY"), matrix)
        with pytest.raises(bmq.FormatError, match=r"bits .* or spins"):
            bmq.read_model(path)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_a_matrix_of_couplings_counts_both_triangles_and_says_so(size, tmp_path, caplog):
    fields, upper = UPPER.diagonal()[:size], np.triu(UPPER, 1)[:size, :size]
    expected = dimod.BQM.from_ising(list(fields), {(u, v): upper[u, v] for v in range(size) for u in range(v)})
    scipy.io.savemat(tmp_path / "a.mat", {"h": fields, "J": upper})
    assert_is(bmq.read_model(tmp_path / "a.mat"), expected)
    assert not caplog.text
    assert_is(read(tmp_path, "a.json", {"h": fields.tolist(), "J": ((upper + upper.T) / 2).tolist()}), expected)
    assert "both count" in caplog.text


@pytest.mark.parametrize(
    "terms",
    [[[0, 1, -1], [1, 2, -1], [0, 2, -1]], [[0, 0, 1.0], [0, 1, 1.0], [1, 1, 1.0]], [["a", "b", 1], ["b", "c", 2]]],
)
def test_triples_are_still_triples(terms, tmp_path):
    assert_is(read(tmp_path, "a.json", {"Q": terms}), dimod.BQM.from_qubo({(u, v): value for u, v, value in terms}))


def test_three_rows_that_could_be_either(tmp_path):
    rows = [[1, 2, 0], [0, 1, 2], [0, 0, 1]]
    as_triples = dimod.BQM.from_qubo({(u, v): value for u, v, value in rows})
    with pytest.raises(bmq.FormatError, match=r'either .* "layout": "matrix"'):
        read(tmp_path, "a.json", {"Q": rows})
    assert_is_quadratic_form(read(tmp_path, "a.json", {"Q": rows, "layout": "matrix"}), np.array(rows))
    assert_is(read(tmp_path, "a.json", {"Q": rows, "layout": "triples"}), as_triples)
    assert_is(read(tmp_path, "a.json", {"Q": rows, "format": "bm_quantum.qubo", "version": 1}), as_triples)
    text = "# vartype=BINARY\n1 2 0\n0 1 2\n0 0 1\n"
    with pytest.raises(bmq.FormatError, match="either"):
        read(tmp_path, "a.txt", text)
    assert_is(read(tmp_path, "a.coo", text), as_triples)


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_what_dimod_writes(vartype, tmp_path):
    bqm = dimod.BQM({0: 0.5, 7: -2}, {(0, 3): -1, (3, 7): 0.25}, 0, vartype)
    assert_is(read(tmp_path, "a.txt", coo.dumps(bqm, vartype_header=True)), bqm)
    assert_is(read(tmp_path, "a.txt", coo.dumps(bqm), vartype=vartype), bqm)
    bqm.relabel_variables({0: ("a", 1)})
    bqm.offset = 1.5
    assert_is(read(tmp_path, "a.json", bqm.to_serializable()), bqm)


def test_no_term_of_a_coo_file_is_lost(tmp_path):
    model = read(tmp_path, "a.coo", "# vartype=SPIN\n2 1 1e-3\n0 0 2.\n0\t1\t-.5  # a remark\n1 2 +1E+1")
    assert_is(model, dimod.BQM.from_ising({0: 2}, {(1, 2): 10.001, (0, 1): -0.5}))
    assert model.labels == (0, 1, 2)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.coo", "0 0 0.5\n0 1 -1\n", "# vartype=SPIN"),
        ("a.coo", "# vartype=SPIN\n0 0 0.5\n0 1 x\n", "Line 3"),
        ("a.coo", "# vartype=SPIN\n0 0 0.5\n-1 1 2\n", "Line 3"),
        ("a.coo", "# vartype=INTEGER\n0 0 0.5\n", "INTEGER"),
        ("a.qubo", "p qubo 0 2 2 1\n0 0 -1\n1 1 -1\n", "not a whole .* declares 3 terms"),
        ("a.qubo", "p qubo 0 2\n0 0 -1\n", "Line 1"),
        ("a.csv", "a,b\n0,1\n1,0\n", "We read models from"),
        ("a.json", (CASES / "offset_text.json").read_text(), "\"offset\" has the value '1.5'"),
        ("a.json", '{"h": [0.5,],\n"J": []}', "Line 1, column 1"),
        ("a.json", '```json\n{"h": [0.5]}\n```', "Line 1, column 1 is not valid JSON"),
        ("a.json", {"h": [1], "J": [], "ofset": 1}, '"ofset"; write "offset"'),
        ("a.json", {"h": [1, 2], "couplings": [[0, 1, 1]]}, '"couplings"'),
        ("a.json", {"h": [1], "Q": [[0, 0, 1]]}, '"Q" and "h"'),
        ("a.json", {"h": {"a": None}}, '"a" in "h"'),
        ("a.json", {"h": [1, 2], "J": [["a", "b", 1]]}, '"h" is a plain list'),
        ("a.json", {"h": [1], "J": [[0, 1], [0, 0]]}, '"h" does not fit'),
        ("a.json", {"J": [[1, 1], [0, 0]]}, 'diagonal of "J"'),
        ("a.json", {"J": {"(0, 1)": 1}}, '"J" must be'),
        ("a.json", {"J": [[0, 1, 1], [1, 2]]}, 'Entry 2 of "J"'),
        ("a.json", {"J": [["a", "a", 1]]}, "'a' to itself"),
        ("a.json", {"J": [[0, 1, 1]], "vartype": "BINARY"}, '"vartype"'),
        ("a.json", {"Q": [[0, 1, float("nan")]]}, 'Entry 1 of "Q"'),
        ("a.json", {"Q": [[0, 1], [0, "x"]]}, 'Row 2 of "Q"'),
        ("a.json", {"Q": [[0, 1, 1]], "hidden": [5]}, '"hidden" lists 5'),
    ],
)
def test_a_wrong_key_value_or_line_is_named(name, content, cause, tmp_path):
    with pytest.raises(bmq.FormatError, match=cause):
        read(tmp_path, name, content)


def test_a_key_of_the_users_own_gets_a_notice(tmp_path, caplog):
    assert read(tmp_path, "a.json", {"J": [[0, 1, 1]], "author": "me"}).labels == (0, 1)
    assert '"author"' in caplog.text
