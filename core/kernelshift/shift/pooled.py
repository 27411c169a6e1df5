"""The rows that a test uses: both samples together, in the order of their splits."""

from functools import cached_property

import numpy as np
from scipy import sparse

from kernelshift.arrays import Matrix, sample_indices, stack_rows
from kernelshift.shift.columns import MAX_SPARSE_OUTPUTS, ranked
from kernelshift.shift.copies import independent_rows
from kernelshift.shift.order import blocks_for
from kernelshift.shift.per_column import ColumnTests
from kernelshift.shift.permutations import Splits
from kernelshift.shift.samples import Samples

MAX_CELLS = 2**26
"""Values held densely. Beyond this, a random share of the rows is tested."""


class Pooled:
    def __init__(
        self, samples: Samples, permutations: int, rng: np.random.Generator, *, as_given: bool
    ) -> None:
        """`as_given` takes every row to be independent, even if it is a copy or like the last."""
        self.samples = samples
        X, Y = samples.X, samples.Y
        x, y = np.arange(X.shape[0]), np.arange(Y.shape[0])
        if not as_given:
            x, y = independent_rows(X, Y, rng)
        self.copies_ignored = X.shape[0] + Y.shape[0] - len(x) - len(y)

        self.is_sparse = sparse.issparse(X) or sparse.issparse(Y)
        room = MAX_CELLS // (min(X.shape[1], MAX_SPARSE_OUTPUTS) if self.is_sparse else X.shape[1])
        x = x[sample_indices(len(x), max(room // 2, room - len(y), 2), rng)]
        y = y[sample_indices(len(y), max(room - len(x), 2), rng)]
        if as_given:
            self.splits = Splits.draw(len(x), len(y), permutations, rng)
        else:
            block, gap = blocks_for(X, x, Y, y)
            self.splits = Splits.of_blocks(len(x), len(y), block, gap, permutations, rng)
        self.positions = np.concatenate([x, y])[self.splits.order]
        """Each pooled row's position in its own sample."""

    def rows(self) -> Matrix:
        """A copy, which the default test lets go once it is ranked."""
        positions, in_x = self.positions, self.splits.in_x
        X, Y = self.samples.X, self.samples.Y
        if self.is_sparse:
            by_sample = stack_rows([X[positions[in_x]], Y[positions[~in_x]]])
            return by_sample[np.argsort(np.argsort(~in_x, kind="stable"))]
        rows = np.empty((len(positions), X.shape[1]), np.result_type(X, Y))
        rows[in_x] = X.take(positions[in_x], axis=0)
        rows[~in_x] = Y.take(positions[~in_x], axis=0)
        return rows

    @cached_property
    def column_tests(self) -> ColumnTests:
        return ColumnTests(*ranked(self.rows(), self.samples.columns), self.splits)
