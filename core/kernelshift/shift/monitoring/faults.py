"""What a monitor checks in each column, since a kernel on whole rows dilutes one among many.

The checks run after each whole window. Gaps, unseen values and moves are all events, such as "above
the reference's third quartile", whose share of the window is compared with that of the reference by
a likelihood ratio. A stuck column is one whose run of equal values is too long.
"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from kernelshift.shift.columns import Columns
from kernelshift.shift.monitoring.dependence import MEMORY_WINDOWS
from kernelshift.tables.encoded import GAP, UNSEEN

Cause = Literal["gaps", "unseen", "stuck", "moved"]

QUANTILES = np.array([0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99])
DEPENDENT_Z_SCORE = 3.0
DEPENDENT_ROWS = 5
"""A window of a column that depends on its past counts as at most this many independent rows."""
HABIT_MARGIN = 2
"""A column that is known to repeat itself is stuck after this many times its longest run."""
RESTING_MARGIN, RESTING_SHARE = 10, 0.1
"""Likewise for a slow column at a value that so many of its rows have, as a lamp's 0 at night."""
LIKELY = 5.0
"""The log likelihood ratio from which a cause is named, once an alarm has been raised."""


class Fault(NamedTuple):
    column: str
    cause: Cause
    rows: int
    """Roughly how many of the last rows show it."""
    p_value: float


@dataclass(frozen=True)
class Habits:
    """What the stream has shown of each column so far."""

    run: np.ndarray
    """How many rows have had the latest value."""
    longest: np.ndarray
    """The longest finished run of the column's usual value, and of any other."""
    correlation: np.ndarray
    """The fading sum of each window's correlation between neighbours, and that of the weights."""

    @classmethod
    def none(cls, columns: int) -> "Habits":
        return cls(np.zeros(columns), np.zeros((2, columns)), np.zeros((2, columns)))


class Events:
    """The reference's share of some events, and how surprising a window's share is.

    If an event comes in stretches in the reference, any share that one of them had is ordinary.
    """

    def __init__(self, happened: np.ndarray, window: int) -> None:
        """`happened` has the reference's rows along its first axis."""
        self._size, share = len(happened), happened.mean(axis=0)
        count = len(happened) // window
        shares = happened[: count * window].reshape(count, window, *share.shape).mean(axis=1)
        # A chi-squared test of equal shares, in the form of Wilson and Hilferty.
        dispersion = window * shares.var(axis=0, ddof=1) / np.maximum(share * (1 - share), 1e-12)
        variance = 2 / (9 * (count - 1))
        self.in_stretches = np.cbrt(dispersion) > 1 - variance + 4 * np.sqrt(variance)
        self.low = np.where(self.in_stretches, shares.min(axis=0), share)
        self.high = np.where(self.in_stretches, shares.max(axis=0), share)

    def surprise(self, share: np.ndarray, rows: np.ndarray | int, at: Any = ...) -> np.ndarray:
        """The log likelihood ratio against one common share, negative for a fall."""
        usual = np.minimum(np.maximum(share, self.low[at]), self.high[at])
        both = rows + self._size
        pooled = (rows * share + self._size * usual) / both
        ratio = both * _entropy(pooled) - rows * _entropy(share) - self._size * _entropy(usual)
        return np.copysign(ratio, share - usual)

    def ordinary_counts(self, rows: np.ndarray, limit: float) -> np.ndarray:
        """The least and greatest count among so many rows whose surprise is within the limit."""
        inside = np.array([np.floor(rows * self.low), np.ceil(rows * self.high)])
        outside = np.array([0 * inside[0] - 1, 0 * inside[1] + rows + 1])
        while (np.abs(outside - inside) > 1).any():  # Bisection.
            middle = inside + np.trunc((outside - inside) / 2)
            is_ordinary = np.abs(self.surprise(middle / rows, rows)) <= limit
            inside, outside = np.where(is_ordinary, [middle, outside], [inside, middle])
        return inside.astype(np.int16)

    def onset(self, happened: np.ndarray, at: Any) -> tuple[int, float]:
        """How many of one event's last rows are the most surprising, and that surprise."""
        rows = np.arange(1, len(happened) + 1)
        surprises = self.surprise(np.cumsum(happened[::-1]) / rows, rows, at)
        best = int(np.abs(surprises).argmax())
        return best + 1, float(surprises[best])


def _entropy(share: np.ndarray) -> np.ndarray:
    return -share * np.log(share + 1e-300) - (1 - share) * np.log(1 - share + 1e-300)


