"""Ranges around measured figures, which should hold the true figure nine times in ten."""

from typing import Literal

import numpy as np
from pydantic import BaseModel
from scipy.special import stdtrit

NINE_IN_TEN = 1.645
"""A normal range reaches so many standard deviations to either side."""

Range = tuple[float, float]


class Estimate(BaseModel):
    """A figure with a range that is right nine times in ten."""

    metric: Literal["accuracy", "mae"] = "accuracy"
    estimate: float
    low: float
    high: float


def share_range(hits: float, count: float, z: float = NINE_IN_TEN) -> Range:
    """Wilson's interval."""
    centre, reach = hits + z**2 / 2, z * np.sqrt(hits * (count - hits) / count + z**2 / 4)
    low, high = (float(end) / (count + z**2) for end in (centre - reach, centre + reach))
    return max(low, 0), min(high, 1)


def mean_range(values: np.ndarray) -> Range:
    """Student's interval, corrected for the skew that errors have (Hall, 1992)."""
    count, mean = len(values), float(values.mean())
    if count < 2:
        return mean - 5 * abs(mean), mean + 5 * abs(mean)
    if not (spread := values.std(ddof=1)):
        return mean, mean
    # The bound keeps one wild value from turning the correction over.
    skew = np.clip(np.mean(((values - mean) / spread) ** 3) / np.sqrt(count), -0.45, 0.45) or 1e-9
    t = stdtrit(count - 1, [0.95, 0.05])
    ends = mean - spread / np.sqrt(count) * 3 / skew * (np.cbrt(1 + skew * (t - skew / 6)) - 1)
    return float(min(ends[0], mean)), float(max(ends[1], mean))


def measured(losses: np.ndarray, is_numeric: bool) -> Estimate:
    """The mean of absolute errors, or else the accuracy of rows whose loss is 1 if wrong."""
    if is_numeric:
        low, high = mean_range(losses)
        return Estimate(metric="mae", estimate=losses.mean(), low=max(low, 0), high=high)
    low, high = share_range(len(losses) - losses.sum(), len(losses))
    return Estimate(estimate=1 - losses.mean(), low=low, high=high)


def difference(losses: np.ndarray, other_losses: np.ndarray, is_numeric: bool) -> Estimate:
    """One model's figure less another's, on the same rows."""
    more = np.subtract(losses, other_losses, dtype=float)
    if is_numeric:
        low, high = mean_range(more)
        return Estimate(metric="mae", estimate=more.mean(), low=low, high=high)
    # One more row won and one lost keep the range honest where few answers differ.
    margin = NINE_IN_TEN * np.append(more, [1, -1]).std() / np.sqrt(len(more))
    gain = 0 - more.mean()  # A plain minus would give -0.
    return Estimate(estimate=gain, low=max(gain - margin, -1), high=min(gain + margin, 1))
