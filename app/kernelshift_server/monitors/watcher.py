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
CPU_SHARE = 0.03

logger = logging.getLogger(__name__)


class Watcher:
    def __init__(
        self, settings: Settings, database: Database, storage: Storage, models: ModelCache
    ) -> None:
        self._settings, self._database, self._storage = settings, database, storage
        self.detectors = Detectors(database, storage, models)
        self.live = LiveRows(settings.monitor_buffer_rows)
        self._listing = threading.Lock()
        self._rested_at = 0.0
        self._lost: Counter[str] = Counter()

    def watch(self, model: str) -> None:
        """Keep a new monitor's live rows from now on. Other processes do from their next round."""
        with self._listing:  # A list read before the monitor existed must not undo this.
            self.live.watch(model)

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
            models = [parse_ref(monitor.model or "").model for monitor in monitors]
            waiting = self.live.take(set(models))
        seconds = 0.0
        for monitor, model in zip(monitors, models, strict=True):
            rows = waiting.get(model)
            if rows and (rows.blocks or rows.dropped):
                seconds += self._observe_live(monitor, rows)
            with suppress(Unavailable):
                self._retrain_if_ready(monitor)
        self._rested_at = time.monotonic() + seconds / CPU_SHARE

    def _observe_live(self, monitor: Monitor, waiting: Waiting) -> float:
        """Returns the processor seconds that it took, less calibration, which happens once."""
        number = monitor.version
        try:
            with self._database.transaction() as db:
                if (version := watched_version(db, monitor)) is None:
                    return 0
                number = version.number
                blocks = [block for block in waiting.blocks if block[0].served.number == number]
                if not blocks and not waiting.dropped[number]:
                    return 0
                detector = self.detectors.fresh(monitor, number)
                started = time.thread_time()
                locked = lock_monitor(db, monitor)
                if locked.version == number:
                    locked.dropped += waiting.dropped[number] + self._lost[monitor.id]
                    if blocks:
                        X = stack_rows([scored.X[:taken] for scored, taken in blocks])
                        tables = _tables_of([scored.rows for scored, _ in blocks], detector.encoder)
                        observe(db, self._settings, locked, detector, Batch(X, tables))
            del self._lost[monitor.id]
            return time.thread_time() - started
        except (InvalidInput, ServiceError) as error:
            unseen = sum(
                taken for scored, taken in waiting.blocks if scored.served.number == number
            )
            self._lost[monitor.id] += unseen + waiting.dropped[number or 0]
            with suppress(Unavailable), self._database.transaction() as db:
                change = {
                    "problem": str(error),
                    "dropped": Monitor.dropped + self._lost[monitor.id],
                }
                db.execute(update(Monitor).where(Monitor.id == monitor.id).values(change))
                del self._lost[monitor.id]
            return 0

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
