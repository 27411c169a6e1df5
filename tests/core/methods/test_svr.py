import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

from kernelshift import KMMSVR, MMDSVR, InvalidInput
from kernelshift.learners import svm


def rows(count, seed=0, shift=0.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 4)) + np.array([shift, 0, 0, 0])
    return X, np.sin(X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=count)


@parametrize_with_checks([MMDSVR()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("count", "kernel", "form"),
    [
        (200, "rbf", np.array),
        (2500, "rbf", np.array),
        (300, "poly", np.array),
        (200, "linear", sparse.csr_array),
        (2500, "linear", np.array),
    ],
)
def test_without_a_target_it_is_libsvms_regression(count, kernel, form):
    (X, y), (X_new, _) = rows(count), rows(100, 1)
    weight = np.random.default_rng(2).uniform(0.5, 2, count)
    y -= np.average(y, weights=weight)
    y /= np.sqrt(np.average(y**2, weights=weight))
    settings = {"C": 3, "kernel": kernel, "gamma": 0.1, "epsilon": 0.2, "coef0": 1}
    expected = SVR(**settings, tol=1e-5).fit(X, y, weight).predict(X_new)

    model = MMDSVR(**settings).fit(form(X), 1e5 * y - 7, weight)

    assert (model.predict(form(X_new)) + 7) / 1e5 == pytest.approx(expected, abs=0.01)


def test_past_the_exact_solvers_size_it_is_about_as_accurate(monkeypatch):
    (X, y), (X_new, y_new) = rows(600), rows(500, 1)
    exact = MMDSVR(C=10).fit(X, y)
    monkeypatch.setattr(svm, "MAX_EXACT_ROWS", 100)

    large = MMDSVR(C=10).fit(X, y)

    assert large.report_["solver"] == "nystroem"
    assert large.score(X_new, y_new) > exact.score(X_new, y_new) - 0.01


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_constraint_gives_both_domains_the_same_mean_value(kernel):
    (X, y), (X_target, _) = rows(1500), rows(400, 1, shift=1)

    free, constrained = (
        MMDSVR(kernel=kernel, strength=s).fit(X, y, X_target=X_target) for s in (0, 1)
    )

    assert free.predict(X_target).mean() - free.predict(X).mean() > 0.2
    assert constrained.predict(X_target).mean() == pytest.approx(
        constrained.predict(X).mean(), abs=2e-3
    )


def test_matching_means_fits_a_line_to_the_part_of_the_curve_where_the_target_is():
    rng = np.random.default_rng(0)
    X, X_target = rng.uniform(-2, 2, (600, 1)), rng.uniform(1, 2, (300, 1))
    y, y_target = X[:, 0] ** 2, X_target[:, 0] ** 2
    settings = {"kernel": "poly", "degree": 1, "coef0": 1.0}

    plain = MMDSVR(**settings).fit(X, y)
    matched = KMMSVR(**settings).fit(X, y, X_target=X_target)

    assert matched.score(X_target, y_target) > 0.5 > 0 > plain.score(X_target, y_target)


def test_a_constraint_that_removes_a_true_rise_is_not_passed_as_adapted():
    (X, y), (X_target, _) = rows(400), rows(400, 1)
    X_target[:, 1] += 1.2

    report = MMDSVR().fit(X, y, X_target=X_target).model_.report

    assert (report["verdict"], report["finding"]) == ("unreliable", "disagreement")


def test_words_are_no_values():
    with pytest.raises(InvalidInput, match="must be numbers"):
        MMDSVR().fit(rows(4)[0], ["a", "b", "a", "b"])
