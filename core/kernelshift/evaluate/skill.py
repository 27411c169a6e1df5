"""Whether a model tells the classes apart at all, judged on rows that it did not learn from."""

from dataclasses import dataclass

import numpy as np

from kernelshift.learners.data import TrainingData
from kernelshift.learners.least_squares import indicators

CHANCE = 0.5
USELESS = 0.42
"""A model whose overlap is above this has learned next to nothing."""
USEFUL = 0.25
MANY_REPEATS = 3
SOURCE_MARGIN, TARGET_MARGIN = 2.3, 1.65
"""These many standard errors count as evidence, on the source and on the target."""
BEST_OF_MANY = 1.4
"""How much further than a single model the best of those that `auto` tries strays from chance."""


def fails_on_labels(probabilities: np.ndarray, chosen: np.ndarray, y: np.ndarray) -> bool:
    """Whether a target's labels y refute a model's choice of classes, or its ranking of rows."""
    sizes = np.bincount(y, minlength=probabilities.shape[1])
    if (count := np.count_nonzero(sizes)) < 2:
        return False
    # A model may be right to aim at either of accuracy and balanced accuracy.
    errors = min(np.mean(chosen != y), np.average(chosen != y, weights=1 / sizes[y]))
    by_choice = Skill(CHANCE * errors / (1 - 1 / count), CHANCE / np.sqrt(len(y)))
    at_these_shares = probabilities * sizes / np.maximum(probabilities.sum(axis=0), 1e-12)
    return by_choice.is_refuted or Skill.of(at_these_shares, y, np.ones(len(y))).is_refuted


@dataclass(frozen=True)
class Skill:
    overlap: float
    """How often a row is likelier under another class than under its own: 0.5 at chance."""
    error: float
    """The standard error of that for a model at chance."""

    @classmethod
    def of(cls, probabilities: np.ndarray, y: np.ndarray, weight: np.ndarray) -> "Skill":
        members = indicators(y, probabilities.shape[1]) * weight[:, None]
        totals = members.sum(axis=0)
        if np.count_nonzero(totals) < 2:
            return cls(CHANCE, np.inf)
        likelihoods = probabilities / np.where(totals > 0, totals, np.inf)
        beaten = likelihoods >= likelihoods[np.arange(len(y)), y][:, None]
        # Each pair of classes counts by the product of their sizes, and evenly from both sides.
        lost, pairs = (members.T @ beaten) * totals, np.outer(totals, totals)
        shares = weight * (totals.sum() - totals[y])
        copies = 1 if (weight % 1).any() else np.maximum(weight, 1)
        error = CHANCE * np.sqrt((shares**2 / copies).sum()) / shares.sum()
        return cls(float((lost.sum() - lost.trace()) / (pairs.sum() - pairs.trace())), float(error))

    def or_by_repeats(self, data: TrainingData) -> "Skill":
        """The better of this and, where rows keep recurring, what a row's equals say of its label.

        Equal rows share a fold. With few distinct rows, held-out scores are thus of combinations
        that the model has never seen, which production does not bring.
        """
        cells = np.unique(data.fingerprints, return_inverse=True)[1]
        if (data.weight % 1).any() or data.weight.sum() < MANY_REPEATS * (cells.max() + 1):
            return self
        own = indicators(data.y, data.n_classes)
        counts = np.zeros((cells.max() + 1, data.n_classes))
        np.add.at(counts, cells, own * data.weight[:, None])
        others = counts[cells] - own + counts.sum(axis=0) / counts.sum()
        by_repeats = Skill.of(others, data.y, data.weight)
        return by_repeats if by_repeats.overlap < self.overlap else self

    @property
    def is_unproven(self) -> bool:
        """Whether the model has failed to beat chance, as it must on the source."""
        is_measured = bool(np.isfinite(self.error))
        return is_measured and self.overlap > min(USELESS, CHANCE - SOURCE_MARGIN * self.error)

    @property
    def is_refuted(self) -> bool:
        """Whether a target's few labels count against the model, and are enough to do so."""
        margin = TARGET_MARGIN * self.error
        return self.overlap > max(min(USELESS, CHANCE - margin), USEFUL + margin)
