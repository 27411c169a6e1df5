from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import pairwise

from kernelshift.kernels import RBF, Laplace, Linear, Polynomial
from kernelshift.kernels.composite import OnColumns, Pairwise, Product, Sum, columns_of, spans_of
from kernelshift.kernels.standard import RBFBasis

LEFT, RIGHT = ((0, 3),), ((3, 6),)
rbf, laplace = pairwise.rbf_kernel, pairwise.laplacian_kernel


def mixed(X, Z):
    return 2 * rbf(X, Z, 0.1) + 3 * rbf(X, Z, 5) + X @ Z.T


MIXED = Sum((RBF(0.1), Linear(), RBF(5)), (2, 1, 3))
CASES = {
    "columns": (
        OnColumns(RBF(0.3), ((0, 1), (4, 6))),
        lambda X, Z: rbf(X[:, [0, 4, 5]], Z[:, [0, 4, 5]], 0.3),
    ),
    "bandwidths": (MIXED, mixed),
    "groups": (
        Sum(
            (
                OnColumns(Laplace(0.2), LEFT),
                OnColumns(Laplace(2), LEFT),
                OnColumns(Laplace(1), RIGHT),
            ),
            (1, 2, 3),
        ),
        lambda X, Z: (
            laplace(X[:, :3], Z[:, :3], 0.2)
            + 2 * laplace(X[:, :3], Z[:, :3], 2)
            + 3 * laplace(X[:, 3:], Z[:, 3:], 1)
        ),
    ),
    "product": (
        Product((RBF(0.1), Polynomial(0.5, 2))),
        lambda X, Z: rbf(X, Z, 0.1) * (0.5 * X @ Z.T + 1) ** 2,
    ),
    "product of RBFs": (
        Product((OnColumns(RBF(0.1), ((0, 5),)), OnColumns(RBF(0.7), LEFT))),
        lambda X, Z: rbf(X[:, :5], Z[:, :5], 0.1) * rbf(X[:, :3], Z[:, :3], 0.7),
    ),
    "pairwise": (
        Pairwise(MIXED, LEFT, RIGHT),
        lambda X, Z: (
            mixed(X[:, :3], Z[:, :3]) * mixed(X[:, 3:], Z[:, 3:])
            + mixed(X[:, :3], Z[:, 3:]) * mixed(X[:, 3:], Z[:, :3])
        ),
    ),
}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-11), (np.float32, 1e-4)])
@pytest.mark.parametrize("case", CASES)
def test_values_are_those_of_the_formula(case, dtype, error, form):
    kernel, formula = CASES[case]
    rng = np.random.default_rng(0)
    X, Z = (rng.normal(size=(n, 6)) * (rng.random((n, 6)) < 0.6) for n in (270, 40))
    assert_allclose(kernel.matrix(form(X), form(Z), dtype), formula(X, Z), rtol=error, atol=error)
    assert_allclose(kernel.matrix(form(X), dtype=dtype), formula(X, X), rtol=error, atol=error)


def test_bandwidths_share_one_computation_of_distances():
    X = np.random.default_rng(0).normal(size=(20, 3))
    kernel = Sum(tuple(RBF(2.0**power) for power in range(5)), (1,) * 5)
    with patch.object(RBFBasis, "exponent", autospec=True, side_effect=RBFBasis.exponent) as spy:
        kernel.matrix(X, X)
    assert spy.call_count == 1


@given(st.lists(st.integers(0, 30), min_size=1, unique=True))
def test_spans_give_back_their_columns_in_order(columns):
    assert_array_equal(columns_of(spans_of(np.array(columns)), 31), columns)


@pytest.mark.parametrize("spans", [(), ((0, 10**12),), ((2, 2),), ((0, 4),) * 2])
def test_spans_that_do_not_fit_are_refused(spans):
    with pytest.raises(ValueError, match="do not fit 4 features"):
        columns_of(spans, 4)
