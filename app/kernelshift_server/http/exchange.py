"""One request and its reply: who calls, how much they have sent, and what came of it."""

import io
import re
import zlib
from random import getrandbits
from time import perf_counter

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from kernelshift_server.auth.scopes import ANONYMOUS
from kernelshift_server.errors import ServiceError, TooLarge, UnsupportedMedia
from kernelshift_server.http.slots import Slots
from kernelshift_server.settings import MIB, Settings

# A request that has sent this much is heavy, whatever its route, which bounds memory in flight.
HEAVY_BODY_BYTES = 4 * MIB

_is_plain_id = re.compile(rb"[\w.:-]{1,64}").fullmatch


class Exchange:
    """Stands between the server and the app as ASGI's `receive` and `send`."""

    caller = ANONYMOUS
    body_limit = "max_body_bytes"  # The setting that applies; an upload route names another.
    takes_rows = True
    status = 0  # Until the reply starts.
    route = ""  # Set where FastAPI's router is bypassed.
    is_routine = False  # Too frequent to log when it succeeds.
    _received = 0
    _is_heavy = False
    _inflater: "zlib._Decompress | None" = None
    _expects_more = True

    def __init__(
        self, scope: Scope, receive: Receive, send: Send, settings: Settings, heavy: Slots
    ) -> None:
        self.started = perf_counter()
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        given_id = self.headers.get(b"x-request-id")
        self.is_traced = given_id is not None and _is_plain_id(given_id) is not None
        self.id: bytes = given_id if given_id and self.is_traced else b"%016x" % getrandbits(64)
        self._receive, self._send, self.settings, self._heavy = receive, send, settings, heavy

    def mark_heavy(self) -> None:
        """Hold one of the slots for heavy requests until the reply ends, or raise `Overloaded`."""
        if not self._is_heavy:
            self._heavy.take()
            self._is_heavy = True

    def close(self) -> None:
        if self._is_heavy:
            self._heavy.release()

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message.get("headers", ()), (b"x-request-id", self.id)]
        await self._send(message)

    async def receive(self) -> Message:
        """The body's next piece, decompressed and counted against the limit."""
        if not self._received and not self.status:
            self._check_size(int(self.headers.get(b"content-length", 0)))
        if self.headers.get(b"content-encoding", b"identity").lower() == b"identity":
            message = await self._receive_raw()
        else:
            message = await self._receive_inflated()
        self._received += len(message.get("body", b""))
        self._check_size(self._received)
        return message

    async def body(self) -> bytes:
        whole = io.BytesIO()  # Joining pieces at the end would hold the event loop, and a copy.
        while True:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            whole.write(message.get("body", b""))
            if not message.get("more_body"):
                return whole.getvalue()

    def _check_size(self, size: int) -> None:
        limit = getattr(self.settings, self.body_limit)
        if size > limit:
            raise TooLarge(
                f"The body is larger than the limit of {limit:,} bytes. Send less at once, "
                f"or raise KERNELSHIFT_{self.body_limit.upper()}."
            )
        if size > HEAVY_BODY_BYTES:
            if not self.takes_rows:
                raise TooLarge(
                    f"The body is larger than the limit of {HEAVY_BODY_BYTES:,} bytes for a route "
                    "that takes no rows."
                )
            self.mark_heavy()

    async def _receive_raw(self) -> Message:
        message = await self._receive()
        self._expects_more = message.get("more_body", False)
        return message

    async def _receive_inflated(self) -> Message:
        """The next MiB at most, so that the limit stops a small body that inflates hugely."""
        if self._inflater is None:
            if self.headers[b"content-encoding"].lower() not in (b"gzip", b"deflate"):
                raise UnsupportedMedia("Content-Encoding must be gzip or deflate.")
            self._inflater = zlib.decompressobj(32 + zlib.MAX_WBITS)  # Either header.
        inflater = self._inflater
        compressed = inflater.unconsumed_tail
        if not compressed:
            message = await self._receive_raw()
            if message["type"] != "http.request":
                return message
            compressed = message.get("body", b"")
        try:
            piece = inflater.decompress(compressed, MIB)
            more = self._expects_more or bool(inflater.unconsumed_tail)
            if not more:
                piece += inflater.flush()
            if inflater.unused_data or not (more or inflater.eof):
                raise zlib.error("it is not one whole stream")
        except zlib.error as error:
            raise ServiceError(f"The body does not match its Content-Encoding: {error}.") from None
        return {"type": "http.request", "body": piece, "more_body": more}
