"""A known value is known in any spelling, and distinct values stay distinct."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from kernelshift.errors import InvalidInput
from kernelshift.tables import Encoder, ReadOptions, as_table, merge_classes, read_table
from kernelshift.tables.encoded import GAP, UNSEEN
from kernelshift.tables.labels import target_labels
from kernelshift.tables.spellings import is_typo


def category(values):
    return Encoder.fit(as_table({"c": values}, options=ReadOptions(kinds={"c": "category"})))


def labelled(counts, **options):
    cells = [text for text, count in counts.items() for _ in range(count)]
    content = "x,y\n" + "".join(f"0.5,{cell}\n" for cell in cells)
    return read_table(content.encode(), ReadOptions(label="y", **options))


BOOLEANS = [[True, False], [1, 0], [1.0, 0.0], ["WAHR", "FALSCH"], ["yes", "no"], ["Y", "N"]]


@pytest.mark.parametrize(
    ("trained", "sent"),
    [
        *((trained, sent) for trained in BOOLEANS for sent in BOOLEANS),
        (["Oui", "Non", "inconnu"], [True, False, "INCONNU"]),
        (["007", "01234", "A1"], [7, 1234.0, "a1"]),
        (["08:00", "16:30"], [28_800, 59_400.0]),
        ([7, 1234], ["007", "01234"]),
        (["250.10", "428.0", "V57"], [250.1, 428, "V57"]),
        (["250.01", "401.9"], [float(np.float32(250.01)), "401,9"]),
        (
            ["4000123412341234567", "5000123412341234567"],
            [4000123412341234567.0, 5.000123412341234567e18],
        ),
        (["in_progress", "Zürich"], ["In progress", "Zurich"]),
        (["mW", "MW", "kW"], ["mW ", "MW.", "KW"]),
    ],
)
def test_a_category_is_known_in_another_spelling(trained, sent):
    encoder = category(trained * 5)
    expected = encoder.transform({"c": trained})

    assert_array_equal(expected @ expected.T, np.eye(len(trained)))
    for rows in ([[value] for value in sent], {"c": sent}):
        encoded = encoder.encode(rows)
        assert_array_equal(encoded.X, expected)
        assert encoded.unread is None


@pytest.mark.parametrize(
    ("trained", "sent"),
    [(["M", "F"], False), ([0, 1, 2], "yes"), (["007", "008"], "07"), ([2**24 + 1, 5], 2**24)],
)
def test_another_value_is_not_taken_for_a_known_one(trained, sent):
    encoded = category(trained * 5).encode([[sent], [None]])

    assert (encoded.X.any(), encoded.unread.tolist()) == (False, [[UNSEEN], [GAP]])


@pytest.mark.parametrize(("trained", "sent"), [(["07", "007"], 7), (["mW", "MW"], "mw")])
def test_a_spelling_that_fits_two_categories_is_refused(trained, sent):
    with pytest.raises(InvalidInput, match=f"Row 2, column 'c': '{sent}' may stand for 2"):
        category(trained * 5).encode([[trained[0]], [sent]])


WORDS = [
    "Y",
    "n",
    "t",
    "1",
    "0",
    "yes",
    "TRUE",
    "x",
    "AA",
    "Aa",
    "aa",
    "07",
    "7",
    "7.0",
    "red",
    "Red",
]


@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=30))
def test_every_training_value_sets_exactly_one_indicator(values):
    values = [*values, "other"]

    assert_array_equal(category(values).transform({"c": values}).sum(axis=1), 1)


def test_numbers_stand_for_a_sources_categories_only_if_they_are_those():
    source = as_table({"c": [True, False] * 20, "colour": ["red", "blue"] * 20})
    target = {"c": [1, 0] * 20, "colour": ["red", "blue"] * 20}

    encoder = Encoder.fit(source, as_table(target))

    assert_array_equal(encoder.transform(as_table(target)), encoder.transform(source))
    with pytest.raises(InvalidInput, match="'colour': '3' is a number"):
        Encoder.fit(source, as_table(target | {"colour": [3, 4] * 20}))


@pytest.mark.parametrize("sent", BOOLEANS)
def test_words_stand_for_a_sources_ones_and_zeros_and_for_no_other_numbers(sent):
    source, target = as_table({"c": [1, 0] * 20}), as_table({"c": sent * 20})

    encoder = Encoder.fit(source, target)

    assert_array_equal(encoder.transform(target), encoder.transform(source))
    assert encoder.transform([[value] for value in sent]).tolist() == [[1], [0]]
    with pytest.raises(InvalidInput, match="'no' is not a number"):
        Encoder.fit(as_table({"c": [1, 0, 2]})).transform([["no"]])


def test_codes_are_one_level_across_sources_that_store_them_differently():
    as_text, as_numbers = (as_table({"zip": codes * 9}) for codes in (["007", "012"], [7, 12]))

    encoder = Encoder.fit([as_text, as_numbers])

    assert encoder.codings[0].spellings == ("007", "012")
    assert_array_equal(encoder.transform(as_numbers), encoder.transform(as_text))


@pytest.mark.parametrize("moment", ["2024-01-31 12:30", "1985-06-01", "1970-03-01", "1951-02-03"])
@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
@pytest.mark.parametrize("written", ["%Y-%m-%d", "%d.%m.%Y"])
def test_a_date_may_come_as_a_count_since_1970(moment, unit, written):
    days = pd.to_datetime(["1900-01-13", "2050-01-13"]).strftime(written)
    encoder, moment = Encoder.fit(as_table({"d": list(days)})), pd.Timestamp(moment)
    if moment.year == 1970:  # Counts of so few days are told apart only in pandas' own unit.
        unit = "ms"
    count = int(moment.as_unit(unit).asm8.astype(np.int64))

    for rows in ([[count]], {"d": [count]}, {"d": [float(count)]}):
        assert encoder.transform(rows) == pytest.approx(moment.timestamp() / 86_400)


@pytest.mark.parametrize("number", [20240131, 202401311230, 45306])
def test_other_numbers_are_no_dates_and_the_advice_suits_json(number):
    encoder = Encoder.fit(as_table({"d": ["2020-01-01", "2030-01-01"]}))

    with pytest.raises(InvalidInput, match=f"'{number}' is not a date. Write it as 2024-01-31"):
        encoder.transform([[number]])


@pytest.mark.parametrize(
    "counts",
    [
        {"AA": 64, "Aa": 32, "aa": 4},
        {"mW": 50, "MW": 30, "kW": 20},
        {"Co": 20, "CO": 20, "Fe": 20},
        {"Mb": 20, "MB": 20, "Gb": 20, "GB": 20},
        {"on": 9, "off": 9, "yes": 9, "no": 9},
        {"adduction": 90, "abduction": 3},
        {"AAA": 9, "Aaa": 9, "BBB": 9},
        {"NA": 30, "EU": 30, "APAC": 30},
        {"NA": 5, "ZA": 30, "BW": 30},
        {"Na": 9, "K": 9, "Cl": 9},
        {"typical": 90, "atypical": 1},
        {"type II": 90, "type III": 1, "classA": 90, "classB": 2, "level10": 90, "level11": 1},
        {"hypertension": 90, "hypotension": 1},
    ],
    ids=" ".join,
)
def test_distinct_labels_stay_distinct(counts):
    table = labelled(counts)

    assert table.classes == tuple(sorted(counts))
    assert pd.Series(table.labels).value_counts().to_dict() == counts


@pytest.mark.parametrize(
    ("counts", "classes", "note"),
    [
        ({"Yes": 5, "YES": 4, "no": 9}, {"Yes": 9, "no": 9}, "'Yes', 'YES' are one class"),
        ({"Spam": 5, "SPAM": 4, "ham": 9}, {"Spam": 9, "ham": 9}, "'Spam', 'SPAM' are one"),
        ({"DE": 5, "de": 4, "FR": 5, "fr": 4}, {"DE": 9, "FR": 9}, "'DE', 'de' are one"),
        ({"UK": 50, "uk": 5, "US": 9}, {"UK": 55, "US": 9}, "'UK', 'uk' are one"),
        ({"noon": 5, "Noon": 4, "dusk": 9}, {"noon": 9, "dusk": 9}, "'noon', 'Noon' are one"),
        ({"Mr": 5, "MR": 5}, {"Mr": 5, "MR": 5}, "'MR', 'Mr' are told apart"),
        ({"kW": 99, "KW": 1, "V": 9}, {"kW": 100, "V": 9}, "'kW', 'KW' are one"),
        ({"true": 5, "1": 4, "false": 9}, {"true": 9, "false": 9}, "'true', '1' are one"),
        (
            {"YES": 5, "NO": 5, "NA": 3, "": 1},
            {"YES": 5, "NO": 5},
            "missing in 4 rows, counting 'NA'",
        ),
        ({"B": 5, "M": 5, "NA": 3}, {"B": 5, "M": 5}, "missing in 3 rows"),
        (
            {"benign": 30, "malignant": 30, "malignent": 1},
            {"benign": 30, "malignant": 30},
            "'malignent' (1 row) is left out",
        ),
    ],
)
def test_what_is_merged_or_left_out_is_said(counts, classes, note):
    table = labelled(counts)

    assert pd.Series(table.labels).value_counts().to_dict() == classes
    assert note in " ".join(table.notes)


def test_the_user_has_the_last_word_on_na():
    assert labelled({"NA": 3, "EU": 3}, missing=("y:NA",)).classes == ("EU",)
    assert labelled({"NA": 3, "yes": 3}, missing=("y:",)).classes == ("NA", "yes")
    assert labelled({"yes": 3, "no": 3}).notes == ()


def test_a_few_labels_are_read_by_the_classes_of_a_larger_table():
    few = labelled({"AA": 60, "aa": 1, "NA": 1})

    assert set(few.labels_like(["AA", "Aa", "aa", "NA"])) == {"AA", "aa", "NA"}
    assert merge_classes([("kW", "mW"), ("MW", "mW")]) == ("MW", "kW", "mW")
    assert merge_classes([(False, True), (0, 1), ("NO", "yes")]) == (False, True)


@pytest.mark.parametrize("typed", ["malignent", "malignnant", "malgnant", "malingant", "malignan"])
def test_one_slip_of_the_finger_is_a_typo(typed):
    assert is_typo(typed, "Malignant")


def test_a_targets_labels_follow_the_sources():
    given = np.array(["BENIGN", "malignent", -1, "cyst", None], object)

    labels, notes = target_labels(given, {"benign": 50, "malignant": 50})

    assert labels.tolist() == ["benign", None, None, "cyst", None]
    assert all(word in " ".join(notes) for word in ("'malignent'", "-1", "'cyst'"))
    slips = np.array(["span", "hm", "sapm", "?", "", "ham"], object)
    assert target_labels(slips, {"spam": 50, "ham": 50})[0].tolist() == [None] * 5 + ["ham"]
    assert target_labels(np.array([-1, 1]), {-1: 5, 1: 5})[0].tolist() == [-1, 1]
    with pytest.raises(InvalidInput, match="None of the target's labels"):
        target_labels(np.array([3, 4]), {"good": 5, "bad": 5})


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_names_utf_16(encoding, pack):
    content = pack("\ufeffgröße\tort\r\n1,5\tKöln\r\n".encode(encoding))

    assert read_table(content).records(9) == [{"größe": 1.5, "ort": "Köln"}]
