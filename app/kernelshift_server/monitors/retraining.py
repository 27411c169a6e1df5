"""Turns collected rows into a `candidate` version, through one dataset and one job."""

import logging
from contextlib import suppress

from sqlalchemy import delete, exists, select
from sqlalchemy.orm import Session

from kernelshift.errors import InvalidInput
from kernelshift.methods import METHODS
from kernelshift.shift import mmd_test
from kernelshift.tables import Table
from kernelshift_server.datasets.service import create_dataset, load_table
from kernelshift_server.datasets.tables import Dataset
from kernelshift_server.errors import Conflict, NotFound, ServiceError
from kernelshift_server.jobs.schemas import JobCreate
from kernelshift_server.jobs.service import submit_training
from kernelshift_server.jobs.tables import UNFINISHED, Job
from kernelshift_server.monitors.collecting import collected_table
from kernelshift_server.monitors.service import (
    CANDIDATE,
    check_retrainable,
    labelled_target_ids,
    lock_monitor,
    source_ids,
)
from kernelshift_server.monitors.tables import Alarm, CollectedDataset, CollectedRows, Monitor
from kernelshift_server.platform.db import Database
from kernelshift_server.platform.storage import Storage
from kernelshift_server.registry.service import resolve
from kernelshift_server.registry.tables import Version
from kernelshift_server.settings import Settings

NEW_SHIFT_ALPHA = 0.01
COMPARED_ROWS = 2000

logger = logging.getLogger(__name__)


def retrain_if_ready(
    database: Database, storage: Storage, settings: Settings, monitor: Monitor
) -> None:
    """Start a retraining, in its own transaction, so that a refusal undoes no observed rows."""
    if not monitor.is_ready_to_retrain:
        return
    try:
        with database.transaction() as db:
            if (locked := lock_monitor(db, monitor)).is_ready_to_retrain:
                _start(db, storage, settings, locked)
    except (InvalidInput, Conflict, NotFound) as error:
        with suppress(NotFound), database.transaction() as db:
            if (locked := lock_monitor(db, monitor)).is_ready_to_retrain:
                _stop_collecting(db, locked).note = f"Retraining could not start. {error}"
    except ServiceError as error:  # A full queue or disk: the next round tries again.
        logger.info("Retraining for monitor %s waits: %s", monitor.name, error)


def _start(db: Session, storage: Storage, settings: Settings, monitor: Monitor) -> None:
    assert monitor.model is not None
    version = resolve(db, monitor.model)
    check_retrainable(db, monitor.model, version)
    rows = collected_table(db, monitor)
    if earlier := _job_for_rows_like(db, storage, monitor, rows):
        note = f"Job {earlier} already retrains this version for rows like these."
        _stop_collecting(db, monitor).note = note
        return
    name = f"{monitor.name} alarm {monitor.alarm_count}"
    target = create_dataset(db, storage, name=name, blocks=[rows])
    db.add(CollectedDataset(dataset_id=target.id))
    request, labelled = _job_like(db, version, target.id), labelled_target_ids(version)
    job = submit_training(db, settings, request, alias=CANDIDATE, earlier_targets=labelled)
    alarm = _stop_collecting(db, monitor)
    alarm.job, alarm.dataset = job.id, target.id


def _job_for_rows_like(db: Session, storage: Storage, monitor: Monitor, rows: Table) -> str | None:
    """The monitor's last job, if it is for this same shift and its version is or will be there."""
    last = db.execute(
        select(Job, Dataset)
        .join(Alarm, Alarm.job == Job.id)
        .join(Dataset, Dataset.id == Alarm.dataset)
        .where(Alarm.monitor_id == monitor.id, Alarm.version == monitor.version)
        .where(Job.state.in_(UNFINISHED) | exists().where(Version.job_id == Job.id))
        .order_by(Alarm.seen.desc())
        .limit(1)
    ).first()
    if last is None:
        return None
    job, dataset = last
    dates = [column.name for column in rows.columns if column.kind == "date"]
    samples = load_table(storage, dataset, COMPARED_ROWS), rows.take(slice(COMPARED_ROWS))
    test = mmd_test(
        *samples, alpha=NEW_SHIFT_ALPHA, features=True, ignore=[*monitor.ignore, *dates]
    )
    is_new = test.shifted or any(column.shifted for column in test.features)
    return None if is_new else job.id


def _stop_collecting(db: Session, monitor: Monitor) -> Alarm:
    """Returns the alarm that began it, to write the outcome on."""
    monitor.collected = None
    db.execute(delete(CollectedRows).where(CollectedRows.monitor_id == monitor.id))
    return db.get_one(Alarm, monitor.alarm_id)


def _job_like(db: Session, version: Version, target: str) -> JobCreate:
    """The version's own job, with those of its parameters that `auto` takes."""
    spec = db.get_one(Job, version.job_id).spec
    accepted = METHODS["auto"].params.model_fields
    return JobCreate(
        model=version.model,
        sources=source_ids(version),
        target=target,
        task=version.task,
        params={name: value for name, value in spec["params"].items() if name in accepted},
        **{name: spec[name] for name in ("ignore", "weight", "group", "seed")},
    )
