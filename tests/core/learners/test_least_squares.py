"""The closed forms, against fitting again without each row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

from kernelshift.learners import lapack
from kernelshift.learners.least_squares import RIDGE, Ridge, damped_factor, held_out_misses
from kernelshift.methods import contrasts
from tests.core.auto.domains import blobs

Y = np.arange(30) % 3
TARGETS = np.eye(3)[Y] - 1 / 3
K = rbf_kernel(np.vstack([blobs(30, seed=0)[0], blobs(20, seed=1, offset=2)[0]]), gamma=0.05)


def scores(kernel, train, test, targets):
    system = kernel[np.ix_(train, train)] + 1 + RIDGE * np.eye(len(train))
    return (kernel[np.ix_(test, train)] + 1) @ np.linalg.solve(system, targets)


@pytest.mark.parametrize("constrained", [False, True])
def test_scores_equal_those_of_a_refit(constrained):
    ridge = Ridge(K.astype(np.float32), Y, np.ones(30), 3)
    found, kernel = ridge.plain(), K
    if constrained:
        E = contrasts.conditional(Y, np.ones(30), np.arange(20) % 3)
        found, kernel = ridge.constrained(E), K - K @ E @ np.linalg.inv(E.T @ K @ E) @ E.T @ K
    source = np.arange(30)
    assert_allclose(found[1], scores(kernel, source, np.arange(30, 50), TARGETS), atol=2e-3)
    for row in source:
        others = np.delete(source, row)
        expected = scores(kernel, others, [row], TARGETS[others])[0]
        assert_allclose(found[0][row], expected, atol=2e-3)


def test_added_labels_equal_a_refit_in_which_the_target_has_a_kernel_of_its_own():
    rows, labels = np.array([2, 5, 11]), np.array([1, 1, 0])
    kernel = K.copy()
    kernel[30:, 30:] += K[30:, 30:] + 1
    targets = np.vstack([TARGETS, np.eye(3)[labels] - 1 / 3])
    expected = scores(kernel, np.r_[:30, 30 + rows], np.arange(30, 50), targets)
    found = Ridge(K.astype(np.float32), Y, np.ones(30), 3).with_labels(rows, labels)
    assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("size", [1, 7, 300])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_factors_agree_with_numpy(size, dtype):
    rng = np.random.default_rng(0)
    kernel, ridge = rbf_kernel(rng.normal(size=(size, 8))), rng.uniform(0.1, 1, size)
    inverse, B = np.linalg.inv(kernel + 1 + np.diag(ridge)), rng.normal(size=(size, 3))
    factor, close = damped_factor(kernel, ridge, 1, dtype), {"atol": 2e4 * np.finfo(dtype).eps}
    assert_allclose(lapack.solve(factor, B), inverse @ B, **close)
    assert_allclose(lapack.invert(factor.copy()), inverse, **close)
    W = lapack.invert_factor(factor.copy())
    assert_allclose(W @ W.T, inverse, **close)
    assert_allclose(lapack.times_triangular(B.T.astype(dtype, order="C"), W), B.T @ W, **close)
    assert_allclose(held_out_misses(factor, B), inverse @ B / inverse.diagonal()[:, None], **close)


@pytest.mark.parametrize("wrong", [np.eye(6)[::2, ::2], np.ones((2, 3)), np.eye(3, dtype=int)])
def test_lapack_is_never_handed_memory_of_another_layout(wrong):
    with pytest.raises(ValueError, match="LAPACK needs"):
        lapack.factorise(wrong)
