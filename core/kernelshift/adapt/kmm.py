"""Kernel mean matching (Huang et al., 2006): weights that make a source look like the target.

min |mean_i w_i phi(x_i) - mu_target|^2,    0 <= w <= max_weight,    |mean w - 1| <= slack
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernelshift import progress
from kernelshift.adapt.coupled_gram import CoupledGram
from kernelshift.adapt.transfer_params import KMMParams
from kernelshift.arrays import Matrix, sample_rows
from kernelshift.fingerprint import fingerprints
from kernelshift.kernels import Kernel, Linear
from kernelshift.parallel import map_threads
from kernelshift.solver import Gram, KernelGram, Problem, solve

# Up to this many rows of each domain, the whole problem is solved at once.
MAX_JOINT_ROWS = 20_000
# Past that, means come from samples and the source is matched in batches, at linear cost.
SAMPLE_ROWS = 4000
BATCH_ROWS = 2000
BATCHES_PER_REPORT = 16
# Kernel means differ by this many roundings even between equal samples.
ROUNDINGS = 8


def training_dtype(kernel: Kernel, rows: int, tol: float) -> type:
    """Float32, unless it saves no time or its rounding would show."""
    return np.float64 if isinstance(kernel, Linear) or rows < 256 or tol < 1e-4 else np.float32


@dataclass(frozen=True)
class Match:
    weights: np.ndarray
    """For each source row, a factor on the weight that it came with."""
    mmd2: float
    """The biased estimate, before weighting."""
    effective_rows: float
    """(sum w)^2 / sum w^2"""


@dataclass(frozen=True)
class TargetMean:
    """The kernel mean of the target, to which any number of sources can be matched."""

    kernel: Kernel
    rows: Matrix
    """Scaled. For a large target, a sample of MAX_JOINT_ROWS."""
    params: KMMParams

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
        target = self.rows if joint else sample_rows(self.rows, SAMPLE_ROWS, rng)
        of_target = self.kernel.product(X, target, _even(target), dtype)
        of_source = gram.times(share if joint else _sampled(share, rng))
        mmd2 = max(0.0, share @ (of_source - 2 * of_target) + self._squared_norm)

        noise = ROUNDINGS * np.finfo(dtype).eps * gram.diagonal.max()
        witness = of_source - of_target
        matched = share
        if reweigh and np.abs(witness).max() > noise:
            tol = max(self.params.tol * witness.std(), noise)
            match = _solve if joint else _solve_in_batches
            matched = match(gram, share, witness, self.params, tol)
        weights = (matched / share)[copy_of]
        return Match(weights, float(mmd2), effective_rows(weights, weight))

    @cached_property
    def _squared_norm(self) -> float:
        even = _even(self.rows)
        dtype = training_dtype(self.kernel, len(even), self.params.tol)
        return float(even @ KernelGram.of(self.kernel, self.rows, dtype).times(even))


def effective_rows(factors: np.ndarray, weight: np.ndarray) -> float:
    """How many rows of equal weight would give as steady a mean. A weight of 2 is two rows."""
    return float((weight @ factors) ** 2 / (weight @ np.square(factors)))


def _even(rows: Matrix) -> np.ndarray:
    return np.full(rows.shape[0], 1 / rows.shape[0])


def _sampled(share: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shares with the same expectation, of which at most SAMPLE_ROWS are not zero."""
    if len(share) <= SAMPLE_ROWS:
        return share
    return rng.multinomial(SAMPLE_ROWS, share) / SAMPLE_ROWS


def _solve(
    gram: Gram, share: np.ndarray, witness: np.ndarray, params: KMMParams, tol: float
) -> np.ndarray:
    """The new shares. At the old ones, which sum to 1, the objective's gradient is `witness`."""
    count, slack = len(share), params.weight_slack
    start, bound, p = share, params.max_weight * share, witness - gram.times(share)
    if slack:
        # One more variable, with a zero row, takes up what the weights' sum gains or loses.
        is_slack = np.arange(count + 1) // count
        gram = CoupledGram(gram.take(np.arange(count + 1) % count), is_slack, np.diag([1.0, 0.0]))
        start, bound, p = np.append(start, slack), np.append(bound, 2 * slack), np.append(p, 0)
    return solve(gram, Problem(np.ones(len(p)), bound, p, start=start), tol).a[:count]


def _solve_in_batches(
    gram: Gram, share: np.ndarray, witness: np.ndarray, params: KMMParams, tol: float
) -> np.ndarray:
    """Each batch moves its own mean by the step from the source's mean to the target's.

    The rows are in the order of their fingerprints, so each batch is a random sample.
    """
    batches = np.array_split(np.arange(len(share)), -(-len(share) // BATCH_ROWS))

    def batch(rows: np.ndarray) -> np.ndarray:
        total = share[rows].sum()
        return total * _solve(gram.take(rows), share[rows] / total, witness[rows], params, tol)

    matched = []
    for done in range(0, len(batches), BATCHES_PER_REPORT):
        progress.report("matching means", done / len(batches))
        matched += map_threads(batch, batches[done : done + BATCHES_PER_REPORT])
    return np.concatenate(matched)
