"""How well a version does on labelled data."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from kernelshift.errors import InvalidInput
from kernelshift.model.rule import class_number
from kernelshift.tables import Label, Table, align_labels
from kernelshift.tables.labels import has_label
from kernelshift_server.serving.cache import Served
from kernelshift_server.serving.scoring import score_blocks

THRESHOLDS = (0.001, 0.005, 0.01, 0.02, 0.05, *(tenth / 10 for tenth in range(1, 10)), 0.95, 0.99)


class EvaluationRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: str = Field(max_length=64, description="Id of a labelled dataset.")
    positive: Label | None = Field(
        default=None,
        description="For two classes. By default the one that training named, or else the second.",
    )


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


class EvaluationRead(BaseModel):
    model: str
    version: int
    rows: int = Field(description="The rows that the figures are about.")
    trained_on: int = Field(description="Rows left out because the version was trained on them.")
    unlabelled: int = Field(description="Rows left out because they have no label.")
    unknown_labels: int = Field(description="Rows of a class that the model lacks; all are errors.")
    unfamiliar: int
    accuracy: float
    balanced_accuracy: float
    classes: list[Label]
    confusion: list[list[int]] = Field(description="[true][predicted], in the order of `classes`.")
    by_class: list[ClassResult]
    positive: Label | None = None
    pr_auc: float | None = Field(default=None, description="Average precision.")
    roc_auc: float | None = None
    thresholds: list[ThresholdResult] | None = None


def evaluate(served: Served, tables: Iterable[Table], positive: Label | None) -> EvaluationRead:
    model, classes = served.model, served.model.classes
    side = _positive_side(served, positive)
    truths, guesses, margins, chances = [], [], [], []
    unlabelled = trained_on = unfamiliar = 0
    for table in tables:
        labelled = table.take(np.flatnonzero(has_label(table.labels)))
        unlabelled += len(table) - len(labelled)
        for block in score_blocks(served, f"{served.name}:{served.number}", [labelled]):
            assert isinstance(block.rows, Table)
            is_new, answer = ~model.trained_on(block.X), block.prediction
            trained_on += int(np.sum(~is_new))
            unfamiliar += int(answer.unfamiliar[is_new].sum())
            truths.append(_numbers(align_labels(block.rows.labels[is_new], classes), classes))
            guesses.append(_numbers(answer.labels[is_new], classes))
            if side is not None:  # Scores rank rows where probabilities have rounded to 0 or 1.
                margins.append(answer.scores[is_new] * (1 if side else -1))
                chances.append(answer.probabilities[is_new, side])
    if not sum(map(len, truths)):
        raise InvalidInput(
            f"No row is left to evaluate on: {unlabelled:,} have no label, and the version was "
            f"trained on {trained_on:,}. Use labelled rows that it has not seen."
        )

    truth, guess, count = np.concatenate(truths), np.concatenate(guesses), len(classes)
    if (truth == count).all():
        raise InvalidInput(f"No label of the dataset is among the model's classes {list(classes)}.")
    # The last row is for labels that the model lacks.
    confusion = np.bincount(truth * count + guess, minlength=(count + 1) * count).reshape(-1, count)
    by_class = [_class_result(label, confusion, number) for number, label in enumerate(classes)]
    ranking = {}
    if side is not None:
        ranking = _ranking(truth == side, np.concatenate(margins), np.concatenate(chances))
    return EvaluationRead(
        model=served.name,
        version=served.number,
        rows=len(truth),
        trained_on=trained_on,
        unlabelled=unlabelled,
        unknown_labels=confusion[count].sum(),
        unfamiliar=unfamiliar,
        accuracy=float(np.mean(truth == guess)),
        balanced_accuracy=float(np.mean([c.recall for c in by_class if c.recall is not None])),
        classes=list(classes),
        confusion=confusion[:count].tolist(),
        by_class=by_class,
        positive=None if side is None else classes[side],
        **ranking,
    )


def _positive_side(served: Served, positive: Label | None) -> int | None:
    classes = served.model.classes
    if len(classes) != 2:
        return None
    positive = served.model.rule.positive if positive is None else positive
    return 1 if positive is None else class_number(positive, classes, "positive")


def _numbers(labels: np.ndarray, classes: tuple[Label, ...]) -> np.ndarray:
    numbers = {label: number for number, label in enumerate(classes)}
    return np.array([numbers.get(label, len(classes)) for label in labels.tolist()], np.int32)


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


def _ranking(is_positive: np.ndarray, margins: np.ndarray, chances: np.ndarray) -> dict[str, Any]:
    positives = int(is_positive.sum())
    thresholds = []
    for threshold in THRESHOLDS:
        flagged = is_positive[chances >= threshold]
        precision, recall = _share(flagged.sum(), len(flagged)), _share(flagged.sum(), positives)
        thresholds.append(
            ThresholdResult(
                threshold=threshold, flagged=len(flagged), precision=precision, recall=recall
            )
        )
    if positives in (0, len(margins)):
        return {"thresholds": thresholds}
    # Rows with equal scores cross a threshold together.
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
