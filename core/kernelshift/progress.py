"""Progress of a long computation, for whoever listens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float], None]

_listener: ContextVar[Listener] = ContextVar("listener", default=lambda stage, fraction: None)


def report(stage: str, fraction: float) -> None:
    """Say what is being done, and which share of the work, from 0 to 1, is behind us."""
    _listener.get()(stage, fraction)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send the reports made inside the block to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def part(start: float, end: float, stage: str | None = None) -> Iterator[None]:
    """Count the block as the share `start` to `end` of the work, under `stage` if given."""
    outer = _listener.get()
    if stage:
        outer(stage, start)
    with listening(lambda inner, done: outer(stage or inner, start + done * (end - start))):
        yield
