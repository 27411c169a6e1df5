"""Feeding rows to a monitor. Its state is in the database, so any process can go on."""

import time
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from kernelshift.shift import DriftMonitor, Observation
from kernelshift.tables import Encoded
from kernelshift_server.monitors import collecting, webhook
from kernelshift_server.monitors.detectors import packed_memory, resumed
from kernelshift_server.monitors.service import watched_version
from kernelshift_server.monitors.tables import Alarm, Monitor, Point
from kernelshift_server.platform.db import now
from kernelshift_server.serving.scoring import Rows
from kernelshift_server.settings import Settings

MAX_POINTS = 2000
MAX_POINTS_AT_ONCE = 100
MAX_ALARMS = 200
LAG_NANOSECONDS = 5 * 10**9
"""About how long before an alarm its rows may have been answered."""
MATTERING_SHARE = 0.1


def observe(
    db: Session,
    settings: Settings,
    monitor: Monitor,
    calibrated: DriftMonitor,
    rows: Encoded,
    requests: Sequence[Rows],
) -> None:
    """Give a locked monitor encoded rows. `requests` holds them as sent, to retrain on."""
    detector = resumed(calibrated, monitor.memory)
    before = detector.seen
    observation = detector.observe_encoded(rows, may_alarm=monitor.alarm_id is None)
    collect_from, alarm_at = 0, None
    if found := observation.alarm:
        alarm_at = found.row - before - 1
        version = watched_version(db, monitor)
        ranked = version.card["report"].get("importance") if version else None
        shares = {each["name"]: each["share"] for each in ranked or ()}
        alarm = Alarm(
            kind="shift",
            seen=monitor.seen + alarm_at + 1,
            since=time.time_ns() - LAG_NANOSECONDS,
            mmd2=found.mmd2,
            threshold=found.threshold,
            features=[
                asdict(each) | {"importance": shares.get(each.name)} for each in found.columns
            ],
            matters=_matter([shares.get(each.name, 0) for each in found.columns], len(shares)),
        )
        monitor.alarm_id = raise_alarm(db, settings, monitor, alarm)
        if monitor.retrain:
            monitor.collected = 0
        # Rows from before `retrain` was switched on were not kept as they were sent.
        unkept = len(rows) - sum(map(len, requests))
        collect_from = max(0, alarm_at + 1 - found.changed_rows - unkept)
    collecting.collect(db, monitor, detector.encoder, requests, collect_from)

    _record(db, monitor, observation, _charted(observation, before, detector.window, alarm_at))
    if not np.isnan(observation.mmd2[-1]):
        monitor.mmd2 = float(observation.mmd2[-1])
        monitor.threshold = float(observation.threshold[-1])
    monitor.seen += len(rows)
    monitor.memory, monitor.observed_at, monitor.problem = packed_memory(detector), now(), None


def _matter(shares: list[float], ranked: int) -> bool | None:
    """Whether columns with these shares of importance matter, if the version ranks its columns."""
    return sum(shares) >= min(MATTERING_SHARE, 1 / ranked) if ranked else None


def raise_alarm(db: Session, settings: Settings, monitor: Monitor, alarm: Alarm) -> str:
    """Returns its id."""
    alarm.monitor_id, alarm.version = monitor.id, monitor.version
    webhook.schedule(db, settings, alarm)
    db.add(alarm)
    db.flush()
    monitor.alarm_count += 1
    older = (
        select(Alarm.id)
        .filter_by(monitor_id=monitor.id)
        .order_by(Alarm.id.desc())
        .offset(MAX_ALARMS)
    )
    db.execute(delete(Alarm).where(Alarm.id.in_(db.scalars(older).all())))
    return alarm.id


def _charted(observation: Observation, before: int, window: int, alarm_at: int | None) -> list[int]:
    """The rows that go into the history: the ends of whole windows, and the alarm's."""
    ends = np.arange((-before - 1) % window, len(observation.mmd2), window)
    chosen = set(ends[::-1][:: 1 + len(ends) // MAX_POINTS_AT_ONCE].tolist())
    return sorted(chosen if alarm_at is None else chosen | {alarm_at})


def _record(db: Session, monitor: Monitor, observation: Observation, rows: list[int]) -> None:
    if not rows:
        return
    shared = {"monitor_id": monitor.id, "at": now(), "version": monitor.version}
    mmd2, threshold = observation.mmd2[rows].tolist(), observation.threshold[rows].tolist()
    points = [
        shared | {"seen": monitor.seen + row + 1, "mmd2": mmd2[i], "threshold": threshold[i]}
        for i, row in enumerate(rows)
    ]
    db.execute(insert(Point), points)
    own = Point.monitor_id == monitor.id
    newest_to_go = (
        select(Point.seen).where(own).order_by(Point.seen.desc()).offset(MAX_POINTS).limit(1)
    )
    if (seen := db.scalar(newest_to_go)) is not None:
        db.execute(delete(Point).where(own, Point.seen <= seen))
