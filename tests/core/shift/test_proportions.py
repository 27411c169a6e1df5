import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.metrics.pairwise import rbf_kernel

from kernelshift.shift.proportions import em_proportions, fit_mixture

CENTRES = np.array([[0.0, 0], [2, 0], [0, 2]])


def draw(shares, rows, rng):
    y = rng.choice(3, rows, p=shares)
    return CENTRES[y] + rng.normal(size=(rows, 2)), y


@given(st.integers(0, 1000))
def test_probabilities_that_average_to_the_source_shares_are_a_fixed_point(seed):
    probabilities = np.random.default_rng(seed).dirichlet(np.ones(4), 50)
    shares = probabilities.mean(axis=0)
    assert_allclose(em_proportions(probabilities, shares), shares, atol=1e-9)


def test_em_recovers_the_shares_from_exact_probabilities():
    X, _ = draw([0.7, 0.2, 0.1], 20_000, np.random.default_rng(0))
    exact = softmax(-0.5 * np.square(X[:, None] - CENTRES).sum(axis=2), axis=1)
    assert_allclose(em_proportions(exact, np.full(3, 1 / 3)), [0.7, 0.2, 0.1], atol=0.015)


def mixture_of(K, y, n_classes, weight=None):
    return fit_mixture(
        lambda rows, columns: K[rows, columns], y, len(K) - len(y), n_classes, weight
    )


def test_the_mixtures_noise_is_that_of_a_wild_bootstrap():
    rng = np.random.default_rng(0)
    (X, y), weight = draw([0.3, 0.3, 0.4], 200, rng), rng.uniform(0.5, 2, 200)
    K = rbf_kernel(np.vstack([X, rng.normal([1, -1], size=(120, 2))]), gamma=0.3)
    found = mixture_of(K, y, 3, weight)

    group, weight = np.r_[y, np.full(120, 3)], np.r_[weight, np.ones(120)]
    contrast, draws = np.zeros(320), np.zeros((320, 40_000))
    for number, share in enumerate([*found.shares, -1]):
        own = group == number
        part = weight[own] / weight[own].sum()
        contrast[own] = share * part
        signed = rng.choice([-1, 1], draws[own].shape) * contrast[own, None]
        draws[own] = (signed - part[:, None] * signed.sum(axis=0)) / np.sqrt(1 - 1 / own.sum())
    noise = np.einsum("ij,ij->j", draws, K @ draws)
    assert_allclose(found.z, (contrast @ K @ contrast - noise.mean()) / noise.std(), rtol=0.03)


def test_mixture_shares_minimise_the_mmd():
    rng = np.random.default_rng(0)
    X, y = draw([0.3, 0.3, 0.4], 90, rng)
    K = rbf_kernel(np.vstack([X, rng.normal([2, -1], size=(40, 2))]), gamma=0.3)

    def mmd2(shares):
        e = np.r_[(shares / np.bincount(y))[y], np.full(40, -1 / 40)]
        return e @ K @ e

    simplex = {"bounds": [(0, 1)] * 3, "constraints": {"type": "eq", "fun": lambda p: p.sum() - 1}}
    best = minimize(mmd2, np.full(3, 1 / 3), tol=1e-14, **simplex).x
    assert_allclose(mixture_of(K, y, 3).shares, best, atol=1e-5)


@pytest.mark.parametrize(("offset", "rejections"), [(0.0, range(2)), (1.0, range(19, 21))])
def test_mixture_tells_new_shares_from_moved_classes(offset, rejections):
    rng = np.random.default_rng(1)
    found = 0
    for _ in range(20):
        X, y = draw([1 / 3] * 3, 200, rng)
        target = draw([0.7, 0.2, 0.1], 200, rng)[0] - offset
        found += mixture_of(rbf_kernel(np.vstack([X, target]), gamma=0.2), y, 3).z > 4
    assert found in rejections


def test_a_class_without_source_rows_gets_no_share():
    K = rbf_kernel(np.random.default_rng(0).normal(size=(30, 2)))
    shares = mixture_of(K, np.repeat([0, 2], 10), 3).shares
    assert shares[1] == 0
    assert_allclose(shares.sum(), 1)


def test_prior_rows_count_as_that_many_rows_of_the_source():
    certain = np.eye(2)[np.zeros(30, int)]
    assert_allclose(em_proportions(certain, np.array([0.5, 0.5]), prior_rows=10), [35 / 40, 5 / 40])
