"""Liveness, readiness and metrics."""

import asyncio
from typing import Literal

from fastapi import Depends, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel
from starlette.datastructures import State

from kernelshift_server.errors import Unavailable
from kernelshift_server.http.routing import api_router, needs

PATIENCE_SECONDS = 3

router = api_router("Operations", prefix="")


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Readiness:
    """Callers share a check that is under way, so a silent component ties up one thread."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._running: asyncio.Future[str | None] | None = None
        self._part = ""

    async def require(self) -> None:
        if self._running is None or self._running.done():
            self._running = asyncio.get_running_loop().run_in_executor(None, self._first_fault)
        running = self._running
        await asyncio.wait([running], timeout=PATIENCE_SECONDS)
        if not running.done():
            raise Unavailable(f"The {self._part} is slow to answer. Retry shortly.")
        if fault := running.result():
            raise Unavailable(fault)

    def _first_fault(self) -> str | None:
        state = self._state
        parts = {"database": state.database, "file store": state.storage, "broker": state.broker}
        try:
            for name, part in parts.items():
                self._part = name
                if part:
                    part.check()
        except Unavailable as error:
            return str(error)
        return None


async def require_ready(request: Request) -> None:
    await request.app.state.readiness.require()


@router.get("/healthz")
async def liveness() -> Health:
    """The process answers."""
    return Health()


@router.get("/readyz", dependencies=[Depends(require_ready)])
async def readiness() -> Health:
    """The database, the file store and the broker answer. Loaded models work without them."""
    return Health()


@router.get("/metrics", dependencies=[needs("read")], response_class=PlainTextResponse)
def metrics(request: Request) -> PlainTextResponse:
    """In Prometheus's text format."""
    return PlainTextResponse(
        request.app.state.metrics.render(), media_type=CONTENT_TYPE_PLAIN_0_0_4
    )
