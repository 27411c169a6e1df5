import numpy as np
import pytest
from sklearn import metrics

from tests.server.models import named, numbers, numeric_model, register, upload


def evaluate(client, X, y, **more):
    dataset = upload(client, named(X) | {"y": list(y)}, label="y")
    return client.post("/v1/models/m/evaluate", json={"dataset": dataset, **more})


@pytest.mark.parametrize("positive", ["no", "yes"])
def test_two_class_figures_match_scikit_learn(client, positive):
    register(client)
    X = np.repeat(numbers(150, seed=1), 2, axis=0)  # Equal scores are the hard case.
    y = np.where(X[:, 0] + np.random.default_rng(2).normal(size=300) > 0.8, "yes", "no")

    result = evaluate(client, X, y, positive=positive).json()

    model, side = numeric_model(), ["no", "yes"].index(positive)
    guess, margin = model.predict(X), model.decision_function(X) * (2 * side - 1)
    assert result["accuracy"] == pytest.approx(metrics.accuracy_score(y, guess))
    assert result["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(y, guess))
    assert result["confusion"] == metrics.confusion_matrix(y, guess).tolist()
    assert result["pr_auc"] == pytest.approx(metrics.average_precision_score(y == positive, margin))
    assert result["roc_auc"] == pytest.approx(metrics.roc_auc_score(y == positive, margin))
    by_class = [[c[key] for c in result["by_class"]] for key in ("precision", "recall", "f1")]
    np.testing.assert_allclose(by_class, metrics.precision_recall_fscore_support(y, guess)[:3])
    for row in result["thresholds"]:
        flagged = model.predict_proba(X)[:, side] >= row["threshold"]
        assert row["recall"] == pytest.approx(metrics.recall_score(y == positive, flagged))


def test_trained_and_unlabelled_rows_are_left_out_and_strange_labels_are_errors(client):
    model = numeric_model(classes=("high", "low", "mid"))
    register(client, model=model)
    X = np.vstack([numbers()[:30], numbers(50, seed=1)])
    y = [label.upper() for label in model.predict(X)][:-10] + ["new"] * 4 + [""] * 6

    result = evaluate(client, X, y).json()

    counts = [result[key] for key in ("rows", "trained_on", "unlabelled", "unknown_labels")]
    assert counts == [44, 30, 6, 4]
    assert result["accuracy"] == pytest.approx(40 / 44)
    assert result["pr_auc"] is None


def test_a_dataset_with_nothing_to_evaluate_is_refused(client):
    register(client)
    without_label = {"dataset": upload(client, named(numbers()))}

    assert "trained on 120" in evaluate(client, numbers(), ["no", "yes"] * 60).json()["detail"]
    assert "among the model's" in evaluate(client, numbers(seed=1), [3, 4] * 60).json()["detail"]
    assert "no label" in client.post("/v1/models/m/evaluate", json=without_label).json()["detail"]
