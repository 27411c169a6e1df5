"""A bank of matrices that the user computed."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from sklearn.utils import check_array

from kernelshift.arrays import Matrix, dense
from kernelshift.errors import InvalidInput
from kernelshift.kernels import Basis
from kernelshift.kernels.combined import Member
from kernelshift.methods.mkl.bank import Bank
from kernelshift.methods.mkl.sums import CompiledSum, StoredBasis
from kernelshift.parallel import map_threads

# Symmetry and definiteness are checked on this many rows, to float32's precision.
CHECKED_ROWS = 200
SLACK = 1e-4


def checked_matrices(matrices: Any) -> list[np.ndarray]:
    """One matrix, a list of them or a 3-D array, as a list of finite arrays of one shape."""
    if getattr(matrices, "ndim", None) == 2:
        matrices = [matrices]
    arrays = [
        check_array(dense(K), dtype=[np.float64, np.float32], order="C", input_name="a kernel")
        for K in matrices
    ]
    if len(shapes := {K.shape for K in arrays}) != 1:
        raise InvalidInput(f"The kernel matrices must have one shape, not {sorted(shapes)}.")
    return arrays


def check_square(matrices: list[np.ndarray], labelled: int) -> None:
    rows, columns = matrices[0].shape
    if not rows == columns >= labelled:
        raise InvalidInput(
            f"Each kernel matrix must be square, over the {labelled} labelled rows and then any "
            f"target rows, but their shape is {(rows, columns)}."
        )
    step = 1 + rows // CHECKED_ROWS
    for number, K in enumerate(matrices):
        part = K[::step, ::step].astype(np.float64)
        slack = SLACK * np.abs(part).max()
        if np.abs(part - part.T).max() > slack or np.linalg.eigvalsh(part)[0] < -slack * len(part):
            raise InvalidInput(
                f"Matrix {number} is not symmetric and positive semidefinite, as a kernel's is. "
                "If it holds distances d, pass exp(-gamma * d)."
            )


@dataclass(frozen=True)
class MatrixTerm:
    """sum_m weights[m] (the product of the matrices factors[m]) @ coef."""

    factors: tuple[tuple[int, ...], ...]
    weights: np.ndarray
    coef: np.ndarray

    def evaluate(self, matrices: list[np.ndarray]) -> np.ndarray:
        outputs = np.zeros((len(matrices[0]), self.coef.shape[1]))
        for number in np.flatnonzero(self.weights):
            outputs += self.weights[number] * (_product(matrices, self.factors[number]) @ self.coef)
        return outputs


@dataclass(eq=False, kw_only=True)
class MatrixBank(Bank):
    matrices: list[np.ndarray]
    factors: tuple[tuple[int, ...], ...]
    """The numbers of the matrices whose product each kernel is."""
    positions: np.ndarray
    """The positions of the bank's rows in the matrices."""

    def make_basis(self, dtype: DTypeLike) -> CompiledSum:
        def measure(numbers: tuple[int, ...]) -> Basis:
            K = _product(self.matrices, numbers)
            whole = StoredBasis(K, dtype, np.zeros(len(K)))
            whole.rows = self.positions.astype(np.uint32)
            if whole.dtype == np.float64:
                return whole
            # A copy in the bank's order, whose tiles are not scattered through memory.
            rounding = np.finfo(np.float32).eps * whole.diagonal(whole.rows)
            return StoredBasis(whole.block(whole.rows, whole.rows), dtype, rounding)

        measures = map_threads(measure, self.factors)
        return CompiledSum(measures, [[Member(number)] for number in range(len(self))])

    def subset(self, numbers: np.ndarray) -> Self:
        factors = tuple(self.factors[number] for number in numbers)
        return replace(self, factors=factors, scales=self.scales[numbers])

    def multiplied(self) -> Self:
        return replace(self, factors=(sum(self.factors, ()),), scales=np.ones(1))

    def terms(self, weights: np.ndarray, coef: Matrix, **options: Any) -> list[MatrixTerm]:
        placed = np.zeros((len(self.matrices[0]), coef.shape[1]))
        placed[self.positions] = dense(coef)
        if "low_rank" in options:
            placed[self.positions] += np.matmul(*options["low_rank"])
        return [MatrixTerm(self.factors, weights * self.scales, placed)]


def _product(matrices: list[np.ndarray], numbers: tuple[int, ...]) -> np.ndarray:
    return reduce(np.multiply, (matrices[number] for number in numbers))
