"""The closed forms, against fitting again without each row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

from kernelshift.learners.least_squares import RIDGE, Ridge, inverse_root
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


def test_the_inverse_root_inverts():
    rng = np.random.default_rng(0)
    kernel, ridge = rbf_kernel(rng.normal(size=(750, 8))), rng.uniform(0.1, 1, 750)
    W = inverse_root(kernel.astype(np.float32), ridge)
    assert_allclose(W.T @ W, np.linalg.inv(kernel + 1 + np.diag(ridge)), atol=1e-3)
