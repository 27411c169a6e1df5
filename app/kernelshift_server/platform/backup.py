"""A consistent copy of a running embedded service, as one tar file, and the way back.

The archive holds a snapshot of the database and exactly the files that the snapshot names, laid
out as in a data folder. The database says which schema it has, and each key its file's checksum.
"""

import shutil
import sqlite3
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from kernelshift.errors import InvalidInput
from kernelshift_server.errors import Conflict, NotFound
from kernelshift_server.platform.cleanup import stored_keys
from kernelshift_server.platform.db import SQLITE_FILE, Database
from kernelshift_server.platform.disk import flush_to_disk, make_private_folder
from kernelshift_server.platform.migrate import current_revision
from kernelshift_server.platform.sqlite import copy_sqlite
from kernelshift_server.platform.storage import (
    FILES_FOLDER,
    DamagedFile,
    Storage,
    checksum,
    file_sha256,
)
from kernelshift_server.settings import Settings


def backup(settings: Settings, archive: Path) -> int:
    """Returns the number of stored files. The archive appears only when it is complete."""
    _require_embedded(settings)
    live = settings.data_dir / SQLITE_FILE
    if not live.is_file():
        raise NotFound(f"{settings.data_dir} holds no database. Name the folder with --data-dir.")
    if archive.exists():
        raise Conflict(f"{archive} exists. Choose another name.")
    with _workshop(archive.parent) as folder:
        keys = _copy_state(live, Storage(settings), folder)
        with tarfile.open(folder / "archive", "w") as tar:
            for name in (SQLITE_FILE, *(f"{FILES_FOLDER}/{key}" for key in sorted(keys))):
                tar.add(folder / name, name)
                (folder / name).unlink()
        (folder / "archive").chmod(0o600)
        flush_to_disk(folder / "archive")
        (folder / "archive").rename(archive)
    flush_to_disk(archive.parent)
    return len(keys)


def restore(settings: Settings, archive: Path) -> int:
    """Fill an empty data folder. Nothing appears in it unless the whole archive is sound."""
    _require_embedded(settings)
    target = settings.data_dir
    # A freshly made file system is not quite empty.
    if target.exists() and any(path.name != "lost+found" for path in target.iterdir()):
        raise Conflict(f"{target} is not empty. Move it aside, or restore into a new folder.")
    make_private_folder(target)
    with _workshop(target) as folder:
        try:
            (folder / FILES_FOLDER).mkdir(mode=0o700)
            with tarfile.open(archive) as tar:
                members = {member.name: member for member in tar}  # `getmember` searches them all.
                _extract(tar, members[SQLITE_FILE], folder)
                _check_integrity(folder / SQLITE_FILE)
                keys = _keys_named_in(folder)
                for key in sorted(keys):
                    path = _extract(tar, members[f"{FILES_FOLDER}/{key}"], folder)
                    if file_sha256(path) != checksum(key):
                        raise ValueError(f"{key} does not match its checksum")
        except KeyError as name:
            raise InvalidInput(f"{archive} is damaged or is no backup: it lacks {name}") from None
        except (tarfile.TarError, sqlite3.DatabaseError, EOFError, ValueError) as error:
            raise InvalidInput(f"{archive} is damaged or is no backup: {error}") from None
        (folder / FILES_FOLDER).rename(target / FILES_FOLDER)
        (folder / SQLITE_FILE).rename(target / SQLITE_FILE)
    flush_to_disk(target)
    return len(keys)


def _copy_state(live: Path, storage: Storage, folder: Path) -> set[str]:
    """A file may be deleted after the snapshot. Then take another, and keep what is copied."""
    copied: set[str] = set()
    unreadable: dict[str, DamagedFile] = {}
    while True:
        copy_sqlite(live, folder / SQLITE_FILE)
        keys = _keys_named_in(folder)
        if lost := keys & unreadable.keys():
            raise unreadable[lost.pop()]
        for key in keys - copied:
            copy = folder / FILES_FOLDER / key
            copy.parent.mkdir(parents=True, exist_ok=True)
            try:
                with storage.fetch(key) as path:
                    shutil.copy(path, copy)
                copied.add(key)
            except (DamagedFile, FileNotFoundError) as error:
                unreadable[key] = DamagedFile(str(error))
        if keys <= copied:
            return keys


def _keys_named_in(folder: Path) -> set[str]:
    snapshot = Database(Settings(data_dir=folder, database_url=None))
    with closing(snapshot), snapshot.engine.connect() as connection:
        if current_revision(connection) is None:
            raise InvalidInput("The database has no kernelshift tables.")
        return stored_keys(connection)


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> Path:
    """Write one member's content. No link, mode or path that leaves `folder` is taken."""
    path = folder / member.name
    content = tar.extractfile(member) if member.isfile() else None
    if content is None or ".." in Path(member.name).parts:
        raise ValueError(f"{member.name} is not a plain file")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(mode=0o600)
    with path.open("wb") as file:
        shutil.copyfileobj(content, file)
    flush_to_disk(path)
    return path


def _check_integrity(file: Path) -> None:
    with closing(sqlite3.connect(file)) as connection:
        (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != "ok":
        raise ValueError(verdict)


@contextmanager
def _workshop(parent: Path) -> Iterator[Path]:
    """A private folder on the destination's file system, from which a rename is atomic."""
    with tempfile.TemporaryDirectory(prefix=".kernelshift-", dir=parent) as folder:
        yield Path(folder)


def _require_embedded(settings: Settings) -> None:
    if settings.database_url or settings.storage_url:
        raise Conflict(
            "Backup and restore are for the embedded default, but KERNELSHIFT_DATABASE_URL or "
            "KERNELSHIFT_STORAGE_URL is set. Use pg_dump and your store's own copy."
        )
