"""Kernel mean matching (Huang et al., 2006): an SVM on rows weighted to look like the target.

min |mean_i w_i phi(x_i) - mu_target|^2,    0 <= w <= max_weight,    |mean w - 1| <= slack

The paper's bounds, 1,000 and 1 - 1 / sqrt(rows), leave a distant target only a few rows with little
weight. Our defaults keep an effective sample of at least a tenth of the rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernelshift import progress
from kernelshift.arrays import Matrix, sample_indices, sample_rows
from kernelshift.fingerprint import fingerprints
from kernelshift.kernels import Kernel
from kernelshift.learners import Fit
from kernelshift.learners.data import TrainingData
from kernelshift.learners.svm import kernel_for, make_svm
from kernelshift.model.scaling import Scaling
from kernelshift.parallel import map_threads
from kernelshift.params import KMMParams, MatchingParams
from kernelshift.report import Report
from kernelshift.solver import Gram, KernelGram, Problem, solve, training_dtype
from kernelshift.solver.coupled import CoupledGram

# Up to this many rows of each domain, the whole problem is solved at once.
MAX_JOINT_ROWS = 20_000
# Past that, means come from samples and the source is matched in batches, at linear cost.
SAMPLE_ROWS = 4000
BATCH_ROWS = 2000
BATCHES_PER_REPORT = 16
# Kernel means differ by this many roundings even between equal samples.
ROUNDINGS = 8
# Every class keeps this share of its weight, so that it can still be learned and calibrated.
MIN_CLASS_SHARE = 0.01


@dataclass(frozen=True)
class Match:
    weights: np.ndarray
    """A factor for each source row, on the weight that it came with."""
    mmd2: float
    """The biased estimate, before weighting."""
    effective_rows: float
    """(sum w)^2 / sum w^2"""


@dataclass(frozen=True)
class TargetMean:
    """The kernel mean of the target, to which any number of sources can be matched."""

    kernel: Kernel
    rows: Matrix
    """The target's scaled rows, or a sample of MAX_JOINT_ROWS of them."""
    params: MatchingParams

    def match(
        self,
        X: Matrix,
        weight: np.ndarray,
        rng: np.random.Generator,
        gram: Gram | None = None,
        *,
        reweigh: bool = True,
    ) -> Match:
        """Match the scaled rows X, whose kernel matrix is `gram` if the caller has it.

        Without `reweigh`, only the distance is measured, and on samples.
        """
        # Equal rows must get equal weights, or one of their labels would be favoured at random.
        _, first, copy_of = np.unique(fingerprints(X), return_index=True, return_inverse=True)
        share = np.bincount(copy_of, weight) / weight.sum()
        X = X[first]
        dtype = training_dtype(self.kernel, len(first), self.params.tol)
        gram = KernelGram.of(self.kernel, X, dtype) if gram is None else gram.take(first)

        joint = reweigh and len(share) <= MAX_JOINT_ROWS
        if joint and gram.patience < 1:  # Its values are costly, and most are needed twice.
            gram = gram.cached()
        of_target = self._products(X, MAX_JOINT_ROWS if joint else SAMPLE_ROWS, rng)
        of_source = gram.times(share if joint else _sampled(share, rng))
        mmd2 = max(0.0, share @ (of_source - 2 * of_target) + self._squared_norm)

        coarsest = max(np.finfo(dtype).eps, np.finfo(self._gram.basis.dtype).eps)
        noise = ROUNDINGS * float(coarsest) * gram.diagonal.max()
        witness = of_source - of_target
        matched = share
        if reweigh and np.abs(witness).max() > noise:
            tol = max(self.params.tol * witness.std(), noise)
            if joint:
                matched = _solve(gram, share, -of_target, self.params, tol)
            else:
                matched = _solve_in_batches(gram, share, witness, self.params, tol)
        weights = (matched / share)[copy_of]
        return Match(weights, float(mmd2), effective_rows(weights, weight))

    @cached_property
    def _gram(self) -> KernelGram:
        dtype = training_dtype(self.kernel, self.rows.shape[0], self.params.tol)
        return KernelGram.of(self.kernel, self.rows, dtype)

    @cached_property
    def _squared_norm(self) -> float:
        even = _even(len(self._gram))
        return float(even @ self._gram.times(even))

    def _products(self, X: Matrix, at_most: int, rng: np.random.Generator) -> np.ndarray:
        """The inner product of each row of X with the mean of `at_most` of the target's rows."""
        basis, chosen = self._gram.basis, sample_indices(len(self._gram), at_most, rng)
        return basis.product(basis.prepare(X), basis.rows[chosen], _even(len(chosen)))


