"""The two-sample test: whether two sets of rows differ, by how much, and where."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from kernelshift import progress
from kernelshift.errors import InvalidInput
from kernelshift.kernels import make_kernel
from kernelshift.kernels.bandwidth import KernelName
from kernelshift.parallel import single_threaded_blas
from kernelshift.shift.columns import equally_weighted
from kernelshift.shift.fusion import fuse
from kernelshift.shift.per_column import ColumnShift
from kernelshift.shift.permutations import p_values
from kernelshift.shift.pooled import Pooled
from kernelshift.shift.pooled_kernels import TOO_LARGE, Ladder, OneKernel, PooledKernels
from kernelshift.shift.samples import Samples
from kernelshift.shift.witness import separability, witness


class ShiftOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    alpha: Annotated[float, Field(gt=0, lt=1, description="The false-alarm rate.")] = 0.05
    permutations: Annotated[int, Field(ge=1)] = 999
    features: Annotated[bool, Field(description="Also test each column.")] = True
    kernel: Annotated[
        KernelName | None,
        Field(description="Test with this one kernel, on the values as they are."),
    ] = None
    gamma: Annotated[
        float | None,
        Field(gt=0, description="That kernel's gamma; by default from the median distance."),
    ] = None
    extreme_rows: Annotated[
        int, Field(ge=0, le=1000, description="How many over- and under-represented rows to find.")
    ] = 0

    @model_validator(mode="after")
    def _can_find_a_shift(self) -> "ShiftOptions":
        if self.alpha < 1 / (self.permutations + 1):
            raise ValueError(
                f"With {self.permutations} permutations no p-value can be as low as alpha = "
                f"{self.alpha:g}. Use at least {np.ceil(1 / self.alpha) - 1:.0f}, or raise alpha."
            )
        return self

    @property
    def kernel_name(self) -> KernelName | None:
        """The name of the one kernel in use, or None for the default test."""
        return self.kernel or ("rbf" if self.gamma else None)


@dataclass(frozen=True)
class ExtremeRow:
    row: int
    """The position in its sample, from 0."""
    witness: float


@dataclass(frozen=True)
class MMDResult:
    mmd2: float
    """The unbiased estimate, so it can be slightly negative."""
    p_value: float
    shifted: bool
    separability: float
    """The effect size: the witness's held-out AUC, from 0.5 (none) to 1 (no overlap)."""
    test: str
    """`fused` or the kernel's name; with `_blocks` where the linear-cost form ran."""
    rows_used: int
    """The rows of both samples together."""
    copies_ignored: int
    block_rows: int
    """How many neighbouring rows were permuted as one, as they depend on each other; mostly 1."""
    features: list[ColumnShift] = field(default_factory=list)
    """Most shifted first."""
    over_represented: list[ExtremeRow] = field(default_factory=list)
    """Rows of the second sample, of a kind that the first has least of."""
    under_represented: list[ExtremeRow] = field(default_factory=list)
    """Rows of the first sample, of a kind that the second has least of."""


def mmd_test(
    X: Any,
    Y: Any,
    *,
    alpha: float = 0.05,
    permutations: int = 999,
    features: bool = False,
    extreme_rows: int = 0,
    kernel: KernelName | None = None,
    gamma: float | None = None,
    ignore: Sequence[str] = (),
    random_state: int | np.random.Generator | None = 0,
) -> MMDResult:
    """Test whether the rows of X and Y come from the same distribution.

    Parameters
    ----------
    X, Y : arrays, sparse matrices, data frames or tables
        Rows in the order in which they occurred, if they have one. Named columns are matched by
        name.
    alpha : float
        The false-alarm rate, of `shifted` and of all `features` together.
    permutations : int
        The least possible p-value is 1 / (permutations + 1).
    features : bool
        Also test each column.
    extreme_rows : int
        How many of the most over- and under-represented rows to find.
    kernel, gamma
        By default several kernels are fused, and units do not matter. Give either of these to
        test with one kernel (RBF at the median distance, unless told) on the rows as they are.
    ignore : names of columns to leave out
    """
    try:
        options = ShiftOptions(
            alpha=alpha,
            permutations=permutations,
            features=features,
            extreme_rows=extreme_rows,
            kernel=kernel,
            gamma=gamma,
        )
    except ValidationError as error:
        causes = [": ".join([*map(str, cause["loc"]), cause["msg"]]) for cause in error.errors()]
        raise InvalidInput(" ".join(causes)) from None
    return Comparison(Samples.of(X, Y, ignore), options, random_state).result()


class Comparison:
    """Two samples, pooled and shuffled, with the kernels that compare them."""

    @single_threaded_blas()  # Between our own threads' tasks, its threads would only spin.
    def __init__(self, samples: Samples, options: ShiftOptions, random_state: Any) -> None:
        rng, name = np.random.default_rng(random_state), options.kernel_name
        self.options = options
        # One chosen kernel is the textbook test, of every row as it is.
        self.pooled = pooled = Pooled(samples, options.permutations, rng, as_given=bool(name))
        self.in_x = pooled.splits.in_x
        self.kernels: PooledKernels
        if name:
            rows = pooled.rows()
            # Between wide rows, distances cost more and vary less.
            few = rows[: 500 if pooled.is_sparse or rows.shape[1] < 2000 else 200]
            self.kernels = OneKernel(rows, make_kernel(name, [few], rng, gamma=options.gamma))
        else:
            tests = pooled.column_tests
            self.kernels = Ladder(equally_weighted(tests.scores, tests.columns))

    @single_threaded_blas()
    def result(self) -> MMDResult:
        options, pooled, splits = self.options, self.pooled, self.pooled.splits
        with progress.part(0.1, 0.8):
            by_kernel = splits.mmd2(self.kernels.blocks, self.kernels.dtype)
            if not np.isfinite(by_kernel).all():
                raise InvalidInput(TOO_LARGE)
            statistics = by_kernel[0] if options.kernel_name else fuse(pooled, by_kernel)
        p_value = float(p_values(statistics[0], statistics))
        over, under = self._extreme_rows() if options.extreme_rows else ([], [])
        return MMDResult(
            mmd2=float(by_kernel[0, 0]),
            p_value=p_value,
            shifted=p_value <= options.alpha,
            separability=separability(self.kernels, self.in_x),
            test=(options.kernel_name or "fused") + ("_blocks" if splits.folds > 1 else ""),
            rows_used=len(self.in_x),
            copies_ignored=pooled.copies_ignored,
            block_rows=splits.block,
            features=pooled.column_tests.shifts(options.alpha) if options.features else [],
            over_represented=over,
            under_represented=under,
        )

    def _extreme_rows(self) -> tuple[list[ExtremeRow], list[ExtremeRow]]:
        """The rows of Y with the lowest witness, and those of X with the highest."""
        values, positions = witness(self.kernels, self.in_x), self.pooled.positions

        def least(side: np.ndarray, keys: np.ndarray) -> list[ExtremeRow]:
            order = np.argsort(keys[side], kind="stable")[: self.options.extreme_rows]
            rows = np.flatnonzero(side)[order]
            return list(map(ExtremeRow, positions[rows].tolist(), values[rows].tolist()))

        return least(~self.in_x, values), least(self.in_x, -values)
