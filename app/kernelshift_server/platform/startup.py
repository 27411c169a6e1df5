"""Starting fast. This is imported before anything large."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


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
