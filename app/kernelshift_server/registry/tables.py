from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, ForeignKey, ForeignKeyConstraint, Index, String, Text
from sqlalchemy.orm import Mapped, mapped_column, query_expression, relationship

from kernelshift.tables.task import Task
from kernelshift_server.platform.db import Base, now
from kernelshift_server.platform.storage import FileKey


class RegisteredModel(Base):
    """A name. The row outlives its versions, so that their numbers are never reused.

    Whatever changes a model's versions or aliases locks this row first and raises `revision`.
    """

    __tablename__ = "models"

    name: Mapped[str] = mapped_column(String(128), primary_key=True)
    last_number: Mapped[int] = mapped_column(default=0)
    revision: Mapped[int] = mapped_column(default=0)
    created_at: Mapped[datetime] = mapped_column(default=now)

    aliases: Mapped[list["Alias"]] = relationship(viewonly=True)
    latest_number: Mapped[int] = query_expression()


class Version(Base):
    __tablename__ = "versions"

    model: Mapped[str] = mapped_column(ForeignKey("models.name"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    file: Mapped[FileKey]
    weights: Mapped[str | None] = mapped_column(String(200))  # The `file` of its StoredWeights.
    # These two describe the download. With weights, that is more than `file`.
    size: Mapped[int] = mapped_column(BigInteger)
    sha256: Mapped[str | None] = mapped_column(String(64))
    job_id: Mapped[str | None] = mapped_column(String(24), unique=True)
    derived_from: Mapped[int | None]
    training: Mapped[dict[str, Any] | None]  # Of a derived version: the request that trained it.
    datasets: Mapped[list[Any]]
    card: Mapped[dict[str, Any]]  # What the file says of itself: see `schemas.ModelCard`.
    tags: Mapped[dict[str, Any]] = mapped_column(default=dict)
    description: Mapped[str] = mapped_column(Text, default="")
    created_at: Mapped[datetime] = mapped_column(default=now)

    aliases: Mapped[list["Alias"]] = relationship(viewonly=True, order_by="Alias.name")

    @property
    def ref(self) -> str:
        return f"{self.model}:{self.number}"

    @property
    def task(self) -> Task:
        return self.card.get("task", "classification")  # Release 0.1.0 had no other.


class StoredWeights(Base):
    """A sentence model. It outlives the versions that use it, so that it is fetched only once."""

    __tablename__ = "weights"

    sha256: Mapped[str] = mapped_column(String(64), primary_key=True)
    name: Mapped[str] = mapped_column(Text)
    file: Mapped[FileKey]


class Alias(Base):
    __tablename__ = "aliases"
    __table_args__ = (
        ForeignKeyConstraint(["model", "number"], ["versions.model", "versions.number"]),
    )

    model: Mapped[str] = mapped_column(ForeignKey("models.name"), primary_key=True)
    name: Mapped[str] = mapped_column(String(64), primary_key=True)
    number: Mapped[int]


class AliasMove(Base):
    __tablename__ = "alias_moves"
    __table_args__ = (Index(None, "model", "alias"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(ForeignKey("models.name"))
    alias: Mapped[str] = mapped_column(String(64))
    previous: Mapped[int | None]
    version: Mapped[int | None]
    is_rollback: Mapped[bool] = mapped_column(default=False)
    by: Mapped[str] = mapped_column("moved_by", Text)
    at: Mapped[datetime] = mapped_column("moved_at", default=now)


class ShadowCount(Base):
    """How a shadow version fared on the rows that a production version answered."""

    __tablename__ = "shadow_counts"

    model: Mapped[str] = mapped_column(ForeignKey("models.name"), primary_key=True)
    production: Mapped[int] = mapped_column(primary_key=True)
    shadow: Mapped[int] = mapped_column(primary_key=True)
    compared: Mapped[int] = mapped_column(BigInteger)
    disagreed: Mapped[int] = mapped_column(BigInteger)
    dropped: Mapped[int] = mapped_column(BigInteger)
    failed: Mapped[int] = mapped_column(BigInteger)
