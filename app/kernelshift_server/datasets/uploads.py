"""Receive a request's file, the raw body or the multipart field `file`, into scratch space."""

import asyncio
import hashlib
import io
import math
import threading
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import IO, Annotated, Any

from fastapi import Depends, Query, Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from kernelshift.errors import InvalidInput
from kernelshift.tables import ReadOptions
from kernelshift_server.datasets.schemas import PredictQuery
from kernelshift_server.errors import TooLarge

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

    def __init__(self, path: Path, content_type: str | None) -> None:
        self.path, self.content_type = path, content_type
        self.name: str | None = None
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

    async def receive(self, first: bytes, rest: AsyncIterator[bytes], max_bytes: int) -> None:
        try:
            # A batch is hashed and written on a thread while the next one arrives.
            with ThreadPoolExecutor(1) as thread:
                writing = thread.submit(self._append, [])
                async for batch in _batches(first, rest, max_bytes):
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
    request: Request, max_bytes: int, *, whole: bool = False
) -> AsyncIterator[ReceivedFile]:
    """The file as soon as its name is known, or once it is `whole`. It is gone after the block."""
    with request.app.state.storage.scratch() as folder:
        file = ReceivedFile(folder / "upload", request.headers.get("content-type"))
        media_type, parameters = parse_options_header(file.content_type)
        pieces: AsyncIterator[bytes] = request.stream()
        if media_type.lower() == b"multipart/form-data":
            pieces = _Multipart(file).pieces(pieces, parameters.get(b"boundary"))
        first = b""
        async for first in pieces:
            if first:
                break
        receiving = asyncio.create_task(file.receive(first, pieces, max_bytes))
        try:
            if whole:
                await receiving
            yield file
        finally:
            receiving.cancel()
            await asyncio.gather(receiving, return_exceptions=True)


received_file = partial(arriving_file, whole=True)


async def _batches(
    first: bytes, rest: AsyncIterator[bytes], max_bytes: int
) -> AsyncIterator[list[bytes]]:
    batch, size, passed_on = [first], len(first), 0
    while size <= max_bytes:
        if (piece := await anext(rest, None)) is None:
            yield batch
            return
        batch.append(piece)
        size += len(piece)
        if size - passed_on >= _WRITE_BYTES:
            yield batch
            batch, passed_on = [], size
    raise TooLarge(f"The file is larger than the limit of {max_bytes:,} bytes.")


class _Multipart:
    """Streams the one part. Starlette's forms would first copy it to the system's temp folder."""

    def __init__(self, file: ReceivedFile) -> None:
        self._file = file
        self._header_text = bytearray()
        self._content: list[bytes] = []
        self._parts = 0
        self._ended = False

    async def pieces(
        self, body: AsyncIterator[bytes], boundary: bytes | None
    ) -> AsyncIterator[bytes]:
        callbacks: Any = {
            "on_header_field": self._on_header_text,
            "on_header_value": self._on_header_text,
            "on_header_end": lambda: self._header_text.extend(b"\n"),
            "on_headers_finished": self._on_headers,
            "on_part_data": lambda data, start, end: self._content.append(data[start:end]),
            "on_end": self._on_end,
        }
        try:
            parser = MultipartParser(boundary or b"", callbacks)
            async for piece in body:
                parser.write(piece)
                yield b"".join(self._content)
                self._content.clear()
        except FormParserError as error:
            raise InvalidInput(f"The multipart body is malformed: {error}") from None
        if not (self._ended and self._parts):
            raise InvalidInput("The multipart body is cut short or lacks the field `file`.")

    def _on_header_text(self, data: bytes, start: int, end: int) -> None:
        self._header_text += data[start:end]
        if len(self._header_text) > 2**14:
            raise InvalidInput("The multipart headers are too long.")

    def _header(self, name: bytes) -> bytes:
        lines = bytes(self._header_text).split(b"\n")
        return next((line[len(name) :] for line in lines if line.lower().startswith(name)), b"")

    def _on_headers(self) -> None:
        self._parts += 1
        _, disposition = parse_options_header(self._header(b"content-disposition"))
        if self._parts > 1 or disposition.get(b"name") != b"file":
            raise InvalidInput(
                "A multipart body must have the one field `file`. Options such as `label` go in "
                "the query."
            )
        name = disposition.get(b"filename", b"").decode(errors="replace").replace("\0", "")
        self._file.name = name[-255:] or None
        self._file.content_type = self._header(b"content-type").decode("latin-1")

    def _on_end(self) -> None:
        self._ended = True
