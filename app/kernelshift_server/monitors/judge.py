"""One process's side of all logs: it keeps the performance current, and the files few."""

import logging
import time
from collections.abc import Callable
from typing import Any

from sqlalchemy import select

from kernelshift_server.errors import NotFound, ServiceError
from kernelshift_server.monitors.joining import join
from kernelshift_server.monitors.judging import Scored, find_fall, summary
from kernelshift_server.monitors.log import SECOND, Log
from kernelshift_server.monitors.observing import raise_alarm
from kernelshift_server.monitors.promises import Promises
from kernelshift_server.monitors.retraining import Retrainer
from kernelshift_server.monitors.service import follow_alias, lock_monitor, watched_version
from kernelshift_server.monitors.tables import Alarm, Monitor, Segment
from kernelshift_server.platform.db import Database
from kernelshift_server.settings import Settings

INTERVAL_SECONDS, TIDYING_SECONDS = 1.0, 15.0
CPU_SHARE = 0.1
# A log of up to so many rows and files is joined before the outcomes are acknowledged.
QUICK_ROWS, QUICK_FILES = 200_000, 60

logger = logging.getLogger(__name__)


class Judge:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        log: Log,
        promises: Promises,
        retrainer: Retrainer,
    ) -> None:
        self._settings, self._database, self._log = settings, database, log
        self._promises, self._retrainer = promises, retrainer
        self._rested_at: dict[str, float] = {}
        self._tidy_at = time.monotonic() + TIDYING_SECONDS

    def work(self) -> None:
        """Judge the monitors whose logs have changed, unless they have just taken long."""
        if (now := time.monotonic()) >= self._tidy_at:
            self.tidy()
            self._tidy_at = now + TIDYING_SECONDS
        self._rested_at = {id: at for id, at in self._rested_at.items() if at > now}
        for monitor in self._monitors(Monitor.judged_revision < Monitor.log_revision):
            if monitor.id not in self._rested_at:
                started = time.monotonic()
                self._trying(self._judge, monitor)
                self._rested_at[monitor.id] = started + (time.monotonic() - started) / CPU_SHARE

    def judge_if_quick(self, monitor_id: str) -> None:
        segments = self._log.segments(monitor_id)
        if len(segments) <= QUICK_FILES and sum(each.rows for each in segments) <= QUICK_ROWS:
            for monitor in self._monitors(Monitor.id == monitor_id):
                self._trying(self._judge, monitor)

    def tidy(self) -> None:
        now, settings = time.time_ns(), self._settings
        oldest = now - int(settings.monitor_log_seconds * SECOND)
        for monitor in self._monitors(Monitor.identifier.is_not(None)):
            self._trying(
                lambda each: self._log.tidy(each, oldest, settings.monitor_log_rows, now), monitor
            )

    def _monitors(self, condition: Any) -> list[Monitor]:
        with self._database.transaction() as db:
            return list(db.scalars(select(Monitor).where(condition)))

    def _trying(self, task: Callable[[Monitor], None], monitor: Monitor) -> None:
        try:
            task(monitor)
        except NotFound:
            return
        except ServiceError as error:
            logger.warning("The log of monitor %s waits: %s", monitor.name, error)

    def _judge(self, monitor: Monitor) -> None:
        revision = monitor.log_revision
        with self._database.transaction() as db:
            monitor = follow_alias(db, monitor)
            can_fall = not monitor.fall_id and (monitor.answer or watched_version(db, monitor))

        def scored(segments: list[Segment]) -> tuple[Scored, list[Segment]]:
            return Scored.of(join(self._log, segments), segments), segments

        rows, segments = self._log.using(monitor.id, scored)
        performance, judged = summary(rows, segments), (monitor.version, monitor.judged_from)
        fall = find_fall(rows, monitor, self._promises.of(monitor)) if can_fall else None
        del rows
        with self._database.transaction() as db:
            monitor = lock_monitor(db, monitor)
            if monitor.judged_revision >= revision:
                return
            monitor.performance, monitor.judged_revision = performance, revision
            if fall and not monitor.fall_id and judged == (monitor.version, monitor.judged_from):
                figures, since = fall
                alarm = Alarm(
                    kind="performance",
                    seen=monitor.seen,
                    since=since,
                    performance=figures.model_dump(mode="json"),
                )
                monitor.fall_id = raise_alarm(db, self._settings, monitor, alarm)
        self._retrainer.after_fall(monitor)
