"""A trained model: everything needed to go from raw rows to an answer."""

import dataclasses
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field, JsonValue
from pydantic.dataclasses import dataclass
from scipy import sparse

from kernelshift.arrays import Array, Matrix
from kernelshift.errors import InvalidInput
from kernelshift.model.explanation import Explainer, Explanation
from kernelshift.model.familiarity import Familiarity
from kernelshift.model.head import ClassHead, Prediction, Rule, finite, winners
from kernelshift.model.reference import Reference
from kernelshift.model.scorer import Scorer
from kernelshift.model.term import FarRows
from kernelshift.model.values import ValueHead, ValuePrediction
from kernelshift.params import Label, Task
from kernelshift.tables import Encoded, Encoder

Answers = Prediction | ValuePrediction


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An encoder, a scorer and a head, whichever method trained them. `load` returns one."""

    encoder: Encoder
    scorer: Scorer
    head: Annotated[ClassHead | ValueHead, Field(discriminator="type")]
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
        answers = f"classes={self.classes!r}" if self.classes else f"task={self.task!r}"
        return f"Model(method={self.method!r}, {answers})"

    @property
    def task(self) -> Task:
        return self.head.task

    @property
    def classes(self) -> tuple[Label, ...]:
        """A regression has none."""
        return self.head.classes

    @property
    def classes_(self) -> np.ndarray:
        return self.head.labels if isinstance(self.head, ClassHead) else np.empty(0)

    @property
    def rule(self) -> Rule | None:
        return self.head.rule if isinstance(self.head, ClassHead) else None

    @property
    def text_model(self) -> dict[str, str] | None:
        """The name and the hash of its sentence model, if it has one."""
        meaning = self.encoder.meaning
        return {"name": meaning.model, "sha256": meaning.weights.sha256} if meaning else None

    def predict(self, X: Any) -> np.ndarray:
        """Labels or values for an array, a sparse matrix or a data frame."""
        scores = self.decision_function(X)
        return self.classes_[winners(scores)] if self.classes else scores

    def predict_interval(self, X: Any) -> np.ndarray:
        """A regression's low and high end for each row. They hold nine truths in ten."""
        if isinstance(answers := self.infer(self.encoder.encode(X)), Prediction):
            raise InvalidInput("A classifier has no intervals. Use predict_proba.")
        return answers.intervals

    def decision_function(self, X: Any) -> np.ndarray:
        return finite(self.scorer.scores(self.encoder.transform(X), self.head.scores))

    def predict_proba(self, X: Any) -> np.ndarray:
        if not isinstance(self.head, ClassHead):
            raise InvalidInput("A regression has no probabilities. Use predict_interval.")
        scores = self.decision_function(X)
        return self.head.probabilities(scores, winners(scores))

    def unfamiliar(self, X: Any) -> np.ndarray:
        """Marks the rows whose answers should not be trusted."""
        return self.infer(self.encoder.encode(X)).unfamiliar

    def explain(self, X: Any) -> Explanation:
        """What each column adds to each row's score, as Shapley values."""
        return self.explainer.explain(self.encoder.transform(X))

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.encoder, self.scorer, self.head, self.reference.rows().X)

    def infer(self, rows: Encoded) -> Answers:
        """The whole answer for rows that have been through the encoder."""
        scores, unfamiliar = self.scorer.by_strips(self._scores_and_marks, rows.X)
        if rows.unread is not None:
            unfamiliar |= self.reference.has_unusual_gaps(rows.unread)
        return self.head.answer(scores, unfamiliar, rows.X)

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
        self.head.check(width)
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
