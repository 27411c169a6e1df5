"""S3MKL (Wang et al., 2012): with f = b + sum_m K_m alpha_m, minimise

    mean logistic loss + penalty sum_m |alpha_m| + consensus Theta

Theta asks unlabelled rows to get the labels that labelled rows have in the same region. Regions are
quantile bins of random projections of each kernel's features. Theta sums over the kernels the mean
over their bins of KL(q || p), for the bin's smoothed label frequencies q and the mean probabilities
p of its unlabelled rows. Several classes use the softmax.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kernelshift import progress
from kernelshift.arrays import sample_indices
from kernelshift.learners.folds import stratified_folds
from kernelshift.methods.mkl.dictionary import Dictionary, class_scores
from kernelshift.methods.mkl.task import Combination, Task
from kernelshift.model.calibration import HeldOut
from kernelshift.parallel import map_threads

MAX_CENTRES = 200
MAX_UNLABELLED_ROWS = 1000
PROJECTIONS = 10
BINS = 5
SEARCH_ROWS = 1500
SEARCH_FOLDS = 3
# These are shares of the least penalty that drops every kernel. Each solution starts the next.
PENALTIES = (0.1, 0.03, 0.01, 0.003, 0.001)
# These are divided by the number of kernels.
CONSENSUSES = (0.0, 0.1, 1.0)
# Whitening treats a direction with less than this share of a kernel's variance as having this much.
LEAST_VARIANCE = 5e-4
# The final fit may take this many times the steps of the search, as kernels drop out late.
FINAL_PATIENCE = 6


class Regions(NamedTuple):
    """The bins that have both labelled and unlabelled rows."""

    average: sparse.csr_array
    """The matrix that averages over each bin's unlabelled rows."""
    spread: sparse.csr_array
    """The transpose of `average`."""
    q: np.ndarray
    weight: np.ndarray


