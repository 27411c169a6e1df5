"""What every request passes first. It is closed by default, whatever a route declares."""

import asyncio
import logging
from collections.abc import Sequence
from time import perf_counter

from starlette.types import ASGIApp, Receive, Scope, Send

from kernelshift_server.auth.keyring import REFRESH_SECONDS, KeyRing, presented_key
from kernelshift_server.auth.local import require_local
from kernelshift_server.auth.scopes import ANONYMOUS, LOCAL_USER, Caller
from kernelshift_server.auth.service import PREFIX
from kernelshift_server.errors import ServiceError, Unauthorized
from kernelshift_server.http.exchange import Exchange
from kernelshift_server.http.problems import error_response
from kernelshift_server.http.slots import Slots
from kernelshift_server.platform import logs
from kernelshift_server.platform.metrics import Metrics
from kernelshift_server.settings import Settings

HEALTH_CHECKS = frozenset(["/healthz", "/readyz", "/v2/health/live", "/v2/health/ready", "/ping"])
# Files from the package. They hold nothing of the user's, and ask for the key once loaded.
PAGES = frozenset(["/", "/docs"])
STATIC_FILES = "/static/"

PROBE = Caller("probe", frozenset(["predict"]))

logger = logging.getLogger(__name__)


def is_open(path: str) -> bool:
    return path in HEALTH_CHECKS or path in PAGES or path.startswith(STATIC_FILES)


class Gate:
    """Identifies the caller, applies the limits, renders errors, and logs and counts the result."""

    def __init__(
        self,
        app: ASGIApp,
        settings: Settings,
        keys: KeyRing,
        metrics: Metrics,
        from_files: Sequence[str],
    ) -> None:
        """Anyone may ask whether the models `from_files` are ready."""
        self.probes = {f"/v2/models/{name}/ready" for name in from_files}
        self.app, self.settings, self.keys, self.metrics = app, settings, keys, metrics
        self.heavy = Slots(self.settings.max_heavy_requests, "heavy requests")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return
        exchange = scope["exchange"] = Exchange(scope, receive, send, self.settings, self.heavy)
        logs.request_id.set(exchange.id)
        try:
            exchange.caller = self._identify(scope, exchange) or await self._retry(scope, exchange)
            if "\0" in scope["path"] or b"%00" in scope["query_string"]:
                raise ServiceError("The URL holds a NUL character. Remove it.")
            await self.app(scope, exchange.receive, exchange.send)
        except Exception as error:
            if exchange.status:
                logs.log_failure(error)
                return  # The reply has begun. The server cuts it short, which the caller notices.
            response = error_response(error, path=scope["path"], request_id=exchange.id.decode())
            await response(scope, receive, exchange.send)
        finally:
            exchange.close()
            self._record(scope, exchange)
            del scope["exchange"]  # They refer to each other, which only the collector could undo.

    def _identify(self, scope: Scope, exchange: Exchange) -> Caller | None:
        if not self.keys.is_required:
            require_local(scope.get("client"), exchange.headers)
            return LOCAL_USER
        caller = self.keys.identify(presented_key(exchange.headers))
        if caller or scope["path"] in self.probes:
            return caller or PROBE
        return ANONYMOUS if is_open(scope["path"]) else None

    async def _retry(self, scope: Scope, exchange: Exchange) -> Caller:
        key = presented_key(exchange.headers)
        if not key:
            raise Unauthorized("Send an API key as `Authorization: Bearer KEY`.")
        if key.startswith(PREFIX.encode()):  # It may have been made a moment ago.
            await asyncio.sleep(2 * REFRESH_SECONDS)
        if caller := self.keys.identify(key):
            return caller
        raise Unauthorized("The API key is unknown or revoked. `kernelshift keys list` shows them.")

    def _record(self, scope: Scope, exchange: Exchange) -> None:
        # The route's pattern, not the path: callers choose what a path holds.
        route = exchange.route or getattr(scope.get("route"), "path", "other")
        self.metrics.count_request(route, exchange.status)
        is_routine = exchange.status == 200 and (
            exchange.is_routine or route in HEALTH_CHECKS or exchange.caller is PROBE
        )
        level = logging.DEBUG if is_routine and not exchange.is_traced else logging.INFO
        if logger.isEnabledFor(level):
            fields = {
                "method": scope["method"],
                "path": scope["path"][:300],
                "status": exchange.status,
                "ms": round(1000 * (perf_counter() - exchange.started), 2),
                "caller": exchange.caller.name,
            }
            logger.log(level, "request", extra=fields)
