"""Whether a shift matters to a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelshift.arrays import sample_indices
from kernelshift.model import Model, ValuePrediction
from kernelshift.model.head import ClassHead, winners
from kernelshift.model.reference import Domain
from kernelshift.params import Label
from kernelshift.shift.two_sample import mmd_test
from kernelshift.tables import Encoded

MAX_SCORED_ROWS = 10_000
# Held-out scores come from models trained on fewer rows, which alone can separate them this far.
NEGLIGIBLE_SEPARABILITY = 0.57


@dataclass(frozen=True)
class ClassShare:
    label: Label
    source: float
    """The share among the labelled rows."""
    reference: float
    """The share of the model's predictions on the reference."""
    predicted: float
    """The share of its predictions now."""
    estimated: float
    """The true share now, if each class still looks as it did (Saerens et al., 2002)."""


@dataclass(frozen=True)
class MeanValues:
    """The mean of a regression's values."""

    reference: float
    predicted: float


@dataclass(frozen=True)
class ModelImpact:
    moves_scores: bool
    """False if there is no shift, or it lies in directions that the model ignores."""
    scores_p_value: float
    scores_separability: float
    unfamiliar: float
    """The share of the rows that are unlike all training rows."""
    class_proportions: list[ClassShare]
    """Empty for a regression, which has `mean_values`."""
    summary: str
    mean_values: MeanValues | None = None


def model_impact(
    model: Model, domain: Domain | None, rows: Encoded, *, shifted: bool, alpha: float, seed: Any
) -> ModelImpact:
    """Compare the scores of encoded rows with those of the model's reference for `domain`."""
    rng = np.random.default_rng(seed)
    now = model.infer(rows[sample_indices(len(rows), MAX_SCORED_ROWS, rng)])
    scores = now.values if isinstance(now, ValuePrediction) else now.scores
    reference, head = model.reference, model.head
    if (domain or reference.domain) == "source":  # The scores of training rows are overfitted.
        before = reference.held_out_scores - (head.cut if isinstance(head, ClassHead) else 0)
    else:
        before = model.scorer.scores(reference.rows(domain).X, head.scores)
    test = mmd_test(before, scores, random_state=rng)
    moves = shifted and test.p_value <= alpha and test.separability > NEGLIGIBLE_SEPARABILITY
    shares, means = [], None
    if isinstance(head, ClassHead):
        shares = _class_shares(head, reference.source_classes, before, scores)
    else:
        means = MeanValues(float(before.mean()), float(scores.mean()))
    return ModelImpact(
        moves_scores=moves,
        scores_p_value=test.p_value,
        scores_separability=test.separability,
        unfamiliar=float(now.unfamiliar.mean()),
        class_proportions=shares,
        summary=_summary(shifted, moves),
        mean_values=means,
    )


def _class_shares(
    head: ClassHead, labelled: np.ndarray, before: np.ndarray, now: np.ndarray
) -> list[ClassShare]:
    from kernelshift.shift.proportions import em_proportions  # It would slow the service's start.

    def shares(classes: np.ndarray) -> np.ndarray:
        return np.bincount(classes, minlength=len(head.classes)) / len(classes)

    estimated = em_proportions(head.probabilities(now), source := shares(labelled))
    rows = np.transpose([source, shares(winners(before)), shares(winners(now)), estimated]).tolist()
    return [ClassShare(label, *row) for label, row in zip(head.classes, rows, strict=True)]


def _summary(shifted: bool, moves: bool) -> str:
    if not shifted:
        return "The rows do not differ from the model's reference."
    if moves:
        return "The shift moves the model's scores. Check it on labelled rows, or retrain it."
    return "The data shifted, but in directions that hardly move the model's scores."
