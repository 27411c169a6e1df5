"""What every group of calls is built on: the connection, and its life."""

import os
from collections.abc import Mapping
from typing import IO, Any, Self

from kernelshift_server.client.connection import Connection

DEFAULT_URL = "http://127.0.0.1:8000"


class Session:
    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, timeout: float | None = 600
    ) -> None:
        url = url or os.environ.get("KERNELSHIFT_URL") or DEFAULT_URL
        api_key = os.environ.get("KERNELSHIFT_API_KEY") if api_key is None else api_key
        self._connection = Connection(url, api_key, timeout)
        self._call, self._pages = self._connection.call, self._connection.pages
        self.url = self._connection.url

    def close(self) -> None:
        self._connection.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    def _save(self, method: str, path: str, file: IO[bytes], **request: Any) -> Mapping[str, str]:
        """Stream a reply into a file. Returns its headers."""
        with self._connection.stream(method, path, **request) as response:
            file.writelines(response.iter_bytes())
            return response.headers
