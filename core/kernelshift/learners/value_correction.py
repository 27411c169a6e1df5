"""A correction of a regression's scores, learned from its errors on labelled target rows.

    corrected = (1 + b) scores + c + g(x)

As for classes, b, c and the function g have Gaussian priors, which are averaged by their evidence.
Here all is in closed form, the target's own noise and each row's held-out score included.
"""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import softmax

from kernelshift.arrays import Matrix, sample_indices
from kernelshift.learners.correction import MOST_CENTRES, Process
from kernelshift.learners.links import tamed
from kernelshift.learners.mix import metric
from kernelshift.model.scorer import Scorer
from kernelshift.model.values import ValueHead

LINES = ((0.1, 0.2), (0.3, 0.6), (1.0, 2.0), (10.0, 20.0))
"""The standard deviations of b and c. Scores have a variance of about 1 on the source."""
SHAPES = (0.3, 1.0, 3.0)
"""Those of g, in units of the source's held-out error."""
NOISE_ROWS = 2
"""The source's error says as much about the target's noise as so many labelled rows."""
MOST_HELD_OUT = 2000


class Corrected(NamedTuple):
    scorer: Scorer
    slope: float
    evidence: float
    """How likely the uncorrected model and the priors make the labels, as a logarithm."""
    rows: np.ndarray
    held_out: np.ndarray
    """The scores of those labelled `rows`, each from a correction that did not see its label."""


def correct_values(
    scorer: Scorer,
    error: float,
    X: Matrix,
    z: np.ndarray,
    target: Matrix,
    indicators: np.ndarray,
    rng: np.random.Generator,
) -> Corrected:
    """The scorer, whose RMSE on the source is `error`, corrected by the rows X with labels z."""
    scores, level = (scorer.scores(rows, ValueHead().scores) for rows in (X, target))
    centres = X[sample_indices(len(z), MOST_CENTRES, rng)]
    g = Process.of(metric(scorer, target, indicators), centres, target)
    F = np.column_stack([scores - level.mean(), np.ones(len(z)), g.features(X)])
    misses, rows = tamed(z - scores), sample_indices(len(z), MOST_HELD_OUT, rng)
    gram, pull, freedom = F.T @ F, F.T @ misses, NOISE_ROWS + len(z)

    def posterior(line: tuple[float, float], shape: float) -> tuple[np.ndarray, ...]:
        """The mean and the log evidence under one prior, and both without each of `rows`."""
        scale = np.append(np.divide(line, error), np.full(F.shape[1] - 2, shape))
        root = linalg.cholesky(np.eye(len(scale)) + scale[:, None] * gram * scale, lower=True)
        mean = scale * linalg.cho_solve((root, True), scale * pull)
        misfit = NOISE_ROWS * error**2 + max(misses @ misses - pull @ mean, 0)
        volume = -np.log(root.diagonal()).sum()
        leverage = np.square(linalg.solve_triangular(root, (F[rows] * scale).T, lower=True)).sum(0)
        free = np.maximum(1 - leverage, 1e-12)
        left = (misses[rows] - F[rows] @ mean) / free
        without = np.maximum(misfit - np.square(left) * free, NOISE_ROWS * error**2)
        each = volume - np.log(free) / 2 - (freedom - 1) / 2 * np.log(without)
        return mean, volume - freedom / 2 * np.log(misfit), left, each

    found = [posterior(*prior) for prior in product(LINES, SHAPES)]
    means, evidence, left, each = map(np.array, zip(*found, strict=True))
    mean = softmax(evidence) @ means
    held_out = scores[rows] + misses[rows] - (softmax(each, axis=0) * left).sum(axis=0)
    slope, coef = 1 + float(mean[0]), g.W @ mean[2:, None]
    constant = mean[1] - mean[0] * level.mean() - g.middle @ coef
    scaled = scorer.times(slope)
    scorer = replace(scaled, terms=(*scaled.terms, g.term(coef)), bias=scaled.bias + constant)
    total = np.logaddexp.reduce(evidence) + NOISE_ROWS * np.log(error)
    return Corrected(scorer, slope, float(total), rows, held_out)
