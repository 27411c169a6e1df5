"""Evaluates versions on a labelled dataset, leaving out the rows that they were trained on."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from kernelshift.errors import InvalidInput
from kernelshift.evaluate.metrics import (
    Metrics,
    ValueMetrics,
    classification_metrics,
    regression_metrics,
)
from kernelshift.evaluate.ranges import difference
from kernelshift.model.head import ClassHead
from kernelshift.tables import Label
from kernelshift.tables.labels import has_label
from kernelshift_server.datasets.service import get_dataset, load_blocks
from kernelshift_server.datasets.tables import Dataset
from kernelshift_server.evaluations.answers import Answers, cells_of, of_column, of_version
from kernelshift_server.evaluations.groups import groups
from kernelshift_server.evaluations.schemas import (
    AnyEvaluation,
    EvaluationRead,
    EvaluationRequest,
    OwnAnswers,
    ValueEvaluationRead,
)
from kernelshift_server.evaluations.tables import Evaluation
from kernelshift_server.platform.db import lock
from kernelshift_server.platform.storage import Storage
from kernelshift_server.registry.service import resolve
from kernelshift_server.registry.tables import RegisteredModel, Version
from kernelshift_server.serving.cache import ModelCache

MOST_KEPT = 100
"""A version keeps its latest so many evaluations."""


def evaluate(
    db: Session, storage: Storage, models: ModelCache, ref: str, request: EvaluationRequest
) -> AnyEvaluation:
    """Score the dataset, and keep the result with the version."""
    version, dataset, against = resolve(db, ref), get_dataset(db, request.dataset), request.against
    other = resolve(db, against) if against and isinstance(against, str) else None
    if dataset.label is None:
        raise InvalidInput(f"Dataset {dataset.name!r} has no label. Upload it with `label=`.")
    if other and other.task != version.task:
        raise InvalidInput("A classifier cannot be compared with a regression.")
    blocks = partial(load_blocks, storage, dataset)
    cells = cells_of(blocks(), request.by) if request.by else None
    answers = [
        of_version(models.get(each.ref), blocks(), _was_trained_on(each, dataset))
        for each in (version, other)
        if each
    ]
    if isinstance(against, OwnAnswers):
        answers.append(of_column(answers[0], blocks(), against.column))

    rows, left_out = _usable_rows(answers)
    result = _figures(answers[0], rows, request.positive) | left_out
    is_numeric = version.task == "regression"
    losses = [each.losses[rows] for each in answers]
    if len(answers) > 1:
        positive = result.get("positive")
        positive = positive if positive in answers[1].served.model.classes else None
        result["against"] = _figures(answers[1], rows, positive) | left_out
        result["difference"] = difference(losses[0], losses[1], is_numeric)
    if cells is not None:
        result["groups"] = groups(cells.filter(rows), losses, is_numeric)
    reply = ValueEvaluationRead(**result) if is_numeric else EvaluationRead(**result)
    _keep(db, version, dataset, request.by, reply.model_dump(mode="json"))
    return reply


def _was_trained_on(version: Version, dataset: Dataset) -> bool:
    """Whether the version learned from the labels of this dataset, or of a file just like it."""
    rows = version.card["report"].get("rows")
    learned_from_target = isinstance(rows, dict) and rows.get("target_labels_used")
    return any(
        dataset.sha256 == use["sha256"] and (use["role"] == "source" or learned_from_target)
        for use in version.datasets
    )


def _usable_rows(answers: Sequence[Answers]) -> tuple[np.ndarray, dict[str, int]]:
    """A mask of the labelled rows that all answered and none was trained on, and the counts."""
    is_labelled = np.all([has_label(each.truth) for each in answers], axis=0)
    is_trained = is_labelled & np.any([each.is_trained for each in answers], axis=0)
    is_unanswered = is_labelled & ~is_trained & np.isnan(answers[-1].predicted)
    masks = {"unlabelled": ~is_labelled, "trained_on": is_trained, "unanswered": is_unanswered}
    counts = {name: int(mask.sum()) for name, mask in masks.items()}
    if not (rows := is_labelled & ~is_trained & ~is_unanswered).any():
        raise InvalidInput(
            f"No row is left to evaluate on: {counts['unlabelled']:,} have no label, and "
            f"{'a' if answers[1:] else 'the'} version was trained on {counts['trained_on']:,}. "
            "Use labelled rows that it has not seen."
        )
    return rows, counts


def _figures(answers: Answers, rows: np.ndarray, positive: Label | None) -> dict[str, Any]:
    served, column = answers.served, answers.column
    return dict(_metrics(answers, rows, positive)) | {
        "model": None if column else served.name,
        "version": None if column else served.number,
        "column": column,
        "look_alikes": int(answers.is_look_alike[rows].sum()),
        "unfamiliar": int(answers.unfamiliar[rows].sum()),
    }


def _metrics(answers: Answers, rows: np.ndarray, positive: Any) -> Metrics | ValueMetrics:
    model, head = answers.served.model, answers.served.model.head
    truth, predicted = answers.truth[rows], answers.predicted[rows]
    details = None if answers.details is None else answers.details[rows]
    if not isinstance(head, ClassHead):
        return regression_metrics(truth, predicted, details)
    if positive is None:
        is_named = head.rule.kind == "threshold"
        positive = head.rule.positive if is_named else model.params.get("positive")
    truth, predicted, probabilities = truth.astype(int), predicted.astype(int), None
    if details is not None and len(head.classes) == 2:
        probabilities = head.probabilities(details, predicted)
    return classification_metrics(head.classes, truth, predicted, probabilities, details, positive)


def _keep(
    db: Session, version: Version, dataset: Dataset, by: str | None, result: dict[str, Any]
) -> None:
    """The same evaluation is kept once, however often it is asked for."""
    lock(db, RegisteredModel, version.model)  # So that the version is not deleted meanwhile.
    own = {"model": version.model, "number": resolve(db, version.ref).number}
    same = select(Evaluation.result).filter_by(**own, dataset=dataset.id, by=by)
    if result not in db.scalars(same).all():
        db.add(
            Evaluation(**own, dataset=dataset.id, dataset_name=dataset.name, by=by, result=result)
        )
        old = select(Evaluation.id).filter_by(**own).order_by(Evaluation.id.desc())
        db.execute(
            delete(Evaluation).where(Evaluation.id.in_(db.scalars(old.offset(MOST_KEPT)).all()))
        )
