"""One process's side of all monitors: it takes sent and predicted rows to them."""

import threading
import time
from collections import Counter
from contextlib import suppress
from typing import Any

from sqlalchemy import select, update

from kernelshift.errors import InvalidInput
from kernelshift.tables import Column, Encoded, Table, as_table
from kernelshift_server.errors import ServiceError, Unavailable
from kernelshift_server.monitors.detectors import Detectors
from kernelshift_server.monitors.live import LiveRows, Waiting
from kernelshift_server.monitors.observing import observe
from kernelshift_server.monitors.promises import Promises
from kernelshift_server.monitors.recording import Recorder
from kernelshift_server.monitors.retraining import Retrainer
from kernelshift_server.monitors.service import get_monitor, lock_monitor, watched_version
from kernelshift_server.monitors.tables import Monitor
from kernelshift_server.platform.db import Database
from kernelshift_server.platform.storage import Storage
from kernelshift_server.registry.service import resolve
from kernelshift_server.serving.cache import ModelCache
from kernelshift_server.settings import Settings

INTERVAL_SECONDS = 0.25
# Watching live rows takes at most this share of a core. Rows beyond that are dropped and counted.
CPU_SHARE = 0.02


class Watcher:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        storage: Storage,
        models: ModelCache,
        promises: Promises,
        recorder: Recorder,
        retrainer: Retrainer,
    ) -> None:
        self._settings, self._database = settings, database
        self._promises, self._recorder, self._retrainer = promises, recorder, retrainer
        self.detectors = Detectors(database, storage, models)
        self._live = LiveRows(settings.monitor_buffer_rows)
        self.offer = self._live.offer
        self._listing = threading.Lock()
        self._rested_at = 0.0
        self._lost: Counter[str] = Counter()

    def watch(self, monitor: Monitor) -> None:
        """Keep a new monitor's live rows from now on. Other processes do from their next round."""
        with self._listing:  # A list read before the monitor existed must not undo this.
            self._live.watch(monitor.model_name, retrains=monitor.retrain)

    def observe_rows(self, name: str, rows: list[Any]) -> None:
        while True:  # Again only if the alias moves meanwhile.
            with self._database.transaction() as db:
                monitor = get_monitor(db, name)
                version = resolve(db, monitor.model).number if monitor.model else None
                detector = self.detectors.calibrated(monitor, version)
                answered = self._answered(monitor, rows) if monitor.answer else None
                encoded = detector.encoder.encode(answered or rows)
                if answered and monitor.identifier:
                    self._recorder.offer_own(monitor, answered)
                monitor = lock_monitor(db, monitor)
                if monitor.version == version:
                    observe(db, self._settings, monitor, detector, encoded, [rows])
                    break
        self._retrainer.after_shift(monitor)

    def _answered(self, monitor: Monitor, rows: list[Any]) -> Table:
        """Rows that carry the answers of the user's own model, read as the dataset was."""
        columns = self._promises.own(monitor).columns
        if isinstance(rows[0], dict):
            columns = tuple(
                c for c in columns if c.name not in (*monitor.ignore, monitor.identifier)
            )
            columns += (Column(monitor.identifier, "id"),) if monitor.identifier else ()
        return as_table(rows, columns=columns)

    def work(self, *, last: bool = False) -> None:
        """Take the waiting rows to their monitors, unless it is time to rest."""
        if time.monotonic() < self._rested_at and not last:
            return
        with self._listing, self._database.transaction() as db:
            monitors = db.scalars(select(Monitor).where(Monitor.model.is_not(None))).all()
            retrained = {monitor.model_name for monitor in monitors if monitor.retrain}
            waiting = self._live.take({m.model_name: m.model_name in retrained for m in monitors})
        seconds = 0.0
        for monitor in monitors:
            if by_version := waiting.get(monitor.model_name):
                try:
                    seconds += self._observe_live(monitor, by_version)
                except (InvalidInput, ServiceError) as error:
                    self._lose(monitor, by_version, error)
            self._retrainer.after_shift(monitor)
        self._rested_at = time.monotonic() + seconds / CPU_SHARE

    def _observe_live(self, monitor: Monitor, by_version: dict[int, Waiting]) -> float:
        """Returns the processor seconds that it took, less what happens only once."""
        with self._database.transaction() as db:
            version = watched_version(db, monitor)
            if version is None or (waiting := by_version.get(version.number)) is None:
                return 0
            detector = self.detectors.calibrated(monitor, version.number)
            started = time.thread_time()
            monitor = lock_monitor(db, monitor)
            if monitor.version != version.number:
                return 0
            alarms = monitor.alarm_count
            monitor.dropped += waiting.dropped + self._lost[monitor.id]
            encoded = Encoded.stacked([encoded for _, encoded, _ in waiting.pieces])
            raw = [rows for *_, rows in waiting.pieces if rows is not None]
            observe(db, self._settings, monitor, detector, encoded, raw)
        del self._lost[monitor.id]
        is_routine = monitor.alarm_count == alarms and not monitor.is_ready_to_retrain
        return time.thread_time() - started if is_routine else 0

    def _lose(self, monitor: Monitor, by_version: dict[int, Waiting], error: Exception) -> None:
        """Count the rows as dropped; while the database is down, in memory."""
        rows = by_version.get(monitor.version or 0) or next(iter(by_version.values()))
        self._lost[monitor.id] += rows.rows + rows.dropped
        with suppress(Unavailable):
            with self._database.transaction() as db:
                dropped = Monitor.dropped + self._lost[monitor.id]
                change = {"problem": str(error), "dropped": dropped}
                db.execute(update(Monitor).where(Monitor.id == monitor.id).values(change))
            del self._lost[monitor.id]
