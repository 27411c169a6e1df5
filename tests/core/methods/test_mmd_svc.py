"""Each expected value comes from the mathematics or from an independent solver."""

import numpy as np
import pytest
import qpsolvers
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs, make_classification
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from kernelshift import MMDSVC
from kernelshift.kernels import RBF
from kernelshift.learners import svm
from kernelshift.learners.svm.dual import DualSVM
from kernelshift.learners.svm.projection import Directions
from kernelshift.methods import contrasts
from kernelshift.solver import KernelGram, MatrixGram

EXACT = {"tol": 1e-10}


def shifted(seed=0, n=80, m=60, d=4):
    rng = np.random.default_rng(seed)
    y, y_target = np.arange(n) % 2, np.arange(m) % 2
    X = rng.normal(size=(n, d)) + 1.5 * y[:, None]
    target = rng.normal(size=(m, d)) + 1.5 * y_target[:, None] + rng.normal(size=d)
    return X, y, target


def primal_scores(X, y, C, regulariser, at, orthogonal_to=None):
    """Minimise w'Rw / 2 + C sum(hinge) over [w, b, slack] with a dense solver."""
    (n, d), signs = X.shape, 2.0 * y[:, None] - 1
    P = sparse.block_diag([regulariser, np.zeros((n + 1, n + 1))], format="csc")
    G = sparse.csc_matrix(-np.hstack([signs * X, signs, np.eye(n)]))
    A = (
        None
        if orthogonal_to is None
        else sparse.csc_matrix(np.append(orthogonal_to, [0] * (n + 1)))
    )
    solution = qpsolvers.solve_qp(
        sparse.csc_matrix(P), np.append(np.zeros(d + 1), np.full(n, C)), G, -np.ones(n),
        A, None if A is None else np.zeros(1), lb=np.append(np.full(d + 1, -1e6), np.zeros(n)),
        solver="clarabel", tol_gap_abs=1e-12, tol_gap_rel=1e-12,
    )  # fmt: skip
    return at @ solution[:d] + solution[d]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "laplace"])
def test_without_a_target_it_is_svc(kernel, form):
    X, y, new = shifted()
    common = {"C": 2.0, "gamma": 0.1, "coef0": 1.0, **EXACT}
    ours = MMDSVC(kernel=kernel, **common).fit(form(X), y)
    named = (lambda A, B: laplacian_kernel(A, B, 0.1)) if kernel == "laplace" else kernel
    oracle = SVC(kernel=named, **common).fit(X, y)
    assert_allclose(ours.decision_function(form(new)), oracle.decision_function(new), atol=2e-4)


@pytest.mark.parametrize("n_classes", [3, 14])
def test_a_class_scores_its_worst_pair_in_svc(n_classes):
    X, y = make_blobs(420, 3, centers=n_classes, cluster_std=3, random_state=0)
    ours = MMDSVC(gamma=0.05, **EXACT).fit(X, y)
    oracle = SVC(gamma=0.05, decision_function_shape="ovo", **EXACT).fit(X, y)
    pairs = np.full((len(X), n_classes, n_classes), np.inf)
    first, second = np.triu_indices(n_classes, 1)
    pairs[:, first, second] = oracle.decision_function(X)
    pairs[:, second, first] = -oracle.decision_function(X)
    assert_allclose(ours.decision_function(X), pairs.min(axis=2), atol=1e-5)


@pytest.mark.parametrize("adapt", [False, True])
def test_weight_two_repeats_a_row_and_zero_removes_it(adapt):
    X, y, target = shifted()
    weight = np.arange(len(y)) % 3
    given_target = {"X_target": target} if adapt else {}
    weighted = MMDSVC(scaling="source").fit(X, y, weight, **given_target)
    repeated = MMDSVC(scaling="source").fit(X.repeat(weight, 0), y.repeat(weight), **given_target)
    assert_array_equal(weighted.decision_function(target), repeated.decision_function(target))


