"""Receive a request's file, the raw body or the multipart field `file`, into scratch space."""

import asyncio
import hashlib
import io
import math
import threading
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import IO, Annotated, Any

from fastapi import Depends, Query, Request
from python_multipart.multipart import parse_options_header

from kernelshift.tables import ReadOptions
from kernelshift_server.datasets.multipart import FilePart
from kernelshift_server.datasets.schemas import PredictQuery
from kernelshift_server.platform.storage import Storage

_WRITE_BYTES = 2**22
_BINARY = {"type": "string", "format": "binary"}

FILE_BODY: dict[str, Any] = {
    "content": {
        "text/csv": {"schema": {"type": "string"}, "example": "length,fault\n1.2,no\n3.4,yes\n"},
        "application/octet-stream": {"schema": _BINARY},
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"file": _BINARY}, "required": ["file"]}
        },
    }
}
"""The OpenAPI request body of a route that calls `received_file`."""


async def _file_options(query: Annotated[PredictQuery, Query()]) -> ReadOptions:
    return query.options()


FileOptions = Annotated[ReadOptions, Depends(_file_options)]


class ReceivedFile:
    """Other threads can read it while it arrives. If it never does in full, their reads fail."""

    def __init__(self, path: Path, name: str | None, content_type: str | None) -> None:
        self.path, self.name, self.content_type = path, name, content_type
        self.size = 0
        self._digest = hashlib.sha256()
        self._changed = threading.Condition()
        self._ended = False
        self._failure: BaseException | None = None
        path.touch()

    def wait(self, size: float = math.inf) -> None:
        """Block until this many bytes, or all, are on disk."""
        with self._changed:
            self._changed.wait_for(lambda: self._ended or self.size >= size)
        if self._failure:
            raise self._failure

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_WaitingReader(self))

    def sha256(self) -> str:
        self.wait()
        return self._digest.hexdigest()

    async def receive(self, first: bytes, rest: AsyncIterator[bytes]) -> None:
        try:
            # A batch is hashed and written on a thread while the next one arrives.
            with ThreadPoolExecutor(1) as thread:
                writing = thread.submit(self._append, [first])
                async for batch in _batches(rest):
                    await asyncio.wrap_future(writing)
                    writing = thread.submit(self._append, batch)
                await asyncio.wrap_future(writing)
        except BaseException as error:
            self._failure = error
            raise
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def _append(self, batch: list[bytes]) -> None:
        with self.path.open("ab") as stream:
            for piece in batch:
                self._digest.update(piece)
                stream.write(piece)
        with self._changed:
            self.size += sum(map(len, batch))
            self._changed.notify_all()


class _WaitingReader(io.FileIO):
    def __init__(self, file: ReceivedFile) -> None:
        super().__init__(file.path)
        self._file = file

    def readinto(self, buffer: Any) -> int | None:
        self._file.wait(self.tell() + 1)
        return super().readinto(buffer)


@asynccontextmanager
async def arriving_file(
    request: Request, storage: Storage, *, whole: bool = False
) -> AsyncIterator[ReceivedFile]:
    """The file as soon as its name is known, or once it is `whole`. It is gone after the block.

    The gate holds it to the route's `body_limit`.
    """
    name, content_type = None, request.headers.get("content-type")
    media_type, parameters = parse_options_header(content_type)
    pieces: AsyncIterator[bytes] = request.stream()
    first = b""
    if media_type == b"multipart/form-data":
        part = FilePart(parameters.get(b"boundary", b""))
        pieces = part.pieces(pieces)
        first = await anext(pieces, b"")
        name, content_type = part.name, part.content_type

    with ExitStack() as afterwards, storage.scratch() as folder:
        file = ReceivedFile(folder / "upload", name, content_type)
        # Freeing a large file takes long. It happens at its last close, so a thread does that.
        in_background = partial(asyncio.get_running_loop().run_in_executor, None)
        afterwards.callback(in_background, file.path.open("rb").close)
        receiving = asyncio.create_task(file.receive(first, pieces))
        try:
            if whole:
                await receiving
            yield file
        finally:
            receiving.cancel()
            await asyncio.gather(receiving, return_exceptions=True)


def received_file(request: Request, storage: Storage) -> AbstractAsyncContextManager[ReceivedFile]:
    return arriving_file(request, storage, whole=True)


async def _batches(pieces: AsyncIterator[bytes]) -> AsyncIterator[list[bytes]]:
    batch, size = [], 0
    async for piece in pieces:
        batch.append(piece)
        size += len(piece)
        if size >= _WRITE_BYTES:
            yield batch
            batch, size = [], 0
    yield batch
