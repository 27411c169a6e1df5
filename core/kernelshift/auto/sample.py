"""The bounded sample on which every choice is made."""

from dataclasses import dataclass, replace

import numpy as np

from kernelshift.arrays import Matrix, sample_indices
from kernelshift.learners.data import UNLABELLED, TrainingData
from kernelshift.learners.folds import stratified_sample

# The sample has so many rows of each domain. Candidates cost the cube of this.
SAMPLE_ROWS = 1500
# The checks of a named method use fewer, as it may train in milliseconds.
CHECKED_ROWS = 300
MAX_COPIES = 5_000_000


@dataclass(frozen=True)
class Sample:
    data: TrainingData
    """Repeated rows are apart again here, and weights average 1."""
    target_rows: np.ndarray
    """Where its target rows are in the whole target."""
    is_whole_source: bool
    weight_unit: float
    """Brings the whole source's weights to a mean of 1, so that C means the same on both."""

    @classmethod
    def of(cls, data: TrainingData, rng: np.random.Generator, size: int = SAMPLE_ROWS) -> "Sample":
        rows, weight = np.arange(len(data.y)), data.weight
        # Merged copies are separate draws: tests and neighbourhoods have to count them so.
        if not (weight % 1).any() and weight.sum() <= MAX_COPIES:
            rows = np.repeat(rows, weight.astype(np.intp))
            weight = np.ones(len(rows))
        chosen, stands_for = stratified_sample(data.y[rows], size, rng)
        unit, weight = 1 / weight.mean(), weight[chosen] * stands_for
        target_rows = _target_rows(data.y_target, size, rng)
        sample = replace(
            data.take(rows[chosen]),
            weight=weight / weight.mean(),
            X_target=None if data.X_target is None else data.X_target[target_rows],
            y_target=data.y_target[target_rows],
            target_values=data.target_values[target_rows] if data.is_numeric else None,
            target_positions=data.target_positions[target_rows],
        )
        return cls(sample, target_rows, len(chosen) == len(rows), unit)

    def with_present_sources(self) -> TrainingData:
        """The data, without the names of sources too small to have a row in the sample."""
        present, domains = np.unique(self.data.domains, return_inverse=True)
        names = [self.data.domain_names[number] for number in present]
        return replace(self.data, domains=domains, domain_names=names)

    @property
    def sizes(self) -> dict[str, int]:
        return {
            "source_rows": len(self.data.y),
            "target_rows": len(self.target_rows),
            "labelled_target_rows": len(self.labelled),
        }

    @property
    def X_target(self) -> Matrix:
        return self.data.X_target

    @property
    def labelled(self) -> np.ndarray:
        """Positions of the labelled rows among the sample's target rows."""
        return np.flatnonzero(self.data.y_target != UNLABELLED)


def _target_rows(y_target: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Labelled rows come first, for up to half the sample or whatever the others leave."""
    labelled = np.flatnonzero(y_target != UNLABELLED)
    others = np.flatnonzero(y_target == UNLABELLED)
    room = max(size // 2, size - len(others))
    labelled = labelled[stratified_sample(y_target[labelled], room, rng)[0]]
    others = others[sample_indices(len(others), max(size - len(labelled), 0), rng)]
    return np.sort(np.append(labelled, others))
