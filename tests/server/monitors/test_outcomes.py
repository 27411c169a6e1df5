import base64
import hmac
import io
import time
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sqlalchemy import select

from kernelshift.tables import as_table
from kernelshift.training import train
from kernelshift_server.monitors import observing, recording
from kernelshift_server.monitors.log import MERGED_AT_ONCE
from kernelshift_server.monitors.tables import Monitor
from tests.server.backends import stored_files
from tests.server.keys import key_with
from tests.server.models import csv_text, register, upload
from tests.server.monitors.test_monitors import create, observe, read
from tests.server.process import wait_until
from tests.server.training import finish, submit


def customers(count, seed):
    rng = np.random.default_rng(seed)
    return [
        {"id": f"c{seed}-{i:05}", "spend": rng.normal(), "age": rng.normal()} for i in range(count)
    ]


def churns(row, by="spend"):
    return "yes" if row[by] > 0 else "no"


def as_columns(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


@cache
def churn_model(by="spend"):
    rows = [row | {"churn": churns(row, by)} for row in customers(300, 0)]
    return train("svm", {}, [as_table(rows, label="churn")], None)


def watched(client, model=None, **settings):
    register(client, model=model or churn_model())
    create(client, model="m", **{"expected_run_length": 100_000} | settings)


def score(client, rows):
    reply = client.post("/v1/models/m/predict", json={"rows": rows})
    assert reply.status_code == 200, reply.text
    return reply.json()


def tell(client, rows, status=200):
    reply = client.post("/v1/monitors/w/outcomes", json={"rows": rows})
    assert reply.status_code == status, reply.text
    return reply.json()


def outcomes(rows, by="spend"):
    return [{"id": row["id"], "churn": churns(row, by)} for row in rows]


def performance(client):
    client.app.services.recorder.write()
    return wait_until(lambda: (found := read(client)["performance"])["is_current"] and found)


def measured(client):
    (version,) = performance(client)["versions"]
    return version["rows"], version["estimate"]


def test_outcomes_may_come_early_twice_or_corrected(client):
    watched(client)
    high, low = {"spend": 2, "age": 0}, {"spend": -2, "age": 0}

    early = tell(client, [{"id": "a", "churn": "yes"}, {"id": "b", "churn": None}])
    assert early == {"matched": 0, "unmatched": 1, "incomplete": 1}
    assert performance(client)["waiting"] == 1
    score(client, [high | {"id": "a"}, high | {"id": "b"}, high])
    assert measured(client) == (1, 1)

    tell(client, [{"id": "b", "churn": "no"}, {"id": "a", "churn": "yes"}])
    assert measured(client) == (2, 0.5)
    tell(client, [{"id": "b", "churn": "YES"}])
    assert measured(client) == (2, 1)

    # Of two new answers, the later is judged. The first answer keeps its own outcome.
    score(client, [high | {"id": "a"}])
    score(client, [low | {"id": "a"}])
    tell(client, [{"id": "a", "churn": "no"}])
    found = performance(client)
    assert measured(client) == (3, 1)
    assert (found["versions"][0]["share"], found["waiting"], found["unidentified"]) == (0.75, 0, 1)


def test_a_shadow_is_compared_on_outcomes_and_the_rest_is_estimated(client):
    watched(client, churn_model("age"))
    register(client, model=churn_model())
    client.put("/v1/models/m/aliases/shadow", json={"version": 2})
    rows = customers(400, 1)
    is_right = np.equal(score(client, rows)["labels"], list(map(churns, rows)))[:300]
    wait_until(lambda: len(performance(client)["versions"]) == 2)
    tell(client, outcomes(rows[:300]))

    found = performance(client)
    served, shadow = found["versions"]
    assert served["low"] < served["estimate"] == pytest.approx(is_right.mean())
    assert served["unlabelled"] == {"rows": 100, "estimate": pytest.approx(0.97, abs=0.03)}
    assert (shadow["version"], shadow["rows"], shadow["comparison"]["against"]) == (2, 300, 1)
    gain = shadow["comparison"]["difference"]
    assert (
        0.3 < gain["low"] < gain["estimate"] == pytest.approx(shadow["estimate"] - is_right.mean())
    )
    assert sum(point["rows"] for point in found["history"]) == 600

    (alarm,) = read(client)["alarms"]
    assert (alarm["kind"], alarm["mmd2"], read(client)["state"]) == ("performance", None, "alarm")
    client.post("/v1/monitors/w/reset")
    tell(client, outcomes(rows[300:305]))
    assert read(client)["state"] == "ok"


def test_positives_that_arrive_first_raise_no_alarm(client):
    rng = np.random.default_rng(0)
    rows = [r | {"churn": int(r["spend"] + rng.normal() > 1.8)} for r in customers(3000, 0)]
    watched(client, train("svm", {}, [as_table(rows[:1000], label="churn")], None))
    score(client, rows[1000:])
    tell(client, [{"id": r["id"], "churn": 1} for r in rows[1000:] if r["churn"]])

    (version,) = performance(client)["versions"]
    assert version["estimate"] < 0.5
    assert version["share"] < 0.15
    assert read(client)["state"] == "ok"


def test_a_regression_is_judged_by_its_errors(client):
    rng = np.random.default_rng(0)
    rows = [r | {"cost": 3 * r["spend"] + rng.normal()} for r in customers(1200, 0)]
    watched(client, train("auto", {}, [as_table(rows[:600], label="cost")], None))
    values = np.array(score(client, rows[600:])["values"])

    tell(client, [{"id": r["id"], "cost": r["cost"]} for r in rows[600:900]])
    error = np.abs(values[:300] - [r["cost"] for r in rows[600:900]]).mean()
    (version,) = performance(client)["versions"]
    assert (version["metric"], version["estimate"]) == ("mae", pytest.approx(error))
    assert version["unlabelled"]["estimate"] == pytest.approx(error, rel=0.2)
    assert read(client)["state"] == "ok"

    tell(client, [{"id": r["id"], "cost": r["cost"] + 3} for r in rows[900:]])
    assert read(client)["alarms"][0]["performance"]["estimate"] == pytest.approx(3, abs=0.3)
    assert "cost" in tell(client, [{"id": "c0-00601", "cost": "dear"}], 422)["detail"]


def test_a_model_that_lives_elsewhere_gets_the_same(client):
    rng = np.random.default_rng(0)

    def answered(rows):
        chances = [1 / (1 + np.exp(-6 * row["spend"] - rng.normal())) for row in rows]
        return [
            row | {"said": "yes" if p > 0.5 else "no", "p": p}
            for row, p in zip(rows, chances, strict=True)
        ]

    known = [row | {"churn": churns(row)} for row in answered(customers(800, 0))]
    dataset = upload(client, as_columns(known), label="churn")
    assert "sayd" in create(client, 422, dataset=dataset, answer="sayd")["detail"]
    create(client, dataset=dataset, answer="said", probability="p", expected_run_length=100_000)
    observe(client, rows := answered(customers(600, 1)))

    tell(client, outcomes(rows[:300]))
    (version,) = performance(client)["versions"]
    accuracy = np.mean([row["said"] == churns(row) for row in rows[:300]])
    assert (version["version"], version["estimate"]) == (None, pytest.approx(accuracy))
    assert version["unlabelled"]["estimate"] == pytest.approx(accuracy, abs=0.04)
    assert read(client)["state"] == "ok"

    tell(client, outcomes(rows[300:], by="age"))
    observe(client, answered([row | {"age": row["age"] + 4} for row in customers(60, 2)]))
    fall, shift = read(client)["alarms"]
    assert (fall["kind"], shift["columns"]) == ("performance", ["age"])


@pytest.mark.parametrize("form", ["csv", "semicolons", "parquet"])
def test_outcomes_as_a_file_join_numbered_identifiers(client, form):
    rows = [row | {"id": 1000 + i} for i, row in enumerate(customers(50, 1))]
    watched(client)
    labels = score(client, rows)["labels"]
    columns = {"ID": [row["id"] for row in rows], "Left": labels}
    content = csv_text(columns).replace(",", ";" if form == "semicolons" else ",")
    if form == "parquet":
        pq.write_table(pa.table(columns), file := io.BytesIO())
        content = file.getvalue()

    files = {"file": ("outcomes.parquet" if form == "parquet" else "outcomes.csv", content)}
    assert client.post("/v1/monitors/w/outcomes", files=files).json()["matched"] == 50
    assert measured(client) == (50, 1)


def test_outcomes_may_be_typed_into_the_file_of_predictions(client):
    watched(client)
    rows = [{"id": id, "spend": 2, "age": 0} for id in ("-x7", "=1", "Zoë 1")]
    text = client.post(
        "/v1/models/m/predict", json={"rows": rows}, headers={"Accept": "text/csv"}
    ).text
    header, *lines = text.replace("ë ", "e\u0308\xa0").splitlines()
    content = "\n".join([f"{header},churn", *(f"{line},yes" for line in lines)])

    assert (
        client.post("/v1/monitors/w/outcomes?label=churn", content=content).json()["matched"] == 3
    )


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([], "an object for each outcome"),
        ([{"customer": "a", "churn": "yes"}], "id"),
        ([{"id": None, "churn": "yes"}], "No row has both"),
        ([{"id": "a", "one": "yes", "other": "no"}], "Name it with `label`"),
        ([{"id": "a", "churn": "gone"}], "Spell them alike"),
    ],
)
def test_bad_outcomes_are_refused_whole(client, rows, words):
    watched(client)
    assert words in tell(client, rows, 422)["detail"]
    assert performance(client)["waiting"] == 0


