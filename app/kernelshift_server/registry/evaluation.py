"""How well a version does on labelled data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelshift.errors import InvalidInput
from kernelshift.model.recognition import row_keys, trained_on
from kernelshift.model.rule import class_number
from kernelshift.tables import Label, Table
from kernelshift.tables.labels import has_label
from kernelshift_server.datasets.tables import Dataset
from kernelshift_server.registry.evaluation_schemas import (
    ClassResult,
    Difference,
    EvaluationRead,
    ThresholdResult,
    VersionResult,
)
from kernelshift_server.registry.tables import Version
from kernelshift_server.serving.cache import Served
from kernelshift_server.serving.scoring import score_blocks

THRESHOLDS = (0.001, 0.005, 0.01, 0.02, 0.05, *(tenth / 10 for tenth in range(1, 10)), 0.95, 0.99)


UNLABELLED = -1
NINE_IN_TEN = 1.645


@dataclass(frozen=True)
class Answers:
    """A version's answer for each row of a dataset. Classes go by their number in the model."""

    served: Served
    truth: np.ndarray
    """UNLABELLED, or the number of classes for a label that the model lacks."""
    guess: np.ndarray
    unfamiliar: np.ndarray
    scores: np.ndarray
    """For two classes; otherwise zeros."""
    is_trained: np.ndarray
    is_look_alike: np.ndarray


def was_trained_on(version: Version, dataset: Dataset) -> bool:
    """Whether the version learned from the labels of this dataset, or of a file just like it."""
    rows = version.card["report"].get("rows")
    learned_from_target = isinstance(rows, dict) and rows.get("target_labels_used")
    return any(
        dataset.sha256 == use["sha256"] and (use["role"] == "source" or learned_from_target)
        for use in version.datasets
    )


def answer(served: Served, tables: Iterable[Table], is_training_set: bool) -> Answers:
    model, parts = served.model, []
    for block in score_blocks(served, f"{served.name}:{served.number}", tables):
        assert isinstance(block.rows, Table)
        labels, (guess, scores, _, unfamiliar) = (
            block.rows.labels_like(model.classes),
            block.prediction,
        )
        parts.append(
            (
                np.where(has_label(labels), _numbers(labels, model.classes), UNLABELLED),
                _numbers(guess, model.classes),
                unfamiliar,
                scores if scores.ndim == 1 else np.zeros(len(scores)),
                row_keys(model.encoder, block.rows, block.encoded.X),
            )
        )
    truth, guess, unfamiliar, scores, keys = map(np.concatenate, zip(*parts, strict=True))
    is_labelled = truth != UNLABELLED
    is_trained, is_look_alike = np.zeros((2, len(truth)), bool)
    is_trained[is_labelled], is_look_alike[is_labelled] = trained_on(model, keys[is_labelled])
    # Another sheet of the same workbook has the same checksum, but other rows.
    if is_training_set and np.sum(is_trained | is_look_alike) > 0.99 * is_labelled.sum():
        is_trained |= is_look_alike
    return Answers(served, truth, guess, unfamiliar, scores, is_trained, is_look_alike)


def evaluate(answers: Sequence[Answers], positive: Label | None) -> EvaluationRead:
    """Of one version, or of two on the rows that neither was trained on."""
    is_labelled = np.all([each.truth != UNLABELLED for each in answers], axis=0)
    is_trained = is_labelled & np.any([each.is_trained for each in answers], axis=0)
    counts = {"unlabelled": int(np.sum(~is_labelled)), "trained_on": int(is_trained.sum())}
    if not (rows := is_labelled & ~is_trained).any():
        raise InvalidInput(
            f"No row is left to evaluate on: {counts['unlabelled']:,} have no label, and "
            f"{'a' if answers[1:] else 'the'} version was trained on {counts['trained_on']:,}. "
            "Use labelled rows that it has not seen."
        )
    own = _result(answers[0], rows, positive, counts)
    if len(answers) == 1:
        return EvaluationRead(**dict(own))
    same_classes = own.positive in answers[1].served.model.classes
    other = _result(answers[1], rows, own.positive if same_classes else None, counts)
    gains = np.subtract(*((each.truth == each.guess)[rows] for each in answers), dtype=float)
    # One more row won and one lost keep the range honest where few answers differ.
    margin = NINE_IN_TEN * np.append(gains, [1, -1]).std() / np.sqrt(len(gains))
    estimate = gains.mean()
    difference = Difference(
        estimate=estimate, low=max(estimate - margin, -1), high=min(estimate + margin, 1)
    )
    return EvaluationRead(**dict(own), against=other, difference=difference)


def _result(
    answers: Answers, rows: np.ndarray, positive: Label | None, counts: dict[str, Any]
) -> VersionResult:
    served, truth, guess = answers.served, answers.truth[rows], answers.guess[rows]
    classes, count = served.model.classes, len(served.model.classes)
    if (truth == count).all():
        raise InvalidInput(f"No label of the dataset is among the model's classes {list(classes)}.")
    # The last row is for labels that the model lacks.
    confusion = np.bincount(truth * count + guess, minlength=(count + 1) * count).reshape(-1, count)
    by_class = [_class_result(label, confusion, number) for number, label in enumerate(classes)]
    ranking = {}
    if count == 2:  # Scores rank rows where probabilities have rounded to 0 or 1.
        side, scores = _positive_side(served, positive, by_class), answers.scores[rows]
        chances = served.model.probabilities(scores, guess)[:, side]
        ranking = _ranking(truth == side, scores if side else -scores, chances)
        ranking["positive"] = classes[side]
    return VersionResult(
        model=served.name,
        version=served.number,
        rows=len(truth),
        look_alikes=int(answers.is_look_alike[rows].sum()),
        unknown_labels=confusion[count].sum(),
        unfamiliar=int(answers.unfamiliar[rows].sum()),
        accuracy=float(np.mean(truth == guess)),
        balanced_accuracy=float(np.mean([c.recall for c in by_class if c.recall is not None])),
        classes=list(classes),
        confusion=confusion[:count].tolist(),
        by_class=by_class,
        **counts,
        **ranking,
    )


def _positive_side(served: Served, positive: Label | None, by_class: list[ClassResult]) -> int:
    model = served.model
    if positive is None:
        is_named = model.rule.kind == "threshold"
        positive = model.rule.positive if is_named else model.params.get("positive")  # type: ignore[assignment]
    if positive is not None:
        return class_number(positive, model.classes, "positive")
    return int(by_class[1].support <= by_class[0].support)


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
