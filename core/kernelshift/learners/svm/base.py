"""What the SVM learners share: rows under one kernel, fitted with any bounds and constraint."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from kernelshift.arrays import Matrix, sample_indices, stack_rows
from kernelshift.learners import Fit
from kernelshift.learners.data import TrainingData
from kernelshift.learners.folds import stratified_sample
from kernelshift.learners.svm.projection import Directions, Projection
from kernelshift.model.calibration import HeldOut
from kernelshift.model.scaling import Scaling
from kernelshift.model.scorer import Scorer
from kernelshift.model.term import Term
from kernelshift.model.values import ValueHead, extended
from kernelshift.params import EPSILON
from kernelshift.report import Report


@dataclass(eq=False)
class SVM(ABC):
    """An SVM to be fitted. Contrasts have a row for each of `source_rows` and `target_rows`."""

    data: TrainingData
    kernel: Any
    scalings: tuple[Scaling, Scaling]
    """The source's scaling and the target's."""
    rng: np.random.Generator
    tol: float = 1e-3
    epsilon: float = EPSILON
    """The error that costs nothing, if the labels are numeric."""

    max_direction_rows: ClassVar[int]
    """The most rows of each domain that a direction is made of."""
    contrasts_span_source: ClassVar[bool]

    def __post_init__(self) -> None:
        data, limit = self.data, self.max_direction_rows
        sampled, stands_for = stratified_sample(data.y, limit, self.rng)
        weight = np.zeros(len(data.y))
        weight[sampled] = data.weight[sampled] * stands_for
        self.source_rows = np.arange(len(data.y)) if self.contrasts_span_source else sampled
        self.target_rows = sample_indices(len(data.y_target), limit, self.rng)
        # What `contrasts` takes for `source_rows`. Rows outside the sample have weight 0.
        self.y, self.weight = data.y[self.source_rows], weight[self.source_rows]
        self.fold_seed = int(self.rng.integers(2**31))

    def __getstate__(self) -> dict[str, Any]:
        """The state without the cached properties, which can be computed again."""
        return {name: value for name, value in vars(self).items() if not self._is_cached(name)}

    def _is_cached(self, name: str) -> bool:
        return isinstance(getattr(type(self), name, None), cached_property)

    @abstractmethod
    def directions(self, E: np.ndarray, earlier: Projection | None = None) -> Directions:
        """The directions of the contrasts E, in the kernel as an `earlier` projection left it."""

    @abstractmethod
    def smoothing(self, rows: np.ndarray, E: np.ndarray) -> Projection:
        """The projection for the penalty 1/2 |E' f|^2 on the scores f of these rows."""

    @abstractmethod
    def fit(
        self, C: np.ndarray, projection: Projection | None = None, start: Fit | None = None
    ) -> Fit:
        """An SVM with each source row's own bound C. A similar earlier fit speeds it up."""

    @cached_property
    def units(self) -> tuple[float, float]:
        """The mean and the standard deviation of numeric labels, which are fitted without them."""
        standard: Any = Scaling.standardising(self.data.values[:, None], self.data.weight)
        return float(standard.offset[0]), float(1 / standard.factor[0])

    @cached_property
    def z(self) -> np.ndarray:
        return (self.data.values - self.units[0]) / self.units[1]

    @cached_property
    def head(self) -> Any:
        if not self.data.is_numeric:
            return self.data.head()
        centre, spread = self.units
        return ValueHead(extended(np.array([[0, 1], [centre, centre + spread]])), self.data.least)

    def describe(self) -> Report:
        """The kernel and the solver, for the report."""
        return {"kernel": asdict(self.kernel), "solver": "exact"}

    def _as_fit(
        self, term: Term, bias: np.ndarray, held_out: Callable[[], HeldOut], solution: Any
    ) -> Fit:
        scorer, attributes = Scorer((term,), bias), {"kernel_": self.kernel}
        return Fit(scorer, self.head, held_out, self.describe(), attributes, solution)

    def scaled_rows(self, source: Any = slice(None), target: Any = slice(None)) -> Matrix:
        """The scaled rows at these places of `source_rows`, and then of `target_rows`."""
        X, chosen = self.data.X, self.source_rows[source]
        everything = isinstance(source, slice) and len(chosen) == X.shape[0]
        rows = self.scalings[0].apply(X if everything else X[chosen])
        if self.data.X_target is None or not len(chosen := self.target_rows[target]):
            return rows
        return stack_rows([rows, self.scalings[1].apply(self.data.X_target[chosen])])
