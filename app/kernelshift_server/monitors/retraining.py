"""From an alarm to a `candidate` version: collect rows, make a dataset, queue one job."""

import io
from collections.abc import Iterator

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from kernelshift.errors import InvalidInput
from kernelshift.methods import METHODS
from kernelshift.tables import Table, concat
from kernelshift.tables.stored import read_stored, write_stored
from kernelshift_server.datasets.service import create_dataset, get_dataset
from kernelshift_server.errors import Conflict, NotFound
from kernelshift_server.jobs.schemas import JobCreate
from kernelshift_server.jobs.service import submit_training
from kernelshift_server.jobs.tables import UNFINISHED, Job, State
from kernelshift_server.monitors.tables import Alarm, CollectedDataset, CollectedRows, Monitor
from kernelshift_server.registry.refs import LATEST, parse_ref
from kernelshift_server.registry.service import resolve
from kernelshift_server.registry.tables import Version
from kernelshift_server.settings import Settings
from kernelshift_server.storage import Storage

CANDIDATE = "candidate"
# An alarm this soon after a reset is the same shift again.
CALM_WINDOWS = 5


def source_ids(version: Version) -> list[str]:
    return [use["id"] for use in version.datasets if use["role"] == "source"]


def check_possible(db: Session, ref: str, version: Version) -> None:
    """Also holds the sources against deletion until the transaction ends."""
    if parse_ref(ref).alias in (CANDIDATE, LATEST):
        raise InvalidInput(
            f"Retraining moves {ref}, so its monitor could retrain without end. Watch `production`."
        )
    if not source_ids(version):
        raise Conflict(
            f"{version.ref} was uploaded as a file, so there are no sources to retrain it on. "
            "Train it in a job, or leave `retrain` off."
        )
    for id in sorted(source_ids(version)):
        try:
            get_dataset(db, id, locked=True)
        except NotFound:
            raise Conflict(
                f"{version.ref} cannot be retrained, as its source dataset {id} has been deleted. "
                "Train a new version, or leave `retrain` off."
            ) from None


def begin(db: Session, monitor: Monitor, alarm: Alarm, *, calm_rows: int) -> None:
    """Start collecting, unless this shift has had its job."""
    earlier = db.scalar(
        select(Job)
        .join(Alarm, Alarm.job == Job.id)
        .where(Alarm.monitor_id == monitor.id, Alarm.version == monitor.version)
        .order_by(Alarm.seen.desc())
        .limit(1)
    )
    is_lasting = calm_rows < CALM_WINDOWS * monitor.window
    if earlier and (
        earlier.state in UNFINISHED or (is_lasting and earlier.state == State.succeeded)
    ):
        alarm.note = f"Job {earlier.id} already retrains this version for the shift."
    else:
        monitor.collected = 0


def collect(db: Session, monitor: Monitor, tables: Iterator[Table]) -> None:
    assert monitor.collected is not None
    parts = []
    while monitor.collected < monitor.retrain_rows and (table := next(tables, None)) is not None:
        parts.append(table)
        monitor.collected += len(table)
    if parts:
        file = io.BytesIO()
        rows = write_stored(file, [concat(parts)]).rows
        db.add(CollectedRows(monitor_id=monitor.id, count=rows, parquet=file.getvalue()))


def is_ready(monitor: Monitor) -> bool:
    return monitor.collected is not None and monitor.collected >= monitor.retrain_rows


def start(db: Session, storage: Storage, settings: Settings, monitor: Monitor) -> None:
    """Turn the rows of a locked monitor that `is_ready` into a dataset and a job."""
    assert monitor.model is not None
    version = resolve(db, monitor.model)
    check_possible(db, monitor.model, version)
    pieces = select(CollectedRows.parquet).filter_by(monitor_id=monitor.id)
    tables = [
        read_stored(io.BytesIO(piece)) for piece in db.scalars(pieces.order_by(CollectedRows.id))
    ]
    name = f"{monitor.name} alarm {monitor.alarm_count}"
    target = create_dataset(db, storage, name=name, blocks=[concat(tables)])
    db.add(CollectedDataset(dataset_id=target.id))
    job = submit_training(db, settings, _job_like(db, version, target.id), alias=CANDIDATE)
    finish(db, monitor, job=job.id, dataset=target.id)


def finish(db: Session, monitor: Monitor, **outcome: str) -> None:
    """Stop collecting, and write the outcome on the alarm."""
    alarm = db.get_one(Alarm, monitor.alarm_id)
    for name, value in outcome.items():
        setattr(alarm, name, value)
    monitor.collected = None
    db.execute(delete(CollectedRows).where(CollectedRows.monitor_id == monitor.id))


def _job_like(db: Session, version: Version, target: str) -> JobCreate:
    """The version's own job, with those of its parameters that `auto` takes."""
    spec = db.get_one(Job, version.job_id).spec
    accepted = METHODS["auto"].params.model_fields
    return JobCreate(
        model=version.model,
        sources=source_ids(version),
        target=target,
        params={name: value for name, value in spec["params"].items() if name in accepted},
        **{name: spec[name] for name in ("ignore", "weight", "group", "seed")},
    )
