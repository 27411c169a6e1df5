import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import OneHotEncoder

from kernelshift.arrays import dense
from kernelshift.errors import InvalidInput
from kernelshift.tables import Encoded, Encoder, ReadOptions, as_table

WORDS = ["good", "bad", "very", "not", "phone", "Film", "é", "a"]


def records(rows, seed, year=2020):
    rng = np.random.default_rng(seed)
    days = pd.Timestamp(f"{year}-01-01") + pd.to_timedelta(rng.integers(0, 300, rows), "D")
    return pd.DataFrame(
        {
            "id": [f"r{seed}-{i}" for i in range(rows)],
            "size": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(50, 9, rows)),
            "colour": rng.choice(np.array(["red", "blue", None]), rows),
            "seen": days,
            "note": [" ".join(rng.choice(WORDS, 6)) for _ in range(rows)],
            "y": days.day_of_week >= 5,
        }
    )


def fit(source, target=None, **options):
    return Encoder.fit(
        as_table(source, "y"), None if target is None else as_table(target), **options
    )


def used(encoder):
    return [entry["name"] for entry in encoder.describe() if entry["used"]]


def test_text_categories_and_numbers_match_scikit_learn():
    source, target = records(200, 0), records(100, 1)
    encoder = fit(source, target)

    X = encoder.transform(target)

    assert sparse.issparse(X)
    part = {name: X[:, span].toarray() for name, span in encoder.spans.items()}
    tfidf = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True, token_pattern=r"\w+")
    assert_allclose(
        part["note"], tfidf.fit([*source.note, *target.note]).transform(target.note).toarray()
    )
    one_hot = OneHotEncoder(sparse_output=False).fit(source[["colour"]].fillna(""))
    assert_array_equal(part["colour"], one_hot.transform(target[["colour"]].fillna("")))
    size = source["size"]
    filled = (target["size"].fillna(size.median()) - size.mean()) / size.std(ddof=0)
    assert_allclose(part["size"], np.c_[filled, target["size"].isna()])


@pytest.mark.parametrize("dropped", [[], ["note"], ["note", "seen", "colour", "size"]])
@pytest.mark.parametrize("rows", [30, 8500])
def test_every_form_of_input_gives_the_same_features(dropped, rows):
    frame = records(rows, 0).assign(width=np.linspace(0, 1, rows)).drop(columns=dropped)
    encoder, table = fit(frame), as_table(frame.drop(columns="y"))
    objects = table.records(rows)
    shouted = [
        {f" {k.upper()}": v for k, v in reversed(row.items())} | {"x": []} for row in objects
    ]
    lists = [list(row.values()) for row in objects]

    expected = dense(encoder.transform(table))

    assert expected.shape == (rows, encoder.width) == (rows, len(encoder.indicators))
    for data in (frame, frame.to_dict("list"), objects, shouted, lists, np.array(lists, object)):
        assert_array_equal(dense(encoder.transform(data)), expected)
    assert_array_equal(dense(encoder.transform(lists[:1])), expected[:1])
    assert encoder.identifiers(lists) == encoder.identifiers(shouted) == table.identifiers()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("colour", ["red", None, " Red", "NA", "green", "", 1, "1"]),
        ("colour", [1, True, 1.0, "true", 0, False, None, float("nan")]),
        ("seen", ["2020-03-01", None, "2020-03-01 12:30", "2020-03-02T01:02:03.5", "n/a"]),
        ("seen", ["2020-03-01T10:00:00+02:00", "2020-03-01T10:00:00Z"]),
        ("seen", ["2020-03-01", "5 Mar 2020", "1583020800", "25/03/2020 8:30 pm", "-"]),
        ("seen", ["2020-03-01", 1583020800, 1583020800000.0, None]),
        ("size", [1, "2.5", None, "$3", "none", "1,5"]),
    ],
)
def test_repeated_cells_are_read_as_each_is_alone(name, values):
    frame = records(60, 0).drop(columns=["id", "note"])
    frame.loc[:19, "colour"] = ["1", "true"] * 10
    encoder = fit(frame)
    rows = [{"size": 50, "colour": "red", "seen": "2020-02-02", name: value} for value in values]

    together, alone = (
        encoder.encode(rows * 60),
        Encoded.stacked([encoder.encode([r]) for r in rows]),
    )

    assert_array_equal(together.X, np.tile(alone.X, (60, 1)))
    assert_array_equal(together.cells(3), np.tile(alone.cells(3), (60, 1)))
    with pytest.raises(InvalidInput, match=f"Row {60 * len(rows) + 1}, column '{name}'"):
        encoder.encode([*rows * 60, rows[0] | {name: [] if name == "colour" else "soon"}])


@given(st.lists(st.floats(-1e3, 1e3), min_size=2, max_size=20, unique=True))
def test_numbers_far_from_the_origin_keep_every_bit(offsets):
    values = np.array([*offsets, 1e4 + 0.5]) + 1e10
    frame = pd.DataFrame({"a": [repr(value) for value in values.tolist()], "y": 1})

    assert_array_equal(fit(frame).transform(frame)[:, 0], values)


def test_categories_match_in_any_spelling_and_an_unseen_one_sets_no_indicator():
    table = as_table({"c": ["Red", "1", "x"]}, options=ReadOptions(kinds={"c": "category"}))

    X = Encoder.fit(table).transform([[" RED"], [1.0], ["mauve"], [None]])

    assert_array_equal(X, [[0, 1, 0], [1, 0, 0], [0, 0, 0], [0, 0, 0]])


