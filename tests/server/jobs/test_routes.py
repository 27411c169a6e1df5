import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest
from sqlalchemy import event, update

from kernelshift.methods import METHODS
from kernelshift.training import train
from kernelshift_server.jobs import attempt, leases, service, training
from kernelshift_server.jobs.runner import Runner
from kernelshift_server.jobs.tables import Job
from kernelshift_server.platform.db import now
from kernelshift_server.settings import DAY, Settings
from tests.server.backends import stored_files
from tests.server.training import (
    blobs,
    finish,
    get_job,
    predict,
    quick_job,
    submit,
    upload,
    version_numbers,
)


@pytest.fixture
def backend(components, monkeypatch):
    """Nothing runs jobs here but the tests themselves."""
    monkeypatch.setattr(Runner, "run_waiting_jobs", lambda self: None)
    monkeypatch.setattr(Runner, "keep_warm", lambda self: None)
    return components.new_installation() if components else {}


@pytest.fixture
def body(client):
    return quick_job(client)


def run_next(client):
    """What a training process does with the oldest job, on this thread."""
    state = client.app.services
    with state.database.transaction() as db:
        lease = leases.claim(db, runner="test", seconds=600)
    return attempt.run_attempt(lease, state.settings, state.database, state.storage)


def test_a_job_from_submission_to_a_served_version(client, body):
    accepted = client.post("/v1/jobs", json=body | {"seed": 7})
    assert accepted.status_code == 202
    job = client.get(accepted.headers["Location"], params={"wait": 0.05}).json()
    assert (job["state"], job["progress"], job["result"]) == ("queued", 0, None)
    assert client.delete(f"/v1/datasets/{body['target']}").status_code == 409

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(finish, client, job["id"])
        run_next(client)
    done = waiting.result()

    assert (done["progress"], done["result"]) == (1, {"model": "blobs", "version": 1})
    card = client.get("/v1/models/blobs").json()
    assert (card["method"], card["seed"]) == ("svm_mmd", 7)
    assert [(use["role"], use["id"]) for use in card["datasets"]] == [
        ("source", body["sources"][0]),
        ("target", body["target"]),
    ]
    assert client.delete(f"/v1/datasets/{body['target']}").is_success
    assert predict(client)["labels"] == [0, 1]
    assert client.post(f"/v1/jobs/{job['id']}/cancel").status_code == 409


def test_a_promotion_is_served_at_once_unless_it_would_break_callers(client, body):
    def run(**changes):
        job = submit(client, body, **changes)
        run_next(client)
        return finish(client, job)["result"], predict(client)["version"]

    assert run()[1] == 1
    assert run()[1] == 1
    assert run(promote=True)[1] == 3
    result, served = run(promote=True, ignore=["x7"])
    assert (result["version"], served) == (4, 3)
    assert "other columns" in result["not_promoted"]


def test_what_can_be_seen_at_once_is_refused_at_once(client, body):
    X, _ = blobs(20)
    refusals = [
        ({"method": "forest"}, 422, "no method 'forest'"),
        ({"params": {"gama": 1}}, 422, "gama"),
        ({"params": {"C": -1}}, 422, "C"),
        ({"params": {"positive": "cat", "threshold": 0.2}}, 422, "cat"),
        ({"target": None}, 422, "needs a `target`"),
        ({"target": "nothing"}, 404, "nothing"),
        ({"target": upload(client, X[:, :5])}, 422, "x5"),
        ({"sources": []}, 422, "sources"),
        ({"sources": body["sources"] * 2}, 422, "twice"),
        ({"sources": [body["target"]]}, 422, "no labelled rows"),
        ({"sources": [upload(client, X, np.ones(20, int))]}, 422, "only one class"),
        ({"ignore": ["x99"]}, 422, "x99"),
        ({"weight": "mass"}, 422, "mass"),
        ({"model": "a/b"}, 422, "model"),
        ({"seed": -1}, 422, "seed"),
        ({"promot": True}, 422, "promot"),
    ]
    for change, status, cause in refusals:
        response = client.post("/v1/jobs", json=body | change)
        assert response.status_code == status, change
        assert cause in response.json()["detail"], change
    assert client.get("/v1/jobs").json()["items"] == []


def test_a_fault_in_the_rows_fails_the_job_with_its_cause(client, body):
    submit(client, body, weight="x3")  # Half of its values are negative.
    last = run_next(client)
    assert last.how == "failed"
    assert "negative" in last.reason
    assert version_numbers(client) == []


def test_an_idempotency_key_gives_one_job(client, body):
    def post(body, key="k"):
        return client.post("/v1/jobs", json=body, headers={"Idempotency-Key": key})

    first = post(body).json()["id"]
    assert post(body, "other").json()["id"] != first
    assert first in post(body | {"seed": 1}).json()["detail"]
    for job in client.get("/v1/jobs").json()["items"]:
        client.post(f"/v1/jobs/{job['id']}/cancel")
    client.delete(f"/v1/datasets/{body['target']}").raise_for_status()
    assert post(body).json()["id"] == first


