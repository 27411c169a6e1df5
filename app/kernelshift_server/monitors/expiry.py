"""Rows that monitors keep are deleted after `monitor_retention_seconds`."""

from contextlib import suppress
from datetime import datetime, timedelta

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from kernelshift_server.datasets.service import delete_dataset, get_dataset
from kernelshift_server.errors import NotFound
from kernelshift_server.jobs.service import unfinished_jobs_using
from kernelshift_server.monitors.service import monitors_needing
from kernelshift_server.monitors.tables import Alarm, CollectedDataset, CollectedRows, Monitor
from kernelshift_server.platform.db import Database, lock, now
from kernelshift_server.platform.storage import Storage
from kernelshift_server.settings import Settings


def expire_rows(database: Database, storage: Storage, settings: Settings) -> None:
    oldest = now() - timedelta(seconds=settings.monitor_retention_seconds)
    with database.transaction() as db:
        stale = select(CollectedRows.monitor_id).where(CollectedRows.at < oldest)
        idle = select(Monitor.id).where(Monitor.observed_at < oldest, Monitor.memory.is_not(None))
        monitors = db.scalars(stale.union(idle)).all()
        made = select(CollectedDataset.dataset_id).where(CollectedDataset.created_at < oldest)
        datasets = db.scalars(made).all()
    for id in monitors:
        with database.transaction() as db:
            _expire_kept_rows(db, id, oldest)
    for id in datasets:
        with suppress(NotFound), database.transaction() as db:
            dataset = get_dataset(db, id, locked=True)
            if not unfinished_jobs_using(db, id) and not monitors_needing(db, id):
                delete_dataset(db, storage, dataset)
                db.execute(update(Alarm).where(Alarm.dataset == id).values(dataset=None))


def _expire_kept_rows(db: Session, monitor_id: str, oldest: datetime) -> None:
    if (monitor := lock(db, Monitor, monitor_id)) is None:
        return
    if monitor.observed_at and monitor.observed_at < oldest:
        monitor.memory = None
    old = delete(CollectedRows).filter_by(monitor_id=monitor_id).where(CollectedRows.at < oldest)
    gone = sum(db.scalars(old.returning(CollectedRows.count)))
    if monitor.collected is not None:
        monitor.collected -= gone
