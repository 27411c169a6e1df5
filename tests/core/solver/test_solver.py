import tracemalloc

import numpy as np
import pytest
import qpsolvers
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from kernelshift.kernels import RBF
from kernelshift.solver import KernelGram, MatrixGram, Problem, decomposition, smo, solve, solve_svm
from kernelshift.solver import gram as gram_module


def dense_optimum(K, problem):
    """The objective and the bias of each group, from an interior-point solver."""
    y, n = problem.y, len(K)
    Q = np.outer(y, y) * K
    A = np.array([y * (problem.groups == group) for group in range(problem.groups.max() + 1)])
    qp = qpsolvers.Problem(
        sparse.csc_matrix(Q), problem.p, A=sparse.csc_matrix(A), b=A @ problem.start,
        lb=np.zeros(n), ub=problem.C,
    )  # fmt: skip
    a = qpsolvers.solve_problem(qp, "clarabel", tol_gap_abs=1e-11, tol_gap_rel=1e-11).x
    return a @ Q @ a / 2 + problem.p @ a, Q @ a


def random_problem(seed, n, n_groups):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    X[-1] = X[0]
    C = rng.uniform(0.1, 5, n) * (rng.random(n) > 0.1)
    groups = rng.permutation(n) % n_groups
    y = rng.choice([-1.0, 1.0], n)
    return X, Problem(y, C, rng.normal(-1, 1, n), groups, C * rng.random(n))


def assert_optimal(solution, K, problem):
    objective, Qa = dense_optimum(K, problem)
    a, y = solution.a, problem.y
    assert solution.objective == pytest.approx(objective, rel=1e-7, abs=1e-7)
    assert_allclose(solution.gradient, Qa + problem.p, atol=1e-3)
    assert ((a >= 0) & (a <= problem.C)).all()
    assert_allclose(np.bincount(problem.groups, y * (a - problem.start)), 0, atol=1e-9)


@given(st.integers(0, 2**32 - 1), st.integers(4, 40), st.integers(1, 4))
def test_any_grouped_problem_matches_a_dense_solver(seed, n, n_groups):
    X, problem = random_problem(seed, n, n_groups)
    K = rbf_kernel(X)
    assert_optimal(solve(MatrixGram(K), problem, tol=1e-10), K, problem)


@pytest.mark.parametrize("cache_bytes", [0, 2**30])
@pytest.mark.parametrize("rank", [0, 2, 40])
def test_working_sets_and_shrinking_reach_the_same_optimum(monkeypatch, cache_bytes, rank):
    monkeypatch.setattr(decomposition, "WORKING_SET", 32)
    monkeypatch.setattr(decomposition, "DIRECT_SIZE", 32)
    monkeypatch.setattr(gram_module, "CACHE_BYTES", cache_bytes)
    X, problem = random_problem(0, 200, 3)
    K = rbf_kernel(X, gamma=1.0)
    values, vectors = np.linalg.eigh(K)
    P = (vectors * np.sqrt(np.abs(values)))[:, len(K) - rank :] * 0.9

    solution = solve(KernelGram.of(RBF(1.0), X).minus(P), problem, tol=1e-9)

    assert_optimal(solution, K - P @ P.T, problem)


@pytest.mark.parametrize(("C", "gamma"), [(1, 0.05), (100, 0.05), (1e5, 1e-6)])
def test_float32_blocks_give_the_scores_of_svc(C, gamma):
    """With the last pair, all kernel values are 1 to four digits, and float32 must give way."""
    X, y = make_classification(1500, 10, flip_y=0.05, random_state=0)
    duals = solve_svm(KernelGram.of(RBF(gamma), X), y, np.full(len(y), float(C)), 2)
    scores = rbf_kernel(X, gamma=gamma) @ duals.coef.toarray()[:, 0] + duals.bias
    # Centring keeps SVC's own float32 cache from cancelling; the bias absorbs it.
    K = rbf_kernel(X, gamma=gamma)
    K -= K.mean()
    oracle = SVC(C=C, kernel="precomputed", tol=1e-6).fit(K, y)
    assert_allclose(scores, oracle.decision_function(K), atol=0.02)


