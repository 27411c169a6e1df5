"""Creating, reading, resetting and deleting monitors."""

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from kernelshift.errors import InvalidInput
from kernelshift_server.datasets.service import get_dataset
from kernelshift_server.errors import Conflict, NotFound
from kernelshift_server.monitors.detectors import MAX_MONITORS, Detectors
from kernelshift_server.monitors.schemas import AlarmRead, MonitorCreate, MonitorRead, PointRead
from kernelshift_server.monitors.tables import Alarm, CollectedRows, Monitor, Point
from kernelshift_server.platform.db import insert, lock, new_id
from kernelshift_server.registry.refs import LATEST, parse_ref
from kernelshift_server.registry.service import resolve, version_query
from kernelshift_server.registry.tables import Version

CANDIDATE = "candidate"


def create_monitor(db: Session, detectors: Detectors, request: MonitorCreate) -> Monitor:
    if (db.scalar(select(func.count()).select_from(Monitor)) or 0) >= MAX_MONITORS:
        raise Conflict(f"There are {MAX_MONITORS} monitors, which is the limit. Delete one.")
    version = None if request.model is None else resolve(db, request.model)
    number = version.number if version else None
    values = request.model_dump() | {"id": new_id(), "version": number}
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


def source_ids(version: Version) -> list[str]:
    return [use["id"] for use in version.datasets if use["role"] == "source"]


def labelled_target_ids(version: Version) -> list[str]:
    """The targets whose labels it learned from. A retrained version lists its own first."""
    targets = [use["id"] for use in version.datasets if use["role"] == "target"]
    if not targets or not version.card["report"]["rows"]["target_labels_used"]:
        return []
    return targets[1:] or targets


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
    """Forget the window, the alarm and the collected rows. The history stays."""
    monitor.memory = monitor.alarm_id = monitor.collected = monitor.mmd2 = monitor.threshold = None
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


def describe(db: Session, monitor: Monitor, *, history: int) -> MonitorRead:
    """The monitor as a reply, with its last `history` points and alarms."""
    points = select(Point).filter_by(monitor_id=monitor.id).order_by(Point.seen.desc())
    alarms = select(Alarm).filter_by(monitor_id=monitor.id).order_by(Alarm.seen.desc())
    problem = problem_of(db, monitor)
    derived = {
        "state": "alarm" if monitor.alarm_id else "blind" if problem else "ok",
        "problem": problem,
        "history": [PointRead.model_validate(p) for p in db.scalars(points.limit(history))][::-1],
        "alarms": [AlarmRead.model_validate(a) for a in db.scalars(alarms.limit(history))][::-1],
    }
    stored = {name: getattr(monitor, name) for name in MonitorRead.model_fields.keys() - derived}
    return MonitorRead(**stored | derived)
