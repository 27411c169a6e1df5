import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.metrics import recall_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from kernelshift import MMDSVC, InvalidInput, load, parallel, save
from kernelshift.learners.svm.dual import DualSVM
from kernelshift.model.term import FarRows
from kernelshift.tables import Encoded


@parametrize_with_checks([MMDSVC()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def gaussians(n, share, seed=0, distance=2.0):
    """Two classes, and each row's true probability of the second."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < share).astype(int)
    X = rng.normal(size=(n, 3)) + np.outer(y, [distance, 0, 0])
    logit = distance * X[:, 0] - distance**2 / 2 + np.log(share / (1 - share))
    return X, y, 1 / (1 + np.exp(-logit))


@pytest.mark.parametrize(
    "labels",
    [
        [-1, 1],
        ["007", "7"],
        [False, True],
        [0.5, 1.5],
        [1, "one"],
        [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
    ],
)
def test_labels_come_back_as_given(labels):
    X, y, _ = gaussians(60, 0.5, distance=12)
    given = [labels[number] for number in y]
    predicted = MMDSVC().fit(X, given).predict(X).tolist()
    assert predicted == given
    assert list(map(type, predicted)) == list(map(type, given))


@pytest.mark.parametrize("share", [0.5, 0.15])
def test_probabilities_are_close_to_the_true_ones(share):
    X, y, _ = gaussians(3000, share)
    new, _, truth = gaussians(3000, share, seed=1)
    estimated = MMDSVC(kernel="linear").fit(X, y).predict_proba(new)[:, 1]
    assert np.abs(estimated - truth).mean() < 0.02


@pytest.mark.parametrize("shares", [[0.8, 0.2], [0.5, 0.2, 0.15, 0.1, 0.05]])
def test_probabilities_agree_with_labels_and_with_the_accuracy(shares):
    n_classes = len(shares)
    X, y = make_classification(
        4000, 10, n_informative=6, n_classes=n_classes, weights=shares, flip_y=0.1, random_state=0
    )
    model = MMDSVC(10).fit(X[:1000], y[:1000])
    probabilities = model.predict_proba(X[1000:])
    assert_array_equal(probabilities.argmax(axis=1), model.predict(X[1000:]))
    assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities.max(axis=1).mean() == pytest.approx(
        model.score(X[1000:], y[1000:]), abs=0.05
    )


def test_class_weights_survive_calibration():
    X, y, _ = gaussians(4000, 0.02)
    new, y_new, _ = gaussians(20000, 0.02, seed=1)
    estimator = MMDSVC(class_weight="balanced").fit(X, y)
    answer = estimator.model_.infer(Encoded(new))

    assert_array_equal(answer.labels, estimator.predict(new))
    assert recall_score(y_new, answer.labels) > 0.7
    assert answer.probabilities[:, 1].mean() == pytest.approx(0.02, abs=0.006)
    assert_array_equal(answer.labels, answer.probabilities[:, 1] > estimator.model_.rule.threshold)


@pytest.mark.parametrize("positive", [0, 1])
def test_a_threshold_moves_labels_and_not_probabilities(positive):
    X, y, _ = gaussians(1000, 0.3)
    model = MMDSVC(positive=positive, threshold=0.2).fit(X, y)
    probabilities = model.predict_proba(X)[:, positive]
    unmoved = MMDSVC().fit(X, y).predict_proba(X)[:, positive]
    assert_array_equal(model.predict(X) == positive, probabilities >= 0.2)
    assert_array_equal(model.predict(X), model.decision_function(X) > 0)
    assert_allclose(probabilities[abs(unmoved - 0.5) > 0.01], unmoved[abs(unmoved - 0.5) > 0.01])


@pytest.mark.parametrize("positive", [0, 1])
def test_target_recall_holds_on_new_rows(positive):
    X, y, _ = gaussians(3000, 0.2)
    new, y_new, _ = gaussians(10000, 0.2, seed=1)
    labels = MMDSVC(positive=positive, target_recall=0.9).fit(X, y).predict(new)
    assert recall_score(y_new, labels, pos_label=positive) == pytest.approx(0.9, abs=0.03)


def test_cross_validation_waits_until_probabilities_are_wanted(monkeypatch):
    calls, original = [], DualSVM.held_out
    monkeypatch.setattr(DualSVM, "held_out", lambda *given: calls.append(1) or original(*given))
    X, y, _ = gaussians(200, 0.5)
    model = MMDSVC().fit(X, y)
    model.predict(X)
    assert not calls
    assert_array_equal(model.predict_proba(X), model.predict_proba(X))
    assert len(calls) == 1


def test_a_class_of_one_row_is_normal_input():
    X, y, _ = gaussians(100, 0.5, distance=8)
    X[0], y[0] = -20, 2
    model = MMDSVC(100).fit(X, y, X_target=X[1:] + 0.1)
    assert model.predict(X[:1]) == [2]
    assert model.predict_proba(X).shape == (100, 3)
    assert np.median(model.predict_proba(X).max(axis=1)) > 0.9


def test_one_seed_gives_one_model_whatever_the_threads_or_the_rows_order(tmp_path, monkeypatch):
    X, y = make_classification(3000, 10, n_informative=5, n_classes=3, random_state=0)
    target, order = X[:700] + 0.2, np.random.default_rng(0).permutation(3000)
    save(MMDSVC(random_state=3).fit(X, y, X_target=target), tmp_path / "a")
    monkeypatch.setattr(parallel, "thread_count", lambda: 1)
    save(MMDSVC(random_state=3).fit(X, y, X_target=target), tmp_path / "b")
    shuffled = MMDSVC(random_state=3).fit(X[order], y[order], X_target=target)
    assert_array_equal(shuffled.predict_proba(X), load(tmp_path / "a").predict_proba(X))
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_frames_are_matched_by_column_name():
    X, y, _ = gaussians(200, 0.5)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = MMDSVC().fit(frame, pd.Series(y), X_target=(frame + 1)[["c", "a", "b"]])
    expected = MMDSVC().fit(X, y, X_target=X + 1).decision_function(X)
    assert_allclose(model.decision_function(frame[["b", "c", "a"]]), expected)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_dead_sensor_is_unfamiliar_and_ordinary_rows_rarely_are(kernel, form):
    X, y, _ = gaussians(8000, 0.5)
    X += 6
    model = MMDSVC(kernel=kernel).fit(form(X[:1500]), y[:1500], X_target=form(X[1500:3000])).model_
    assert model.unfamiliar(form(np.zeros((1, 3)))).all()
    assert 0.003 < model.unfamiliar(form(X[3000:])).mean() < 0.025


def test_rows_close_to_the_data_are_unfamiliar_if_empty_or_out_of_range():
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 2, (600, 40)) + 1  # Standardised, the small values all but coincide.
    model = MMDSVC(scaling="source").fit(X, X[:, 0] > 2).model_
    half_dead = np.where(np.arange(40) < 20, 0, np.median(X, axis=0))
    assert model.unfamiliar(np.array([half_dead, np.median(X, axis=0)])).tolist() == [1, 0]

    X = rng.normal(size=(600, 40))
    assert MMDSVC().fit(X, X[:, 0] > 0).model_.unfamiliar(np.zeros((1, 40))).all()


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({"C": -1}, {}, "C: Input should be greater than 0"),
        ({"kernel": "gauss"}, {}, "kernel: Input should be 'rbf'"),
        ({"class_weight": {5: 2}}, {}, r"class_weight names 5, but the classes are \[0, 1\]"),
        ({"threshold": 0.2, "target_recall": 0.9}, {}, "not both"),
        ({}, {"y": [1] * 20}, "one class"),
        ({}, {"y": [None, "a", "b", "a"] * 5}, "NaN or None"),
        ({}, {"X_target": np.ones((5, 2))}, "X has 3 features, but X_target has 2"),
        ({}, {"sample_weight": [1, -1] * 10}, "weight of row 2 is negative"),
        ({}, {"X_target": np.ones((2, 3)), "y_target": [0, 1]}, "uses no target labels"),
    ],
)
def test_bad_input_names_its_cause(params, arguments, message):
    X, y, _ = gaussians(20, 0.5)
    with pytest.raises(InvalidInput, match=message):
        MMDSVC(**params).fit(**{"X": X, "y": y} | arguments)


def test_serving_a_model_loads_no_training_code(tmp_path):
    X, y, _ = gaussians(100, 0.5)
    save(MMDSVC().fit(X, y), tmp_path / "m.ksm")
    script = (
        "import sys, numpy, kernelshift, kernelshift.methods;"
        "kernelshift.load(sys.argv[1]).predict_proba(numpy.ones((2, 3)));"
        "print([name for name in ('numba', 'sklearn') if name in sys.modules])"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "m.ksm"], text=True)
    assert output.strip() == "[]"


@pytest.mark.parametrize("n_classes", [3, 13])
def test_a_few_rows_score_as_they_do_in_a_batch(n_classes):
    rng = np.random.default_rng(0)
    y = np.arange(650) % n_classes
    X, new = rng.normal(size=(650, 5)) + y[:, None] / 3, rng.normal(2, size=(1000, 5))
    model = MMDSVC().fit(X, y, X_target=new)
    batch = model.decision_function(new)
    for count in (1, 5, 40):
        assert_allclose(model.decision_function(new[:count]), batch[:count], atol=1e-4)


def test_a_row_is_far_if_no_centre_in_any_tile_is_near():
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(2500, 6)), 1.2 * rng.normal(size=(1500, 6))
    model = MMDSVC(gamma=0.3).fit(X, rng.integers(2, size=2500)).model_
    term = model.scorer.terms[0]
    far = FarRows(model.familiarity.nearest_from)
    term.evaluate(new, far)
    expected = term.kernel.matrix(new, term.centres).max(axis=1) < far.threshold
    assert len(term.centres) > 2048
    assert 0 < expected.mean() < 0.2
    assert ((far.nearest < far.threshold) == expected).all()
