from datetime import datetime
from typing import Any, Literal

from sqlalchemy import BigInteger, Double, ForeignKey, LargeBinary, String, Text
from sqlalchemy.orm import Mapped, mapped_column

from kernelshift_server.platform.db import Base, new_id, now
from kernelshift_server.platform.storage import FileKey
from kernelshift_server.registry.refs import parse_ref


def _monitor_id() -> Mapped[str]:
    return mapped_column(ForeignKey("monitors.id", ondelete="CASCADE"), index=True)


def _count() -> Mapped[int]:
    return mapped_column(BigInteger, server_default="0")


class Monitor(Base):
    """Whatever changes a monitor or its rows in the other tables locks this row first."""

    __tablename__ = "monitors"

    id: Mapped[str] = mapped_column(String(24), primary_key=True, default=new_id)
    name: Mapped[str] = mapped_column(String(128), unique=True)
    model: Mapped[str | None] = mapped_column(Text)
    """The ref as it was given. Either this or `dataset` is set."""
    dataset: Mapped[str | None] = mapped_column(String(24))
    window: Mapped[int] = mapped_column("window_rows")
    expected_run_length: Mapped[int]
    ignore: Mapped[list[Any]]
    retrain: Mapped[bool]
    retrain_rows: Mapped[int]
    identifier: Mapped[str | None] = mapped_column(Text)
    """The column that joins answers to outcomes. Without one there is no log."""
    answer: Mapped[str | None] = mapped_column(Text)
    """With `probability`, the columns that hold the answers of the user's own model."""
    probability: Mapped[str | None] = mapped_column(Text)
    created_at: Mapped[datetime] = mapped_column(default=now)

    version: Mapped[int | None]
    """The version whose reference is in use."""
    memory: Mapped[bytes | None] = mapped_column(LargeBinary, deferred=True)
    """The last rows and the stream's dependence: see `detectors`."""
    observed_at: Mapped[datetime | None]
    alarm_id: Mapped[str | None] = mapped_column(String(24))
    """The alarm on a shift that stands."""
    collected: Mapped[int | None]
    """Rows gathered for retraining; null unless they are being gathered."""
    problem: Mapped[str | None] = mapped_column(Text)
    seen: Mapped[int] = mapped_column(BigInteger, default=0)
    dropped: Mapped[int] = mapped_column(BigInteger, default=0)
    alarm_count: Mapped[int] = mapped_column(default=0)
    mmd2: Mapped[float | None] = mapped_column(Double)
    threshold: Mapped[float | None] = mapped_column(Double)

    skipped: Mapped[int] = _count()
    unidentified: Mapped[int] = _count()
    log_revision: Mapped[int] = _count()
    """It rises with each change to the log that may change `performance`."""
    judged_revision: Mapped[int] = _count()
    performance: Mapped[dict[str, Any] | None]
    """What `judging` made of the log at `judged_revision`."""
    fall_id: Mapped[str | None] = mapped_column(String(24))
    """The alarm on performance that stands."""
    judged_from: Mapped[int] = _count()
    """Outcomes from before this time, that of the last reset, raise no alarm."""

    @property
    def model_name(self) -> str:
        return parse_ref(self.model).model if self.model else ""

    @property
    def is_ready_to_retrain(self) -> bool:
        return self.collected is not None and self.collected >= self.retrain_rows


class Point(Base):
    __tablename__ = "monitor_points"

    monitor_id: Mapped[str] = mapped_column(
        ForeignKey("monitors.id", ondelete="CASCADE"), primary_key=True
    )
    seen: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    at: Mapped[datetime] = mapped_column("seen_at")
    version: Mapped[int | None]
    mmd2: Mapped[float] = mapped_column(Double)
    threshold: Mapped[float] = mapped_column(Double)


class Notice:
    """The columns of an event that goes to the webhook."""

    id: Mapped[str] = mapped_column(String(24), primary_key=True, default=new_id)
    webhook: Mapped[str | None] = mapped_column(String(16))
    webhook_attempts: Mapped[int] = mapped_column(default=0)
    webhook_due: Mapped[datetime | None] = mapped_column(index=True)


class Alarm(Notice, Base):
    __tablename__ = "monitor_alarms"

    monitor_id: Mapped[str] = _monitor_id()
    kind: Mapped[str] = mapped_column(String(16), server_default="shift")
    at: Mapped[datetime] = mapped_column("raised_at", default=now)
    seen: Mapped[int] = mapped_column(BigInteger)
    version: Mapped[int | None]
    since: Mapped[int] = _count()
    """About when the change began, on the log's clock."""
    mmd2: Mapped[float | None] = mapped_column(Double)
    threshold: Mapped[float | None] = mapped_column(Double)
    features: Mapped[list[Any]] = mapped_column(default=list)
    matters: Mapped[bool | None]
    performance: Mapped[dict[str, Any] | None]
    job: Mapped[str | None] = mapped_column(String(24))
    dataset: Mapped[str | None] = mapped_column(String(24))
    note: Mapped[str | None] = mapped_column(Text)


class Retraining(Notice, Base):
    __tablename__ = "monitor_retrainings"

    monitor_id: Mapped[str] = _monitor_id()
    alarm_id: Mapped[str | None] = mapped_column(String(24))
    job: Mapped[str] = mapped_column(String(24))
    against: Mapped[int]
    """The version that was being watched."""
    held_out: Mapped[str | None] = mapped_column(String(24))
    """The dataset of outcomes that the job does not see."""
    result: Mapped[dict[str, Any] | None]
    """Set once the job has ended, and any candidate has been compared."""
    created_at: Mapped[datetime] = mapped_column(default=now)


SegmentKind = Literal["answers", "shadow", "outcomes"]


class Segment(Base):
    """One Parquet file of a monitor's log. Its times are nanoseconds since 1970."""

    __tablename__ = "monitor_segments"

    id: Mapped[str] = mapped_column(String(24), primary_key=True, default=new_id)
    monitor_id: Mapped[str] = _monitor_id()
    kind: Mapped[SegmentKind] = mapped_column(String(16))
    version: Mapped[int | None]
    """The version that answered; null for outcomes, and for the user's own model."""
    metric: Mapped[str] = mapped_column(String(16))
    has_inputs: Mapped[bool]
    file: Mapped[FileKey]
    rows: Mapped[int] = mapped_column("row_count", BigInteger)
    size: Mapped[int] = mapped_column(BigInteger)
    expected_loss: Mapped[float] = mapped_column(Double)
    """The sum over its answers."""
    first_at: Mapped[int] = mapped_column(BigInteger)
    last_at: Mapped[int] = mapped_column(BigInteger)


class CollectedRows(Base):
    """Rows since an alarm, in a dataset's stored form, until there are enough to retrain on."""

    __tablename__ = "monitor_rows"

    id: Mapped[str] = mapped_column(String(24), primary_key=True, default=new_id)
    monitor_id: Mapped[str] = _monitor_id()
    at: Mapped[datetime] = mapped_column("collected_at", default=now)
    count: Mapped[int] = mapped_column("row_count")
    parquet: Mapped[bytes] = mapped_column(LargeBinary, deferred=True)


class CollectedDataset(Base):
    """A dataset made of collected rows, which expires even if its monitor is gone."""

    __tablename__ = "monitor_datasets"

    dataset_id: Mapped[str] = mapped_column(
        ForeignKey("datasets.id", ondelete="CASCADE"), primary_key=True
    )
    created_at: Mapped[datetime] = mapped_column(default=now)
