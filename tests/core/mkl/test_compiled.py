import numpy as np
from numpy.testing import assert_allclose

from kernelshift.kernels import RBF, Laplace, Linear
from kernelshift.kernels.composite import shared_measures
from kernelshift.mkl.compiled import CompiledSum, _power_sums


def test_the_compiled_power_is_as_exact_as_float32():
    x = np.linspace(-80, 0, 100_001, dtype=np.float32)
    powers = _power_sums(x[:, None], np.ones(1, np.float32), np.ones((1, 1), np.float32))[0]
    assert_allclose(powers, np.exp2(x.astype(float)), rtol=1.5e-7)


def test_compiled_tiles_are_the_kernels_values():
    rng = np.random.default_rng(0)
    X, factors = rng.normal(size=(37, 3)), rng.normal(size=(37, 37)).astype(np.float32)
    X[0] *= 1e6
    kernels, weights = (RBF(0.1), Laplace(1), RBF(3), Linear()), np.array([1, 2, 3, 1e-12])
    K = np.array([kernel.matrix(X[1:], X) for kernel in kernels])
    basis = CompiledSum(*shared_measures(kernels, X, np.float32))
    a, b = basis.rows[1:], basis.rows
    assert_allclose(basis.weighted(weights).block(a, b), np.tensordot(weights, K, 1), atol=1e-4)
    for own in (factors[1:], factors[:1]):
        assert_allclose(basis.row_sums(a, b, own), (K * own).sum(axis=2), rtol=1e-4, atol=1e-4)
