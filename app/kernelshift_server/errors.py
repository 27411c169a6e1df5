"""What service functions raise, beside the library's `InvalidInput` (422)."""


class ServiceError(Exception):
    """A refusal whose message names the cause and the remedy."""

    status = 400


class NotFound(ServiceError):
    status = 404


class Conflict(ServiceError):
    status = 409


class TooLarge(ServiceError):
    status = 413


class Overloaded(ServiceError):
    status = 429


class Unavailable(ServiceError):
    status = 503
