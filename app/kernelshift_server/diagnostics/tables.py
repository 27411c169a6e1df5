from datetime import datetime
from typing import Any

from sqlalchemy import String
from sqlalchemy.orm import Mapped, mapped_column

from kernelshift_server.platform.db import Base, now


class JobDetails(Base):
    """The part of a shift test's answer that shows rows. A job's `result` is open to any reader."""

    __tablename__ = "diagnostic_details"

    job_id: Mapped[str] = mapped_column(String(24), primary_key=True)
    details: Mapped[dict[str, Any]]
    created_at: Mapped[datetime] = mapped_column(default=now)
