"""Datasets beside the jobs, versions and predictions that use them."""

import pandas as pd

from tests.server import models
from tests.server.training import finish, hard_job, quick_job, submit


def test_deleting_waits_for_jobs_and_lists_the_versions_that_hold_rows(client):
    slow, quick = hard_job(client, 20_000), quick_job(client)
    running = submit(client, slow)

    refused = client.delete(f"/v1/datasets/{slow['sources'][0]}")
    client.post(f"/v1/jobs/{running}/cancel")
    finish(client, submit(client, quick))

    assert refused.status_code == 409
    assert running in refused.json()["detail"]
    assert client.delete(f"/v1/datasets/{quick['target']}").json()["versions"] == ["blobs:1"]
    assert client.post("/v1/models/blobs/predict", json={"rows": [[0] * 8]}).status_code == 200


def test_a_file_to_predict_gives_what_its_records_give(client):
    models.register(client, "m", models.mixed_model())
    records = models.records(30, seed=1)
    frame = pd.DataFrame(records).rename(columns=str.upper).iloc[:, ::-1]
    files = {
        "a.csv": "Title\n\n" + frame.to_csv(sep=";", decimal=",", lineterminator="\r\n"),
        "a.parquet": frame.to_parquet(),
        "a.jsonl": frame.to_json(orient="records", lines=True, double_precision=15),
    }

    expected = client.post("/v1/models/m/predict", json={"rows": records}).json()

    assert set(expected["labels"]) == {"007", "x"}
    for name, content in files.items():
        reply = client.post("/v1/models/m/predict", files={"file": (name, content)}).json()
        assert reply["labels"] == expected["labels"]
        assert reply["identifiers"] == {"id": [record["id"] for record in records]}
