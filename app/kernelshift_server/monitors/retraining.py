"""From collected rows to a `candidate` version: one dataset and one job."""

import logging
from contextlib import suppress

from sqlalchemy import delete
from sqlalchemy.orm import Session

from kernelshift.errors import InvalidInput
from kernelshift.methods import METHODS
from kernelshift_server.datasets.service import create_dataset
from kernelshift_server.db import Database
from kernelshift_server.errors import Conflict, NotFound, ServiceError
from kernelshift_server.jobs.schemas import JobCreate
from kernelshift_server.jobs.service import submit_training
from kernelshift_server.jobs.tables import Job
from kernelshift_server.monitors.collecting import collected_table
from kernelshift_server.monitors.service import (
    CANDIDATE,
    check_retrainable,
    lock_monitor,
    source_ids,
)
from kernelshift_server.monitors.tables import Alarm, CollectedDataset, CollectedRows, Monitor
from kernelshift_server.registry.service import resolve
from kernelshift_server.registry.tables import Version
from kernelshift_server.settings import Settings
from kernelshift_server.storage import Storage

logger = logging.getLogger(__name__)


def retrain_if_ready(
    database: Database, storage: Storage, settings: Settings, monitor: Monitor
) -> None:
    """In a transaction of its own, so that a refusal does not undo the rows just observed."""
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
    name = f"{monitor.name} alarm {monitor.alarm_count}"
    target = create_dataset(db, storage, name=name, blocks=[collected_table(db, monitor)])
    db.add(CollectedDataset(dataset_id=target.id))
    job = submit_training(db, settings, _job_like(db, version, target.id), alias=CANDIDATE)
    alarm = _stop_collecting(db, monitor)
    alarm.job, alarm.dataset = job.id, target.id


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
        params={name: value for name, value in spec["params"].items() if name in accepted},
        **{name: spec[name] for name in ("ignore", "weight", "group", "seed")},
    )
