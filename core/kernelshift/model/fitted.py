"""A trained model: everything needed to go from raw rows to an answer."""

import dataclasses
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field, JsonValue
from pydantic.dataclasses import dataclass
from scipy import sparse

from kernelshift.arrays import Array, Matrix
from kernelshift.errors import InvalidInput
from kernelshift.model.calibration import Calibration
from kernelshift.model.familiarity import Familiarity, UsualGaps
from kernelshift.model.machine import Machine, winners
from kernelshift.model.rule import Rule
from kernelshift.model.term import FarRows
from kernelshift.params import Label
from kernelshift.tables import Encoded, Encoder
from kernelshift.tables.parts import UNSEEN


class Prediction(NamedTuple):
    labels: np.ndarray
    scores: np.ndarray
    """For two classes a vector, positive for the second; otherwise a column for each class."""
    probabilities: np.ndarray
    unfamiliar: np.ndarray


@dataclass(frozen=True)
class Reference:
    """Encoded random rows of each domain, so that shift can be tested without the data sets.

    They keep their order, from which a monitor learns how alike neighbouring rows are.
    """

    source: Array
    source_classes: Array
    """For each source row, the number of its class."""
    held_out_scores: Array
    """Of random source rows. A model scores the rows that it trained on too well."""
    target: Array | None = None
    source_unread: Array | None = None
    target_unread: Array | None = None
    """As in `Encoded`. Files of release 0.1.0 have neither."""


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `load` returns and the service serves, whichever method trained it."""

    encoder: Encoder
    classes: tuple[Label, ...]
    machine: Machine
    calibration: Calibration
    rule: Rule
    familiarity: Familiarity
    reference: Reference
    training_fingerprints: Array
    """Sorted; of the labelled rows."""
    method: str
    params: dict[str, JsonValue] = Field(default_factory=dict)
    seed: int | None = None
    report: dict[str, JsonValue] = Field(default_factory=dict)
    training_identifiers: Array | None = None
    """The `row_keys` of the labelled rows, if they have identifiers."""

    def __repr__(self) -> str:
        return f"Model(method={self.method!r}, classes={self.classes!r})"

    def predict(self, X: Any) -> np.ndarray:
        """Labels for an array, a sparse matrix or a data frame."""
        return self.classes_[winners(self.decision_function(X))]

    def decision_function(self, X: Any) -> np.ndarray:
        return finite_scores(self.machine, self.encoder.transform(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return self.probabilities(scores, winners(scores))

    def unfamiliar(self, X: Any) -> np.ndarray:
        """Marks the rows whose probabilities should not be trusted."""
        return self.infer(self.encoder.encode(X)).unfamiliar

    def infer(self, rows: Encoded) -> Prediction:
        """The whole answer for rows that have been through the encoder."""
        scores, unfamiliar = self.machine.by_strips(self._scores_and_marks, rows.X)
        if rows.unread is not None:
            unfamiliar |= self._usual_gaps.marks(rows.unread)
        chosen = winners(_finite(scores))
        probabilities = self.probabilities(scores, chosen)
        return Prediction(self.classes_[chosen], scores, probabilities, unfamiliar)

    def _scores_and_marks(self, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
        far = FarRows(self.familiarity.nearest_from)
        return self.machine.strip_scores(X, far), self.familiarity.marks(X, far)

    def probabilities(self, scores: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        must_agree = self.rule.kind == "largest_probability"
        return self.calibration.probabilities(scores, chosen if must_agree else None)

    @cached_property
    def source_sample(self) -> Encoded:
        return self._sample(self.reference.source, self.reference.source_unread)

    @cached_property
    def target_sample(self) -> Encoded | None:
        X = self.reference.target
        return None if X is None else self._sample(X, self.reference.target_unread)

    def _sample(self, X: Matrix, unread: np.ndarray | None) -> Encoded:
        return Encoded(X, self.encoder.unread_in(X) if unread is None else unread)

    @cached_property
    def _usual_gaps(self) -> UsualGaps:
        return UsualGaps(self.source_sample.unread)

    @cached_property
    def classes_(self) -> np.ndarray:
        mixed = len({type(label) for label in self.classes}) > 1
        return np.array(self.classes, object if mixed else None)

    @property
    def cost(self) -> int:
        """Roughly the multiply-adds that one row takes."""
        return self.machine.cost

    @cached_property
    def nbytes(self) -> int:
        """The memory that it takes while serving, when the centres are held twice."""
        return _nbytes(self) + _nbytes(self.machine)

    def check(self) -> None:
        """Raise ValueError unless the parts fit each other."""
        count, width = len(self.classes), self.encoder.width
        if count < 2 or {len(set(self.classes)), self.machine.n_classes} != {count}:
            raise ValueError("the classes are repeated, or not those of the scores")
        if self.calibration.offsets.shape != (count,):
            raise ValueError("the calibration does not fit the classes")
        self.machine.check(width)
        if (ranges := self.familiarity.ranges) is not None and ranges.shape != (2, width):
            raise ValueError(f"the features' ranges have shape {ranges.shape}")
        source, labels = self.reference.source, self.reference.source_classes
        samples = (
            (source, self.reference.source_unread),
            (self.reference.target, self.reference.target_unread),
        )
        for sample, unread in samples:
            if sample is not None and (sample.shape[1:] != (width,) or not sample.shape[0]):
                raise ValueError(f"a reference sample has shape {sample.shape}")
            if sample is not None and unread is not None:
                fits = unread.shape == (sample.shape[0], len(self.encoder.spans))
                if not fits or unread.dtype != np.uint8 or unread.max() > UNSEEN:
                    raise ValueError("a reference sample's unread cells do not fit it")
        known = labels.dtype.kind == "i" and np.isin(labels, np.arange(count)).all()
        if labels.shape != source.shape[:1] or not known:
            raise ValueError("the reference sample's classes do not fit it")
        if (
            self.reference.held_out_scores.shape[1:]
            != self.infer(Encoded(source[:1])).scores.shape[1:]
        ):
            raise ValueError("the held-out scores do not fit the classes")
        if self.training_fingerprints.ndim != 1 or self.training_fingerprints.dtype != np.uint64:
            raise ValueError("the training rows' fingerprints are not a vector of uint64")
        keys, count = self.training_identifiers, sum(c.kind == "id" for c in self.encoder.columns)
        if keys is not None and (keys.shape[1:] != (1 + count,) or keys.dtype != np.uint64):
            raise ValueError("the training rows' identifiers do not fit the columns")


def finite_scores(machine: Machine, X: Matrix) -> np.ndarray:
    return _finite(machine.scores(X))


def _finite(scores: np.ndarray) -> np.ndarray:
    if not np.isfinite(scores).all():
        row = np.argwhere(~np.isfinite(scores))[0, 0]
        raise InvalidInput(f"Row {row + 1} holds values too large for this model to score.")
    return scores


def _nbytes(part: Any) -> int:
    if sparse.issparse(part):
        return _nbytes((part.data, part.indices, part.indptr))
    if dataclasses.is_dataclass(part):
        return sum(_nbytes(getattr(part, field.name)) for field in dataclasses.fields(part))
    if isinstance(part, tuple | list):
        return sum(map(_nbytes, part))
    return part.nbytes if isinstance(part, np.ndarray) else 64
