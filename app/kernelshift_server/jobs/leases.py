"""Who may run a job, and how an attempt ends.

Each change is one conditional UPDATE. An attempt that has been cancelled or taken over matches no
row, so whatever it does late has no effect.
"""

import time
from dataclasses import dataclass
from typing import Any

from sqlalchemy import JSON, ColumnElement, Double, case, cast, func, literal, select, update
from sqlalchemy.orm import Session

from kernelshift_server.db import now
from kernelshift_server.jobs.tables import TRAINING, Job, State

MAX_CRASHES = 3
# A lost worker is rarely the job's fault, but one that takes its whole machine down must end too.
MAX_LOSSES = 10


@dataclass(frozen=True)
class Lease:
    job_id: str
    attempt: int


def count_runnable(db: Session) -> int:
    return db.scalar(select(func.count()).select_from(Job).where(_runnable(db))) or 0


def claim(db: Session, *, runner: str, seconds: float) -> Job | None:
    """Start an attempt at the oldest job that waits."""
    oldest = select(Job.id).where(_runnable(db)).order_by(Job.id).limit(1)
    # Without `correlate(None)`, the subquery would refer to the row being updated.
    chosen = oldest.with_for_update(skip_locked=True).correlate(None).scalar_subquery()
    statement = update(Job).where(Job.id == chosen, Job.state == State.queued)
    return db.scalar(
        statement.values(
            state=State.running,
            stage="starting",
            attempts=Job.attempts + 1,
            runner=runner,
            held_until=_clock(db) + seconds,
            started_at=now(),
        ).returning(Job)
    )


def is_held(db: Session, lease: Lease) -> bool:
    return db.scalar(select(Job.id).where(_held(lease))) is not None


def renew(db: Session, lease: Lease, *, seconds: float, stage: str, progress: float) -> bool:
    """False if the attempt is over."""
    return _write(db, lease, held_until=_clock(db) + seconds, stage=stage, progress=progress)


def succeed(db: Session, lease: Lease, result: dict[str, Any]) -> bool:
    """False if the attempt is over, in which case the transaction must not commit."""
    return _write(db, lease, **ending(State.succeeded), progress=1.0, result=result)


def fail(db: Session, lease: Lease, error: str) -> None:
    _write(db, lease, **ending(State.failed), error=error.replace("\0", ""))  # For PostgreSQL.


def requeue(db: Session, lease: Lease, *, stage: str = State.queued, delay: float = 0) -> None:
    _write(db, lease, state=State.queued, stage=stage, progress=0.0, held_until=_clock(db) + delay)


def record_crash(db: Session, lease: Lease, cause: str) -> None:
    error = f"The job's process crashed {MAX_CRASHES} times. {cause}"
    _strike(db, lease, Job.crashes, limit=MAX_CRASHES, error=error)


def record_loss(db: Session, lease: Lease) -> None:
    error = f"The job lost its worker {MAX_LOSSES} times. Check the workers' logs and memory."
    _strike(db, lease, Job.losses, limit=MAX_LOSSES, error=error)


def recover(db: Session, *, dead_runner: str | None = None) -> None:
    """Queue again the jobs whose lease has run out, or else those of a runner known to be dead."""
    lost = Job.runner == dead_runner if dead_runner else Job.held_until < _clock(db)
    found = select(Job.id, Job.attempts).where(Job.state == State.running, lost)
    for job_id, attempt in db.execute(found.with_for_update(skip_locked=True)).all():
        record_loss(db, Lease(job_id, attempt))


def ending(state: State) -> dict[str, Any]:
    # Requests of other kinds can hold the caller's rows, and nothing needs them any more.
    spec = case((Job.kind == TRAINING, Job.spec), else_=literal({}, JSON))
    return {"state": state, "stage": state, "finished_at": now(), "spec": spec}


def _strike(db: Session, lease: Lease, counter: Any, *, limit: int, error: str) -> None:
    """Count a mishap, and try again unless it has happened `limit` times."""
    count = db.scalar(
        update(Job).where(_held(lease)).values({counter: counter + 1}).returning(counter)
    )
    if count is not None and count >= limit:
        fail(db, lease, error)
    else:
        requeue(db, lease)


def _write(db: Session, lease: Lease, **values: Any) -> bool:
    return db.scalar(update(Job).where(_held(lease)).values(values).returning(Job.id)) is not None


def _held(lease: Lease) -> ColumnElement[bool]:
    return (Job.id == lease.job_id) & (Job.attempts == lease.attempt) & (Job.state == State.running)


def _runnable(db: Session) -> ColumnElement[bool]:
    return (Job.state == State.queued) & (Job.held_until <= _clock(db))


def _clock(db: Session) -> ColumnElement[Any]:
    """The database's time, as the clocks of different machines may disagree."""
    if db.get_bind().dialect.name == "sqlite":
        return literal(time.time())
    return cast(func.extract("epoch", func.clock_timestamp()), Double)
