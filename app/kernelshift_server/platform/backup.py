"""A consistent copy of a running service, as one tar stream, and the way back.

The archive holds the stored files, a SQLite snapshot of the database, and a list of the files that
the snapshot names but the store had lost. It is the same on both set-ups. The database says which
schema it has, and each key its file's checksum.
"""

import hashlib
import io
import re
import shutil
import sqlite3
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from os.path import basename
from pathlib import Path
from typing import IO, Any, NamedTuple

from sqlalchemy import Connection, MetaData, Table, exc, inspect, select

from kernelshift.errors import InvalidInput
from kernelshift_server.errors import Conflict, NotFound
from kernelshift_server.platform.db import (
    SQLITE_FILE,
    Database,
    Installation,
    outages_as_unavailable,
)
from kernelshift_server.platform.disk import HashedFile, flush_to_disk, make_private_folder
from kernelshift_server.platform.migrate import current_revision
from kernelshift_server.platform.preflight import require_whole_setup
from kernelshift_server.platform.snapshot import load_snapshot, opened, take_snapshot
from kernelshift_server.platform.storage import (
    FILE_COLUMNS,
    FILES_FOLDER,
    PART_BYTES,
    Storage,
    checksum,
    stored_keys,
)
from kernelshift_server.settings import Settings

LOST_FILE = "lost.txt"
_STORED_FILE = re.compile(rf"{FILES_FOLDER}/(\w+/\w+-\w+\.\w+)")


class Contents(NamedTuple):
    files: int
    lost: list[str]
    """A line for each row whose file is not in the archive."""


def backup(settings: Settings, archive: IO[bytes], room: Path) -> Contents:
    """The snapshot waits in the folder `room`. Stored files go straight into the archive."""
    require_whole_setup(settings)
    if not settings.database_url and not (settings.data_dir / SQLITE_FILE).is_file():
        raise NotFound(f"{settings.data_dir} holds no database. Name the folder with --data-dir.")
    with closing(Database(settings)) as database:
        storage = Storage(settings, database)
        # Each read is a request to the store.
        options: dict[str, Any] = {"bufsize": PART_BYTES, "copybufsize": PART_BYTES}
        with _workshop(room) as folder, tarfile.open(None, "w|", archive, **options) as tar:
            snapshot = folder / SQLITE_FILE
            keys, lost = _add_files(tar, database, storage, snapshot)
            listing = "\n".join(sorted(lost)).encode()
            _add(tar, LOST_FILE, len(listing), io.BytesIO(listing))
            with snapshot.open("rb") as file:
                _add(tar, SQLITE_FILE, snapshot.stat().st_size, file)
            return Contents(len(keys - lost), _rows_naming(snapshot, lost))


@contextmanager
def new_archive(path: Path) -> Iterator[IO[bytes]]:
    """A private file that appears only when it is complete."""
    if path.exists():
        raise Conflict(f"{path} exists. Choose another name.")
    with _workshop(path.parent) as folder:
        (draft := folder / "archive").touch(mode=0o600)
        with draft.open("wb") as file:
            yield file
        flush_to_disk(draft)
        draft.rename(path)
    flush_to_disk(path.parent)


def _add_files(
    tar: tarfile.TarFile, database: Database, storage: Storage, snapshot: Path
) -> tuple[set[str], set[str]]:
    """Take a snapshot and add its files. Returns their keys, and those that are lost.

    An unreadable file may have been deleted since. The next snapshot tells.
    """
    is_added: dict[str, bool] = {}

    def add_new(moment: Connection) -> bool:
        # The newest come first, as they are the likeliest to be deleted.
        new = sorted(stored_keys(moment) - is_added.keys(), key=basename, reverse=True)
        is_added.update({key: _add_stored(tar, storage, key) for key in new})
        return all(is_added[key] for key in new)

    while not take_snapshot(database, snapshot, add_new):
        continue
    keys = _keys_named_in(snapshot)
    return keys, {key for key in keys if not is_added[key]}


def _add_stored(tar: tarfile.TarFile, storage: Storage, key: str) -> bool:
    if (size := storage.size(key)) is None:
        return False
    file = _StoredFile(storage, key)
    _add(tar, f"{FILES_FOLDER}/{key}", size, file)
    return file.sha256.hexdigest() == checksum(key)