def test_a_log_starts_when_asked_needs_data_and_goes_with_its_monitor(client):
    watched(client, identifier=None)
    files = stored_files(client.app.services.storage)
    score(client, customers(5, 1))
    assert "keeps no log" in tell(client, outcomes(customers(5, 1)), 409)["detail"]

    assert client.patch("/v1/monitors/w", json={"identifier": "id"}).is_success
    labels = score(client, rows := customers(5, 2))["labels"]
    tell(client, outcomes(rows[:2]))
    log = pq.read_table(io.BytesIO(client.get("/v1/monitors/w/log").content))
    assert log["kind"].to_pylist() == ["answers"] * 5 + ["outcomes"] * 2
    assert log["identifier"].to_pylist() == [row["id"] for row in rows + rows[:2]]
    assert log["label"].to_pylist()[:5] == labels
    (segment, _) = client.app.services.log.segments(monitor_id(client))
    assert not any("spend" in name for name in client.app.services.log.read(segment).column_names)

    reader, admin = key_with(client, "read"), key_with(client, "read", "write")
    assert client.get("/v1/monitors/w/log", headers=reader).status_code == 403
    assert "c2-" not in client.get("/v1/monitors/w", headers=reader).text
    assert client.delete("/v1/monitors/w", headers=admin).status_code == 204
    wait_until(lambda: stored_files(client.app.services.storage) == files)


