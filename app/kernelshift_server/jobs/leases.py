"""Who may run a job, and how an attempt ends.

Each change is one conditional UPDATE. An attempt that has been cancelled or taken over matches no
row, so whatever it does late has no effect.
"""

import time
from typing import Any, Literal, NamedTuple

from sqlalchemy import JSON, ColumnElement, Double, case, cast, func, literal, select, update
from sqlalchemy.orm import Session, undefer

from kernelshift_server.jobs.tables import TRAINING, Job, State
from kernelshift_server.platform.db import now

MAX_CRASHES = 3
# A lost worker is rarely the job's fault, but one that takes its whole machine down must end too.
MAX_LOSSES = 10
MAX_RETRY_DELAY_SECONDS = 60


class Lease(NamedTuple):
    job_id: str
    attempt: int


class LeaseLost(Exception):
    """The job was cancelled or taken over."""


class End(NamedTuple):
    """How an attempt ended. `record_end` says what becomes of its job."""

    how: Literal["succeeded", "discarded", "failed", "postponed", "interrupted", "crashed", "lost"]
    reason: str = ""


def count_runnable(db: Session) -> int:
    return db.scalar(select(func.count()).select_from(Job).where(_runnable(db))) or 0


def claim(db: Session, *, runner: str, seconds: float) -> Lease | None:
    """Start an attempt at the oldest job that waits."""
    if not count_runnable(db):  # Looking takes no write lock.
        return None
    oldest = select(Job.id).where(_runnable(db)).order_by(Job.id).limit(1)
    # Without `correlate(None)`, the subquery would refer to the row being updated.
    chosen = oldest.with_for_update(skip_locked=True).correlate(None).scalar_subquery()
    statement = update(Job).where(Job.id == chosen, Job.state == State.queued)
    claimed = db.execute(
        statement.values(
            state=State.running,
            stage="starting",
            attempts=Job.attempts + 1,
            runner=runner,
            held_until=_clock(db) + seconds,
            started_at=now(),
        ).returning(Job.id, Job.attempts)
    ).first()
    return Lease(*claimed) if claimed else None


def held_job(db: Session, lease: Lease) -> Job:
    """The lease's job, with its spec in the same read, as a cancellation may erase that."""
    if job := db.scalar(select(Job).where(_held(lease)).options(undefer(Job.spec))):
        return job
    raise LeaseLost


def renew(db: Session, lease: Lease, *, seconds: float, stage: str, progress: float) -> bool:
    """False if the attempt is over."""
    return _write(db, lease, held_until=_clock(db) + seconds, stage=stage, progress=progress)


def succeed(db: Session, lease: Lease, result: dict[str, Any]) -> None:
    """Raises `LeaseLost` if the attempt is over, so that the transaction does not commit."""
    if not _write(db, lease, **finished(State.succeeded), progress=1.0, result=result):
        raise LeaseLost


def record_end(db: Session, lease: Lease, end: End) -> None:
    """An attempt that succeeded or was discarded has nothing left to write."""
    match end.how:
        case "failed":
            _fail(db, lease, end.reason)
        case "postponed":
            delay = min(2 ** (lease.attempt - 1), MAX_RETRY_DELAY_SECONDS)
            _requeue(db, lease, stage=f"waiting: {end.reason}", delay=delay)
        case "interrupted":
            _requeue(db, lease)
        case "crashed":
            error = f"The job's process crashed {MAX_CRASHES} times. {end.reason}"
            _strike(db, lease, Job.crashes, limit=MAX_CRASHES, error=error)
        case "lost":
            error = f"The job lost its worker {MAX_LOSSES} times. Check its log and memory."
            _strike(db, lease, Job.losses, limit=MAX_LOSSES, error=error)


def recover(db: Session, *, dead_runner: str | None = None) -> None:
    """Queue again the jobs whose lease has run out, or else those of a runner known to be dead."""
    lost = Job.runner == dead_runner if dead_runner else Job.held_until < _clock(db)
    found = select(Job.id, Job.attempts).where(Job.state == State.running, lost)
    for job_id, attempt in db.execute(found.with_for_update(skip_locked=True)).all():
        record_end(db, Lease(job_id, attempt), End("lost"))


def finished(state: State) -> dict[str, Any]:
    """The values that end a job for good."""
    # Requests of other kinds can hold the caller's rows, and nothing needs them any more.
    spec = case((Job.kind == TRAINING, Job.spec), else_=literal({}, JSON))
    return {"state": state, "stage": state, "finished_at": now(), "spec": spec}


def _fail(db: Session, lease: Lease, error: str) -> None:
    _write(db, lease, **finished(State.failed), error=error.replace("\0", ""))  # For PostgreSQL.


def _requeue(db: Session, lease: Lease, *, stage: str = State.queued, delay: float = 0) -> None:
    _write(db, lease, state=State.queued, stage=stage, progress=0.0, held_until=_clock(db) + delay)


def _strike(db: Session, lease: Lease, counter: Any, *, limit: int, error: str) -> None:
    """Count a mishap, and try again unless it has happened `limit` times."""
    count = db.scalar(
        update(Job).where(_held(lease)).values({counter: counter + 1}).returning(counter)
    )
    if count is not None and count >= limit:
        _fail(db, lease, error)
    else:
        _requeue(db, lease)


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
