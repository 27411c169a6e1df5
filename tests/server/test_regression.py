"""Numeric labels through the whole service."""

import csv
import io

import numpy as np
import pytest
from sklearn import metrics

from kernelshift import load
from kernelshift.tables import as_table
from kernelshift.training import train
from tests.server.models import register, upload
from tests.server.monitors.test_monitors import create, observe
from tests.server.process import wait_until
from tests.server.training import finish, submit


def houses(rows, seed, larger=0.0):
    rng = np.random.default_rng(seed)
    size, town = rng.normal(100 + larger, 20, rows).round(5), rng.choice(["Aa", "Bb"], rows)
    price = 2000 * size * np.where(town == "Aa", 1, 1.5) * rng.lognormal(0, 0.05, rows)
    ids = [f"h{seed}-{i:05}" for i in range(rows)]
    return {
        "id": ids,
        "size": size.tolist(),
        "town": town.tolist(),
        "price": price.round().tolist(),
    }


def records(columns):
    return [
        {"size": size, "town": town}
        for size, town in zip(columns["size"], columns["town"], strict=True)
    ]


@pytest.fixture(scope="module")
def model():
    return train("auto", {}, [as_table(houses(400, 0), label="price")])


def test_from_prices_to_a_watched_model_and_its_successor(client):
    source = upload(client, houses(700, 0), label="price")
    stored = client.get(f"/v1/datasets/{source}").json()
    assert (stored["is_numeric"], stored["classes"]) == (True, [])
    assert (
        client.get(f"/v1/datasets/{source}/rows").json()["rows"][0]["price"]
        == houses(700, 0)["price"][0]
    )

    finish(client, submit(client, {"model": "m", "sources": [source]}))
    assert client.get("/v1/models/m").json()["task"] == "regression"
    create(client, model="m", retrain=True, retrain_rows=100)
    later = houses(200, 1, larger=40)
    finish(client, observe(client, records(later))["alarms"][0]["job"])

    candidate = client.get("/v1/models/m@candidate").json()
    assert (candidate["task"], candidate["report"]["expected"]["metric"]) == ("regression", "mae")
    file = client.get("/v1/models/m@candidate/artifact").content
    assert metrics.r2_score(later["price"], load(io.BytesIO(file)).predict(records(later))) > 0.85


def test_every_protocol_gives_the_librarys_answers(client, model):
    register(client, "m", model)
    columns = houses(5, 1)
    rows, dataset = records(columns), upload(client, columns)
    values, intervals = (
        pytest.approx(f(rows), rel=1e-4) for f in (model.predict, model.predict_interval)
    )

    for body in ({"rows": rows}, {"dataset": dataset}):
        answer = client.post("/v1/models/m/predict", json=body).json()
        assert list(answer) == [
            "model",
            "version",
            "values",
            "intervals",
            "unfamiliar",
            "identifiers",
        ]
        assert (np.array(answer["values"]), np.array(answer["intervals"])) == (values, intervals)
        text = client.post("/v1/models/m/predict", json=body, headers={"Accept": "text/csv"}).text
        table = list(csv.DictReader(io.StringIO(text)))
        assert np.array([[row["low"], row["high"]] for row in table], float) == intervals
    reply = client.post("/mlflow/m/invocations", json={"dataframe_records": rows}).json()
    assert np.array(reply["predictions"]) == values

    types = {"size": "FP64", "town": "BYTES"}
    request = {
        "inputs": [
            {"name": n, "shape": [5], "datatype": t, "data": columns[n]} for n, t in types.items()
        ]
    }
    outputs = client.post("/v2/models/m/infer", json=request).json()["outputs"]
    declared = client.get("/v2/models/m").json()["outputs"]
    assert (
        [o["name"] for o in outputs]
        == [o["name"] for o in declared]
        == ["values", "intervals", "unfamiliar"]
    )
    assert np.reshape(outputs[1]["data"], outputs[1]["shape"]) == intervals
    asked = [
        client.post("/v2/models/m/infer", json=request | {"outputs": [{"name": n}]})
        for n in ("predict", "labels")
    ]
    assert np.array(asked[0].json()["outputs"][0]["data"]) == values
    assert "There is no output 'labels'" in asked[1].json()["error"]


