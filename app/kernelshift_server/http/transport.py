"""uvicorn writes a reply's head and body apart: two packets, which wake the caller twice."""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

GATHER_BYTES = 16 * 1024


class OnePacketProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, GatheringTransport(transport)))


class GatheringTransport:
    """Sends the small writes of one turn of the event loop as one."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._gathered = transport, b""
        self._call_soon = asyncio.get_running_loop().call_soon
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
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
