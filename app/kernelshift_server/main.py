"""The application: its routes, and the order in which a request meets its parts."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any, NoReturn

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from kernelshift_server.http import openapi
from kernelshift_server.http.gate import Gate
from kernelshift_server.routes import (
    datasets,
    diagnostics,
    health,
    jobs,
    monitors,
    registry,
    serving,
)
from kernelshift_server.services import Services
from kernelshift_server.serving.shortcut import Shortcut
from kernelshift_server.settings import Settings
from kernelshift_server.web import add_page

ROUTERS = (
    datasets.router,
    jobs.router,
    registry.router,
    *serving.ROUTERS,
    diagnostics.router,
    monitors.router,
    health.router,
)


class Application(FastAPI):
    services: Services

    def build_middleware_stack(self) -> ASGIApp:
        services = self.services
        inner = Shortcut(super().build_middleware_stack(), services.predictor, services.from_files)
        return Gate(inner, services.settings, services.keys, services.metrics, services.from_files)

    def openapi(self) -> dict[str, Any]:
        self.openapi_schema = self.openapi_schema or openapi.document(self)
        return self.openapi_schema


def create_app(settings: Settings | None = None) -> Application:
    app = Application(
        title="kernelshift",
        version=version("kernelshift"),
        lifespan=_lifespan,
        docs_url=None,
        redoc_url=None,
        # Looking for an exporter costs time on each request, and one would be sent invalid rows.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.services = Services(settings or Settings())
    for router in ROUTERS:
        app.include_router(router)
    openapi.add_docs_page(app)
    add_page(app)
    for kind in (HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _leave_to_gate)
    return app


async def _leave_to_gate(request: Request, error: Exception) -> NoReturn:
    raise error  # The gate renders every error, also those that FastAPI never sees.


@asynccontextmanager
async def _lifespan(app: Application) -> AsyncIterator[None]:
    with app.services.running():
        yield