class _StoredFile:
    """Hashed as it is read. If it vanishes, zeros fill the size that the archive has announced."""

    def __init__(self, storage: Storage, key: str) -> None:
        self._storage, self._key, self._position = storage, key, 0
        self.sha256 = hashlib.sha256()

    def read(self, size: int) -> bytes:
        part = self._storage.read(self._key, self._position, size).ljust(size, b"\0")
        self._position += size
        self.sha256.update(part)
        return part


def _add(tar: tarfile.TarFile, name: str, size: int, content: Any) -> None:
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.mtime = size, 0o600, int(time.time())
    tar.addfile(member, content)


def restore(settings: Settings, archive: IO[bytes]) -> Contents:
    """Fill an empty database and its store. Nothing stays unless the whole archive is sound."""
    require_whole_setup(settings)
    target = settings.data_dir
    # A freshly made file system is not quite empty.
    taken = target.exists() and any(path.name != "lost+found" for path in target.iterdir())
    if taken and not settings.database_url:
        raise Conflict(f"{target} is not empty. Move it aside, or restore into a new folder.")
    make_private_folder(target)
    with _workshop(target) as folder, ExitStack() as undo:
        with closing(Database(settings)) as database:
            if database.file and not database.file.stat().st_size:
                undo.callback(database.file.unlink)
            with outages_as_unavailable():
                if inspect(database.engine).get_table_names():
                    raise Conflict("The database is not empty. Restore into a new one.")
            storage = Storage(settings.model_copy(update={"data_dir": folder}), database)
            snapshot = folder / SQLITE_FILE
            contents = _unpack(archive, storage, snapshot, undo)
            with opened(snapshot) as connection:
                storage.claim(connection.scalars(select(Installation.id)).one())
            if not settings.storage_url:
                (folder / FILES_FOLDER).rename(target / FILES_FOLDER)
            if not database.file:
                load_snapshot(snapshot, database)
        if database.file:
            shutil.move(snapshot, database.file)
            for path in (database.file, database.file.parent, target):
                flush_to_disk(path)
        undo.pop_all()
    return contents


def _unpack(archive: IO[bytes], storage: Storage, snapshot: Path, undo: ExitStack) -> Contents:
    """Put the files into the store and the database at `snapshot`. Only content is taken."""
    sound, added, lost = set(), set(), set()
    try:
        with tarfile.open(fileobj=archive, mode="r|*") as tar:
            for member in tar:
                if (content := tar.extractfile(member) if member.isfile() else None) is None:
                    continue
                if member.name == SQLITE_FILE:
                    _extract(content, snapshot)
                elif member.name == LOST_FILE:
                    lost = set(content.read().decode().split())
                elif named := _STORED_FILE.fullmatch(member.name):
                    key, draft = named[1], snapshot.with_name("file")
                    if _extract(content, draft) != checksum(key):
                        continue
                    if storage.size(key) is None:
                        undo.callback(storage.delete, key)
                        added.add(key)
                    storage.put(draft, key)
                    sound.add(key)
        if not snapshot.exists():
            raise ValueError(f"it lacks {SQLITE_FILE}")
        _check_integrity(snapshot)
        keys = _keys_named_in(snapshot)
        if absent := keys - sound - lost:
            raise ValueError(f"{min(absent)} is missing or does not match its checksum")
    except (tarfile.TarError, sqlite3.DatabaseError, exc.DBAPIError, EOFError, ValueError) as error:
        raise InvalidInput(f"The archive is damaged or is no backup: {error}") from None
    for key in added - keys:  # These were deleted while the backup ran.
        storage.delete(key)
    return Contents(len(keys & sound), _rows_naming(snapshot, keys - sound))


def _extract(content: IO[bytes], path: Path) -> str:
    """Returns the SHA-256."""
    path.touch(mode=0o600)
    with HashedFile(path) as file:
        shutil.copyfileobj(content, file)
    return file.sha256.hexdigest()


def _keys_named_in(snapshot: Path) -> set[str]:
    with opened(snapshot) as connection:
        if current_revision(connection) is None:
            raise InvalidInput("The database has no kernelshift tables.")
        return stored_keys(connection)


def _rows_naming(snapshot: Path, keys: set[str]) -> list[str]:
    lines = []
    with opened(snapshot) as connection:
        for owner, name in FILE_COLUMNS:
            if keys and inspect(connection).has_table(owner):
                table = Table(owner, MetaData(), autoload_with=connection)
                for key, *id in connection.execute(select(table.c[name], *table.primary_key)):
                    if key in keys:
                        lines.append(f"{owner} {':'.join(map(str, id))} ({key})")
    return lines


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
