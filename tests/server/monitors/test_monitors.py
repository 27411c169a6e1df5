import io
import logging
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from unittest.mock import Mock

import numpy as np
import pytest
from sqlalchemy import select

from kernelshift import DriftMonitor
from kernelshift.tables import as_table
from kernelshift.training import train
from kernelshift_server.monitors import detectors, observing, webhook
from kernelshift_server.monitors.tables import Monitor
from kernelshift_server.serving import scoring
from tests.server.keys import key_with
from tests.server.models import metric, named, numbers, register, upload
from tests.server.process import wait_until

SHIFT = np.array([0, 4, 0])
QUICK = {"window": 20, "expected_run_length": 2000}


def create(client, status=201, **body):
    reply = client.post("/v1/monitors", json={"name": "w"} | QUICK | body)
    assert reply.status_code == status, reply.text
    return reply.json()


def observe(client, rows):
    rows = rows.tolist() if isinstance(rows, np.ndarray) else rows
    reply = client.post("/v1/monitors/w/observe", json={"rows": rows})
    assert reply.status_code == 200, reply.text
    return reply.json()


def read(client):
    return client.get("/v1/monitors/w").json()


def predict(client, rows, ref="m"):
    assert client.post(f"/v1/models/{ref}/predict", json={"rows": rows.tolist()}).is_success


@cache
def adapted_model():
    X = numbers()
    source = as_table(named(X) | {"y": X[:, 0] > 0}, label="y")
    return train("svm_mmd", {}, [source], as_table(named(numbers(seed=5) + SHIFT)))


def test_an_alarm_names_its_column_shows_in_metrics_and_stands_until_reset(client):
    create(client, dataset=upload(client, named(numbers()) | {"y": ["p", "q"] * 60}, label="y"))

    calm = observe(client, numbers(100, seed=1))
    shifted = observe(client, numbers(60, seed=2) + SHIFT)

    assert (calm["state"], calm["seen"], calm["alarms"]) == ("ok", 100, [])
    assert [point["seen"] for point in calm["history"]] == [20, 40, 60, 80, 100]
    (alarm,) = shifted["alarms"]
    assert (shifted["state"], alarm["columns"], alarm["webhook"]) == ("alarm", ["b"], None)
    assert alarm["seen"] in [p["seen"] for p in shifted["history"] if p["mmd2"] > p["threshold"]]
    assert len(observe(client, numbers(60, seed=3) + SHIFT)["alarms"]) == 1
    assert metric(client, "kernelshift_monitor_alarm", monitor="w") == 1

    after = client.post("/v1/monitors/w/reset").json()
    assert (after["state"], after["seen"], len(after["alarms"])) == ("ok", 220, 1)
    assert observe(client, numbers(40, seed=4))["state"] == "ok"
    assert metric(client, "kernelshift_monitor_alarm") == 0
    assert metric(client, "kernelshift_monitor_alarms_total") == 1


def test_processes_take_turns_on_one_stream_as_the_library_would(make_client, monkeypatch):
    monkeypatch.setattr(observing, "MAX_POINTS", 4)
    first, second = make_client(), make_client()
    create(first, dataset=upload(first, named(numbers())))
    stream = numbers(140, seed=1)

    for turn, piece in enumerate(np.split(stream, [7, 33, 34, 90])):
        observe((first, second)[turn % 2], piece)

    expected = DriftMonitor(numbers(), **QUICK).observe(stream).mmd2[79::20]
    assert np.allclose([point["mmd2"] for point in read(second)["history"]], expected, atol=1e-5)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda i: observe((first, second)[i % 2], stream[:10] + SHIFT), range(8)))
    assert (read(first)["seen"], len(read(first)["alarms"])) == (220, 1)


def test_each_observed_row_is_stored_before_its_reply(make_client):
    first, second = make_client(), make_client()
    create(first, dataset=upload(first, named(numbers())))

    for seen, row in enumerate(numbers(8, seed=1), 1):
        observe(first, row[None])
        assert read(second)["seen"] == seen


