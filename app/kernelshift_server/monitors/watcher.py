"""One process's side of all monitors: observed rows, live rows and the start of retraining."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from sqlalchemy import select, update

from kernelshift.arrays import stack_rows
from kernelshift.errors import InvalidInput
from kernelshift.tables import Encoder, Table, as_table, concat, is_frame
from kernelshift_server.db import Database
from kernelshift_server.errors import Conflict, NotFound, ServiceError, Unavailable
from kernelshift_server.monitors import retraining
from kernelshift_server.monitors.detectors import Detectors
from kernelshift_server.monitors.live import LiveRows, Waiting
from kernelshift_server.monitors.observing import Batch, observe
from kernelshift_server.monitors.schemas import MAX_RETRAIN_ROWS
from kernelshift_server.monitors.service import get_monitor, lock_monitor, watched_version
from kernelshift_server.monitors.tables import Monitor
from kernelshift_server.registry.refs import parse_ref
from kernelshift_server.registry.service import resolve
from kernelshift_server.serving.cache import ModelCache
from kernelshift_server.serving.scoring import Rows
from kernelshift_server.settings import Settings
from kernelshift_server.storage import Storage

INTERVAL_SECONDS = 0.25
# Watching live rows takes at most this share of a core. Rows beyond that are dropped and counted.
CPU_SHARE = 0.02

logger = logging.getLogger(__name__)


class Watcher:
    def __init__(
        self, settings: Settings, database: Database, storage: Storage, models: ModelCache
    ) -> None:
        self._settings, self._database, self._storage = settings, database, storage
        self.detectors = Detectors(database, storage, models)
        self._live = LiveRows(settings.monitor_buffer_rows)
        self.offer = self._live.offer
        self._listing = threading.Lock()
        self._rested_at = 0.0
        self._lost: Counter[str] = Counter()

    def watch(self, monitor: Monitor) -> None:
        """Keep a new monitor's live rows from now on. Other processes do from their next round."""
        with self._listing:  # A list read before the monitor existed must not undo this.
            self._live.watch(_model_of(monitor), retrains=monitor.retrain)

    def observe_rows(self, name: str, rows: list[Any]) -> None:
        while True:  # Again only if the alias moves meanwhile.
            with self._database.transaction() as db:
                monitor = get_monitor(db, name)
                version = resolve(db, monitor.model).number if monitor.model else None
                detector = self.detectors.fresh(monitor, version)
                X = detector.encoder.transform_rows(rows)
                monitor = lock_monitor(db, monitor)
                if monitor.version == version:
                    batch = Batch(X, _tables_of([rows], detector.encoder))
                    observe(db, self._settings, monitor, detector, batch)
                    break
        self._retrain_if_ready(monitor)

    def work(self, *, last: bool = False) -> None:
        """Take the waiting rows to their monitors, unless it is time to rest."""
        if time.monotonic() < self._rested_at and not last:
            return
        with self._listing, self._database.transaction() as db:
            monitors = db.scalars(select(Monitor).where(Monitor.model.is_not(None))).all()
            retrained = {_model_of(monitor) for monitor in monitors if monitor.retrain}
            waiting = self._live.take(
                {name: name in retrained for name in map(_model_of, monitors)}
            )
        seconds = 0.0
        for monitor in monitors:
            model = _model_of(monitor)
            if by_version := {key[1]: rows for key, rows in waiting.items() if key[0] == model}:
                try:
                    seconds += self._observe_live(monitor, by_version)
                except (InvalidInput, ServiceError) as error:
                    self._lose(monitor, by_version, error)
            self._retrain_if_ready(monitor)
        self._rested_at = time.monotonic() + seconds / CPU_SHARE

    def _observe_live(self, monitor: Monitor, by_version: dict[int, Waiting]) -> float:
        """Returns the processor seconds that it took, less what happens only once."""
        with self._database.transaction() as db:
            version = watched_version(db, monitor)
            if version is None or (waiting := by_version.get(version.number)) is None:
                return 0
            detector = self.detectors.fresh(monitor, version.number)
            started = time.thread_time()
            monitor = lock_monitor(db, monitor)
            if monitor.version != version.number:
                return 0
            alarms = monitor.alarm_count
            monitor.dropped += waiting.dropped + self._lost[monitor.id]
            batch = Batch(stack_rows(waiting.encoded), _tables_of(waiting.raw, detector.encoder))
            observe(db, self._settings, monitor, detector, batch)
        del self._lost[monitor.id]
        is_routine = monitor.alarm_count == alarms and not retraining.is_ready(monitor)
        return time.thread_time() - started if is_routine else 0

    def _lose(self, monitor: Monitor, by_version: dict[int, Waiting], error: Exception) -> None:
        """Count the rows as dropped; while the database is down, in memory."""
        rows = by_version.get(monitor.version or 0) or next(iter(by_version.values()))
        self._lost[monitor.id] += rows.rows + rows.dropped
        with suppress(Unavailable):
            with self._database.transaction() as db:
                change = {
                    "problem": str(error),
                    "dropped": Monitor.dropped + self._lost[monitor.id],
                }
                db.execute(update(Monitor).where(Monitor.id == monitor.id).values(change))
            del self._lost[monitor.id]

    def _retrain_if_ready(self, monitor: Monitor) -> None:
        if not retraining.is_ready(monitor):
            return
        try:
            with self._database.transaction() as db:
                if retraining.is_ready(locked := lock_monitor(db, monitor)):
                    retraining.start(db, self._storage, self._settings, locked)
        except (InvalidInput, Conflict, NotFound) as error:
            with suppress(NotFound), self._database.transaction() as db:
                if retraining.is_ready(locked := lock_monitor(db, monitor)):
                    retraining.finish(db, locked, note=f"Retraining could not start. {error}")
        except ServiceError as error:  # A full queue or disk: the next round tries again.
            logger.info("Retraining for monitor %s waits: %s", monitor.name, error)


def _model_of(monitor: Monitor) -> str:
    return parse_ref(monitor.model or "").model


def _tables_of(requests: list[Rows], encoder: Encoder) -> Callable[[int], Iterator[Table]]:
    """For `Batch.tables`. Every table has all the model's columns, empty where none were sent."""

    def tables(start: int) -> Iterator[Table]:
        for rows in requests:
            if start < len(rows):
                part = slice(start, start + MAX_RETRAIN_ROWS)
                yield _as_table(rows.take(part) if isinstance(rows, Table) else rows[part], encoder)
            start = max(0, start - len(rows))

    return tables


def _as_table(rows: Rows, encoder: Encoder) -> Table:
    if encoder.columns[0].width:
        return Table.of_matrix(encoder.transform(rows))
    if isinstance(rows, Table):
        return concat([rows.without_labels()], encoder.columns)
    # Only the values in use have been checked, so the others are not read.
    used = [column for column in encoder.columns if column.name in encoder.spans]
    if not is_frame(rows):
        positions = [i for i, column in enumerate(encoder.columns) if column.name in encoder.spans]
        rows = [[row[i] for i in positions] for row in rows]
    return concat([as_table(rows, columns=used)], encoder.columns)