def test_a_repeated_text_gives_the_features_of_its_single_row():
    encoder = fit(records(200, 0)[["note", "y"]])
    notes = ["good phone", None, "good phone", "unheard", "bad", "unheard"]

    X = encoder.transform({"note": notes}).toarray()

    assert_array_equal(X, [encoder.transform([[note]]).toarray()[0] for note in notes])


@given(st.lists(st.floats(-1e9, 1e9), min_size=2, max_size=9, unique=True))
def test_a_gap_is_filled_with_the_median(values):
    table = as_table({"a": values})

    assert Encoder.fit(table).transform(pd.DataFrame({"a": [np.nan]})) == np.median(values)


def test_a_level_keeps_its_commonest_spelling():
    table = as_table({"c": ["red", "Red ", "Red", "BLUE", None]})

    (coding,) = Encoder.fit(table).codings

    assert (coding.levels, coding.spellings) == (("", "blue", "red"), ("", "BLUE", "Red"))


def test_missing_codes_are_stored_with_the_model():
    table = as_table({"a": [1.5, 2.5, 3.5] * 50}, options=ReadOptions(missing=("-999", "dead")))

    X = Encoder.fit(table).transform([[-999], ["Dead"], [None], ["7,5"]])

    assert_array_equal(X[:, 0], [2.5, 2.5, 2.5, 7.5])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([], "no rows"),
        ([[1, 2], [1]], "Row 2 has 1 values, but the model takes 2: 'a', 'b'"),
        ([1, 2], "Row 1 must be a list"),
        ([{"a": 1, "b": 2}, {"a": 1}], "Row 2 lacks the columns 'b'"),
        ([{"a": 1, "b": 2}, [1, 2]], "Row 2 is not an object"),
        ([[1, 2], [1, "tall"]], "Row 2, column 'b': 'tall' is not a number"),
        ([[1, 2]] * 9000 + [[1, "tall"]], "Row 9001, column 'b'"),
        ([[1, "inf"]], "column 'b': 'inf'"),
        ([[1, 10**400]], "column 'b'.*too large"),
        ([[[1], [2]]], "not a single value"),
    ],
)
def test_bad_rows_are_refused_with_their_place(rows, cause):
    encoder = Encoder.fit(as_table({"a": [0.5, 1.5], "b": [1.5, 0.5]}))

    with pytest.raises(InvalidInput, match=cause):
        encoder.transform(rows)


def test_a_plain_matrix_passes_through_but_may_have_no_gaps():
    encoder = Encoder.numeric(3)

    assert sparse.issparse(encoder.transform(sparse.eye_array(3)))
    assert_array_equal(encoder.transform(pd.DataFrame(np.eye(3), columns=list("abc"))), np.eye(3))
    with pytest.raises(InvalidInput, match=r"Row 1, column 'x1'.*NaN"):
        encoder.transform(np.array([[1, np.nan, 2]]))


def plant(seed, offset):
    """Two measurements whose XOR is the label, a third that shows it alone, and markers."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, 400))
    y = np.sort(a * b) > 0
    a, b = (values[np.argsort(a * b)] for values in (a, b))
    return pd.DataFrame(
        {
            "a": a + 50 * offset,
            "b": b,
            "level": rng.normal(y) + 50 * offset,
            "site": rng.choice([f"hall {offset}", f"yard {offset}"], 400),
            "line": rng.integers(2, size=400) * (1 - offset) + 7 * offset,
            "odometer": rng.permutation(np.cumsum(rng.random(400))) + 1000 * offset,
            "noise": rng.normal(size=400) + 50 * offset,
            "created_at": 1.6e9 + 1e8 * offset + 1e6 * rng.normal(y),
            "day": pd.date_range(f"{2020 + offset}", periods=400, freq="min"),
            "version": 1.5 + offset * rng.random(400),
            "y": y,
        }
    )


def test_columns_that_only_mark_the_domain_are_left_out_and_shifted_measurements_stay():
    source, target = plant(0, 0), plant(1, 1).drop(columns="y")

    encoder = fit(source, target)

    assert used(encoder) == ["a", "b", "level"]
    assert encoder.transform([{"a": 1, "b": 2, "level": 3}]).tolist() == [[1, 2, 3]]
    assert used(fit(source, target, for_model=False)) == list(target)


def test_a_later_period_keeps_only_the_cycle_that_bears_on_the_label():
    source, target = records(400, 0), records(400, 1, year=2023)
    encoder = fit(source[["seen", "y"]], target[["seen"]])

    X = encoder.transform({"seen": ["2020-01-04", "2031-01-04", "2031-01-07"]})

    assert encoder.describe()[0]["treatment"] == "used as the time of week"
    assert_allclose(X[0], X[1], atol=1e-9)  # Both are Saturdays.
    assert np.linalg.norm(X[0] - X[2]) > 1


def test_a_date_past_the_training_period_counts_as_its_end():
    encoder = fit(pd.DataFrame({"seen": ["1970-01-02", "1970-01-11"], "y": [0, 1]}))

    assert encoder.transform([["1970-01-06"], ["2050-01-01"]]).tolist() == [[5], [10]]
