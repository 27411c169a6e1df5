"""Source and target rows under one kernel, in which SVMs with any constraint are then fitted."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from kernelshift.adapt import graph
from kernelshift.adapt.projection import Directions, Projection
from kernelshift.arrays import Matrix, sample_indices, stack_rows
from kernelshift.model.calibration import HeldOut
from kernelshift.model.data import TrainingData
from kernelshift.model.folds import stratified_sample
from kernelshift.model.machine import Machine
from kernelshift.model.scaling import Scaling


class FittedSVM(ABC):
    machine: Machine

    @abstractmethod
    def held_out(self) -> HeldOut:
        """Cross-validated scores of source rows, with the constraint kept as it is."""


@dataclass(eq=False)
class Space(ABC):
    """Contrasts have a row for each of `source_rows`, and then each of `target_rows`."""

    data: TrainingData
    kernel: Any
    scalings: tuple[Scaling, Scaling]
    """For the source and the target."""
    rng: np.random.Generator
    tol: float = 1e-3

    max_direction_rows: ClassVar[int]
    """For each domain."""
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
        """Without the cached properties, which can be computed again."""
        return {name: value for name, value in vars(self).items() if not self._is_cached(name)}

    def _is_cached(self, name: str) -> bool:
        return isinstance(getattr(type(self), name, None), cached_property)

    @abstractmethod
    def directions(self, E: np.ndarray, earlier: Projection | None = None) -> Directions:
        """For contrasts E, in the kernel as changed by an `earlier` projection."""

    @abstractmethod
    def smoothing(self, rows: np.ndarray, E: np.ndarray) -> Projection:
        """The projection for the penalty 1/2 |E' f|^2 on the scores f of these rows."""

    @abstractmethod
    def fit(
        self, C: np.ndarray, projection: Projection | None = None, start: FittedSVM | None = None
    ) -> FittedSVM:
        """An SVM with each source row's own bound C. A similar earlier fit speeds it up."""

    def describe(self) -> dict[str, Any]:
        """For the report."""
        return {"solver": "exact"}

    def deformation(self, strength: float) -> Projection:
        """The graph deformation, on a sample of each domain if there are many rows."""
        n_source, n_target = len(self.source_rows), len(self.target_rows)
        size = min(graph.MAX_GRAPH_ROWS, graph.MAX_GRAPH_VALUES // (n_source + n_target))
        from_target = min(n_target, max(size // 2, size - n_source))
        source = sample_indices(n_source, size - from_target, self.rng)
        target = sample_indices(n_target, from_target, self.rng)
        M = strength * graph.laplacian(self.scaled_rows(source, target))
        return self.smoothing(np.append(source, n_source + target), graph.factor(M))

    def scaled_rows(self, source: Any = slice(None), target: Any = slice(None)) -> Matrix:
        """These of `source_rows`, and then these of `target_rows`."""
        X, chosen = self.data.X, self.source_rows[source]
        everything = isinstance(source, slice) and len(chosen) == X.shape[0]
        rows = self.scalings[0].apply(X if everything else X[chosen])
        if self.data.X_target is None or not len(chosen := self.target_rows[target]):
            return rows
        return stack_rows([rows, self.scalings[1].apply(self.data.X_target[chosen])])
