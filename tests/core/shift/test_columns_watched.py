"""A monitor names a faulty column and the cause, and keeps its false-alarm rate."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.shift_run_length import FAULTS, autoregressive, delay, readings
from kernelshift import DriftMonitor
from kernelshift.tables import Encoded, as_table
from kernelshift.training import train


@cache
def calibrated(columns):
    return DriftMonitor(readings(np.random.default_rng(0), 1000, columns))


@pytest.mark.parametrize("columns", [10, 100])
@pytest.mark.parametrize("fault", FAULTS)
def test_one_faulty_column_is_named_with_its_cause(fault, columns):
    for seed in range(3):
        rows, is_named = delay(
            calibrated(columns), columns, fault, np.random.default_rng(seed), 400
        )

        assert is_named
        assert rows <= (4 if fault == "moved by 1 sd" else 2) * 50


@given(st.lists(st.integers(1, 299), max_size=5, unique=True))
def test_a_run_is_followed_across_calls_and_restarts(cuts):
    stream = pd.DataFrame(readings(np.random.default_rng(1), 300, 100))
    stream.loc[120:, "n7"] = 20.0

    memory, alarms = None, []
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), 300], strict=True):
        monitor = calibrated(100).resumed(memory)
        alarms.append(monitor.observe(stream[start:end]).alarm)
        memory = monitor.memory

    alarm = next(filter(None, alarms))
    assert (alarm.row, alarm.changed_rows, alarm.columns[0].name) == (200, 80, "n7")


def slow_among_quick(rng, rows):
    return np.hstack([autoregressive(3, 0.9)(rng, rows).round(1), rng.normal(size=(rows, 30))])


def in_batches(rng, rows):
    return np.column_stack(
        [rng.integers(3, size=rows // 80).repeat(80), rng.normal(size=(rows, 9))]
    )


@pytest.mark.parametrize("seed", range(3))
def test_batches_of_one_value_and_bursts_of_gaps_are_ordinary_if_the_reference_has_them(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(in_batches(rng, 6400)).add_prefix("c")
    frame.loc[(rng.random(640) < 0.05).repeat(10), "c1"] = None
    monitor = DriftMonitor(frame[:1600])

    assert monitor.observe(frame[1600:]).alarm is None
    column = monitor.observe(frame[:100].assign(c1=None)).alarm.columns[0]
    assert (column.name, column.cause) == ("c1", "gaps")


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, rows: rng.lognormal(size=(rows, 30)),
        lambda rng, rows: rng.binomial(2, np.geomspace(0.001, 0.5, 30), (rows, 30)).astype(float),
        slow_among_quick,
    ],
    ids=["skewed", "rare values", "slow among quick"],
)
def test_the_checks_of_columns_raise_a_small_share_of_the_false_alarms(draw):
    rng = np.random.default_rng(0)
    monitor = DriftMonitor(rng.permutation(draw(rng, 2000)), 50, 5000)

    seen = monitor.observe_encoded(Encoded(draw(rng, 50_000)), may_alarm=False)

    # Ten alarms are due in all, and half of one to the columns.
    assert np.sum(seen.is_alarming & ~(seen.mmd2 > seen.threshold)) <= 2


def test_a_dead_date_counts_and_an_ignored_column_does_not():
    frame = pd.DataFrame(readings(np.random.default_rng(0), 600, 10))
    frame["seen"] = pd.date_range("2024", periods=600, freq="h")
    monitor = DriftMonitor(frame[:400], 20, 10_000, ignore=["n1"])

    assert monitor.observe(frame[400:500].assign(n1=None)).alarm is None
    (column,) = monitor.observe(frame[500:].assign(seen=None)).alarm.columns
    assert (column.name, column.cause) == ("seen", "gaps")


def test_an_office_at_night_is_quiet_and_its_dead_light_sensor_is_not(shared_data):
    table = pd.read_parquet(shared_data / "tables" / "occupancy.parquet")
    source, stream = (
        table[table.domain == days].drop(columns="domain") for days in ("feb04_10", "feb02_04")
    )
    monitor = DriftMonitor(train("svm", {}, [as_table(source, "label")]))

    assert monitor.observe(stream).alarm is None
    alarm = monitor.observe(stream[:100].assign(Light=None)).alarm
    assert [(column.name, column.cause) for column in alarm.columns] == [("Light", "gaps")]
