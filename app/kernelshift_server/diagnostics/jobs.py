"""Diagnostics that are too long for a request."""

from collections.abc import Sequence
from datetime import timedelta
from functools import cache
from typing import Any

from sqlalchemy import delete
from sqlalchemy.orm import Session

from kernelshift.model import Model
from kernelshift_server.diagnostics import service
from kernelshift_server.diagnostics.schemas import (
    MatrixRequest,
    MMDDetails,
    MMDRead,
    MMDRequest,
    MMDSummary,
)
from kernelshift_server.diagnostics.sources import ModelLoader, Source, find_sources
from kernelshift_server.diagnostics.tables import JobDetails
from kernelshift_server.errors import Conflict, NotFound
from kernelshift_server.jobs.kinds import Work
from kernelshift_server.jobs.service import get_job, submit
from kernelshift_server.jobs.tables import Job, State
from kernelshift_server.platform.db import now
from kernelshift_server.registry.service import resolve
from kernelshift_server.registry.weights import load_stored
from kernelshift_server.settings import Settings

TEST, MATRIX = "mmd", "mmd_matrix"


def queue(
    db: Session, settings: Settings, request: MMDRequest | MatrixRequest, sources: Sequence[Source]
) -> Job:
    samples = [source.sample for source in sources]
    if isinstance(request, MMDRequest):
        kind, pinned = TEST, request.model_copy(update={"a": samples[0], "b": samples[1]})
        spec = pinned.model_dump()
    else:
        kind, spec = MATRIX, request.model_copy(update={"samples": samples}).model_dump()
    datasets = list(dict.fromkeys(source.dataset.id for source in sources if source.dataset))
    return submit(db, settings, kind=kind, spec=spec, datasets=datasets)


def run_test(work: Work, spec: dict[str, Any]) -> dict[str, Any]:
    request = MMDRequest(**spec)
    reply = service.run_test(request, _sources(work, request), work.storage, _loader(work))
    details = reply.model_dump(mode="json", include=set(MMDDetails.model_fields))
    if any(details.values()):
        work.outcome.add(JobDetails(job_id=work.job_id, details=details))
    return reply.model_dump(mode="json", include=set(MMDSummary.model_fields))


def run_matrix(work: Work, spec: dict[str, Any]) -> dict[str, Any]:
    request = MatrixRequest(**spec)
    reply = service.run_matrix(request, _sources(work, request), work.storage, _loader(work))
    return reply.model_dump(mode="json")


def _sources(work: Work, request: MMDRequest | MatrixRequest) -> list[Source]:
    with work.database.transaction() as db:
        return find_sources(db, request, work.settings)


def _loader(work: Work) -> ModelLoader:
    @cache
    def load_model(ref: str) -> Model:
        with work.database.transaction() as db:
            version = resolve(db, ref)
        return load_stored(work.storage, version.file, version.weights)

    return load_model


def read_test(db: Session, job_id: str, *, with_details: bool) -> MMDRead:
    job = get_job(db, job_id)
    if job.kind != TEST:
        raise NotFound(f"Job {job_id} is not a shift test. GET /v1/jobs/{job_id} has its result.")
    if job.state != State.succeeded or job.result is None:
        raise Conflict(f"Job {job_id} is {job.state}. GET /v1/jobs/{job_id}?wait=60 follows it.")
    stored = db.get(JobDetails, job_id) if with_details else None
    return MMDRead(**job.result, **(stored.details if stored else {}))


def expire_details(db: Session, settings: Settings) -> None:
    oldest = now() - timedelta(seconds=settings.monitor_retention_seconds)
    db.execute(delete(JobDetails).where(JobDetails.created_at < oldest))