def effective_rows(factors: np.ndarray, weight: np.ndarray) -> float:
    """How many rows of equal weight would give as steady a mean. A weight of 2 is two rows."""
    return float((weight @ factors) ** 2 / (weight @ np.square(factors)))


def _even(count: int) -> np.ndarray:
    return np.full(count, 1 / count)


def _sampled(share: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shares with the same expectation, of which at most SAMPLE_ROWS are not zero."""
    if len(share) <= SAMPLE_ROWS:
        return share
    return rng.multinomial(SAMPLE_ROWS, share) / SAMPLE_ROWS


def _solve(
    gram: Gram, share: np.ndarray, p: np.ndarray, params: MatchingParams, tol: float
) -> np.ndarray:
    """The new shares a, which minimise a'Ka / 2 + p'a. The old ones sum to 1."""
    count, slack = len(share), params.weight_slack
    start, bound = share, params.max_weight * share
    if slack:
        # One more variable, with a zero row, takes up what the weights' sum gains or loses.
        is_slack = np.arange(count + 1) // count
        gram = CoupledGram(gram.take(np.arange(count + 1) % count), is_slack, np.diag([1.0, 0.0]))
        start, bound, p = np.append(start, slack), np.append(bound, 2 * slack), np.append(p, 0)
    return solve(gram, Problem(np.ones(len(p)), bound, p, start=start), tol).a[:count]


def _solve_in_batches(
    gram: Gram, share: np.ndarray, witness: np.ndarray, params: MatchingParams, tol: float
) -> np.ndarray:
    """Each batch moves its own mean by the step from the source's mean to the target's.

    The rows are in the order of their fingerprints, so each batch is a random sample.
    """
    batches = np.array_split(np.arange(len(share)), -(-len(share) // BATCH_ROWS))

    def batch(rows: np.ndarray) -> np.ndarray:
        total, part = share[rows].sum(), gram.take(rows).cached()
        own = share[rows] / total
        return total * _solve(part, own, witness[rows] - part.times(own), params, tol)

    matched = []
    for done in range(0, len(batches), BATCHES_PER_REPORT):
        progress.report("matching means", done / len(batches))
        matched += map_threads(batch, batches[done : done + BATCHES_PER_REPORT])
    return np.concatenate(matched)


def fit_kmm(data: TrainingData, params: KMMParams, rng: np.random.Generator) -> Fit:
    scalings = scalings_for(data, params)
    kernel = kernel_for(data, scalings, params, rng)
    report = Report()
    weights = np.ones(len(data.y))
    if data.X_target is not None:
        target = scalings[1].apply(sample_rows(data.X_target, MAX_JOINT_ROWS, rng))
        with progress.part(0, 0.5, "matching means"):
            match = TargetMean(kernel, target, params).match(
                scalings[0].apply(data.X), data.weight, rng
            )
        weights = match.weights
        report["kmm"] = {
            "mmd2": match.mmd2,
            "effective_rows": match.effective_rows,
            "rows_kept": int(np.count_nonzero(weights)),
            "largest_weight": float(weights.max()),
        }

    progress.report("training", 0.5)
    # Held-out rows are weighted too, so that probabilities are those of the target.
    weighted = replace(data.without_target(), weight=_with_every_class(weights, data))
    svm = make_svm(
        weighted, kernel, scalings, rng, C=params.C, tol=params.tol, epsilon=params.epsilon
    )
    fit = svm.fit(params.C * weighted.cost)
    by_input_row = _look_up(data.inputs.fingerprints, data.fingerprints, weights)
    shown = {"kernel_": kernel, "weights_": by_input_row}
    return replace(fit, report=fit.report | report, attributes=shown)


def scalings_for(data: TrainingData, params: MatchingParams) -> tuple[Scaling, Scaling]:
    """The source's and the target's scaling. A linear kernel's rows are centred in any case."""
    if params.kernel == "linear" and params.scaling == "none":
        return data.centrings()
    return data.scalings(params.scaling)


def _with_every_class(factors: np.ndarray, data: TrainingData) -> np.ndarray:
    """The rows' new weights. A class that was all but dropped is topped up evenly."""
    before, after = np.bincount(data.y, data.weight), np.bincount(data.y, data.weight * factors)
    shortfall = np.maximum(MIN_CLASS_SHARE - after[data.y] / before[data.y], 0)
    return data.weight * (factors + shortfall)


def _look_up(wanted: np.ndarray, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The value of each wanted key; 0 for a row that was left out for its zero weight."""
    order = np.argsort(keys)
    found = order[np.searchsorted(keys, wanted, sorter=order) % len(keys)]
    return np.where(keys[found] == wanted, values[found], 0.0)
