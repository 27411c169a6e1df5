import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from kernelshift.learners.data import UNLABELLED, TrainingData
from kernelshift.learners.folds import FOLDS, stratified_folds, stratified_sample
from kernelshift.params import Params
from kernelshift.tables import Encoded, Encoder

class_sizes = st.lists(st.integers(1, 300), min_size=2, max_size=5)


def data_of(X, y, **more):
    encoder = Encoder.numeric(X.shape[1])
    return TrainingData.of(encoder, Params(), Encoded(X), np.asarray(y), np.ones(len(X)), **more)


@pytest.mark.parametrize(
    "y_target", [np.array([2.0, np.nan, 1.0]), np.array([2, None, 1]), np.array([2, pd.NA, 1])]
)
def test_classes_are_the_union_in_the_sources_type(y_target):
    data = data_of(np.eye(3), [0, 1, 1], target=Encoded(np.eye(3)), y_target=y_target)
    assert (data.classes.tolist(), data.classes.dtype.kind) == ([0, 1, 2], "i")
    assert data.y_target[np.argsort(data.target_positions)].tolist() == [2, UNLABELLED, 1]


def test_equal_rows_and_stated_groups_share_a_fold():
    X = np.arange(40.0)[:, None]
    X[39] = X[0]
    data = data_of(X, np.arange(40) % 2, groups=np.arange(40) // 2)
    folds = np.empty(40, int)
    folds[data.positions] = stratified_folds(data.y, data.groups, np.random.default_rng(0))
    assert_array_equal(folds[::2], folds[1::2])
    assert (folds[0], len(set(folds))) == (folds[39], FOLDS)


@given(class_sizes)
def test_folds_spread_every_class_evenly(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    folds = stratified_folds(y, np.arange(len(y)), np.random.default_rng(0))
    for label in range(len(sizes)):
        assert np.ptp(np.bincount(folds[y == label], minlength=FOLDS)) <= 1


@given(class_sizes, st.integers(20, 200))
def test_a_sample_keeps_every_class_and_stands_for_all_rows(sizes, at_most):
    y = np.repeat(np.arange(len(sizes)), sizes)
    rows, stands_for = stratified_sample(y, at_most, np.random.default_rng(0))
    assert len(set(rows)) == len(rows) <= at_most
    assert_allclose(np.bincount(y[rows], stands_for), sizes)
