"""A monitor as a reply."""

from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from kernelshift_server.jobs.tables import Job
from kernelshift_server.monitors.schemas import (
    AlarmRead,
    MonitorRead,
    Performance,
    PointRead,
    RetrainingRead,
    Unlabelled,
    VersionPerformance,
)
from kernelshift_server.monitors.service import problem_of
from kernelshift_server.monitors.tables import Alarm, Monitor, Point, Retraining, Segment

LATEST_RETRAININGS = 20


def describe(db: Session, monitor: Monitor, *, history: int) -> MonitorRead:
    """The monitor with its last `history` points and alarms."""
    points = select(Point).filter_by(monitor_id=monitor.id).order_by(Point.seen.desc())
    alarms = select(Alarm).filter_by(monitor_id=monitor.id).order_by(Alarm.id.desc())
    retrainings = select(Retraining).filter_by(monitor_id=monitor.id).order_by(Retraining.id.desc())
    retrainings = retrainings.limit(min(history, LATEST_RETRAININGS))
    problem = problem_of(db, monitor)
    derived = {
        "state": "alarm" if monitor.alarm_id or monitor.fall_id else "blind" if problem else "ok",
        "problem": problem,
        "history": [PointRead.model_validate(p) for p in db.scalars(points.limit(history))][::-1],
        "alarms": [_alarm(db, each) for each in db.scalars(alarms.limit(history)).all()][::-1],
        "retrainings": [
            retraining_read(db, each.job, each.alarm_id, each)
            for each in db.scalars(retrainings).all()
        ][::-1],
        "performance": performance(db, monitor, history) if monitor.identifier else None,
    }
    stored = {name: getattr(monitor, name) for name in MonitorRead.model_fields.keys() - derived}
    return MonitorRead(**stored | derived)


def _alarm(db: Session, alarm: Alarm) -> AlarmRead:
    read = AlarmRead.model_validate(alarm)
    if alarm.job:
        followed = db.scalar(
            select(Retraining).filter_by(monitor_id=alarm.monitor_id, job=alarm.job)
        )
        read.retraining = retraining_read(db, alarm.job, alarm.id, followed)
    return read


def retraining_read(
    db: Session, job_id: str, alarm_id: str | None, followed: Retraining | None
) -> RetrainingRead:
    """Retrainings of release 0.1.0 were not `followed`, so their jobs speak for them."""
    result: Any = followed and followed.result
    if not result and (job := db.get(Job, job_id)):
        # A followed job counts as running until its candidate has been compared.
        state = "running" if followed and job.state == "succeeded" else job.state
        result = {
            "state": state,
            "error": job.error,
            "version": None if followed else (job.result or {}).get("version"),
        }
    return RetrainingRead(
        **dict.fromkeys(RetrainingRead.model_fields)
        | (result or {})
        | {"job": job_id, "alarm": alarm_id}
    )


def performance(db: Session, monitor: Monitor, history: int) -> Performance:
    """What was last made of the outcomes, beside all answers that the log has now."""
    judged = monitor.performance or {}
    measured = {each["version"]: each for each in judged.get("versions", ())}
    totals = select(
        Segment.version, Segment.metric, func.sum(Segment.rows), func.sum(Segment.expected_loss)
    )
    totals = totals.where(Segment.monitor_id == monitor.id, Segment.kind != "outcomes")
    versions = []
    for version, metric, total, loss in db.execute(
        totals.group_by(Segment.version, Segment.metric).order_by(Segment.version)
    ):
        own = measured.get(version, {"rows": 0, "expected_loss": 0})
        answers, unlabelled = max(int(total), own["rows"]), None
        if rest := answers - own["rows"]:
            mean = max(loss - own["expected_loss"], 0) / rest
            unlabelled = Unlabelled(
                rows=rest, estimate=mean if metric == "mae" else max(1 - mean, 0)
            )
        known = {name: own.get(name) for name in ("rows", "estimate", "low", "high", "comparison")}
        versions.append(
            VersionPerformance(
                **known,
                version=version,
                answers=answers,
                share=own["rows"] / answers,
                metric=metric,
                unlabelled=unlabelled,
            )
        )
    return Performance(
        versions=versions,
        history=judged.get("history", [])[-history:] if history else [],
        waiting=judged.get("waiting", 0),
        skipped=monitor.skipped,
        unidentified=monitor.unidentified,
        is_current=monitor.judged_revision == monitor.log_revision,
    )
