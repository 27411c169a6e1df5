"""Liveness and readiness, which need no key."""

from typing import Literal

from fastapi import Request
from pydantic import BaseModel

from kernelshift_server.routing import api_router

router = api_router("Operations", prefix="")


class Health(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def liveness() -> Health:
    """The process answers."""
    return Health()


@router.get("/readyz")
def readiness(request: Request) -> Health:
    """The database and the file store answer."""
    request.app.state.database.check()
    request.app.state.storage.check()
    return Health()
