"""A monitor's fixed part: the reference rows, their kernel, and how a window is judged."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from kernelshift.arrays import Matrix, sample_rows
from kernelshift.errors import InvalidInput
from kernelshift.kernels import RBF, median_distance
from kernelshift.kernels.rows import Rows
from kernelshift.shift.columns import Columns, equal_weights, normal_scores, well_filled_outputs
from kernelshift.shift.dependence import Lags, Stretches
from kernelshift.shift.per_column import ColumnShift, ColumnTests
from kernelshift.shift.permutations import Splits
from kernelshift.shift.run_length import alarm_threshold, centred, luck_factor
from kernelshift.tables import Encoder, feature_columns

MAX_REFERENCE_ROWS = 2000
MIN_WINDOW, DEFAULT_WINDOW, MAX_WINDOW = 5, 50, 500
MIN_WINDOWS_IN_REFERENCE = 3
MAX_RUN_LENGTH = 10**9
FARTHEST = 100.0
"""In standard deviations. The kernel tells nothing beyond, and float32 would cancel."""
ROUNDING = 1e-5
ALARM_ALPHA = 0.01
MAX_ALARM_COLUMNS = 20


class MonitorReference:
    def __init__(
        self,
        X: Matrix,
        encoder: Encoder,
        ignore: Sequence[str],
        window: int | None,
        run_length: int,
        rng: np.random.Generator,
    ) -> None:
        X = guide = sample_rows(X, MAX_REFERENCE_ROWS, rng)
        if sparse.issparse(X):
            # Outputs chosen for being well filled are less so in any other rows. So the rows
            # that guide the choice are no part of the reference.
            is_guide = np.arange(X.shape[0]) % 4 == 0
            X, guide = X[~is_guide], X[is_guide]
        size = X.shape[0]
        self.window = window = _checked_window(window, size, run_length)
        self.outputs = _watched_outputs(guide, encoder, ignore)
        self.columns = Columns.of(encoder).select(self.outputs)
        self.values, guide = self.watched(X), self.watched(guide)
        self.centre = np.median(guide, axis=0)
        bounded = encoder.indicators[self.outputs] | (sparse.issparse(X) & (self.centre == 0))
        self.factor = _scale_factors(guide - self.centre, bounded, self.columns)

        rows = self._scaled(self.values)
        self.basis = RBF(0.5 / median_distance(rows, rng) ** 2).basis(rows, np.float32)
        K = self.basis.square(self.basis.rows)
        similar = (K.sum(axis=1, dtype=np.float64) - 1) / (size - 1)
        self.within = float(similar.mean())
        self.least_similar = float(similar.min()) / 2
        variance = max(1 - self.within, ROUNDING)
        self.noise = max(float(centred(K).std()), ROUNDING) / variance
        self.bias = variance * (1 / window + 1 / size)
        """What the unbiased MMD^2 takes off. Dependence inflates the estimate before that."""
        fair_length = run_length / luck_factor(self.noise**-2, window, size, run_length)
        self.threshold = alarm_threshold(K, window, fair_length, rng) + ROUNDING

        is_ordered = Lags.none(window).including(K, size).inflation(self.noise) > 1
        self.stretches = Stretches.of(K, window) if is_ordered else None
        self._averages = np.full((size, 1), 1 / size, np.float32)
        if self.stretches:
            self._averages = np.hstack([self._averages, self.stretches.weights])
        lag = np.arange(2 * window) - np.arange(2 * window)[:, None]
        self._band = ((lag > 0) & (lag < window)).astype(np.float32)

    def watched(self, X: Matrix) -> np.ndarray:
        """The watched outputs of encoded rows."""
        whole = len(self.outputs) == X.shape[1]
        return self.columns.dense(X if whole else X[:, self.outputs]).astype(float, copy=False)

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.centre) * self.factor).clip(-FARTHEST, FARTHEST)

    def locate(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows prepared for `between`, and their mean kernel with the reference and stretches."""
        prepared = self.basis.prepare(self._scaled(values))
        return prepared.head, self.basis.block(prepared, self.basis.rows) @ self._averages

    def between(self, prepared: np.ndarray) -> np.ndarray:
        rows = Rows(prepared)
        return self.basis.block(rows, rows)

    def judge(
        self, K: np.ndarray, similar: np.ndarray, inflation: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The MMD^2 and the threshold of each window within a run of rows.

        K is the kernel between those rows, and `similar` is what `locate` gave for them.
        """
        window = self.window
        pairs = K * self._band[: len(K), : len(K)]
        sums = pairs.sum(axis=0, dtype=np.float64).cumsum()[window - 1 :]
        sums[1:] -= pairs[:-window].sum(axis=1, dtype=np.float64).cumsum()
        within = sums * (2 / (window * (window - 1)))
        running = similar.cumsum(axis=0, dtype=np.float64)
        running[window:] -= running[:-window].copy()
        across = running[window - 1 :] / window

        mmd2 = within + self.within - 2 * across[:, 0]
        threshold = inflation * (self.threshold + self.bias) - self.bias
        # No dependence explains a window far beyond the reference's most remote row.
        threshold = np.minimum(threshold, within + self.within - 2 * self.least_similar)
        if self.stretches:
            nearest = within + (self.stretches.within - 2 * across[:, 1:]).min(axis=1)
            # An independent stream has to match a stretch as closely as it would the reference.
            resembling = np.minimum(max(self.stretches.limit, self.threshold), threshold)
            threshold = np.maximum(threshold, mmd2 - nearest + resembling)
        return mmd2, threshold

    def explain(self, values: np.ndarray) -> tuple[int, list[ColumnShift]]:
        """How many of a window's last rows differ most from the reference, and in which columns."""
        prepared, similar = self.locate(values)
        K = self.between(prepared)

        def distance(count: int) -> float:
            return count * (
                K[-count:, -count:].mean() - 2 * similar[-count:, 0].mean() + self.within
            )

        count = max(
            {max(2, int(len(values) / part)) for part in (1, 1.5, 2, 3, 4, 6, 8)}, key=distance
        )
        splits = Splits.draw(len(self.values), count, 999, np.random.default_rng(0))
        scores = normal_scores(np.concatenate([self.values, values[-count:]])[splits.order])
        shifts = ColumnTests(scores, self.columns, splits).shifts(ALARM_ALPHA)
        return count, [shift for shift in shifts[:MAX_ALARM_COLUMNS] if shift.shifted] or shifts[:1]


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


def _watched_outputs(X: Matrix, encoder: Encoder, ignore: Sequence[str]) -> np.ndarray:
    watched = np.zeros(encoder.width, bool)
    for column in feature_columns([encoder.columns], None, ignore=ignore):
        if column.kind != "date" and column.name in encoder.spans:
            watched[encoder.spans[column.name]] = True
    outputs = np.flatnonzero(watched)
    if not len(outputs):
        raise InvalidInput("No column is left to watch: each is a date, an identifier or ignored.")
    if sparse.issparse(X):
        # Two of these rows put a word in the vocabulary, whatever the reference's rows hold.
        return outputs[well_filled_outputs(X[:, outputs], Columns.of(encoder).select(outputs), 2)]
    return outputs


def _scale_factors(deviations: np.ndarray, bounded: np.ndarray, columns: Columns) -> np.ndarray:
    """Give each column variance 1, whatever its unit and its outliers.

    Outputs that are `bounded`, or mostly zero, go by their largest value instead: standardising
    would let one rare word outweigh a whole row.
    """
    trimmed = deviations.clip(*np.quantile(deviations, [0.01, 0.99], axis=0))
    spread, largest = trimmed.std(axis=0), np.abs(deviations).max(axis=0)
    by_spread = ~bounded & (spread > 1e-6 * largest)
    # In a column that never varied, any change is a large one.
    unit = np.where(by_spread, spread, np.where(largest > 0, largest, np.where(bounded, 1, 1e-6)))
    variances = (np.where(by_spread, trimmed, deviations) / unit).var(axis=0)
    weights = np.where(columns.widths[columns.owner] > 1, equal_weights(variances, columns), 1)
    return weights / unit
