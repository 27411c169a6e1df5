"""Processes that die, freeze or are told to stop."""

import io
import os
import random
import signal
import time
from contextlib import suppress

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sqlalchemy import func, select

from kernelshift_server.jobs.tables import UNFINISHED, Job
from kernelshift_server.platform.db import lock
from kernelshift_server.registry.tables import Version
from tests.server.backends import embedded_only
from tests.server.process import wait_until
from tests.server.training import (
    finish,
    get_job,
    hard_job,
    predict,
    quick_job,
    submit,
    version_numbers,
)

pytestmark = pytest.mark.slow

JOBS, KILLS = 100, 30
SECONDS_OF_WORK, MINUTES_OF_WORK = 3_000, 40_000  # Rows of a hard job.


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_job_outlives_its_training_process_and_then_its_runner(deployment):
    # Embedded, the restart itself must free the job: this lease outlasts the test.
    lease = 4 if deployment.components else 3600
    job, trainer = deployment.start_training(SECONDS_OF_WORK, job_lease_seconds=lease)
    trainer.kill()

    trainer = deployment.wait_for_training(job, attempt=2)
    deployment.runners[0].kill()
    wait_until(lambda: is_gone(trainer))
    deployment.runners[0].start()

    http = deployment.http
    assert finish(http, job)["attempts"] >= 3
    assert version_numbers(http) == [1]
    assert predict(http)["version"] == 1
    deployment.assert_nothing_half_stored(after_kills=True)


