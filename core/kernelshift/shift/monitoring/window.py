"""A monitor's moving part: the last rows of its stream, and the sums that slide with them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelshift.shift.monitoring.dependence import Lags
from kernelshift.shift.monitoring.faults import Fault, Habits
from kernelshift.shift.monitoring.reference import MonitorReference


@dataclass(frozen=True)
class Memory:
    """All that a monitor keeps of its stream."""

    seen: int
    recent: np.ndarray
    """The watched outputs of the last rows, back to the start of the last whole window."""
    lags: Lags
    unread: np.ndarray | None = None
    """The unread cells of the same rows. A memory stored by 0.1.0 lacks these and the habits."""
    habits: Habits | None = None


class Window:
    """The stream is cut into whole windows, after each of which its dependence is measured anew.

    The arrays have a row for each of the last whole window's, and then for those since, up to
    `_end`. Before the stream's start they hold zeros, which reach only windows that are not full.
    """

    def __init__(self, reference: MonitorReference, memory: Memory | None = None) -> None:
        self.reference, self.size = reference, reference.window
        self.seen, self._lags = (memory.seen, memory.lags) if memory else (0, Lags.none(self.size))
        self._inflation = self._lags.inflation(reference.noise)
        room, width = 2 * self.size, reference.values.shape[1]
        self._values = np.zeros((room, width))
        self._unread = np.zeros((room, len(reference.watched.names)), np.uint8)
        columns = len(reference.watched.columns.widths)
        self._habits = (memory and memory.habits) or Habits.none(columns)
        self._prepared = np.zeros((room, width + 2), np.float32)
        self._similar = np.zeros((room, reference.similarities))
        self._later = np.zeros(room)
        """The sum of a row's kernel values with the later rows that share a window with it."""
        self._mean_of_rows = np.full(self.size, 1 / self.size)
        self._mean_of_pairs = np.full(self.size - 1, 2 / (self.size * (self.size - 1)))
        self._end = self.size + self.seen % self.size
        if memory and len(recent := memory.recent[-self._end :]):
            self._store(recent, self._end - len(recent))
            if memory.unread is not None:
                self._unread[self._end - len(recent) : self._end] = memory.unread[-self._end :]

    @property
    def memory(self) -> Memory:
        recent = self._recent
        unread = self._unread[recent].copy()
        return Memory(self.seen, self._values[recent].copy(), self._lags, unread, self._habits)

    @property
    def _recent(self) -> slice:
        return slice(max(0, self._end - self.seen), self._end)

    @property
    def room(self) -> int:
        """How many rows `add` takes now."""
        return self.size - self.seen % self.size

    def rows(self, rows_ago: int) -> tuple[np.ndarray, np.ndarray]:
        """The values and unread cells of the window that ended at one of the rows just added."""
        rows = slice(self._end - rows_ago - self.size, self._end - rows_ago)
        return self._values[rows], self._unread[rows]

    def add(
        self, values: np.ndarray, unread: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, list[Fault]]:
        """The MMD^2 and the threshold after each of the rows; NaN while the window fills.

        If the last row ends a whole window, also the faults of its columns.
        """
        size, count = self.size, len(values)
        if self._end == 2 * size:
            for array in (self._values, self._prepared, self._similar, self._later, self._unread):
                array[:size] = array[size:]
            self._later[size:], self._unread[size:], self._end = 0, 0, size
        if unread is not None:
            self._unread[self._end : self._end + count] = unread
        within, across = (count == 1 and self._slide_one(values[0])) or self._slide(values)
        self._end += count
        self.seen += count

        inflation: Any = self._inflation
        faults = []
        if self._end == 2 * size:
            self._measure_dependence()
            inflation = np.append(np.full(count - 1, inflation), self._inflation)
            faults = self._check_columns()
        mmd2, threshold = self.reference.judge(within, across, inflation)
        mmd2, threshold = np.array(mmd2, ndmin=1), np.array(threshold, ndmin=1)
        if (filling := size - 1 - (self.seen - count)) > 0:
            mmd2[:filling] = threshold[:filling] = np.nan
        return mmd2, threshold, faults

    def _slide(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means over pairs and of `similarity`, for the window that each row ends."""
        start, count = self._end, len(values)
        last, new = slice(start - self.size, start), slice(start, start + count)
        leaving = slice(last.start, last.start + count)
        pairs, similar = self._later[last].sum(), self._similar[last].sum(axis=0)
        entering = self._store(values, start)
        pairs = pairs + np.cumsum(entering - self._later[leaving])
        similar = similar + np.cumsum(self._similar[new] - self._similar[leaving], axis=0)
        return pairs * self._mean_of_pairs[0], similar.T / self.size

    def _store(self, values: np.ndarray, start: int) -> np.ndarray:
        """Returns the sum of each row's kernel values with the earlier rows of its window."""
        reference, end = self.reference, start + len(values)
        self._values[start:end] = values
        self._prepared[start:end] = prepared = reference.prepare(values)
        self._similar[start:end] = reference.similarity(prepared)
        K = reference.between(prepared, self._prepared[:end]) * reference.band[start:end, :end]
        self._later[:end] += K.sum(axis=0, dtype=float)
        return K.sum(axis=1, dtype=float)

    def _slide_one(self, values: np.ndarray) -> tuple[float, np.ndarray] | None:
        """`_slide` in a third of the calls to numpy, which are most of what a single row costs."""
        at, reference = self._end, self.reference
        first, prepared = at + 1 - self.size, self._prepared[at]
        if not reference.locate_one(values, prepared, self._similar[at]):
            return None
        self._values[at] = values
        later = self._later[first:at]
        later += np.exp(self._prepared[first:at].dot(prepared[reference.swap]))
        across = self._mean_of_rows.dot(self._similar[first : at + 1])
        return float(later.dot(self._mean_of_pairs)), across

    def _check_columns(self) -> list[Fault]:
        checks, recent = self.reference.checks, self._recent
        self._habits = checks.after_window(self._values[self.size - 1 :], self._habits)
        rows = self._values[recent], self._unread[recent]
        return checks.faults(*rows, self._habits, is_dependent=self._inflation > 1)

    def _measure_dependence(self) -> None:
        earlier = self._prepared[self._recent]
        K = self.reference.between(self._prepared[self.size :], earlier)
        self._lags = self._lags.including(K)
        self._inflation = self._lags.inflation(self.reference.noise)
