"""Creating, changing and resetting monitors."""

import time
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from kernelshift.errors import InvalidInput
from kernelshift.tables import Column
from kernelshift.tables.columns import match_names, require_names
from kernelshift.tables.relabel import join_column
from kernelshift_server.datasets.service import get_dataset
from kernelshift_server.errors import Conflict, NotFound
from kernelshift_server.monitors.detectors import MAX_MONITORS, Detectors
from kernelshift_server.monitors.promises import Promises
from kernelshift_server.monitors.schemas import MonitorCreate, MonitorUpdate
from kernelshift_server.monitors.tables import CollectedRows, Monitor
from kernelshift_server.platform.db import insert, lock, new_id
from kernelshift_server.registry.refs import LATEST, parse_ref
from kernelshift_server.registry.service import resolve, version_query
from kernelshift_server.registry.tables import Version

CANDIDATE = "candidate"


def create_monitor(
    db: Session, detectors: Detectors, promises: Promises, request: MonitorCreate
) -> Monitor:
    if (db.scalar(select(func.count()).select_from(Monitor)) or 0) >= MAX_MONITORS:
        raise Conflict(f"There are {MAX_MONITORS} monitors, which is the limit. Delete one.")
    version = None if request.model is None else resolve(db, request.model)
    number = version.number if version else None
    values = request.model_dump() | {"id": new_id(), "version": number}
    columns = _columns(db, version, request.dataset)
    if request.answer:
        named = [name for name in (request.answer, request.probability) if name]
        found = require_names(named, [column.name for column in columns], "The dataset")
        values |= {name: found.get(getattr(request, name)) for name in ("answer", "probability")}
        promises.own(Monitor(**values))  # This refuses a dataset that cannot show what to expect.
    if request.identifier or (
        "identifier" not in request.model_fields_set and (version or request.answer)
    ):
        values["identifier"] = _identifier(request.identifier, columns, Monitor(**values))
    # Calibrating now refuses a reference that is too small.
    values["window"] = detectors.calibrated(Monitor(**values), number).window

    if request.dataset is not None:
        get_dataset(db, request.dataset, locked=True)
    if request.retrain and request.model and version:
        check_retrainable(db, request.model, version)
    statement = insert(db, Monitor).values(values).on_conflict_do_nothing().returning(Monitor)
    if (monitor := db.scalar(statement)) is None:
        raise Conflict(f"A monitor named {request.name!r} exists. Delete it, or pick another name.")
    return monitor


def _columns(db: Session, version: Version | None, dataset: str | None) -> Sequence[Column]:
    if version:
        return [Column(**column) for column in version.card["columns"]]
    return get_dataset(db, str(dataset)).columns


def _identifier(named: str | None, columns: Sequence[Column], monitor: Monitor) -> str | None:
    """The named column as the model spells it, or else the one that identifies rows, if any."""
    if named is None:
        with suppress(InvalidInput):
            return join_column(columns, None)
        return None
    if not (monitor.model or monitor.answer) or columns[0].width:
        raise InvalidInput(
            "`identifier` needs a model of named columns, or a dataset with `answer`."
        )
    return match_names([named], [column.name for column in columns]).get(named, named)


def update_monitor(db: Session, monitor: Monitor, change: MonitorUpdate) -> Monitor:
    monitor = lock_monitor(db, monitor)
    version = resolve(db, monitor.model) if monitor.model else None
    if change.identifier:
        identifier = _identifier(change.identifier, _columns(db, version, monitor.dataset), monitor)
        if monitor.identifier not in (None, identifier):
            raise Conflict("The monitor's log goes by another identifier. Create a new monitor.")
        monitor.identifier = identifier
    monitor.retrain_rows = change.retrain_rows or monitor.retrain_rows
    if change.retrain and not monitor.retrain:
        if version is None:
            raise InvalidInput("`retrain` needs a monitor of a `model`.")
        check_retrainable(db, str(monitor.model), version)
        monitor.retrain, monitor.collected = True, 0 if monitor.alarm_id else None
        monitor.log_revision += bool(monitor.fall_id)  # The next judging answers a standing fall.
    elif change.retrain is False:
        monitor.retrain = False
        forget_collected(db, monitor)
    return monitor


