"""The shift test on rows that depend on their neighbours, and on rows that are only sorted."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits

from benchmarks.shift_false_alarms import STREAMS
from benchmarks.shift_run_length import autoregressive
from kernelshift import mmd_test
from kernelshift.shift.permutations import Splits


@pytest.mark.parametrize("name", STREAMS)
def test_two_stretches_of_a_steady_stream_are_no_shift(name):
    rng = np.random.default_rng(0)

    tests = [mmd_test(*STREAMS[name](rng), permutations=99, features=True) for _ in range(20)]

    assert sum(test.shifted for test in tests) <= 4
    assert sum(test.features[0].shifted for test in tests) <= 4


@pytest.mark.parametrize("rows", [600, 20_000])
def test_a_lasting_shift_of_a_stream_is_found_and_named(rows):
    X, Y = np.split(autoregressive(5, 0.9)(np.random.default_rng(0), 2 * rows), 2)

    test = mmd_test(X, Y + np.array([0, 0, 2, 0, 0]), features=True)

    assert test.shifted
    assert test.block_rows > 10
    assert [column.name for column in test.features if column.shifted] == ["x2"]


def test_a_slow_column_costs_the_others_little_power():
    rng = np.random.default_rng(0)
    X, Y = (
        np.hstack([autoregressive(1, 0.95)(rng, 1500), rng.normal(size=(1500, 5))]) for _ in "ab"
    )

    test = mmd_test(X, Y + np.array([0, 0, 0, 0.3, 0, 0]), features=True)

    assert (test.shifted, test.features[0].name, test.features[0].shifted) == (True, "x3", True)


def test_independent_and_sorted_rows_are_permuted_singly():
    images, digits = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    mixed = rng.permutation(len(digits))
    by_label = images[mixed][np.argsort(digits[mixed], kind="stable")]
    related = rng.normal(size=(1000, 4)) + 2 * rng.normal(size=(1000, 1))
    by_column = related[np.argsort(related[:, 0])]

    for X in (by_label, by_column, related, rng.normal(size=(400, 300))):
        assert mmd_test(X[::2], X[1::2], permutations=19).block_rows == 1


@given(st.integers(2, 40), st.integers(8, 900), st.integers(8, 900), st.integers(0, 39))
def test_every_split_keeps_each_block_together(block, blocks_x, blocks_y, rest):
    m, n = block * blocks_x + rest % block, block * blocks_y

    splits = Splits.of_blocks(m, n, block, block // 3, 5, np.random.default_rng(0))

    assert len(set(splits.order)) == len(splits.order) == splits.folds * splits.size
    assert splits.order.max() < m + n
    blocks = np.where(splits.in_x, splits.order // block, -1 - (splits.order - m) // block)
    by_row = np.tile(splits.marks.repeat(splits.bundle, axis=1), splits.folds)
    assert len(set(zip(by_row[0], splits.in_x, strict=True))) == 2
    for marks in by_row:
        assert set(blocks[marks == 1]).isdisjoint(blocks[marks == 0])
