from itertools import combinations

import numpy as np
import pytest
import qpsolvers
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from sklearn.svm import SVC

from kernelshift import MMDSVC, MKLClassifier
from kernelshift.methods.mkl.generalized import PenalisedProduct, PenalisedSum
from kernelshift.methods.mkl.norms import elastic_update, lp_gap
from kernelshift.methods.mkl.simplex import OnSimplex
from kernelshift.methods.mkl.svm import CombinedSVM
from tests.core.methods.mkl.problems import (
    BANK,
    blobs,
    central_differences,
    combine,
    exact,
    make_task,
    matrices,
)

X, Y = blobs()
TARGET, Y_TARGET = blobs(50, seed=1, shift=1.5)
K = matrices(X, X, X)
BETA = np.array([0.2, 0.5, 0.3])
E = np.append(np.full(60, 1 / 60), np.full(50, -1 / 50))
POOLED = matrices(*[np.vstack([X, TARGET])] * 2, X)
CONSTRAINTS = [{}, {"adapt": True}, {"adapt": True, "strength": 0.6}]


def libsvm_objective(kernel, y=Y):
    svc = SVC(kernel="precomputed", tol=1e-9).fit(kernel, y)
    c = svc.dual_coef_[0]
    return np.abs(c).sum() - c @ kernel[np.ix_(svc.support_, svc.support_)] @ c / 2


def least(function, constraint):
    """Over weights, by a general optimiser."""
    rule = {"type": "eq", "fun": lambda beta: constraint(beta) - 1}
    options = {"ftol": 1e-9, "eps": 1e-4}
    return minimize(function, BETA, bounds=[(1e-9, 1)] * 3, constraints=rule, options=options).fun


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_the_gradient_of_j_is_minus_half_the_squared_norms(constraint, n_classes):
    svm = CombinedSVM(make_task(*blobs(n_classes=n_classes), TARGET, **constraint), BETA)
    slopes = central_differences(lambda beta: svm.at(beta).objective, BETA)
    assert_allclose(-svm.squared_norms / 2, slopes, rtol=1e-5)


def test_j_of_several_classes_is_summed_over_their_pairs():
    rows, y = blobs(n_classes=3)
    kernel = combine(BETA, matrices(rows, rows, rows))
    masks = [np.isin(y, pair) for pair in combinations(range(3), 2)]
    expected = sum(libsvm_objective(kernel[np.ix_(mask, mask)], y[mask]) for mask in masks)
    assert CombinedSVM(make_task(rows, y), BETA).objective == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize(("kind", "power"), [(PenalisedProduct, 1), (PenalisedSum, 2)])
