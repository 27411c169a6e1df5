"""Predicted rows wait here, off the request path, until a thread takes them to their monitors."""

import threading
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from kernelshift.arrays import sample_indices
from kernelshift.tables import Encoded
from kernelshift_server.serving.scoring import Rows, ScoredBlock, take

MAX_WAITING_VALUES = 8_000_000


@dataclass
class Waiting:
    """One version's rows or, of too many, an even sample in their order.

    Little is kept of a request, as all of it burdens the collector.
    """

    pieces: list[tuple[Encoded, Rows | None]] = field(default_factory=list)
    """Each request's rows, and the same as they were sent if a monitor may retrain on them."""
    rows: int = 0
    values: int = 0
    dropped: int = 0
    share: float = 1.0
    """The chance that a row has had of staying."""

    def add(self, encoded: Encoded, raw: Rows | None, kept: np.ndarray | None = None) -> None:
        """Add rows. With `kept`, a mask, the other rows count as dropped."""
        count = len(encoded)
        if kept is not None and (staying := int(np.count_nonzero(kept))) < count:
            self.dropped += count - staying
            if not staying:
                return
            positions, count = np.flatnonzero(kept), staying
            encoded, raw = encoded[positions], None if raw is None else take(raw, positions)
        self.pieces.append((encoded, raw))
        self.rows += count
        self.values += encoded.X.size

    def thin(self, max_rows: int, rng: np.random.Generator) -> None:
        """Keep a random sample that is within the limits."""
        room = max(1, min(max_rows, self.rows * MAX_WAITING_VALUES // max(self.values, 1)))
        if self.rows <= room:
            return
        kept, start = np.zeros(self.rows, bool), 0
        kept[sample_indices(self.rows, room, rng)] = True
        self.share *= room / self.rows
        pieces, self.pieces, self.rows, self.values = self.pieces, [], 0, 0
        for encoded, raw in pieces:
            self.add(encoded, raw, kept[start : (start := start + len(encoded))])


def _nothing_waiting() -> dict[str, dict[int, Waiting]]:
    """An empty store of waiting rows, by model and version."""
    return defaultdict(lambda: defaultdict(Waiting))


class LiveRows:
    def __init__(self, max_rows: int) -> None:
        self._max_rows = max_rows
        self._lock = threading.Lock()
        self._retrains: dict[str, bool] = {}
        self._waiting = _nothing_waiting()
        self._rng = np.random.default_rng()

    def offer(self, scored: ScoredBlock) -> None:
        """Keep a scored block for its model's monitors. This mostly runs on the event loop."""
        served, encoded = scored.served, scored.encoded
        if (retrains := self._retrains.get(served.name)) is None:
            return
        with self._lock:
            waiting = self._waiting[served.name][served.number]
            waiting.dropped += scored.skipped
            kept = self._rng.random(len(encoded)) < waiting.share if waiting.share < 1 else None
            waiting.add(encoded, scored.rows if retrains else None, kept)
            if waiting.rows > 2 * self._max_rows or waiting.values > 2 * MAX_WAITING_VALUES:
                waiting.thin(self._max_rows, self._rng)

    def watch(self, model: str, *, retrains: bool) -> None:
        self._retrains[model] = retrains or self._retrains.get(model, False)

    def take(self, retrains: dict[str, bool]) -> dict[str, dict[int, Waiting]]:
        """All that waits. From now on these models' rows are kept; raw too, if they retrain."""
        with self._lock:
            taken, self._waiting, self._retrains = self._waiting, _nothing_waiting(), retrains
        for by_version in taken.values():
            for waiting in by_version.values():
                waiting.thin(self._max_rows, np.random.default_rng())
        return taken
