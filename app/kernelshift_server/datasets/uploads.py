"""Receive a request's file, the raw body or the multipart field `file`, into scratch space."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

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


@dataclass
class ReceivedFile:
    path: Path
    name: str | None = None
    content_type: str | None = None
    size: int = 0
    sha256: str = ""


@asynccontextmanager
async def received_file(request: Request, max_bytes: int) -> AsyncIterator[ReceivedFile]:
    """The file is gone after the block."""
    with request.app.state.storage.scratch() as folder:
        file = ReceivedFile(folder / "upload", content_type=request.headers.get("content-type"))
        media_type, parameters = parse_options_header(file.content_type)
        pieces: AsyncIterator[bytes] = request.stream()
        if media_type.lower() == b"multipart/form-data":
            pieces = _Multipart(file).pieces(pieces, parameters.get(b"boundary"))
        await _save(pieces, file, max_bytes)
        yield file


async def _save(pieces: AsyncIterator[bytes], file: ReceivedFile, max_bytes: int) -> None:
    digest = hashlib.sha256()
    # A batch is hashed and written on a thread while the next one arrives.
    with file.path.open("wb") as stream, ThreadPoolExecutor(1) as thread:

        def write(batch: list[bytes]) -> None:
            for piece in batch:
                digest.update(piece)
                stream.write(piece)

        batch, written, writing = [], 0, thread.submit(write, [])
        async for piece in pieces:
            batch.append(piece)
            file.size += len(piece)
            if file.size > max_bytes:
                raise TooLarge(f"The file is larger than the limit of {max_bytes:,} bytes.")
            if file.size - written >= _WRITE_BYTES:
                await asyncio.wrap_future(writing)
                batch, written, writing = [], file.size, thread.submit(write, batch)
        await asyncio.wrap_future(writing)
        await asyncio.wrap_future(thread.submit(write, batch))
    file.sha256 = digest.hexdigest()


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