def test_weights_and_contradicting_duplicates_match_svc():
    X, y, new = shifted()
    X, y = np.vstack([X, X[:30], X[:10]]), np.concatenate([y, y[:30], 1 - y[:10]])
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    common = {"gamma": 0.2, "class_weight": {0: 3.0}, **EXACT}
    ours, oracle = MMDSVC(**common).fit(X, y, weight), SVC(**common).fit(X, y, weight)
    assert_allclose(ours.decision_function(new), oracle.decision_function(new), atol=1e-5)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_features_far_from_the_origin_change_nothing(kernel):
    X, y, target = shifted(n=900, m=700)
    near = MMDSVC(kernel=kernel).fit(X, y, X_target=target)
    far = MMDSVC(kernel=kernel).fit(X + 1e7, y, X_target=target + 1e7)
    if kernel == "rbf":  # The bandwidth's sample follows the rows' fingerprints.
        far.set_params(gamma=near.kernel_.gamma).fit(X + 1e7, y, X_target=target + 1e7)
    assert_allclose(far.decision_function(target + 1e7), near.decision_function(target), atol=0.01)


def test_features_of_very_different_scales_match_svc():
    """One column spreads the rows over thousands of bandwidths, where float32 norms cancel."""
    X, y, _ = shifted(n=1200, d=3)
    X[:, 0] = 1e4 * (np.arange(1200) // 300)
    X[:, 1] *= 1e-4
    ours, oracle = MMDSVC(gamma=0.5).fit(X, y), SVC(gamma=0.5, tol=1e-6).fit(X, y)
    assert_allclose(ours.decision_function(X), oracle.decision_function(X), atol=0.01)


@given(st.integers(0, 2**32 - 1), st.sampled_from(["rbf", "linear", "poly", "laplace"]))
def test_the_hard_constraint_gives_both_domains_one_mean_score(seed, kernel):
    X, y, target = shifted(seed)
    model = MMDSVC(kernel=kernel).fit(X, y, X_target=target)
    gap = model.decision_function(X).mean() - model.decision_function(target).mean()
    assert gap == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize(("n", "tol", "error"), [(80, 1e-10, 1e-5), (400, 1e-4, 5e-3)])
@pytest.mark.parametrize("penalty", [None, 0.3])
def test_linear_models_solve_the_primal_problem(penalty, n, tol, error):
    """The larger size is solved by Newton's method, and the smaller by SMO."""
    X, y, target = shifted(n=n)
    shift = X.mean(axis=0) - target.mean(axis=0)
    model = MMDSVC(30.0, kernel="linear", penalty=penalty, tol=tol).fit(X, y, X_target=target)
    regulariser = np.eye(4) + 2 * (penalty or 0) * np.outer(shift, shift)
    expected = primal_scores(X, y, 30.0, regulariser, target, None if penalty else shift)
    assert model.report_["solver"] == ("primal" if n == 400 else "exact")
    assert_allclose(model.decision_function(target), expected, atol=error)


@pytest.mark.parametrize(("C", "tol", "error"), [(1.0, 1e-10, 1e-5), (100.0, 1e-5, 1e-3)])
def test_the_graph_deformation_solves_its_primal_problem(C, tol, error):
    X, y, target = shifted()
    Z = np.vstack([X, target])
    links = kneighbors_graph(Z, 10).toarray()
    links = np.maximum(links, links.T)
    M = 0.5 * (np.eye(len(Z)) - links / np.sqrt(np.outer(links.sum(0), links.sum(0))))
    model = MMDSVC(C, kernel="linear", graph=0.5, tol=tol).fit(X, y, X_target=target)
    Z -= X.mean(axis=0)  # The model centres first, and the penalty is on scores without bias.
    shift = X.mean(axis=0) - target.mean(axis=0)
    expected = primal_scores(Z[:80], y, C, np.eye(4) + Z.T @ M @ Z, Z[80:], shift)
    assert model.report_["solver"] == ("exact" if C == 1 else "primal")
    assert_allclose(model.decision_function(target), expected, atol=error)


@pytest.mark.parametrize("tau", [0, 0.02])
def test_rank_r_projection_matches_its_definition(tau):
    X, y, target = shifted()
    K = rbf_kernel(np.vstack([X, target]), gamma=0.1)
    by_class = contrasts.conditional(y, np.ones(80), np.arange(60) % 2)
    E = np.hstack([by_class, contrasts.marginal(np.ones(80), 60)])  # Dependent, so G is singular.
    c = np.append(np.random.default_rng(0).normal(size=80), np.zeros(60))

    projection = Directions.of(MatrixGram(K), E).projection(tau)

    inverse = np.linalg.pinv(E.T @ K @ E + tau * np.eye(3), rcond=1e-10)
    changed = K - K @ E @ inverse @ E.T @ K
    coef = projection.coefficients(c)
    assert_allclose(K - projection.P @ projection.P.T, changed, atol=1e-10)
    assert_allclose(K @ coef, changed @ c, atol=1e-10)
    assert_allclose(E.T @ K @ coef, tau * inverse @ E.T @ K @ c, atol=1e-10)


def test_many_classes_with_a_constraint_match_svc_on_the_projected_kernel():
    X, y = make_blobs(600, 3, centers=13, cluster_std=2, random_state=0)
    X, y, target = X[:400], y[:400], X[400:] + 1
    K = rbf_kernel(np.vstack([X, target]), gamma=0.05)
    u = K @ contrasts.marginal(np.ones(400), 200)
    K -= u @ u.T / (u[:400].mean() - u[400:].mean())
    oracle = SVC(kernel="precomputed", decision_function_shape="ovo", **EXACT).fit(K[:400, :400], y)
    model = MMDSVC(gamma=0.05, **EXACT).fit(X, y, X_target=target)
    first_class = oracle.decision_function(K[400:, :400])[:, :12].min(axis=1)
    assert_allclose(model.decision_function(target)[:, 0], first_class, atol=1e-5)


def test_equal_domains_leave_the_plain_svm():
    X, y, new = shifted(n=600)
    adapted, plain = MMDSVC(gamma=0.1).fit(X, y, X_target=X), MMDSVC(gamma=0.1).fit(X, y)
    assert adapted.report_["constraint"]["directions"] == 0
    # Each is within the solver's tolerance of the optimum.
    assert_allclose(adapted.decision_function(new), plain.decision_function(new), atol=2e-3)


def test_a_tiny_shift_is_resolved_in_float64():
    X = shifted(n=600)[0]
    Z, E = np.vstack([X, X + 1e-3]), contrasts.marginal(np.ones(600), 600)
    expected = (E.T @ rbf_kernel(Z, gamma=0.1) @ E)[0]
    assert_allclose(Directions.of(KernelGram.of(RBF(0.1), Z), E).eigenvalues, expected, rtol=1e-5)


@pytest.mark.parametrize(
    "remedy",
    [
        {"constraint": "reweighted"},
        {"constraint": "reweighted", "target_proportions": {1: 0.9}},
        {"constraint": "conditional"},
    ],
)
def test_unequal_class_shares_defeat_only_the_marginal_constraint(remedy):
    rng = np.random.default_rng(0)
    y, y_target = np.arange(400) % 2, (np.arange(400) % 10 > 0).astype(int)
    X, target = (rng.normal(size=(400, 20)) + np.outer(c, np.eye(20)[0] * 5) for c in (y, y_target))
    assert MMDSVC().fit(X, y, X_target=target).score(target, y_target) < 0.7
    assert MMDSVC(**remedy).fit(X, y, X_target=target).score(target, y_target) > 0.9


def test_per_domain_scaling_undoes_a_change_of_units():
    X, y = load_digits(return_X_y=True)
    model = MMDSVC(scaling="per_domain", strength=0).fit(X, y, X_target=7 * X + 100)
    expected = MMDSVC(scaling="source", gamma=model.kernel_.gamma).fit(X, y).decision_function(X)
    assert_allclose(model.decision_function(7 * X + 100), expected, atol=0.01)


def test_sampled_directions_bound_the_model_and_keep_the_constraint(monkeypatch):
    monkeypatch.setattr(DualSVM, "max_direction_rows", 500)
    X, y, target = shifted(n=2000, m=2000)
    model = MMDSVC().fit(X, y, X_target=target)
    assert model.report_["constraint"]["target_rows"] == 500
    assert abs(model.decision_function(X).mean() - model.decision_function(target).mean()) < 0.15


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "laplace", "poly"])
def test_large_data_gets_nearly_the_exact_model(monkeypatch, kernel, form):
    X, y = make_classification(3000, 8, n_informative=5, n_classes=3, random_state=0)
    X, y, target = form(X[:2000]), y[:2000], form(X[2000:] + 0.3)
    exact = MMDSVC(kernel=kernel).fit(X, y, X_target=target)
    monkeypatch.setattr(svm, "MAX_EXACT_ROWS", 1000)
    monkeypatch.setattr("kernelshift.learners.svm.primal.LANDMARKS", 400)

    large = MMDSVC(kernel=kernel).fit(X, y, X_target=target)

    assert large.report_["solver"] == "nystroem"
    assert np.mean(large.predict(target) == exact.predict(target)) > 0.96
    assert np.abs(large.predict_proba(target) - exact.predict_proba(target)).mean() < 0.03


