"""Keeping a server's memory level under glibc's allocator. Other C libraries lack these calls."""

import ctypes

TRIM_SECONDS = 10
_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None)


def share_one_heap() -> None:
    """A heap for each thread would stay as large as the largest request that the thread had.

    Our threads mostly allocate under the interpreter lock, so they gain nothing from their own.
    """
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_ARENA_MAX, 1)


def trim_heap() -> None:
    """Give back the free pages between lasting objects, which glibc by itself never does."""
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)