def monitor_id(client):
    with client.app.services.database.transaction() as db:
        return db.scalars(select(Monitor.id)).one()


def test_several_processes_share_a_log_that_is_merged_and_expires(make_client):
    first = make_client()
    watched(first)
    second, rows = make_client(), customers(MERGED_AT_ONCE + 2, 1)
    is_right = []
    for number, row in enumerate(rows):
        is_right += [score(client := (first, second)[number % 2], [row])["labels"] == [churns(row)]]
        client.app.services.recorder.write()
    tell(first, outcomes(rows))
    before = measured(second)

    second.app.services.judge.tidy()
    assert len(first.app.services.log.segments(monitor_id(first))) <= 4
    tell(second, outcomes(rows))
    assert measured(first) == before == (len(rows), pytest.approx(np.mean(is_right)))

    make_client(monitor_log_seconds=0.001).app.services.judge.tidy()
    assert performance(first)["versions"] == []


def test_overload_is_sampled_evenly_and_counted(client, monkeypatch):
    watched(client)
    monkeypatch.setattr(recording, "MAX_WAITING_ROWS", 500)
    rows = customers(4000, 1)
    with client.app.services.recorder._writing:
        for start in range(0, 4000, 50):
            score(client, rows[start : start + 50])

    found = performance(client)
    logged = pq.read_table(io.BytesIO(client.get("/v1/monitors/w/log").content))["identifier"]
    assert (len(logged), found["skipped"]) == (found["versions"][0]["answers"], 4000 - len(logged))
    assert 250 < len(logged) <= 1000
    assert np.mean([int(id[3:]) for id in logged.to_pylist()]) == pytest.approx(2000, abs=1000)


