"""The calibration: a map from scores to probabilities, fitted to held-out scores."""

from typing import NamedTuple

import numpy as np
from pydantic import FiniteFloat
from pydantic.dataclasses import dataclass

from kernelshift.arrays import Array

MIN_SLOPE = 1e-3
# How far the label's logit stands above one that would otherwise have been larger.
LEAD = 1e-6
# A wide prior keeps the values modest when a few rows separate perfectly.
PRIOR_VARIANCE = 25
# The fit ends when a step would gain less log-likelihood than this.
SETTLED = 1e-7
MAX_STEPS = 100


class HeldOut(NamedTuple):
    """Scores of labelled rows, each from a model that was not trained on it."""

    scores: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    rows: np.ndarray | None = None
    """Their positions among the rows that the learner was given, if it has only some."""


def as_scores(columns: np.ndarray) -> np.ndarray:
    """Scores from a column for each class. Two classes have one score, that of the second."""
    columns = columns.astype(np.float64)
    return columns[:, 1] - columns[:, 0] if columns.shape[1] == 2 else columns


def as_columns(scores: np.ndarray) -> np.ndarray:
    return np.column_stack([np.zeros(len(scores)), scores]) if scores.ndim == 1 else scores


@dataclass(frozen=True)
class Calibration:
    """Probabilities are softmax(slope * scores + offsets). Two classes have scores (0, s)."""

    slope: FiniteFloat
    offsets: Array

    @classmethod
    def fit(cls, held_out: HeldOut, n_classes: int) -> "Calibration":
        """Maximum likelihood, with Platt's (1999) smoothed targets so that it stays finite."""
        y, weight = held_out.y, held_out.weight / held_out.weight.mean()
        scores = np.ascontiguousarray(as_columns(held_out.scores).T)
        unit = float(np.abs(scores).mean()) or 1.0
        # About one wrong label in each of two classes; more classes share less than that.
        doubt = 1 / (np.bincount(y, minlength=n_classes)[y] + 2.0) / (n_classes - 1) ** 2
        targets = np.tile(doubt / (n_classes - 1), (n_classes, 1))
        targets[y, np.arange(len(y))] = 1 - doubt
        likelihood = _Likelihood(scores / unit, targets * weight, weight)
        values = likelihood.maximum(np.append(1.0, np.zeros(n_classes)), free=slice(None))
        if values[0] < MIN_SLOPE:
            values[0] = MIN_SLOPE
            values = likelihood.maximum(values, free=slice(1, None))
        return cls(values[0] / unit, values[1:] - values[1])

    def probabilities(self, scores: np.ndarray, winners: np.ndarray | None = None) -> np.ndarray:
        """The probabilities. With `winners`, each row's largest one is that class's.

        The two differ only close to the boundary, where the classes are then given equal odds.
        """
        if scores.ndim == 1:
            logit = self.slope * scores + (self.offsets[1] - self.offsets[0])
            if winners is not None:
                logit = np.where(winners, np.maximum(logit, LEAD), np.minimum(logit, -LEAD))
            logits = np.multiply.outer(logit, (1.0, -1.0))
            return np.exp(-np.logaddexp(0, logits))
        logits = self.slope * scores + self.offsets
        top = logits.max(axis=1)
        if winners is not None:
            logits[np.arange(len(logits)), winners] = top + LEAD
        odds = np.exp(logits - top[:, None])
        return odds / odds.sum(axis=1, keepdims=True)

    def log_loss(self, held_out: HeldOut) -> float:
        own = self.probabilities(held_out.scores)[np.arange(len(held_out.y)), held_out.y]
        return -float(np.average(np.log(own + 1e-4), weights=held_out.weight))

    def score_at(self, probability: float) -> float:
        """The score at which the second of two classes has this probability."""
        logit = np.log(probability) - np.log1p(-probability)
        return float(logit - self.offsets[1] + self.offsets[0]) / self.slope


class _Likelihood:
    """The likelihood of [slope, *offsets]. Arrays have a row for each class, which sums fastest."""

    def __init__(self, scores: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> None:
        self.scores, self.weight = scores, weight
        self.wanted = np.append(np.vdot(targets, scores), targets.sum(axis=1))

    def loss(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log posterior at `values`, and the probabilities there."""
        logits = values[0] * self.scores + values[1:, None]
        top = logits.max(axis=0)
        odds = np.exp(logits - top)
        total = odds.sum(axis=0)
        prior = values @ values / (2 * PRIOR_VARIANCE)
        return prior + self.weight @ (top + np.log(total)) - self.wanted @ values, odds / total

    def maximum(self, values: np.ndarray, free: slice) -> np.ndarray:
        """The best values, by Newton's method. It takes a fifth of the time of scipy's L-BFGS."""
        loss, p = self.loss(values)
        for _ in range(MAX_STEPS):
            mass, centred = p * self.weight, self.scores - (p * self.scores).sum(axis=0)
            totals, moments = mass.sum(axis=1), mass * centred
            gradient = np.append(np.vdot(mass, self.scores), totals) - self.wanted
            gradient += values / PRIOR_VARIANCE
            hessian = np.diag(np.append(np.vdot(moments, centred), totals) + 1 / PRIOR_VARIANCE)
            hessian[1:, 1:] -= mass @ p.T
            hessian[0, 1:] = hessian[1:, 0] = moments.sum(axis=1)
            step = np.zeros(len(values))
            step[free] = np.linalg.solve(hessian[free, free], gradient[free])
            if not gradient @ step > SETTLED:
                break
            while (found := self.loss(values - step))[0] > loss and gradient @ step > SETTLED:
                step /= 2
            values, (loss, p) = values - step, found
        return values
