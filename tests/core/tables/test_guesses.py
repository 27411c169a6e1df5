"""A column's kind and use follow from its values, and never from their order."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernelshift import mmd_test
from kernelshift.errors import InvalidInput
from kernelshift.methods import METHODS
from kernelshift.strays import stray_bounds
from kernelshift.tables import Encoder, ReadOptions, as_table, read_table
from kernelshift.training import train


def csv(frame, **options):
    return read_table(frame.to_csv(index=False).encode(), ReadOptions(**options))


def customers(rows, seed):
    rng = np.random.default_rng(seed)
    income = rng.normal(50_000, 15_000, rows).round(2)
    return pd.DataFrame(
        {
            "RowNumber": np.sort(rng.choice(10 * rows, rows, replace=False)),
            "Surname": [f"Name{i}" for i in rng.integers(rows // 3, size=rows)],
            "street": [f"S{i}" for i in rng.integers(rows // 5, size=rows)],
            "income": income,
            "age": np.where(rng.random(rows) < 0.05, np.nan, rng.integers(18, 80, rows)),
            "plan": rng.choice(["basic", "plus", None], rows),
            "y": (income + rng.normal(0, 1500, rows) > 50_000).astype(int),
        }
    )


def used(encoder):
    return list(encoder.spans)


def test_a_sorted_measurement_in_other_units_stays_and_is_adapted():
    source, target = (customers(400, seed).sort_values("income") for seed in (0, 1))
    target["income"] *= 100

    model = train("auto", {}, [csv(source, label="y")], csv(target.drop(columns="y")))

    assert model.report["verdict"] == "adapted"
    assert np.mean(model.predict(target) == target.y) > 0.85


@pytest.mark.parametrize("method", METHODS)
def test_the_order_of_the_rows_changes_no_answer(method, monkeypatch):
    monkeypatch.setattr("kernelshift.training.MAX_TARGET_ROWS", 100)
    source, target, new = (customers(150, seed) for seed in range(3))
    source["passenger"] = target["passenger"] = np.arange(150)
    target = target.assign(income=target.income + 9000, y=target.y.where(target.index < 20))

    first, second = (
        train(method, {}, [csv(arrange(source), label="y")], csv(arrange(target), label="y"))
        for arrange in (lambda rows: rows, lambda rows: rows.sort_values("income"))
    )

    assert_array_equal(first.predict_proba(new), second.predict_proba(new))
    assert_array_equal(first.unfamiliar(new), second.unfamiliar(new))
    assert first.report["summary"] == second.report["summary"]


def test_row_numbers_names_and_thin_categories_are_no_features():
    frame = customers(900, 0)
    frame["shop"] = [f"P{y}{i % 60}" for i, y in enumerate(frame.y)]  # Thin, but telling.

    assert used(Encoder.fit(csv(frame, label="y"))) == ["income", "age", "plan", "shop"]


@pytest.mark.parametrize("rows", [100, 300_000])
def test_a_shuffled_running_number_is_an_identifier_and_a_measurement_is_not(rows):
    rng = np.random.default_rng(0)
    frame = {"case": rng.permutation(rows), "cents": rng.integers(10**9, size=rows)}

    assert [column.kind for column in as_table(frame).columns] == ["id", "number"]


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        (["00:12:31", "27:00:01.5", "-0:00:02"], [751, 97_201.5, -2]),
        (["0 days 00:12:31", "1 day, 0:00:01", "-1 days +23:59:59"], [751, 86_401, -1]),
        (["PT12M31S", "P1DT0H0M1S", "NA"], [751, 86_401, np.nan]),
        (["4h53m07s", "4147 ms", "1d 2 min"], [17_587, 4.147, 86_520]),
        (["8:30", "12:15 AM", "9:30 pm"], [30_600, 900, 77_400]),
    ],
)
def test_durations_are_seconds(written, seconds):
    table = csv(pd.DataFrame({"took": written, "other": 0.5}))

    assert_allclose(table.values("took"), seconds)
    assert (
        Encoder.fit(table).transform([[written[0], 0.5], [seconds[0], 0.5]])[:, 0].tolist()
        == [seconds[0]] * 2
    )


def test_tripled_durations_are_a_shift():
    seconds = np.random.default_rng(0).integers(60, 5000, (2, 200)) * [[1], [3]]
    a, b = (
        pd.DataFrame({"took": pd.to_datetime(s, unit="s").strftime("%H:%M:%S")}) for s in seconds
    )

    assert mmd_test(csv(a), csv(b)).shifted


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["59:12", "1:02:03"], "ambiguous"),
        (["1.5", "2.5", "12:30"], "'12:30' is not a number"),
        ([*map(str, np.arange(99) / 7), "E12"], "'E12' is not a number"),
        (["1", "2", "3"] * 30 + ["tow"], "'tow' is not a number"),
    ],
)
def test_a_stray_among_numbers_is_still_refused(values, cause):
    with pytest.raises(InvalidInput, match=cause):
        csv(pd.DataFrame({"v": values}))


@pytest.mark.parametrize(
    "values",
    [
        ["250.01", "428", "401.9"] * 33 + ["V57"],
        ["71053", "22752", "21730", "85123A"] * 9,
        ["0", "1", "2", "3+"] * 10,
    ],
)
def test_codes_that_are_mostly_numbers_are_categories(values, tmp_path):
    frame = pd.DataFrame({"code": values})
    frame.to_parquet(tmp_path / "codes.parquet")
    without_letters = csv(frame[:3].sample(30, replace=True, random_state=0))

    for table in (as_table(frame), csv(frame), read_table(tmp_path / "codes.parquet")):
        assert table.values("code").tolist() == values
        assert Encoder.fit(table, without_letters).encode(without_letters).unread is None


def test_a_frames_text_is_a_category_however_late_its_first_code_comes():
    assert as_table({"code": ["250.01", "428"] * 1500 + ["V57"]}).columns[0].kind == "category"


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (range(1950, 2020), "number"),
        (["24h", "48h", "never"] * 9, "category"),
        (["20s", "30s"] * 9, "category"),
    ],
)
def test_what_only_resembles_a_count_or_a_duration(values, kind):
    assert csv(pd.DataFrame({"value": values})).columns[0].kind == kind


def test_a_column_that_is_empty_in_both_domains_is_left_out():
    source, target = (customers(60, seed).assign(remarks=None) for seed in (0, 1))

    model = train("svm", {}, [csv(source, label="y")], csv(target.drop(columns="y")))

    assert any("'remarks'" in note for note in model.report["notes"])


def test_totals_above_a_footnote_are_refused_and_a_large_last_value_is_not():
    with pytest.raises(InvalidInput, match=r"Row 3 .* row of totals"):
        read_table(b"who,n,y\na,1,x\nb,2,z\nTotal,3,\nSource: ERP,,\n")
    assert len(read_table(b"claim,y\n" + b"100,a\n" * 10 + b"1000,b\n")) == 11


def test_a_common_code_is_a_stray_and_a_rare_classs_readings_are_not():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 1000, p=[0.94, 0.03, 0.03])
    flow = rng.normal(np.array([5, 200, 900])[y], np.array([1, 10, 30])[y])
    coded = np.where(rng.random(1000) < 0.15, 9_999_999, rng.normal(50, 1, 1000))

    low, high = stray_bounds(np.column_stack([flow, coded]))

    assert ((low[0] < flow) & (flow < high[0])).all()
    assert_array_equal(coded > high[1], coded == 9_999_999)


@pytest.mark.parametrize("word", ["Summe", "Total général", "Yhteensä", ""])
def test_a_row_of_totals_is_refused_in_any_language(word, monkeypatch):
    monkeypatch.setattr("kernelshift.tables.files.lines.PARSER_BLOCK_BYTES", 2000)
    frame = customers(300, 0)[["Surname", "income", "age", "y"]]
    totals = pd.DataFrame(
        [{"Surname": word, "income": frame.income.sum(), "age": frame.age.mean()}]
    )

    with pytest.raises(InvalidInput, match=r"Row 301 .* row of totals"):
        csv(pd.concat([frame, totals]), label="y")


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("svm", {}),
        ("svm", {"kernel": "linear"}),
        ("svm_mmd", {"scaling": "per_domain"}),
        ("auto", {}),
    ],
)
@pytest.mark.parametrize("with_text", [False, True])
def test_a_stray_value_does_not_set_its_columns_scale(method, params, with_text):
    source, target, new = (customers(500, seed)[["income", "age", "y"]] for seed in range(3))
    for frame in (source, target, new) if with_text else ():
        frame["note"] = [f"called us on line {i % 30}" for i in range(500)]

    def accuracy():
        model = train(method, params, [csv(source, label="y")], csv(target.drop(columns="y")))
        return np.mean(model.predict(new) == new.y)

    clean = accuracy()
    source.loc[source.index[source.y == 0][0], "income"] = target.loc[0, "income"] = 9_999_999
    assert accuracy() > clean - 0.03 > 0.85
