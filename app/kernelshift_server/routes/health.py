"""Liveness, readiness and metrics."""

from typing import Literal

from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from kernelshift_server.http.routing import api_router, needs
from kernelshift_server.routes import AppServices

router = api_router("Operations", prefix="")


class Health(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def liveness() -> Health:
    """The process answers."""
    return Health()


@router.get("/readyz")
async def readiness(services: AppServices) -> Health:
    """The database, the file store and the broker answer. Loaded models work without them."""
    await services.readiness.require()
    return Health()


@router.get("/metrics", dependencies=[needs("read")], response_class=PlainTextResponse)
def metrics(services: AppServices) -> PlainTextResponse:
    """In Prometheus's text format."""
    return PlainTextResponse(services.metrics.render(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
