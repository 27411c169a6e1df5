"""Rows that are sent to `observe` in quick succession are committed together.

A commit takes as long as thirty predictions. So just after one, the process goes on with its own
copy of the detector, and takes rows in memory for as long as they raise no alarm and end no window.
A row that does either is committed, with those before it, before its reply.
"""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from kernelshift.shift import DriftMonitor
from kernelshift.tables import Encoded
from kernelshift_server.errors import Unavailable
from kernelshift_server.monitors.schemas import MonitorRead
from kernelshift_server.monitors.tables import Monitor
from kernelshift_server.platform.db import WAIT_SECONDS

# For so long after a commit, rows may wait in memory.
OPEN_SECONDS = 0.25
# Once another writer has been seen, every call commits for so long, which keeps the rows in order.
SHARED_SECONDS = 60


class Commit(NamedTuple):
    monitor: Monitor
    detector: DriftMonitor
    at: float


class Stream:
    """One process's view of one monitor: its last commit, and the rows that wait for the next."""

    _read: MonitorRead

    def __init__(self) -> None:
        self.last: Commit | None = None
        self.waiting: list[Encoded] = []
        self._taking, self._committing = threading.Lock(), threading.Lock()
        self._open_until = self._shared_until = -math.inf

    @property
    def is_open(self) -> bool:
        return time.monotonic() < self._open_until

    def take(self, rows: Encoded, calibrated: DriftMonitor) -> MonitorRead | None:
        """The monitor after rows encoded for this calibration, or None if they need a commit."""
        with self._taking:
            if not (self.last and self.is_open):
                return None
            monitor, detector, _ = self.last
            ends_window = detector.seen % detector.window + len(rows) >= detector.window
            if ends_window or calibrated.reference is not detector.reference:
                return None
            found = detector.observe_encoded(rows, may_alarm=False)
            if monitor.alarm_id is None and found.is_alarming.any():
                self._open_until = -math.inf
                return None
            self.waiting.append(rows)
            change: dict[str, float] = {"seen": self._read.seen + len(rows)}
            if not math.isnan(mmd2 := found.mmd2.item(-1)):
                change |= {"mmd2": mmd2, "threshold": found.threshold.item(-1)}
            self._read = self._read.model_copy(update=change)
            return self._read

    @contextmanager
    def turn(self) -> Iterator[None]:
        """One thread commits at a time. The methods below are for that thread."""
        if not self._committing.acquire(timeout=WAIT_SECONDS):
            raise Unavailable("The database is not answering. Retry shortly.")
        try:
            yield
        finally:
            self._committing.release()

    def close(self) -> None:
        """Take no more rows, so that `waiting` stands still."""
        with self._taking:
            self._open_until = -math.inf

    def committed(self, monitor: Monitor, detector: DriftMonitor, added: int) -> bool:
        """Note a commit of so many rows. Returns whether the next ones may wait."""
        before, now = self.last, time.monotonic()
        self.last, self.waiting = Commit(monitor, detector, now), []
        if before is None or before.monitor.id != monitor.id:
            return False
        if before.monitor.seen + added != monitor.seen:
            self._shared_until = now + SHARED_SECONDS
        is_quick = now - before.at < 2 * OPEN_SECONDS
        # Rows that are collected for retraining must be stored as they were sent.
        return is_quick and now > self._shared_until and monitor.collected is None

    def open(self, read: MonitorRead) -> None:
        """Go on from the last commit, which `read` describes."""
        self._read, self._open_until = read, time.monotonic() + OPEN_SECONDS
