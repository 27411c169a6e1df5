"""Immutable files, in a local folder or an S3-compatible store.

A key is `folder/ID-SHA256.suffix`, so one column both names a file and vouches for it. Files come
and go with a database transaction. While its outcome is open, a note in
`pending/INSTALLATION/` says so. After a crash, clean-up considers only the files with such a note.
A store apart from the data folder also has `owners/INSTALLATION`, which says where its database is.
"""

import hashlib
import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem
from sqlalchemy import Connection, String, column, inspect, select, table
from sqlalchemy.orm import Session, mapped_column

from kernelshift.errors import InvalidInput
from kernelshift_server.errors import (
    Conflict,
    DiskFull,
    NotFound,
    ServiceError,
    Unavailable,
    require_library,
)
from kernelshift_server.platform.db import (
    Database,
    after_commit,
    after_rollback,
    installation_id,
    new_id,
)
from kernelshift_server.platform.disk import disk_errors, flush_to_disk, locked, make_private_folder
from kernelshift_server.settings import MIB, Settings

logger = logging.getLogger(__name__)

FILES_FOLDER = "files"
PENDING, OWNERS = "pending", "owners"
PART_BYTES, MAX_PARTS = 8 * MIB, 10_000  # The second is S3's limit.
S3_OPTIONS = {
    "use_listings_cache": False,  # Other processes write too.
    "skip_instance_cache": True,
    # With the defaults, one transfer holds 500 MiB.
    "default_block_size": PART_BYTES,
    "max_concurrency": 4,
    # The defaults take minutes to admit that the store is down.
    "config_kwargs": {"retries": {"total_max_attempts": 2, "mode": "standard"}},
}

FileKey = Annotated[str, mapped_column(String(200), info={"file_key": True})]
"""The type of every column that holds a key."""
FILE_COLUMNS = (
    ("datasets", "file"),
    ("versions", "file"),
    ("weights", "file"),
    ("monitor_segments", "file"),
)
"""Where those columns are. Backup and clean-up find files here, so a test checks the list."""


class DamagedFile(ServiceError):
    """A stored file is missing or no longer matches its checksum."""

    status = 500


class DeletedFile(DamagedFile, NotFound):
    """A file that was deleted with its row, after the caller had read that."""

    status = 404


def checksum(key: str) -> str:
    """The SHA-256 of the file with this key."""
    return PurePosixPath(key).stem.partition("-")[2]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stored_keys(connection: Connection) -> set[str]:
    """Every key that a row names."""
    present = inspect(connection).get_table_names()  # An older backup lacks the newer tables.
    queries: list[Any] = [
        select(column(name)).select_from(table(owner))
        for owner, name in FILE_COLUMNS
        if owner in present
    ]
    return {key for query in queries for key in connection.scalars(query) if key}


