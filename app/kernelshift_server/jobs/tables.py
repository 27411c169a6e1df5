from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import Double, Index, String, Text
from sqlalchemy.orm import Mapped, mapped_column

from kernelshift_server.platform.db import Base, new_id, now


class State(StrEnum):
    queued = "queued"
    running = "running"
    succeeded = "succeeded"
    failed = "failed"
    cancelled = "cancelled"


UNFINISHED = (State.queued, State.running)
TRAINING = "training"


class Job(Base):
    __tablename__ = "jobs"
    __table_args__ = (Index(None, "state", "id"), Index(None, "model", "id"))

    id: Mapped[str] = mapped_column(String(24), primary_key=True, default=new_id)
    kind: Mapped[str] = mapped_column(String(40))
    model: Mapped[str | None] = mapped_column(Text)
    """The model that a training job is for."""
    spec: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    """The request. It is loaded only when used, as that of a shift test can hold its rows."""
    datasets: Mapped[list[Any]]
    idempotency_key: Mapped[str | None] = mapped_column(String(255), unique=True)

    state: Mapped[str] = mapped_column(String(16), default=State.queued)
    progress: Mapped[float] = mapped_column(Double, default=0.0)
    stage: Mapped[str] = mapped_column(Text, default=State.queued)
    error: Mapped[str | None] = mapped_column(Text)
    result: Mapped[dict[str, Any] | None]

    # Every claim raises `attempts`, and only the holder of the latest number may write.
    attempts: Mapped[int] = mapped_column(default=0)
    crashes: Mapped[int] = mapped_column(default=0)
    losses: Mapped[int] = mapped_column(default=0)
    runner: Mapped[str | None] = mapped_column(Text)
    # In seconds since 1970: when a running job's lease ends, or a queued job may be tried again.
    held_until: Mapped[float] = mapped_column(Double, default=0.0)

    created_at: Mapped[datetime] = mapped_column(default=now)
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]
