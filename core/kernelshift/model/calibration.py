"""From scores to probabilities."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import FiniteFloat
from pydantic.dataclasses import dataclass

from kernelshift.arrays import Array

MIN_SLOPE = 1e-3
# How far the label's logit stands above one that would otherwise have been larger.
LEAD = 1e-6


class HeldOut(NamedTuple):
    """Scores of labelled rows, each from a model that was not trained on it."""

    scores: np.ndarray
    y: np.ndarray
    weight: np.ndarray


@dataclass(frozen=True)
class Calibration:
    """Probabilities are softmax(slope * scores + offsets). Two classes have scores (0, s)."""

    slope: FiniteFloat
    offsets: Array

    @classmethod
    def fit(cls, held_out: HeldOut, n_classes: int) -> "Calibration":
        """Maximum likelihood, with Platt's (1999) smoothed targets so that it stays finite."""
        from scipy.optimize import minimize

        y = held_out.y
        weight = held_out.weight / held_out.weight.mean()
        scores = _by_class(held_out.scores)
        unit = float(np.abs(scores).mean()) or 1.0
        scores = scores / unit
        # About one wrong label in each of two classes; more classes share less than that.
        doubt = 1 / (np.bincount(y, minlength=n_classes)[y] + 2.0) / (n_classes - 1) ** 2
        targets = np.repeat((doubt / (n_classes - 1))[:, None], n_classes, axis=1)
        targets[np.arange(len(y)), y] = 1 - doubt
        targets *= weight[:, None]

        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            logits = values[0] * scores + values[1:]
            logits -= logits.max(axis=1, keepdims=True)
            logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
            excess = np.exp(logits) * weight[:, None] - targets
            # A wide prior keeps the values modest when a few rows separate perfectly.
            gradient = np.append(np.vdot(excess, scores), excess.sum(axis=0)) + values / 25
            return values @ values / 50 - np.vdot(targets, logits), gradient

        bounds = [(MIN_SLOPE, None)] + [(None, None)] * n_classes
        start = np.append(1.0, np.zeros(n_classes))
        values = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
        return cls(values[0] / unit, values[1:] - values[1])

    def probabilities(self, scores: np.ndarray, winners: np.ndarray | None = None) -> np.ndarray:
        """With `winners`, each row's largest probability is that class's.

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

    def score_at(self, probability: float) -> float:
        """The score at which the second of two classes has this probability."""
        logit = np.log(probability) - np.log1p(-probability)
        return float(logit - self.offsets[1] + self.offsets[0]) / self.slope

    def shifted(self, amount: float) -> "Calibration":
        """The same probabilities from two-class scores that are `amount` higher."""
        return replace(self, offsets=self.offsets - np.array([0, self.slope * amount]))


def _by_class(scores: np.ndarray) -> np.ndarray:
    return np.column_stack([np.zeros(len(scores)), scores]) if scores.ndim == 1 else scores
