"""Stream the one file of a multipart body.

Starlette's forms would first copy it whole to the system's temp folder.
"""

from collections.abc import AsyncIterator
from typing import Any

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from kernelshift.errors import InvalidInput


class FilePart:
    """`name` and `content_type` are known once the first piece is. The parser limits headers."""

    def __init__(self, boundary: bytes) -> None:
        self.name: str | None = None
        self.content_type: str | None = None
        self._boundary = boundary
        self._headers: dict[bytes, bytes] = {}
        self._field, self._value = b"", b""
        self._content: list[bytes] = []
        self._parts, self._ended = 0, False

    async def pieces(self, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        callbacks: Any = {
            "on_header_field": self._on_header_field,
            "on_header_value": self._on_header_value,
            "on_header_end": self._on_header_end,
            "on_headers_finished": self._on_headers_finished,
            "on_part_data": lambda data, start, end: self._content.append(data[start:end]),
            "on_end": self._on_end,
        }
        try:
            parser = MultipartParser(self._boundary, callbacks)
            async for piece in body:
                parser.write(piece)
                if content := b"".join(self._content):
                    self._content.clear()
                    yield content
        except FormParserError as error:
            raise InvalidInput(f"The multipart body is malformed: {error}") from None
        if not (self._ended and self._parts):
            raise InvalidInput("The multipart body is cut short or lacks the field `file`.")

    def _on_header_field(self, data: bytes, start: int, end: int) -> None:
        self._field += data[start:end]

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def _on_header_end(self) -> None:
        self._headers[self._field.lower()] = self._value
        self._field, self._value = b"", b""

    def _on_headers_finished(self) -> None:
        self._parts += 1
        _, disposition = parse_options_header(self._headers.get(b"content-disposition"))
        if self._parts > 1 or disposition.get(b"name") != b"file":
            raise InvalidInput(
                "A multipart body must have the one field `file`. Options such as `label` go in "
                "the query."
            )
        name = disposition.get(b"filename", b"").decode(errors="replace").replace("\0", "")
        self.name = name[-255:] or None
        self.content_type = self._headers.get(b"content-type", b"").decode("latin-1")

    def _on_end(self) -> None:
        self._ended = True
