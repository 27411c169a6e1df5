"""Predictions bypass FastAPI's router and dependencies, which would take most of their time.

`routes` declares the same paths, for the OpenAPI document and for what this passes on.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from starlette.types import ASGIApp, Receive, Scope, Send

from kernelshift_server.errors import NotFound
from kernelshift_server.serving import mlflow, native, open_inference
from kernelshift_server.serving.predictor import Predictor
from kernelshift_server.serving.wire import Decoder, Headers, media_type

NATIVE = "/v1/models/{ref}/predict"
INFER = "/v2/models/{ref}/infer"
INFER_VERSION = "/v2/models/{ref}/versions/{version}/infer"
INVOCATIONS = "/mlflow/{ref}/invocations"
SOLE_INVOCATIONS = "/invocations"
KSERVE = "/v1/models/{ref}:predict"

_DECODERS: dict[str, Decoder] = {
    NATIVE: native.decode,
    INFER: open_inference.decode,
    INFER_VERSION: open_inference.decode,
    INVOCATIONS: mlflow.decode,
    SOLE_INVOCATIONS: mlflow.decode,
    KSERVE: mlflow.decode_json,
}


def versioned(ref: str, version: str | None = None) -> str:
    """The Open Inference Protocol's version, which may be a number or an alias, as a ref."""
    if version is None:
        return ref
    return f"{ref}:{version}" if version.isdigit() else f"{ref}@{version}"


def sole_model(from_files: Sequence[str]) -> str:
    if len(from_files) != 1:
        raise NotFound(
            "This route is for a server whose --models folder holds one model. Name the model: "
            "/mlflow/NAME/invocations and /mlflow/NAME/ping."
        )
    return from_files[0]


@lru_cache(maxsize=1024)
def _match(path: str) -> tuple[str, str | None] | None:
    for route in _DECODERS:
        if match := re.fullmatch(route.format(ref="([^/]+)", version="([^/]+)"), path):
            return route, versioned(*match.groups()) if match.groups() else None
    return None


def _needs_router(scope: Scope, headers: Headers) -> bool:
    """FastAPI reads a file's options from the query, and its route unpacks a form."""
    return bool(scope["query_string"]) or media_type(headers) == native.FORM


class Shortcut:
    def __init__(self, app: ASGIApp, predictor: Predictor, from_files: Sequence[str]) -> None:
        self.app, self.predictor, self.from_files = app, predictor, from_files

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "POST" and (match := _match(scope["path"])):
            (route, ref), exchange = match, scope["exchange"]
            if not _needs_router(scope, exchange.headers):
                exchange.route = route
                exchange.caller.require("predict")
                ref = ref or sole_model(self.from_files)
                body = await exchange.body()
                response = await self.predictor.answer(exchange, ref, body, _DECODERS[route])
                await response(scope, receive, send)
                return
        await self.app(scope, receive, send)
