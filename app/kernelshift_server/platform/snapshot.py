"""A database's content as a SQLite file, and the way back, whichever kind the database is."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import JSON, Connection, MetaData, event, func, select

from kernelshift.errors import InvalidInput
from kernelshift_server.platform.db import Database, outages_as_unavailable
from kernelshift_server.platform.migrate import current_revision, upgrade
from kernelshift_server.platform.sqlite import copy_sqlite, sqlite_engine

ROWS_AT_ONCE = 200


def take_snapshot(database: Database, file: Path, suits: Callable[[Connection], bool]) -> bool:
    """Write the present moment to the file if it `suits`, which is asked as early as can be."""
    file.unlink(missing_ok=True)
    if database.file:
        copy_sqlite(database.file, file)
        with opened(file) as snapshot:
            return suits(snapshot)
    one_moment = database.engine.execution_options(isolation_level="REPEATABLE READ")
    with outages_as_unavailable(), one_moment.begin() as live:
        live.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        if not suits(live):
            return False
        with opened(file) as snapshot:
            _copy(live, snapshot)
    return True


def load_snapshot(file: Path, database: Database) -> None:
    """Fill an empty PostgreSQL database, in one transaction."""
    with outages_as_unavailable(), opened(file) as snapshot, database.engine.begin() as empty:
        for table in _copy(snapshot, empty).sorted_tables:
            if (serial := table.autoincrement_column) is not None:
                sequence = func.pg_get_serial_sequence(table.name, serial.name)
                empty.execute(select(func.setval(sequence, func.max(serial))))


@contextmanager
def opened(file: Path) -> Iterator[Connection]:
    engine = sqlite_engine(file, timeout=0)
    with closing(engine.connect()) as connection, connection.begin():
        connection.detach()  # So that closing it closes the file.
        connection.exec_driver_sql("PRAGMA foreign_keys = OFF")  # As for any migration.
        connection.exec_driver_sql("PRAGMA cache_spill = ON")
        yield connection


def _copy(source: Connection, target: Connection) -> MetaData:
    """Give an empty database the source's schema, which may be an older one, and its rows."""
    if (revision := current_revision(source)) is None:
        raise InvalidInput("The database has no kernelshift tables.")
    upgrade(target, revision)
    schema = MetaData()

    @event.listens_for(schema, "column_reflect")
    def for_both_databases(inspector: Any, table: Any, column: Any) -> None:
        kind = column["type"]
        column["type"] = JSON(none_as_null=True) if isinstance(kind, JSON) else kind.as_generic()

    schema.reflect(target)
    for table in schema.sorted_tables:
        target.execute(table.delete())  # Migrations write a few rows of their own.
        rows = source.execute(select(table), execution_options={"yield_per": ROWS_AT_ONCE})
        for some in rows.mappings().partitions():
            target.execute(table.insert(), list(map(dict, some)))
    return schema
