"""Creating, reading, feeding and resetting monitors."""

from functools import partial
from typing import Annotated

from fastapi import Query, Response
from sqlalchemy import select

from kernelshift_server.errors import Forbidden
from kernelshift_server.http.paging import Page, Paging, paginate
from kernelshift_server.http.routing import CurrentCaller, api_router, heavy, needs
from kernelshift_server.monitors import service
from kernelshift_server.monitors.observing import MAX_POINTS
from kernelshift_server.monitors.schemas import MonitorCreate, MonitorRead, ObserveRequest
from kernelshift_server.monitors.tables import Monitor
from kernelshift_server.platform.db import after_commit
from kernelshift_server.routes import AppServices, Db

BRIEF_HISTORY = 20


History = Annotated[int, Query(ge=0, le=MAX_POINTS, description="How many points, at most.")]

router = api_router("Monitors")


@router.post("/monitors", status_code=201, dependencies=[needs("write"), heavy])
def create_monitor(
    body: MonitorCreate, db: Db, services: AppServices, response: Response
) -> MonitorRead:
    """Watch a model's live predictions, or rows sent to `observe`, for a shift."""
    monitor = service.create_monitor(db, services.watcher.detectors, body)
    if monitor.model:
        after_commit(db, partial(services.watcher.watch, monitor))
    response.headers["Location"] = f"/v1/monitors/{monitor.name}"
    return service.describe(db, monitor, history=0)


@router.get("/monitors", dependencies=[needs("read")])
def list_monitors(db: Db, paging: Paging, history: History = BRIEF_HISTORY) -> Page[MonitorRead]:
    """Newest first."""

    def read(monitor: Monitor) -> MonitorRead:
        return service.describe(db, service.follow_alias(db, monitor), history=history)

    return paginate(db, select(Monitor), paging, by=[Monitor.id], read=read)


@router.get("/monitors/{name}", dependencies=[needs("read")])
def get_monitor(name: str, db: Db, history: History = 500) -> MonitorRead:
    monitor = service.follow_alias(db, service.get_monitor(db, name))
    return service.describe(db, monitor, history=history)


@router.post("/monitors/{name}/observe", dependencies=[needs("predict")])
def observe(
    name: str, body: ObserveRequest, db: Db, services: AppServices, caller: CurrentCaller
) -> MonitorRead:
    """Take the stream's next rows; none is dropped. Statistics in the reply need the scope `read`.

    A key with `read` needs `data` too for a dataset's monitor, as it could see how rows of its
    choice compare with the stored ones.
    """
    if caller.may("read") and not caller.may("data") and service.get_monitor(db, name).dataset:
        raise Forbidden(
            "This key could read how the rows that it sends compare with the monitor's dataset. "
            "Use a key with the scope 'predict' alone, or one that also has 'data'."
        )
    services.watcher.observe_rows(name, body.rows)
    monitor = service.get_monitor(db, name)
    if caller.may("read"):
        return service.describe(db, monitor, history=BRIEF_HISTORY)
    brief = service.describe(db, monitor, history=0)
    return brief.model_copy(update={"mmd2": None, "threshold": None})


@router.post("/monitors/{name}/reset", dependencies=[needs("write")])
def reset_monitor(name: str, db: Db) -> MonitorRead:
    """Clear the alarm and empty the window. The counts and the history stay."""
    monitor = service.lock_monitor(db, service.get_monitor(db, name))
    service.start_afresh(db, monitor)
    return service.describe(db, monitor, history=BRIEF_HISTORY)


@router.delete("/monitors/{name}", status_code=204, dependencies=[needs("write")])
def delete_monitor(name: str, db: Db) -> None:
    db.delete(service.lock_monitor(db, service.get_monitor(db, name)))