@pytest.mark.parametrize("rank", [0, 2])
def test_shrinking_inside_the_compiled_loop_reaches_the_optimum(rank):
    X, problem = random_problem(1, 300, 2)
    K = X @ X.T + 0.01 * rbf_kernel(X)
    P = 0.5 * X[:, :rank]
    solution = solve(MatrixGram(K).minus(P), problem, tol=1e-9)
    assert solution.steps > 5 * smo.MIN_STEPS_BETWEEN_CHECKS
    assert_optimal(solution, K - P @ P.T, problem)


@given(st.integers(0, 2**32 - 1), st.integers(2, 14))
def test_batched_pairs_match_svc(seed, n_classes):
    rng = np.random.default_rng(seed)
    y = rng.permutation(150) % n_classes
    K = rbf_kernel(rng.normal(size=(150, 4)) + y[:, None] / 4)
    weight, gram = rng.uniform(0.5, 2, 150), MatrixGram(K)
    duals = solve_svm(gram, y, 5 * weight, n_classes, tol=1e-7)
    oracle = SVC(C=5, kernel="precomputed", tol=1e-7, decision_function_shape="ovo")
    expected = oracle.fit(K, y, weight).decision_function(K).reshape(150, -1)
    # SVC's positive side is a pair's first class, unless there are only two.
    expected *= 1 if n_classes == 2 else -1
    assert_allclose(duals.outputs(gram, y, np.arange(150)), expected, atol=1e-3)
    assert_allclose(duals.outputs(gram, y, np.arange(5)), expected[:5], atol=1e-3)


def test_small_pairs_leave_float32_where_it_is_too_coarse():
    X, y = make_classification(450, 10, n_informative=5, n_classes=3, random_state=0)
    C, rows = np.full(450, 1e6), np.arange(450)
    coarse, exact = (KernelGram.of(RBF(1e-7), X, dtype) for dtype in (np.float32, np.float64))
    scores = [solve_svm(gram, y, C, 3).outputs(exact, y, rows) for gram in (coarse, exact)]
    assert_allclose(*scores, atol=0.01)


def test_a_warm_start_from_the_solution_takes_no_steps():
    X, y = make_classification(300, 6, random_state=0)
    gram, signs = MatrixGram(rbf_kernel(X)), 2.0 * y - 1
    cold = solve(gram, Problem(signs, np.ones(300)), tol=1e-8)
    warm = solve(gram, Problem(signs, np.ones(300), start=cold.a), tol=1e-6)
    assert (cold.steps > 100, warm.steps) == (True, 0)


def test_a_warm_start_under_other_bounds_ends_where_a_cold_one_does():
    X, y = make_classification(300, 6, n_informative=4, n_classes=3, random_state=0)
    gram, C = MatrixGram(rbf_kernel(X)), np.where(np.arange(300) % 4, 0.5, 0)
    start = solve_svm(gram, y, np.full(300, 3.0), 3)
    cold, warm = (solve_svm(gram, y, C, 3, tol=1e-9, start=s) for s in (None, start))
    rows = np.arange(300)
    assert_allclose(warm.outputs(gram, y, rows), cold.outputs(gram, y, rows), atol=1e-6)


def test_a_warm_start_with_every_row_at_its_bound_keeps_the_bias():
    y = np.repeat([0, 1], 150)
    X = np.random.default_rng(0).normal(size=(300, 2)) + 3 * y[:, None]
    gram, C = MatrixGram(rbf_kernel(X)), np.full(300, 1e-4)
    cold = solve_svm(gram, y, C, 2)
    assert_allclose(solve_svm(gram, y, C, 2, start=cold).bias, cold.bias, atol=1e-9)


def test_a_problem_larger_than_the_cache_never_holds_its_matrix(monkeypatch):
    monkeypatch.setattr(gram_module, "CACHE_BYTES", 2**22)
    X, y = make_classification(8000, 10, flip_y=0.2, random_state=0)
    solve_svm(KernelGram.of(RBF(0.05), X[:3000]), y[:3000], np.ones(3000), 2)  # Compiles.
    tracemalloc.start()
    solve_svm(KernelGram.of(RBF(0.05), X), y, np.ones(len(y)), 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(y) ** 2 / 10


def test_the_step_limit_warns(monkeypatch):
    monkeypatch.setattr(decomposition, "MIN_STEP_LIMIT", 0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2))
    with pytest.warns(ConvergenceWarning):
        solve(MatrixGram(X @ X.T), Problem(rng.choice([-1, 1], 100), np.full(100, 1e9)))
