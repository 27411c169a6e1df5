import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import pairwise

from kernelshift.kernels import (
    RBF,
    Laplace,
    Linear,
    Polynomial,
    SquaredDistance,
    make_kernel,
    median_distance,
)
from kernelshift.kernels.loops import Loops
from kernelshift.solver.loops import COMPILED

ORACLES = [
    (Linear(), pairwise.linear_kernel),
    (Polynomial(0.1, 3, 0.5), lambda X, Z: pairwise.polynomial_kernel(X, Z, 3, 0.1, 0.5)),
    (RBF(0.05), lambda X, Z: pairwise.rbf_kernel(X, Z, 0.05)),
    (Laplace(0.05), lambda X, Z: pairwise.laplacian_kernel(X, Z, 0.05)),
    (SquaredDistance(), lambda X, Z: cdist(X, Z, "sqeuclidean")),
]


def wordlike(rng, rows, columns=120):
    """A few columns are mostly filled, and most are nearly empty."""
    filled = rng.random((rows, columns)) < 1 / np.arange(1, columns + 1)
    return rng.normal(size=(rows, columns)) * filled


@pytest.mark.parametrize(("kernel", "oracle"), ORACLES, ids=lambda value: type(value).__name__)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-10), (np.float32, 2e-4)])
def test_tiled_operations_match_the_definition(kernel, oracle, form, dtype, error):
    rng = np.random.default_rng(0)
    X, Z, coef = wordlike(rng, 300), wordlike(rng, 1100), rng.normal(size=(1100, 2)) / 30
    Z[:, -5:] = 0  # Columns that only X uses.
    basis = kernel.basis(form(Z), dtype)
    K, square = oracle(X, Z), oracle(Z, Z)

    assert_allclose(kernel.matrix(form(X), form(Z), dtype), K, atol=error)
    assert_allclose(kernel.matrix(form(Z), dtype=dtype), square, atol=error)
    assert_allclose(kernel.product(form(X), form(Z), coef, dtype), K @ coef, atol=error)
    assert_allclose(basis.square_product(basis.rows, coef), square @ coef, atol=error)
    basis.loops = COMPILED
    assert_allclose(basis.matrix(basis.prepare(form(X)), basis.rows), K, atol=error)


@pytest.mark.parametrize("loops", [Loops(), COMPILED])
def test_float32_exp_keeps_its_digits_and_clips(loops):
    x = np.append(np.linspace(-60, 0, 20_001), [-np.inf, -1e30, 1e-3]).astype(np.float32)
    exact = np.exp(x.astype(np.float64).clip(-60, 0))
    # The rounding of an exponent is in proportion to its size.
    assert (abs(loops.exp(x.copy()) / exact - 1) < 3e-7 + 1.2e-7 * abs(np.log(exact))).all()


@pytest.mark.parametrize(("kernel", "oracle"), ORACLES, ids=lambda value: type(value).__name__)
def test_dense_and_sparse_rows_mix(kernel, oracle):
    rng = np.random.default_rng(1)
    X, Z = wordlike(rng, 7), wordlike(rng, 90)
    assert_allclose(kernel.matrix(sparse.csr_array(X), Z), oracle(X, Z), atol=1e-10)
    assert_allclose(kernel.matrix(X, sparse.csr_array(Z)), oracle(X, Z), atol=1e-10)


@given(st.integers(0, 2**32 - 1), st.floats(0, 9), st.floats(-6, 6))
def test_float32_rbf_keeps_its_digits_at_any_offset_and_scale(seed, log_offset, log_scale):
    scale = 10.0**log_scale
    X = (np.random.default_rng(seed).normal(size=(40, 5)) + 10**log_offset) * scale
    gamma = 0.1 / scale**2
    exact = np.exp(-gamma * cdist(X, X, "sqeuclidean"))
    assert_allclose(RBF(gamma).matrix(X, X, np.float32), exact, atol=1e-5)


def test_rbf_is_exact_within_clusters_that_lie_far_apart():
    X = np.random.default_rng(0).normal(size=(40, 3))
    X[20:] += 1e9
    assert_allclose(RBF(0.5).matrix(X), np.exp(-0.5 * cdist(X, X, "sqeuclidean")), atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_enormous_row_is_simply_far_away(dtype):
    Z = np.random.default_rng(0).normal(size=(10, 3))
    assert_allclose(RBF(1.0).matrix(np.array([[1e300, -1e300, 0]]), Z, dtype), 0, atol=1e-20)


@pytest.mark.parametrize(("norm", "metric"), [("l2", "euclidean"), ("l1", "cityblock")])
def test_median_distance_ignores_duplicates(norm, metric):
    rng = np.random.default_rng(0)
    X = rng.normal(1e4, size=(6, 4))[rng.choice(6, 80, p=[0.8] + [0.04] * 5)]
    distances = pdist(X, metric)
    assert median_distance(X, rng, norm) == pytest.approx(np.median(distances[distances > 0]))
    assert median_distance(np.ones((5, 2)), rng, norm) == 1


@pytest.mark.parametrize("name", ["rbf", "laplace", "poly"])
def test_one_outlying_row_hardly_moves_the_default_gamma(name):
    X = np.random.default_rng(0).normal(size=(200, 5))
    clean, spoiled = (
        make_kernel(name, [X, extra], np.random.default_rng(0)) for extra in (X[:1], 1e6 * X[:1])
    )
    assert spoiled.gamma == pytest.approx(clean.gamma, rel=0.05)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_laplace_takes_an_enormous_row_and_none_at_all(form):
    basis = Laplace(1.0).basis(form(np.eye(3)), np.float32)
    for X in (np.full((1, 3), 1e60), np.zeros((0, 3))):
        values = basis.block(basis.prepare(form(X)), basis.rows)
        assert_allclose(values, np.zeros((len(X), 3)), atol=1e-20)
