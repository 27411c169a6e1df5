from datetime import datetime
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import BigInteger, String, Text, false
from sqlalchemy.orm import Mapped, mapped_column

from kernelshift.tables import Column
from kernelshift_server.platform.db import Base, new_id, now
from kernelshift_server.platform.storage import FileKey

COLUMNS = TypeAdapter(tuple[Column, ...])


class Dataset(Base):
    __tablename__ = "datasets"

    id: Mapped[str] = mapped_column(String(24), primary_key=True, default=new_id)
    name: Mapped[str] = mapped_column(Text)
    rows: Mapped[int] = mapped_column(BigInteger)
    column_list: Mapped[list[Any]]
    label: Mapped[str | None] = mapped_column(Text)
    classes: Mapped[list[Any]]
    is_numeric: Mapped[bool] = mapped_column(server_default=false())
    notes: Mapped[list[Any] | None]
    """What reading did to the labels. Null for a dataset of release 0.1.0."""
    sha256: Mapped[str] = mapped_column(String(64))
    """The uploaded file's checksum, or the stored one's if the service made the dataset."""
    file: Mapped[FileKey]
    created_at: Mapped[datetime] = mapped_column(default=now)

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns without the label."""
        return COLUMNS.validate_python(self.column_list)