@dataclass(frozen=True)
class GroupLasso:
    """The rows of F are the labelled ones, then unlabelled ones. Its last column is 1."""

    F: np.ndarray
    variances: np.ndarray
    """The variances along each kernel's principal axes, (kernels, centres). F is whitened."""
    bins: np.ndarray
    """Each row's bin in each projection, numbered through all projections."""
    Y: np.ndarray
    """One-hot labels."""
    cost: np.ndarray
    penalty: float = 0.0
    consensus: float = 0.0

    def take(self, labelled: np.ndarray) -> "GroupLasso":
        rows = np.append(labelled, np.arange(len(self.Y), len(self.F)))
        return replace(
            self, F=self.F[rows], bins=self.bins[rows], Y=self.Y[labelled], cost=self.cost[labelled]
        )

    @cached_property
    def regions(self) -> Regions:
        count, per_row = len(self.Y), self.bins.shape[1]
        starts = per_row * np.arange(len(self.F) + 1)
        members = sparse.csc_array(
            (np.ones(self.bins.size), self.bins.ravel(), starts), (per_row * BINS, len(self.F))
        )
        counts = members[:, :count] @ (self.Y * (self.cost / self.cost.mean())[:, None])
        sizes = members[:, count:].sum(axis=1)
        kept = np.flatnonzero((sizes > 0) & counts.any(axis=1))
        average = sparse.csr_array(members[:, count:].tocsr()[kept] / sizes[kept, None])
        q = (counts[kept] + 1) / (counts[kept] + 1).sum(axis=1, keepdims=True)
        weight = 1 / (PROJECTIONS * np.bincount(kept // BINS)[kept // BINS])
        return Regions(average, average.T.tocsr(), q, weight)

    @property
    def used(self) -> np.ndarray:
        """The rows of F that the objective depends on."""
        return self.F if self.consensus else self.F[: len(self.Y)]

    def smooth(self, outputs: np.ndarray) -> tuple[float, np.ndarray]:
        """The objective without the penalty, and its gradient in the outputs of `used`."""
        count, share = len(self.Y), (self.cost / self.cost.sum())[:, None]
        logs = log_probabilities(outputs)
        P = np.exp(logs)
        value = -np.vdot(share * self.Y, logs[:count])
        P[:count] = share * (P[:count] - self.Y)
        if len(P) > count:
            average, spread, q, weight = self.regions
            ratio = q / np.maximum(average @ P[count:], 1e-300)
            value += self.consensus * weight @ (q * np.log(ratio)).sum(axis=1)
            pull = spread @ (-self.consensus * weight[:, None] * ratio)
            P[count:] *= pull - (pull * P[count:]).sum(axis=1, keepdims=True)
        return float(value), P[:, -outputs.shape[1] :]

    def by_kernel(self, coef: np.ndarray) -> np.ndarray:
        """The coefficients without the bias, as a view of shape (kernels, centres, outputs)."""
        return coef[:-1].reshape(*self.variances.shape, -1)

    def pulls(self, gradient: np.ndarray) -> np.ndarray:
        """The length of the gradient in each kernel's alpha."""
        return np.sqrt(np.vecdot(np.square(self.by_kernel(gradient)).sum(axis=2), self.variances))

    def shrunk(self, coef: np.ndarray, step: float) -> np.ndarray:
        """The penalty's proximal map. It scales an axis of variance h by h r / (h r + t).

        Here t = step * penalty, and r is the new |alpha_m|, which Newton's method finds from below.
        """
        h, t = self.variances, step * self.penalty
        squares = np.square(self.by_kernel(coef), dtype=np.float64).sum(axis=2) * h + 1e-100
        r = np.zeros((len(h), 1))
        for _ in range(20):
            terms = squares / np.square(h * r + t)
            total = terms.sum(axis=1, keepdims=True)
            slope = (terms * h / (h * r + t)).sum(axis=1, keepdims=True)
            rise = np.maximum(total * (np.sqrt(total) - 1) / slope, 0)
            r += rise
            if (rise <= 1e-4 * r).all():
                break
        shrunk = coef.copy()
        self.by_kernel(shrunk)[:] *= (h * r / (h * r + t))[:, :, None]
        return shrunk

    def start(self) -> np.ndarray:
        n_classes = self.Y.shape[1]
        return np.zeros((self.F.shape[1], 1 if n_classes == 2 else n_classes), self.F.dtype)

    def largest_penalty(self) -> float:
        share = self.cost / self.cost.sum()
        residuals = (share[:, None] * (self.Y - share @ self.Y))[:, -self.start().shape[1] :]
        return float(self.pulls(self.F[: len(share)].T @ residuals).max())

    def solve(self, coef: np.ndarray, tol: float, steps: int) -> np.ndarray:
        """Accelerated proximal gradient from `coef`, with backtracking and restarts."""
        F, step, momentum = self.used, 1.0, 1.0
        outputs = (F @ coef).astype(np.float64)
        ahead, outputs_ahead = coef, outputs
        for _ in range(steps):
            value, slopes = self.smooth(outputs_ahead)
            gradient = (slopes.T.astype(F.dtype) @ F).T
            while True:
                following = self.shrunk(ahead - step * gradient, step)
                move = following - ahead
                new_outputs = outputs_ahead + F @ move
                bound = value + np.vdot(gradient, move) + np.vdot(move, move) / (2 * step)
                if not self.smooth(new_outputs)[0] > bound + 1e-12:
                    break
                step /= 2
            if max(*self.pulls(move), *abs(move[-1])) <= 10 * tol * step * self.penalty:
                return following
            earlier = 1.0 if np.vdot(move, following - coef) < 0 else momentum
            momentum = (1 + (1 + 4 * earlier**2) ** 0.5) / 2
            carry = (earlier - 1) / momentum
            ahead = following + carry * (following - coef)
            outputs_ahead = new_outputs + carry * (new_outputs - outputs)
            coef, outputs, step = following, new_outputs, 1.1 * step
        return coef


def log_probabilities(outputs: np.ndarray) -> np.ndarray:
    if outputs.shape[1] == 1:
        second = np.minimum(outputs, 0) - np.log1p(np.exp(-np.abs(outputs)))
        return np.hstack([second - outputs, second])
    shifted = outputs - outputs.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def make_problem(task: Task, dictionary: Dictionary) -> tuple[GroupLasso, np.ndarray]:
    """The problem, and each kernel's matrix that takes its coefficients to alpha.

    A rotation leaves |alpha_m| as it is, and whitened features take a third of the steps.
    """
    rng, count, F = task.rng(), len(task.y), dictionary.F
    if unlabelled := task.bank.n_rows - count:
        sample = count + sample_indices(unlabelled, MAX_UNLABELLED_ROWS, rng)
        F = np.vstack([F, dictionary.features(sample)])
    by_kernel = dictionary.by_kernel(F)
    directions = np.abs(rng.normal(size=(len(task.bank), by_kernel.shape[2], PROJECTIONS)))
    projections = np.hstack(list(by_kernel @ directions.astype(F.dtype)))
    edges = np.quantile(projections, np.arange(1, BINS) / BINS, axis=0)
    bins = (projections > edges[:, None]).sum(axis=0) + BINS * np.arange(projections.shape[1])

    moments = (by_kernel.swapaxes(1, 2) @ by_kernel).astype(np.float64) / len(F)
    variances, axes = np.linalg.eigh(moments)
    variances += LEAST_VARIANCE * np.maximum(variances.sum(axis=1, keepdims=True), 1e-9)
    whitening = axes / np.sqrt(variances)[:, None]
    white = np.hstack([*by_kernel @ whitening.astype(F.dtype), np.ones((len(F), 1), F.dtype)])
    return GroupLasso(white, variances, bins, np.eye(task.n_classes)[task.y], task.cost), whitening


def s3mkl(task: Task) -> Combination:
    dictionary = Dictionary(task, MAX_CENTRES)
    problem, whitening = make_problem(task, dictionary)
    penalty, consensus = _search(task, problem)
    progress.report("training", 0.8)
    problem = replace(problem, penalty=penalty, consensus=consensus)
    coef = _solve(task, problem, problem.start(), FINAL_PATIENCE).astype(np.float64)
    return dictionary.combination(
        np.concatenate(whitening @ problem.by_kernel(coef)),
        coef[-1],
        partial(_held_out, task, penalty, consensus),
        penalty=penalty,
        consensus=consensus,
    )


def _solve(task: Task, problem: GroupLasso, start: np.ndarray, patience: int = 1) -> np.ndarray:
    params = task.params
    return problem.solve(start, params.weight_tol, patience * params.max_rounds)


def _search(task: Task, whole: GroupLasso) -> tuple[float, float]:
    """The penalty, and then the consensus, with the least cross-validated loss."""
    params = task.params
    rows, cost = task.sample(SEARCH_ROWS)
    sample = replace(whole.take(rows), cost=cost)
    folds = stratified_folds(task.y[rows], task.data.groups[rows], task.rng(), SEARCH_FOLDS)
    splits = [
        (sample.take(np.flatnonzero(folds != k)), np.flatnonzero(folds == k))
        for k in np.unique(folds)
    ]
    starts = [whole.start()] * len(splits)

    def best(name: str, values: list[float], **fixed: float) -> float:
        """The values are tried in order, until one is no better than the one before."""
        nonlocal starts
        chosen, lowest = values[0], np.inf
        for value in values if len(values) > 1 else ():
            problems = [replace(train, **fixed, **{name: value}) for train, _ in splits]  # type: ignore[arg-type]
            coefs = map_threads(
                lambda pair: _solve(task, *pair), zip(problems, starts, strict=True)
            )
            loss = -sum(
                np.vdot(cost[out, None] * sample.Y[out], log_probabilities(sample.F[out] @ coef))
                for (_, out), coef in zip(splits, coefs, strict=True)
            )
            if loss >= lowest:
                break
            chosen, lowest, starts = value, loss, coefs
        return chosen

    progress.report("choosing the penalties", 0.1)
    largest = sample.largest_penalty() or 1.0
    penalty = params.penalty or best("penalty", [largest * share for share in PENALTIES])
    if len(whole.F) == len(whole.Y):
        return penalty, 0.0
    if params.consensus is not None:
        return penalty, params.consensus
    progress.report("choosing the penalties", 0.5)
    values = [value / len(task.bank) for value in CONSENSUSES]
    return penalty, best("consensus", values, penalty=penalty)


def _held_out(task: Task, penalty: float, consensus: float) -> HeldOut:
    whole, _ = make_problem(task, Dictionary(task, MAX_CENTRES))
    whole = replace(whole, penalty=penalty, consensus=consensus)

    def score_fold(is_held_out: np.ndarray) -> np.ndarray:
        coef = _solve(task, whole.take(np.flatnonzero(~is_held_out)), whole.start())
        return class_scores((whole.F[np.flatnonzero(is_held_out)] @ coef).astype(np.float64))

    return task.cross_validate(score_fold)
