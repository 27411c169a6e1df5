"""A wide table takes shortcuts, and must come out as a narrow one does."""

import io

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from kernelshift import InvalidInput, mmd_test
from kernelshift.tables import Encoder, ReadOptions, as_table, fitting, frames, reading, stored
from kernelshift.tables.codings.number import Number
from kernelshift.tables.stored import read_stored, sample_stored, write_stored
from kernelshift.tables.wide import WIDE


def numbers(rows=30, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, WIDE))).add_prefix("x")


def mixed(rows=30, seed=0):
    frame = numbers(rows, seed)
    frame.insert(3, "numbers", ["red", "blue", None] * (rows // 3))
    frame.insert(9, "count", np.arange(rows) % 4)
    frame.loc[::5, "x7"] = np.nan
    return frame.assign(
        day=pd.date_range("2026-01-01", periods=rows), blank=np.nan, y=["a", "b"] * (rows // 2)
    )


@pytest.fixture
def as_if_narrow(monkeypatch):
    def switch():
        for module in (frames, reading, stored):
            monkeypatch.setattr(module, "WIDE", 10**9)
        monkeypatch.setattr(fitting, "_NUMBERS_AT_ONCE", 1)

    return switch


def test_a_wide_frame_is_read_and_fitted_as_it_is_column_by_column(as_if_narrow):
    def fitted():
        options = ReadOptions(missing=["1.5"])
        source = as_table(mixed().assign(x1=1.5, x2=2.5, time=1.7e9 + np.arange(30) / 2), "y")
        target = as_table(mixed(seed=1).assign(x4=np.nan, x5=99.0, time=1.8e9), "y")
        coded = as_table(mixed().assign(x1=[1.5, 2.5] * 15), options=options)
        return source.records(30), coded.records(30), Encoder.fit(source, target)

    wide = fitted()
    as_if_narrow()

    assert wide == fitted()
    left_out = {column["name"] for column in wide[2].describe() if not column["used"]}
    assert left_out == {"x1", "x2", "x4", "x5", "time", "blank"}


def test_gaps_are_filled_with_each_columns_own_median():
    frame = numbers().mask(np.random.default_rng(1).random((30, WIDE)) < 0.2)

    codings = Encoder.fit(as_table(frame)).codings

    assert codings == tuple(map(Number, frame.median(), frame.isna().any()))


@pytest.mark.parametrize("read", [as_table, lambda frame: as_table(frame.to_numpy())])
def test_an_infinite_cell_is_named(read):
    frame = numbers()
    frame.loc[4, "x200"] = -np.inf

    with pytest.raises(InvalidInput, match=r"Row 5.*x200"):
        read(frame)


@pytest.mark.parametrize("make", [mixed, lambda: numbers().assign(y=["a", "b"] * 15)])
@pytest.mark.parametrize("label", ["y", None])
@pytest.mark.parametrize("packed", [True, False])
def test_stored_rows_come_back_in_either_format(as_if_narrow, make, label, packed):
    table, file = as_table(make(), label), io.BytesIO()
    if not packed:
        as_if_narrow()

    summary = write_stored(file, [table.take(slice(20)), table.take(slice(20, None))])

    assert summary.format == 1 + packed
    assert (pq.read_metadata(file).num_columns < 10) == packed
    assert read_stored(file).records(30) == table.records(30)
    for rows in ([1, 7, 25], [22], range(30)):
        sample, positions = sample_stored(file, np.array(rows))
        assert_array_equal(positions, rows)
        assert sample.records(30) == table.take(positions).records(30)


def test_frames_of_numbers_are_tested_as_their_arrays_are():
    a, b = numbers(seed=0), numbers(seed=1)
    identified = a.assign(id=[f"row-{i}" for i in range(30)])

    result = mmd_test(identified, b[b.columns[::-1]], features=True)

    assert result == mmd_test(a.to_numpy(), b.to_numpy(), features=True)
