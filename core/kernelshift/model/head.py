"""The head of a classifier: from a scorer's outputs to class scores, probabilities and labels."""

from dataclasses import replace
from functools import cache, cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import FiniteFloat
from pydantic.dataclasses import dataclass

from kernelshift.arrays import Array, Many, Matrix
from kernelshift.errors import BadRow, InvalidInput
from kernelshift.model.calibration import Calibration, HeldOut, as_scores
from kernelshift.params import Label, Params, Task, class_number

# For fewer rows than this, a loop over the classes costs more than its arithmetic.
FEW_ROWS = 16


class Prediction(NamedTuple):
    labels: np.ndarray
    scores: np.ndarray
    """A column for each class, or for two classes a vector that is positive for the second."""
    probabilities: np.ndarray
    unfamiliar: np.ndarray


@dataclass(frozen=True)
class Rule:
    """What choosing the class with the best score amounts to, in terms of probabilities."""

    kind: Literal["largest_probability", "class_weight", "threshold"] = "largest_probability"
    positive: Label | None = None
    threshold: float | None = None
    """The probability from which `positive` is chosen, if the decision was moved."""


@dataclass(frozen=True)
class ClassHead:
    """A classifier's answers. Its scores include `offsets` and `cut`, so the best is the label."""

    classes: Many[Label]
    one_vs_one: bool = True
    """Whether there is an output for each pair of classes. If not, there is one for each class."""
    offsets: Array | None = None
    """What each class gains in every comparison, for new class shares or another metric."""
    calibration: Calibration | None = None
    """The map from scores, before the cut, to probabilities. Every finished model has one."""
    cut: FiniteFloat = 0.0
    """What a threshold takes off the score of two classes."""
    rule: Rule = Rule()
    type: Literal["classes"] = "classes"

    task: ClassVar[Task] = "classification"

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        """The class scores of a scorer's outputs, which it may overwrite."""
        if self._output_offsets is not None:
            outputs += self._output_offsets
        if self.one_vs_one:
            return one_vs_one_scores(outputs, len(self.classes))
        return outputs[:, 1] - outputs[:, 0] if len(self.classes) == 2 else outputs

    def probabilities(self, scores: np.ndarray, chosen: np.ndarray | None = None) -> np.ndarray:
        """The class probabilities. If the rule says so, the `chosen` class has the largest."""
        assert self.calibration is not None
        must_agree = self.rule.kind == "largest_probability"
        scores = scores + self.cut if self.cut else scores
        return self.calibration.probabilities(scores, chosen if must_agree else None)

    def answer(self, scores: np.ndarray, unfamiliar: np.ndarray, X: Matrix) -> Prediction:
        chosen = winners(finite(scores))
        probabilities = self.probabilities(scores, chosen)
        return Prediction(self.labels[chosen], scores, probabilities, unfamiliar)

    def moved(self, moves: np.ndarray, scores: np.ndarray) -> tuple["ClassHead", np.ndarray]:
        """This head with so much added to each class's score, and what becomes of `scores`."""
        if len(moves) == 2 or not self.one_vs_one:
            offsets, scores = moves, scores + as_scores(moves[None])
        else:  # A pair's output counts for one class and against the other, and so twice.
            offsets, scores = moves / 2, scores + (moves - moves.mean())
        earlier = 0 if self.offsets is None else self.offsets
        return replace(self, offsets=earlier + offsets), scores

    def with_threshold(self, params: Params, held_out: HeldOut) -> "ClassHead":
        """This head, cut where `params` ask. The held-out scores are from before any cut."""
        is_moved = params.sets_threshold or self.rule.kind == "class_weight"
        if len(self.classes) > 2 or not is_moved:
            return self
        assert self.calibration is not None
        named = params.positive
        positive = 1 if named is None else class_number(named, self.classes, "positive")
        label, threshold, cut = self.classes[positive], params.threshold, 0.0
        if threshold is not None:
            cut = self.calibration.score_at(threshold if positive else 1 - threshold)
        elif (recall := params.target_recall) is not None:
            sign, members = (1 if positive else -1), held_out.y == positive
            if not members.any():
                raise InvalidInput(f"target_recall needs source rows of class {label!r}.")
            margins, weight = sign * held_out.scores[members], held_out.weight[members]
            last = np.quantile(-margins, recall, weights=weight, method="inverted_cdf")
            cut = -sign * (float(last) + 1e-9)
        threshold = threshold or float(self.calibration.probabilities(np.array([cut]))[0, positive])
        kind: Any = "threshold" if params.sets_threshold else "class_weight"
        return replace(self, cut=cut, rule=Rule(kind, label, threshold))

    @cached_property
    def labels(self) -> np.ndarray:
        """The classes as an array."""
        mixed = len({type(label) for label in self.classes}) > 1
        return np.array(self.classes, object if mixed else None)

    @property
    def n_outputs(self) -> int:
        count = len(self.classes)
        return count * (count - 1) // 2 if self.one_vs_one else count

    def check(self, width: int) -> None:
        """Raise ValueError unless the parts fit the classes."""
        count = len(self.classes)
        if count < 2 or len(set(self.classes)) < count or (self.cut and count > 2):
            raise ValueError("the classes are repeated, or do not fit the threshold")
        if self.calibration is None or self.calibration.offsets.shape != (count,):
            raise ValueError("the calibration does not fit the classes")
        if self.offsets is not None and self.offsets.shape != (count,):
            raise ValueError("the offsets do not fit the classes")

    @cached_property
    def _output_offsets(self) -> np.ndarray | None:
        if self.offsets is None and not self.cut:
            return None
        offsets = np.zeros(len(self.classes)) + (0 if self.offsets is None else self.offsets)
        offsets[1] -= self.cut
        first, second = np.triu_indices(len(offsets), 1)
        return offsets[second] - offsets[first] if self.one_vs_one else offsets


def one_vs_one_scores(outputs: np.ndarray, n_classes: int) -> np.ndarray:
    """Each class's score against its closest rival, from the pairs (0, 1), (0, 2) and so on.

    A class that beats all others, as nearly always one does, alone has a positive score, so the
    label is that of a vote. Unlike votes, these scores are continuous and can be calibrated.
    """
    if n_classes == 2:
        return outputs[:, 0]
    if len(outputs) < FEW_ROWS:
        own, signs = _pairs_of_each_class(n_classes)
        return np.minimum.reduce(outputs.take(own, axis=1) * signs, axis=2)
    by_pair = np.ascontiguousarray(outputs.T)
    worst = np.full((n_classes, len(outputs)), np.inf)
    start = 0
    for first in range(n_classes - 1):
        against = by_pair[start : start + n_classes - 1 - first]
        np.minimum(worst[first], -np.maximum.reduce(against), out=worst[first])
        np.minimum(worst[first + 1 :], against, out=worst[first + 1 :])
        start += len(against)
    return np.ascontiguousarray(worst.T)


@cache
def _pairs_of_each_class(n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """A row for each class: the numbers of its pairs, and its side in each as -1 or 1."""
    sides = np.concatenate(np.triu_indices(n_classes, 1))
    side, pair = np.divmod(np.argsort(sides).reshape(n_classes, -1), len(sides) // 2)
    return pair, 2.0 * side - 1


def winners(scores: np.ndarray) -> np.ndarray:
    """The number of the predicted class."""
    return (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)


def finite(scores: np.ndarray) -> np.ndarray:
    """The scores, or an error that names the first row whose values overflowed."""
    if not np.isfinite(scores).all():
        row = int(np.argwhere(~np.isfinite(scores))[0, 0])
        raise BadRow(row, "holds values too large for this model to score.")
    return scores
