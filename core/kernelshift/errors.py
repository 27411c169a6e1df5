"""The library's one error."""


class InvalidInput(ValueError):
    """The caller's data or parameters cannot be used. The message names cause and remedy."""
