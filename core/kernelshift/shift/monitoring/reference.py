"""A monitor's fixed part: the reference rows, their kernel, and how a window is judged."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, get_args

import numpy as np
from scipy import sparse

from kernelshift.arrays import sample_indices
from kernelshift.errors import InvalidInput
from kernelshift.kernels import RBF, median_distance
from kernelshift.kernels.loops import Loops
from kernelshift.shift.columns import normal_scores
from kernelshift.shift.monitoring.dependence import Stretches, is_ordered
from kernelshift.shift.monitoring.faults import Cause, ColumnChecks, Fault
from kernelshift.shift.monitoring.run_length import alarm_threshold, centred, simulated_run_length
from kernelshift.shift.monitoring.watched import Watched
from kernelshift.shift.per_column import ColumnShift, ColumnTests
from kernelshift.shift.permutations import Splits
from kernelshift.tables import Encoded, Encoder
from kernelshift.tables.codings.category import Category
from kernelshift.tables.encoded import UNSEEN

MAX_REFERENCE_ROWS = 2000
MIN_WINDOW, DEFAULT_WINDOW, MAX_WINDOW = 5, 50, 500
MIN_WINDOWS_IN_REFERENCE = 3
MAX_RUN_LENGTH = 10**9
FARTHEST = 100.0
"""Values are clipped at so many standard deviations. Beyond that, float32 would cancel."""
ROUNDING = 1e-5
ALARM_ALPHA = 0.01
MAX_ALARM_COLUMNS = 20
COLUMN_SHARE = 0.05
"""The share of the false alarms that the checks of single columns may cause."""


@dataclass(frozen=True)
class ColumnAlarm(ColumnShift):
    cause: Cause = "moved"


class MonitorReference:
    def __init__(
        self,
        reference: Encoded,
        encoder: Encoder,
        ignore: Sequence[str],
        window: int | None,
        run_length: int,
        rng: np.random.Generator,
    ) -> None:
        reference = reference[sample_indices(len(reference), MAX_REFERENCE_ROWS, rng)]
        guide = reference.X
        if sparse.issparse(guide):
            # Outputs chosen for being well filled are less so in any other rows. So the rows
            # that guide the choice are no part of the reference.
            is_guide = np.arange(len(reference)) % 4 == 0
            reference, guide = reference[~is_guide], guide[is_guide]
        X = reference.X
        size = X.shape[0]
        self.window = window = _checked_window(window, size, run_length)
        self.watched = watched = Watched(guide, encoder, ignore)
        self.values = watched.values(X)
        unread = watched.unread(Encoded(X, _as_if_new(reference, encoder)))
        assert unread is not None
        alpha = COLUMN_SHARE * window / run_length
        self.checks = ColumnChecks(
            self.values, watched.columns, unread, watched.names, window, alpha
        )

        rows = ((self.values - watched.centre) * watched.factor).clip(-FARTHEST, FARTHEST)
        bandwidth = median_distance(rows, rng)
        self._factor, self._farthest = watched.factor / bandwidth, FARTHEST / bandwidth
        self.swap = np.r_[: rows.shape[1], -1, -2]
        self._rows = np.ascontiguousarray(self.prepare(self.values).T[self.swap])
        self._average = np.full(size, 1 / size, np.float32)

        K = RBF(0.5 / bandwidth**2).matrix(rows, dtype=np.float32)
        similar = (K.sum(axis=1, dtype=np.float64) - 1) / (size - 1)
        self.within = float(similar.mean())
        self.least_similar = float(similar.min()) / 2
        variance = max(1 - self.within, ROUNDING)
        self.noise = max(float(centred(K).std()), ROUNDING) / variance
        self.bias = variance * (1 / window + 1 / size)
        """What the unbiased MMD^2 takes off. Dependence inflates the estimate before that."""
        simulated = simulated_run_length(
            run_length / (1 - COLUMN_SHARE), self.noise**-2, window, size
        )
        self.threshold = alarm_threshold(K, window, simulated, rng) + ROUNDING

        self.stretches = Stretches(K, window) if is_ordered(K, window, self.noise) else None
        self.similarities = 1 + (len(self.stretches.within) if self.stretches else 0)
        lag = np.arange(2 * window)[:, None] - np.arange(2 * window)
        self.band = ((lag > 0) & (lag < window)).astype(np.float32)
        """Marks, for each of two windows of rows, the earlier ones that share a window with it."""

    def prepare(self, values: np.ndarray) -> np.ndarray:
        """Rows as [u, 1, -|u|^2 / 2], with u in bandwidths from the centre.

        With the last two of one row swapped, the product of two is the kernel's exponent.
        """
        u = ((values - self.watched.centre) * self._factor).clip(-self._farthest, self._farthest)
        prepared = np.ones((len(u), u.shape[1] + 2), np.float32)
        prepared[:, :-2], prepared[:, -1] = u, np.vecdot(u, u) * -0.5
        return prepared

    def between(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The kernel between prepared rows."""
        return Loops().exp(a.take(self.swap, axis=1) @ b.T)

    def similarity(self, prepared: np.ndarray) -> np.ndarray:
        """Each row's mean kernel value with the reference, and then with each of its stretches."""
        K = Loops().exp(prepared @ self._rows)
        overall = K.dot(self._average)[:, None]
        return np.hstack([overall, self.stretches.means(K)]) if self.stretches else overall

    def locate_one(self, values: np.ndarray, prepared: np.ndarray, similar: np.ndarray) -> bool:
        """Write one row's `prepare` and `similarity`, unless it is so far out as to be clipped."""
        u = (values - self.watched.centre) * self._factor
        if (squared_norm := float(u.dot(u))) > self._farthest**2:
            return False
        prepared[:-2], prepared[-2], prepared[-1] = u, 1, -0.5 * squared_norm
        k = np.exp(prepared.dot(self._rows))
        similar[0] = k.dot(self._average)
        if self.stretches:
            similar[1:] = self.stretches.means(k)
        return True

    def judge(self, within: Any, across: np.ndarray, inflation: Any) -> tuple[Any, Any]:
        """The MMD^2 and the threshold of a window, or of many along the last axis.

        `within` is the mean kernel value between its rows, and `across` their mean `similarity`.
        """
        both = within + self.within
        mmd2 = both - 2 * across[0]
        threshold = inflation * (self.threshold + self.bias) - self.bias
        # No dependence explains a window far beyond the reference's most remote row.
        threshold = np.minimum(threshold, both - 2 * self.least_similar)
        if self.stretches:
            nearest = within + (self.stretches.within - 2 * across[1:].T).min(axis=-1)
            # An independent stream has to match a stretch as closely as it would the reference.
            resembling = np.minimum(max(self.stretches.limit, self.threshold), threshold)
            threshold = np.maximum(threshold, mmd2 - nearest + resembling)
        return mmd2, threshold

    def explain(
        self, values: np.ndarray, unread: np.ndarray, faults: Sequence[Fault]
    ) -> tuple[int, list[ColumnAlarm]]:
        """How many of a window's last rows have changed, and in which columns and why."""
        count = faults[0].rows if faults else self._changed_rows(values)
        tested = min(max(count, 2), len(values))
        splits = Splits.draw(len(self.values), tested, 999, np.random.default_rng(0))
        scores = normal_scores(np.concatenate([self.values, values[-tested:]])[splits.order])
        shifts = ColumnTests(scores, self.watched.columns, splits).shifts(ALARM_ALPHA)
        causes = self.checks.causes(values, unread, tested)
        by_name = {
            s.name: ColumnAlarm(**asdict(s), cause=causes.get(s.name, "moved")) for s in shifts
        }

        named: dict[str, ColumnAlarm] = {}
        for name, cause, _, p_value in faults:
            column = by_name.get(name) or ColumnAlarm(name, 0.0, p_value, True)
            # A column without values is also stuck, and a stuck one has also moved.
            cause = min(cause, column.cause, key=get_args(Cause).index)
            named.setdefault(name, replace(column, p_value=p_value, shifted=True, cause=cause))
        # The tests take the rows to be independent, so they only speak where no check has.
        if not named:
            shifted = (column for column in by_name.values() if column.shifted)
            unread_first = sorted(shifted, key=lambda each: each.cause not in ("gaps", "unseen"))
            named = {column.name: column for column in unread_first}
        return count, list(named.values())[:MAX_ALARM_COLUMNS] or [by_name[shifts[0].name]]

    def _changed_rows(self, values: np.ndarray) -> int:
        """How many of a window's last rows differ most from the reference."""
        prepared = self.prepare(values)
        K, similar = self.between(prepared, prepared), self.similarity(prepared)

        def distance(count: int) -> float:
            return count * (
                K[-count:, -count:].mean() - 2 * similar[-count:, 0].mean() + self.within
            )

        counts = {max(2, int(len(values) / part)) for part in (1, 1.5, 2, 3, 4, 6, 8)}
        return max(counts, key=distance)


