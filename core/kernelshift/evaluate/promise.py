"""What a model's answers should achieve, which outcomes are later held against.

An answer *misses* if its label is wrong, or if the truth is outside its interval.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from kernelshift.evaluate.ranges import NINE_IN_TEN, share_range
from kernelshift.model import Answers, Model, Prediction
from kernelshift.model.head import ClassHead, winners
from kernelshift.model.values import ValueHead
from kernelshift.tables.cells import as_text

OUTSIDE = 0.1
"""The share of true values that intervals are meant to miss."""
CAUTION = 2.5
"""A promise is trusted up to so many standard errors of the rows that it rests on."""
VALUE_BINS, BIN_ROWS, DRAWS = 8, 100, 20


class Said(NamedTuple):
    """Answers as a log keeps them."""

    answers: np.ndarray
    """Labels as text, or values."""
    expected_loss: np.ndarray
    """The chance of a wrong label, or the absolute error to expect."""
    intervals: np.ndarray | None = None


@dataclass(frozen=True)
class Promise:
    miss: float
    """The share of misses among all answers."""
    slack: float
    """How far above that the share may be, for all that training could know."""
    by_truth: dict[Any, float]
    """At most this share misses among the rows of each class, or of each range of true values."""
    edges: np.ndarray | None = None
    """Where those ranges meet."""
    error_per_width: float = 0.0
    overstated: float = 0.0
    """How much of its confidence a classifier's report did not believe."""

    @classmethod
    def of(cls, model: Model) -> "Promise":
        """From the model's answers to the rows that it is meant for, and from its report."""
        if isinstance(model.head, ClassHead):
            return cls._of_classes(model, model.head, model.report.get("expected"))
        return cls._of_values(model, model.head, model.report)

    @classmethod
    def _of_classes(cls, model: Model, head: ClassHead, expected: Any) -> "Promise":
        reference = model.reference
        scores = reference.held_out_scores - head.cut  # Those of training rows are overfitted.
        rows = len(scores)
        if reference.target is not None:
            scores = model.scorer.scores(reference.target.X, head.scores)
        chances, is_said = head.probabilities(scores), np.eye(len(head.classes))[winners(scores)]
        misses, sizes = (chances * (1 - is_said)).sum(axis=0), chances.sum(axis=0) + 1e-9
        miss = float(misses.sum() / len(scores))
        slack = max(_most(miss * rows, rows), 1 - expected["low"] if expected else 0) - miss
        overstated = max(1 - miss - expected["estimate"], 0) if expected else 0
        by_truth = {
            as_text(label): min(_most(own, size) + overstated, 1)
            for label, own, size in zip(head.classes, misses, sizes, strict=True)
        }
        return cls(miss + overstated, max(slack - overstated, 0), by_truth, overstated=overstated)

    @classmethod
    def _of_values(cls, model: Model, head: ValueHead, report: Any) -> "Promise":
        X, rows = model.reference.rows().X, len(model.reference.held_out_scores)
        values = model.scorer.scores(X, head.scores)
        intervals = head.ends(values, X)
        # Each row stands for truths spread as its interval says, more widely on its longer side.
        normal = ndtri((np.arange(DRAWS) + 0.5) / DRAWS) / NINE_IN_TEN
        reach = np.abs(intervals - values[:, None])[:, (normal > 0).astype(int)]
        missed = np.tile(np.abs(normal) > 1, len(values))
        promise = cls.of_misses(missed, (values[:, None] + reach * normal).ravel(), True, DRAWS)
        mae, most = report.get("source_only", {}).get("source_mae", 0), _most(OUTSIDE * rows, rows)
        if (expected := report.get("expected")) and (mae := expected["estimate"]):
            # Errors may be as large as the report's range allows.
            most = max(most, 2 * ndtr(-NINE_IN_TEN * mae / expected["high"]))
        per_width = mae / (np.ptp(intervals, axis=1).mean() or 1)
        return cls(OUTSIDE, most - OUTSIDE, promise.by_truth, promise.edges, per_width)

    @classmethod
    def of_misses(
        cls, missed: np.ndarray, truth: np.ndarray, is_numeric: bool, copies: int = 1
    ) -> "Promise":
        """From labelled rows, each of which may be there in several `copies`."""
        edges, rows = None, len(missed) / copies
        if is_numeric:
            edges = np.unique(np.quantile(truth, np.arange(1, VALUE_BINS) / VALUE_BINS))
            truth = np.searchsorted(edges, truth)
        groups, number = np.unique(truth, return_inverse=True)
        misses, sizes = np.bincount(number, missed) / copies, np.bincount(number) / copies
        by_truth = dict(zip(groups.tolist(), map(_most, misses, sizes), strict=True))
        return cls(
            missed.mean(), _most(missed.mean() * rows, rows) - missed.mean(), by_truth, edges
        )

    def said(self, answers: Answers) -> Said:
        """A model's answers, with the loss to expect of each."""
        if not isinstance(answers, Prediction):
            widths = answers.intervals[:, 1] - answers.intervals[:, 0]
            return Said(answers.values, self.error_per_width * widths, answers.intervals)
        chosen = winners(answers.scores)
        doubt = 1 - answers.probabilities[np.arange(len(chosen)), chosen] + self.overstated
        return Said(np.array(list(self.by_truth), object)[chosen], np.minimum(doubt, 1))

    def given_truth(self, truth: np.ndarray) -> np.ndarray:
        """The most that each row's chance of a miss should be, going by its truth alone."""
        groups = truth if self.edges is None else np.searchsorted(self.edges, truth)
        distinct, number = np.unique(groups, return_inverse=True)
        return np.array([self.by_truth.get(each, self.miss) for each in distinct.tolist()])[number]


