"""Without keys, only programs on this machine may call. A web page in its browser is not one."""

from functools import lru_cache
from ipaddress import ip_address

from kernelshift_server.errors import Forbidden

MAKE_A_KEY = (
    "Make one with `kernelshift keys create --scope predict --scope read --scope data "
    "--scope write`, or set KERNELSHIFT_API_KEY."
)
_PROXY_HEADERS = frozenset([b"forwarded", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip"])


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    """Names are not looked up: a page's own name can be made to resolve to this machine."""
    try:
        return host.lower() == "localhost" or ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def require_local(client: tuple[str, int] | None, headers: dict[bytes, bytes]) -> None:
    host = headers.get(b"host", b"")
    name, _, port = host.rpartition(b":")
    if client and not is_loopback(client[0]):
        cause = "from another machine"
    elif not is_loopback((name if port.isdigit() else host).decode("latin-1")):
        cause = "for another Host than localhost"
    elif b"origin" in headers and headers[b"origin"] != b"http://" + host:
        cause = "from a web page of another Origin"
    elif not _PROXY_HEADERS.isdisjoint(headers):
        cause = "through a proxy"
    else:
        return
    raise Forbidden(f"The service has no API key, so it takes no request {cause}. {MAKE_A_KEY}")
