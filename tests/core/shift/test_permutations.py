import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist
from scipy.stats import norm, rankdata

from kernelshift.kernels import RBF
from kernelshift.shift import mmd_test, permutations, pooled_kernels
from kernelshift.shift.columns import Columns, equally_weighted, normal_scores
from kernelshift.shift.per_column import ColumnTests
from kernelshift.shift.permutations import Splits, p_values
from kernelshift.shift.pooled_kernels import OneKernel
from kernelshift.shift.witness import witness
from kernelshift.tables import Encoder


def unbiased_mmd2(K, in_x):
    xx, yy, xy = K[in_x][:, in_x], K[~in_x][:, ~in_x], K[in_x][:, ~in_x]
    within = [(block.sum() - block.trace()) / (block.size - len(block)) for block in (xx, yy)]
    return sum(within) - 2 * xy.mean()


def blocks_of(K, dtype):
    return lambda rows, columns: [K[rows, columns].astype(dtype)]


@pytest.mark.parametrize(("m", "n"), [(2, 2), (30, 7), (5, 300), (700, 600)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-6)])
def test_blocked_statistics_equal_a_loop_over_the_same_permutations(m, n, dtype, tolerance):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(m + n, 3))
    K = np.exp(-cdist(Z, Z, "sqeuclidean") / 6)
    splits = Splits.draw(m, n, 5, rng)

    (statistics,) = splits.mmd2(blocks_of(K, dtype), dtype)

    expected = [unbiased_mmd2(K, marks == 1) for marks in splits.marks]
    assert_allclose(statistics, expected, atol=tolerance)


def test_folded_statistics_are_the_mean_of_each_folds_own(monkeypatch):
    monkeypatch.setattr(permutations, "MAX_FOLD_ROWS", 50)
    monkeypatch.setattr(permutations, "MIN_FOLD_ROWS", 50)
    rng = np.random.default_rng(0)
    splits = Splits.draw(120, 80, 5, rng)
    Z = rng.normal(size=(200, 3))
    K = np.exp(-cdist(Z, Z, "sqeuclidean") / 6)

    (statistics,) = splits.mmd2(blocks_of(K, np.float64), np.float64)

    folds = [K[start : start + 50, start : start + 50] for start in range(0, 200, 50)]
    expected = [np.mean([unbiased_mmd2(F, marks == 1) for F in folds]) for marks in splits.marks]
    assert splits.folds == 4
    assert_allclose(statistics, expected, atol=1e-12)


@pytest.mark.parametrize(("m", "n", "folds"), [(301, 452, 1), (900, 600, 2)])
def test_bundles_give_the_statistics_of_the_same_splits_row_by_row(monkeypatch, m, n, folds):
    limits = {"MIN_BUNDLES": 100, "MIN_MARKED_BUNDLES": 10, "MAX_FOLD_ROWS": 800}
    for name, value in (limits | {"TILE_COLUMNS": 300}).items():
        monkeypatch.setattr(permutations, name, value)
    rng = np.random.default_rng(0)
    splits = Splits.draw(m, n, 5, rng, bundled=True)
    by_row = Splits(splits.order, splits.in_x, splits.marks.repeat(splits.bundle, axis=1))
    Z = rng.normal(size=(len(splits.order), 3))
    blocks = blocks_of(np.exp(-cdist(Z, Z, "sqeuclidean") / 6), np.float64)

    assert (splits.bundle, splits.folds) == (7, folds)
    assert_allclose(splits.mmd2(blocks, np.float64), by_row.mmd2(blocks, np.float64), atol=1e-12)
    # Only the standard errors differ, as they are estimated from the bundles.
    ratios = splits.z_scores(Z.T) / by_row.z_scores(Z.T)
    assert_allclose(ratios / ratios[:, :1], 1)
    assert_allclose(ratios, 1, atol=0.25)


@given(st.integers(2, 30_000), st.integers(2, 30_000), st.booleans())
def test_the_first_split_is_the_real_one_and_all_have_its_sizes(m, n, bundled):
    splits = Splits.draw(m, n, 3, np.random.default_rng(0), bundled=bundled)
    marks = splits.marks.repeat(splits.bundle, axis=1)

    assert len(np.unique(splits.order)) == len(splits.order)
    assert ((splits.order < m) == splits.in_x).all()
    assert (np.tile(marks[0], splits.folds) == (splits.in_x == (m <= n))).all()
    assert (marks.sum(axis=1) == splits.marked).all()
    assert 2 <= splits.marked <= splits.size - 2
    assert splits.marked * splits.folds > 0.95 * min(m, n)


