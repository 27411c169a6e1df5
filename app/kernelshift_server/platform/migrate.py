"""Bringing the database to this release's schema. Any number of processes may try at once."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files

from sqlalchemy import Connection, func, inspect, select

from kernelshift_server.errors import Conflict
from kernelshift_server.platform.db import Database, now, outages_as_unavailable
from kernelshift_server.platform.disk import locked
from kernelshift_server.platform.sqlite import copy_sqlite

ADVISORY_LOCK = 0x6B736D67  # Any number that other users of the database are unlikely to pick.


def known_revisions() -> list[str]:
    """Oldest first. File names tell, which spares most starts the import of Alembic."""
    scripts = (files("kernelshift_migrations") / "versions").iterdir()
    return sorted(script.name[:4] for script in scripts if script.name[:4].isdigit())


def migrate(database: Database) -> None:
    """Create or upgrade the tables in one transaction, keeping a copy of an older SQLite file."""
    with outages_as_unavailable(), _exclusive_transaction(database) as connection:
        revision = current_revision(connection)
        if revision == known_revisions()[-1]:
            return
        if revision and database.file:
            name = f"{database.file.name}.{revision}-{now():%Y%m%dT%H%M%S}.backup"
            copy_sqlite(database.file, database.file.with_name(name))
        upgrade(connection)


def current_revision(connection: Connection) -> str | None:
    """The schema's revision, or None for an empty database. An unknown one is refused."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    if revision not in (None, *known_revisions()):
        raise Conflict(
            f"The database has schema {revision}, and this release knows only up to "
            f"{known_revisions()[-1]}. Upgrade kernelshift, or restore an older backup."
        )
    return revision


def upgrade(connection: Connection, revision: str = "head") -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "kernelshift_migrations:.")
    command.upgrade(config, revision)


@contextmanager
def _exclusive_transaction(database: Database) -> Iterator[Connection]:
    if database.file is None:
        with database.engine.begin() as connection:
            # Waiting inside the database would run into the connection's timeout.
            while not connection.scalar(select(func.pg_try_advisory_xact_lock(ADVISORY_LOCK))):
                time.sleep(0.1)
            yield connection
        return
    # SQLite does not wait for its own lock when it changes the journal mode, so take another.
    with locked(database.file.parent), database.engine.begin() as connection:
        connection.detach()
        connection.exec_driver_sql("PRAGMA journal_mode = DELETE")  # Release 0.1.0 left it at WAL.
        # SQLite alters a table by copying and dropping it, and the drop must not cascade.
        connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        yield connection