def documents(n, seed, words=2000):
    """Unit-length word counts of two topics."""
    rng = np.random.default_rng(seed)
    rates = 6 / np.arange(5, words + 5) * np.random.default_rng(0).lognormal(0, 0.4, (2, words))
    y = np.arange(n) % 2
    return normalize(sparse.csr_array(rng.poisson(rates[y]).astype(float))), y


def test_coordinate_descent_on_text_ends_at_the_optimum():
    (X, y), (target, _) = documents(900, 0), documents(300, 1)
    shift = X.mean(axis=0) - target.mean(axis=0)
    A, B = (Z.toarray() - np.outer(Z @ shift, shift) / (shift @ shift) for Z in (X, target))
    oracle = SVC(kernel="precomputed", tol=1e-7).fit(A @ A.T, y)
    model = MMDSVC(kernel="linear", tol=1e-6).fit(X, y, X_target=target)
    assert_allclose(model.decision_function(target), oracle.decision_function(B @ A.T), atol=1e-4)


def test_large_text_gets_the_linear_kernel_closest_to_its_rbf(monkeypatch):
    (X, y), (new, _) = documents(900, 0), documents(300, 1)
    exact = MMDSVC().fit(X, y).decision_function(new)
    monkeypatch.setattr(svm, "MAX_EXACT_ROWS", 500)
    large = MMDSVC().fit(X, y)
    assert large.report_["kernel"] == {"name": "linear"}
    assert np.corrcoef(large.decision_function(new), exact)[0, 1] > 0.99


