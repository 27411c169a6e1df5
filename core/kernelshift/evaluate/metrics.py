"""Metrics of answers against the truth, whichever model gave them. Classes go by their number."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from kernelshift.errors import InvalidInput
from kernelshift.evaluate.ranges import Range, mean_range, share_range
from kernelshift.params import Label, class_number

THRESHOLDS = (0.001, 0.005, 0.01, 0.02, 0.05, *(tenth / 10 for tenth in range(1, 10)), 0.95, 0.99)


class ClassResult(BaseModel):
    label: Label
    support: int
    precision: float | None = Field(description="Null if the class was never predicted.")
    recall: float | None = Field(description="Null if the dataset lacks the class.")
    f1: float | None


class ThresholdResult(BaseModel):
    """What choosing the positive class from this probability on would give."""

    threshold: float
    flagged: int
    precision: float | None
    recall: float | None


class Metrics(BaseModel):
    rows: int = Field(description="The rows that the figures are about.")
    unknown_labels: int = Field(description="Rows of a class that the model lacks; all are errors.")
    accuracy: float
    balanced_accuracy: float
    ranges: dict[str, Range] = Field(description="By a figure's name; right nine times in ten.")
    classes: list[Label]
    confusion: list[list[int]] = Field(description="[true][predicted], in the order of `classes`.")
    by_class: list[ClassResult]
    positive: Label | None = None
    pr_auc: float | None = Field(default=None, description="Average precision.")
    roc_auc: float | None = None
    thresholds: list[ThresholdResult] | None = None


class ValueMetrics(BaseModel):
    rows: int = Field(description="The rows that the figures are about.")
    rmse: float
    mae: float
    r2: float | None = Field(description="Null if all true values are the same.")
    bias: float = Field(description="The mean of the values less that of the truth.")
    coverage: float | None = Field(description="The share of rows whose interval holds the truth.")
    ranges: dict[str, Range] = Field(description="By a figure's name; right nine times in ten.")


def class_numbers(labels: np.ndarray, classes: Sequence[Label]) -> np.ndarray:
    """Each label's position among the classes, or their count if it is none of them."""
    numbers = {label: number for number, label in enumerate(classes)}
    return np.array([numbers.get(label, len(classes)) for label in labels.tolist()], np.int32)


def classification_metrics(
    classes: Sequence[Label],
    truth: np.ndarray,
    predicted: np.ndarray,
    probabilities: np.ndarray | None = None,
    scores: np.ndarray | None = None,
    positive: Label | None = None,
) -> Metrics:
    """The metrics of `predicted` classes. For two, `probabilities` add those of the ranking.

    `scores`, which rise with the second class, rank rows where probabilities have rounded to 0 or
    1. The `positive` class is by default the rarer one.
    """
    count = len(classes)
    if (truth >= count).all():
        raise InvalidInput(f"No label of the dataset is among the model's classes {list(classes)}.")
    # The last row and column are for classes that the model lacks.
    cells = np.minimum(truth, count) * (count + 1) + np.minimum(predicted, count)
    confusion = np.bincount(cells, None, (count + 1) ** 2).reshape(count + 1, -1)
    by_class = [_class_result(label, confusion, number) for number, label in enumerate(classes)]
    ranking, ranges = {}, {"accuracy": share_range(np.sum(truth == predicted), len(truth))}
    ranges["balanced_accuracy"] = _balanced_range(confusion[:count])
    if count == 2 and probabilities is not None:
        side = int(by_class[1].support <= by_class[0].support)
        side = side if positive is None else class_number(positive, classes, "positive")
        margins = probabilities[:, side] if scores is None else scores * (2 * side - 1)
        ranking = _ranking(truth == side, margins, probabilities[:, side])
        ranking["positive"] = classes[side]
        if "roc_auc" in ranking:
            ranges["roc_auc"] = _auc_range(
                ranking["roc_auc"], np.sum(truth == side), np.sum(truth != side)
            )
    return Metrics(
        rows=len(truth),
        unknown_labels=confusion[count].sum(),
        accuracy=float(np.mean(truth == predicted)),
        balanced_accuracy=float(np.mean([c.recall for c in by_class if c.recall is not None])),
        ranges=ranges,
        classes=list(classes),
        confusion=confusion[:count, :count].tolist(),
        by_class=by_class,
        **ranking,
    )


