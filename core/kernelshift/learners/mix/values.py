"""What the mix does differently for numeric labels, which come to it with a variance of 1."""

from dataclasses import replace

import numpy as np

from kernelshift.kernels import Linear
from kernelshift.learners.mix.members import Member
from kernelshift.model.calibration import HeldOut
from kernelshift.model.scaling import Scaling
from kernelshift.model.term import Term

TREND_POWER = 4
"""The trend counts by this power of the share of the mix's R^2 that the linear member reaches."""
STRAIGHT_POWER = 16
TREND_REACH = 1.5
"""It goes on for so many standard deviations of a column, over the linear member's RMSE."""


def within_range(standard: Scaling, X: np.ndarray) -> Scaling:
    """Standardised features that stop at the source's range, where the trend takes over."""
    assert standard.bounds is not None
    return replace(standard, bounds=standard.bounds.clip(X.min(axis=0), X.max(axis=0)))


def squared_error(held_out: HeldOut) -> float:
    return float(np.average(np.square(held_out.scores - held_out.y), weights=held_out.weight))


def straightened(held_out: HeldOut) -> tuple[float, np.ndarray]:
    """The slope and the offset that fit the held-out scores to their labels."""
    scores, y, weight, _ = held_out
    (variance, covariance), _ = np.cov(scores, y, aweights=weight, ddof=0)
    slope = float(np.clip(covariance / (variance or 1), 1e-3, 2))
    return slope, np.array([np.average(y - slope * scores, weights=weight)])


def trend(
    linear: Member,
    additive: Member,
    error: float,
    mix_error: float,
    X: np.ndarray,
    indicators: np.ndarray,
) -> Member:
    """The linear member's slopes, continued beyond each number's range in the source.

    Ramps and kernels level off there, as trees do. `error` is the linear member's squared error.
    """
    standard, numbers = linear.term.scaling, np.flatnonzero(~indicators)
    assert standard.factor is not None
    trust = np.clip((1 - error) / max(1 - mix_error, 1e-9), 0, 1) ** TREND_POWER
    trust = np.maximum(trust, _straightness(additive.term, X)[numbers] ** STRAIGHT_POWER)
    factor, low, high = standard.factor[numbers], X.min(axis=0)[numbers], X.max(axis=0)[numbers]
    reach = TREND_REACH / np.sqrt(max(error, 1e-6)) / factor
    bounds = np.hstack([[low - reach, low], [high, high + reach]])
    ends = np.append(low, high).astype(np.float64)
    scaling = Scaling(ends, np.tile(factor, 2), bounds=bounds, columns=np.tile(numbers, 2))
    slopes = np.tile(trust * linear.term.centres[:, numbers], 2)
    return Member(Term(Linear(), scaling, slopes, (), 1), np.zeros(1), np.empty(0))


def _straightness(additive: Term, X: np.ndarray) -> np.ndarray:
    """For each column, the share of its additive effect that a straight line explains."""
    X, columns = X[:: 1 + len(X) // 1000], additive.scaling.columns
    owners = np.equal.outer(columns, np.arange(X.shape[1]))
    effects, X = additive.scaling.apply(X) @ (additive.centres.T * owners), X - X.mean(axis=0)
    return np.square((effects * X).mean(axis=0)) / (effects.var(axis=0) * X.var(axis=0) + 1e-300)
