"""Takes the rows that are sent to `observe` to their monitors."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from kernelshift.shift import DriftMonitor
from kernelshift.tables import Column, Encoded, Table, as_table
from kernelshift_server.errors import NotFound
from kernelshift_server.monitors.detectors import Detectors
from kernelshift_server.monitors.observing import observe
from kernelshift_server.monitors.promises import Promises
from kernelshift_server.monitors.reading import BRIEF_HISTORY, describe
from kernelshift_server.monitors.recording import Recorder
from kernelshift_server.monitors.retraining import Retrainer
from kernelshift_server.monitors.schemas import MonitorRead
from kernelshift_server.monitors.service import get_monitor, lock_monitor
from kernelshift_server.monitors.stream import Stream
from kernelshift_server.monitors.tables import Monitor
from kernelshift_server.platform.db import Database
from kernelshift_server.registry.service import resolve
from kernelshift_server.serving.cache import ModelCache
from kernelshift_server.settings import Settings

INTERVAL_SECONDS = 0.1

Check = Callable[[Monitor], None]
"""Raises an error if the caller may not send rows to the monitor."""


class Observer:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        models: ModelCache,
        detectors: Detectors,
        promises: Promises,
        recorder: Recorder,
        retrainer: Retrainer,
    ) -> None:
        self._settings, self._database, self._models = settings, database, models
        self._detectors, self._promises = detectors, promises
        self._recorder, self._retrainer = recorder, retrainer
        self._streams: dict[str, Stream] = {}

    def is_open(self, name: str) -> bool:
        return name in self._streams and self._streams[name].is_open

    def observe_in_memory(self, name: str, rows: list[Any], check: Check) -> MonitorRead | None:
        """The monitor after these rows, or None if they are for `observe`. Never blocks."""
        if not ((stream := self._streams.get(name)) and stream.is_open and stream.last):
            return None
        monitor, detector, _ = stream.last
        target = self._models.target(monitor.model) if monitor.model else None
        if (target and target.number) != monitor.version or len(rows) >= detector.window:
            return None
        check(monitor)
        encoded, log = self._encoded(monitor, detector, rows)
        if read := stream.take(encoded, detector):
            log()
        return read

    def observe(self, name: str, rows: list[Any], check: Check) -> MonitorRead:
        """The monitor after these rows."""
        read = None
        while read is None:  # Again only if the alias moves meanwhile.
            with self._database.transaction() as db:
                check(monitor := get_monitor(db, name))
                version = resolve(db, monitor.model).number if monitor.model else None
            calibrated = self._detectors.calibrated(monitor, version)
            encoded, log = self._encoded(monitor, calibrated, rows)
            with (stream := self._streams.setdefault(name, Stream())).turn():
                read = stream.take(encoded, calibrated) or self._commit(
                    stream, monitor, version, calibrated, encoded, rows
                )
        log()
        if read.collected is None or read.collected < read.retrain_rows:
            return read
        with self._database.transaction() as db:
            monitor = get_monitor(db, name)
        self._retrainer.after_shift(monitor)
        with self._database.transaction() as db:
            return describe(db, get_monitor(db, name), history=BRIEF_HISTORY)

    def _commit(
        self,
        stream: Stream,
        monitor: Monitor,
        version: int | None,
        calibrated: DriftMonitor,
        encoded: Encoded,
        rows: list[Any],
    ) -> MonitorRead | None:
        stream.close()
        with self._database.transaction() as db:
            if (monitor := lock_monitor(db, monitor)).version != version:
                return None
            seen = monitor.seen
            encoded = Encoded.stacked([*_still_watched(stream, monitor), encoded])
            detector = observe(db, self._settings, monitor, calibrated, encoded, [rows])
        may_wait = stream.committed(monitor, detector, monitor.seen - seen)
        with self._database.transaction() as db:
            read = describe(db, monitor, history=BRIEF_HISTORY)
        if may_wait:
            stream.open(read)
        return read

    def settle(self, name: str | None = None) -> None:
        """Commit the waiting rows of one monitor, or of all, before they are read or changed."""
        for each, stream in list(self._streams.items()):
            if name in (None, each) and (stream.is_open or stream.waiting):
                self._settle(stream)

    def work(self) -> None:
        """Commit the rows that have waited long enough."""
        for stream in list(self._streams.values()):
            if stream.waiting and not stream.is_open:
                self._settle(stream)

    def _settle(self, stream: Stream) -> None:
        with stream.turn():
            stream.close()
            if not (stream.waiting and stream.last):
                return
            monitor, detector, _ = stream.last
            with suppress(NotFound):
                with self._database.transaction() as db:
                    seen = (monitor := lock_monitor(db, monitor)).seen
                    if waiting := _still_watched(stream, monitor):
                        observe(db, self._settings, monitor, detector, Encoded.stacked(waiting), [])
                stream.committed(monitor, detector, monitor.seen - seen)
            stream.waiting = []

    def _encoded(
        self, monitor: Monitor, detector: DriftMonitor, rows: list[Any]
    ) -> tuple[Encoded, Callable[[], None]]:
        """The rows' features, and what logs the answers in them once the monitor has the rows."""
        answered = self._answered(monitor, rows) if monitor.answer else None
        encoded = detector.encoder.encode(answered or rows)
        if not (answered and monitor.identifier):
            return encoded, lambda: None
        said = self._promises.own(monitor).said(answered)
        return encoded, partial(self._recorder.offer_own, monitor, answered, said)

    def _answered(self, monitor: Monitor, rows: list[Any]) -> Table:
        """Rows that carry the answers of the user's own model, read as the dataset was."""
        columns = self._promises.own(monitor).columns
        if isinstance(rows[0], dict):
            columns = tuple(
                c for c in columns if c.name not in (*monitor.ignore, monitor.identifier)
            )
            columns += (Column(monitor.identifier, "id"),) if monitor.identifier else ()
        return as_table(rows, columns=columns)


def _still_watched(stream: Stream, locked: Monitor) -> list[Encoded]:
    """The waiting rows. If the monitor has started afresh since, they only count as seen."""
    if stream.last is None or (then := stream.last.monitor).id != locked.id:
        return []
    if (then.version, then.judged_from) == (locked.version, locked.judged_from):
        return stream.waiting
    locked.seen += sum(map(len, stream.waiting))
    return []
