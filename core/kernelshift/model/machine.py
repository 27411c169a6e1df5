"""From encoded rows to class scores: a sum of terms, a bias and a decoder."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
from pydantic.dataclasses import dataclass

from kernelshift.arrays import Array, Matrix
from kernelshift.kernels.base import TILE_ROWS, strips
from kernelshift.model.term import FarRows, Term
from kernelshift.parallel import map_threads

# A strip of rows is at least this much work, in multiply-adds, to be worth a thread's time.
MIN_STRIP_COST = 2**24
MAX_STRIP_VALUES = 2**21
# For fewer rows than this, a loop over the classes costs more than its arithmetic.
FEW_ROWS = 16

Arrays = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Machine:
    """Scores are a vector for two classes, positive for the second, and else a column a class."""

    terms: tuple[Term, ...]
    bias: Array
    n_classes: int
    duels: bool = True
    """Whether there is an output for each pair of classes. If not, there is one for each class."""

    def scores(self, X: Matrix) -> np.ndarray:
        return self.by_strips(lambda strip: (self.strip_scores(strip),), X)[0]

    def by_strips(self, function: Callable[[Matrix], Arrays], X: Matrix) -> Arrays:
        """What `function` returns for strips of X, computed on all threads and joined."""
        if X.shape[0] < FEW_ROWS:
            return function(X)
        # By the last term, so that a familiarity probe in front changes no score's rounding.
        worthwhile = min(MIN_STRIP_COST // (self.terms[-1].cost + 1), 16 * TILE_ROWS)
        parts = strips(X.shape[0], worthwhile, MAX_STRIP_VALUES // len(self.bias))
        if len(parts) == 1:
            return function(X)
        results = map_threads(lambda rows: function(X[rows]), parts)
        return tuple(map(np.concatenate, zip(*results, strict=True)))

    def strip_scores(self, X: Matrix, far: FarRows | None = None) -> np.ndarray:
        """`far`, if given, sees the kernel values of the first term."""
        outputs = self.terms[0].evaluate(X, far)
        for term in self.terms[1:]:
            outputs += term.evaluate(X)
        outputs += self.bias
        if self.duels:
            return duel_scores(outputs, self.n_classes)
        return outputs[:, 1] - outputs[:, 0] if self.n_classes == 2 else outputs

    def shifted(self, amount: float) -> "Machine":
        """A two-class machine whose scores are `amount` higher."""
        step = amount if self.duels else np.array([0, amount])
        return replace(self, bias=self.bias + step)

    @cached_property
    def cost(self) -> int:
        """Roughly the multiply-adds that one row takes."""
        return sum(term.cost for term in self.terms)

    def check(self, width: int) -> None:
        """Raise ValueError unless the shapes fit each other and `width` features."""
        outputs = self.n_classes * (self.n_classes - 1) // 2 if self.duels else self.n_classes
        if self.bias.shape != (outputs,) or {term.n_outputs for term in self.terms} != {outputs}:
            raise ValueError(f"the terms and the bias do not fit {self.n_classes} classes")
        for term in self.terms:
            term.check(width)


def duel_scores(duels: np.ndarray, n_classes: int) -> np.ndarray:
    """Each class's score in its worst duel, from columns ordered (0, 1), (0, 2), ..., (1, 2), ...

    A class that wins all its duels, as nearly always one does, alone has a positive score, so the
    label is that of a vote. Unlike votes, these scores are continuous and can be calibrated.
    """
    if n_classes == 2:
        return duels[:, 0]
    if len(duels) < FEW_ROWS:
        own, signs = _duels_of_each_class(n_classes)
        return np.minimum.reduce(duels.take(own, axis=1) * signs, axis=2)
    by_duel = np.ascontiguousarray(duels.T)
    worst = np.full((n_classes, len(duels)), np.inf)
    start = 0
    for first in range(n_classes - 1):
        against = by_duel[start : start + n_classes - 1 - first]
        np.minimum(worst[first], -np.maximum.reduce(against), out=worst[first])
        np.minimum(worst[first + 1 :], against, out=worst[first + 1 :])
        start += len(against)
    return np.ascontiguousarray(worst.T)


@cache
def _duels_of_each_class(n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """A row for each class: the numbers of its duels, and its side in each as -1 or 1."""
    sides = np.concatenate(np.triu_indices(n_classes, 1))
    side, duel = np.divmod(np.argsort(sides).reshape(n_classes, -1), len(sides) // 2)
    return duel, 2.0 * side - 1


def winners(scores: np.ndarray) -> np.ndarray:
    """The number of the predicted class."""
    return (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
