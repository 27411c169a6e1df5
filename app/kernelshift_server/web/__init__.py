"""The web page: static files that use the public API like any other client.

They have no build step, and are laid out as Prettier does at a width of 100.
"""

import mimetypes
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

FILES = Path(__file__).parent / "static"

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # The browser then refuses to parse a string as HTML.
)
HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # Or a browser could mix the modules of two releases.
}


class _Files(StaticFiles):
    def file_response(self, *arguments: Any, **more: Any) -> Response:
        response = super().file_response(*arguments, **more)
        response.headers.update(HEADERS)
        return response


def add_page(app: FastAPI) -> None:
    async def page(request: Request) -> Response:
        return FileResponse(FILES / "index.html", headers=HEADERS)

    mimetypes.add_type("text/javascript", ".js")  # Windows' registry can say otherwise.
    app.add_route("/", page, include_in_schema=False)
    app.mount("/static/web", _Files(directory=FILES))
