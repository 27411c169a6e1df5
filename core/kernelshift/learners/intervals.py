"""Intervals from held-out errors: wider where those were larger, and far from the source."""

from dataclasses import replace

import numpy as np

from kernelshift.arrays import Matrix, mean_squared_distance, sample_indices
from kernelshift.learners import ValueFit
from kernelshift.learners.data import TrainingData
from kernelshift.learners.mix import metric
from kernelshift.model.calibration import HeldOut
from kernelshift.model.values import Intervals, Remoteness, extended

COVERAGE = 0.9
MOST_BINS, BIN_ROWS = 8, 120
"""Errors are grouped by the predicted value, into bins of at least so many rows."""
CENTRES, SAMPLE_ROWS = 64, 2000
SHIFT_ERROR, REMOTE_ERROR = 0.35, 0.2
"""What any shift adds to the error, and what a remoteness of one mean distance adds, in standard
deviations of the label."""


def fit_intervals(
    fit: ValueFit, data: TrainingData, is_shifted: bool, rng: np.random.Generator
) -> Intervals:
    """Intervals that hold nine in ten of the fit's held-out source rows, widened under shift."""
    held_out = fit.held_out()
    some = sample_indices(len(held_out.y), SAMPLE_ROWS, rng)
    values, y, weight, rows = (np.asarray(field)[some] for field in held_out)
    X = data.X[rows]
    # Without its bounds, the metric goes on growing far out.
    scaling = replace(metric(fit.scorer, X, data.encoder.indicators), bounds=None)
    is_centre = np.isin(
        np.arange(len(y)), sample_indices(len(y), min(CENTRES, -(-len(y) // 2)), rng)
    )
    remoteness = Remoteness(scaling, scaling.apply(X[is_centre]))
    if not is_centre.all():
        remoteness = replace(remoteness, usual=np.quantile(remoteness.of(X[~is_centre]), COVERAGE))
    # Reaches are in units of the error, which for a close fit is a small part of the spread.
    gain = _typical(y - np.median(y)) ** 2 / _typical(y - values, 1e-6 * y.std()) ** 2
    rate = REMOTE_ERROR**2 * gain / (mean_squared_distance(scaling.apply(X)) or 1)
    intervals = Intervals(_reaches(held_out), remoteness, 1.0, rate)
    intervals = conformal(intervals, X, HeldOut(values, y, weight))
    return replace(intervals, base=1 + is_shifted * SHIFT_ERROR**2 * gain)


def conformal(intervals: Intervals, X: Matrix, held_out: HeldOut) -> Intervals:
    """The intervals, scaled to hold nine in ten new rows like these held-out ones."""
    values, y, weight, _ = held_out
    below, above = intervals.reach(values, X).T
    needed = np.maximum((values - y) / below, (y - values) / above)
    level = np.ceil(COVERAGE * (len(y) + 1)) / len(y)
    factor = np.quantile(needed, min(level, 1), weights=weight, method="inverted_cdf")
    if level > 1:  # So few rows can show that intervals are too narrow, but not too wide.
        factor = max(factor, 1)
    factor = max(factor, 1e-6)
    return replace(intervals, reaches=intervals.reaches * np.array([[1], [factor], [factor]]))


def _typical(errors: np.ndarray, least: float = 0.0) -> float:
    return max(float(np.quantile(np.abs(errors), COVERAGE)), least, 1e-100)


def _reaches(held_out: HeldOut) -> np.ndarray:
    """A knot for each bin of values, with the errors that one in twenty exceeds on each side."""
    values, y, weight, _ = held_out
    errors, tail = y - values, (1 - COVERAGE) / 2
    least = 0.05 * _typical(errors, 1e-9 * (np.abs(y).max() or 1))
    knots = []
    for rows in np.array_split(np.argsort(values), np.clip(len(y) // BIN_ROWS, 1, MOST_BINS)):
        ends = np.quantile(
            errors[rows], [tail, 1 - tail], weights=weight[rows], method="inverted_cdf"
        )
        knots.append([values[rows].mean(), *np.maximum(ends * (-1, 1), least)])
    curve = np.array(knots).T
    curve[0] = np.maximum.accumulate(curve[0])
    # Beyond the outer bins, a reach that has grown towards that end goes on growing.
    first, last = extended(curve[:, [0, -1]])[:, [0, -1]].T
    first[1:], last[1:] = np.maximum(first[1:], curve[1:, 0]), np.maximum(last[1:], curve[1:, -1])
    return np.column_stack([first, curve, last])