def _as_if_new(reference: Encoded, encoder: Encoder) -> np.ndarray:
    """The unread cells, and those of levels so rare that only their own rows made them known."""
    unread = reference.cells(len(encoder.spans)).copy()
    codings = dict(zip((column.name for column in encoder.columns), encoder.codings, strict=True))
    for i, (name, span) in enumerate(encoder.spans.items()):
        if isinstance(codings[name], Category):
            levels = reference.X[:, span]
            is_rare = levels @ (levels.sum(axis=0) <= 2) > 0
            unread[is_rare & (unread[:, i] == 0), i] = UNSEEN
    return unread


def _checked_window(window: int | None, size: int, run_length: int) -> int:
    if window is None:
        window = max(MIN_WINDOW, min(DEFAULT_WINDOW, size // 4, run_length // 2))
    if not MIN_WINDOW <= window <= MAX_WINDOW:
        raise InvalidInput(f"`window` must be from {MIN_WINDOW} to {MAX_WINDOW}, not {window}.")
    if size < MIN_WINDOWS_IN_REFERENCE * window:
        raise InvalidInput(
            f"A window of {window} rows needs {MIN_WINDOWS_IN_REFERENCE * window} reference rows, "
            f"but there are {size}. Use a shorter window or a larger reference."
        )
    if not 2 * window <= run_length <= MAX_RUN_LENGTH:
        raise InvalidInput(
            f"`expected_run_length` must be from twice the window ({2 * window}) to "
            f"{MAX_RUN_LENGTH:,} rows, not {run_length}."
        )
    return window
