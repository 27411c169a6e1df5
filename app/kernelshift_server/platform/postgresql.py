"""Connecting to PostgreSQL through pg8000, with the URLs that people have for libpq."""

import ssl
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event

from kernelshift.errors import InvalidInput
from kernelshift_server.errors import require_library

# SQLSTATE prefixes after which the same request may work: a lost connection, a read-only standby,
# an idle transaction cut off, a deadlock, no resources left, a shutdown or start.
PASSING_STATES = ("08", "25006", "25P03", "40", "53", "57")
DISK_FULL_STATE = "53100"
TLS_OPTIONS = ("sslmode", "sslrootcert")
URL_OPTIONS = (*TLS_OPTIONS, "application_name")


def postgresql_engine(url: URL, *, timeout: float, pause_limit: float) -> Engine:
    """`pause_limit` is the seconds that a transaction may stand idle once it has written."""
    require_library("pg8000", "DATABASE_URL")
    if unknown := sorted(url.query.keys() - URL_OPTIONS):
        raise InvalidInput(
            f"KERNELSHIFT_DATABASE_URL has the options {unknown}, which the driver lacks. "
            f"Keep only {', '.join(URL_OPTIONS)}."
        )
    engine = create_engine(
        url.set(drivername="postgresql+pg8000").difference_update_query(TLS_OPTIONS),
        connect_args={"timeout": timeout, "ssl_context": _ssl_context(url)},
        isolation_level="READ COMMITTED",  # Whatever the server's default: see `db.py`.
        pool_pre_ping=True,
        pool_size=10,
        max_overflow=30,
        hide_parameters=True,
    )

    @event.listens_for(engine, "do_connect")
    def connect(dialect: Any, record: Any, args: Any, options: Any) -> Any:
        try:
            return dialect.connect(*args, **options)
        except (OSError, dialect.loaded_dbapi.DatabaseError) as error:
            # pg8000 reports some failures to connect as if a statement were at fault.
            raise dialect.loaded_dbapi.InterfaceError(*error.args) from error

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.info["has_written"] = False

    # A frozen process would keep its row locks for ever, and with them its job or its model.
    @event.listens_for(engine, "before_execute")
    def limit_pauses(connection: Connection, statement: Any, *_: Any) -> None:
        is_limited = connection.in_transaction() and connection.info["has_written"]
        if getattr(statement, "is_dml", False) and not is_limited:
            limit = round(pause_limit * 1000)
            connection.exec_driver_sql(f"SET LOCAL idle_in_transaction_session_timeout = {limit}")
            connection.info["has_written"] = True

    return engine


def sql_state(error: BaseException) -> str:
    """pg8000 raises one class for nearly all that the server reports, so read the code."""
    fields = error.args[0] if error.args else None
    return fields.get("C", "") if isinstance(fields, dict) else ""


def _ssl_context(url: URL) -> ssl.SSLContext | bool | None:
    root: Any = url.query.get("sslrootcert")
    mode: Any = url.query.get("sslmode", "verify-full" if root == "system" else "prefer")
    if mode in ("verify-ca", "verify-full") or (mode == "require" and root):
        try:
            context = ssl.create_default_context(cafile=None if root == "system" else root)
        except OSError as error:
            raise InvalidInput(f"The sslrootcert {root} cannot be read: {error}") from None
        context.check_hostname = mode == "verify-full"
        return context
    unverified = {"disable": False, "allow": None, "prefer": None, "require": True}
    if mode not in unverified:
        raise InvalidInput(
            f"KERNELSHIFT_DATABASE_URL has sslmode={mode}. "
            "Use disable, prefer, require, verify-ca or verify-full."
        )
    return unverified[mode]
