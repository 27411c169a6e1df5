"""Creating, reading, feeding and resetting monitors."""

from functools import partial
from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

from kernelshift_server.datasets.schemas import FileQuery
from kernelshift_server.datasets.service import limits
from kernelshift_server.datasets.uploads import ReceivedFile, received_file
from kernelshift_server.errors import Conflict, Forbidden
from kernelshift_server.http.long_json import parse_in_pieces
from kernelshift_server.http.openapi import FILE, documented_body
from kernelshift_server.http.paging import Page, Paging, paginate
from kernelshift_server.http.routing import CurrentCaller, api_router, heavy, needs
from kernelshift_server.http.strict_json import parse_json
from kernelshift_server.monitors import outcomes, service
from kernelshift_server.monitors.export import export
from kernelshift_server.monitors.observing import MAX_POINTS
from kernelshift_server.monitors.reading import describe
from kernelshift_server.monitors.schemas import (
    MonitorCreate,
    MonitorRead,
    MonitorUpdate,
    ObserveRequest,
    OutcomesRead,
    OutcomesRequest,
)
from kernelshift_server.monitors.tables import Monitor, Segment
from kernelshift_server.platform.db import after_commit
from kernelshift_server.routes import AppServices, Db, file_reply
from kernelshift_server.serving.native import is_json

BRIEF_HISTORY = 20
PARQUET = "application/vnd.apache.parquet"


History = Annotated[int, Query(ge=0, le=MAX_POINTS, description="How many points, at most.")]

router = api_router("Monitors")


@router.post("/monitors", status_code=201, dependencies=[needs("write"), heavy])
def create_monitor(
    body: MonitorCreate, db: Db, services: AppServices, response: Response
) -> MonitorRead:
    """Watch a model's live predictions, or rows sent to `observe`, for a shift."""
    monitor = service.create_monitor(db, services.watcher.detectors, services.promises, body)
    _start_listening(db, services, monitor)
    response.headers["Location"] = f"/v1/monitors/{monitor.name}"
    return describe(db, monitor, history=0)


def _start_listening(db: Db, services: AppServices, monitor: Monitor) -> None:
    if monitor.model:
        after_commit(db, partial(services.watcher.watch, monitor))
        after_commit(db, services.recorder.refresh)


@router.get("/monitors", dependencies=[needs("read")])
def list_monitors(db: Db, paging: Paging, history: History = BRIEF_HISTORY) -> Page[MonitorRead]:
    """Newest first."""

    def read(monitor: Monitor) -> MonitorRead:
        return describe(db, service.follow_alias(db, monitor), history=history)

    return paginate(db, select(Monitor), paging, by=[Monitor.id], read=read)


@router.get("/monitors/{name}", dependencies=[needs("read")])
def get_monitor(name: str, db: Db, history: History = 500) -> MonitorRead:
    monitor = service.follow_alias(db, service.get_monitor(db, name))
    return describe(db, monitor, history=history)


@router.patch("/monitors/{name}", dependencies=[needs("write")])
def update_monitor(name: str, body: MonitorUpdate, db: Db, services: AppServices) -> MonitorRead:
    """Switch retraining on or off, or start a log. Both hold for the rows from now on."""
    monitor = service.update_monitor(db, service.get_monitor(db, name), body)
    _start_listening(db, services, monitor)
    return describe(db, monitor, history=BRIEF_HISTORY)


@router.post(
    "/monitors/{name}/outcomes",
    dependencies=[needs("write"), heavy],
    openapi_extra=documented_body(OutcomesRequest, "text/csv", PARQUET),
)
async def add_outcomes(
    name: str, request: Request, query: Annotated[FileQuery, Query()], services: AppServices
) -> OutcomesRead:
    """Say what became of answered rows, as JSON or a table file. A later outcome corrects one."""
    settings = services.settings

    def add(file: ReceivedFile) -> OutcomesRead:
        with file.path.open("rb") as stream:
            is_rows = not (query.format or file.name) and is_json(
                stream.read(200), file.content_type or ""
            )
        if is_rows:
            body = parse_in_pieces(
                file.path.read_bytes(),
                settings.max_json_depth,
                lambda text, depth, _: parse_json(text, depth),
            )
            read = outcomes.json_reader(body.get("rows") if isinstance(body, dict) else None)
        else:
            origin = {"name": file.name, "content_type": file.content_type}
            read = outcomes.file_reader(file.path, query.options(), limits(settings), **origin)
        services.recorder.write()
        with services.database.transaction() as db:
            monitor = service.get_monitor(db, name)
            added = outcomes.add_outcomes(
                db, services.log, services.promises, monitor, read, query.label
            )
        services.judge.judge_if_quick(monitor.id)
        return added

    async with received_file(request, services.storage) as file:
        return await run_in_threadpool(add, file)


@router.get(
    "/monitors/{name}/log",
    dependencies=[needs("data"), heavy],
    response_class=Response,
    responses={200: {"content": {PARQUET: FILE}}},
)
def download_log(name: str, db: Db, services: AppServices) -> Response:
    """The logged answers and the outcomes, as one Parquet file."""
    monitor = service.get_monitor(db, name)
    if monitor.identifier is None:
        raise Conflict(f"The monitor {name!r} has no identifier, and so no log.")
    version = service.watched_version(db, monitor) if monitor.retrain else None
    inputs = [column["name"] for column in version.card["columns"]] if version else []
    services.recorder.write()
    with services.storage.scratch() as folder:
        services.log.using(monitor.id, partial(export, services.log, folder / "log", inputs))
        return file_reply(folder / "log", f"{monitor.name}.parquet", PARQUET)


@router.post("/monitors/{name}/retrain", status_code=202, dependencies=[needs("write"), heavy])
def retrain_now(name: str, db: Db, services: AppServices) -> MonitorRead:
    """Train a candidate without waiting for an alarm. The last of `retrainings` follows it."""
    services.recorder.write()
    services.retrainer.now(service.get_monitor(db, name))
    db.expire_all()
    return describe(db, service.get_monitor(db, name), history=BRIEF_HISTORY)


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
        return describe(db, monitor, history=BRIEF_HISTORY)
    brief = describe(db, monitor, history=0)
    return brief.model_copy(update={"mmd2": None, "threshold": None, "performance": None})


@router.post("/monitors/{name}/reset", dependencies=[needs("write")])
def reset_monitor(name: str, db: Db) -> MonitorRead:
    """Clear the alarms and empty the window. The counts, the history and the log stay."""
    monitor = service.reset(db, service.get_monitor(db, name))
    return describe(db, monitor, history=BRIEF_HISTORY)


@router.delete("/monitors/{name}", status_code=204, dependencies=[needs("write")])
def delete_monitor(name: str, db: Db, services: AppServices) -> None:
    """Its log goes with it."""
    monitor = service.lock_monitor(db, service.get_monitor(db, name))
    services.log.remove(db, db.scalars(select(Segment).filter_by(monitor_id=monitor.id)).all())
    db.flush()
    db.delete(monitor)
