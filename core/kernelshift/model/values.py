"""The head of a regression: from a scorer's one output to values with intervals."""

from functools import cached_property
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field, FiniteFloat
from pydantic.dataclasses import dataclass

from kernelshift.arrays import Array, Matrix
from kernelshift.kernels import Basis, SquaredDistance
from kernelshift.kernels.base import strips
from kernelshift.model.head import finite
from kernelshift.model.scaling import Scaling
from kernelshift.parallel import map_threads
from kernelshift.params import Task

Size = Annotated[FiniteFloat, Field(ge=0)]


class ValuePrediction(NamedTuple):
    values: np.ndarray
    intervals: np.ndarray
    """A low and a high end for each row, meant to hold the truth nine times in ten."""
    unfamiliar: np.ndarray


@dataclass(frozen=True)
class Remoteness:
    """How much further a row is from some source rows than nearly all other source rows are."""

    scaling: Scaling
    centres: Array
    usual: Size = 0.0
    """The squared distance to the nearest centre up to which a row is not remote."""

    def of(self, X: Matrix) -> np.ndarray:
        """The squared distance beyond `usual`."""
        parts = map_threads(lambda rows: self._nearest(X[rows]), strips(X.shape[0]))
        return np.maximum(np.concatenate(parts) - self.usual, 0)

    def _nearest(self, X: Matrix) -> np.ndarray:
        basis = self._basis
        return basis.block(basis.prepare(self.scaling.apply(X)), basis.rows).min(axis=1)

    @cached_property
    def _basis(self) -> Basis:
        return SquaredDistance().basis(self.centres)


@dataclass(frozen=True)
class Intervals:
    """The reach of held-out errors at each value, times sqrt(base + rate * remoteness)."""

    reaches: Array
    """Three rows: rising values, and how far the interval reaches below and above each."""
    remoteness: Remoteness
    base: Size = 1.0
    rate: Size = 0.0

    def reach(self, values: np.ndarray, X: Matrix) -> np.ndarray:
        """For each row, how far its interval reaches below and above its value."""
        knots, below, above = self.reaches
        factor = np.sqrt(self.base + self.rate * self.remoteness.of(X))
        return (np.array([np.interp(values, knots, side) for side in (below, above)]) * factor).T


@dataclass(frozen=True)
class ValueHead:
    """A regression's answers. Its scores are the values themselves."""

    link: Array | None = None
    """Two rows: rising outputs, and the value of each. Without it, the output is the value."""
    least: FiniteFloat | None = None
    """No value or interval goes below this."""
    intervals: Intervals | None = None
    """Every finished model has them."""
    type: Literal["values"] = "values"

    task: ClassVar[Task] = "regression"
    classes: ClassVar[tuple[()]] = ()
    n_outputs: ClassVar = 1

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        values = outputs[:, 0] if self.link is None else np.interp(outputs[:, 0], *self.link)
        return np.maximum(values, -np.inf if self.least is None else self.least)

    def ends(self, values: np.ndarray, X: Matrix) -> np.ndarray:
        """The intervals of the rows X, whose values these are."""
        assert self.intervals is not None
        ends = finite(values[:, None] + self.intervals.reach(values, X) * (-1, 1))
        return np.ascontiguousarray(ends if self.least is None else np.maximum(ends, self.least))

    def answer(self, values: np.ndarray, unfamiliar: np.ndarray, X: Matrix) -> ValuePrediction:
        return ValuePrediction(values, self.ends(values, X), unfamiliar)

    def check(self, width: int) -> None:
        """Raise ValueError unless the parts fit each other and `width` features."""
        if self.intervals is None or not _is_curve(self.intervals.reaches, 3):
            raise ValueError("the intervals are missing, or are no table of reaches")
        if self.link is not None and not _is_curve(self.link, 2):
            raise ValueError("the link is no table of outputs and values")
        remoteness = self.intervals.remoteness
        if remoteness.centres.shape[1:] != (remoteness.scaling.check(width),):
            raise ValueError("the intervals' centres do not fit the features")


def _is_curve(table: Matrix, rows: int) -> bool:
    is_table = isinstance(table, np.ndarray) and table.ndim == 2 and len(table) == rows
    return is_table and table.size > 0 and bool((np.diff(table[0]) >= 0).all())


def extended(curve: np.ndarray) -> np.ndarray:
    """A curve with a far knot at each end, so that `np.interp` continues its outer slopes."""
    first, last = curve[:, 0] - curve[:, 1], curve[:, -1] - curve[:, -2]
    return np.column_stack([curve[:, 0] + 1e6 * first, curve, curve[:, -1] + 1e6 * last])
