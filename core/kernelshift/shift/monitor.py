"""The sequential MMD monitor: a sliding window of a stream against a fixed reference."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from kernelshift.arrays import Matrix
from kernelshift.model import Model
from kernelshift.parallel import single_threaded_blas
from kernelshift.shift.dependence import Lags
from kernelshift.shift.impact import reference_rows
from kernelshift.shift.per_column import ColumnShift
from kernelshift.shift.reference import MonitorReference
from kernelshift.shift.samples import encode_together

DEFAULT_RUN_LENGTH = 50_000


@dataclass(frozen=True)
class Alarm:
    row: int
    """How many rows had been seen since the start or the last reset."""
    changed_rows: int
    """Roughly how many rows ago the change began."""
    mmd2: float
    threshold: float
    columns: list[ColumnShift]
    """Most shifted first. If no column changed by itself, the likeliest one."""


@dataclass(frozen=True)
class Observation:
    """The window's MMD^2 and its threshold after each new row; NaN while the window fills."""

    mmd2: np.ndarray
    threshold: np.ndarray
    alarm: Alarm | None
    """The alarm that these rows raised, if the monitor had none yet."""


@dataclass(frozen=True)
class Memory:
    """All that a monitor keeps of its stream."""

    seen: int
    recent: np.ndarray
    """The watched outputs of the last two windows of rows."""
    lags: Lags


class DriftMonitor:
    """Raises an alarm when the last `window` rows of a stream differ from a reference.

    Parameters
    ----------
    reference : array, sparse matrix, data frame, table or `Model`
        Ordinary rows, in the order in which they occurred. A model stands for its target
        domain, or for its source if it was trained without a target.
    window : int, optional
        Longer windows find smaller shifts, and large ones later. By default 50, or a quarter of
        a small reference.
    expected_run_length : int
        The average number of independent rows until a false alarm. Rows that depend on their
        neighbours are allowed for, and mostly run longer.
    ignore : names of columns not to watch. Dates are never watched, as they always move on.

    Attributes
    ----------
    alarm : Alarm or None
        The first alarm. It stands until `reset`.
    """

    def __init__(
        self,
        reference: Any,
        window: int | None = None,
        expected_run_length: int = DEFAULT_RUN_LENGTH,
        *,
        ignore: Sequence[str] = (),
        random_state: int | np.random.Generator | None = 0,
    ) -> None:
        if isinstance(reference, Model):
            self.encoder, X = reference.encoder, reference_rows(reference)
        else:
            self.encoder, (X,) = encode_together([reference], ignore)
            ignore = ()
        rng = np.random.default_rng(random_state)
        self.reference = MonitorReference(X, self.encoder, ignore, window, expected_run_length, rng)
        self.window = self.reference.window
        self.expected_run_length = expected_run_length
        self.reset()

    @property
    def seen(self) -> int:
        return self.memory.seen

    @property
    def state(self) -> Literal["ok", "alarm"]:
        return "alarm" if self.alarm else "ok"

    def reset(self) -> None:
        """Forget the stream and the alarm."""
        self.alarm: Alarm | None = None
        self.resume(Memory(0, self.reference.values[:0], Lags.none(self.window)))

    def resume(self, memory: Memory) -> None:
        """Go on from the `memory` of a monitor with the same reference and settings."""
        self.memory = memory
        self._prepared, self._similar = self.reference.locate(memory.recent)
        self._inflation = memory.lags.inflation(self.reference.noise)

    def observe(self, rows: Any) -> Observation:
        """Take the stream's next rows, or one row. How they are cut into calls does not matter."""
        if isinstance(rows, dict) and all(np.ndim(value) == 0 for value in rows.values()):
            rows = [rows]
        elif isinstance(rows, np.ndarray | list) and len(rows) and np.isscalar(rows[0]):
            rows = np.reshape(rows, (-1, 1) if len(self.encoder.columns) == 1 else (1, -1))
        return self.observe_encoded(self.encoder.transform(rows))

    def observe_encoded(self, X: Matrix, *, may_alarm: bool = True) -> Observation:
        """The same for rows that `encoder` has transformed."""
        before, count = self.alarm, X.shape[0]
        mmd2, threshold = np.full((2, count), np.nan)
        # Dependence is measured anew after each whole window, so the pieces end there.
        ends = [*range(self.window - self.seen % self.window, count, self.window), count]
        with single_threaded_blas() if len(ends) > 2 else nullcontext():
            for piece in map(slice, [0, *ends], ends if count else []):
                self._advance(self.reference.watched(X[piece]), mmd2[piece], threshold[piece])
                if may_alarm and not self.alarm:
                    self.alarm = self._first_alarm(mmd2[piece], threshold[piece])
        return Observation(mmd2, threshold, None if before else self.alarm)

    def _advance(self, values: np.ndarray, mmd2: np.ndarray, threshold: np.ndarray) -> None:
        """Take rows, and write the statistics of those that end a full window."""
        reference, window, lags = self.reference, self.window, self.memory.lags
        seen = self.seen + len(values)
        prepared, similar = reference.locate(values)
        recent = np.concatenate([self.memory.recent, values])[-2 * window :]
        self._prepared = np.concatenate([self._prepared, prepared])[-2 * window :]
        self._similar = np.concatenate([self._similar, similar])[-2 * window :]

        ends = min(len(values), seen - window + 1)
        if ends > 0:
            span, completes = ends + window - 1, seen % window == 0
            K = reference.between(self._prepared if completes else self._prepared[-span:])
            inflation = np.full(ends, self._inflation)
            if completes:
                lags = lags.including(K, window)
                inflation[-1] = self._inflation = lags.inflation(reference.noise)
            mmd2[-ends:], threshold[-ends:] = reference.judge(
                K[-span:, -span:], self._similar[-span:], inflation
            )
        self.memory = Memory(seen, recent, lags)

    def _first_alarm(self, mmd2: np.ndarray, threshold: np.ndarray) -> Alarm | None:
        """Among the rows just taken."""
        if not (above := mmd2 > threshold).any():
            return None
        first = int(above.argmax())
        later, recent = len(mmd2) - 1 - first, self.memory.recent
        changed, columns = self.reference.explain(recent[: len(recent) - later][-self.window :])
        return Alarm(self.seen - later, changed, mmd2.item(first), threshold.item(first), columns)
