"""What the page asks of the API: searches, rows by position, and what a job was told."""

import pyarrow as pa

from kernelshift.tables import as_table
from kernelshift_server.datasets.service import create_dataset
from tests.server.models import register, upload
from tests.server.training import finish, quick_job, submit


def listed(client, route, field, **query):
    return [item[field] for item in client.get(f"/v1/{route}", params=query).json()["items"]]


def test_datasets_and_models_are_searched_by_name(client):
    columns = {"a": [1, 2], "y": ["no", "yes"]}
    upload(client, columns, name="Plant_A.csv", label="y")
    upload(client, columns, name="plant-b.csv")
    register(client, "churn")
    register(client, "faults")

    assert listed(client, "datasets", "name", search="PLANT") == ["plant-b.csv", "Plant_A.csv"]
    assert listed(client, "datasets", "name", search="t_") == ["Plant_A.csv"]
    assert listed(client, "datasets", "name", labelled=True) == ["Plant_A.csv"]
    assert listed(client, "datasets", "name", labelled=False) == ["plant-b.csv"]
    assert listed(client, "models", "name", search="ult") == ["faults"]


def test_a_job_is_found_and_its_version_says_what_was_set_aside(client):
    job = submit(client, quick_job(client), ignore=["x7"])
    finish(client, job)
    register(client, "uploaded")

    assert listed(client, "jobs", "id", search="LOB") == [job]
    assert listed(client, "jobs", "id", search="other") == []
    set_aside = client.get("/v1/models/blobs").json()["set_aside"]
    assert set_aside == {"ignore": ["x7"], "weight": None, "group": None}
    assert client.get("/v1/models/uploaded").json()["set_aside"] is None


def test_rows_are_read_and_labelled_by_position_across_blocks(client):
    services = client.app.services
    blocks = [as_table(pa.table({"a": [start + 0.5, start + 1.5]})) for start in (0, 2, 4)]
    with services.database.transaction() as db:
        dataset = create_dataset(db, services.storage, name="d", blocks=blocks).id

    def rows(dataset, *positions):
        return client.get(f"/v1/datasets/{dataset}/rows", params={"row": positions})

    labelled = client.post(
        f"/v1/datasets/{dataset}/labels",
        params={"on": "(row)", "label": "y", "format": "csv"},
        content="(row),y\n5,yes\n0,no\n9,no\n",
    ).json()

    assert (labelled["matched"], labelled["unmatched"]) == (2, 1)
    assert rows(labelled["id"], 5, 1, 0).json()["rows"] == [
        {"a": 5.5, "y": "yes"},
        {"a": 1.5, "y": None},
        {"a": 0.5, "y": "no"},
    ]
    assert rows(dataset, 6).status_code == rows(dataset, 1, 1).status_code == 422


def test_rows_by_position_hold_no_more_text_than_a_preview(client, monkeypatch):
    monkeypatch.setattr("kernelshift_server.datasets.service.PREVIEW_TEXT_BYTES", 1500)
    dataset = upload(client, {"note": ["a" * 1000, "b" * 1000]})

    assert client.get(f"/v1/datasets/{dataset}/rows?row=1").status_code == 200
    assert client.get(f"/v1/datasets/{dataset}/rows?row=1&row=0").status_code == 413


def test_methods_say_when_they_learn_from_target_labels(client):
    methods = client.get("/v1/methods").json()["items"]
    settings = {method["name"]: method["learns_target_labels_with"] for method in methods}

    assert (settings["auto"], settings["svm_mmd"]) == ([{}], [])
    assert {tuple(each) for each in settings["mkl"]} == {("algorithm",)}
