"""HTTP for the client: the key, retries, paging, and failures as `ClientError`."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any
from urllib.parse import quote

import httpx
import orjson

from kernelshift_server.auth.local import is_loopback
from kernelshift_server.client.errors import ApiError, ClientError, Unreachable

CONNECT_SECONDS = 5
BUSY_STATUSES = (429, 503)
RETRIES_WHEN_BUSY = 5
RETRY_SECONDS = 1.0


class Connection:
    def __init__(self, url: str, api_key: str | None, timeout: float | None) -> None:
        address = _parsed(url)
        self.url = str(address.copy_with(userinfo=b"", query=None)).rstrip("/")
        key = (api_key or "").strip()
        if not (key.isascii() and key.isprintable()):  # The HTTP library's error would quote it.
            raise ClientError("The API key holds a character that no key has. Copy it again.")
        self.http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(timeout, connect=CONNECT_SECONDS),
            verify=address.scheme == "https",  # Loading certificates takes longer than a call.
            trust_env=not is_loopback(address.host),  # Local rows must not go to a proxy.
        )

    def call(self, method: str, path: str, **request: Any) -> Any:
        """The reply's JSON, if it has a body."""
        with self.stream(method, path, **request) as response:
            body = response.read()
        try:
            return orjson.loads(body) if body else None
        except orjson.JSONDecodeError:
            raise ClientError(f"{self.url} answered, but not as kernelshift does.") from None

    def pages(self, path: str, **params: Any) -> Iterator[Any]:
        """The items of a list. A page is fetched when it is reached."""
        while True:
            page = self.call("GET", path, params=params)
            yield from page["items"]
            if not page["next"]:
                return
            params["cursor"] = page["next"]

    @contextmanager
    def stream(self, method: str, path: str, **request: Any) -> Iterator[httpx.Response]:
        """A successful reply, not yet read. Query parameters that are None are left out."""
        params = request.pop("params", {})
        request["params"] = {name: value for name, value in params.items() if value is not None}
        if "json" in request:
            request["content"] = _as_json(request.pop("json"))
            request["headers"] = {"Content-Type": "application/json", **request.get("headers", {})}
        try:
            for retry in count():
                with self.http.stream(method, path, **request) as response:
                    if response.is_success:
                        yield response
                        return
                    if response.status_code not in BUSY_STATUSES or retry == RETRIES_WHEN_BUSY:
                        raise self._refusal(response)
                time.sleep(RETRY_SECONDS)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise Unreachable(
                f"No service answers at {self.url} ({error}). Start one with `kernelshift serve`, "
                "or give its address with --url or KERNELSHIFT_URL."
            ) from None
        except httpx.RequestError as error:
            cause = str(error) or type(error).__name__
            raise Unreachable(f"The connection to {self.url} broke off: {cause}") from None

    def _refusal(self, response: httpx.Response) -> ApiError:
        status = response.status_code
        try:
            detail = str(orjson.loads(response.read())["detail"])
        except (ValueError, TypeError, KeyError):
            detail = f"{self.url} answered {status} {response.reason_phrase}. Is it kernelshift?"
        if status == 401 and "Authorization" not in self.http.headers:
            detail = "The service needs an API key. Set KERNELSHIFT_API_KEY."
        return ApiError(detail, status)


def path_of(*parts: str) -> str:
    """`/v1/a/b`. Whatever a part holds, it stays one part."""
    if not all(part.strip(".") for part in parts):
        raise ClientError("A name or id cannot be empty or all dots.")
    return "/v1/" + "/".join(quote(part, safe=":@", errors="replace") for part in parts)


def _parsed(url: str) -> httpx.URL:
    try:
        address = httpx.URL(url if "://" in url else f"http://{url}")
        if address.scheme in ("http", "https") and address.host and (address.port or 0) < 2**16:
            return address
    except httpx.InvalidURL:
        pass
    raise ClientError("The service's address must be like http://127.0.0.1:8000.")


def _as_json(value: Any) -> bytes:
    def plain(unknown: Any) -> Any:
        if hasattr(unknown, "isoformat"):  # pandas' Timestamp, and its NaT.
            return unknown.isoformat() if unknown == unknown else None
        return unknown.tolist()

    try:
        text = orjson.dumps(value, plain, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError as error:
        raise ClientError(f"The request cannot be written as JSON. {error}.") from None
    # orjson writes infinity as null, which the service would take for a missing value.
    if b"null" in text and _holds_infinity(value):
        raise ClientError("The request holds infinity. Send finite numbers, and NaN for a gap.")
    return text


def _holds_infinity(value: Any) -> bool:
    if isinstance(value, float):
        return math.isinf(value)
    if isinstance(value, dict | list | tuple):
        return any(map(_holds_infinity, value.values() if isinstance(value, dict) else value))
    if hasattr(value, "dtype") and getattr(value.dtype, "kind", None) == "f":
        return bool((abs(value) == math.inf).any())
    return hasattr(value, "tolist") and _holds_infinity(value.tolist())
