"""Rows sent in quick succession, which wait in memory between commits."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sqlalchemy import select

from kernelshift import DriftMonitor
from kernelshift_server.errors import Unavailable
from kernelshift_server.monitors import observer, stream
from kernelshift_server.monitors.tables import Monitor
from tests.server.keys import key_with
from tests.server.models import named, numbers, numeric_model, register, upload
from tests.server.monitors.test_monitors import QUICK, SHIFT, create, observe, read
from tests.server.process import wait_until

OBSERVE = "/v1/monitors/w/observe"


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """Rows wait for a commit however slow the machine is."""
    monkeypatch.setattr(stream, "OPEN_SECONDS", 600)


def stored(client):
    with client.app.services.database.transaction() as db:
        return db.scalars(select(Monitor)).one()


def one_by_one(client, rows):
    return [observe(client, [row]) for row in rows.tolist()]


def watching(client, rows=0):
    register(client)
    create(client, model="m")
    one_by_one(client, numbers(rows, seed=1))
    return client


def test_replies_are_those_of_a_commit_for_each_row(make_client, monkeypatch):
    rows = np.vstack([numbers(50, seed=1), numbers(25, seed=2) + SHIFT])
    client = watching(make_client())
    replies = one_by_one(client, rows)
    assert stored(client).seen < 75
    statistics = {
        name: pytest.approx(replies[-1][name], abs=1e-5) for name in ("mmd2", "threshold")
    }
    assert read(client) == replies[-1] | statistics
    client.delete("/v1/monitors/w")
    create(client, model="m")
    monkeypatch.setattr(stream, "OPEN_SECONDS", 0)

    for reply, plain in zip(replies, one_by_one(client, rows), strict=True):
        assert list(reply) == list(plain)
        for name in ("seen", "state", "mmd2", "threshold"):
            assert reply[name] == pytest.approx(plain[name], abs=1e-5)
        for name in ("history", "alarms"):
            assert [each["seen"] for each in reply[name]] == [each["seen"] for each in plain[name]]
    assert replies[-1]["state"] == "alarm"


def test_an_alarm_and_each_whole_window_are_committed_before_the_reply(client):
    watching(client, 30)

    for row in (numbers(30, seed=2) + SHIFT).tolist():
        reply, monitor = observe(client, [row]), stored(client)
        assert (reply["state"] == "alarm") == (monitor.alarm_id is not None)
        assert monitor.seen // QUICK["window"] == reply["seen"] // QUICK["window"]
    assert monitor.alarm_id


def test_waiting_rows_are_committed_after_a_while_and_through_an_outage(client, monkeypatch):
    watching(client, 5)
    failures, observe_stored = [Unavailable("Down.")], observer.observe

    def failing_once(*arguments):
        if failures:
            raise failures.pop()
        return observe_stored(*arguments)

    assert stored(client).seen == 2
    monkeypatch.setattr(observer, "observe", failing_once)
    client.app.services.observer._streams["w"].close()

    wait_until(lambda: stored(client).seen == 5)
    assert not failures


def test_waiting_rows_are_committed_at_shutdown(client):
    watching(client, 5).app.services._drain()

    assert stored(client).seen == 5


def test_processes_that_take_turns_commit_every_row_in_order(make_client):
    clients, rows = (watching(make_client()), make_client()), numbers(45, seed=1)

    replies = [
        observe(clients[i // 3 % 2 if i > 5 else i % 2], [row])
        for i, row in enumerate(rows.tolist())
    ]

    assert [reply["seen"] for reply in replies] == list(range(1, 46))
    expected = DriftMonitor(numeric_model(), **QUICK).observe(rows).mmd2[-1]
    assert stored(clients[0]).mmd2 == pytest.approx(expected, abs=1e-5)


def test_no_row_is_lost_or_repeated_among_threads_and_processes(make_client):
    clients = watching(make_client(), 5), make_client()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda i: observe(clients[i > 100 and i % 2], numbers(1, i)), range(130)))

    assert [read(client) for client in clients][-1]["seen"] == 135


def test_rows_from_before_another_processs_reset_stay_out_of_the_new_window(make_client):
    first, second = watching(make_client(), 5), make_client()

    second.post("/v1/monitors/w/reset")

    assert observe(first, numbers(19, seed=2))["mmd2"] is None
    assert read(first)["seen"] == 24


def test_a_promotion_or_a_deletion_holds_from_the_next_row(client):
    watching(client, 5)
    register(client, model=numeric_model(by=1))
    client.put("/v1/models/m/aliases/production", json={"version": 2}).raise_for_status()

    reply = observe(client, numbers(1))

    assert (reply["version"], reply["seen"]) == (2, 6)
    client.delete("/v1/monitors/w")
    assert client.post(OBSERVE, json={"rows": [[1, 2, 3]]}).status_code == 404


def test_scopes_and_bad_bodies_are_treated_as_ever(make_client):
    client = make_client(api_key="k" * 32)
    create(client, dataset=upload(client, named(numbers())))
    keys = {
        scopes: key_with(client, *scopes.split()) for scopes in ("read", "predict", "predict read")
    }
    one_by_one(client, numbers(25, seed=1))

    replies = {
        s: client.post(OBSERVE, json={"rows": [[0, 0, 0]]}, headers=k) for s, k in keys.items()
    }

    assert [reply.status_code for reply in replies.values()] == [403, 200, 403]
    assert [replies["predict"].json()[name] for name in ("seen", "mmd2", "history")] == [
        26,
        None,
        [],
    ]
    for body in ('{"rows": []}', '{"rows": [[1, 2]]}', '{"rows": [[1, 2, 3]], "x": 1}', "{"):
        assert client.post(OBSERVE, content=body).status_code == 422
    assert stored(client).seen == 20
    assert read(client)["seen"] == 26
