"""Components that go away, disks that fill and clients that leave."""

import resource
import socket
import sys

import psutil
import pytest

from kernelshift_server.platform.db import installation_id
from tests.server.backends import embedded_only, scale_out_only
from tests.server.models import named, numbers, register
from tests.server.models import upload as store
from tests.server.process import wait_until
from tests.server.training import (
    as_csv,
    blobs,
    finish,
    get_job,
    hard_job,
    predict,
    quick_job,
    submit,
    upload,
    version_numbers,
)

pytestmark = pytest.mark.slow
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="limits another process's files")


def serving_a_model(deployment):
    """The HTTP client of a service with one loaded model, and a body for more jobs."""
    http = deployment.start(job_lease_seconds=5).http
    body = quick_job(http)
    finish(http, submit(http, body))
    predict(http)
    assert http.get("/readyz").status_code == 200
    return http, body


def assert_degraded(http, cause):
    readiness = http.get("/readyz")
    assert readiness.status_code == 503
    assert cause in readiness.json()["detail"]
    assert http.get("/healthz").status_code == http.get("/v2/health/ready").status_code == 200
    assert predict(http)["labels"] == [0, 1]


def assert_recovers(deployment, jobs):
    http = deployment.http
    wait_until(lambda: http.get("/readyz").status_code == 200)
    for job in jobs:
        finish(http, job)
    assert version_numbers(http) == list(range(1, len(jobs) + 2))
    deployment.assert_nothing_half_stored(after_kills=True)


@scale_out_only
def test_redis_flushed_and_restarted(deployment, components):
    http, body = serving_a_model(deployment)
    worker = psutil.Process(deployment.workers[0].process.pid)
    worker.suspend()
    jobs = [submit(http, body) for _ in range(4)]
    with deployment.database.transaction() as db:
        queue = f"kernelshift-{installation_id(db)}"
    wait_until(lambda: components.redis.execute("LLEN", queue) == "4")
    components.redis.execute("FLUSHALL")
    wait_until(lambda: components.redis.execute("LLEN", queue) == "4")

    components.redis.stop()
    worker.resume()
    assert_degraded(http, "broker")
    jobs += [submit(http, body) for _ in range(2)]
    components.redis.start()

    assert_recovers(deployment, jobs)


@scale_out_only
def test_postgresql_restarted_during_a_job(deployment, components):
    http, body = serving_a_model(deployment)
    jobs = [submit(http, hard_job(http, 3_000)), submit(http, body)]
    deployment.wait_for_training(jobs[0])

    components.postgresql.stop()
    # Long enough for the training to end with nowhere to commit.
    wait_until(lambda: "postponed" in deployment.workers[0].log.read_text())
    assert_degraded(http, "database")
    refused = http.post("/v1/jobs", json=body)
    assert (refused.status_code, "Retry-After" in refused.headers) == (503, True)
    components.postgresql.start()

    assert_recovers(deployment, jobs)


@scale_out_only
def test_the_store_down_for_a_while(deployment, components):
    http, body = serving_a_model(deployment)

    components.store.stop()
    assert_degraded(http, "file store")
    assert http.post("/v1/datasets", content=as_csv(blobs(10)[0])).status_code == 503
    job = submit(http, body)
    # More tries than crashes are allowed: an outage must not count against the job.
    wait_until(lambda: get_job(http, job)["attempts"] > 3)
    wait_until(lambda: "file store is not answering" in get_job(http, job)["stage"])
    components.store.start()

    assert_recovers(deployment, [job])
    assert len(http.get("/v1/datasets").json()["items"]) == 2


@linux_only
def test_a_full_disk_during_an_upload(deployment):
    http = deployment.start().http
    server = psutil.Process(deployment.server.process.pid)
    X, y = blobs(100_000)

    server.rlimit(resource.RLIMIT_FSIZE, (2 * 2**20, resource.RLIM_INFINITY))
    refused = http.post("/v1/datasets", content=as_csv(X, y))
    assert refused.status_code == 507
    assert "disk is full" in refused.json()["detail"]
    assert http.get("/v1/datasets").json()["items"] == []
    deployment.assert_nothing_half_stored()

    server.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    upload(http, X, y)


@linux_only
@embedded_only
def test_a_full_disk_while_a_dataset_is_scored(deployment):
    http = deployment.start().http
    register(http)
    small, large = ({"dataset": store(http, named(numbers(rows)))} for rows in (1_000, 150_000))
    expected = http.post("/v1/models/m/predict", json=large).json()
    assert len(expected["labels"]) == len(expected["probabilities"]) == 150_000

    psutil.Process(deployment.server.process.pid).rlimit(resource.RLIMIT_FSIZE, (0, 0))
    assert len(http.post("/v1/models/m/predict", json=small).json()["scores"]) == 1_000
    assert http.post("/v1/models/m/predict", json=large).status_code == 507
    table = http.post("/v1/models/m/predict", json=large, headers={"Accept": "text/csv"})
    assert table.text.count("\n") == 150_001


@linux_only
def test_a_full_disk_during_a_save(deployment):
    http = deployment.start().http
    # Its data compresses to far less than the limit, and its model holds far more.
    X, y = blobs(3_000, gap=0.5)
    body = {"model": "blobs", "sources": [upload(http, X.round(), y)], "method": "svm"}
    finish(http, submit(http, body))
    (trainer,) = deployment.trainers()

    trainer.rlimit(resource.RLIMIT_FSIZE, (64_000, resource.RLIM_INFINITY))
    assert "disk is full" in finish(http, submit(http, body), "failed")["error"]
    assert version_numbers(http) == [1]
    deployment.assert_nothing_half_stored()

    trainer.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert finish(http, submit(http, body))["result"]["version"] == 2


def test_a_client_that_leaves_during_an_upload(deployment):
    http = deployment.start().http
    rows = as_csv(*blobs(20_000)).encode() + b"\n"  # Whole rows, so a valid file as it stands.
    head = f"POST /v1/datasets HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {2 * len(rows)}\r\n"

    with socket.create_connection(("127.0.0.1", deployment.server.port)) as connection:
        connection.sendall(head.encode() + b"\r\n" + rows)
        wait_until(lambda: list(deployment.folder.glob("*/scratch/*/*")))

    deployment.assert_nothing_half_stored()
    assert http.get("/v1/datasets").json()["items"] == []
    assert "Traceback" not in deployment.server.log.read_text()
