"""Opening and copying a SQLite file."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event

from kernelshift_server.errors import Conflict
from kernelshift_server.platform.disk import make_private_folder

OLDEST_VERSION = (3, 35)  # The first with RETURNING.


def sqlite_engine(file: Path, *, timeout: float) -> Engine:
    if sqlite3.sqlite_version_info < OLDEST_VERSION:
        raise Conflict(
            f"This Python has SQLite {sqlite3.sqlite_version}, and the service needs 3.35 or "
            "later. Use a newer Python build, or PostgreSQL through KERNELSHIFT_DATABASE_URL."
        )
    make_private_folder(file.parent)
    if not file.exists():
        file.touch(mode=0o600)  # SQLite gives its journal files the same mode.
    engine = create_engine(
        URL.create("sqlite", database=str(file)),
        connect_args={"timeout": timeout},
        max_overflow=-1,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, record: Any) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")

    return engine


def copy_sqlite(source: Path, copy: Path) -> None:
    """A snapshot of one moment, taken without holding up writers."""
    copy.touch(mode=0o600)
    with closing(sqlite3.connect(source)) as live, closing(sqlite3.connect(copy)) as snapshot:
        live.backup(snapshot)
        snapshot.execute("PRAGMA journal_mode = DELETE")
