"""Submitting, following and cancelling jobs."""

import asyncio
import time
from typing import Annotated, Any

from fastapi import Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

from kernelshift_server.http.paging import Page, Paging, Search, paginate, searched
from kernelshift_server.http.routing import api_router, needs
from kernelshift_server.jobs import service
from kernelshift_server.jobs.schemas import JobCreate, JobRead, MethodRead
from kernelshift_server.jobs.tables import UNFINISHED, Job, State
from kernelshift_server.platform.db import now
from kernelshift_server.registry.refs import ModelName
from kernelshift_server.routes import AppServices, AppSettings, Db

router = api_router("Training")

IdempotencyKey = Annotated[
    str | None,
    Header(
        pattern=r"^[ -~]{1,255}$",
        description="The same request with the same key gives the first job, not a second.",
    ),
]
Wait = Annotated[
    float, Query(ge=0, le=86_400, description="Seconds to wait for the job to end, at most.")
]


@router.post("/jobs", status_code=202, dependencies=[needs("write")])
def create_job(
    body: JobCreate,
    db: Db,
    settings: AppSettings,
    response: Response,
    idempotency_key: IdempotencyKey = None,
) -> JobRead:
    """Train a new version of a model in the background."""
    job = service.submit_training(db, settings, body, idempotency_key=idempotency_key)
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return JobRead.of(job)


@router.get("/jobs", dependencies=[needs("read")])
def list_jobs(
    db: Db,
    paging: Paging,
    state: State | None = None,
    model: ModelName | None = None,
    search: Search = "",
) -> Page[JobRead]:
    """Newest first. A job's name is its model's."""
    query = select(Job).where(Job.state == state) if state else select(Job)
    if model:
        query = query.where(Job.model == model)
    return paginate(db, searched(query, Job.model, search), paging, by=[Job.id], read=JobRead.of)


@router.get("/jobs/{job_id}", dependencies=[needs("read")])
async def get_job(job_id: str, request: Request, services: AppServices, wait: Wait = 0) -> JobRead:
    """With `wait`, the answer comes as soon as the job ends."""

    def read() -> JobRead:
        with services.database.transaction() as db:
            return JobRead.of(service.get_job(db, job_id))

    # A waiting caller holds no thread or connection, and looks less often at an old job.
    started = time.monotonic()
    while (job := await run_in_threadpool(read)).state in UNFINISHED:
        waited = time.monotonic() - started
        if waited >= wait or await request.is_disconnected():
            break
        age = max((now() - job.created_at).total_seconds(), waited)
        await asyncio.sleep(min(0.01 + age / 20, 0.25, wait - waited))
    if job.model and job.state == State.succeeded:
        # The caller's next prediction must see a promotion.
        await run_in_threadpool(services.models.refresh)
    return job


@router.post("/jobs/{job_id}/cancel", dependencies=[needs("write")])
def cancel_job(job_id: str, db: Db) -> JobRead:
    """Stop a queued or running job. It leaves no version."""
    return JobRead.of(service.cancel(db, job_id))


@router.get("/methods", dependencies=[needs("read")])
def list_methods() -> Page[MethodRead]:
    """What a job can train, each with the JSON Schema of its `params`."""
    from kernelshift.methods import METHODS
    from kernelshift.methods.mkl import ALGORITHMS

    def learning_settings(method: str) -> list[dict[str, Any]]:
        tried: Any = [{"algorithm": name} for name in ALGORITHMS] if method == "mkl" else [{}]
        params = METHODS[method].params
        return [each for each in tried if params.model_construct(**each).uses_target_labels]

    items = [
        MethodRead(
            name=name,
            description=method.description,
            needs_target=method.needs_target,
            has_regression=method.has_regression,
            learns_target_labels_with=learning_settings(name),
            params=method.params.model_json_schema(),
        )
        for name, method in METHODS.items()
    ]
    return Page(items=items, next=None)
