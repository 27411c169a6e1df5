"""Submitting, finding, cancelling and forgetting jobs."""

import threading
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import delete, exists, func, select, update
from sqlalchemy.orm import Session

from kernelshift.errors import InvalidInput
from kernelshift_server.datasets.service import get_dataset
from kernelshift_server.errors import Conflict, NotFound, Overloaded
from kernelshift_server.jobs.checks import check_training
from kernelshift_server.jobs.leases import finished
from kernelshift_server.jobs.schemas import JobCreate
from kernelshift_server.jobs.tables import TRAINING, UNFINISHED, Job, State
from kernelshift_server.platform.db import after_commit, insert, now
from kernelshift_server.registry.service import task_of
from kernelshift_server.registry.tables import Version
from kernelshift_server.settings import Settings

job_submitted = threading.Event()
"""Spares a new job the wait for the next poll."""


def submit_training(
    db: Session,
    settings: Settings,
    request: JobCreate,
    *,
    idempotency_key: str | None = None,
    alias: str | None = None,
    earlier_targets: Sequence[str] = (),
    collected: Sequence[str] = (),
) -> Job:
    """Queue a job that passes every check that needs no rows. Its version gets `alias`.

    It also learns from the labelled rows of `earlier_targets`. A monitor made the `collected` ones.
    """
    # Left out unless set, so that a request still equals its job from before it had the field.
    unset = {name for name in ("force", "task") if not getattr(request, name)}
    spec = request.model_dump(exclude=unset) | {"alias": alias}
    if earlier_targets:
        spec["earlier_targets"] = list(earlier_targets)
    if collected:
        spec["collected"] = list(collected)
    # A repeated request is answered even if its datasets have been deleted since.
    if earlier := _submitted_before(db, idempotency_key, spec):
        return earlier
    sources = [get_dataset(db, id) for id in request.sources]
    target = None if request.target is None else get_dataset(db, request.target)
    check_training(request, sources, target, settings, task_of(db, request.model))
    datasets = [dataset.id for dataset in (*sources, target) if dataset]
    return submit(
        db,
        settings,
        kind=TRAINING,
        model=request.model,
        spec=spec,
        datasets=[*datasets, *earlier_targets],
        idempotency_key=idempotency_key,
    )


def submit(
    db: Session,
    settings: Settings,
    *,
    kind: str,
    spec: dict[str, Any],
    model: str | None = None,
    datasets: Sequence[str] = (),
    idempotency_key: str | None = None,
) -> Job:
    """Queue a job of any kind. Its `datasets` cannot be deleted until it ends."""
    for id in sorted(datasets):  # One order for all, or two submissions could deadlock.
        get_dataset(db, id, locked=True)
    queued = db.scalar(select(func.count()).where(Job.state == State.queued)) or 0
    if queued >= settings.max_queued_jobs:
        raise Overloaded(
            f"{queued} jobs are waiting, which is the limit. Retry when some have run."
        )
    values = {"kind": kind, "model": model, "spec": spec, "datasets": list(datasets)}
    statement = insert(db, Job).values(**values, idempotency_key=idempotency_key)
    inserted = db.scalar(statement.on_conflict_do_nothing().returning(Job))
    job = inserted or _submitted_before(db, idempotency_key, spec)
    assert job is not None
    after_commit(db, job_submitted.set)
    return job


def get_job(db: Session, job_id: str) -> Job:
    job = db.get(Job, job_id) if job_id.isalnum() else None
    if job is None:
        raise NotFound(
            f"There is no job {job_id[:100]!r}, or it has expired. GET /v1/jobs lists them."
        )
    return job


def training_of(db: Session, version: Version) -> dict[str, Any] | None:
    """The request of the job that trained a version, or the one that it was derived from."""
    return db.get_one(Job, version.job_id).spec if version.job_id else version.training


def cancel(db: Session, job_id: str) -> Job:
    """End the job now; its runner notices and kills the process. Cancelling twice is harmless."""
    job = get_job(db, job_id)
    unfinished = update(Job).where(Job.id == job_id, Job.state.in_(UNFINISHED))
    db.execute(unfinished.values(finished(State.cancelled)))
    db.refresh(job)
    if job.state != State.cancelled:
        raise Conflict(f"Job {job_id} has already {job.state}, so there is nothing to cancel.")
    return job


def unfinished_jobs_using(db: Session, dataset_id: str) -> list[str]:
    jobs = db.execute(select(Job.id, Job.datasets).where(Job.state.in_(UNFINISHED)))
    return sorted(job_id for job_id, datasets in jobs if dataset_id in datasets)


def expire_jobs(db: Session, settings: Settings) -> None:
    """Forget old jobs. One whose version still exists stays, as retraining repeats its request."""
    if settings.job_retention_seconds is None:
        return
    oldest = now() - timedelta(seconds=settings.job_retention_seconds)
    has_version = exists().where(Version.job_id == Job.id)
    db.execute(delete(Job).where(Job.finished_at < oldest, ~has_version))


def _submitted_before(db: Session, key: str | None, spec: dict[str, Any]) -> Job | None:
    job = db.scalar(select(Job).where(Job.idempotency_key == key)) if key else None
    if job and job.spec != spec:
        raise InvalidInput(
            f"The Idempotency-Key {key!r} belongs to job {job.id}, which was a different request. "
            "Use a new key for each new job."
        )
    return job
