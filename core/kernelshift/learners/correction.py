"""A correction of the mix's logits, learned from its errors on labelled target rows.

    corrected = (1 + b) logits + c + g(x)

The slope b, the constants c and the function g have Gaussian priors, g that of a Gaussian process.
A few such priors are averaged by their evidence, under Laplace's approximation.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from kernelshift.arrays import Matrix, mean_squared_distance
from kernelshift.fingerprint import fingerprints
from kernelshift.kernels import Exponential, Linear
from kernelshift.kernels.composite import Sum
from kernelshift.learners import Fit
from kernelshift.learners.data import TrainingData
from kernelshift.learners.folds import out_of_fold, stratified_folds, stratified_sample
from kernelshift.learners.least_squares import whitening
from kernelshift.learners.logistic import minimise
from kernelshift.learners.mix import metric
from kernelshift.model.calibration import Calibration, HeldOut, as_columns
from kernelshift.model.scaling import Scaling
from kernelshift.model.scorer import Scorer
from kernelshift.model.term import Term
from kernelshift.parallel import map_threads


class Prior(NamedTuple):
    """The standard deviations of b, c and g."""

    b: float
    c: float
    g: float
    odds: float
    is_afresh: bool = False
    """Whether b and c are expected to cancel the mix, which then says nothing of the target."""
    is_picked: bool = False
    """Whether the user picked the rows by their class, so that their shares teach nothing."""


# A g that is large enough to undo the mix only does so near the labels, so it starts afresh.
PRIORS = [
    *(Prior(0.1, 0.25, g, odds) for g, odds in ((0.3, 8), (1, 4), (2.5, 2))),
    *(Prior(0.4, 1.0, g, odds) for g, odds in ((0.3, 8), (1, 4), (2.5, 2))),
    *(Prior(0.3, 1.0, g, 1, is_afresh=True) for g in (2.5, 7)),
]
MOST_CENTRES = 500
LEAST_SLOPE = 0.05
PICKED_Z = 3.0
"""So many standard errors show that the labelled rows were not drawn at random."""


class Process(NamedTuple):
    """A Gaussian process with a mean of zero on the target, as a weighted sum of features."""

    kernel: Sum
    scaling: Scaling
    centres: Matrix
    W: np.ndarray
    middle: np.ndarray
    """The target's mean kernel value at each centre."""

    @classmethod
    def of(cls, scaling: Scaling, centres: Matrix, target: Matrix) -> "Process":
        spread = scaling.apply(target[:: 1 + target.shape[0] // 300])
        centres = scaling.apply(centres)
        gamma = 1 / (mean_squared_distance(spread) or 1.0)
        # The linear part carries what the labels show to rows that are far from any labelled one.
        kernel = Sum((Exponential(gamma), Linear()), (1.0, gamma / 2))
        middle = kernel.matrix(spread, centres).mean(axis=0)
        return cls(kernel, scaling, centres, whitening(kernel.matrix(centres)), middle)

    def features(self, X: Matrix) -> np.ndarray:
        return (self.kernel.matrix(self.scaling.apply(X), self.centres) - self.middle) @ self.W

    def term(self, coef: np.ndarray) -> Term:
        return Term.of(self.kernel, self.scaling, self.centres, coef, tol=0.01)


def correct(
    mix: Fit,
    source: TrainingData,
    X: Matrix,
    y: np.ndarray,
    target: Matrix,
    rng: np.random.Generator,
) -> tuple[Fit, np.ndarray]:
    """The mix corrected by the rows X, and their probabilities from fits without their folds.

    `target` is a random sample of the rows that X is from.
    """
    logits, typical = as_columns(mix.scores(X)), mix.head.probabilities(mix.scores(target)) + 1e-9
    centres = X[stratified_sample(y, MOST_CENTRES, rng)[0]]
    g = Process.of(metric(mix.scorer, target, source.encoder.indicators), centres, target)
    # Centring g and the logits on the target leaves the class shares to the constants.
    level = np.log(typical).mean(axis=0)
    F = np.column_stack([np.ones(len(y)), g.features(X)])
    Y, varying = np.eye(source.n_classes)[y], logits - level
    picking, priors = _picking(Y, softmax(logits, axis=1), typical), PRIORS
    if picking.any():
        priors = priors + [each._replace(is_picked=True) for each in priors if not each.is_afresh]
    varying -= varying.mean(axis=1, keepdims=True)
    rows = _Rows(logits, varying, F, Y, level - level.mean(), picking)
    values, weights = rows.averaged(priors)
    likely = [prior for prior, weight in zip(priors, weights, strict=True) if weight > 1e-4]

    def held_out(is_out: np.ndarray) -> np.ndarray:
        return logits[is_out] + rows[is_out].change(rows[~is_out].averaged(likely)[0])

    corrected = out_of_fold(stratified_folds(y, fingerprints(X), rng), held_out, side_by_side=True)
    slope, coef = 1 + float(values[0, 0]), g.W @ values[2:]
    constants = values[1] - (slope - 1) * level - g.middle @ coef
    if source.n_classes == 2:
        coef, constants = np.diff(coef), np.diff(constants)
    # The slope goes to the calibration, so that the mix's own terms stay as they are.
    term, bias = g.term(coef / slope), constants / slope
    scorer = replace(mix.scorer, terms=(term,), bias=mix.scorer.bias + bias)
    head = replace(mix.head, calibration=Calibration(slope, np.zeros(source.n_classes)))
    before = mix.held_out()
    added = Scorer((term,), bias).scores(source.X[before.rows], head.scores)
    report = mix.report | {"correction": {"labels": len(y), "slope": slope}}
    fit = Fit(scorer, head, partial(HeldOut, before.scores + added, *before[1:]), report)
    return fit, softmax(corrected[1], axis=1)


def _picking(Y: np.ndarray, probabilities: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """What picking the rows by their class would add to each logit; zeros if they were not.

    Ten rows that were picked for being positive must not teach that every row is positive. Such
    rows score higher than random ones, but unlike rows picked for their scores, no higher than the
    target's other positives.
    """
    shares, given = typical.mean(axis=0), (Y.sum(axis=0) + 0.05) / len(Y)
    if_picked = Y.mean(axis=0) @ (typical.T @ typical / typical.sum(axis=0)[:, None])
    seen, noise = probabilities.mean(axis=0), PICKED_Z * typical.std(axis=0) / np.sqrt(len(Y))
    is_picked = ((shares + noise < seen) & (seen < if_picked + noise)).any()
    return np.log(given / shares) if is_picked else np.zeros(len(shares))


@dataclass(frozen=True)
class _Rows:
    """Labelled rows. A correction's values hold b in their first row, and then F's weights."""

    logits: np.ndarray
    varying: np.ndarray
    """The part of the logits that b scales."""
    F: np.ndarray
    """A constant, and the features of g."""
    Y: np.ndarray
    level: np.ndarray
    """The rest of the logits: their mean on the target."""
    picking: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "_Rows":
        own = self.logits[rows], self.varying[rows], self.F[rows], self.Y[rows]
        return _Rows(*own, self.level, self.picking)

    def change(self, values: np.ndarray) -> np.ndarray:
        return values[0, 0] * self.varying + self.F @ values[1:]

    def averaged(self, priors: list[Prior]) -> tuple[np.ndarray, np.ndarray]:
        """The mean of the most probable values under these priors, and the priors' weights."""
        values, evidence = zip(*map_threads(self._most_probable, priors), strict=True)
        weights = softmax(np.log([prior.odds for prior in priors]) + evidence)
        return np.tensordot(weights, values, 1), weights

    def _most_probable(self, prior: Prior) -> tuple[np.ndarray, float]:
        """The posterior mode and the log evidence. The search is in units of the prior."""
        F, Y, varying = self.F, self.Y, self.varying
        logits = self.logits + prior.is_picked * self.picking
        scale = np.concatenate([[prior.b, prior.c], np.full(F.shape[1] - 1, prior.g)])[:, None]
        mean = np.zeros((len(scale), Y.shape[1]))
        if prior.is_afresh:
            mean[0, 0], mean[1] = LEAST_SLOPE - 1, (LEAST_SLOPE - 1) * self.level

        def objective(u: np.ndarray) -> tuple[float, np.ndarray]:
            logs = log_softmax(logits + self.change(mean + scale * u), axis=1)
            misses = np.exp(logs) - Y
            gradient = np.vstack([np.eye(1, Y.shape[1]) * np.vdot(misses, varying), F.T @ misses])
            return float(np.vdot(u, u) / 2 - np.vdot(logs, Y)), u + scale * gradient

        squares = np.append(np.vdot(varying, varying), np.square(F).sum(axis=0))[:, None]
        curvatures = 1 + 0.2 * np.square(scale) * squares
        u = minimise(objective, lambda step: step / curvatures, np.zeros_like(mean))
        u[0, 0] = max(u[0, 0], (LEAST_SLOPE - 1 - mean[0, 0]) / prior.b)
        values = mean + scale * u

        # Each contrast of the classes is given their mean curvature, which is exact for two.
        p, contrasts = softmax(logits + self.change(values), axis=1), Y.shape[1] - 1
        A = F * scale[1:].T * np.sqrt(np.vecdot(p, 1 - p) / contrasts)[:, None]
        along_slope = np.sum(np.vecdot(p, np.square(varying)) - np.square(np.vecdot(p, varying)))
        volume = contrasts * np.linalg.slogdet(np.eye(A.shape[1]) + A.T @ A)[1]
        return values, -objective(u)[0] - (volume + np.log1p(along_slope * prior.b**2)) / 2
