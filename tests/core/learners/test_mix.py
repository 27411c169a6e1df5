"""The mix, against scikit-learn and against problems whose best answer is known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.svm import SVC

from kernelshift import AutoAdaptSVC, load, save
from kernelshift.kernels import Exponential
from kernelshift.learners import logistic
from kernelshift.learners.mix import features
from kernelshift.model.cells import Cells
from kernelshift.model.scaling import Scaling
from kernelshift.tables import as_table
from kernelshift.training import train


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_exponential_kernel_follows_its_formula(dtype):
    X, Z = np.random.default_rng(0).normal(size=(2, 60, 7))
    expected = np.exp(0.125 - np.sqrt(0.125**2 + 0.3 * cdist(X, Z, "sqeuclidean")))
    assert_allclose(Exponential(0.3).matrix(X, Z, dtype), expected, atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_logistic_fit_and_its_folds_match_scikit_learn(n_classes, monkeypatch):
    monkeypatch.setattr(logistic, "PENALTIES", np.full(10, 2.0))
    monkeypatch.setattr(logistic, "SETTLED", 1e-7)
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(400, 6)), rng.uniform(0.5, 1.5, 400)
    y = (X[:, :n_classes] + rng.gumbel(size=(400, n_classes))).argmax(axis=1)
    Y, folds = logistic.targets_of(y, n_classes), np.repeat([-1, 0], [300, 100])

    coef, bias, held_out = logistic.fit_linear(X.astype(np.float32), Y, weight, folds)

    shares = weight @ Y / weight.sum()
    length = np.cov(X.T, aweights=weight, bias=True).trace()
    oracle = LogisticRegression(C=1 / (2 * length * np.mean(shares * (1 - shares))), tol=1e-8)
    for logits, used, rows in ((X @ coef + bias, 400, X), (held_out, 300, X[300:])):
        expected = oracle.fit(X[:used], y[:used], weight[:used]).predict_proba(rows)
        found = expit(logits) if n_classes == 2 else softmax(logits, axis=1)
        assert_allclose(found, expected[:, -found.shape[1] :], atol=2e-3)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(-50, 50), min_size=2, max_size=200), st.integers(1, 16))
def test_ramps_rise_with_their_column_and_rest_outside_its_range(values, most):
    X = np.sort(np.array(values, float))[:, None]
    scaling = features.ramps(X, np.zeros(1, bool), most)
    found = scaling.apply(np.vstack([[-1e9], X, [1e9]]))
    assert (np.diff(found, axis=0) >= 0).all()
    assert_array_equal(found[[0, -1]], found[[1, -2]])
    assert (found[-1].sum() > 0) == (np.ptp(X) > 0)


def test_a_scaling_after_new_units_scales_as_if_they_were_undone():
    rng = np.random.default_rng(0)
    X, gain, shift = rng.normal(size=(50, 3)), rng.uniform(0.5, 2, 3), rng.normal(size=3)
    for scaling in (Scaling(), Scaling.standardising(X), features.ramps(X, np.zeros(3, bool), 4)):
        assert_allclose(
            scaling.after(gain, shift).apply(X), scaling.apply(gain * X + shift), atol=1e-9
        )


def steps_and_waves(rows, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(rows, 8)), rng.lognormal(0, 2, rows)])
    logits = 2 * (X[:, 0] > 0.5) + X[:, 1] * X[:, 2] + np.log(X[:, 8]) / 2 - 0.6
    return X, logits > rng.logistic(size=rows)


@pytest.mark.parametrize("rows", [50, 1500])
def test_it_beats_boosted_trees_and_a_linear_model(rows):
    (X, y), (X_new, y_new) = steps_and_waves(rows, 0), steps_and_waves(5000, 1)
    models = AutoAdaptSVC(), HistGradientBoostingClassifier(), LogisticRegression()
    ours, *peers = (log_loss(y_new, each.fit(X, y).predict_proba(X_new)) for each in models)
    assert ours < min(peers)


def test_on_images_the_svm_earns_weight_and_the_mix_is_as_good_as_it():
    X, y = load_digits(return_X_y=True)
    model = AutoAdaptSVC().fit(X[::2], y[::2])
    members = model.report_["members"]
    assert max(members, key=members.get) == "svm"
    assert sum(members.values()) == pytest.approx(1)
    assert model.score(X[1::2], y[1::2]) > SVC().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) - 0.01


def test_probabilities_soften_to_the_class_shares_far_from_the_source():
    X = np.random.default_rng(0).normal(size=(500, 12))
    model = AutoAdaptSVC().fit(X, X[:, 0] > 0.5)
    away = np.outer([0, 2, 4], np.ones(12))
    away[:, 0] = 1.5
    near, middle, far = model.predict_proba(away)[:, 1]
    assert near > 0.98 > middle > far > 0.3


def test_a_label_that_one_category_of_many_levels_decides_is_learned():
    rng = np.random.default_rng(0)
    level, is_bad = rng.integers(60, size=1200), rng.random(60) < 0.4
    columns = {"shop": [f"shop {each}" for each in level], "y": is_bad[level]}
    model = train("auto", {}, [as_table(columns, "y")])
    assert "members" in model.report
    assert (model.predict(as_table(columns)) == is_bad[level]).all()


@pytest.mark.parametrize("decides", ["numbers", "rare words"])
def test_a_table_with_thousands_of_words_gets_the_mix_or_the_svm_as_is_better(decides):
    X, y = steps_and_waves(2500, 0)
    words = np.random.default_rng(0).integers(2000, size=(2500, 12))
    if decides == "rare words":
        X, words = X[::-1, :1], 2 * words + y[:, None]
    notes = [" ".join(f"w{word}" for word in row) for row in words]
    table = as_table({f"x{i}": x for i, x in enumerate(X.T)} | {"note": notes, "y": y}, "y")
    source, target, new = (table.take(rows) for rows in np.split(np.arange(2500), [2000, 2030]))

    model = train("auto", {}, [source], target)

    assert model.encoder.width > 1500
    assert ("members" in model.report["source_only"]) == (decides == "numbers")
    assert np.mean(model.predict(new) == y[2030:]) > 0.68


def test_codes_without_an_order_are_learned_as_numbers_too():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(40, size=3000), rng.normal(size=3000)])
    y = (rng.random(40) < 0.5)[X[:, 0].astype(int)]
    assert AutoAdaptSVC().fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.97


def test_sparse_rows_give_the_model_of_dense_ones():
    X = np.random.default_rng(0).poisson(0.3, (300, 20)).astype(float)
    y = X[:, 0] + X[:, 1] > 0
    found = [
        AutoAdaptSVC().fit(form(X), y).predict_proba(form(X))
        for form in (np.array, sparse.csr_array)
    ]
    assert_allclose(*found, atol=0.05)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_large_source_learns_an_interaction_of_many_cells(n_classes, tmp_path):
    rng = np.random.default_rng(0)
    month, day = rng.integers(12, size=9000), rng.integers(30, size=9000)
    logits = 3 * rng.normal(size=(12, 30, n_classes))[month, day]
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    columns = {"month": np.char.add("m", month.astype(str)), "day": day, "y": y}
    table = as_table(columns | {f"noise {i}": rng.normal(size=9000) for i in range(6)}, "y")
    new, best = table.take(np.arange(6000, 9000)), np.mean(logits.argmax(axis=1) == y)

    model = train("auto", {}, [table.take(np.arange(6000))])

    accuracy = np.mean(model.predict(new) == y[6000:])
    assert (
        accuracy > best - 0.06
    )  # A cell has 17 rows, and without them the accuracy is near chance.
    assert model.report["source_only"]["source_accuracy"] == pytest.approx(accuracy, abs=0.03)
    assert max(len(term.centres) for term in model.scorer.fading.terms) <= 600
    save(model, tmp_path / "m.ksm")
    alone = load(tmp_path / "m.ksm").predict_proba(new.take(np.arange(1)))
    assert_allclose(alone, model.predict_proba(new)[:1], atol=1e-3)


def test_noise_gets_no_interactions():
    rng = np.random.default_rng(0)
    model = AutoAdaptSVC().fit(rng.normal(size=(4500, 10)), rng.integers(2, size=4500)).model_
    assert (model.scorer.fading.cells, model.report["verdict"]) == ((), "unreliable")


@pytest.mark.parametrize(
    "damage", [{"strides": np.ones((3, 1))}, {"starts": np.zeros(1)}, {"values": np.ones((0, 1))}]
)
def test_cells_that_do_not_fit_each_other_are_refused(damage):
    parts = {"strides": np.array([[1], [2]]), "starts": np.zeros(1, int), "values": np.eye(4, 1)}
    steps = Scaling(np.zeros(2), columns=np.arange(2))
    assert Cells(steps, **parts).evaluate(np.array([[0, 0], [0, 1]])).tolist() == [[1], [0]]
    with pytest.raises(ValueError, match="do not fit"):
        Cells(steps, **parts | damage).check(2)