def test_the_queue_is_bounded_and_cancelling_makes_room(make_client):
    client = make_client(max_queued_jobs=2)
    body = quick_job(client)
    first, second = submit(client, body), submit(client, body)
    refused = client.post("/v1/jobs", json=body)
    assert (refused.status_code, "Retry-After" in refused.headers) == (429, True)

    for _ in range(2):
        assert client.post(f"/v1/jobs/{first}/cancel").json()["state"] == "cancelled"
    third = submit(client, body, model="other")

    queued = client.get("/v1/jobs", params={"state": "queued"}).json()["items"]
    assert [job["id"] for job in queued] == [third, second]
    assert [job["id"] for job in client.get("/v1/jobs?model=other").json()["items"]] == [third]
    assert client.get("/v1/jobs/nothing").status_code == 404


def test_following_a_job_does_not_read_its_request(client, body):
    """That of a shift test can hold a whole body of rows."""
    job, statements = submit(client, body), []
    engine = client.app.services.database.engine
    event.listen(engine, "before_cursor_execute", lambda *args: statements.append(args[2]))
    assert client.get("/v1/jobs?model=blobs").json()["items"] == [get_job(client, job)]
    assert "jobs.stage" in str(statements)
    assert "jobs.spec" not in str(statements)


def test_old_jobs_expire_on_request_unless_their_version_exists(client, body):
    state = client.app.services
    with_version, version_deleted, cancelled, waiting = (submit(client, body) for _ in range(4))
    for _ in range(2):
        run_next(client)
    client.delete("/v1/models/blobs:2").raise_for_status()
    client.post(f"/v1/jobs/{cancelled}/cancel")

    def left_after(days, retention=90 * DAY):
        then = now() - timedelta(days)
        with state.database.transaction() as db:
            db.execute(update(Job).values(created_at=then))
            db.execute(update(Job).where(Job.id != waiting).values(finished_at=then))
            service.expire_jobs(db, Settings(job_retention_seconds=retention))
        return {job["id"] for job in client.get("/v1/jobs").json()["items"]}

    assert len(left_after(days=10_000, retention=None)) == 4
    assert left_after(days=89) == {with_version, version_deleted, cancelled, waiting}
    assert left_after(days=91) == {with_version, waiting}


@pytest.mark.parametrize("successor_ends_first", [False, True])
def test_an_attempt_that_is_taken_over_stores_nothing(
    client, body, monkeypatch, successor_ends_first
):
    job, state = submit(client, body), client.app.services

    def lose_the_lease_and_train(*args, **kwargs):
        monkeypatch.setattr(training, "train", train)
        with state.database.transaction() as db:
            leases.recover(db, dead_runner="test")
        if successor_ends_first:
            run_next(client)
        return train(*args, **kwargs)

    monkeypatch.setattr(training, "train", lose_the_lease_and_train)
    assert run_next(client).how == "discarded"
    if not successor_ends_first:
        run_next(client)

    assert finish(client, job)["attempts"] == 2
    assert version_numbers(client) == [1]
    assert len(stored_files(state.storage)) == 3  # Two datasets and a model.


def test_twenty_jobs_that_finish_together_get_versions_1_to_20(client, body, monkeypatch):
    jobs = [submit(client, body) for _ in range(20)]
    together, add_version = threading.Barrier(20, timeout=120), training.add_version

    def add_version_together(*args, **kwargs):
        together.wait()
        return add_version(*args, **kwargs)

    monkeypatch.setattr(training, "add_version", add_version_together)
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(run_next, [client] * 20))

    assert sorted(finish(client, job)["result"]["version"] for job in jobs) == list(range(1, 21))
    assert client.get("/v1/models/blobs").json()["version"] == 1


def test_methods_are_listed_with_their_schemas(client):
    methods = {item["name"]: item for item in client.get("/v1/methods").json()["items"]}
    assert list(methods) == list(METHODS)
    assert "constraint" in methods["svm_mmd"]["params"]["properties"]
    assert not methods["svm"]["needs_target"]


def test_an_unreliable_version_replaces_a_working_one_only_by_force(client, body):
    def run(**changes):
        job = submit(client, body, promote=True, **changes)
        run_next(client)
        return get_job(client, job)["result"]

    run()
    noise = [upload(client, *blobs(200, gap=0))]

    skipped = run(sources=noise)
    file = client.get("/v1/models/blobs:2/artifact").content
    uploaded = client.post("/v1/models/blobs/versions?promote=true", content=file)

    assert "`unreliable`" in skipped["not_promoted"]
    assert (uploaded.status_code, predict(client)["version"]) == (409, 1)
    assert run(sources=noise, force=True) == {"model": "blobs", "version": 3}
    assert predict(client)["version"] == 3


def test_a_failed_job_quotes_no_stored_cell(client):
    def stored(content, **query):
        return client.post("/v1/datasets", content=content, params=query).json()["id"]

    source, target = stored("c,y\n" + "red,a\nblue,b\n" * 20, label="y"), stored("c\n4711\n4712\n")

    submit(client, {"model": "m", "sources": [source], "target": target})

    end = str(run_next(client))
    assert ("failed" in end, "column 'c'" in end, "4711" in end) == (True, True, False)
