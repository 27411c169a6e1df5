"""The permutation test: all permutations at once, as blocked matrix products."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from kernelshift import progress
from kernelshift.arrays import sample_indices
from kernelshift.parallel import map_threads, slices

MAX_FOLD_ROWS = 5000
MIN_FOLD_ROWS = 512
PAIR_BUDGET = 2**28
# Rows of the larger sample beyond this multiple of the smaller one add no power.
MAX_IMBALANCE = 20
# With so many bundles in all and in the smaller sample, their splits are as good as those of rows.
MIN_BUNDLES, MIN_MARKED_BUNDLES = 1000, 200
MAX_BUNDLE_ROWS = 64
BLOCK_ROWS = 8
"""How many rows of each block a large sample uses."""
TILE_ROWS, TILE_COLUMNS = 256, 1024

Blocks = Callable[[slice, slice], list[np.ndarray]]
"""Fresh blocks of one or more kernels, between two ranges of the arranged rows."""


@dataclass(frozen=True)
class Splits:
    """The real split of pooled rows into two samples, and random ones to compare it with.

    Few rows form one fold, and every pair of them counts. Many rows are dealt at random into
    equal folds, and only pairs within a fold count, at linear cost (Zaremba et al., 2013). Every
    fold is permuted in the same way. That is still an exact test, and lets kernels and features be
    summed over the folds first, so that the permutations cost no more than for one fold.

    Within a fold, a few rows of one sample may be permuted as one bundle, and summed first too.
    Every pair of rows still counts, so the real split's statistics stay as they are.
    """

    order: np.ndarray
    """The arrangement, fold by fold, as positions among the rows of X followed by those of Y."""
    in_x: np.ndarray
    """Whether each arranged row is from X."""
    marks: np.ndarray
    """Shape (1 + permutations, bundles a fold): 1 on the smaller sample, the real split first."""
    bundle: int = 1
    """How many consecutive rows of the arrangement share a mark."""
    block: int = 1
    """How many consecutive rows of a sample are permuted as one."""

    @classmethod
    def of_blocks(
        cls, m: int, n: int, block: int, gap: int, permutations: int, rng: np.random.Generator
    ) -> Self:
        """Splits that keep runs of `block` rows together, less the last `gap` of each."""
        if block == 1:
            return cls.draw(m, n, permutations, rng, bundled=True)
        in_x, in_y, span = m // block, n // block, block - gap
        used = min(span, max(BLOCK_ROWS, MAX_FOLD_ROWS // (in_x + in_y)))
        blocks = cls.draw(in_x, in_y, permutations, rng, used)
        starts = np.where(blocks.in_x, blocks.order * block, m + (blocks.order - in_x) * block)
        rows = starts[:, None] + rng.permutation(used) * span // used
        # A bundle lies within a block, so it changes none of the splits.
        bundle = max(size for size in range(1, MAX_BUNDLE_ROWS + 1) if used % size == 0)
        shuffled = rng.permutation(blocks.size * used // bundle)
        order = rows.reshape(blocks.folds, -1, bundle)[:, shuffled].ravel()
        marks = blocks.marks.take(shuffled * bundle // used, axis=1)
        return cls(order, order < m, marks, bundle, block)

    @classmethod
    def draw(
        cls,
        m: int,
        n: int,
        permutations: int,
        rng: np.random.Generator,
        unit: int = 1,
        *,
        bundled: bool = False,
    ) -> Self:
        """Splits of m and n things, each of which stands for `unit` rows.

        What fills no fold or no bundle is left out.
        """
        small, large = sorted((m, n))
        large = min(large, max(MAX_IMBALANCE * small, MAX_FOLD_ROWS // unit - small))
        folds = min(_fold_count(small * unit, large * unit), max(small // 2, 1))
        small, large = small // folds, large // folds
        bundle = _bundle_rows(small, large) if bundled else 1
        marked = small // bundle
        marks = _random_marks(permutations + 1, marked + large // bundle, marked, rng)

        # The rows move to suit the first random split, so that even rounding treats all alike.
        in_x = np.tile((marks[0] == (m <= n)).repeat(bundle), folds)
        order = np.empty(len(in_x), np.intp)
        order[in_x] = rng.permutation(sample_indices(m, int(in_x.sum()), rng))
        order[~in_x] = m + rng.permutation(sample_indices(n, int((~in_x).sum()), rng))
        return cls(order, in_x, marks, bundle)

    @property
    def size(self) -> int:
        """The rows of a fold."""
        return self.marks.shape[1] * self.bundle

    @property
    def folds(self) -> int:
        return len(self.order) // self.size

    @property
    def marked(self) -> int:
        """The rows of a fold that are from the smaller sample."""
        return int(self.marks[0].sum()) * self.bundle

    def z_scores(self, features: np.ndarray) -> np.ndarray:
        """The difference in each feature's mean between the samples, in standard errors.

        From shape (features, rows) to (features, splits). A constant feature gives zeros.
        """
        sums = features.reshape(len(features), self.folds, self.size)
        sums = _run_sums(sums.sum(axis=1) if self.folds > 1 else features, self.bundle)
        sums = sums - sums[:, :1]  # Leaves exact zeros of a constant, which the mean may not.
        sums -= sums.mean(axis=1, keepdims=True)
        share = self.marked * (self.size - self.marked) / (self.size * (self.size - self.bundle))
        errors = np.sqrt(share * np.vecdot(sums, sums))
        sums /= np.where(errors > 0, errors, 1)[:, None]
        z = sums @ self.marks.T
        if self.block > 1:  # Blocks spread a slow feature's mean more than rows do.
            spread = np.sqrt(np.mean(z * z, axis=1, keepdims=True))
            z /= np.where(spread > 0, spread, 1)
        return z

    def mmd2(self, blocks: Blocks, dtype: DTypeLike = np.float32) -> np.ndarray:
        """The unbiased MMD^2 of each kernel under each split, of shape (kernels, splits).

        With K0 the kernel less its diagonal, r = K0 1 and a a row of `marks`, the sums within and
        between the samples are xx = a'K0 a, xy = a'r - xx and yy = 1'r - 2a'r + xx.
        """
        marks, bundle = self.marks.astype(dtype, copy=False), self.bundle
        count = marks.shape[1]
        # A constant changes no statistic. Taking off a typical value keeps the sums small.
        half = min(self.size // 2, 16)
        corners = blocks(slice(0, half), slice(half, 2 * half))
        typical = [np.sort(corner, axis=None)[corner.size // 2] for corner in corners]

        def summed(first: slice, second: slice) -> list[np.ndarray]:
            """The kernels between the rows of two ranges of bundles, summed over the folds."""
            totals: list[np.ndarray] = []
            for start in range(0, len(self.order), self.size):
                parts = blocks(_rows(first, bundle, start), _rows(second, bundle, start))
                for part, value in zip(parts, typical, strict=True):
                    part -= value
                totals = list(map(np.add, totals, parts, totals)) if totals else parts
            return totals

        def strip_sums(strip: slice) -> tuple[np.ndarray, np.ndarray]:
            """This strip's share of xx and r, from above the diagonal."""
            xx, r = np.zeros((len(typical), len(marks))), np.zeros((len(typical), count))
            height, width = strip.stop - strip.start, TILE_COLUMNS // bundle
            for start in range(strip.start, count, width):
                tile = slice(start, min(start + width, count))
                for index, K in enumerate(summed(strip, tile)):
                    if start == strip.start:
                        K[:, : len(K)] = np.triu(K[:, : len(K)], 1)
                    if bundle > 1:
                        K = _run_sums(K.reshape(height, bundle, -1).sum(axis=1), bundle)
                    r[index, strip] += K.sum(axis=1)
                    r[index, tile] += np.ones(height, dtype) @ K
                    xx[index] += 2 * np.vecdot(marks[:, tile] @ K.T, marks[:, strip])
            progress.report("comparing rows", 1 - (1 - strip.stop / count) ** 2)
            return xx, r

        height = TILE_ROWS if self.size > 4 * TILE_ROWS else TILE_ROWS // 2
        strips = map_threads(strip_sums, slices(count, height // bundle))
        xx, r = (np.sum(parts, axis=0) for parts in zip(*strips, strict=True))
        m, n = self.marked, self.size - self.marked
        mean = r.mean(axis=1, keepdims=True)
        t = (r - mean).astype(dtype) @ marks.T + m // bundle * mean
        xy, yy = t - xx, count * mean - 2 * t + xx
        sums = xx / (m * (m - 1)) + yy / (n * (n - 1)) - 2 * xy / (m * n)
        return sums / self.folds


def _rows(bundles: slice, bundle: int, fold_start: int) -> slice:
    return slice(fold_start + bundles.start * bundle, fold_start + bundles.stop * bundle)


def _run_sums(values: np.ndarray, run: int) -> np.ndarray:
    """Add up every `run` consecutive columns. numpy's `sum` is slow along so short an axis."""
    return reduce(np.add, (values[:, start::run] for start in range(run)))


def _bundle_rows(small: int, large: int) -> int:
    return max(1, min((small + large) // MIN_BUNDLES, small // MIN_MARKED_BUNDLES))


def _fold_count(small: int, large: int) -> int:
    rows = small + large
    least = -(-rows // int(np.clip(PAIR_BUDGET // rows, MIN_FOLD_ROWS, MAX_FOLD_ROWS)))
    # Rows that do not fill a fold are left out, so take the count that leaves the fewest.
    return min(range(least, least + least // 8 + 1), key=lambda k: small % k + large % k)


def _random_marks(count: int, size: int, marked: int, rng: np.random.Generator) -> np.ndarray:
    marks = np.empty((count, size), np.float32)
    parts = slices(count, max(1, 2**17 // size))
    seeds = rng.integers(2**63, size=len(parts))

    def fill(index: int) -> None:
        out = marks[parts[index]]
        keys = np.random.SFC64(seeds[index]).random_raw(out.shape)
        np.less(keys, np.partition(keys, marked, axis=1)[:, [marked]], out=out)

    map_threads(fill, range(len(parts)))
    return marks


def p_values(observed: np.ndarray, statistics: np.ndarray) -> np.ndarray:
    """The share of `statistics`, the real split's among them, that reach each observed value."""
    ordered = np.sort(statistics)
    # Equal statistics, common on discrete data, differ by rounding. They must count as ties.
    rounding = 1e-3 * (ordered[-1 - len(ordered) // 10] - ordered[0]) + 1e-6 * np.abs(observed)
    reached = len(ordered) - np.searchsorted(ordered, observed - rounding)
    return np.maximum(reached, 1) / len(ordered)


def evidence(statistics: np.ndarray) -> np.ndarray:
    """Put statistics of shape (tests, splits) on one scale: about -log p, but with no ceiling.

    Each test's tail is taken to be exponential and is fitted at two quantiles. The real split is
    treated like the others, so a poor fit can cost power but not validity.
    """
    low, high = np.quantile(statistics, [0.8, 0.98], axis=1, keepdims=True)
    # Of a statistic with few distinct values, the two quantiles can coincide.
    bulk = np.mean(np.abs(statistics - low), axis=1, keepdims=True)
    scale = np.maximum((high - low) / np.log(10), bulk / 4)
    return np.log(5) + (statistics - low) / np.where(scale > 0, scale, 1)


def soft_maximum(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """log sum_k weights_k exp(values_k), over the first axis."""
    top = values.max(axis=0)
    # Subnormal numbers are slow.
    return top + np.log(np.einsum("k,k...", weights, np.exp(np.maximum(values - top, -60))))
