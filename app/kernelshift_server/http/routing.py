"""What routes declare: the scopes that they need, whether they are heavy, and their body limit.

router = api_router("Things")

@router.post("/things", dependencies=[needs("write"), heavy])
def create_thing(body: ThingCreate, caller: CurrentCaller): ...
"""

import json
from collections.abc import Callable, Coroutine
from functools import cache, partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response, Security
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer, SecurityScopes
from pydantic import TypeAdapter

from kernelshift.errors import InvalidInput
from kernelshift_server.auth.scopes import Caller, Scope
from kernelshift_server.http.bounds import ROWS, check_bounds
from kernelshift_server.http.exchange import Exchange
from kernelshift_server.http.long_json import is_long, parse_in_pieces
from kernelshift_server.http.strict_json import blank_escapes, parse_json

# The gate has checked the key by now; this puts the scheme in the OpenAPI document.
_bearer = HTTPBearer(auto_error=False, scheme_name="key", description="An API key.")


def exchange_of(request: Request) -> Exchange:
    return request.scope["exchange"]


class _StrictJsonRequest(Request):
    parsed: Any

    async def json(self) -> Any:
        return self.parsed


class StrictJsonRoute(APIRoute):
    """Parses a JSON body before FastAPI would, which allows NaN and hides the cause of errors."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        if not self.body_field:
            return handle
        body_type: Any = self.body_field.field_info.annotation
        takes_rows = cache(
            lambda: f'"{ROWS}": {{' in json.dumps(TypeAdapter(body_type).json_schema())
        )

        async def parse_and_handle(request: Request) -> Response:
            exchange_of(request).takes_rows = takes_rows()
            # `curl -d` calls everything a form, and the gate keeps web pages out.
            headers = exchange_of(request).headers | {b"content-type": b"application/json"}
            request.scope["headers"] = list(headers.items())
            request = _StrictJsonRequest(request.scope, request.receive)
            if body := await request.body():
                parse = partial(
                    _parse_for_storing, body, exchange_of(request).settings.max_json_depth
                )
                request.parsed = await run_in_threadpool(parse) if is_long(body) else parse()
            return await handle(request)

        return parse_and_handle


def _parse_for_storing(body: bytes, max_depth: int) -> Any:
    def parse(text: bytes, max_depth: int, key: str) -> Any:
        if b"\\u0000" in blank_escapes(text):  # PostgreSQL cannot store it.
            raise InvalidInput("The body holds a NUL character. Remove it.")
        return parse_json(text, max_depth)

    document = parse_in_pieces(body, max_depth, parse)
    check_bounds(document)
    return document


def api_router(tag: str, *, prefix: str = "/v1", **options: Any) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=StrictJsonRoute, **options)


async def _caller(request: Request) -> Caller:
    return exchange_of(request).caller


CurrentCaller = Annotated[Caller, Depends(_caller)]


async def _check_scopes(
    wanted: SecurityScopes, caller: CurrentCaller, _key: Annotated[Any, Depends(_bearer)]
) -> None:
    caller.require(*wanted.scopes)


def needs(*scopes: str) -> Any:
    """The route's caller must have all these scopes."""
    return Security(_check_scopes, scopes=[Scope(scope).value for scope in scopes])


def body_limit(setting: str) -> Any:
    """Names the setting that limits a streamed body, in place of `max_body_bytes`."""

    async def apply(request: Request) -> None:
        exchange_of(request).body_limit = setting

    return Depends(apply)


async def _mark_heavy(request: Request) -> None:
    exchange_of(request).mark_heavy()


heavy = Depends(_mark_heavy)
"""The route takes much time or memory: past `max_heavy_requests` at once, it answers 429."""
