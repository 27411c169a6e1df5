import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernelshift.kernels import RBF, Laplace, Linear
from kernelshift.kernels.composite import OnColumns, Product, shared_measures
from kernelshift.methods.mkl.compiled import power_sums
from kernelshift.methods.mkl.sums import CompiledSum, FusedSum, compiled_sum


def test_the_compiled_power_is_as_exact_as_float32():
    x = np.linspace(-80, 0, 100_001, dtype=np.float32)
    powers = power_sums(x[:, None], np.ones(1, np.float32), np.ones((1, 1), np.float32))[0]
    assert_allclose(powers, np.exp2(x.astype(float)), rtol=1.5e-7)


FIRST_TWO = ((0, 2),)


@pytest.mark.parametrize(
    ("second", "form"),
    [
        (Laplace(1), CompiledSum),
        (OnColumns(RBF(1), FIRST_TWO), FusedSum),
        (OnColumns(Linear(), ((2, 3),)), FusedSum),
        (Product((OnColumns(RBF(1), FIRST_TWO), RBF(0.2))), FusedSum),
    ],
)
def test_compiled_tiles_are_the_kernels_values(second, form):
    rng = np.random.default_rng(0)
    X, factors = rng.normal(size=(71, 3)), rng.normal(size=(71, 71)).astype(np.float32)
    X[0, 0] *= 1e6
    kernels, weights = (RBF(0.1), second, RBF(3), Linear()), np.array([1, 2, 3, 1e-12])
    K = np.array([kernel.matrix(X[1:], X) for kernel in kernels])
    basis = compiled_sum(*shared_measures(kernels, X, np.float32))
    assert type(basis) is form
    a, b = basis.rows[1:], basis.rows
    assert_allclose(basis.weighted(weights).block(a, b), np.tensordot(weights, K, 1), atol=1e-4)
    assert not basis.product(a, b[:0], np.zeros(0)).any()
    for own in (factors[1:], factors[:1]):
        assert_allclose(basis.row_sums(a, b, own), (K * own).sum(axis=2), rtol=1e-4, atol=1e-4)
