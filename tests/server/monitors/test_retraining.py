from datetime import timedelta

import numpy as np
import pytest
from sqlalchemy import func, select

from kernelshift_server.monitors import expiry
from kernelshift_server.monitors.tables import CollectedRows, Monitor
from kernelshift_server.platform.db import now
from tests.server.models import upload
from tests.server.monitors.test_monitors import create, observe, read
from tests.server.process import wait_until
from tests.server.training import finish, submit


def columns(rows, seed, shift=0.0):
    """With an identifier, a constant, a category and a column that the job ignores."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % 2
    return {
        "id": [f"r{seed}-{i:05}" for i in range(rows)],
        "length": (rng.normal(size=rows) + 4 * y).tolist(),
        "site": ["A"] * rows,
        "heat": (rng.normal(size=rows) + shift).tolist(),
        "colour": rng.choice(["red", "blue"], rows).tolist(),
        "noise": rng.normal(size=rows).tolist(),
        "y": y.tolist(),
    }


def live_rows(rows, seed, shift=0.0):
    """Production sends only the columns in use."""
    values = columns(rows, seed, shift)
    return [{name: values[name][i] for name in ("heat", "length", "colour")} for i in range(rows)]


def trained(client):
    source = upload(client, columns(200, 0), label="y")
    params = {"C": 2, "class_weight": "balanced"}
    body = {"model": "m", "sources": [source], "method": "svm", "params": params}
    finish(client, submit(client, body, ignore=["noise"], seed=7))
    return source


def jobs(client):
    return client.get("/v1/jobs").json()["items"]


def test_one_lasting_shift_trains_one_candidate_that_can_be_promoted(client, monkeypatch):
    source = trained(client)
    create(client, model="m", retrain=True, retrain_rows=100)
    assert client.delete(f"/v1/datasets/{source}").status_code == 409

    observe(client, live_rows(60, 1))
    assert 30 < observe(client, live_rows(40, 2, shift=4))["collected"] <= 40
    client.post("/v1/models/m/predict", json={"rows": live_rows(80, 3, shift=4)})
    job = wait_until(lambda: read(client)["alarms"][0]["job"])
    assert finish(client, job)["result"] == {"model": "m", "version": 2}

    candidate = client.get("/v1/models/m@candidate").json()
    assert (candidate["method"], candidate["seed"], candidate["aliases"]) == (
        "auto",
        7,
        ["candidate"],
    )
    assert candidate["params"]["class_weight"] == "balanced"
    target = read(client)["alarms"][0]["dataset"]
    assert [use["id"] for use in candidate["datasets"]] == [source, target]
    collected = client.get(f"/v1/datasets/{target}/rows", params={"limit": 100}).json()["rows"]
    assert np.mean([row["heat"] for row in collected]) == pytest.approx(4, abs=0.4)

    observe(client, live_rows(150, 4, shift=4))
    client.post("/v1/monitors/w/reset")
    again = observe(client, live_rows(150, 5, shift=4))
    assert job in again["alarms"][1]["note"]
    assert len(jobs(client)) == 2

    assert client.put("/v1/models/m/aliases/production", json={"version": 2}).is_success
    assert observe(client, live_rows(60, 6, shift=4))["state"] == "ok"

    # Another shift starts collecting, but its rows expire first.
    assert observe(client, live_rows(40, 7, shift=-4))["collected"] > 0
    state = client.app.services
    monkeypatch.setattr(expiry, "now", lambda: now() + timedelta(days=8))
    expiry.expire_rows(state.database, state.storage, state.settings)
    with state.database.transaction() as db:
        assert db.scalar(select(func.count()).select_from(CollectedRows)) == 0
        assert db.scalars(select(Monitor.memory)).one() is None
    assert (read(client)["collected"], read(client)["alarms"][0]["dataset"]) == (0, None)
    assert client.get(f"/v1/datasets/{target}").status_code == 404


def test_a_new_shift_gets_a_candidate_of_its_own_and_both_keep_the_targets_labels(client):
    """In the target the label follows the colour, which only its labelled rows can show."""
    source, target = upload(client, columns(200, 0), label="y"), columns(150, 1)
    target = upload(client, target | {"y": [int(c == "red") for c in target["colour"]]}, label="y")
    body = {"model": "m", "sources": [source], "target": target, "ignore": ["noise"]}
    finish(client, submit(client, body))
    create(client, model="m", retrain=True, retrain_rows=100)
    assert client.delete(f"/v1/datasets/{target}").status_code == 409

    def candidate_for(rows):
        client.post("/v1/monitors/w/reset")
        finish(client, observe(client, rows)["alarms"][-1]["job"])
        answer = client.post("/v1/models/m@candidate/predict", json={"rows": rows}).json()
        assert np.mean(np.equal(answer["labels"], [row["colour"] == "red" for row in rows])) > 0.9
        return client.get("/v1/models/m@candidate").json()

    first = candidate_for(live_rows(130, 2, shift=2))
    second = candidate_for([row | {"length": row["length"] + 4} for row in live_rows(130, 3, 2)])

    assert (first["version"], second["version"]) == (2, 3)
    assert second["report"]["rows"]["target_labels_used"] == 150
    client.put("/v1/models/m/aliases/production", json={"version": 2})
    assert observe(client, live_rows(200, 4, shift=2))["state"] == "ok"
    assert candidate_for(live_rows(130, 5, shift=-2))["datasets"][-1]["id"] == target


@pytest.mark.slow
def test_a_version_whose_source_is_gone_says_why_it_was_not_retrained(client):
    trained(client)
    create(client, model="m", retrain=True, retrain_rows=20)
    client.delete(f"/v1/datasets/{trained(client)}")
    assert "has been deleted" in create(client, 409, name="v", model="m:2", retrain=True)["detail"]

    client.put("/v1/models/m/aliases/production", json={"version": 2})
    (alarm,) = observe(client, live_rows(60, 1, shift=4))["alarms"]

    assert "has been deleted" in alarm["note"]
    assert (len(jobs(client)), len(client.get("/v1/datasets").json()["items"])) == (2, 1)
