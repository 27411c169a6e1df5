"""uvicorn's HTTP protocol, with limits on a connection and one packet for a small reply.

By itself it waits for a request without end, takes a head of any size, and writes a reply's head
and body apart: two packets, which wake the caller twice.
"""

import asyncio
from http import HTTPStatus
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

GATHER_BYTES = 16 * 1024
MAX_HEAD_BYTES = 128 * 1024
# In this time a caller must finish a request's head, or move this much of a body or a reply.
STALL_SECONDS, PROGRESS_BYTES = 60, 1024
CHECKS_PER_STALL = 20


class Protocol(HttpToolsProtocol):
    _body_bytes = 0
    _head_bytes = 0  # Since the last piece of a body, so trailers count too.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._wire = GatheringTransport(transport)
        super().connection_made(cast(asyncio.Transport, self._wire))
        self._progress: tuple[int, int] = (0, 0)
        self._requests = self._idle_checks = 0
        self._check_later()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        cycle = self.cycle
        self._head_bytes += len(data)
        super().data_received(data)
        if self.cycle is not cycle:
            self._head_bytes = 0
            self._requests += 1
        elif self._head_bytes > MAX_HEAD_BYTES:
            self._refuse(431, f"The request's head is over the limit of {MAX_HEAD_BYTES:,} bytes.")

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        self._body_bytes += len(body)
        super().on_body(body)

    def _check_later(self) -> None:
        """One timer for the connection's life, as one for each request would slow predictions."""
        self._timer = self.loop.call_later(STALL_SECONDS / CHECKS_PER_STALL, self._check)

    def _check(self) -> None:
        unsent = self._wire.get_write_buffer_size()
        moved = self._body_bytes + self._wire.written - unsent
        progress = self._requests, moved // PROGRESS_BYTES
        is_idle = progress == self._progress and (unsent or self._awaits_request())
        self._progress, self._idle_checks = progress, self._idle_checks + 1 if is_idle else 0
        self._check_later()
        if self._idle_checks < CHECKS_PER_STALL:
            return
        if unsent:
            self._wire.abort()  # Closing would wait for the caller to read.
        else:
            self._refuse(408, f"The request stood still for {STALL_SECONDS} seconds.")

    def _awaits_request(self) -> bool:
        cycle = self.cycle
        if cycle is None or cycle.response_complete:
            return self.timeout_keep_alive_task is None  # That is for the time between requests.
        return cycle.more_body and not (self.flow.read_paused or cycle.waiting_for_100_continue)

    def _refuse(self, status: int, cause: str) -> None:
        """Close the connection. The app then sees a caller that has left."""
        cycle = self.cycle
        if not (cycle and cycle.response_started and not cycle.response_complete):
            head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nconnection: close\r\n"
            head += f"content-type: text/plain\r\ncontent-length: {len(cause)}\r\n\r\n"
            self._wire.write((head + cause).encode())
        self._wire.close()


class GatheringTransport:
    """Sends the small writes of one turn of the event loop as one."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._gathered = transport, b""
        self._call_soon = asyncio.get_running_loop().call_soon
        self.is_closing = transport.is_closing
        self.written = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        self.written += len(data)
        if len(self._gathered) + len(data) > GATHER_BYTES:
            self._flush()
            self._transport.write(data)
            return
        if not self._gathered:
            self._call_soon(self._flush)
        self._gathered += data

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        gathered, self._gathered = self._gathered, b""
        if gathered and not self._transport.is_closing():
            self._transport.write(gathered)