def _most(misses: float, rows: float) -> float:
    return share_range(min(misses, rows), rows, CAUTION)[1]


class OwnModel:
    """A model that lives elsewhere, as its answers to labelled rows show it.

    Classes come as text. `probability` may be that of the answer or of one class: only its
    bearing on each answer's being right is used.
    """

    def __init__(self, truth: np.ndarray, answers: np.ndarray, probability: np.ndarray) -> None:
        self.is_numeric = truth.dtype.kind == "f"
        if self.is_numeric:
            errors = np.abs(answers - truth)
            self._sizes = _curve(answers, errors, np.mean)
            self._reaches = _curve(answers, errors, lambda some: np.quantile(some, 1 - OUTSIDE))
            missed = errors > np.interp(answers, *self._reaches)
        else:
            missed = answers != truth
            self._curves = {
                each: _curve(probability[answers == each], missed[answers == each], _smoothed)
                for each in np.unique(answers).tolist()
            }
        self.promise = Promise.of_misses(missed, truth, self.is_numeric)

    def said(self, answers: np.ndarray, probability: np.ndarray) -> Said:
        if self.is_numeric:
            reach = np.interp(answers, *self._reaches)[:, None]
            return Said(
                answers, np.interp(answers, *self._sizes), answers[:, None] + reach * (-1, 1)
            )
        doubt = np.full(len(answers), self.promise.miss)
        for each, curve in self._curves.items():
            doubt[answers == each] = np.interp(probability[answers == each], *curve)
        return Said(answers, doubt)


def _smoothed(missed: np.ndarray) -> float:
    return (missed.sum() + 0.5) / (len(missed) + 1)


def _curve(x: np.ndarray, y: np.ndarray, summary: Any) -> np.ndarray:
    """A summary of y in each of a few bins of x, at the bin's mean x. Equal x share a bin."""
    count = int(np.clip(len(x) // BIN_ROWS, 1, VALUE_BINS))
    bins = np.searchsorted(np.quantile(x, np.arange(1, count) / count), x)
    masks = (bins == each for each in np.unique(bins))
    return np.array([[x[rows].mean(), summary(y[rows])] for rows in masks]).T
