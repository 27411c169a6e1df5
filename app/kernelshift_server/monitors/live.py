"""Predicted rows wait here, off the request path, until a thread takes them to their monitors."""

import threading
from collections import Counter
from dataclasses import dataclass, field

from kernelshift_server.serving.scoring import Scored

MAX_WAITING_VALUES = 8_000_000


@dataclass
class Waiting:
    """One model's rows."""

    blocks: list[tuple[Scored, int]] = field(default_factory=list)
    """Each with the number of its first rows that found room."""
    rows: int = 0
    values: int = 0
    dropped: Counter[int] = field(default_factory=Counter)
    """By version."""


class LiveRows:
    def __init__(self, max_rows: int) -> None:
        self._max_rows = max_rows
        self._lock = threading.Lock()
        self._waiting: dict[str, Waiting] = {}

    def offer(self, scored: Scored) -> None:
        """Called on the event loop after each prediction."""
        with self._lock:
            waiting = self._waiting.get(scored.served.name)
            if waiting is None:
                return
            count = scored.X.shape[0]
            room = self._max_rows - waiting.rows if waiting.values < MAX_WAITING_VALUES else 0
            if taken := min(count, room):
                waiting.blocks.append((scored, taken))
                waiting.rows += taken
                waiting.values += scored.X.size
            if dropped := scored.start + count - taken:
                waiting.dropped[scored.served.number] += dropped

    def watch(self, model: str) -> None:
        with self._lock:
            self._waiting.setdefault(model, Waiting())

    def take(self, models: set[str]) -> dict[str, Waiting]:
        """All that waits. From now on, only rows of `models` are kept."""
        with self._lock:
            taken, self._waiting = self._waiting, {model: Waiting() for model in models}
        return taken
