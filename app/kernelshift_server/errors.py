"""What service functions raise, beside the library's `InvalidInput` (422)."""

from importlib.util import find_spec


class ServiceError(Exception):
    """A refusal whose message names the cause and the remedy."""

    status = 400


class Unauthorized(ServiceError):
    status = 401


class Forbidden(ServiceError):
    status = 403


class NotFound(ServiceError):
    status = 404


class Conflict(ServiceError):
    status = 409


class TooLarge(ServiceError):
    status = 413


class UnsupportedMedia(ServiceError):
    status = 415


class Overloaded(ServiceError):
    status = 429


class Unavailable(ServiceError):
    status = 503


class DiskFull(ServiceError):
    status = 507


def require_library(module: str, setting: str) -> None:
    """Refuse a setting of the scale-out set-up if its library is not installed."""
    if find_spec(module) is None:
        raise Conflict(
            f"KERNELSHIFT_{setting} needs the library {module}. Install kernelshift with its "
            "scale-out extra: `pip install '.[scale-out]'` in a clone."
        )
