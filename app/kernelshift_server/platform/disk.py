"""Locks, privacy and durability on the local disk."""

import errno
import fcntl
import hashlib
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from kernelshift_server.errors import DiskFull, Unavailable

_FLUSH_BYTES = 2**24


@contextmanager
def disk_errors() -> Iterator[None]:
    """Name a disk that is full or cannot be written."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise DiskFull(
                "The server's disk is full, so nothing was stored. Free some space and retry."
            ) from error
        if error.errno in (errno.EROFS, errno.EACCES):
            raise Unavailable(
                f"{error.filename or 'The data folder'} cannot be written: {error.strerror}. "
                "Give the service a data folder that it can write to."
            ) from error
        raise


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold a file or folder against other processes, until the block or this process ends.

    Without `wait`, one that is taken raises `BlockingIOError`.
    """
    with _opened(path) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


@disk_errors()
def make_private_folder(path: Path) -> None:
    """One that already holds things may have other uses, so it keeps its mode."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if path.stat().st_mode & 0o077 and not any(path.iterdir()):
        with suppress(PermissionError):  # A mounted volume may belong to someone else.
            path.chmod(0o700)


def flush_to_disk(path: Path) -> None:
    with _opened(path) as descriptor:
        os.fsync(descriptor)


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


class HashedFile(io.BufferedWriter):
    """A file that is hashed as it is written and, if `durable`, flushed as it grows."""

    def __init__(self, path: Path, *, durable: bool = False) -> None:
        super().__init__(io.FileIO(path, "wb"))
        self.sha256 = hashlib.sha256()
        self._durable, self._unflushed = durable, 0

    def write(self, data: Any) -> int:
        self.sha256.update(data)
        self._unflushed += (size := super().write(data))
        if self._durable and self._unflushed >= _FLUSH_BYTES:
            os.fsync(self.fileno())
            self._unflushed = 0
        return size
