"""Callers that stop halfway, against uvicorn with our protocol."""

import asyncio

import pytest
import uvicorn

from kernelshift_server.http import transport

HEAD = b"POST /echo HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
STALL_SECONDS = 0.4


@pytest.fixture
def talk(monkeypatch):
    """Runs `caller(reader, writer, server)` against a server with little patience."""
    monkeypatch.setattr(transport, "STALL_SECONDS", STALL_SECONDS)

    async def app(scope, receive, send):
        size, more = 0, True
        while more:
            message = await receive()
            size, more = size + len(message.get("body", b"")), message.get("more_body")
        await asyncio.sleep(2 * STALL_SECONDS * (scope["path"] == "/slow"))
        body = bytes(2**25) if scope["path"] == "/large" else b"got %d." % size
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": body})

    async def run(caller):
        options = {"http": transport.Protocol, "lifespan": "off", "log_config": None}
        server = uvicorn.Server(uvicorn.Config(app, port=0, timeout_keep_alive=60, **options))
        serving = asyncio.create_task(server.serve())
        while not server.started:
            await asyncio.sleep(0.01)
        reader, writer = await asyncio.open_connection(*server.servers[0].sockets[0].getsockname())
        try:
            return await asyncio.wait_for(caller(reader, writer, server), 20)
        finally:
            writer.close()
            server.should_exit = server.force_exit = True
            await serving

    return lambda caller: asyncio.run(run(caller))


@pytest.mark.parametrize("earlier", [b"", HEAD % 0], ids=["new", "kept alive"])
@pytest.mark.parametrize("start", [HEAD[:30], HEAD % 9 + b"half"], ids=["head", "body"])
def test_half_a_request_is_ended(talk, earlier, start):
    async def caller(reader, writer, server):
        if earlier:
            writer.write(earlier)
            await reader.readuntil(b"got 0.")
        writer.write(start)
        return await reader.read()

    assert b"408 Request Timeout" in talk(caller)


def test_a_silent_connection_is_ended(talk):
    assert b"408" in talk(lambda reader, writer, server: reader.read())


@pytest.mark.parametrize("start", [HEAD[:30], HEAD % 10**6], ids=["head", "body"])
def test_a_trickle_does_not_keep_a_request_open(talk, start):
    async def caller(reader, writer, server):
        writer.write(start)
        reply = asyncio.create_task(reader.readline())
        while not reply.done():
            writer.write(b"x")
            await asyncio.wait([reply], timeout=STALL_SECONDS / 10)
        return reply.result()

    assert b"408" in talk(caller)


def test_a_head_without_end_is_refused(talk):
    async def caller(reader, writer, server):
        writer.write(HEAD[:30] + b"x" * transport.MAX_HEAD_BYTES)
        return await reader.readline()

    assert b"431" in talk(caller)


def test_a_reply_that_nobody_reads_is_dropped(talk):
    async def caller(reader, writer, server):
        writer.write((HEAD % 0).replace(b"echo", b"large"))
        await reader.readline()
        while server.server_state.connections:
            await asyncio.sleep(0.05)
        return len(await reader.read())

    assert talk(caller) < 2**25


def test_a_steady_body_a_slow_answer_and_a_pause_between_requests_are_no_stall(talk):
    async def caller(reader, writer, server):
        writer.write((HEAD % 200_000).replace(b"echo", b"slow"))
        for _ in range(20):
            writer.write(bytes(10_000))
            await asyncio.sleep(STALL_SECONDS / 10)
        await reader.readuntil(b"got 200000.")
        await asyncio.sleep(2 * STALL_SECONDS)
        writer.write(HEAD % 0)
        return await reader.readuntil(b"got 0.")

    assert b"200 OK" in talk(caller)
