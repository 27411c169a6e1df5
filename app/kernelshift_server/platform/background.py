"""Threads that repeat a task for as long as the service runs."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kernelshift_server.errors import Unavailable

logger = logging.getLogger(__name__)

PAUSE_AFTER_ERROR_SECONDS = 1


@contextmanager
def repeating(
    task: Callable[[], object], *, seconds: float, bell: threading.Event | None = None
) -> Iterator[None]:
    """During the block, run `task` at once, then every `seconds` or when `bell` is set.

    No error ends the loop. Leaving the block waits for the run that is under way.
    """
    stopping = threading.Event()

    def loop() -> None:
        while not stopping.is_set():
            try:
                task()
            except Exception as error:
                if not isinstance(error, Unavailable):  # An outage is logged where it is met.
                    logger.exception("A background task failed")
                stopping.wait(PAUSE_AFTER_ERROR_SECONDS)
            if not stopping.is_set() and (bell or stopping).wait(seconds) and bell:
                bell.clear()

    thread = threading.Thread(target=loop, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        if bell:
            bell.set()
        thread.join()
