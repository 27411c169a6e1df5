"""Shift tests, in a request or as a job."""

import threading
from collections.abc import AsyncIterator
from typing import Any

from fastapi import Depends
from fastapi.responses import JSONResponse

from kernelshift.errors import InvalidInput
from kernelshift_server.diagnostics import cost, jobs, service
from kernelshift_server.diagnostics.schemas import MatrixRead, MatrixRequest, MMDRead, MMDRequest
from kernelshift_server.diagnostics.sources import Source, find_sources
from kernelshift_server.http.routing import CurrentCaller, api_router, heavy, needs
from kernelshift_server.jobs.schemas import JobRead
from kernelshift_server.jobs.tables import Job
from kernelshift_server.routes import AppServices, AppSettings, Db, Models, Store

AS_JOB: dict[int | str, dict[str, Any]] = {
    202: {"model": JobRead, "description": "Too long for a request. The job's `result` answers it."}
}

# One diagnostic uses every core, so running several at once would only crowd out predictions.
_one_at_a_time = threading.Lock()


async def _take_slot(services: AppServices) -> AsyncIterator[None]:
    with services.diagnostic_slots:
        yield


router = api_router("Shift")
_computes = [needs("read"), heavy, Depends(_take_slot, scope="function")]


@router.post("/mmd", dependencies=_computes, response_model=MMDRead, responses=AS_JOB)
def test_shift(
    body: MMDRequest,
    db: Db,
    storage: Store,
    models: Models,
    settings: AppSettings,
    caller: CurrentCaller,
) -> MMDRead | JSONResponse:
    """Test whether two samples differ, by how much, and in which columns.

    It takes the scope `data` to compare sent rows with stored ones, or to be shown stored rows.
    """
    if body.permutations > settings.max_permutations:
        raise InvalidInput(f"permutations: The limit is {settings.max_permutations:,}.")
    sources = _allowed_sources(db, body, settings, caller)
    if cost.test_is_long(sources, body.permutations):
        return _accepted(jobs.queue(db, settings, body, sources))
    with _one_at_a_time:
        return service.run_test(body, sources, storage, lambda ref: models.get(ref).model)


@router.post("/mmd/matrix", dependencies=_computes, response_model=MatrixRead, responses=AS_JOB)
def compare_samples(
    body: MatrixRequest,
    db: Db,
    storage: Store,
    models: Models,
    settings: AppSettings,
    caller: CurrentCaller,
) -> MatrixRead | JSONResponse:
    """The MMD between every two samples, to choose the sources nearest to a target."""
    sources = _allowed_sources(db, body, settings, caller)
    if cost.matrix_is_long(sources):
        return _accepted(jobs.queue(db, settings, body, sources))
    with _one_at_a_time:
        return service.run_matrix(body, sources, storage, lambda ref: models.get(ref).model)


@router.get("/mmd/jobs/{job_id}", dependencies=[needs("read")])
def get_test(job_id: str, db: Db, caller: CurrentCaller) -> MMDRead:
    """The answer of a test that ran as a job; with the scope `data`, its details too."""
    return jobs.read_test(db, job_id, with_details=caller.may("data"))


def _allowed_sources(
    db: Db, body: MMDRequest | MatrixRequest, settings: AppSettings, caller: CurrentCaller
) -> list[Source]:
    if body.reveals_stored_rows:
        caller.require("data")
    return find_sources(db, body, settings)


def _accepted(job: Job) -> JSONResponse:
    content = JobRead.of(job).model_dump(mode="json")
    return JSONResponse(content, 202, {"Location": f"/v1/jobs/{job.id}"})
