import numpy as np
import pytest
from sklearn import metrics

from kernelshift.tables import as_table
from kernelshift.training import train
from tests.server.keys import key_with
from tests.server.models import named, numbers, numeric_model, register, upload
from tests.server.training import finish, submit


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


def tickets(rows, seed, first_id=None):
    """Four categories, so that most new tickets look like an old one."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(3, size=(4, rows))
    ids = {} if first_id is None else {"id": list(range(first_id, first_id + rows))}
    y = np.where(codes[0] + codes[1] + rng.normal(0, 0.7, rows) > 2, "late", "soon")
    return ids | {f"c{i}": [f"v{c}" for c in codes[i]] for i in range(4)} | {"y": y.tolist()}


def joined(*tables):
    return {name: [value for table in tables for value in table[name]] for name in tables[0]}


def result_on(client, columns, ref="m", **more):
    body = {"dataset": upload(client, columns, label="y"), **more}
    return client.post(f"/v1/models/{ref}/evaluate", json=body).json()


@pytest.mark.parametrize("first_id", [None, 0, 5000], ids=["no ids", "ids again", "new ids"])
@pytest.mark.parametrize("trained", [40, 150, 3000])
def test_new_rows_that_look_like_old_ones_count(client, trained, first_id):
    model = train("svm", {}, [as_table(tickets(trained, 0, None if first_id is None else 0), "y")])
    register(client, model=model)
    new = tickets(300, 1, first_id)

    result = result_on(client, new)

    assert (result["rows"], result["trained_on"], result["look_alikes"] > 80) == (300, 0, True)
    assert result["accuracy"] == pytest.approx(np.mean(model.predict(new) == new["y"]))


def test_training_rows_are_known_by_identifier_and_left_out_for_both_versions(client):
    first, second, new = tickets(200, 0, 0), tickets(100, 1, 200), tickets(150, 2, 300)
    models = [train("svm", {}, [as_table(rows, "y")]) for rows in (first, second)]
    for model in models:
        register(client, model=model)

    alone = result_on(client, joined(first, second, new))
    both = result_on(client, joined(first, second, new), "m:2", against="m:1")

    assert (alone["rows"], alone["trained_on"], alone["against"]) == (250, 200, None)
    assert (both["rows"], both["against"]["rows"], both["trained_on"]) == (150, 150, 300)
    old, young = (np.mean(model.predict(new) == new["y"]) for model in models)
    assert (both["accuracy"], both["against"]["accuracy"]) == pytest.approx((young, old))
    assert both["difference"]["low"] < young - old < both["difference"]["high"]


def test_training_rows_are_known_by_their_dataset(client):
    source = upload(client, tickets(600, 0), label="y")
    finish(client, submit(client, {"model": "m", "sources": [source], "method": "svm"}))

    assert "trained on 600" in result_on(client, tickets(600, 0))["detail"]


@pytest.mark.parametrize("trained", [300, 301, 307])
def test_rows_of_whole_numbers_that_chance_would_not_repeat_are_training_rows(client, trained):
    X = np.random.default_rng(0).integers(50, size=(600, 8))
    table = {f"c{i}": values.tolist() for i, values in enumerate(X.T)} | {
        "y": (X[:, 0] % 2).tolist()
    }
    register(client, model=train("svm", {}, [as_table(table, "y").take(slice(trained))]))

    assert result_on(client, table)["trained_on"] == trained


def test_oversampled_measurements_are_training_rows_and_rows_of_zeros_are_not(client):
    X = np.vstack([numbers(200).repeat(3, axis=0), np.zeros((100, 3))])
    register(client, model=train("svm", {}, [as_table(named(X) | {"y": X[:, 0] > 0}, "y")]))
    mixed = np.vstack([X[:30:3], np.zeros((20, 3)), numbers(70, seed=1)])

    result = evaluate(client, mixed, mixed[:, 0] > 0).json()

    assert (result["trained_on"], result["look_alikes"]) == (10, 20)


@pytest.mark.parametrize("params", [{}, {"class_weight": "balanced"}, {"positive": "good"}])
def test_the_positive_class_is_the_rare_one_unless_training_named_one(client, params):
    X, new = numbers(400), numbers(400, seed=1)
    y, truth = (np.where(rows[:, 0] > 1.6, "bad", "good") for rows in (X, new))
    register(client, model=train("svm", params, [as_table(named(X) | {"y": y}, "y")]))

    assert evaluate(client, new, truth).json()["positive"] == params.get("positive", "bad")


def test_an_error_shows_a_stored_cell_only_to_a_key_with_data(make_client):
    client = make_client(api_key="k" * 32)
    register(client)
    columns = named(numbers(2)) | {"b": ["secret", "secret"], "y": ["no", "yes"]}
    body = {"dataset": upload(client, columns, label="y")}

    hidden, shown = (
        client.post("/v1/models/m/evaluate", json=body, headers=key_with(client, *scopes)).text
        for scopes in (["read"], ["read", "data"])
    )

    assert ("column 'b'" in hidden, "secret" in hidden, "secret" in shown) == (True, False, True)
