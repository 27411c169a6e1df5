"""Kinds, labels, and the matching of columns between tables."""

import string

import numpy as np
import pandas as pd
import pytest

from kernelshift.errors import InvalidInput
from kernelshift.tables import (
    Column,
    ReadOptions,
    align_labels,
    as_table,
    concat,
    feature_columns,
    merge_classes,
    read_table,
)

SHUFFLED = np.random.default_rng(0).permutation(40)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("age", SHUFFLED % 31, "number"),
        ("x", range(40), "number"),
        ("passenger", range(40), "id"),
        ("order_no", SHUFFLED, "id"),
        ("CustomerID", SHUFFLED, "id"),
        ("store_id", SHUFFLED % 4, "category"),
        ("valid", SHUFFLED % 2, "number"),
        ("zip", [f"{i % 3:05}" for i in SHUFFLED], "category"),
        ("card", SHUFFLED + 4 * 10**17, "id"),
        ("ticket", [f"T-{i}" for i in SHUFFLED], "id"),
        ("smokes", SHUFFLED > 9, "category"),
        ("sign", ["+", "-"] * 20, "category"),
        ("city", ["New York", "Rio de Janeiro"] * 20, "category"),
        ("note", [f"broke after {i} days" for i in SHUFFLED], "text"),
        ("note", [f"用了{i}天就坏了真的很差" for i in SHUFFLED], "text"),
        ("seen", pd.date_range("2024", periods=40, freq="7h"), "date"),
    ],
)
def test_a_kind_is_the_same_from_a_frame_and_from_its_csv(name, values, kind):
    frame = pd.DataFrame({name: values})

    from_csv = read_table(frame.to_csv(index=False).encode())

    assert from_csv.columns == as_table(frame).columns == (Column(name, kind),)


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["-1", "+1", "1.0", "1.000e+00", ""], [-1, 1, 1, 1, None]),
        (["007", "7", "NA"], ["007", "7", None]),
        (["1.5", "2"], [1.5, 2]),
        (["1.10", "1.1"], ["1.10", "1.1"]),
        (["yes", " Yes", "YES.", "yes", "None", "-"], ["yes"] * 4 + ["None", "-"]),
        (["Y", "Y", "y", "n", "N", "N"], list("YYYNNN")),
        (list(string.ascii_letters), list(string.ascii_letters)),
    ],
)
def test_labels_of_a_text_file(cells, labels):
    content = "x,y\n" + "".join(f"0.5,{cell}\n" for cell in cells)

    table = read_table(content.encode(), ReadOptions(label="y"))

    assert [(type(x), x) for x in table.labels] == [(type(x), x) for x in labels]
    assert list(table.classes) == sorted(set(labels) - {None})


@pytest.mark.parametrize("labels", [["1", "2", None], [True, False, None], [2**60 + 1, -1, None]])
def test_typed_labels_keep_their_type(labels):
    table = as_table({"x": [0.5] * 3, "y": labels}, "y")

    assert [(type(x), x) for x in table.labels] == [(type(x), x) for x in labels]


def test_spellings_across_tables_are_one_class():
    first = as_table({"a": [0.5, 1.5], "b": ["u", "v"], "y": ["Yes", "no"]}, "y")
    second = as_table({"B ": ["w"] * 2, "A": [2.5, 3.5], "Y": [" yes", "maybe"]}, "y")

    both = concat([first, second])

    assert both.records(9)[2:] == [
        {"a": 2.5, "b": "w", "y": "Yes"},
        {"a": 3.5, "b": "w", "y": "maybe"},
    ]
    assert merge_classes([(1, 2), ("1.0", "2")]) == (1, 2)
    assert align_labels(["1.0", None, "x", 2.0], [1, 2]).tolist() == [1, None, "x", 2]


def columns(**kinds):
    return [Column(name, kind) for name, kind in kinds.items()]


def test_features_follow_the_source_without_labels_weight_or_ignored_columns():
    source = columns(row="id", b="text", a="number", w="number", junk="date", truth="number")
    target = columns(A="number", B="category", Y="number", other="id")

    features = feature_columns([source], target, ["y", "truth"], ignore=["JUNK"], weight="w")

    assert list(features) == columns(row="id", b="text", a="number")


def test_every_mismatch_is_listed():
    source = columns(a="number", b="number", c="date")
    target = columns(a="category", c="date", d="text")

    with pytest.raises(InvalidInput) as error:
        feature_columns([source], target)

    assert (
        "the target lacks 'b'; the source lacks 'd'; "
        "'a' is number in the source but category in the target"
    ) in str(error.value)


@pytest.mark.parametrize(
    ("roles", "cause"),
    [
        ({"ignore": ["z"]}, "`ignore` names .*'z'"),
        ({"weight": "c"}, "must hold numbers"),
        ({"group": "z"}, "lacks the columns 'z'"),
        ({"ignore": ["a", "c"]}, "No column is left"),
    ],
)
def test_a_wrong_role_is_refused(roles, cause):
    with pytest.raises(InvalidInput, match=cause):
        feature_columns([columns(a="number", c="category", i="id")], None, **roles)
