"""The coupled dual against its primal, its limits and a dense matrix."""

import numpy as np
import pytest
import qpsolvers
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from kernelshift import MMDSVC, MultiSourceSVC
from kernelshift.kernels import RBF, Linear
from kernelshift.methods.multi_source.dual import coupling_matrix, solve_coupled, warm_start
from kernelshift.solver import KernelGram, MatrixGram, Problem, solve
from kernelshift.solver.coupled import CoupledGram

RELEVANCE = np.array([0.7, 0.3])


def three_domains(n=90, n_classes=2):
    rng = np.random.default_rng(0)
    domains, y = np.arange(n) % 3, np.arange(n) // 3 % n_classes
    X = rng.normal(size=(n, 3)) + 1.5 * np.eye(3)[y] + rng.normal(size=(3, 3))[domains]
    return X, y, domains


def linear_svms(X, y, domains, C, g, coupling, own_biases=True):
    """[w, b] of each domain."""
    gram = KernelGram.of(Linear(), X, np.float64)
    duals = solve_coupled(gram, y, 2, domains, C, g, coupling, own_biases=own_biases, tol=1e-10)
    own = map(duals.of_domain, range(3))
    return np.array([np.append(each.coef.T @ X, each.bias) for each in own])


@pytest.mark.parametrize("own_biases", [True, False])
@pytest.mark.parametrize(("g", "coupling"), [(RELEVANCE, 10), (RELEVANCE, 0.5), (RELEVANCE / 9, 3)])
def test_linear_weights_are_the_primals(g, coupling, own_biases):
    X, y, domains = three_domains()
    C, sign, member = np.linspace(0.2, 2, 90), 2.0 * y[:, None] - 1, np.eye(3)[domains]
    differences = np.column_stack([np.ones(2), -np.eye(2)])
    regulariser = np.diag([1, *g]) + coupling * differences.T @ np.diag(g) @ differences
    z = 1 + g.sum() * coupling / (1 + coupling)
    biases = member if own_biases else np.ones((90, 1))
    free = 9 + biases.shape[1]
    margins = sign * np.hstack([(member[:, :, None] * X[:, None]).reshape(90, 9), biases])
    expected = qpsolvers.solve_qp(
        sparse.csc_matrix(np.pad(np.kron(regulariser, np.eye(3)), (0, free + 90 - 9))),
        np.append(np.zeros(free), z * C * np.append(1, 2 * g)[domains]),
        sparse.csc_matrix(-np.hstack([margins, np.eye(90)])), -np.ones(90),
        lb=np.append(np.full(free, -1e4), np.zeros(90)),
        solver="clarabel", tol_gap_abs=1e-12, tol_gap_rel=1e-12,
    )  # fmt: skip

    found = linear_svms(X, y, domains, C, g, coupling, own_biases)

    assert_allclose(found[:, :3].ravel(), expected[:9], atol=1e-5)
    assert_allclose(found[:, 3] - expected[9:free], 0, atol=1e-4)


@pytest.mark.parametrize("own_biases", [True, False])
@pytest.mark.parametrize("coupling", [0, 100])
def test_the_warm_start_on_unscaled_columns_is_already_the_solution(own_biases, coupling):
    X, y, domains = three_domains(300)
    X, C, signs = X * [1, 10, 60], np.ones(300), 2.0 * y - 1
    groups, M = domains * own_biases, coupling_matrix(RELEVANCE, coupling)
    K = X @ X.T * M[domains][:, domains]
    parts = (np.outer(signs, signs) * K, -C, None, None, np.eye(groups.max() + 1)[groups].T * signs)
    parts = [sparse.csc_matrix(part) if np.ndim(part) == 2 else part for part in parts]
    a = qpsolvers.solve_qp(*parts, np.zeros(groups.max() + 1), 0 * C, C, solver="clarabel")

    assert_allclose(warm_start(X, signs, C, domains, groups, M, 1e-5), a * signs, atol=2e-3)


def test_one_bias_for_all_gives_the_same_pairs_on_either_route():
    X, y, domains = three_domains(n_classes=3)
    C = 1.0 * ((y == 0) | (domains > 0))  # The target has no rows in the last pair.
    given = KernelGram.of(Linear(), X, np.float64), y, 3, domains, C, RELEVANCE, 3
    batched, one_by_one = (
        solve_coupled(*given, own_biases=False, tol=1e-10, features=rows) for rows in (None, X)
    )
    assert_allclose(batched.coef.toarray(), one_by_one.coef.toarray(), atol=1e-6)
    assert_allclose(batched.biases, one_by_one.biases, atol=1e-6)


def test_by_default_a_few_labels_do_not_decide_a_linear_model_alone():
    rng = np.random.default_rng(0)
    y = np.arange(3000) % 2
    X = rng.normal(size=(3000, 40)) + 0.3 * y[:, None]
    labels = np.where(np.arange(2000) < 30, y[1000:], np.nan)
    model = MultiSourceSVC(kernel="linear").fit(
        X[:1000], y[:1000], X_target=X[1000:], y_target=labels
    )
    pooled = SVC(kernel="linear").fit(X[:1030], y[:1030])
    assert model.score(X[1030:], y[1030:]) > pooled.score(X[1030:], y[1030:]) - 0.03


def test_without_coupling_the_svms_are_independent():
    X, y, domains = three_domains()
    found = linear_svms(X, y, domains, np.ones(90), RELEVANCE, 0)
    for domain, C in enumerate([1, 2, 2]):
        own = SVC(kernel="linear", C=C, tol=1e-10).fit(X[domains == domain], y[domains == domain])
        assert_allclose(found[domain], np.append(own.coef_, own.intercept_), atol=1e-4)


@pytest.mark.parametrize("own_biases", [True, False])
def test_without_target_labels_the_target_is_a_shrunken_mean_of_the_sources(own_biases):
    X, y, domains = three_domains()
    found = linear_svms(X, y, domains, 1.0 * (domains > 0), RELEVANCE, 3, own_biases)
    assert_allclose(found[0], 3 / 4 * RELEVANCE @ found[1:], atol=1e-10)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_estimator_runs_from_the_targets_own_svm_to_the_pooled_one(n_classes):
    X, y, domains = three_domains(n_classes=n_classes)
    target, common = domains == 0, {"C": 2, "gamma": 0.2, "tol": 1e-10}

    def scores(coupling):
        model = MultiSourceSVC(coupling=coupling, C_target=2, kmm_share=0, **common)
        model.fit(X[~target], y[~target], X_target=X[target], y_target=y[target])
        return model.decision_function(X)

    for coupling, rows in [(0, target), (1e8, slice(None))]:
        expected = MMDSVC(**common).fit(X[rows], y[rows]).decision_function(X)
        assert_allclose(scores(coupling), expected, atol=1e-5)


@pytest.mark.parametrize("stored", [False, True])
def test_the_coupled_gram_solves_like_its_dense_matrix(stored):
    X, y, domains = three_domains(2400)
    M = coupling_matrix(RELEVANCE, 2.0)
    K = rbf_kernel(X, gamma=0.2) * M[domains][:, domains]
    plain = KernelGram.of(RBF(0.2), X)
    gram = CoupledGram(plain.cached() if stored else plain, domains, M)
    problem = Problem(2.0 * y - 1, np.full(2400, 0.3), groups=domains)
    coef = np.random.default_rng(0).normal(size=(2400, 2))

    assert_allclose(gram.precise().times(coef), K @ coef, atol=1e-9)
    assert solve(gram, problem).objective == pytest.approx(solve(MatrixGram(K), problem).objective)