def test_a_hundred_jobs_through_thirty_kills_give_one_version_each(deployment):
    http = deployment.start(at_once=2 if deployment.components else 1, job_lease_seconds=4).http
    body, rng = quick_job(http, rows=1_000), random.Random(0)

    def count(*conditions):
        with deployment.database.transaction() as db:
            return db.scalar(select(func.count()).select_from(Job).where(*conditions))

    # Jobs arrive a few at a time, so that each kill meets some in flight on any machine.
    jobs = []
    kinds = ["trainer", "runner", "server"] * (KILLS // 3)
    rng.shuffle(kinds)
    for kills, kind in enumerate(kinds, 1):
        ended = count(Job.state.not_in(UNFINISHED))
        jobs += [submit(http, body, seed=seed) for seed in range(len(jobs), kills * JOBS // KILLS)]
        wait_until(lambda ended=ended: count(Job.state.not_in(UNFINISHED)) > ended, 120)
        time.sleep(rng.uniform(0, 0.05))
        if kind == "trainer":
            rng.choice(wait_until(deployment.trainers)).kill()
        else:
            victim = rng.choice(deployment.runners if kind == "runner" else deployment.servers)
            victim.kill()
            victim.start()

    ends = [finish(http, job) for job in jobs]
    assert sum(job["attempts"] for job in ends) >= JOBS + KILLS // 10, (
        "too few kills met a running job"
    )
    assert version_numbers(http) == list(range(1, JOBS + 1))
    with deployment.database.transaction() as db:
        made_by = {version.job_id: version.number for version in db.scalars(select(Version))}
    assert made_by == {job["id"]: job["result"]["version"] for job in ends}
    for number in range(1, JOBS + 1):
        assert predict(http, f"blobs:{number}")["labels"] == [0, 1]
    deployment.assert_nothing_half_stored(after_kills=True)


def test_the_late_result_of_a_paused_runner_is_discarded(deployment):
    http = deployment.start(job_lease_seconds=3).http
    job = submit(http, hard_job(http, SECONDS_OF_WORK))
    other = deployment.add_server().http if not deployment.components else http
    trainer = deployment.wait_for_training(job)
    runner = trainer.parent()
    # The lock keeps the runner from freezing inside SQLite. On PostgreSQL it may freeze in a
    # transaction, which the database must then end.
    with deployment.database.transaction() as db:
        lock(db, Job, job)
        trainer.suspend()
        if deployment.components:
            time.sleep(1)
        runner.suspend()
        wait_until(lambda: runner.status() == psutil.STATUS_STOPPED)
    wait_until(lambda: get_job(other, job)["state"] == "queued")
    if deployment.components:
        deployment.add_worker()
        finish(other, job)

    # The training process goes first, so that nobody stops it before it tries to commit.
    trainer.resume()
    wait_until(lambda: "late result" in deployment.runners[0].log.read_text())
    assert version_numbers(other) == ([1] if deployment.components else [])
    runner.resume()

    assert finish(other, job)["attempts"] == 2
    assert version_numbers(other) == [1]
    deployment.assert_nothing_half_stored()


def test_cancel_frees_the_core_and_the_next_job_runs(deployment):
    job, trainer = deployment.start_training(MINUTES_OF_WORK)
    http = deployment.http
    assert trainer.nice() >= 10

    assert http.post(f"/v1/jobs/{job}/cancel").json()["state"] == "cancelled"
    before = last = trainer.cpu_times().user
    with suppress(psutil.NoSuchProcess):
        while last - before < 2 and not is_gone(trainer):
            last = trainer.cpu_times().user
            time.sleep(0.01)
    assert is_gone(trainer)

    deployment.assert_next_job_runs()
    assert get_job(http, job)["state"] == "cancelled"


def test_three_crashes_fail_a_job_for_good(deployment):
    job, _ = deployment.start_training(MINUTES_OF_WORK)
    for attempt in (1, 2, 3):
        deployment.wait_for_training(job, attempt).kill()

    error = finish(deployment.http, job, "failed")["error"]
    assert "crashed 3 times. It was killed (SIGKILL)" in error
    deployment.assert_next_job_runs()


def test_a_runner_that_is_asked_to_stop_hands_its_job_back(deployment):
    job, trainer = deployment.start_training(MINUTES_OF_WORK, job_lease_seconds=3600)

    os.killpg(deployment.runners[0].process.pid, signal.SIGTERM)  # As systemd signals all.
    deployment.runners[0].process.wait(60)

    assert is_gone(trainer)
    with deployment.database.transaction() as db:
        row = db.get(Job, job)
    assert (row.state, row.crashes, row.losses) == ("queued", 0, 0)


def test_the_time_budget_fails_that_job_alone(deployment):
    http = deployment.start(job_seconds=15).http
    slow, quick = submit(http, hard_job(http, MINUTES_OF_WORK)), submit(http, quick_job(http))

    failed = finish(http, slow, "failed")
    assert "time budget of 15 seconds" in failed["error"]
    assert failed["attempts"] == 1
    assert finish(http, quick)["result"]["version"] == 1


def test_the_memory_budget_fails_that_job_alone(deployment):
    http = deployment.start(job_memory_bytes=500 * 2**20).http
    # A small file, but 40 columns of a million rows are 320 MB for each copy in memory.
    cycle, file = np.arange(1_000_000) % 7, io.BytesIO()
    pq.write_table(pa.table({f"x{i}": cycle for i in range(40)} | {"y": cycle % 2}), file)
    source = http.post("/v1/datasets?format=parquet&label=y", content=file.getvalue()).json()["id"]
    large = submit(http, {"model": "blobs", "sources": [source], "method": "svm"})
    small = submit(http, quick_job(http))

    assert "memory budget of 500 MiB" in finish(http, large, "failed")["error"]
    assert finish(http, small)["result"]["version"] == 1


@embedded_only
def test_one_of_several_http_processes_runs_the_jobs_and_another_takes_over(deployment):
    job, trainer = deployment.start_training(
        SECONDS_OF_WORK, "--workers", "2", job_lease_seconds=3600
    )
    http, in_charge = deployment.http, trainer.parent()
    in_charge.kill()
    wait_until(lambda: is_gone(in_charge))

    http.headers["Connection"] = "close"  # So that both processes get requests.
    with suppress(Exception):
        http.get("/healthz")  # Uses up a connection to the dead process.
    assert finish(http, job)["attempts"] == 2
    body = quick_job(http)
    for other in [submit(http, body) for _ in range(6)]:
        assert finish(http, other)["attempts"] == 1
    assert version_numbers(http) == list(range(1, 8))
    assert len(deployment.trainers()) == 1
