"""Starting fast and staying small. This is imported before anything large."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager

M_ARENA_MAX = -8


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector for imports, which make lasting objects and little garbage.

    Walking those objects takes a sixth of the start, and would later stall requests at each full
    collection, so they are frozen.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def share_one_heap() -> None:
    """Keep glibc from giving each thread a heap of its own.

    Each would stay as large as the largest request that its thread ever had, so the process would
    grow for hours. Threads mostly allocate under the interpreter lock, and gain nothing from them.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_ARENA_MAX, 1)