def test_gmkl_gradients(kind, power, constraint, form):
    rows, y = blobs(n_classes=3)
    objective = kind(make_task(form(rows), y, form(TARGET), **constraint), power, penalty=0.7)
    svm = objective.svm_at(BETA, None)
    slopes = central_differences(lambda b: objective.value(b, objective.svm_at(b, svm)), BETA)
    assert_allclose(objective.gradient(BETA, svm), slopes, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("wild", [1e5, 1e12, 1e30])
def test_one_wild_value_does_not_move_the_bandwidths(wild, form):
    rows, y = blobs(300)
    near, far = rows.copy(), rows.copy()
    near[0, 3], far[0, 3] = 100, wild
    bank = [{"gamma": 0.3, "each_column": True}]
    expected, found = (MKLClassifier("gmkl", kernels=bank).fit(form(A), y) for A in (near, far))
    assert_allclose(found.kernel_weights_, expected.kernel_weights_, atol=0.05)


def test_dtmkl_gradient():
    task = make_task(X, Y, TARGET, algorithm="dtmkl")
    assert_allclose(task.mmd2, POOLED @ E @ E)
    objective, svm = OnSimplex(task.mmd2, theta=0.01), CombinedSVM(task, BETA)
    slopes = central_differences(lambda beta: objective.value(beta, svm.at(beta)), BETA)
    assert_allclose(objective.gradient(BETA, svm), slopes, rtol=1e-5)


@pytest.mark.parametrize(
    ("algorithm", "params", "size"),
    [
        ("simple_mkl", {}, np.sum),
        ("lp", {"p": 1}, np.sum),
        ("lp", {"p": 3}, lambda beta: np.sum(beta**3)),
        ("elastic_net", {"l1_ratio": 0.3}, lambda beta: 0.3 * beta.sum() + 0.7 * beta @ beta),
    ],
)
def test_the_weights_reach_the_least_j_under_their_constraint(algorithm, params, size):
    model = exact(algorithm, weight_tol=1e-5, max_rounds=1000, **params).fit(X, Y)
    objectives = np.array(model.report_["objectives"])
    assert size(model.kernel_weights_) == pytest.approx(1)
    assert model.report_["converged"]
    assert (np.diff(objectives) <= 1e-9).all()
    expected = least(lambda beta: libsvm_objective(combine(beta, K)), size)
    assert libsvm_objective(combine(model.kernel_weights_, K)) == pytest.approx(expected, rel=5e-5)


@pytest.mark.parametrize(
    ("algorithm", "params"),
    [("lp", {"p": 1}), ("elastic_net", {}), ("simple_mkl", {}), ("gmkl", {})],
)
def test_kernels_that_are_much_alike_take_few_rounds(algorithm, params):
    model = MKLClassifier(algorithm, max_rounds=25, **params).fit(*blobs(300, 3))
    assert model.report_["converged"]


@pytest.mark.parametrize("bank", [BANK, [{"kernel": "linear"}, {}]])
def test_a_penalty_that_drops_every_kernel_leaves_the_larger_class(bank):
    model = MKLClassifier("gmkl", kernels=bank, penalty=1e9).fit(X[:-1], Y[:-1])
    assert model.kernel_weights_.max() < 1e-6
    assert not model.predict(TARGET).any()


def test_the_lp_gap_bounds_the_excess_and_tends_to_zero():
    best = exact("lp", weight_tol=1e-8).fit(X, Y)
    task = make_task(X, Y)
    start = CombinedSVM(task, BETA / np.linalg.norm(BETA))
    assert 0 < start.objective - best.report_["svm_objective"] <= lp_gap(start, 2)
    assert lp_gap(CombinedSVM(task, best.kernel_weights_), 2) < 1e-6


@pytest.mark.parametrize(("ratio", "p"), [(1, 1), (0, 2)])
def test_the_elastic_net_ends_in_the_two_norms(ratio, p):
    limits = {"weight_tol": 1e-9, "max_rounds": 2}
    elastic = exact("elastic_net", l1_ratio=ratio, **limits).fit(X, Y)
    assert_allclose(elastic.kernel_weights_, exact("lp", p=p, **limits).fit(X, Y).kernel_weights_)


@given(
    st.lists(st.floats(1e-12, 1e6) | st.just(0.0), min_size=1, max_size=30).filter(any),
    st.floats(0, 1),
)
def test_the_elastic_update_is_stationary_and_feasible(N, v):
    N = np.array(N)
    beta = elastic_update(N, v)
    assert v * beta.sum() + (1 - v) * beta @ beta == pytest.approx(1)
    left = beta**2 * (v + 2 * (1 - v) * beta)
    assert_allclose(left / left.max(), N / N.max(), rtol=1e-8)


@pytest.mark.parametrize("lam", [0.1, 0.8])
def test_easy_mkl_solves_its_quadratic_programme(lam):
    y = 2.0 * Y - 1
    Q = 2 * ((1 - lam) * np.outer(y, y) * K.mean(axis=0) + lam * np.eye(60))
    parts = (Q, np.zeros(60), None, None, np.eye(2)[Y].T, np.ones(2), np.zeros(60))
    parts = [sparse.csc_matrix(part) if np.ndim(part) == 2 else part for part in parts]
    c = y * qpsolvers.solve_qp(*parts, solver="clarabel", tol_gap_abs=1e-12, tol_gap_rel=1e-12)
    s = K @ c @ c
    assert_allclose(exact("easy_mkl", lam=lam).fit(X, Y).kernel_weights_, s / s.sum(), atol=1e-6)


def test_dtmkl_reaches_the_least_of_its_objective():
    model = exact("dtmkl", weight_tol=1e-6).fit(X, Y, X_target=TARGET)
    mmd2, theta = POOLED @ E @ E, model.report_["theta"]

    def objective(beta):
        return (mmd2 @ beta) ** 2 / 2 / theta + libsvm_objective(combine(beta, K))

    level = max(mmd2.mean(), 10 * E @ E) ** 2
    assert theta == pytest.approx(level / libsvm_objective(K.mean(axis=0)), rel=1e-6)
    assert objective(model.kernel_weights_) == pytest.approx(least(objective, np.sum), rel=1e-5)


@pytest.mark.parametrize("shift", [0, 3])
def test_dtmkl_leaves_a_shifted_column_and_ignores_sampling_noise(shift):
    rows, y = blobs(200)
    target = blobs(200, seed=1)[0] + [shift, 0, 0, 0]
    bank = [{"columns": [0, 1], "each_column": True}]
    ours, blind = (
        exact(name, kernels=bank).fit(rows, y, X_target=target).kernel_weights_[0]
        for name in ("dtmkl", "simple_mkl")
    )
    assert blind > 0.5
    assert ours < blind / 2 if shift else ours == pytest.approx(blind, abs=0.02)


def test_dtmkl_trains_on_labelled_target_rows():
    labels = np.where(np.arange(50) % 3, np.nan, Y_TARGET)
    model = exact("dtmkl").fit(X, Y, X_target=TARGET, y_target=labels)
    rows, y = np.vstack([X, TARGET[::3]]), np.append(Y, Y_TARGET[::3])
    train, new = (combine(model.kernel_weights_, matrices(A, rows, X)) for A in (rows, TARGET))
    expected = SVC(kernel="precomputed", tol=1e-9).fit(train, y).decision_function(new)
    assert_allclose(model.decision_function(TARGET), expected, atol=1e-4)
    assert len(model._training.fit.held_out().y) == len(Y)


@pytest.mark.parametrize("regularizer", ["l1", "l2"])
def test_gmkl_ends_stationary_with_an_svm_on_the_product(regularizer):
    model = exact("gmkl", regularizer=regularizer, penalty=2, weight_tol=1e-6).fit(X, Y)
    power, beta = int(regularizer[1]), model.kernel_weights_

    def kernel(beta, rows=X):
        return np.prod(matrices(rows, X) ** beta[:, None, None], axis=0)

    slopes = central_differences(
        lambda b: libsvm_objective(kernel(b)) + 2 * np.sum(b**power) / power,
        np.maximum(beta, 1e-3),
        1e-3,
    )
    assert_allclose(slopes[beta > 0], 0, atol=0.05)
    assert (slopes[beta == 0] > 0).all()
    expected = SVC(kernel="precomputed", tol=1e-9).fit(kernel(beta), Y)
    assert_allclose(
        model.decision_function(TARGET), expected.decision_function(kernel(beta, TARGET)), atol=1e-4
    )


@pytest.mark.parametrize(
    "algorithm",
    ["mean", "product", "pairwise", "simple_mkl", "lp", "elastic_net", "gmkl", "easy_mkl", "dtmkl"],
)
def test_the_constraint_equalises_the_mean_scores(algorithm):
    model = MKLClassifier(algorithm, adapt=True, tol=1e-9).fit(X, Y, X_target=TARGET)
    assert model.decision_function(X).mean() == pytest.approx(
        model.decision_function(TARGET).mean(), abs=1e-7
    )
    assert model.report_["constraint"]["directions"] == 1


@pytest.mark.parametrize(
    "options",
    [{}, {"strength": 0.7}, {"target_proportions": {0: 0.2, 1: 0.8}}],
)
def test_one_kernel_with_the_constraint_is_mmdsvc(options):
    model = exact("lp", kernels=BANK[:1], adapt=True, **options).fit(X, Y, X_target=TARGET)
    constraint = "reweighted" if "target_proportions" in options else "marginal"
    expected = MMDSVC(
        model.kernel_scales_[0], gamma=0.05, constraint=constraint, tol=1e-10, **options
    )
    expected.fit(X, Y, X_target=TARGET)
    assert_allclose(model.decision_function(TARGET), expected.decision_function(TARGET), atol=1e-6)


def test_equal_domains_leave_nothing_to_constrain():
    adapted, plain = (exact("lp", adapt=adapt).fit(X, Y, X_target=X) for adapt in (True, False))
    assert_allclose(adapted.decision_function(TARGET), plain.decision_function(TARGET), atol=1e-7)


@pytest.mark.parametrize("adapt", [False, True])
def test_a_matrix_too_large_to_store_gives_the_same_model(adapt, monkeypatch):
    rows, y = blobs(900, n_classes=3)
    expected = exact("lp", adapt=adapt, tol=1e-6).fit(rows, y, X_target=TARGET)
    monkeypatch.setattr("kernelshift.methods.mkl.bank.MAX_QUICK_STORED_ROWS", 100)
    found = exact("lp", adapt=adapt, tol=1e-3).fit(rows, y, X_target=TARGET)
    assert_allclose(found.decision_function(X), expected.decision_function(X), atol=0.01)


@pytest.mark.parametrize("C", [1, 1000])
@pytest.mark.parametrize("adapt", [False, True])
def test_float32_over_several_tiles_agrees_with_float64(adapt, C):
    rows, y = blobs(450, n_classes=3)
    fine = make_task(rows, y, TARGET, adapt=adapt, C=C, tol=1e-6)
    coarse = make_task(rows, y, TARGET, adapt=adapt, C=C, tol=1e-3)
    assert coarse.bank.dtype == np.float32
    assert_allclose(
        CombinedSVM(coarse, BETA).squared_norms, CombinedSVM(fine, BETA).squared_norms, rtol=5e-3
    )
