import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bm_quantum as bmq
from bm_quantum import BoltzmannMachine as Machine
from bm_quantum.data.coding import code_for, code_for_training

RNG = np.random.default_rng(0)
SIZE = 200
SURVEY = pd.DataFrame(
    {
        "respondent": RNG.permutation(9000)[:SIZE],
        "party": RNG.choice(["Green", "Red", "Blue"], SIZE),
        "likert": RNG.integers(1, 6, SIZE),
        "smokes": RNG.choice(["no", "yes"], SIZE),
        "age": RNG.integers(18, 80, SIZE),
    }
)


def read(folder, table, **options):
    (folder / "table.csv").write_text(table if isinstance(table, str) else table.to_csv(index=False))
    return bmq.read_data(folder / "table.csv", **options)


def untrained(data):
    return code_for_training(Machine.fully_connected(list(data)), data)[0]


def test_each_kind_of_column(tmp_path):
    data = read(tmp_path, SURVEY, bins=4)
    assert list(data) == ["party", "likert", "smokes", "age"]
    assert list(data.party) == list(SURVEY.party)
    assert list(data.likert.cat.categories) == [1, 2, 3, 4, 5]
    assert list(data.smokes) == list(SURVEY.smokes == "yes")
    assert list(data.age.cat.codes) == list(pd.qcut(SURVEY.age, 4).cat.codes)
    pd.testing.assert_frame_equal(bmq.read_data(SURVEY, bins={"age": 4}), data)


def test_many_numbers_get_a_message_with_every_way_out(tmp_path):
    with pytest.raises(bmq.InputError, match=r"'age' holds many different .*--bins.*--threshold.*--weights.*--drop"):
        read(tmp_path, SURVEY)
    assert "age" not in read(tmp_path, SURVEY, drop=["age"])
    assert list(read(tmp_path, SURVEY, weights="age").num_occurrences) == list(SURVEY.age)
    assert len(read(tmp_path, SURVEY, categories=["age"]).age.cat.categories) == SURVEY.age.nunique()
    assert list(read(tmp_path, SURVEY, threshold={"age": 40}).age == "(40, inf)") == list(SURVEY.age > 40)
    assert list(read(tmp_path, SURVEY, bins={"age": [30, 50]}).age.cat.categories) == [
        "(-inf, 30]",
        "(30, 50]",
        "(50, inf)",
    ]


def test_one_threshold_spares_a_column_that_it_would_flatten(tmp_path):
    data = read(tmp_path, SURVEY, threshold=40)
    assert list(data) == ["party", "likert", "smokes", "age"]
    assert list(data.age) == list(SURVEY.age > 40)
    assert list(data.likert) == list(SURVEY.likert)
    with pytest.raises(bmq.InputError, match="would make column 'age' constant"):
        read(tmp_path, SURVEY, threshold=3)


def test_an_images_dim_pixels_are_split_like_the_rest_and_its_labels_are_not():
    grey = np.hstack([RNG.integers(256, size=(SIZE, 9)), RNG.choice([0, 3, 9], (SIZE, 1), p=[0.9, 0.05, 0.05])])
    labels = RNG.random((SIZE, 1)) < 0.1
    np.testing.assert_array_equal(
        bmq.read_data(np.hstack([grey, labels]), threshold=127), np.hstack([grey > 127, labels])
    )


@pytest.mark.parametrize("options", [{"bins": 3}, {"threshold": 40}, {"threshold": {"age": 40}}, {"weights": "age"}])
def test_a_saved_model_reads_later_tables_with_no_options(options, tmp_path):
    data = read(tmp_path, SURVEY, **options)
    untrained(data).save(tmp_path / "model.npz")
    model = Machine.load(tmp_path / "model.npz")
    later = read(tmp_path, SURVEY[::-1].iloc[:9, ::-1], model=model)
    pd.testing.assert_frame_equal(later, data[::-1][:9].reset_index(drop=True))
    np.testing.assert_array_equal(code_for(model, SURVEY).rows, code_for(model, data).rows)
    # Its own samples come back as they were.
    reads = bmq.sample(model, num_reads=30, seed=0)
    np.testing.assert_array_equal(
        code_for(model, read(tmp_path, bmq.to_table(model, reads), model=model)).rows, reads.record.sample
    )


