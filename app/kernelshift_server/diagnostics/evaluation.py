"""Evaluates versions on a labelled dataset, leaving out the rows that they were trained on."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from kernelshift.errors import InvalidInput
from kernelshift.evaluate.metrics import (
    Difference,
    Metrics,
    ValueMetrics,
    accuracy_difference,
    class_numbers,
    classification_metrics,
    error_difference,
    regression_metrics,
)
from kernelshift.evaluate.recognition import row_keys, trained_on
from kernelshift.model import ValuePrediction
from kernelshift.model.head import ClassHead, winners
from kernelshift.tables import Label, Table
from kernelshift.tables.labels import has_label
from kernelshift_server.datasets.tables import Dataset
from kernelshift_server.registry.tables import Version
from kernelshift_server.serving.cache import Served
from kernelshift_server.serving.scoring import score_blocks


class EvaluationRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: str = Field(max_length=64, description="Id of a labelled dataset.")
    positive: Label | None = Field(
        default=None,
        description="For two classes. By default the one that training named, or the rarer.",
    )
    against: str | None = Field(
        default=None, max_length=200, description="Another version, to score on the same rows."
    )


class Scope(BaseModel):
    model: str
    version: int
    trained_on: int = Field(description="Rows left out because a version was trained on them.")
    look_alikes: int = Field(description="Rows kept, though their values equal a training row's.")
    unlabelled: int = Field(description="Rows left out because they have no label.")
    unfamiliar: int


class VersionResult(Scope, Metrics):
    pass


class ValueResult(Scope, ValueMetrics):
    pass


class EvaluationRead(VersionResult):
    against: VersionResult | None = Field(default=None, description="On the same rows.")
    difference: Difference | None = None


class ValueEvaluationRead(ValueResult):
    against: ValueResult | None = Field(default=None, description="On the same rows.")
    difference: Difference | None = None


class Answers(NamedTuple):
    """A version's answer for each row of a dataset. Classes go by their number in the model."""

    served: Served
    truth: np.ndarray
    """NaN without a label, and the number of classes for a label that the model lacks."""
    predicted: np.ndarray
    unfamiliar: np.ndarray
    details: np.ndarray
    """A regression's intervals, or the scores of two classes; zeros if there are more."""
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
        if isinstance(said := block.prediction, ValuePrediction):
            own = block.rows.label_values(), said.values, said.intervals
        else:
            labels, scores = block.rows.labels_like(model.classes), said.scores
            truth = np.where(has_label(labels), class_numbers(labels, model.classes), np.nan)
            own = truth, winners(scores), scores if scores.ndim == 1 else np.zeros(len(scores))
        parts.append((*own, said.unfamiliar, row_keys(model.encoder, block.rows, block.encoded.X)))
    truth, predicted, details, unfamiliar, keys = map(np.concatenate, zip(*parts, strict=True))
    is_labelled = has_label(truth)
    is_trained, is_look_alike = np.zeros((2, len(truth)), bool)
    is_trained[is_labelled], is_look_alike[is_labelled] = trained_on(model, keys[is_labelled])
    # Another sheet of the same workbook has the same checksum, but other rows.
    if is_training_set and np.sum(is_trained | is_look_alike) > 0.99 * is_labelled.sum():
        is_trained |= is_look_alike
    return Answers(served, truth, predicted, unfamiliar, details, is_trained, is_look_alike)


def evaluate(
    answers: Sequence[Answers], positive: Label | None
) -> EvaluationRead | ValueEvaluationRead:
    """The figures of one version, or of two on the rows that neither was trained on."""
    if len({each.served.model.task for each in answers}) > 1:
        raise InvalidInput("A classifier cannot be compared with a regression.")
    is_labelled = np.all([has_label(each.truth) for each in answers], axis=0)
    is_trained = is_labelled & np.any([each.is_trained for each in answers], axis=0)
    unlabelled, trained = int(np.sum(~is_labelled)), int(is_trained.sum())
    if not (rows := is_labelled & ~is_trained).any():
        raise InvalidInput(
            f"No row is left to evaluate on: {unlabelled:,} have no label, and "
            f"{'a' if answers[1:] else 'the'} version was trained on {trained:,}. "
            "Use labelled rows that it has not seen."
        )

    def result(each: Answers, positive: Label | None) -> dict[str, Any]:
        return dict(_metrics(each, rows, positive)) | {
            "model": each.served.name,
            "version": each.served.number,
            "trained_on": trained,
            "look_alikes": int(each.is_look_alike[rows].sum()),
            "unlabelled": unlabelled,
            "unfamiliar": int(each.unfamiliar[rows].sum()),
        }

    own, has_classes = result(answers[0], positive), answers[0].served.model.classes
    if len(answers) > 1:
        same_classes = own.get("positive") in answers[1].served.model.classes
        own["against"] = result(answers[1], own["positive"] if same_classes else None)
        errors = [(each.predicted - each.truth)[rows] for each in answers]
        own["difference"] = (
            accuracy_difference(errors[0] == 0, errors[1] == 0)
            if has_classes
            else error_difference(*errors)
        )
    return EvaluationRead(**own) if has_classes else ValueEvaluationRead(**own)


def _metrics(answers: Answers, rows: np.ndarray, positive: Any) -> Metrics | ValueMetrics:
    model, head = answers.served.model, answers.served.model.head
    truth, predicted, details = answers.truth[rows], answers.predicted[rows], answers.details[rows]
    if not isinstance(head, ClassHead):
        return regression_metrics(truth, predicted, details)
    if positive is None:
        is_named = head.rule.kind == "threshold"
        positive = head.rule.positive if is_named else model.params.get("positive")
    probabilities = head.probabilities(details, predicted) if len(head.classes) == 2 else None
    return classification_metrics(
        head.classes, truth.astype(int), predicted, probabilities, details, positive
    )