def test_live_rows_reach_the_monitor_and_a_promotion_changes_its_reference(client):
    register(client)
    register(client, model=adapted_model())
    create(client, model="m")

    predict(client, numbers(30, seed=1) + SHIFT, "m:2")  # Not the watched version.
    predict(client, numbers(40, seed=2) + SHIFT)
    before = wait_until(lambda: (monitor := read(client))["seen"] and monitor)
    assert (before["seen"], before["state"], before["version"]) == (40, "alarm", 1)

    client.put("/v1/models/m/aliases/production", json={"version": 2, "force": True})
    assert (read(client)["state"], read(client)["version"]) == ("ok", 2)
    predict(client, numbers(60, seed=3) + SHIFT)
    after = wait_until(lambda: (monitor := read(client))["seen"] == 100 and monitor)
    assert after["state"] == "ok"
    assert [point["version"] for point in after["history"]] == [1, 1, 2, 2, 2]


def test_rows_beyond_the_buffer_are_dropped_and_counted(make_client):
    client = make_client(monitor_buffer_rows=50)
    register(client)
    create(client, model="m:1")

    predict(client, numbers(120, seed=1))

    assert wait_until(lambda: read(client)["dropped"]) == 70
    assert read(client)["seen"] == 50
    assert metric(client, "kernelshift_monitor_dropped_rows_total", monitor="w") == 70


@pytest.mark.parametrize("block_cells", [4_000_000, 7000])
def test_too_many_rows_are_sampled_from_their_whole_length(make_client, monkeypatch, block_cells):
    monkeypatch.setattr(scoring, "BLOCK_CELLS", block_cells)
    client = make_client(monitor_buffer_rows=300)
    register(client)
    create(client, model="m", expected_run_length=10**6)

    predict(
        client, np.vstack([numbers(4500, seed=1), numbers(3000, seed=2) + SHIFT, numbers(1500)])
    )

    monitor = wait_until(lambda: (m := read(client))["seen"] + m["dropped"] == 9000 and m)
    assert 0.4 < monitor["alarms"][0]["seen"] / monitor["seen"] < 0.65


def test_a_stored_dataset_is_watched_only_on_request(client):
    register(client)
    create(client, model="m")
    dataset = upload(client, named(numbers(60, seed=1) + SHIFT))

    for body in ({"dataset": dataset}, {"dataset": dataset, "watch": True}):
        assert client.post("/v1/models/m/predict", json=body).is_success

    monitor = wait_until(lambda: (m := read(client))["seen"] and m)
    assert (monitor["seen"], monitor["state"]) == (60, "alarm")


def test_a_dead_column_of_live_rows_is_named_with_its_cause(client):
    register(client)
    create(client, model="m")

    for a, _, c in numbers(40, seed=1).tolist():
        answer = client.post("/v1/models/m/predict", json={"rows": [[a, None, c]]}).json()
        assert answer["unfamiliar"] == [True]

    (alarm,) = wait_until(lambda: read(client)["alarms"])
    assert [(each["name"], each["cause"]) for each in alarm["features"]] == [("b", "gaps")]


def test_the_memory_that_release_0_1_0_stored_is_carried_on(client):
    create(client, dataset=upload(client, named(numbers())))
    observe(client, numbers(15, seed=1) + SHIFT)
    with client.app.services.database.transaction() as db:
        monitor, file = db.scalars(select(Monitor)).one(), io.BytesIO()
        with np.load(io.BytesIO(monitor.memory)) as arrays:
            np.savez(file, **{name: arrays[name] for name in ("seen", "recent", "lags")})
        monitor.memory = file.getvalue()

    assert observe(client, numbers(5, seed=2) + SHIFT)["state"] == "alarm"


def test_the_webhook_is_retried_until_it_accepts(make_client, receiver, monkeypatch, caplog):
    monkeypatch.setattr(webhook, "FIRST_RETRY_SECONDS", 0)
    caplog.set_level(logging.INFO)
    receiver.statuses += [500, 307]
    client, _ = (make_client(webhook_url=receiver.url) for _ in range(2))
    register(client)
    create(client, model="m")

    (alarm,) = observe(client, numbers(30, seed=1) + SHIFT)["alarms"]

    wait_until(lambda: read(client)["alarms"][0]["webhook"] == "delivered")
    assert [body["id"] for body in receiver.bodies] == [alarm["id"]] * 3
    assert receiver.bodies[0].items() >= {"monitor": "w", "version": 1}.items()
    assert receiver.bodies[0]["columns"] == ["b"]
    assert "secret-path" not in caplog.text


