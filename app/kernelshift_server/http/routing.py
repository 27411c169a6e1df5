"""What routes declare: the scopes that they need, whether they are heavy, and their body limit.

router = api_router("Things")

@router.post("/things", dependencies=[needs("write"), heavy])
def create_thing(body: ThingCreate, settings: AppSettings, caller: CurrentCaller): ...
"""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response, Security, params
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer, SecurityScopes

from kernelshift.errors import InvalidInput
from kernelshift_server.auth.scopes import Caller, Scope
from kernelshift_server.http.exchange import Exchange
from kernelshift_server.http.strict_json import parse_json
from kernelshift_server.settings import Settings

# The gate has checked the key by now; this puts the scheme in the OpenAPI document.
_bearer = HTTPBearer(auto_error=False, scheme_name="key", description="An API key.")


def exchange_of(request: Request) -> Exchange:
    return request.scope["exchange"]


class _StrictJsonRequest(Request):
    async def json(self) -> Any:
        if not hasattr(self, "_json"):
            body = await self.body()
            if b"\\u0000" in body:  # PostgreSQL cannot store it.
                raise InvalidInput("The body holds a NUL character. Remove it.")
            self._json = parse_json(body, self.app.state.settings.max_json_depth)
        return self._json


class StrictJsonRoute(APIRoute):
    """Parses a JSON body before FastAPI would, which allows NaN and hides the cause of errors."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        takes_json = self.body_field and not isinstance(self.body_field.field_info, params.Form)

        async def parse_and_handle(request: Request) -> Response:
            request = _StrictJsonRequest(request.scope, request.receive)
            if takes_json and await request.body():
                await request.json()
                if b"json" not in exchange_of(request).headers.get(b"content-type", b"").lower():
                    # `curl -d` calls everything a form, and the gate keeps web pages out.
                    headers = exchange_of(request).headers | {b"content-type": b"application/json"}
                    request.scope["headers"] = list(headers.items())
            return await handle(request)

        return parse_and_handle


def api_router(tag: str, *, prefix: str = "/v1", **options: Any) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=StrictJsonRoute, **options)


async def _settings(request: Request) -> Settings:
    return request.app.state.settings


async def _caller(request: Request) -> Caller:
    return exchange_of(request).caller


AppSettings = Annotated[Settings, Depends(_settings)]
CurrentCaller = Annotated[Caller, Depends(_caller)]


async def _check_scopes(
    wanted: SecurityScopes, caller: CurrentCaller, _key: Annotated[Any, Depends(_bearer)]
) -> None:
    caller.require(*wanted.scopes)


def needs(*scopes: str) -> Any:
    """The route's caller must have all these scopes."""
    return Security(_check_scopes, scopes=[Scope(scope).value for scope in scopes])


def body_limit(setting: str) -> Any:
    """For a route that streams its body: the setting that limits it, not `max_body_bytes`."""

    async def apply(request: Request) -> None:
        exchange_of(request).body_limit = setting

    return Depends(apply)


async def _mark_heavy(request: Request) -> None:
    exchange_of(request).mark_heavy()


heavy = Depends(_mark_heavy)
"""The route takes much time or memory: past `max_heavy_requests` at once, it answers 429."""
