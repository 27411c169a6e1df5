"""A bank's weighted sums of kernels, evaluated by the loops of `compiled`."""

from functools import cached_property
from math import log
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kernelshift.arrays import Matrix
from kernelshift.kernels.base import Basis
from kernelshift.kernels.combined import Member, Parallel, SumBasis, dense_factors
from kernelshift.methods.mkl import compiled
from kernelshift.solver.loops import COMPILED
from kernelshift.solver.stored import gathered

# An exponential takes as long as this many columns of an inner product.
COLUMNS_PER_EXP = 10
MAX_QUICK_COLUMNS = 180


def compiled_sum(measures: list[Basis], members: list[list[Member]]) -> "CompiledSum":
    """The fastest form that these measures allow."""
    fusable = measures[0].dtype == np.float32 and all(map(dense_factors, measures))
    basis = (FusedSum if fusable else CompiledSum)(measures, members)
    basis.loops = COMPILED
    return basis


class CompiledSum(SumBasis):
    @property
    def is_quick(self) -> bool:
        """Whether a value takes less time to compute than to write to fresh memory."""
        return False

    def block(self, a: Parallel, b: Parallel) -> np.ndarray:
        if self.dtype != np.float32:
            return super().block(a, b)
        total = np.zeros((len(a), len(b)), self.dtype)
        for family, values in self.measured(a, b):
            compiled.add_powers(values, _rates(family), _weights(family), total)
        return total

    def row_sums(self, a: Parallel, b: Parallel, factors: np.ndarray) -> np.ndarray:
        """The row sums of each member's block times `factors`, which is as large or one row."""
        out = np.empty((sum(map(len, self.members)), len(a)))
        if self.dtype != np.float32:
            for member, tile in self.each(a, b):
                out[member.number] = np.vecdot(tile, factors)
            return out
        for family, values in self.measured(a, b):
            numbers = [member.number for member in family]
            out[numbers] = compiled.power_sums(values, _rates(family), factors)
        return out


class Selection(Parallel):
    """Positions among prepared rows, which are picked out only if they are asked for."""

    def __init__(self, whole: Parallel, positions: np.ndarray) -> None:
        self.whole = whole
        self.positions = positions

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: Any) -> "Selection":
        return Selection(self.whole, self.positions[index])

    @cached_property
    def parts(self) -> Any:  # type: ignore[override]
        return self.whole[self.positions].parts


class FusedSum(CompiledSum):
    """One call takes a tile through every measure's product, its exponentials and the sum.

    With few columns to a measure, a call for each would spend most of its time in Python.
    """

    def __init__(self, measures: list[Basis], members: list[list[Member]]) -> None:
        super().__init__(measures, members)
        self.rows = Selection(self.rows, np.arange(len(self.rows), dtype=np.uint32))

    @cached_property
    def packed(self) -> compiled.Packed:
        left, right = zip(*map(dense_factors, self.measures), strict=True)
        ends = np.cumsum([0, *(part.shape[1] for part in left)])
        firsts = np.cumsum([0, *map(len, self.members)])[:-1]
        counts = [len(_rates(family)) for family in self.members]
        every = [member for family in self.members for member in family]
        return compiled.Packed(
            np.hstack(left),
            np.hstack(right),
            np.column_stack([ends[:-1], ends[1:], firsts, counts]),
            np.array([(member.ratio or 0) / log(2) for member in every], np.float32),
            _weights(every),
        )

    @property
    def is_quick(self) -> bool:
        columns, kernels = self.packed.left.shape[1], len(self.packed.rates)
        return columns + COLUMNS_PER_EXP * kernels <= MAX_QUICK_COLUMNS

    def block(self, a: Any, b: Any) -> np.ndarray:
        return compiled.fused_block(self.packed, a.positions, b.positions)

    def row_sums(self, a: Any, b: Any, factors: np.ndarray) -> np.ndarray:
        sums = compiled.fused_row_sums(self.packed, a.positions, b.positions, factors)
        return sums[np.argsort([member.number for family in self.members for member in family])]


def _rates(family: list[Member]) -> np.ndarray:
    """The members' rates as powers of 2, and no rate for a measure that is itself the kernel."""
    return np.array([m.ratio / log(2) for m in family if m.ratio is not None], np.float32)


def _weights(family: list[Member]) -> np.ndarray:
    return np.array([member.weight for member in family], np.float32)


class StoredBasis(Basis):
    """Looks values up in a matrix. Prepared rows are positions in it."""

    costly = False

    def __init__(self, K: np.ndarray, dtype: DTypeLike, rounding: np.ndarray) -> None:
        self.K = K
        self.dtype = np.dtype(dtype)
        self.errors = rounding
        # Unsigned, so that the compiled loop need not check for negative positions.
        self.rows = np.arange(len(K), dtype=np.uint32)

    def prepare(self, X: Matrix) -> np.ndarray:
        return X

    def block(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return gathered(self.K, a, b, np.empty((len(a), len(b)), self.dtype))

    def diagonal(self, a: np.ndarray) -> np.ndarray:
        return self.K.diagonal()[a]

    def rounding(self, a: np.ndarray) -> np.ndarray:
        return self.errors[a]