def test_usps_four_against_seven_carries_over_to_four_against_nine(domain):
    (X, y), (target, y_target) = domain("usps/train"), domain("usps/test")
    source, kept = np.isin(y, [4, 7]), np.isin(y_target, [4, 9])
    model = MMDSVC(scaling="source").fit(X[source], y[source] == 4, X_target=target[kept])
    assert model.score(target[kept], y_target[kept] == 4) >= 0.93


def test_columns_that_hardly_vary_in_the_source_do_not_drown_the_others():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    signal = rng.normal(size=(2, 400, 3)) + 3 * y[:, None]
    border = 0.01 * (rng.random((400, 5)) < 0.02), rng.random((400, 5))
    X, X_target = (np.hstack(parts) for parts in zip(signal, border, strict=True))
    model = MMDSVC(scaling="source", strength=0).fit(X, y, X_target=X_target)
    assert model.score(X_target, y) > 0.97
    assert_allclose(model.model_.scorer.terms[0].scaling.factor[:3], 1 / X[:, :3].std(axis=0))


def test_stray_target_cells_do_not_cost_the_other_rows_a_column():
    rng = np.random.default_rng(0)
    y = (np.arange(600) % 3 == 0).astype(int)
    X, X_target = rng.normal(size=(2, 600, 5))
    X[:, 0], X_target[:, 0] = y * rng.uniform(1, 3, (2, 600))
    X_target[:12, 0] = 9999
    model = MMDSVC(scaling="source", strength=0).fit(X, y, X_target=X_target)
    assert model.score(X_target[12:], y[12:]) > 0.98
