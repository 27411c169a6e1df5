"""Comparisons, reasons and derived versions, over HTTP."""

import csv
import io

import numpy as np
import pytest

from tests.server.keys import key_with
from tests.server.models import register, upload
from tests.server.monitors.test_outcomes import as_columns, churn_model, churns, customers


def post(client, route, status=200, **body):
    reply = client.post(f"/v1/models/{route}", json=body)
    assert reply.status_code == status, reply.text
    return reply.json()


def test_own_answers_are_compared_by_group_and_the_evaluation_is_kept(client):
    register(client, model=churn_model())
    rows = customers(300, 1)
    for number, row in enumerate(rows):
        site = ("north", "south", "south")[number % 3]
        theirs = churns(row, "spend" if site == "north" else "age").upper()
        row |= {"site": site, "theirs": theirs if number else "", "churn": churns(row)}
    dataset = upload(client, as_columns(rows), label="churn")

    found = post(client, "m/evaluate", dataset=dataset, against={"column": "theirs"}, by="site")

    ours = np.equal(post(client, "m/predict", rows=rows)["labels"], list(map(churns, rows)))[1:]
    theirs = np.array([row["theirs"].lower() == row["churn"] for row in rows[1:]])
    assert (found["rows"], found["unanswered"], found["against"]["column"]) == (299, 1, "theirs")
    assert found["against"]["accuracy"] == pytest.approx(theirs.mean())
    assert found["difference"]["estimate"] == pytest.approx(ours.mean() - theirs.mean())
    assert found["ranges"]["accuracy"][0] < ours.mean() <= found["ranges"]["accuracy"][1]
    groups = {group["level"]: group for group in found["groups"]}
    assert (groups["north"]["rows"], groups["north"]["against"]["estimate"]) == (99, 1)
    assert groups["south"]["difference"]["low"] > 0.3

    by_number = post(client, "m/evaluate", dataset=dataset, by="age")["groups"]
    assert 2 < len(by_number) <= 10
    assert sum(group["rows"] for group in by_number) == 300
    assert (
        "thiers"
        in post(client, "m/evaluate", 422, dataset=dataset, against={"column": "thiers"})["detail"]
    )

    assert client.get("/v1/models/m/evaluations").json()["items"][1]["result"] == found
    writer = key_with(client, "read", "write", "predict")
    assert "north" not in client.get("/v1/models/m/evaluations", headers=writer).text
    body = {"dataset": dataset, "by": "site"}
    assert client.post("/v1/models/m/evaluate", json=body, headers=writer).status_code == 403


def test_reasons_sum_to_the_score_in_every_form_of_request(client):
    importance = register(client, model=churn_model())["report"]["importance"]
    rows = customers(6, 1)

    found = post(client, "m/explain", rows=rows)

    assert [each["name"] for each in importance] == found["columns"] == ["spend", "age"]
    totals = np.sum(found["contributions"], axis=1) + found["baseline"]
    assert totals == pytest.approx(post(client, "m/predict", rows=rows)["scores"], abs=1e-4)
    dataset = upload(client, as_columns(rows))
    stored = post(client, "m/explain", dataset=dataset)
    assert np.allclose(stored["contributions"], found["contributions"])
    text = client.post("/v1/models/m/explain", json={"rows": rows}, headers={"Accept": "text/csv"})
    first = next(csv.DictReader(io.StringIO(text.text)))
    assert first["id"] == rows[0]["id"]
    assert float(first["contribution_spend"]) == pytest.approx(found["contributions"][0][0])

    assert "Split them" in post(client, "m/explain", 413, rows=rows * 2000)["detail"]
    predictor = key_with(client, "predict")
    reply = client.post("/v1/models/m/explain", json={"dataset": dataset}, headers=predictor)
    assert reply.status_code == 403


def test_another_threshold_is_a_new_version_with_its_lineage(client):
    register(client, model=churn_model())
    rows = customers(300, 1)
    before = np.array(post(client, "m/predict", rows=rows)["probabilities"])[:, 1]

    version = post(client, "m/derive", 201, positive="yes", threshold=0.02, promote=True)

    after = post(client, "m/predict", rows=rows)
    assert (version["derived_from"], version["aliases"], after["version"]) == (1, ["production"], 2)
    assert np.equal(after["labels"], "yes").tolist() == (before >= 0.02).tolist()
    assert "threshold" in post(client, "m/derive", 422)["detail"]
    assert "maybe" in post(client, "m/derive", 422, positive="maybe", threshold=0.5)["detail"]
