import numpy as np
import pandas as pd
import pytest
import qpsolvers
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from kernelshift import KMMSVC, MMDSVC
from kernelshift.kernels import RBF
from kernelshift.methods import kmm
from kernelshift.params import KMMParams

GAMMA = 0.5


def match(X, target, **params):
    mean = kmm.TargetMean(RBF(GAMMA), target, KMMParams(**params))
    return mean.match(X, np.ones(X.shape[0]), np.random.default_rng(0))


def mmd2(X, target, weights):
    contrast = np.append(weights / len(X), np.full(len(target), -1 / len(target)))
    return contrast @ rbf_kernel(np.vstack([X, target]), gamma=GAMMA) @ contrast


def shifted(n, m, seed=0, shift=1.0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 3)), 0.7 * rng.normal(size=(m, 3)) + [shift, 0, 0]


@parametrize_with_checks([KMMSVC()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("bound", "slack"), [(10, 0), (3, 0.05), (1000, 0.85), (1, 0.5)])
def test_the_weights_solve_the_quadratic_programme(bound, slack):
    X, target = shifted(50, 40, shift=2)
    expected = qpsolvers.solve_qp(
        sparse.csc_matrix(rbf_kernel(X, gamma=GAMMA)),
        -50 * rbf_kernel(X, target, gamma=GAMMA).mean(axis=1),
        sparse.csc_matrix(np.outer([1, -1], np.ones(50))),
        50 * np.array([1 + slack, slack - 1]),
        lb=np.zeros(50), ub=np.full(50, bound), solver="clarabel", tol_gap_rel=1e-12,
    )  # fmt: skip

    found = match(X, target, max_weight=bound, weight_slack=slack, tol=1e-10)

    assert_allclose(found.weights, expected, atol=1e-3)
    assert found.mmd2 == pytest.approx(mmd2(X, target, np.ones(50)))
    assert found.effective_rows == pytest.approx(expected.sum() ** 2 / (expected @ expected), 1e-4)


@given(
    st.integers(1, 300), st.integers(1, 60), st.floats(0, 30), st.floats(1, 50), st.floats(0, 0.9)
)
def test_weights_are_feasible_and_never_raise_the_mmd(n, m, shift, bound, slack):
    X, target = shifted(n, m, n, shift)
    weights = match(X, target, max_weight=bound, weight_slack=slack).weights
    assert 0 <= weights.min() <= weights.max() <= bound + 1e-9
    assert abs(weights.mean() - 1) <= slack + 1e-9
    assert mmd2(X, target, weights) <= mmd2(X, target, np.ones(n)) + 1e-9


@pytest.mark.parametrize("n", [30, 3000])
@pytest.mark.parametrize("slack", [0, 0.9])
def test_identical_domains_get_weights_of_one(n, slack):
    X, _ = shifted(n, 1)
    assert_array_equal(match(X, X[::-1], weight_slack=slack).weights, 1)


def test_on_few_distinct_rows_the_weights_are_the_density_ratio():
    X, target = (np.repeat(np.eye(3), counts, axis=0) for counts in ([50, 30, 20], [2, 3, 5]))
    expected = np.repeat([0.2 / 0.5, 0.3 / 0.3, 0.5 / 0.2], [50, 30, 20])
    assert_allclose(match(X, target, tol=1e-10).weights, expected, atol=1e-8)


def test_a_large_source_is_matched_in_batches(monkeypatch):
    for name, value in {"MAX_JOINT_ROWS": 500, "SAMPLE_ROWS": 900, "BATCH_ROWS": 300}.items():
        monkeypatch.setattr(kmm, name, value)
    X, target = shifted(1200, 500)
    weights = match(X, target).weights
    assert weights.mean() == pytest.approx(1)
    assert mmd2(X, target, weights) < 0.03 * mmd2(X, target, np.ones(1200))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_classifier_is_svc_with_those_weights(form):
    X, target = shifted(80, 60)
    y = (X[:, 1] + X[:, 2] ** 2 > 1).astype(int)
    weights = match(X, target, tol=1e-10).weights

    ours = KMMSVC(C=2, gamma=GAMMA, tol=1e-10).fit(form(X), y, X_target=form(target))

    oracle = SVC(C=2, gamma=GAMMA, tol=1e-10).fit(X, y, weights)
    assert_allclose(ours.weights_, weights, atol=1e-5)
    assert_allclose(ours.decision_function(target), oracle.decision_function(target), atol=1e-4)
    assert ours.report_["kmm"]["rows_kept"] == np.count_nonzero(weights)


def test_a_weight_of_two_is_a_repeated_row_and_zero_a_missing_one():
    X, target = shifted(60, 40)
    y, copies = X[:, 1] > 0, np.arange(60) % 3
    model = KMMSVC(gamma=GAMMA, tol=1e-10)
    repeated = model.fit(X.repeat(copies, 0), y.repeat(copies), X_target=target).weights_
    weighted = model.fit(X, y, copies, X_target=target).weights_
    assert_allclose(weighted.repeat(copies), repeated)
    assert not weighted[copies == 0].any()


def test_it_fits_a_linear_model_where_the_target_is():
    rng = np.random.default_rng(0)
    X, target = rng.uniform(-2, 2, (600, 2)), rng.uniform([0.5, 0], [2, 2], (600, 2))
    y, truth = (rows[:, 1] > np.abs(rows[:, 0]) for rows in (X, target))
    plain = MMDSVC(kernel="linear", C=10).fit(X, y).score(target, truth)
    weighted = KMMSVC(kernel="poly", degree=2, C=10).fit(X, y, X_target=target).weights_
    refitted = MMDSVC(kernel="linear", C=10).fit(X, y, weighted).score(target, truth)
    assert refitted > plain + 0.1


def test_a_class_far_from_the_target_is_still_known():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 3
    X = rng.normal(size=(300, 2)) + 8 * np.eye(3)[y, :2]
    model = KMMSVC(C=10).fit(X, y, X_target=0.3 * rng.normal(size=(50, 2)))
    assert model.weights_[y == 0].mean() < 0.01
    assert model.score(X, y) > 0.9
    assert np.isfinite(model.predict_proba(X)).all()


@pytest.mark.parametrize("form", [np.ndarray.tolist, np.float32, sparse.coo_matrix, pd.DataFrame])
def test_each_given_row_gets_its_weight_in_any_form(form):
    rng = np.random.default_rng(0)
    X, target = rng.integers(9, size=(2, 60, 2)) / 4
    X, y = np.vstack([X, X[:5]]), np.arange(65) % 2
    expected, found = (
        KMMSVC(gamma=3, tol=1e-8).fit(each(X), y, X_target=each(target / 2)).weights_
        for each in (np.asarray, form)
    )
    assert_allclose(found, expected, atol=1e-3)
    assert_allclose(found[:5], found[60:])