def regression_metrics(
    truth: np.ndarray, values: np.ndarray, intervals: np.ndarray | None = None
) -> ValueMetrics:
    errors, coverage = values - truth, None
    ranges: dict[str, Any] = {
        "mae": np.maximum(mean_range(np.abs(errors)), 0),
        "bias": mean_range(errors),
    }
    ranges["rmse"] = np.sqrt(np.maximum(mean_range(np.square(errors)), 0))
    if intervals is not None:
        is_held = (intervals[:, 0] <= truth) & (truth <= intervals[:, 1])
        coverage, ranges["coverage"] = is_held.mean(), share_range(is_held.sum(), len(truth))
    squared = np.square(errors).mean()
    return ValueMetrics(
        rows=len(truth),
        rmse=np.sqrt(squared),
        mae=np.abs(errors).mean(),
        r2=1 - squared / truth.var() if np.ptp(truth) else None,
        bias=errors.mean(),
        coverage=coverage,
        ranges=ranges,
    )


def _balanced_range(confusion: np.ndarray) -> Range:
    """The classes' own ranges, combined as independent errors (Zou and Donner, 2008)."""
    sizes = confusion.sum(axis=1)
    hits, sizes = confusion.diagonal()[sizes > 0], sizes[sizes > 0]
    ends = np.array(list(map(share_range, hits, sizes)))
    below, above = np.linalg.norm(ends - (hits / sizes)[:, None], axis=0) / len(sizes)
    return max(np.mean(hits / sizes) - below, 0), min(np.mean(hits / sizes) + above, 1)


def _auc_range(auc: float, positives: int, negatives: int) -> Range:
    """Newcombe's (2006) variance, taken as that of a share of so many rows."""
    shared = ((positives + negatives) / 2 - 1) * ((1 - auc) / (2 - auc) + auc / (1 + auc))
    rows = positives * negatives / (1 + shared)
    return share_range(auc * rows, rows)


def _class_result(label: Label, confusion: np.ndarray, number: int) -> ClassResult:
    right = confusion[number, number]
    support, predicted = confusion[number].sum(), confusion[:, number].sum()
    return ClassResult(
        label=label,
        support=support,
        precision=_share(right, predicted),
        recall=_share(right, support),
        f1=_share(2 * right, support + predicted),
    )


def _ranking(
    is_positive: np.ndarray, margins: np.ndarray, probabilities: np.ndarray
) -> dict[str, Any]:
    positives = int(is_positive.sum())
    thresholds = []
    for threshold in THRESHOLDS:
        flagged = is_positive[probabilities >= threshold]
        precision, recall = _share(flagged.sum(), len(flagged)), _share(flagged.sum(), positives)
        thresholds.append(
            ThresholdResult(
                threshold=threshold, flagged=len(flagged), precision=precision, recall=recall
            )
        )
    if positives in (0, len(margins)):
        return {"thresholds": thresholds}
    # Importing sklearn.metrics would stall a server. Rows with equal scores move together.
    _, level = np.unique(-margins, return_inverse=True)
    hits, flagged = np.bincount(level, is_positive).cumsum(), np.bincount(level).cumsum()
    recalls, false_alarms = np.r_[0, hits / positives], np.r_[0, flagged - hits]
    return {
        "thresholds": thresholds,
        "pr_auc": np.diff(recalls) @ (hits / flagged),
        "roc_auc": np.trapezoid(recalls, false_alarms / false_alarms[-1]),
    }


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
