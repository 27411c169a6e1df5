"""Predicted rows wait here, off the request path, until a thread takes them to their monitors."""

import threading
from collections import defaultdict
from dataclasses import dataclass, field

from kernelshift.arrays import Matrix
from kernelshift_server.serving.scoring import Rows, Scored

MAX_WAITING_VALUES = 8_000_000


@dataclass
class Waiting:
    """One version's rows. Little is kept of a request, as all of it burdens the collector."""

    encoded: list[Matrix] = field(default_factory=list)
    raw: list[Rows] = field(default_factory=list)
    """The same requests as they were sent, if a monitor may retrain on them."""
    rows: int = 0
    values: int = 0
    dropped: int = 0


def _nothing_waiting() -> dict[str, dict[int, Waiting]]:
    """By model and version."""
    return defaultdict(lambda: defaultdict(Waiting))


class LiveRows:
    def __init__(self, max_rows: int) -> None:
        self._max_rows = max_rows
        self._lock = threading.Lock()
        self._retrains: dict[str, bool] = {}
        self._waiting = _nothing_waiting()

    def offer(self, scored: Scored) -> None:
        """Called on the event loop after each prediction."""
        served, X = scored.served, scored.X
        if (retrains := self._retrains.get(served.name)) is None:
            return
        with self._lock:
            waiting, count = self._waiting[served.name][served.number], X.shape[0]
            room = self._max_rows - waiting.rows if waiting.values < MAX_WAITING_VALUES else 0
            taken = min(count, room)
            waiting.dropped += scored.start + count - taken
            if taken:
                waiting.encoded.append(X if taken == count else X[:taken])
                waiting.rows += taken
                waiting.values += X.size
                if retrains:
                    waiting.raw.append(scored.rows)

    def watch(self, model: str, *, retrains: bool) -> None:
        self._retrains[model] = retrains or self._retrains.get(model, False)

    def take(self, retrains: dict[str, bool]) -> dict[str, dict[int, Waiting]]:
        """All that waits. From now on these models' rows are kept; raw too, if they retrain."""
        with self._lock:
            taken, self._waiting, self._retrains = self._waiting, _nothing_waiting(), retrains
        return taken
