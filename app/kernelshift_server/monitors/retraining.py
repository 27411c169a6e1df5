"""Turns collected rows and outcomes into a `candidate` version, through one job."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session

from kernelshift.errors import InvalidInput
from kernelshift.methods import METHODS
from kernelshift.shift import mmd_test
from kernelshift.tables import Table, concat
from kernelshift_server.datasets.service import create_dataset, load_table
from kernelshift_server.datasets.tables import Dataset
from kernelshift_server.errors import Conflict, NotFound, ServiceError
from kernelshift_server.jobs.schemas import JobCreate
from kernelshift_server.jobs.service import submit_training, training_of
from kernelshift_server.jobs.tables import UNFINISHED, Job
from kernelshift_server.monitors.collecting import collected_table
from kernelshift_server.monitors.joining import join
from kernelshift_server.monitors.log import Log
from kernelshift_server.monitors.logged_rows import LoggedRows, logged_rows
from kernelshift_server.monitors.outcomes import label_name
from kernelshift_server.monitors.schemas import MIN_RETRAIN_ROWS
from kernelshift_server.monitors.service import (
    CANDIDATE,
    check_retrainable,
    forget_collected,
    labelled_target_ids,
    lock_monitor,
    source_ids,
)
from kernelshift_server.monitors.tables import Alarm, CollectedDataset, Monitor, Retraining, Segment
from kernelshift_server.platform.db import Database
from kernelshift_server.platform.storage import Storage
from kernelshift_server.registry.service import resolve
from kernelshift_server.registry.tables import Version
from kernelshift_server.serving.cache import ModelCache
from kernelshift_server.settings import Settings

NEW_SHIFT_ALPHA = 0.01
COMPARED_ROWS = 2000

logger = logging.getLogger(__name__)


class Retrainer:
    """Each start has its own transaction, so that a refusal undoes no rows and no outcomes."""

    def __init__(
        self, settings: Settings, database: Database, storage: Storage, models: ModelCache, log: Log
    ) -> None:
        self._settings, self._database, self._storage = settings, database, storage
        self._models, self._log = models, log

    def after_shift(self, monitor: Monitor) -> None:
        """Retrain if enough rows have been collected. Outcomes teach as earlier labels do."""

        def start() -> None:
            since_fall, since_change = self._logged(monitor)
            with self._database.transaction() as db:
                if not (locked := lock_monitor(db, monitor)).is_ready_to_retrain:
                    return
                rows, alarm = collected_table(db, locked), _stop_collecting(db, locked)
                if alarm and (earlier := _job_for_rows_like(db, self._storage, locked, rows)):
                    alarm.note = f"Job {earlier} already retrains this version for rows like these."
                else:
                    # Outcomes from before the shift cannot show which version copes with it.
                    self._submit(db, locked, alarm, rows, since_fall.taught, since_change.held_out)

        def give_up(db: Session, locked: Monitor) -> Alarm | None:
            return _stop_collecting(db, locked) if locked.is_ready_to_retrain else None

        if monitor.is_ready_to_retrain:
            self._noting_refusal(monitor, start, give_up)

    def after_fall(self, monitor: Monitor) -> None:
        """Retrain if performance has fallen, and enough rows have had an outcome since."""

        def start() -> None:
            if (logged := self._logged(monitor)[0]).outcomes >= monitor.retrain_rows:
                with self._database.transaction() as db:
                    if alarm := _unanswered_fall(db, locked := lock_monitor(db, monitor)):
                        self._on_outcomes(db, locked, alarm, logged)

        with self._database.transaction() as db:
            is_wanted = _unanswered_fall(db, monitor)
        if is_wanted:
            self._noting_refusal(monitor, start, _unanswered_fall)

    def now(self, monitor: Monitor) -> None:
        """Retrain on the log's rows since the last change, or else on the next rows that come."""
        if not monitor.retrain:
            raise Conflict("This monitor keeps no rows to retrain on. Switch `retrain` on first.")
        since_fall, logged = self._logged(monitor)
        if logged.outcomes < min(MIN_RETRAIN_ROWS, since_fall.outcomes):
            logged = since_fall
        with self._database.transaction() as db:
            locked = lock_monitor(db, monitor)
            running = (
                select(Job.id)
                .join(Retraining, Retraining.job == Job.id)
                .where(Retraining.monitor_id == locked.id, Job.state.in_(UNFINISHED))
            )
            if job := db.scalar(running):
                raise Conflict(f"Job {job} is retraining for this monitor. Wait, or cancel it.")
            if logged.outcomes + len(logged.unlabelled or ()) >= MIN_RETRAIN_ROWS:
                self._on_outcomes(db, locked, _unanswered_fall(db, locked), logged)
            elif locked.collected is None:
                locked.collected = 0

    def _logged(self, monitor: Monitor) -> tuple[LoggedRows, LoggedRows]:
        """The log's rows since performance last fell, and since the last change of either kind."""
        latest = select(func.max(Alarm.since)).where(Alarm.monitor_id == monitor.id)
        with self._database.transaction() as db:
            fall = db.scalar(latest.where(Alarm.kind == "performance")) or 0
            change = db.scalar(latest) or 0
            label = label_name(db, monitor) or "(outcome)"

        def read(segments: list[Segment]) -> tuple[LoggedRows, LoggedRows]:
            if not any(each.has_inputs for each in segments):
                return LoggedRows(), LoggedRows()
            columns = self._models.get(str(monitor.model)).model.encoder.columns
            joined = join(self._log, segments)
            since = cache(partial(logged_rows, self._log, segments, joined, columns, label))
            return since(fall), since(change)

        return self._log.using(monitor.id, read)

    def _on_outcomes(
        self, db: Session, monitor: Monitor, alarm: Alarm | None, logged: LoggedRows
    ) -> None:
        parts = [rows for rows in (logged.taught, logged.unlabelled) if rows]
        if not parts:
            raise Conflict("All outcomes so far are among those held out for the comparison.")
        self._submit(db, monitor, alarm, concat(parts), None, logged.held_out)

    def _submit(
        self,
        db: Session,
        monitor: Monitor,
        alarm: Alarm | None,
        target: Table,
        earlier: Table | None,
        held_out: Table | None,
    ) -> None:
        version = resolve(db, str(monitor.model))
        check_retrainable(db, str(monitor.model), version)
        occasion = f"alarm {monitor.alarm_count}" if alarm else "on request"
        name = f"{monitor.name} {occasion}"

        def stored(rows: Table, suffix: str = "") -> str:
            dataset = create_dataset(db, self._storage, name=name + suffix, blocks=[rows])
            db.add(CollectedDataset(dataset_id=dataset.id))
            return dataset.id

        collected = [stored(target), *([stored(earlier, ", earlier outcomes")] if earlier else [])]
        # After a fall, the labels that the version learned from may no longer mean the same.
        labelled = [] if monitor.fall_id else labelled_target_ids(version)
        job = submit_training(
            db,
            self._settings,
            _job_like(db, version, collected[0]),
            alias=CANDIDATE,
            earlier_targets=[*collected[1:], *labelled],
            collected=collected,
        )
        kept = stored(held_out, ", held-out outcomes") if held_out else None
        db.add(
            Retraining(
                monitor_id=monitor.id,
                alarm_id=alarm and alarm.id,
                job=job.id,
                against=version.number,
                held_out=kept,
            )
        )
        if alarm:
            alarm.job, alarm.dataset = job.id, collected[0]

    def _noting_refusal(
        self,
        monitor: Monitor,
        start: Callable[[], None],
        give_up: Callable[[Session, Monitor], Alarm | None],
    ) -> None:
        try:
            start()
        except (InvalidInput, Conflict, NotFound) as error:
            with suppress(NotFound), self._database.transaction() as db:
                if alarm := give_up(db, lock_monitor(db, monitor)):
                    alarm.note = f"Retraining could not start. {error}"
        except ServiceError as error:  # A full queue or disk: the next round tries again.
            logger.info("Retraining for monitor %s waits: %s", monitor.name, error)


