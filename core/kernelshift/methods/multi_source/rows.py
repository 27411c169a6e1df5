"""The labelled rows of all domains in one matrix."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernelshift.arrays import Matrix, stack_rows
from kernelshift.errors import InvalidInput
from kernelshift.fingerprint import fingerprints
from kernelshift.learners.data import UNLABELLED, TrainingData
from kernelshift.learners.folds import stratified_sample
from kernelshift.methods.kmm import scalings_for
from kernelshift.model.scaling import Scaling
from kernelshift.params import MultiSourceParams

# The solver's work for each kernel value grows with the number of sources.
MAX_SOURCES = 500
# The dual's cost is quadratic, so past these sizes a sample stands in for the rest.
MAX_SOURCE_ROWS = 100_000
MAX_TARGET_ROWS = 20_000


@dataclass(frozen=True)
class LabelledRows:
    """The target's rows, and then each source's."""

    X: Matrix
    """The scaled rows."""
    y: np.ndarray
    weight: np.ndarray
    domains: np.ndarray
    """0 for the target, and the sources from 1."""
    groups: np.ndarray
    """Rows with the same number must share a fold."""
    class_weight: np.ndarray
    source_sizes: np.ndarray
    """Each source's distinct rows, before any sampling."""
    scaling: Scaling
    """The target's scaling."""

    @classmethod
    def of(
        cls, data: TrainingData, params: MultiSourceParams, rng: np.random.Generator
    ) -> "LabelledRows":
        n_sources = len(data.domain_names)
        if n_sources > MAX_SOURCES:
            raise InvalidInput(
                f"There are {n_sources} sources; the limit is {MAX_SOURCES}. Merge similar ones."
            )
        source_scaling, scaling = scalings_for(data, params)
        parts: list[tuple[Matrix, np.ndarray, np.ndarray, np.ndarray]] = []

        labelled = np.flatnonzero(data.y_target != UNLABELLED)
        if len(labelled):
            assert data.X_target is not None
            drawn, stands_for = stratified_sample(data.y_target[labelled], MAX_TARGET_ROWS, rng)
            X = data.X_target[labelled[drawn]]
            equal = np.unique(fingerprints(X), return_inverse=True)[1]
            groups = data.groups.max() + 1 + equal
            parts.append((scaling.apply(X), data.y_target[labelled[drawn]], stands_for, groups))

        kinds = data.domains * data.n_classes + data.y
        drawn, stands_for = stratified_sample(kinds, MAX_SOURCE_ROWS, rng)
        for source in range(n_sources):
            is_own = data.domains[drawn] == source
            rows = drawn[is_own]
            X, weight = data.X[rows], data.weight[rows] * stands_for[is_own]
            if params.scaling == "per_domain" and data.X_target is not None:
                source_scaling = Scaling.standardising(X, weight, data.encoder.indicators)
            parts.append((source_scaling.apply(X), data.y[rows], weight, data.groups[rows]))

        matrices, labels, weights, all_groups = zip(*parts, strict=True)
        return cls(
            X=stack_rows(list(matrices)),
            y=np.concatenate(labels),
            weight=np.concatenate(weights),
            domains=np.repeat(np.arange(n_sources + 1)[-len(parts) :], list(map(len, labels))),
            groups=np.concatenate(all_groups),
            class_weight=data.class_weight,
            source_sizes=np.bincount(data.domains),
            scaling=scaling,
        )

    @property
    def n_classes(self) -> int:
        return len(self.class_weight)

    @property
    def cost(self) -> np.ndarray:
        return self.weight * self.class_weight[self.y]

    @property
    def kinds(self) -> np.ndarray:
        """A number for each domain and class."""
        return self.domains * self.n_classes + self.y

    @cached_property
    def target(self) -> np.ndarray:
        return np.flatnonzero(self.domains == 0)

    @cached_property
    def sources(self) -> list[np.ndarray]:
        return np.split(np.arange(len(self.y)), np.cumsum(np.bincount(self.domains)))[1:-1]
