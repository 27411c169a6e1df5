"""`DriftMonitor`: from a stream's rows to an alarm."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from kernelshift.model import Model
from kernelshift.parallel import single_threaded_blas
from kernelshift.shift.monitoring.reference import ColumnAlarm, MonitorReference
from kernelshift.shift.monitoring.window import Memory, Window
from kernelshift.shift.samples import encode_together
from kernelshift.tables import Encoded

DEFAULT_RUN_LENGTH = 50_000


@dataclass(frozen=True)
class Alarm:
    row: int
    """How many rows had been seen since the start or the last reset."""
    changed_rows: int
    """Roughly how many rows ago the change began."""
    mmd2: float
    threshold: float
    columns: list[ColumnAlarm]
    """The changed columns with their causes, most shifted first, or else the likeliest one."""


class Observation(NamedTuple):
    """The window's MMD^2 and its threshold after each new row; NaN while the window fills."""

    mmd2: np.ndarray
    threshold: np.ndarray
    alarm: Alarm | None
    """The alarm that these rows raised, if the monitor had none yet."""
    is_alarming: np.ndarray
    """Marks the rows at which the MMD^2 is above the threshold, or a column fails its checks."""


class DriftMonitor:
    """Raises an alarm when the last `window` rows of a stream differ from a reference.

    It watches the rows as a whole, and each column for gaps, unseen or stuck values and moves.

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
    ignore : names of columns not to watch. Dates always move on, so only their gaps count.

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
            self._encoder, rows = reference.encoder, reference.reference.rows()
        else:
            self._encoder, (rows,) = encode_together([reference], ignore)
            ignore = ()
        self.encoder, rows = self._encoder.by_words, self._by_words(rows)
        rng = np.random.default_rng(random_state)
        self.reference = MonitorReference(
            rows, self.encoder, ignore, window, expected_run_length, rng
        )
        self.window = self.reference.window
        self.expected_run_length = expected_run_length
        self.reset()

    @property
    def seen(self) -> int:
        return self._window.seen

    @property
    def memory(self) -> Memory:
        return self._window.memory

    @property
    def state(self) -> Literal["ok", "alarm"]:
        return "alarm" if self.alarm else "ok"

    def reset(self) -> None:
        """Forget the stream and the alarm."""
        self.alarm: Alarm | None = None
        self._window = Window(self.reference)

    def resumed(self, memory: Memory | None = None) -> Self:
        """Another monitor with this calibration, which goes on from `memory` or starts afresh."""
        other = copy.copy(self)
        other.alarm, other._window = None, Window(self.reference, memory)
        return other

    def observe(self, rows: Any) -> Observation:
        """Take the stream's next rows, or one row. How they are cut into calls does not matter."""
        return self.observe_encoded(self.encoder.encode(self._as_rows(rows)))

    def _as_rows(self, rows: Any) -> Any:
        """Flat values are one row, or, if there is only one column, a row each."""
        columns = self.encoder.columns
        shape = (-1, 1) if len(columns) == 1 and not columns[0].width else (1, -1)
        if isinstance(rows, np.ndarray):
            return rows.reshape(shape) if rows.ndim == 1 and rows.size else rows
        if isinstance(rows, list | tuple):
            is_flat = rows and not isinstance(rows[0], Mapping | list | tuple | np.ndarray)
            return np.fromiter(rows, object).reshape(shape).tolist() if is_flat else list(rows)
        if isinstance(rows, Mapping) and all(np.ndim(value) == 0 for value in rows.values()):
            return [rows]
        if hasattr(rows, "iloc") and rows.ndim == 1:  # A pandas series.
            is_named = rows.index.inferred_type == "string" and shape == (1, -1)
            return [rows.to_dict()] if is_named else self._as_rows(rows.tolist())
        return rows

    def _by_words(self, rows: Encoded) -> Encoded:
        if self._encoder.meaning is None:
            return rows
        return Encoded(self._encoder.without_meaning(rows.X), rows.unread)

    def observe_encoded(self, rows: Encoded, *, may_alarm: bool = True) -> Observation:
        """The same for rows that have been through `encoder`, or through the model's."""
        rows = self._by_words(rows)
        count, room = len(rows), self._window.room
        if count <= room:
            return self._observe_piece(rows, may_alarm)
        ends = [*range(room, count, self.window), count]
        with single_threaded_blas():
            pieces = [self._observe_piece(rows[p], may_alarm) for p in map(slice, [0, *ends], ends)]
        mmd2, threshold, alarms, is_alarming = zip(*pieces, strict=True)
        alarm = next(filter(None, alarms), None)
        return Observation(
            np.concatenate(mmd2), np.concatenate(threshold), alarm, np.concatenate(is_alarming)
        )

    def _observe_piece(self, rows: Encoded, may_alarm: bool) -> Observation:
        watched = self.reference.watched
        mmd2, threshold, faults = self._window.add(watched.values(rows.X), watched.unread(rows))
        is_alarming = mmd2 > threshold
        if faults:
            is_alarming[-1] = True
        if self.alarm or not may_alarm or not np.count_nonzero(is_alarming):
            return Observation(mmd2, threshold, None, is_alarming)
        first = int(is_alarming.argmax())
        rows_ago = len(mmd2) - 1 - first
        window = self._window.rows(rows_ago)
        changed, columns = self.reference.explain(*window, () if rows_ago else faults)
        self.alarm = Alarm(
            self.seen - rows_ago, changed, mmd2.item(first), threshold.item(first), columns
        )
        return Observation(mmd2, threshold, self.alarm, is_alarming)
