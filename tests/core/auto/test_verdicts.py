"""No verdict reassures where the model is useless, and none condemns one that works."""

import numpy as np
import pytest

from kernelshift.tables import as_table
from kernelshift.training import train


def table(X, y=None):
    columns = {f"c{i}": values for i, values in enumerate(X.T)}
    return as_table(columns) if y is None else as_table(columns | {"y": list(y)}, "y")


@pytest.mark.parametrize(
    ("method", "has_target"), [("auto", True), ("svm_mmd", True), ("svm", True), ("svm", False)]
)
@pytest.mark.parametrize(
    ("rows", "shares"), [(100, [0.5, 0.5]), (600, [0.9, 0.1]), (300, [0.25] * 4)]
)
def test_a_model_at_chance_on_its_source_is_unreliable(method, has_target, rows, shares):
    rng = np.random.default_rng(rows)
    source = table(rng.normal(size=(rows, 5)), rng.choice(len(shares), rows, p=shares))

    report = train(
        method, {}, [source], table(rng.normal(size=(200, 5))) if has_target else None
    ).report

    assert (report["verdict"], report["finding"]) == ("unreliable", "unlearnable")
    assert "chance" in report["summary"]


def test_a_named_method_is_judged_by_its_own_model():
    X = np.random.default_rng(0).normal(size=(600, 2))
    source, target = table(X[:400], X[:400, 0] * X[:400, 1] > 0), table(X[400:])

    linear, rbf = (train("svm", {"kernel": k}, [source], target).report for k in ("linear", "rbf"))

    assert (linear["verdict"], rbf["verdict"]) == ("unreliable", "source_only")
    assert "auto does better" in linear["summary"]


@pytest.mark.parametrize("method", ["auto", "svm"])
def test_a_model_of_a_few_recurring_rows_is_not_condemned(method):
    rng = np.random.default_rng(0)
    X = rng.choice(["a", "b"], (600, 2))
    y = (X[:, 0] == X[:, 1]) ^ (rng.random(600) < 0.1)

    model = train(method, {}, [table(X[:400], y[:400])], table(X[400:]))

    assert model.report["verdict"] == "source_only"
    assert np.mean(model.predict(table(X[400:])) == y[400:]) > 0.85


@pytest.mark.parametrize("method", ["auto", "svm", "svm_mmd", "multi_ftl_svm"])
def test_target_labels_that_the_model_gets_wrong_make_it_unreliable(method):
    X, X_target = np.random.default_rng(0).normal(size=(2, 300, 5))
    source, truth = table(X, X[:, 0] > 0), X_target[:60, 0] > 0
    # Every other label of each class is turned round, so that they say nothing.
    turned = truth ^ (np.argsort(np.argsort(X_target[:60, 0])) % 2 == 0)

    wrong, right = (
        train(method, {}, [source], table(X_target, [*labels.tolist(), *[None] * 240])).report
        for labels in (turned, truth)
    )

    assert (wrong["verdict"], wrong["finding"]) == ("unreliable", "fails_on_labels")
    assert "chance" in wrong["summary"]
    assert right["verdict"] != "unreliable"