def test_z_scores_have_mean_0_and_variance_1_over_the_permutations():
    rng = np.random.default_rng(0)
    features = np.float32([rng.exponential(size=40), np.full(40, 0.1)])

    z = Splits.draw(10, 30, 20_000, rng).z_scores(features)

    assert_allclose([z[0].mean(), z[0].var()], [0, 1], atol=0.03)
    assert not z[1].any()


def test_p_values_count_the_real_split_and_ties_within_rounding():
    statistics = np.array([5, 5 - 1e-9, 7, 1, 2, 3, 0, 1, 2, 4])

    assert p_values(np.array([5, 7, 0]), statistics).tolist() == [0.3, 0.1, 1.0]


@given(st.integers(0, 100), st.sampled_from([0, 1, 9]), st.sampled_from([25, 1200]))
def test_normal_scores_are_the_normal_quantiles_of_midranks(seed, decimals, rows):
    Z = np.random.default_rng(seed).normal(size=(rows, 3)).round(decimals)

    expected = norm.ppf((rankdata(Z, axis=0) - 0.5) / rows)

    assert_allclose(normal_scores(Z).T, expected - expected.mean(axis=0), atol=1e-6)


def test_values_that_differ_in_their_last_bits_keep_their_ranks():
    steps = np.random.default_rng(0).integers(-200, 200, size=(500, 1))
    zeros = np.where(steps % 3, steps * 5e-324, np.copysign(0.0, steps))
    Z = np.hstack([1 + steps * 2.0**-52, -1e15 + steps / 8, zeros])

    expected = norm.ppf((rankdata(Z, axis=0) - 0.5) / len(Z))

    assert_allclose(normal_scores(Z).T, expected - expected.mean(axis=0), atol=1e-6)


@pytest.mark.parametrize("kernel", [None, "rbf", "linear"])
def test_held_kernel_values_change_no_result(monkeypatch, kernel):
    X, Y = np.random.default_rng(0).normal(size=(2, 300, 20))
    Y[:150] = X[:150] + 0.1
    computed = mmd_test(X, Y, kernel=kernel)

    monkeypatch.setattr(pooled_kernels, "HELD_WIDTH", 1)
    held = mmd_test(X, Y, kernel=kernel)

    for name in ("mmd2", "p_value", "separability"):
        assert getattr(held, name) == pytest.approx(getattr(computed, name), rel=2e-3)


def test_outputs_of_two_values_get_the_statistics_that_they_get_beside_others():
    rng = np.random.default_rng(0)
    Z = np.column_stack([rng.random((80, 4)) < [0, 0.1, 0.4, 0.9], rng.normal(size=80)])
    scores, splits = normal_scores(Z), Splits.draw(30, 50, 20, rng)

    alone, beside = (
        ColumnTests(scores[:width], Columns.of(Encoder.numeric(width)), splits) for width in (4, 5)
    )

    for name in ("location", "spread", "evidence"):
        assert_allclose(getattr(alone, name), getattr(beside, name)[:4], atol=1e-4)


def test_mostly_equal_scores_become_sparse_rows_at_the_same_distances():
    scores = normal_scores(np.random.default_rng(0).poisson(0.05, size=(150, 250)))

    rows = equally_weighted(scores, Columns.of(Encoder.numeric(250)))

    varying = scores[scores.any(axis=1)].T
    assert rows.nnz < 0.1 * scores.size
    assert_allclose(pdist(rows.toarray()), pdist(varying / varying.std(axis=0)), rtol=1e-5)


def test_without_own_terms_the_witness_means_differ_by_the_unbiased_mmd():
    Z, in_x = np.random.default_rng(0).normal(size=(50, 4)), np.arange(50) < 30

    w = witness(OneKernel(Z, RBF(0.2)), in_x)

    expected = unbiased_mmd2(np.exp(-0.2 * cdist(Z, Z, "sqeuclidean")), in_x)
    assert_allclose(w[in_x].mean() - w[~in_x].mean(), expected, atol=1e-6)
    assert_allclose(witness(OneKernel(Z, RBF(0.2)), in_x, np.array([40, 3])), w[[40, 3]], atol=1e-6)
