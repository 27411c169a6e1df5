"""A correction of a model's logits, learned from its errors on labelled target rows.

    corrected = (1 + b) logits + c + g(x)

The slope b, the constants c and the function g have Gaussian priors, g that of a Gaussian process.
A few such priors are averaged by how well they predict held-out labels.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import log_softmax, softmax

from kernelshift.arrays import Matrix, dense
from kernelshift.fingerprint import fingerprints
from kernelshift.kernels import Exponential, SquaredDistance
from kernelshift.learners import Fit
from kernelshift.learners.data import TrainingData
from kernelshift.learners.folds import out_of_fold, stratified_folds, stratified_sample
from kernelshift.learners.least_squares import whitening
from kernelshift.learners.logistic import minimise
from kernelshift.learners.mix.features import is_binary, standardised, weighted
from kernelshift.model.calibration import Calibration, HeldOut, as_columns
from kernelshift.model.scorer import Scorer
from kernelshift.model.term import Term
from kernelshift.parallel import map_threads

PRIORS = np.array([(0.1, 0.3, 0.3), (0.2, 0.7, 1.0), (0.4, 1.0, 2.5), (0.6, 1.5, 7.0)])
"""The standard deviations of b, c and g, from a model that nearly holds to one that does not."""
MOST_CENTRES = 500
LEAST_SLOPE = 0.05
PICKED_Z = 3.0
"""Rows were picked by class if a class's mean probability is this far above the target's."""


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
    assert mix.scorer.fading is not None
    logits, typical = as_columns(mix.scores(X)), mix.head.probabilities(mix.scores(target))
    few = dense(target)
    scaling = standardised(few, source.encoder.indicators | is_binary(few))
    assert mix.scorer.fading.terms[0].scaling.columns is not None
    scaling = weighted(
        scaling, np.isin(scaling.columns, mix.scorer.fading.terms[0].scaling.columns)
    )
    Y, spread = np.eye(logits.shape[1])[y], scaling.apply(target[:: 1 + target.shape[0] // 200])
    kernel = Exponential(1 / (SquaredDistance().matrix(spread).mean() or 1.0))
    centres = scaling.apply(X[stratified_sample(y, MOST_CENTRES, rng)[0]])
    W = whitening(kernel.matrix(centres))
    # Centring the process on the target leaves the class shares to the constants.
    middle = kernel.matrix(spread, centres).mean(axis=0)
    F = np.column_stack([np.ones(len(y)), (kernel.matrix(scaling.apply(X), centres) - middle) @ W])
    level = np.log(typical + 1e-9).mean(axis=0)
    varying = logits - level
    varying -= varying.mean(axis=1, keepdims=True)
    base = logits + _selection(Y, softmax(logits, axis=1), typical)
    folds = stratified_folds(y, fingerprints(X), rng)

    def fit(prior: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return _most_probable(base[rows], varying[rows], F[rows], Y[rows], prior)

    def change(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return values[0, 0] * varying[rows] + F[rows] @ values[1:]

    def held_out(prior: np.ndarray) -> np.ndarray:
        return out_of_fold(folds, lambda out: change(fit(prior, ~out), out))[1]

    changes = np.array(map_threads(held_out, PRIORS))
    weights = softmax((log_softmax(base + changes, axis=2) * Y).sum(axis=(1, 2)))
    everything = np.ones(len(y), bool)
    values = sum(w * fit(p, everything) for w, p in zip(weights, PRIORS, strict=True) if w > 1e-3)
    slope, coef = 1 + float(values[0, 0]), W @ values[2:]
    constants = values[1] - (slope - 1) * level - middle @ coef
    if source.n_classes == 2:
        coef, constants = np.diff(coef), np.diff(constants)
    # The slope goes to the calibration, so that the mix's own terms stay as they are.
    term, bias = Term.of(kernel, scaling, centres, coef / slope, tol=0.01), constants / slope
    scorer = replace(mix.scorer, terms=(term,), bias=mix.scorer.bias + bias)
    head = replace(mix.head, calibration=Calibration(slope, np.zeros(source.n_classes)))
    before = mix.held_out()
    added = Scorer((term,), bias).scores(source.X[before.rows], head.scores)
    report = mix.report | {"correction": {"labels": len(y), "slope": slope}}
    fit = Fit(scorer, head, partial(HeldOut, before.scores + added, *before[1:]), report)
    return fit, softmax(logits + np.tensordot(weights, changes, 1), axis=1)


def _selection(Y: np.ndarray, probabilities: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """What picking the rows by their class has added to each logit; zeros if they were not.

    Ten rows that were picked for being positive must not teach that every row is positive. Unlike
    new class shares, picking also makes the rows look more positive than the target's others.
    """
    shares, given = typical.mean(axis=0), (Y.sum(axis=0) + 0.05) / len(Y)
    z = (probabilities.mean(axis=0) - shares) / (typical.std(axis=0) / np.sqrt(len(Y)) + 1e-9)
    is_picked = ((z > PICKED_Z) & (given > probabilities.mean(axis=0))).any()
    return np.log(given / (shares + 1e-9)) if is_picked else np.zeros(len(shares))


def _most_probable(
    base: np.ndarray, varying: np.ndarray, F: np.ndarray, Y: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """The posterior mode: b in the first row, and then the weights of F for each class."""
    scale = np.concatenate([prior[:2], np.full(F.shape[1] - 1, prior[2])])[:, None]
    lowest = (LEAST_SLOPE - 1) / prior[0]

    def objective(u: np.ndarray) -> tuple[float, np.ndarray]:
        values = scale * u
        logs = log_softmax(base + values[0, 0] * varying + F @ values[1:], axis=1)
        misses = np.exp(logs) - Y
        gradient = np.vstack([np.eye(1, Y.shape[1]) * np.vdot(misses, varying), F.T @ misses])
        return float(np.vdot(u, u) / 2 - np.vdot(logs, Y)), u + scale * gradient

    curvatures = (
        1 + 0.2 * np.square(scale) * np.append(np.vdot(varying, varying), (F * F).sum(0))[:, None]
    )
    u = minimise(
        objective, lambda gradient: gradient / curvatures, np.zeros((len(scale), Y.shape[1]))
    )
    u[0, 0] = max(u[0, 0], lowest)
    return scale * u
