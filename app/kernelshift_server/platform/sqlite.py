"""Opening and copying a SQLite file.

It has a rollback journal. In WAL mode, most releases before 3.51.3 can lose a commit that comes
while another connection checkpoints, and the server and the trainer both write.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event

from kernelshift_server.errors import Conflict, Unavailable
from kernelshift_server.platform.disk import disk_errors, make_private_folder

OLDEST_VERSION = (3, 35)  # The first with RETURNING.


def sqlite_engine(file: Path, *, timeout: float) -> Engine:
    if sqlite3.sqlite_version_info < OLDEST_VERSION:
        raise Conflict(
            f"This Python has SQLite {sqlite3.sqlite_version}, and the service needs 3.35 or "
            "later. Use a newer Python build, or PostgreSQL through KERNELSHIFT_DATABASE_URL."
        )
    make_private_folder(file.parent)
    if not file.exists():
        with disk_errors():
            file.touch(mode=0o600)  # SQLite gives its journal the same mode.
    engine = create_engine(
        URL.create("sqlite", database=str(file)),
        connect_args={"timeout": timeout},
        max_overflow=-1,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, record: Any) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        # The commit is the journal's removal, which only EXTRA flushes.
        connection.execute("PRAGMA synchronous = EXTRA")
        # A large transaction would otherwise lock readers out before it commits.
        connection.execute("PRAGMA cache_spill = OFF")
        connection.execute("PRAGMA secure_delete = ON")

    return engine


def copy_sqlite(source: Path, copy: Path) -> None:
    """A snapshot of one moment. Writers wait while it is taken."""
    copy.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(source)) as live, closing(sqlite3.connect(copy)) as snapshot:
            live.backup(snapshot)
            snapshot.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.OperationalError as error:
        copy.unlink()
        raise Unavailable(f"The database cannot be copied to {copy.parent}: {error}.") from error