def test_a_value_that_training_never_saw_is_named(tmp_path):
    model = untrained(read(tmp_path, SURVEY, drop=["age"]))
    with pytest.raises(bmq.InputError, match=r"Row 2 .*'party': 'Pink' is none of .*Blue, Green, Red"):
        read(tmp_path, "party,likert,smokes\nred,1,no\nPink,2,yes\n", model=model)


@pytest.mark.parametrize(
    "column",
    [
        {"rownames": range(1, SIZE + 1)},
        {"x": RNG.permutation(SIZE) + 1000},
        {"x": np.cumsum(RNG.integers(1, 9, SIZE))},
        {"x": [f"person {number % 190}" for number in range(SIZE)]},
        {"PatientID": np.arange(SIZE) // 4},
    ],
)
@pytest.mark.parametrize("blank_rows", [0, 70])
def test_identifiers_are_left_out(column, blank_rows, tmp_path):
    table = SURVEY[["party", "smokes"]].assign(**column)
    assert list(read(tmp_path, table.to_csv(index=False) + ",,\n" * blank_rows)) == ["party", "smokes"]
    assert [variable.name for variable in untrained(table).variables] == ["party", "smokes"]


def test_a_measurement_that_the_table_is_sorted_by_is_no_identifier():
    table = SURVEY[["party"]].assign(income=np.sort(RNG.permutation(90_000)[:SIZE]))
    assert "income" in bmq.read_data(table, bins=3)


def test_row_names_in_a_short_table(tmp_path):
    assert list(read(tmp_path, "rownames,Q1,Q2\n1,0,0\n2,0,1\n3,1,1\n4,1,0\n")) == ["Q1", "Q2"]


@pytest.mark.parametrize(("off", "on"), [("F", "N"), ("T", "Y"), ("F", "M"), ("N", "S"), ("F", "no")])
def test_letters_that_also_spell_truths_are_two_values(off, on, tmp_path):
    data = read(tmp_path, f"a,b\n{on},1\n{off},0\n{on},0\n{off},1\n")
    column = data.attrs["coding"][0]
    assert [column[1 + int(bit)] for bit in data.a] == [on, off, on, off]
    model = untrained(data)
    assert read(tmp_path, f"a,b\n{on},1\n{on},0\n", model=model).a[0] == data.a[0]
    assert bmq.to_table(model, bmq.sample(model, num_reads=1, clamp={"a": on})).a[0] == on


@pytest.mark.parametrize(
    ("column", "last", "options", "cause"),
    [
        ("smokes", "yess", {}, r"Row 201 \(line 202\), column 'smokes': 'yess' is neither"),
        ("party", "#DIV/0!", {}, "Row 201 .* a formula's error"),
        ("party", "Total", {}, "Row 201 .* a row of totals"),
        ("age", "unknown", {}, "Row 201 .*'unknown' is not a finite number"),
        ("age", "15,000", {}, "Row 201 .* thousands or decimals"),
        ("age", -1, {"bins": None, "weights": "age"}, "Row 201 .* is not a count"),
        ("age", 30, {"drop": ["height"]}, "There is no column 'height'"),
        ("age", 30, {"bins": {"age": 3}, "categories": ["age"]}, "two rules"),
        ("age", 30, {"threshold": 3}, "cannot both"),
        ("age", 30, {"bins": {"age": [5, 2]}}, "that rise"),
    ],
)
def test_a_slip_is_named(column, last, options, cause, tmp_path):
    table = pd.concat([SURVEY, SURVEY[:1].assign(**{column: last})])
    with pytest.raises(bmq.InputError, match=cause):
        read(tmp_path, table, **{"bins": 3} | options)


def test_few_numbers_under_the_name_of_counts_are_asked_about(tmp_path):
    with pytest.raises(bmq.InputError, match="may be counts"):
        read(tmp_path, SURVEY[["party", "likert"]].rename(columns={"likert": "Freq"}))


def test_counts_as_a_spreadsheet_may_save_them(tmp_path):
    data = read(tmp_path, "a,Energy,Num Occurrences\n1,-1.5,4404\n0,2.5,596\n,,\n")
    assert data.fillna(-1).to_dict("list") == {"a": [1, 0, -1], "num_occurrences": [4404, 596, 0]}
    with pytest.raises(bmq.InputError, match="thousands or decimals"):
        read(tmp_path, "a;n\n1;4.404\n0;596\n", weights="n")
    assert read(tmp_path, "a,n\n1,4.404\n0,1.596\n", weights="n").num_occurrences.sum() == pytest.approx(6)


def test_counts_with_no_header(tmp_path):
    text = "440,1,1\n441,-1,-1\n60,1,-1\n59,-1,1\n"
    for options in ({}, {"threshold": 0}):
        with pytest.raises(bmq.InputError, match="--weights"):
            read(tmp_path, text, **options)
    data = read(tmp_path, text, weights=0)
    model = bmq.fit(Machine.fully_connected(2), data, seed=0).model
    assert list(model.to_ising()[1].values()) == pytest.approx([-1.0], abs=0.005)
    assert read(tmp_path, text, model=model).num_occurrences.sum() == 1000


@pytest.mark.parametrize("has_header", [True, False])
def test_one_hot_columns_become_one_and_come_back(has_header, tmp_path):
    party = SURVEY.party.mask(SURVEY.age > 70)  # with none of its columns on
    table = pd.get_dummies(
        SURVEY[["party", "smokes", "likert"]].assign(party=party), columns=["party", "likert"], dtype=int
    )
    table = table.iloc[:, [1, 2, 0, 3, 4, 5, 6, 7, 8]].replace({"no": 0, "yes": 1})
    groups = [[0, 1, 3], ["4:8"]] if not has_header else [list(table.filter(like="party")), ["likert_1:likert_5"]]
    text = table.to_csv(index=False, header=has_header)
    model = untrained(read(tmp_path, text, one_hot=groups))
    assert [len(variable.values) for variable in model.variables] == [4, 2, 5]
    assert not has_header or [variable.name for variable in model.variables] == ["party", "smokes", "likert"]
    assert bmq.log_likelihood(model, read(tmp_path, text, model=model)).value == pytest.approx(-np.log(4 * 2 * 5))
    original = pd.read_csv(io.StringIO(text), header=0 if has_header else None)
    back = bmq.to_table(model, code_for(model, original).rows)
    np.testing.assert_array_equal(back[list(original)], original)
    with pytest.raises(bmq.InputError, match="on together with"):
        read(tmp_path, text, one_hot=[list(original)[1:3]])


@settings(max_examples=60)
@given(
    st.lists(st.floats(-1e9, 1e9, width=32) | st.integers(0, 3), min_size=3, max_size=40, unique=True),
    st.integers(2, 9),
)
def test_every_number_lies_in_its_bin(numbers, num_bins):
    data = bmq.read_data(pd.DataFrame({"x": np.array(numbers, float)}), bins={"x": num_bins})
    assert 2 <= data.x.nunique() <= len(data.x.cat.categories) <= num_bins
    for number, name in zip(numbers, data.x, strict=True):
        low, high = map(float, name[1:-1].split(", "))
        assert low < number <= high


def test_completions_keep_known_numbers():
    model = untrained(bmq.read_data(SURVEY, bins=3))
    drawn = bmq.complete(model, SURVEY.assign(age=SURVEY.age.mask(SURVEY.index == 1)), draw=True, seed=0)
    assert drawn.age[1] in model.variables[-1].values
    assert list(drawn.age.drop(1)) == list(SURVEY.age.drop(1))
