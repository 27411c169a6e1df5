"""Removing what a killed process left behind."""

import shutil
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from kernelshift_server.platform.background import repeating
from kernelshift_server.platform.db import Database, installation_id
from kernelshift_server.platform.disk import locked
from kernelshift_server.platform.storage import Storage, stored_keys

INTERVAL_SECONDS = 600
# Far longer than any transaction lasts between storing a file and committing its row.
ORPHAN_AGE_SECONDS = 24 * 3600
# A scratch folder is locked just after it is made.
SCRATCH_AGE_SECONDS = 60


def cleaning_up(database: Database, storage: Storage) -> AbstractContextManager[None]:
    def clean_up() -> None:
        remove_stale_scratch(storage.scratch_root)
        collect_orphans(database, storage)

    return repeating(clean_up, seconds=INTERVAL_SECONDS)


def collect_orphans(
    database: Database, storage: Storage, *, older_than: float = ORPHAN_AGE_SECONDS
) -> list[str]:
    """Delete the files that this database's own transactions left unsettled and no row names.

    No other file is ever considered, so an empty, older or foreign database deletes no live data.
    """
    with database.transaction() as db:
        installation = installation_id(db)
    unsettled = storage.pending(installation, before=time.time() - older_than)
    if not unsettled:
        return []
    storage.claim(installation)
    with database.transaction() as db:
        named = stored_keys(db.connection())
    for key in unsettled:
        storage.settle(installation, key, keep=key in named)
    return [key for key in unsettled if key not in named]


def remove_stale_scratch(root: Path) -> None:
    """A folder in use is locked by its user, and the lock ends with that process."""
    for folder in root.iterdir():
        with suppress(FileNotFoundError, BlockingIOError):
            if folder.stat().st_mtime < time.time() - SCRATCH_AGE_SECONDS:
                with locked(folder, wait=False):
                    shutil.rmtree(folder, ignore_errors=True)
