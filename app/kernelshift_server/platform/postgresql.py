"""Connecting to PostgreSQL through libpq, which reads the URL and the PG* variables itself."""

import os
from typing import Any

from sqlalchemy import Connection, Engine, create_engine, event

from kernelshift.errors import InvalidInput
from kernelshift_server.errors import require_library

# SQLSTATE prefixes after which the same request may work: a lost connection, a read-only standby,
# an idle transaction cut off, a deadlock, no resources left, a shutdown or start.
PASSING_STATES = ("08", "25006", "25P03", "40", "53", "57")
DISK_FULL_STATE = "53100"
SCHEMES = ("postgresql://", "postgres://")


def postgresql_engine(url: str, *, timeout: int, pause_limit: float) -> Engine:
    """`pause_limit` is the seconds that a transaction may stand idle once it has written."""
    require_library("psycopg", "DATABASE_URL")
    # libpq would wait for a silent server for many minutes.
    patience = {
        "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", timeout),
        "keepalives_idle": timeout // 3,
        "keepalives_interval": timeout // 3,
        "tcp_user_timeout": 1000 * timeout,
    }
    engine = create_engine(
        "postgresql+psycopg://",
        # Statements that stay prepared would not survive a pooler such as PgBouncer.
        connect_args=patience | connection_options(url) | {"prepare_threshold": None},
        isolation_level="READ COMMITTED",  # Whatever the server's default: see `db.py`.
        pool_pre_ping=True,
        pool_size=10,
        max_overflow=30,
        hide_parameters=True,
    )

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


def connection_options(url: str) -> dict[str, Any]:
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    try:
        options = conninfo_to_dict(url)
    except ProgrammingError as error:
        # Its other messages can quote the password.
        if str(error).startswith("invalid URI query parameter"):
            raise InvalidInput(f"KERNELSHIFT_DATABASE_URL has an {str(error).strip()}.") from None
        raise malformed_url() from None
    # After a bare @ or / in the password, the rest of it would be logged as the host or the port.
    if "@" in str(options.get("host")) or str(options.get("port", "")).strip("0123456789,"):
        raise malformed_url()
    return options


def malformed_url() -> InvalidInput:
    return InvalidInput(
        "KERNELSHIFT_DATABASE_URL must read postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with "
        "signs such as @ in the password percent-encoded."
    )


def address(url: str) -> str:
    """Where the URL leads, without its secrets."""
    options = connection_options(url)
    return f"{options.get('host', '')}:{options.get('port', 5432)}"
