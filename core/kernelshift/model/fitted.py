"""A trained model: everything needed to go from raw rows to an answer."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field, JsonValue
from pydantic.dataclasses import dataclass
from scipy import sparse

from kernelshift.arrays import Array, Matrix
from kernelshift.model.familiarity import Familiarity
from kernelshift.model.head import ClassHead, Prediction, Rule, finite, winners
from kernelshift.model.reference import Reference
from kernelshift.model.scorer import Scorer
from kernelshift.model.term import FarRows
from kernelshift.params import Label
from kernelshift.tables import Encoded, Encoder


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An encoder, a scorer and a head, whichever method trained them. `load` returns one."""

    encoder: Encoder
    scorer: Scorer
    head: ClassHead
    familiarity: Familiarity
    reference: Reference
    training_fingerprints: Array
    """The sorted fingerprints of the labelled rows."""
    method: str
    params: dict[str, JsonValue] = Field(default_factory=dict)
    seed: int | None = None
    report: dict[str, JsonValue] = Field(default_factory=dict)
    training_identifiers: Array | None = None
    """The `row_keys` of the labelled rows, if they have identifiers."""

    def __repr__(self) -> str:
        return f"Model(method={self.method!r}, classes={self.classes!r})"

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.head.classes

    @property
    def classes_(self) -> np.ndarray:
        return self.head.labels

    @property
    def rule(self) -> Rule:
        return self.head.rule

    def predict(self, X: Any) -> np.ndarray:
        """Labels for an array, a sparse matrix or a data frame."""
        return self.classes_[winners(self.decision_function(X))]

    def decision_function(self, X: Any) -> np.ndarray:
        return finite(self.scorer.scores(self.encoder.transform(X), self.head.scores))

    def predict_proba(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return self.head.probabilities(scores, winners(scores))

    def unfamiliar(self, X: Any) -> np.ndarray:
        """Marks the rows whose probabilities should not be trusted."""
        return self.infer(self.encoder.encode(X)).unfamiliar

    def infer(self, rows: Encoded) -> Prediction:
        """The whole answer for rows that have been through the encoder."""
        scores, unfamiliar = self.scorer.by_strips(self._scores_and_marks, rows.X)
        if rows.unread is not None:
            unfamiliar |= self.reference.has_unusual_gaps(rows.unread)
        return self.head.answer(scores, unfamiliar)

    def _scores_and_marks(self, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
        far = FarRows(self.familiarity.nearest_from)
        return self.head.scores(self.scorer.outputs(X, far)), self.familiarity.marks(X, far)

    @property
    def cost(self) -> int:
        """The multiply-adds that take about as long as encoding and scoring one row."""
        return self.encoder.cost + self.scorer.cost

    @cached_property
    def nbytes(self) -> int:
        """The memory that it takes while serving, when the centres are held twice."""
        return _nbytes(self) + _nbytes(self.scorer)

    def check(self) -> None:
        """Raise ValueError unless the parts fit each other."""
        width, ranges = self.encoder.width, self.familiarity.ranges
        self.head.check()
        self.scorer.check(width, self.head.n_outputs)
        self.reference.check(self.encoder, len(self.classes))
        if ranges is not None and ranges.shape != (2, width):
            raise ValueError(f"the features' ranges have shape {ranges.shape}")
        self.infer(self.reference.source[:1])
        if self.training_fingerprints.ndim != 1 or self.training_fingerprints.dtype != np.uint64:
            raise ValueError("the training rows' fingerprints are not a vector of uint64")
        keys, count = self.training_identifiers, sum(c.kind == "id" for c in self.encoder.columns)
        if keys is not None and (keys.shape[1:] != (1 + count,) or keys.dtype != np.uint64):
            raise ValueError("the training rows' identifiers do not fit the columns")


def _nbytes(part: Any) -> int:
    if sparse.issparse(part):
        return _nbytes((part.data, part.indices, part.indptr))
    if dataclasses.is_dataclass(part):
        return sum(_nbytes(getattr(part, field.name)) for field in dataclasses.fields(part))
    if isinstance(part, tuple | list):
        return sum(map(_nbytes, part))
    return part.nbytes if isinstance(part, np.ndarray) else 64