def _unanswered_fall(db: Session, monitor: Monitor) -> Alarm | None:
    alarm = db.get(Alarm, monitor.fall_id) if monitor.retrain and monitor.fall_id else None
    return alarm if alarm and not (alarm.job or alarm.note) else None


def _job_for_rows_like(db: Session, storage: Storage, monitor: Monitor, rows: Table) -> str | None:
    """The monitor's last job, if it is for this same shift and its version is or will be there."""
    last = db.execute(
        select(Job, Dataset)
        .join(Alarm, Alarm.job == Job.id)
        .join(Dataset, Dataset.id == Alarm.dataset)
        .where(Alarm.monitor_id == monitor.id, Alarm.version == monitor.version)
        .where(Alarm.kind == "shift")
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


def _stop_collecting(db: Session, monitor: Monitor) -> Alarm | None:
    """Returns any alarm that began it, to write the outcome on."""
    forget_collected(db, monitor)
    alarm = db.get(Alarm, monitor.alarm_id) if monitor.alarm_id else None
    return None if alarm is None or alarm.job else alarm


def _job_like(db: Session, version: Version, target: str) -> JobCreate:
    """The version's own job and decision, with those of its parameters that `auto` takes."""
    spec = training_of(db, version)
    assert spec is not None
    params = spec["params"] | version.card["report"].get("derived", {})
    accepted = METHODS["auto"].params.model_fields
    return JobCreate(
        model=version.model,
        sources=source_ids(version),
        target=target,
        task=version.task,
        params={name: value for name, value in params.items() if name in accepted},
        **{name: spec[name] for name in ("ignore", "weight", "group", "seed")},
    )
