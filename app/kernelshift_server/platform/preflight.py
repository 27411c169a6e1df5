"""What `serve` and `worker` make sure of first, so that a fault is one line and no traceback."""

import os
from contextlib import suppress

from joblib import cpu_count

from kernelshift_server.errors import Conflict, Unavailable
from kernelshift_server.platform.db import Database, installation_id
from kernelshift_server.platform.migrate import migrate
from kernelshift_server.platform.postgresql import SCHEMES
from kernelshift_server.platform.storage import Storage
from kernelshift_server.settings import Settings


def require_whole_setup(settings: Settings) -> None:
    """Processes that share jobs must share the database, and those that share that, the files."""
    url = settings.database_url.get_secret_value() if settings.database_url else ""
    missing = []
    if settings.broker_url and not url.startswith(SCHEMES):
        missing.append("KERNELSHIFT_DATABASE_URL (postgresql://...)")
    if (settings.broker_url or url.startswith(SCHEMES)) and not settings.storage_url:
        missing.append("KERNELSHIFT_STORAGE_URL (s3://BUCKET/PREFIX, or a shared folder's path)")
    if missing:
        given = "BROKER_URL" if settings.broker_url else "DATABASE_URL"
        raise Conflict(f"KERNELSHIFT_{given} is set, so also set {' and '.join(missing)}.")


def prepare(settings: Settings, database: Database) -> Storage:
    """Migrate the database and open its store, which may still be down."""
    # Arrow, OpenMP and the trainers' BLAS count the machine's cores, whatever a container allows.
    os.environ.setdefault("OMP_NUM_THREADS", str(cpu_count()))
    migrate(database)
    storage = Storage(settings, database)
    if not os.access(storage.scratch_root, os.W_OK):
        raise Conflict(f"{settings.data_dir} is read-only. Name another folder with --data-dir.")
    with database.transaction() as db:
        installation = installation_id(db)
    with suppress(Unavailable):  # Its first write claims it then.
        storage.claim(installation)
    return storage