class ColumnChecks:
    """Calibrated so that a window of ordinary rows fails any check with a chance under `alpha`."""

    def __init__(
        self,
        values: np.ndarray,
        columns: Columns,
        unread: np.ndarray,
        names: list[str],
        window: int,
        alpha: float,
    ) -> None:
        """`values` are the outputs of `columns`, and `unread` has a column for each of `names`."""
        from scipy.special import chdtri  # It would slow the service's start.

        self._columns, self._names, self._window = columns, names, window
        self._dtype = np.result_type(values, np.float32)
        self._weights = 1 + np.random.default_rng(0).random(values.shape[1])
        values = self._comparable(values)
        self._edges = np.quantile(values, QUANTILES, axis=0, method="nearest")
        lower = QUANTILES < 0.5  # These count the values at or above them, for the sake of ties.
        self._edges[lower] = np.nextafter(self._edges[lower], -np.inf)
        # A word is commoner in the rows that the vocabulary was made from.
        self._edges[:, columns.is_word] = np.inf
        self._moves = Events(self._above(values), window)
        self._unread = Events(happened := self._is_unread(unread), window)
        # Gaps that come in bursts count as a first-order Markov chain's would.
        count, repeated = happened.sum(axis=0), (happened[1:] & happened[:-1]).sum(axis=0)
        correlation = ((repeated - count**2 / len(happened)) / (count + 1)).clip(0, 0.99)
        self._burstiness = (1 + correlation) / (1 - correlation)
        self._is_ordered = columns.totals(self._moves.in_stretches.any(axis=0)) > 0

        self._tests = 2 * np.isfinite(self._edges).sum() + 2 * len(names) + len(columns.widths)
        self._limit = chdtri(1, alpha / self._tests) / 2
        self._spans = window * np.array([1, 2])[:, None, None]
        self._fewest, self._most = self._moves.ordinary_counts(self._spans, self._limit)
        self._learn_runs(self._codes(values))

    def _learn_runs(self, codes: np.ndarray) -> None:
        size, columns = len(codes), np.arange(codes.shape[1])
        ordered = np.sort(codes, axis=0)
        ties = _runs(ordered)
        self._usual = ordered[ties.argmax(axis=0), columns]
        counts = np.array([ties.max(axis=0), (ties * (ordered != self._usual)).max(axis=0)])
        self._may_rest = counts > RESTING_SHARE * size
        # Each share is raised by its sampling error.
        shares = (counts + 2 + 2 * np.sqrt(counts * (1 - counts / size))) / size
        self._rarity = -np.log(np.minimum(shares, 1 - 1e-12))
        self._longest = self._longest_runs(codes, _runs(codes))

    def after_window(self, values: np.ndarray, habits: Habits) -> Habits:
        """The habits including a whole window, which `values` has after the row before it."""
        values, kept = self._comparable(values), 1 - 1 / MEMORY_WINDOWS
        codes = self._codes(values)
        run, longest = np.ones(codes.shape[1]), habits.longest
        if habits.run.max() > 1 or (codes[1:] == codes[:-1]).any():
            runs = _runs(codes, habits.run)
            finished = self._longest_runs(codes[:-1], runs[:-1] * (runs[1:] == 1))
            run, longest = runs[-1], np.maximum(longest, finished)
        rows = np.subtract(values[1:], values[1], dtype=np.float64)
        rows -= rows.mean(axis=0)
        products = [np.vecdot(rows[1:].T, rows[:-1].T), np.vecdot(rows.T, rows.T)]
        near, total = self._columns.totals(np.transpose(products)).T
        varies = total > 0
        # Centring lowers the correlation of independent rows by 1 / rows.
        correlation = varies * (near / np.where(varies, total, 1) + 1 / len(rows))
        sums = kept * habits.correlation + [correlation, varies]
        return Habits(run, longest, sums)

    def faults(
        self, values: np.ndarray, unread: np.ndarray, habits: Habits, is_dependent: bool
    ) -> list[Fault]:
        """The faults in the last one or two windows, with each column's plainest cause first."""
        values = self._comparable(values)
        found = self._unread_faults(unread[-self._window :], self._limit * self._burstiness)
        above = self._above(values)
        by_window = above.view(np.uint8).reshape(-1, self._window, *self._edges.shape)
        counts = np.add.reduce(by_window, axis=1, dtype=np.int16)[::-1]
        counts[1:] += counts[0]
        is_odd = (counts < self._fewest[: len(counts)]) | (counts > self._most[: len(counts)])
        if not is_odd.any() and habits.run.max() < self._window:
            return found

        total, windows = habits.correlation[0], np.maximum(habits.correlation[1], 1)
        correlation, error = total / windows, (windows * self._window) ** -0.5
        is_slow = (correlation > DEPENDENT_Z_SCORE * error) | self._is_ordered
        # The formula is that for a first-order autoregression, at a high estimate.
        high = (correlation * (1 + 3 / self._window) + error).clip(0, 0.99)
        least = (is_slow | is_dependent) * self._window / DEPENDENT_ROWS
        inflation = np.maximum((1 + high) / (1 - high), least)
        return (
            found
            + self._stuck(values, habits, is_slow)
            + self._moved(above, counts, habits, inflation)
        )

    def causes(self, values: np.ndarray, unread: np.ndarray, changed: int) -> dict[str, Cause]:
        """What else than a move explains the columns of a window whose last rows have `changed`."""
        codes = self._codes(self._comparable(values))
        run = _runs(codes)[-1]
        is_stuck = (2 * run >= changed) & (self._run_surprise(codes[-1], run) > 2 * LIKELY)
        causes: dict[str, Cause] = {
            self._columns.name(i): "stuck" for i in np.flatnonzero(is_stuck)
        }
        return causes | {f.column: f.cause for f in self._unread_faults(unread[-changed:], LIKELY)}

    def _unread_faults(self, unread: np.ndarray, limit: np.ndarray | float) -> list[Fault]:
        if not np.count_nonzero(unread):
            return []
        happened, faults = self._is_unread(unread), []
        surprise = self._unread.surprise(happened.mean(axis=0), len(unread))
        for i in np.flatnonzero((surprise > limit).any(axis=0)):
            kind = int(surprise[:, i].argmax())
            rows, _ = self._unread.onset(happened[:, kind, i], (kind, i))
            cause: Cause = "unseen" if kind else "gaps"
            faults.append(Fault(self._names[i], cause, rows, self._p_value(surprise[kind, i])))
        return faults

    def _stuck(self, values: np.ndarray, habits: Habits, is_slow: np.ndarray) -> list[Fault]:
        code = self._codes(values[-1:])[0]
        habit = np.choose(code != self._usual, np.maximum(self._longest, habits.longest))
        # A run that chance explains is no habit.
        habit = habit * (self._run_surprise(code, habit) > self._limit)
        surprise = self._run_surprise(code, habits.run)
        rests = np.choose(code != self._usual, self._may_rest) & (is_slow | (habit > 0))
        allowed = np.where(rests, RESTING_MARGIN * habit.clip(self._window), HABIT_MARGIN * habit)
        is_stuck = habits.run >= np.maximum(self._window, allowed)
        return [
            Fault(self._columns.name(i), "stuck", int(habits.run[i]), self._p_value(surprise[i]))
            for i in np.flatnonzero(is_stuck & (surprise > self._limit + np.log(self._window)))
        ]

    def _moved(
        self, above: np.ndarray, counts: np.ndarray, habits: Habits, inflation: np.ndarray
    ) -> list[Fault]:
        """`counts` are of the last window, and of both. `inflation` is how many of each column's
        rows count as one independent row."""
        rows, owner = self._spans[: len(counts)], self._columns.owner
        surprise = np.abs(self._moves.surprise(counts / rows, rows)).max(axis=0) / inflation[owner]
        # One value throughout is for the check of runs, which knows the column's habits.
        surprise[:, habits.run[owner] >= self._window] = 0
        by_output, faults = surprise.max(axis=0), []
        for output in sorted(np.flatnonzero(by_output > self._limit), key=lambda i: -by_output[i]):
            at = (int(surprise[:, output].argmax()), output)
            changed, _ = self._moves.onset(above[:, at[0], output], at)
            name = self._columns.name(owner[output])
            faults.append(Fault(name, "moved", changed, self._p_value(by_output[output])))
        return faults

    def _p_value(self, surprise: float) -> float:
        """Corrected for all checks of a window."""
        from scipy.special import chdtrc

        return min(1.0, float(self._tests * chdtrc(1, 2 * surprise)))

    def _comparable(self, values: np.ndarray) -> np.ndarray:
        """The values in the reference's precision, or equal ones would differ."""
        if self._dtype == np.float64:
            return values.astype(np.float64, copy=False)
        return values.clip(-1e37, 1e37).astype(self._dtype)

    def _above(self, values: np.ndarray) -> np.ndarray:
        return values[:, None] > self._edges

    def _is_unread(self, unread: np.ndarray) -> np.ndarray:
        return unread[:, None] == np.array([[GAP], [UNSEEN]], np.uint8)

    def _codes(self, values: np.ndarray) -> np.ndarray:
        """A number for each cell, the same for the same value."""
        if values.shape[1] == len(self._columns.widths):
            return values
        return self._columns.totals((values * self._weights).T).T

    def _longest_runs(self, codes: np.ndarray, runs: np.ndarray) -> np.ndarray:
        is_usual = codes == self._usual
        return np.array([(runs * is_usual).max(axis=0), (runs * ~is_usual).max(axis=0)])

    def _run_surprise(self, code: np.ndarray, run: np.ndarray) -> np.ndarray:
        """-log of the chance that independent rows repeat this value so often."""
        return (run - 1) * np.choose(code != self._usual, self._rarity)


def _runs(codes: np.ndarray, first: np.ndarray | float = 1) -> np.ndarray:
    """How many cells in a row have had each cell's value. `first` is that of the first row."""
    row = np.arange(len(codes))[:, None]
    starts = np.empty(codes.shape)
    starts[0] = 1 - first
    starts[1:] = np.where(codes[1:] != codes[:-1], row[1:], -np.inf)
    return row + 1 - np.maximum.accumulate(starts, axis=0)
