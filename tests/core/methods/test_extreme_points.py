import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial import ConvexHull

from kernelshift.kernels import RBF, Laplace, Linear, Polynomial
from kernelshift.methods.multi_source import extreme_points
from kernelshift.methods.multi_source.extreme_points import nearby_blocks, representation
from kernelshift.solver import KernelGram

TOLERANCE = 1e-3


def handover(kernel, X, kinds, stored=False, tol=TOLERANCE):
    gram = KernelGram.of(kernel, X, np.float64)
    gram = gram.cached() if stored else gram
    return representation(gram, nearby_blocks(gram, kinds), tol).toarray()


@given(
    st.sampled_from([RBF(0.1), RBF(3.0), Linear(), Polynomial(0.5, 2), Laplace(0.01)]),
    st.integers(1, 200),
    st.integers(1, 4),
    st.sampled_from([np.asarray, np.round, sparse.csr_array]),
    st.booleans(),
)
def test_every_row_and_so_the_mean_is_within_the_tolerance(kernel, n, columns, form, stored):
    rng = np.random.default_rng(n)
    X, kinds = form(rng.normal(size=(n, columns))), rng.integers(2, size=n)
    K = kernel.matrix(X)
    eps = TOLERANCE * K.diagonal().mean() + 1e-12

    shares = handover(kernel, X, kinds, stored)

    beta, errors = shares.sum(axis=1), shares - np.eye(n)
    assert shares.min() >= 0
    assert_allclose(np.bincount(kinds, beta), np.bincount(kinds))
    assert np.einsum("ji,jk,ki->i", errors, K, errors, optimize=True).max() <= eps
    assert (beta - 1) @ K @ (beta - 1) / n**2 <= eps
    assert_array_equal(shares.diagonal(), beta > 0)


def test_with_a_linear_kernel_the_corners_of_the_hull_stay_and_little_else():
    X = np.random.default_rng(0).normal(size=(500, 2))
    kept = np.flatnonzero(handover(Linear(), X, np.zeros(500, int), tol=1e-8).diagonal())
    assert set(ConvexHull(X).vertices) <= set(kept)
    assert len(kept) < 30


@pytest.mark.parametrize(("columns", "least", "most"), [(2, 0, 0.2), (50, 1, 1)])
def test_rows_are_saved_only_in_few_dimensions(columns, least, most):
    X = np.random.default_rng(0).normal(size=(800, columns))
    kept = handover(RBF(0.25 / columns), X, np.zeros(800, int)).diagonal().mean()
    assert least <= kept <= most


def test_blocks_are_small_pure_and_compact(monkeypatch):
    monkeypatch.setattr(extreme_points, "BLOCK_ROWS", 50)
    X, kinds = np.random.default_rng(0).random((800, 1)), np.arange(800) % 2
    blocks = nearby_blocks(KernelGram.of(RBF(1.0), X, np.float64), kinds)
    assert_array_equal(np.sort(np.concatenate(blocks)), np.arange(800))
    for rows in blocks:
        assert len(rows) <= 50
        assert np.ptp(kinds[rows]) == 0
        assert np.ptp(X[rows]) < 0.2
