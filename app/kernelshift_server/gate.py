"""What every request passes first: its id, its key, its limits, and a reply for any error."""

from starlette.types import ASGIApp, Receive, Scope, Send

from kernelshift_server.auth.scopes import LOCAL_USER
from kernelshift_server.errors import ServiceError
from kernelshift_server.exchange import Exchange
from kernelshift_server.limits import Slots
from kernelshift_server.problems import error_response
from kernelshift_server.settings import Settings


class Gate:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app, self.settings = app, settings
        self.heavy = Slots(settings.max_heavy_requests, "heavy requests")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        exchange = scope["exchange"] = Exchange(scope, receive, send, self.settings, self.heavy)
        try:
            exchange.caller = LOCAL_USER
            if "\0" in scope["path"] or b"%00" in scope["query_string"]:
                raise ServiceError("The URL holds a NUL character. Remove it.")
            await self.app(scope, exchange.receive, exchange.send)
        except Exception as error:
            if exchange.status:
                raise  # Too late for a reply: the server cuts the connection.
            response = error_response(error, path=scope["path"], request_id=exchange.id.decode())
            await response(scope, receive, exchange.send)
        finally:
            exchange.close()