class Storage:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        # A copy of the data folder has its own files.
        self._is_claimed = not settings.storage_url
        make_private_folder(settings.data_dir)
        self.scratch_root = settings.data_dir.absolute() / "scratch"
        make_private_folder(self.scratch_root)
        url = settings.storage_url or str(settings.data_dir.absolute() / FILES_FOLDER)
        self.is_local = not url.startswith("s3://")
        if not self.is_local:
            require_library("s3fs", "STORAGE_URL")
            self.fs, self.root = fsspec.url_to_fs(url, **S3_OPTIONS)
            self.fs.retries = 2  # s3fs's own, each of which wraps botocore's attempts.
        elif url.startswith("/"):
            self.fs, self.root = LocalFileSystem(), url
            make_private_folder(Path(url))
        else:
            raise InvalidInput(
                "KERNELSHIFT_STORAGE_URL must read s3://BUCKET/PREFIX, or be a folder's absolute "
                "path. The address of a store other than Amazon's belongs in AWS_ENDPOINT_URL."
            )

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A private local folder, gone after the block. A full disk in it raises `DiskFull`."""
        with (
            disk_errors(),
            tempfile.TemporaryDirectory(dir=self.scratch_root) as folder,
            locked(Path(folder)),  # So that clean-up leaves it alone.
        ):
            yield Path(folder)

    def add(self, db: Session, folder: str, path: Path, *, sha256: str | None = None) -> str:
        """Move a finished scratch file into the store, to stay if `db` commits. Returns its key.

        A caller that hashed the file while writing it passes `sha256`.
        """
        key = f"{folder}/{new_id()}-{sha256 or file_sha256(path)}{path.suffix}"
        self._tie_to_transaction(db, key, keep_on_commit=True)
        self.put(path, key)
        return key

    def remove(self, db: Session, key: str) -> None:
        """Delete a file once `db` has committed."""
        self._tie_to_transaction(db, key, keep_on_commit=False)

    @contextmanager
    def fetch(self, key: str) -> Iterator[Path]:
        """A local path, checked against its checksum, to read during the block."""
        with ExitStack() as stack:
            path = Path(self._path(key))
            with self._store_errors():
                try:
                    if not self.is_local:
                        path = stack.enter_context(self.scratch()) / path.name
                        self.fs.get_file(self._path(key), str(path))
                    is_sound = file_sha256(path) == checksum(key)
                except FileNotFoundError:
                    self.check()  # A store that is gone as a whole may come back.
                    is_sound = False
            if not is_sound:
                raise self._unreadable(key)
            try:
                yield path
            except FileNotFoundError:
                if path.exists():
                    raise
                raise self._unreadable(key) from None

    def _unreadable(self, key: str) -> DamagedFile:
        with self._database.transaction() as db:
            if key not in stored_keys(db.connection()):
                return DeletedFile("The dataset or version has just been deleted.")
        with self._store_errors():
            problem = "damaged" if self.fs.exists(self._path(key)) else "missing"
        return DamagedFile(f"The stored file {key} is {problem}. Restore it from a backup.")

    def size(self, key: str) -> int | None:
        """None if the store answers and lacks the file."""
        with self._store_errors():
            try:
                return self.fs.size(self._path(key))
            except FileNotFoundError:
                self.check()
                return None

    def read(self, key: str, start: int, length: int) -> bytes:
        """A part of a file, unchecked. A missing file has no bytes."""
        with self._store_errors(), suppress(FileNotFoundError):
            return self.fs.cat_file(self._path(key), start=start, end=start + length)
        return b""

    def delete(self, key: str) -> None:
        """Delete a file now, outside any transaction."""
        with self._store_errors(), suppress(FileNotFoundError):
            self.fs.rm_file(self._path(key))

    def put(self, source: Path, key: str) -> None:
        """Move a file into the store, outside any transaction."""
        with self._store_errors():
            if not self.is_local:
                part = max(PART_BYTES, source.stat().st_size // MAX_PARTS + 1)
                self.fs.put_file(str(source), self._path(key), chunksize=part)
                return
            path = Path(self._path(key))
            path.parent.mkdir(mode=0o700, exist_ok=True)
            source.chmod(0o600)
            shutil.move(source, path)
            # The row that names the file must not reach the disk before the file does.
            flush_to_disk(path)
            flush_to_disk(path.parent)

    def check(self) -> None:
        """Raise `Unavailable` unless the store answers."""
        with self._store_errors():
            self.fs.info(self.root if self.is_local else self.root.partition("/")[0])

    def claim(self, installation: str) -> None:
        """Refuse a copy of the store's database, which would delete the original's files."""
        if self._is_claimed:
            return
        record, location = self._path(f"{OWNERS}/{installation}"), self._database.location()
        with self._store_errors():
            self.check()
            try:
                owner = self.fs.cat_file(record).decode()
            except FileNotFoundError:
                owner = ""
            if not owner:
                with self.scratch() as folder:
                    (folder / "owner").write_text(owner := location, "utf-8")
                    self.put(folder / "owner", f"{OWNERS}/{installation}")
        if owner != location:
            raise Conflict(
                f"The file store belongs to the database at {owner}, and the one at {location} is "
                "a copy of it. Give a copy a store of its own, with `kernelshift backup` and "
                f"`restore`. If the database has moved for good, delete the file {record}."
            )
        self._is_claimed = True

    def pending(self, installation: str, *, before: float) -> list[str]:
        """Keys whose notes were written before that time, in seconds since 1970."""
        keys = []
        with self._store_errors():
            for note in self.fs.find(self._path(f"{PENDING}/{installation}")):
                name = PurePosixPath(note).name
                with suppress(FileNotFoundError):
                    # Some S3 stores also list a folder that has been emptied.
                    if "+" in name and self.fs.modified(note).timestamp() < before:
                        keys.append(name.replace("+", "/"))
        return keys

    def settle(self, installation: str, key: str, *, keep: bool) -> None:
        """Close a pending note, now that the outcome of its transaction is known."""
        if not keep:
            self.delete(key)
        self.delete(_note(installation, key))

    def _tie_to_transaction(self, db: Session, key: str, *, keep_on_commit: bool) -> None:
        installation = installation_id(db)
        self.claim(installation)
        note = self._path(_note(installation, key))
        # A full disk must not stand in the way of deleting, and it stops an addition anyway.
        with suppress(DiskFull), self._store_errors():
            if self.is_local:
                for folder in (Path(self._path(PENDING)), Path(note).parent):
                    folder.mkdir(mode=0o700, exist_ok=True)
                Path(note).touch(mode=0o600)
            else:
                self.fs.pipe_file(note, b"")
        after_commit(db, lambda: self.settle(installation, key, keep=keep_on_commit))
        after_rollback(db, lambda: self.settle(installation, key, keep=not keep_on_commit))

    def _path(self, key: str) -> str:
        return f"{self.root}/{key}"

    @contextmanager
    def _store_errors(self) -> Iterator[None]:
        try:
            with disk_errors():
                yield
        except ServiceError:
            raise
        except Exception as error:  # fsspec passes on whatever each store's client raises.
            logger.warning("The file store is unavailable: %r", error)
            raise Unavailable(_store_fault(error)) from error


def _store_fault(error: Exception) -> str:
    if isinstance(error, PermissionError):
        return "The file store refuses access. Check the service's credentials and permissions."
    if isinstance(error, FileNotFoundError):
        return "The file store's bucket or folder does not exist."
    return "The file store is not answering. Retry shortly."


def _note(installation: str, key: str) -> str:
    return f"{PENDING}/{installation}/{key.replace('/', '+')}"
