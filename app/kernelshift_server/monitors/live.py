"""Predicted rows wait here, off the request path, until a thread takes them to their monitors."""

import threading
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernelshift.arrays import sample_indices
from kernelshift_server.serving.scoring import ScoredBlock, take

MAX_WAITING_VALUES = 8_000_000

Piece = tuple[Any, ...]
"""One request: the values that a row of it takes, and then parts that have an entry for each row
or are None. It is a plain tuple, which the garbage collector soon stops tracking."""


@dataclass
class Waiting:
    """One version's rows or, of too many, an even sample in their order."""

    pieces: list[Piece] = field(default_factory=list)
    rows: int = 0
    values: int = 0
    dropped: int = 0
    share: float = 1.0
    """The chance that a row has had of staying."""

    def offer(self, piece: Piece, skipped: int, max_rows: int, rng: np.random.Generator) -> None:
        """Add rows with the chance that earlier ones had. `skipped` more were dropped already."""
        self.dropped += skipped
        self._add(piece, rng.random(len(piece[1])) < self.share if self.share < 1 else None)
        if self.rows > 2 * max_rows or self.values > 2 * MAX_WAITING_VALUES:
            self.thin(max_rows, rng)

    def join(self, other: "Waiting", max_rows: int, rng: np.random.Generator) -> None:
        """Take back earlier rows."""
        self.pieces[:0] = other.pieces
        self.rows, self.values = self.rows + other.rows, self.values + other.values
        self.dropped, self.share = self.dropped + other.dropped, min(self.share, other.share)
        self.thin(max_rows, rng)

    def _add(self, piece: Piece, kept: np.ndarray | None) -> None:
        """With `kept`, a mask, the other rows count as dropped."""
        width, *parts = piece
        count = len(parts[0])
        if kept is not None and not kept.all():
            positions = np.flatnonzero(kept)
            self.dropped += count - len(positions)
            if not (count := len(positions)):
                return
            piece = width, *(None if part is None else take(part, positions) for part in parts)
        self.pieces.append(piece)
        self.rows += count
        self.values += count * width

    def thin(self, max_rows: int, rng: np.random.Generator) -> None:
        """Keep a random sample that is within the limits."""
        room = max(1, min(max_rows, self.rows * MAX_WAITING_VALUES // max(self.values, 1)))
        if self.rows <= room:
            return
        kept, start = np.zeros(self.rows, bool), 0
        kept[sample_indices(self.rows, room, rng)] = True
        self.share *= room / self.rows
        pieces, self.pieces, self.rows, self.values = self.pieces, [], 0, 0
        for piece in pieces:
            self._add(piece, kept[start : (start := start + len(piece[1]))])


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
            piece = encoded.X.size // len(encoded), encoded, scored.rows if retrains else None
            self._waiting[served.name][served.number].offer(
                piece, scored.skipped, self._max_rows, self._rng
            )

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