def test_what_cannot_work_is_refused(client):
    register(client)
    dataset = upload(client, named(numbers()))
    cases = [
        ({}, 422, "exactly one"),
        ({"model": "nobody"}, 404, "nobody"),
        ({"dataset": "abc"}, 404, "abc"),
        ({"model": "m", "webhook_url": "x"}, 422, "webhook_url"),
        ({"model": "m", "window": 50}, 422, "150 reference rows"),
        ({"model": "m", "ignore": ["typo"]}, 422, "typo"),
        ({"dataset": dataset, "retrain": True}, 422, "needs a `model`"),
        ({"model": "m", "retrain": True}, 409, "no sources"),
        ({"model": "m@latest", "retrain": True}, 422, "without end"),
    ]
    for body, status, cause in cases:
        assert cause in create(client, status, **body)["detail"]
    assert client.get("/v1/monitors").json()["items"] == []

    create(client, dataset=dataset)
    create(client, 409, dataset=dataset)
    reply = client.post("/v1/monitors/w/observe", json={"rows": [[1, 2, 3], [1, 2]]})
    assert (reply.status_code, read(client)["seen"]) == (422, 0)
    assert client.delete(f"/v1/datasets/{dataset}").status_code == 409
    observe(client, numbers(40) + SHIFT)
    assert client.delete("/v1/monitors/w").status_code == 204
    assert client.get("/v1/monitors/w").status_code == 404
    assert client.delete(f"/v1/datasets/{dataset}").is_success


def test_no_key_without_data_sees_how_its_rows_compare_with_a_dataset(make_client):
    client = make_client(api_key="k" * 32)
    create(client, dataset=upload(client, named(numbers())))

    def send(*scopes):
        body, key = {"rows": (numbers(40) + SHIFT).tolist()}, key_with(client, "predict", *scopes)
        return client.post("/v1/monitors/w/observe", json=body, headers=key)

    assert "'data'" in send("read").json()["detail"]
    blind, full = send().json(), send("read", "data").json()

    assert (blind["state"], blind["seen"]) == ("alarm", 40)
    assert not any(blind[name] for name in ("mmd2", "threshold", "history", "alarms"))
    assert all(full[name] for name in ("mmd2", "threshold", "history", "alarms"))


def test_a_monitor_with_the_default_window_is_calibrated_once(client, monkeypatch):
    made = Mock(side_effect=DriftMonitor)
    monkeypatch.setattr(detectors, "DriftMonitor", made)

    create(client, dataset=upload(client, named(numbers())), window=None)
    observe(client, numbers(5))

    assert made.call_count == 1


def test_a_monitor_says_so_when_its_alias_is_gone(client):
    register(client)
    client.put("/v1/models/m/aliases/staging", json={"version": 1})
    create(client, model="m@staging")

    client.delete("/v1/models/m/aliases/staging")

    assert (read(client)["state"], read(client)["problem"]) == (
        "blind",
        "m@staging no longer exists.",
    )
    assert metric(client, "kernelshift_monitor_blind", monitor="w") == 1
    assert client.post("/v1/monitors/w/observe", json={"rows": [[1, 2, 3]]}).status_code == 404


@pytest.mark.slow
def test_state_and_undelivered_alarms_survive_a_kill(make_server, receiver):
    receiver.statuses += [503] * 1000
    server = make_server("--workers", "2", webhook_url=receiver.url)
    register(server.http)
    create(server.http, model="m")
    observe(server.http, numbers(50, seed=1))
    before = observe(server.http, numbers(25, seed=2) + SHIFT)

    server.kill()
    wait_until(lambda: not server.is_listening())  # Its HTTP processes outlive it for a moment.
    receiver.statuses.clear()
    server.start()

    wait_until(lambda: read(server.http)["alarms"][0]["webhook"] == "delivered")
    after = observe(server.http, numbers(5, seed=3))
    assert (after["state"], after["history"][:-1]) == ("alarm", before["history"])
    assert after["history"][-1]["seen"] == 80