def test_retraining_on_request_learns_from_outcomes_and_is_compared_on_others(client):
    known = [row | {"churn": churns(row)} for row in customers(200, 0)]
    source = upload(client, as_columns(known), label="churn")
    finish(client, submit(client, {"model": "m", "sources": [source]}))
    create(client, model="m", retrain_rows=5000)
    assert "Switch `retrain` on" in client.post("/v1/monitors/w/retrain").json()["detail"]

    client.patch("/v1/monitors/w", json={"retrain": True})
    score(client, rows := customers(450, 1))
    tell(client, outcomes(rows, by="age"))
    (started,) = client.post("/v1/monitors/w/retrain").json()["retrainings"]
    finish(client, started["job"])

    found = wait_until(lambda: read(client)["retrainings"][0]["comparison"])
    taught = client.get("/v1/models/m@candidate").json()["report"]["rows"]["target_labels_used"]
    assert found["ours"] > 0.9 > 0.65 > found["theirs"]
    assert 100 < found["rows"] <= 450 - taught


def test_a_webhook_is_signed_and_waits_as_long_as_it_is_told(make_client, receiver):
    key = b"a key of twenty-four bytes or more"
    secret = "whsec_" + base64.b64encode(key).decode()
    receiver.statuses, receiver.reply_headers = [429], {"Retry-After": "2"}
    client = make_client(webhook_url=receiver.url, webhook_secret=secret)
    watched(client)
    score(client, rows := customers(200, 1))
    tell(client, outcomes(rows, by="age"))

    wait_until(lambda: read(client)["alarms"][0]["webhook"] == "delivered")
    (refused_at, first, _), (sent_at, headers, body) = receiver.requests
    assert sent_at - refused_at >= 2
    assert first["webhook-id"] == headers["webhook-id"]
    assert int(headers["webhook-timestamp"]) == pytest.approx(time.time(), abs=60)
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    signature = base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
    assert headers["webhook-signature"] == f"v1,{signature}"


@pytest.mark.parametrize(("column", "matters"), [("spend", True), ("age", False)])
def test_a_shift_alarm_says_whether_its_columns_matter(client, column, matters):
    watched(client)
    rows = [row | {column: row[column] + 4} for row in customers(80, 1)]
    (alarm,) = observe(client, rows)["alarms"]
    assert (alarm["columns"], alarm["matters"]) == ([column], matters)


def test_a_candidate_for_a_shift_learns_from_earlier_outcomes_but_is_not_judged_by_them(
    client, monkeypatch
):
    monkeypatch.setattr(observing, "LAG_NANOSECONDS", 0)
    known = [row | {"churn": churns(row)} for row in customers(200, 0)]
    source = upload(client, as_columns(known), label="churn")
    finish(client, submit(client, {"model": "m", "sources": [source]}))
    create(client, model="m", retrain=True, retrain_rows=50, expected_run_length=100_000)
    score(client, rows := customers(90, 1))
    tell(client, outcomes(rows))
    wait_until(lambda: read(client)["seen"] == 90)

    score(client, [row | {"age": row["age"] + 4} for row in customers(100, 2)])

    (found,) = wait_until(lambda: [each for each in read(client)["retrainings"] if each["version"]])
    assert found["comparison"] is None
    assert client.get("/v1/models/m:2").json()["report"]["rows"]["target_labels_used"] > 40


def test_retraining_that_is_switched_on_collects_all_rows_from_then_on(client):
    known = [row | {"churn": churns(row)} for row in customers(200, 0)]
    source = upload(client, as_columns(known), label="churn")
    finish(client, submit(client, {"model": "m", "sources": [source], "method": "svm"}))
    create(client, model="m", retrain_rows=5000, expected_run_length=100_000)
    watcher = client.app.services.watcher
    watcher._rested_at = float("inf")  # Both requests are then taken in one round.
    score(client, customers(100, 1))
    client.patch("/v1/monitors/w", json={"retrain": True})
    score(client, [row | {"age": row["age"] + 4} for row in customers(100, 2)])

    watcher._rested_at = 0
    assert wait_until(lambda: read(client)["collected"]) > 90
