"""What labelled target rows teach, and the accuracy that the report says to expect."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

from kernelshift import MMDSVC, AutoAdaptSVC, load, save
from kernelshift.tables import as_table
from kernelshift.training import train
from tests.core.auto.domains import blobs, few_labels, hidden_but


def logistic(rows, seed, weights=(2, 0, 0), bias=0.0):
    """Overlapping classes. The inputs are the same whatever the weights and the bias."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return X, (X @ weights + bias > rng.logistic(size=rows)).astype(int)


def fitted(labels, rows=None, **change):
    X_target, y_target = logistic(600, 1, **change)
    given = few_labels(y_target, labels) if rows is None else hidden_but(y_target, rows(y_target))
    return AutoAdaptSVC().fit(*logistic(600, 0), X_target=X_target, y_target=given)


def test_labels_teach_a_new_base_rate_that_the_inputs_do_not_show(tmp_path):
    model, (X, y) = fitted(40, bias=2.5), logistic(4000, 2, bias=2.5)

    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.07)
    assert model.score(X, y) > fitted(0).score(X, y) + 0.1
    report = model.report_
    assert report["correction"]["labels"] == report["expected"]["labels_used"] == 40
    own, alone = (part["labelled_target_accuracy"] for part in (report, report["source_only"]))
    assert own > alone
    assert f"{own:.0%} right, and the model of the source alone {alone:.0%}" in report["summary"]
    save(model, tmp_path / "m.ksm")
    assert_allclose(load(tmp_path / "m.ksm").predict_proba(X), model.predict_proba(X), atol=1e-5)


def test_labels_teach_a_column_that_matters_only_in_the_target():
    X, y = logistic(4000, 2, weights=(2, 2, 0))
    before, after = (fitted(count, weights=(2, 2, 0)) for count in (0, 100))
    aucs = [roc_auc_score(y, each.decision_function(X)) for each in (before, after)]
    assert aucs[0] + 0.08 < aucs[1]


def test_labels_do_not_spoil_a_model_that_holds():
    X, y = logistic(4000, 2)
    assert fitted(20).score(X, y) > fitted(0).score(X, y) - 0.015


def test_rows_picked_for_being_positive_do_not_make_every_row_positive():
    model = fitted(0, rows=lambda y: np.flatnonzero(y)[:40])
    assert model.predict(logistic(4000, 2)[0]).mean() == pytest.approx(0.5, abs=0.12)


def test_labels_of_only_the_highest_scoring_rows_are_taken_at_their_word():
    X_target, _ = logistic(600, 1, bias=1)
    model, (X, y) = (
        fitted(0, rows=lambda _: np.argsort(-X_target[:, 0])[:250], bias=1),
        logistic(4000, 2, bias=1),
    )
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.07)


@pytest.mark.parametrize("estimator", [AutoAdaptSVC(), AutoAdaptSVC(threshold=0.95), MMDSVC()])
def test_without_shift_the_expected_accuracy_is_close_and_its_range_narrow(estimator):
    held = 0
    for seed in range(0, 16, 2):
        model = estimator.fit(*logistic(500, seed), X_target=logistic(500, seed + 1)[0])
        expected, truth = model.model_.report["expected"], model.score(*logistic(10_000, 99))
        held += expected["low"] < truth < expected["high"] < expected["low"] + 0.15
    assert held >= 6
    assert (expected["metric"], expected["labels_used"]) == ("accuracy", 0)


def test_under_shift_the_range_is_wide_and_labels_narrow_it():
    domain = {"shares": [0.5, 0.5], "gap": 2}
    (X, y), (X_target, y_target) = blobs(500, 0, **domain), blobs(500, 1, offset=1.5, **domain)
    widths = []
    for count in (0, 30, 300):
        model = AutoAdaptSVC().fit(X, y, X_target=X_target, y_target=few_labels(y_target, count))
        expected = model.report_["expected"]
        assert expected["low"] < model.score(*blobs(10_000, 2, offset=1.5, **domain))
        assert f"about {expected['estimate']:.0%}" in model.report_["summary"]
        widths.append(expected["high"] - expected["low"])
    assert widths[0] > widths[1] > widths[2]


def test_labels_correct_the_expectation_of_a_method_that_does_not_learn_from_them():
    def table(X, y):
        return as_table({"a": X[:, 0], "b": X[:, 1], "y": y}, "y")

    source, (X, y) = table(*logistic(600, 0)), logistic(300, 1, weights=(2, 3, 0))
    model = train("svm", {}, [source], table(X, y))

    expected, truth = model.report["expected"], np.mean(model.predict(table(X, y)) == y)
    assert expected["estimate"] == pytest.approx(truth, abs=0.03)
    assert expected["high"] < model.report["source_only"]["source_accuracy"]


@pytest.mark.parametrize("labelled", [60, 470])
def test_labels_that_mean_something_new_overrule_the_source(labelled):
    pixels, digits = load_digits(return_X_y=True)
    old, new, unseen = np.split(np.random.default_rng(0).permutation(len(digits)), [500, 1200])
    meaning = np.isin(digits, (0, 1, 2, 7, 9))
    source = as_table(
        {str(i): column for i, column in enumerate(pixels[old].T)} | {"y": digits[old] < 5}, "y"
    )
    labels = [bool(y) if i < labelled else None for i, y in enumerate(meaning[new])]
    target = as_table(
        {str(i): column for i, column in enumerate(pixels[new].T)} | {"y": labels}, "y"
    )

    model = train("auto", {}, [source], target)

    accuracy = np.mean(model.predict(pixels[unseen]) == meaning[unseen])
    assert accuracy > (0.95 if labelled > 100 else 0.78)
    assert model.report["expected"]["estimate"] == pytest.approx(accuracy, abs=0.08)
