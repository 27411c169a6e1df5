"""The application: its parts, and the order in which a request meets them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import NoReturn

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from kernelshift_server import health
from kernelshift_server.datasets import routes as datasets
from kernelshift_server.db import Database
from kernelshift_server.diagnostics import routes as diagnostics
from kernelshift_server.gate import Gate
from kernelshift_server.jobs import routes as jobs
from kernelshift_server.migrate import migrate
from kernelshift_server.monitors import routes as monitors
from kernelshift_server.registry import routes as registry
from kernelshift_server.serving import routes as serving
from kernelshift_server.settings import Settings
from kernelshift_server.storage import Storage

FEATURES = (datasets, jobs, registry, serving, diagnostics, monitors, health)


def create_app(settings: Settings | None = None) -> FastAPI:
    app = _Application(
        title="kernelshift",
        version=version("kernelshift"),
        lifespan=_lifespan,
        docs_url=None,
        redoc_url=None,
    )
    app.state.settings = settings = settings or Settings()
    app.state.database = Database(settings)
    app.state.storage = Storage(settings)
    for feature in FEATURES:
        app.include_router(feature.router)
    for kind in (HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _leave_to_gate)
    return app


class _Application(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        return Gate(super().build_middleware_stack(), self.state.settings)


async def _leave_to_gate(request: Request, error: Exception) -> NoReturn:
    raise error  # The gate renders every error, also those that FastAPI never sees.


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    migrate(app.state.database)
    yield
    app.state.database.close()