def reset(db: Session, monitor: Monitor) -> Monitor:
    monitor = lock_monitor(db, monitor)
    start_afresh(db, monitor)
    monitor.judged_from = time.time_ns()
    return monitor


def source_ids(version: Version) -> list[str]:
    return [use["id"] for use in version.datasets if use["role"] == "source"]


def labelled_target_ids(version: Version) -> list[str]:
    """The targets whose labels it learned from, except those that a monitor made."""
    targets = [use for use in version.datasets if use["role"] == "target"]
    if not targets or not version.card["report"]["rows"]["target_labels_used"]:
        return []
    return [use["id"] for use in targets[1:] or targets if not use.get("is_collected")]


def _labelled_ids(version: Version) -> list[str]:
    return source_ids(version) + labelled_target_ids(version)


def check_retrainable(db: Session, ref: str, version: Version) -> None:
    """Refuse a version that cannot be retrained, and lock its labelled datasets."""
    if parse_ref(ref).alias in (CANDIDATE, LATEST):
        raise InvalidInput(
            f"Retraining moves {ref}, so its monitor could retrain without end. Watch `production`."
        )
    if not source_ids(version):
        raise Conflict(
            f"{version.ref} was uploaded as a file, so there are no sources to retrain it on. "
            "Train it in a job, or leave `retrain` off."
        )
    for id in sorted(_labelled_ids(version)):
        try:
            get_dataset(db, id, locked=True)
        except NotFound:
            raise Conflict(
                f"{version.ref} cannot be retrained, as its labelled dataset {id} has been "
                "deleted. Train a new version, or leave `retrain` off."
            ) from None


def get_monitor(db: Session, name: str) -> Monitor:
    monitor = None if "\0" in name else db.scalar(select(Monitor).where(Monitor.name == name))
    if monitor is None:
        raise NotFound(f"There is no monitor {name[:128]!r}. GET /v1/monitors lists them.")
    return monitor


def lock_monitor(db: Session, monitor: Monitor) -> Monitor:
    """The monitor as it is now, on the version that its alias points at now."""
    name = monitor.name
    if (locked := lock(db, Monitor, monitor.id)) is None:
        raise NotFound(f"The monitor {name!r} has been deleted.")
    version = watched_version(db, locked)
    if version and version.number != locked.version:
        locked.version, locked.problem = version.number, None
        start_afresh(db, locked)
    return locked


def watched_version(db: Session, monitor: Monitor) -> Version | None:
    """The watched version. None for a dataset's monitor, or if it or its alias is deleted."""
    return db.scalar(version_query(parse_ref(monitor.model))) if monitor.model else None


def follow_alias(db: Session, monitor: Monitor) -> Monitor:
    """Takes the lock only if the alias has moved."""
    version = watched_version(db, monitor)
    return lock_monitor(db, monitor) if version and version.number != monitor.version else monitor


def start_afresh(db: Session, monitor: Monitor) -> None:
    """Forget the window, the alarms and the collected rows. The history and the log stay."""
    monitor.memory = monitor.alarm_id = monitor.fall_id = monitor.mmd2 = monitor.threshold = None
    forget_collected(db, monitor)


def forget_collected(db: Session, monitor: Monitor) -> None:
    monitor.collected = None
    db.execute(delete(CollectedRows).where(CollectedRows.monitor_id == monitor.id))


def monitors_needing(db: Session, dataset_id: str) -> list[str]:
    """The monitors that have the dataset as their reference, or would retrain on it."""
    names = []
    for monitor in db.scalars(select(Monitor).order_by(Monitor.name)).all():
        version = watched_version(db, monitor) if monitor.retrain else None
        if dataset_id in (_labelled_ids(version) if version else [monitor.dataset]):
            names.append(monitor.name)
    return names


def problem_of(db: Session, monitor: Monitor) -> str | None:
    """Why no rows are being watched, if none are."""
    if monitor.model and not watched_version(db, monitor):
        return f"{monitor.model} no longer exists."
    return monitor.problem
