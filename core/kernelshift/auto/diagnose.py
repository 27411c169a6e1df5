"""The diagnosis: what can be measured of the source and the target without the target's labels."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy.stats import chi2

from kernelshift.arrays import dense
from kernelshift.auto.sample import Sample
from kernelshift.auto.views import Geometry, View
from kernelshift.evaluate.skill import BEST_OF_MANY, Skill
from kernelshift.learners import Fit
from kernelshift.learners.data import TrainingData
from kernelshift.parallel import map_threads
from kernelshift.report import Figures
from kernelshift.shift import mmd_test
from kernelshift.shift.proportions import Mixture, em_proportions, fit_mixture

# The kernel's gamma is this much larger to see differences in shape, beyond mean and spread.
FINE_DETAIL = 8
# Without these, few rows of overlapping classes often yield the estimate that a class is gone.
PRIOR_ROWS = 10
# These are Kolmogorov-Smirnov distances between a feature's values in the two domains.
STRAYED, STAYED = 0.75, 0.25
PERMUTATIONS = 199


@dataclass(frozen=True)
class Diagnosis:
    """The numbers that the policy decides on. The defaults describe a target without shift."""

    target_rows: int
    is_learnable: bool = True
    """Whether the source-only model beats chance on held-out source rows."""
    overlap: float = 0.0
    """How often it finds a held-out row likelier under another class than under its own."""
    confidence: float = 1.0
    """Its mean top probability on those rows."""
    lost_confidence: float = 0.0
    """How much lower that is on the target."""
    shares: np.ndarray | None = None
    """The target's class shares, as estimated by EM."""
    shares_p_value: float = 1.0
    """The p-value of equal class shares in both domains."""
    z: float = 0.0
    """The shift that new class shares do not explain, in units of sampling noise."""
    distance: float = 0.0
    """The same shift as a share of the target's variance."""
    explained: float = 0.0
    """The share of the whole shift that new class shares explain."""
    rescaled_z: float = np.inf
    """What remains of `z` once each domain is standardised on its own, if that was measured."""


def diagnose(
    data: TrainingData,
    sample: Sample,
    source_only: Fit,
    mixture: Mixture | None,
    on_target: np.ndarray | None,
) -> Diagnosis:
    held_out = source_only.held_out()
    probabilities = source_only.head.probabilities(held_out.scores)
    skill = Skill.of(probabilities, held_out.y, held_out.weight)
    tuned = Skill(skill.overlap, BEST_OF_MANY * skill.error).or_by_repeats(data)
    confidence = float(np.average(probabilities.max(axis=1), weights=held_out.weight))
    found = Diagnosis(
        len(sample.target_rows),
        not tuned.is_unproven and bool(np.isfinite(tuned.error)),
        skill.overlap,
        confidence,
    )
    if on_target is not None:
        shares = em_proportions(on_target, sample.data.class_shares, PRIOR_ROWS)
        found = replace(
            found,
            lost_confidence=float(confidence - on_target.max(axis=1).mean()),
            shares=shares,
            shares_p_value=_shares_p_value(on_target, shares, sample.data),
        )
    if mixture:
        found = replace(found, z=mixture.z, distance=mixture.distance, explained=mixture.explained)
    return found


def clearest_mixture(geometries: list[Geometry], data: TrainingData) -> Mixture:
    """The target as a mixture of the source's classes, in the view that shows most shift."""
    rows = data.y, len(data.y_target), data.n_classes, data.weight
    mixtures = map_threads(lambda each: fit_mixture(each.block, *rows), geometries)
    return max(mixtures, key=lambda mixture: mixture.z)


def shift_test(data: TrainingData, view: View, rng: np.random.Generator) -> Figures:
    # The sample favours rare classes, which a test of the domains must not see as a shift.
    is_drawn = rng.random(len(data.y)) < data.weight / np.quantile(data.weight, 0.9)
    is_drawn |= is_drawn.sum() < 2
    domains = (view.source.apply(data.X[is_drawn]), view.target.apply(data.X_target))
    test = mmd_test(*domains, kernel="rbf", permutations=PERMUTATIONS, random_state=rng)
    return {"mmd2": test.mmd2, "p_value": test.p_value, "separability": test.separability}


def rescaled_z(per_domain: Geometry, data: TrainingData) -> float:
    return clearest_mixture([per_domain.with_gamma_times(FINE_DETAIL)], data).z


def strayed_features(data: TrainingData) -> np.ndarray:
    """Marks the numbers whose values in the target the source hardly has, if the others stayed."""
    is_number, apart = ~data.encoder.indicators, np.zeros(data.encoder.width)
    domains = (
        np.sort(dense(cast(Any, X)[:, is_number]), axis=0).T for X in (data.X, data.X_target)
    )
    for feature, (source, target) in zip(
        np.flatnonzero(is_number), zip(*domains, strict=True), strict=True
    ):
        values = np.append(source, target)
        below = [np.searchsorted(each, values, "right") / len(each) for each in (source, target)]
        apart[feature] = np.abs(below[0] - below[1]).max()
    has_strayed = apart >= STRAYED
    return has_strayed & (not has_strayed.all() and np.median(apart[~has_strayed]) < STAYED)


def _shares_p_value(probabilities: np.ndarray, shares: np.ndarray, data: TrainingData) -> float:
    """That of a likelihood ratio test of the estimated class shares against the source's."""
    ratio = 2 * np.log(probabilities @ share_ratios(shares, data)).sum()
    # Both samples add noise.
    return float(chi2.sf(ratio / (1 + len(probabilities) / len(data.y)), data.n_classes - 1))


def share_ratios(shares: np.ndarray, data: TrainingData) -> np.ndarray:
    """The target's class shares over the source's.

    Half a row of each class is added, as no sample shows that a class is gone for good.
    """
    rows = len(data.y_target)
    return (rows * shares + 0.5) / (rows * data.class_shares + 0.5)
