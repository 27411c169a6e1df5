"""The database: tables' base class, connections and transactions.

SQLite and PostgreSQL behave alike here. Each read sees the latest commit, and a transaction holds
locks only from its first write on, so do slow work first and write last. To decide on what a row
says, take it with `lock`, or put the condition in the UPDATE.
"""

import logging
import secrets
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from sqlalchemy import (
    JSON,
    DateTime,
    MetaData,
    String,
    TypeDecorator,
    exc,
    inspect,
    select,
    text,
    update,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from kernelshift_server.errors import Unavailable
from kernelshift_server.platform.postgresql import (
    DISK_FULL_STATE,
    PASSING_STATES,
    SCHEMES,
    address,
    malformed_url,
    postgresql_engine,
)
from kernelshift_server.platform.sqlite import sqlite_engine
from kernelshift_server.settings import Settings

logger = logging.getLogger(__name__)

SQLITE_FILE = "kernelshift.db"
WAIT_SECONDS = 30

_FULL = "The database's disk is full. Free some space and retry."
_UNWRITABLE = (
    "The database cannot be written: its folder is read-only, full or another user's. "
    "Give the service a data folder that it can write to."
)
_FAULTS = {
    DISK_FULL_STATE: _FULL,
    sqlite3.SQLITE_FULL: _FULL,
    sqlite3.SQLITE_READONLY: _UNWRITABLE,
    sqlite3.SQLITE_CANTOPEN: _UNWRITABLE,
    sqlite3.SQLITE_IOERR: "The database's disk is full or failing. Free some space and retry.",
}


class UtcDateTime(TypeDecorator[datetime]):
    """Aware datetimes, stored as plain UTC because SQLite keeps no time zone."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Any) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Any) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    metadata = MetaData(
        # SQLite can alter only constraints that have names.
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        datetime: UtcDateTime,
        dict[str, Any]: JSON(none_as_null=True),
        list[Any]: JSON(none_as_null=True),
    }


class Installation(Base):
    """One row, whose random id tells this database from every other."""

    __tablename__ = "installation"

    id: Mapped[str] = mapped_column(String(32), primary_key=True)


Row = TypeVar("Row", bound=Base)


def installation_id(db: Session) -> str:
    return db.scalars(select(Installation.id)).one()


def now() -> datetime:
    return datetime.now(UTC)


def new_id() -> str:
    """24 hex digits that sort by time of creation, so an id also serves as a paging cursor."""
    return f"{int(now().timestamp() * 1e6):014x}{secrets.token_hex(5)}"


def insert(db: Session, table: type[Base]) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    dialect = sqlite if db.get_bind().dialect.name == "sqlite" else postgresql
    return dialect.insert(table)


def lock(db: Session, table: type[Row], key: Any) -> Row | None:
    """The current row with this primary key, which nobody else can change until we commit."""
    # SQLite has no SELECT FOR UPDATE; an UPDATE that changes nothing locks on both databases.
    (column,) = inspect(table).primary_key
    statement = update(table).where(column == key).values({column: column}).returning(table)
    return db.scalar(statement, execution_options={"populate_existing": True})


def after_commit(db: Session, action: Callable[[], object]) -> None:
    db.info.setdefault("after_commit", []).append(action)


def after_rollback(db: Session, action: Callable[[], object]) -> None:
    """Run `action` if the transaction is certain not to have committed."""
    db.info.setdefault("after_rollback", []).append(action)


def _run_actions(db: Session, moment: str) -> None:
    for action in db.info.get(moment, []):
        try:
            action()
        except Exception:
            logger.exception("A step %s failed", moment.replace("_", " "))


class Database:
    """One process's connections. `kernelshift_server.platform.migrate` creates the tables."""

    def __init__(self, settings: Settings) -> None:
        url = settings.database_url.get_secret_value() if settings.database_url else ""
        self.file: Path | None = None
        """SQLite's file; None on PostgreSQL."""
        if url.startswith(SCHEMES):
            pause_limit = max(settings.job_lease_seconds, 10)
            self.engine = postgresql_engine(url, timeout=WAIT_SECONDS, pause_limit=pause_limit)
            self._address = address(url)
        elif not url or url.startswith("sqlite:///"):
            file = url.removeprefix("sqlite:///") or settings.data_dir / SQLITE_FILE
            self.file = Path(file).absolute()
            self.engine = sqlite_engine(self.file, timeout=WAIT_SECONDS)
        else:
            raise malformed_url()

    @contextmanager
    def transaction(self) -> Iterator[Session]:
        """A session that commits when the block ends well. An outage raises `Unavailable`."""
        with outages_as_unavailable(), Session(self.engine, expire_on_commit=False) as db:
            try:
                yield db
                db.flush()
            except BaseException:
                db.close()
                _run_actions(db, "after_rollback")
                raise
            # A commit whose answer is lost may still have happened, so its failure undoes nothing.
            db.commit()
        _run_actions(db, "after_commit")

    def check(self) -> None:
        """Raise `Unavailable` unless the database answers."""
        with self.transaction() as db:
            db.connection().exec_driver_sql("SELECT version_num FROM alembic_version").all()

    def location(self) -> str:
        """What tells it from a copy, which is at another address or in another system."""
        if self.file:
            return str(self.file.resolve())
        query = text("SELECT current_database(), system_identifier FROM pg_control_system()")
        with self.transaction() as db:
            name, system = db.execute(query).one()
        return f"{self._address}/{name} (system {system})"

    def close(self) -> None:
        self.engine.dispose()


@contextmanager
def outages_as_unavailable() -> Iterator[None]:
    try:
        yield
    except (exc.DBAPIError, exc.TimeoutError) as error:
        cause = getattr(error, "orig", error)
        # SQLite's extended codes keep the primary one in their last byte.
        code = getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorcode", 0) & 0xFF
        if not _is_outage(error, code):
            raise
        logger.warning("The database is unavailable: %s", cause)
        fault = _FAULTS.get(code, "The database is not answering. Retry shortly.")
        raise Unavailable(fault) from error


def _is_outage(error: Exception, code: str | int) -> bool:
    """Whether the same statement may work later. A job waits for that without limit."""
    if isinstance(code, str):
        return code.startswith(PASSING_STATES)
    is_lost = isinstance(error, exc.OperationalError | exc.InterfaceError | exc.TimeoutError)
    return is_lost and code != sqlite3.SQLITE_ERROR  # That is a fault in the statement.
