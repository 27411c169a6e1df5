"""The answers that an evaluation scores: a version's, or those in a column of the dataset."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kernelshift.errors import InvalidInput
from kernelshift.evaluate.metrics import class_numbers
from kernelshift.evaluate.recognition import row_keys, trained_on
from kernelshift.model import ValuePrediction
from kernelshift.model.head import winners
from kernelshift.tables import Column, Table, align_labels, merge_classes
from kernelshift.tables.cells import fold
from kernelshift.tables.convert import Cells, to_numbers
from kernelshift.tables.labels import cells_as_labels, has_label
from kernelshift_server.serving.cache import Served
from kernelshift_server.serving.scoring import score_blocks


class Answers(NamedTuple):
    """An answer for each row of a dataset. Classes go by their number in the version's model."""

    served: Served
    truth: np.ndarray
    """NaN without a label. Labels that the model lacks are numbered after its classes."""
    predicted: np.ndarray
    unfamiliar: np.ndarray
    details: np.ndarray | None
    """A regression's intervals, or the scores of two classes."""
    is_trained: np.ndarray
    is_look_alike: np.ndarray
    column: str | None = None
    """Set if the answers are the user's own. They are NaN where there is none."""

    @property
    def losses(self) -> np.ndarray:
        errors = np.abs(self.predicted - self.truth)
        return np.sign(errors) if self.served.model.classes else errors


def of_version(served: Served, tables: Iterable[Table], is_training_set: bool) -> Answers:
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


def of_column(ours: Answers, tables: Iterable[Table], column: str) -> Answers:
    """The answers in a column, numbered as `ours` are."""
    classes, parts = ours.served.model.classes, []
    if column in ours.served.model.encoder.spans:
        raise InvalidInput(
            f"The version reads {column!r} itself, so it cannot be compared with it."
        )
    for table in tables:
        if not classes:
            said = to_numbers(table.cells(column), Column(column, "number"))
            parts.append((table.label_values(), said))
            continue
        # Their model may know classes that ours lacks.
        known = merge_classes([classes, table.classes])
        known = (*classes, *(each for each in align_labels(known, classes) if each not in classes))
        labels = (table.labels_like(classes), cells_as_labels(table.cells(column), known))
        truth, said = (
            np.where(has_label(each), class_numbers(each, known), np.nan) for each in labels
        )
        parts.append((truth, said))
    truth, predicted = map(np.concatenate, zip(*parts, strict=True))
    if np.isnan(predicted).all() or (classes and not (predicted < len(classes)).any()):
        raise InvalidInput(
            f"Column {column!r} holds no answers like the labels. Name the column of your model's "
            "predicted labels or values, not of its probabilities."
        )
    nothing = np.zeros(len(truth), bool)
    return Answers(ours.served, truth, predicted, nothing, None, nothing, nothing, column)


def cells_of(tables: Iterable[Table], column: str) -> Cells:
    parts: list[Cells] = [
        table.label_cells
        if table.label and fold(column) == fold(table.label)
        else table.cells(column)
        for table in tables
    ]
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks])
