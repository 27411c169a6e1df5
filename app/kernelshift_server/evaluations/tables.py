from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKeyConstraint, Index, String, Text
from sqlalchemy.orm import Mapped, mapped_column

from kernelshift_server.platform.db import Base, new_id, now


class Evaluation(Base):
    __tablename__ = "evaluations"
    __table_args__ = (
        ForeignKeyConstraint(
            ["model", "number"], ["versions.model", "versions.number"], ondelete="CASCADE"
        ),
        Index(None, "model", "number"),
    )

    id: Mapped[str] = mapped_column(String(24), primary_key=True, default=new_id)
    model: Mapped[str] = mapped_column(String(128))
    number: Mapped[int]
    dataset: Mapped[str] = mapped_column(String(24))
    dataset_name: Mapped[str] = mapped_column(Text)
    by: Mapped[str | None] = mapped_column("by_column", Text)
    result: Mapped[dict[str, Any]]
    created_at: Mapped[datetime] = mapped_column(default=now)