def test_evaluation_shadows_and_shift_tests_speak_of_values(client, model):
    dearer = houses(400, 2)
    dearer["price"] = [1.5 * price for price in dearer["price"]]
    register(client, "m", model)
    register(client, "m", train("svm", {}, [as_table(dearer, label="price")]))
    columns = houses(300, 1, larger=15)
    dataset, truth = upload(client, columns, label="price"), columns["price"]

    result = client.post(
        "/v1/models/m/evaluate", json={"dataset": dataset, "against": "m:2"}
    ).json()

    values, (low, high) = model.predict(columns), model.predict_interval(columns).T
    assert result["rmse"] == pytest.approx(metrics.root_mean_squared_error(truth, values))
    assert result["mae"] == pytest.approx(metrics.mean_absolute_error(truth, values))
    assert result["r2"] == pytest.approx(metrics.r2_score(truth, values))
    assert result["coverage"] == np.mean((low <= truth) & (truth <= high))
    assert result["difference"]["estimate"] == pytest.approx(
        result["mae"] - result["against"]["mae"]
    )
    assert result["difference"]["high"] < 0

    impact = client.post("/v1/mmd", json={"a": {"model": "m"}, "b": {"dataset": dataset}}).json()[
        "impact"
    ]
    assert impact["moves_scores"]
    assert impact["mean_values"]["predicted"] == pytest.approx(values.mean())

    client.put("/v1/models/m/aliases/shadow", json={"version": 2})
    client.post("/v1/models/m/predict", json={"rows": records(columns)})
    counts = wait_until(
        lambda: [c for c in client.get("/v1/models/m/shadow").json()["items"] if c["compared"]]
    )
    assert counts[0]["disagreement"] > 0.9


def test_a_name_keeps_its_task_and_production_does_not_change_it_unasked(client, model):
    register(client, "m", model)
    columns = houses(200, 1)
    ratings = upload(
        client, columns | {"price": [round(p / 1e5) for p in columns["price"]]}, label="price"
    )
    body = {"model": "m", "sources": [ratings], "method": "svm", "promote": True}

    finish(client, submit(client, body))
    result = finish(client, submit(client, body, task="classification"))["result"]

    assert client.get("/v1/models/m").json()["version"] == 2
    assert client.get("/v1/models/m:2").json()["task"] == "regression"
    assert "another task" in result["not_promoted"]


@pytest.mark.parametrize(
    ("label", "change", "words"),
    [
        ("price", {"method": "mkl"}, "has no regression"),
        ("price", {"method": "multi_ftl_svm", "task": "regression"}, "has no regression"),
        ("price", {"task": "classification"}, "too many different numbers"),
        ("price", {"task": "regression", "params": {"threshold": 0.3}}, "about classes"),
        (
            "price",
            {"task": "regression", "method": "svm_mmd", "params": {"constraint": "conditional"}},
            "about classes",
        ),
        ("town", {"task": "regression"}, "are not numbers"),
    ],
)
def test_what_cannot_work_is_refused_at_submission(client, label, change, words):
    source = upload(client, houses(700, 0), label=label)

    reply = client.post(
        "/v1/jobs", json={"model": "m", "sources": [source], "target": source} | change
    )

    assert reply.status_code == 422
    assert words in reply.json()["detail"]


def test_values_that_arrive_late_join_their_rows(client):
    columns = houses(700, 0)
    prices, dataset = columns.pop("price"), upload(client, columns)
    late = "id;price\n" + "".join(
        f"{i};{p / 10:.1f}\n".replace(".", ",")
        for i, p in zip(columns["id"][1:], prices[1:], strict=True)
    )

    labelled = client.post(f"/v1/datasets/{dataset}/labels?label=price", content=late).json()

    rows = client.get(f"/v1/datasets/{labelled['id']}/rows?limit=3").json()["rows"]
    assert [row["price"] for row in rows] == [None, prices[1] / 10, prices[2] / 10]
