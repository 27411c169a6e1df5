"""S3MKL (Wang et al., 2012): with f = b + sum_m K_m alpha_m, minimise

    mean logistic loss + penalty sum_m |alpha_m| + consensus Theta

Theta asks unlabelled rows to get the labels that labelled rows have in the same region. Regions are
quantile bins of random projections of each kernel's features. Theta sums over the kernels the mean
over their bins of KL(q || p), for the bin's smoothed label frequencies q and the mean probabilities
p of its unlabelled rows. Several classes use the softmax.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from kernelshift import progress
from kernelshift.arrays import sample_indices
from kernelshift.mkl.dictionary import Dictionary, class_scores
from kernelshift.mkl.task import Learned, Task
from kernelshift.model.calibration import HeldOut
from kernelshift.model.folds import stratified_folds
from kernelshift.parallel import map_threads

MAX_CENTRES = 200
MAX_UNLABELLED_ROWS = 1000
PROJECTIONS = 10
BINS = 5
SEARCH_ROWS = 1500
SEARCH_FOLDS = 3
# As shares of the least penalty that drops every kernel. Each solution starts the next.
PENALTIES = (0.1, 0.03, 0.01, 0.003, 0.001)
# Over the number of kernels.
CONSENSUSES = (0.0, 0.1, 1.0)
STEPS_A_ROUND = 3


@dataclass(frozen=True)
class Problem:
    """The rows of F are the labelled ones, then unlabelled ones. Its last column is 1."""

    F: np.ndarray
    units: np.ndarray
    """What each kernel's features were multiplied by, to even out their curvature."""
    bins: np.ndarray
    """For each row, its bin in each projection, numbered through all projections."""
    Y: np.ndarray
    """One-hot labels."""
    cost: np.ndarray
    penalty: float = 0.0
    consensus: float = 0.0

    def take(self, labelled: np.ndarray) -> "Problem":
        rows = np.append(labelled, np.arange(len(self.Y), len(self.F)))
        return replace(
            self, F=self.F[rows], bins=self.bins[rows], Y=self.Y[labelled], cost=self.cost[labelled]
        )

    @cached_property
    def regions(self) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
        """For bins with both kinds of rows: what averages the unlabelled ones, q, and a weight."""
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
        return average, q, 1 / (PROJECTIONS * np.bincount(kept // BINS)[kept // BINS])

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
            average, q, weight = self.regions
            ratio = q / np.maximum(average @ P[count:], 1e-300)
            value += self.consensus * weight @ (q * np.log(ratio)).sum(axis=1)
            pull = average.T @ (-self.consensus * weight[:, None] * ratio)
            P[count:] *= pull - (pull * P[count:]).sum(axis=1, keepdims=True)
        return float(value), P[:, -outputs.shape[1] :]

    def group_norms(self, coef: np.ndarray) -> np.ndarray:
        return np.linalg.norm(coef[:-1].reshape(len(self.units), -1), axis=1)

    def shrunk(self, coef: np.ndarray, step: float) -> np.ndarray:
        """The penalty's proximal map."""
        norms = np.maximum(self.group_norms(coef), 1e-30)
        kept = np.maximum(1 - step * self.penalty * self.units / norms, 0)
        factors = np.append(np.repeat(kept, (len(coef) - 1) // len(kept)), 1)
        return (coef * factors[:, None]).astype(coef.dtype)

    def start(self) -> np.ndarray:
        n_classes = self.Y.shape[1]
        return np.zeros((self.F.shape[1], 1 if n_classes == 2 else n_classes), self.F.dtype)

    def largest_penalty(self) -> float:
        share = self.cost / self.cost.sum()
        residuals = (share[:, None] * (self.Y - share @ self.Y))[:, -self.start().shape[1] :]
        return float((self.group_norms(self.F[: len(share)].T @ residuals) / self.units).max())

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
            if np.linalg.norm(move) <= 10 * tol * step * self.penalty * self.units.min():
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


def make_problem(task: Task, dictionary: Dictionary) -> Problem:
    rng, count, F = task.rng(), len(task.y), dictionary.F
    if unlabelled := task.bank.n_rows - count:
        sample = count + sample_indices(unlabelled, MAX_UNLABELLED_ROWS, rng)
        F = np.vstack([F, dictionary.features(sample)])
    by_kernel = dictionary.by_kernel(F)
    directions = np.abs(rng.normal(size=(len(task.bank), by_kernel.shape[2], PROJECTIONS)))
    projections = np.hstack(list(by_kernel @ directions.astype(F.dtype)))
    edges = np.quantile(projections, np.arange(1, BINS) / BINS, axis=0)
    bins = (projections > edges[:, None]).sum(axis=0) + BINS * np.arange(projections.shape[1])

    spread = np.sqrt(np.einsum("mij,mij->m", by_kernel, by_kernel, dtype=np.float64) / len(F))
    units = 1 / np.where(spread > 1e-6, spread, 1)
    scaled = np.ones((len(F), F.shape[1] + 1), F.dtype)
    np.multiply(F, np.repeat(units, by_kernel.shape[2]), out=scaled[:, :-1], casting="same_kind")
    return Problem(scaled, units, bins, np.eye(task.n_classes)[task.y], task.cost)


def s3mkl(task: Task) -> Learned:
    dictionary = Dictionary(task, MAX_CENTRES)
    problem = make_problem(task, dictionary)
    penalty, consensus = _search(task, problem)
    progress.report("training", 0.8)
    problem = replace(problem, penalty=penalty, consensus=consensus)
    coef = _solve(task, problem, problem.start(), patience=3).astype(np.float64)
    return dictionary.learned(
        coef[:-1] * np.repeat(problem.units, len(dictionary.centres))[:, None],
        coef[-1],
        partial(_held_out, task, penalty, consensus),
        penalty=penalty,
        consensus=consensus,
    )


def _solve(task: Task, problem: Problem, start: np.ndarray, patience: int = 1) -> np.ndarray:
    params = task.params
    return problem.solve(start, params.weight_tol, patience * STEPS_A_ROUND * params.max_rounds)


def _search(task: Task, whole: Problem) -> tuple[float, float]:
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
    whole = make_problem(task, Dictionary(task, MAX_CENTRES))
    whole = replace(whole, penalty=penalty, consensus=consensus)

    def score_fold(is_held_out: np.ndarray) -> np.ndarray:
        coef = _solve(task, whole.take(np.flatnonzero(~is_held_out)), whole.start())
        return class_scores((whole.F[np.flatnonzero(is_held_out)] @ coef).astype(np.float64))

    return task.cross_validate(score_fold)
