"""The one way in which loops are compiled.

Each combination of dtypes, layouts and read-only flags in a call compiles a function again, so
callers pass few. numba's cache notices changes to a function's own file alone: a compiled function
should call or read from a different module only what will never change.
"""

from collections.abc import Callable
from typing import Any

from numba import njit


def jit(*, fastmath: bool | set[str] = False) -> Callable[[Callable[..., Any]], Any]:
    """A decorator. The function releases the interpreter lock, and divides as numpy does."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # numba found no folder that it may write a cache to.
            return njit(**options)(function)

    return decorate
