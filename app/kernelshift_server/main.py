"""The application: its parts, and the order in which a request meets them."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from importlib.metadata import version
from typing import Any, NoReturn

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from kernelshift_server.auth import keyring
from kernelshift_server.background import repeating
from kernelshift_server.datasets import routes as datasets
from kernelshift_server.db import Database
from kernelshift_server.diagnostics import routes as diagnostics
from kernelshift_server.http import openapi
from kernelshift_server.http.gate import Gate
from kernelshift_server.jobs import metrics as job_metrics
from kernelshift_server.jobs import routes as jobs
from kernelshift_server.migrate import migrate
from kernelshift_server.monitors import metrics as monitor_metrics
from kernelshift_server.monitors import routes as monitors
from kernelshift_server.operations import health
from kernelshift_server.operations.metrics import Metrics
from kernelshift_server.registry import routes as registry
from kernelshift_server.serving import routes as serving
from kernelshift_server.serving import shadow
from kernelshift_server.serving.cache import ModelCache
from kernelshift_server.serving.predictor import Predictor
from kernelshift_server.serving.shortcut import Shortcut
from kernelshift_server.settings import Settings
from kernelshift_server.storage import Storage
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
STORED_METRICS = (job_metrics.collect, monitor_metrics.collect, shadow.collect)


def create_app(settings: Settings | None = None) -> FastAPI:
    app = _Application(
        title="kernelshift",
        version=version("kernelshift"),
        lifespan=_lifespan,
        docs_url=None,
        redoc_url=None,
        # Looking for an exporter costs time on each request, and one would be sent invalid rows.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    state = app.state
    state.settings = settings = settings or Settings()
    state.database = Database(settings)
    state.storage = Storage(settings)
    state.keys = keyring.KeyRing(state.database, settings)
    state.metrics = Metrics(state.database, STORED_METRICS)
    state.models = ModelCache(state.database, state.storage, settings.model_cache_bytes)
    state.row_listeners = []
    state.predictor = Predictor(state)
    state.readiness = health.Readiness(state)

    for router in ROUTERS:
        app.include_router(router)
    openapi.add_docs_page(app)
    add_page(app)
    for kind in (HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _leave_to_gate)
    return app


class _Application(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        return Gate(Shortcut(super().build_middleware_stack(), self.state.predictor), self.state)

    def openapi(self) -> dict[str, Any]:
        self.openapi_schema = self.openapi_schema or openapi.document(self)
        return self.openapi_schema


async def _leave_to_gate(request: Request, error: Exception) -> NoReturn:
    raise error  # The gate renders every error, also those that FastAPI never sees.


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    with closing(app.state.database):
        migrate(app.state.database)
        app.state.keys.refresh()
        with repeating(app.state.keys.refresh, seconds=keyring.REFRESH_SECONDS):
            logging.getLogger(__name__).info("Ready")
            yield
