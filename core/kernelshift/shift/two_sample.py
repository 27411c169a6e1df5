"""The two-sample test: whether two sets of rows differ, by how much, and where."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from scipy import sparse

from kernelshift import progress
from kernelshift.arrays import Matrix, sample_indices, stack_rows
from kernelshift.errors import InvalidInput
from kernelshift.kernels import RBF, Kernel, make_kernel
from kernelshift.kernels.bandwidth import KernelName
from kernelshift.parallel import single_threaded_blas
from kernelshift.shift import fusion, witness
from kernelshift.shift.columns import MAX_SPARSE_OUTPUTS, Columns, equally_weighted, ranked
from kernelshift.shift.copies import independent_rows
from kernelshift.shift.per_column import ColumnShift, ColumnTests, column_shifts, column_tests
from kernelshift.shift.permutations import Splits, p_values
from kernelshift.shift.samples import Samples

MAX_CELLS = 2**26
"""Values held densely. Beyond this, a random share of the rows is tested."""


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
    """Of both samples together."""
    copies_ignored: int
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
        Independent rows. Named columns are matched by name.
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
    with single_threaded_blas():  # Between our own threads' tasks, its threads would only spin.
        return Comparison(Samples.of(X, Y, ignore), options, random_state).result()


class Comparison:
    """Two samples, pooled and shuffled, and what is computed from them on demand."""

    def __init__(self, samples: Samples, options: ShiftOptions, random_state: Any) -> None:
        self.samples, self.options = samples, options
        self.rng = np.random.default_rng(random_state)
        X, Y = samples.X, samples.Y
        name = options.kernel or ("rbf" if options.gamma else None)
        x, y = np.arange(X.shape[0]), np.arange(Y.shape[0])
        if not name:  # One chosen kernel is the textbook test, of every row as it is.
            x, y = independent_rows(X, Y, self.rng)
        self.copies = X.shape[0] + Y.shape[0] - len(x) - len(y)

        is_sparse = sparse.issparse(X) or sparse.issparse(Y)
        room = MAX_CELLS // (min(X.shape[1], MAX_SPARSE_OUTPUTS) if is_sparse else X.shape[1])
        x = x[sample_indices(len(x), max(room // 2, room - len(y), 2), self.rng)]
        y = y[sample_indices(len(y), max(room - len(x), 2), self.rng)]
        self.splits = Splits.draw(len(x), len(y), options.permutations, self.rng)
        self.positions = np.concatenate([x, y])[self.splits.order]
        """For each pooled row, its position in its own sample."""

        self.kernel = name and make_kernel(name, [self._pooled(500)], self.rng, gamma=options.gamma)

    def _pooled(self, at_most: int | None = None) -> Matrix:
        positions, in_x = self.positions[:at_most], self.splits.in_x[:at_most]
        X, Y = self.samples.X, self.samples.Y
        if sparse.issparse(X) or sparse.issparse(Y):
            by_sample = stack_rows([X[positions[in_x]], Y[positions[~in_x]]])
            return by_sample[np.argsort(np.argsort(~in_x, kind="stable"))]
        pooled = np.empty((len(positions), X.shape[1]), np.result_type(X, Y))
        pooled[in_x] = X.take(positions[in_x], axis=0)
        pooled[~in_x] = Y.take(positions[~in_x], axis=0)
        return pooled

    @cached_property
    def _ranked(self) -> tuple[np.ndarray, Columns]:
        return ranked(self._pooled(), self.samples.columns)

    @cached_property
    def rows(self) -> Matrix:
        """The pooled rows as the kernels see them."""
        return self._pooled() if self.kernel else equally_weighted(*self._ranked)

    @cached_property
    def kernels(self) -> Sequence[Kernel]:
        """The one that `mmd2` and the witness use comes first."""
        return [self.kernel] if self.kernel else self._ladder

    @cached_property
    def _ladder(self) -> list[RBF]:
        return fusion.bandwidth_ladder(self.rows)

    @cached_property
    def _dtype(self) -> type[np.floating]:
        """float32, unless its rounding is large beside the differences between kernel values."""
        if not self.kernel:
            return np.float32
        few = self.rows[:128]
        with np.errstate(all="ignore"):
            exact, rough = (self.kernel.matrix(few, few, kind) for kind in (np.float64, np.float32))
            if not np.isfinite(np.square(exact).sum()):
                raise InvalidInput("The values are too large for this kernel. Rescale them.")
            others = exact[~np.eye(len(exact), dtype=bool)]
            safe = np.abs(rough - exact).max() <= 1e-4 * others.std() < 1e12
        return np.float32 if safe else np.float64

    @cached_property
    def _column_tests(self) -> ColumnTests:
        return column_tests(*self._ranked, self.splits)

    @cached_property
    def witness(self) -> np.ndarray:
        """At each pooled row, without that row's own term."""
        return witness.witness(self.rows, self.splits.in_x, self.kernels[0], dtype=self._dtype)

    def result(self) -> MMDResult:
        with progress.part(0.1, 0.8):
            mmd2, statistics = self._one_kernel() if self.kernel else self._fused()
        p_value = float(p_values(statistics[0], statistics))
        name = self.options.kernel or ("rbf" if self.kernel else "fused")
        return MMDResult(
            mmd2=mmd2,
            p_value=p_value,
            shifted=p_value <= self.options.alpha,
            separability=witness.separability(
                self.rows, self.splits.in_x, self.kernels, self._dtype
            ),
            test=name if self.splits.folds == 1 else f"{name}_blocks",
            rows_used=len(self.positions),
            copies_ignored=self.copies,
            features=self._features() if self.options.features else [],
            over_represented=self._extreme_rows(~self.splits.in_x, -1),
            under_represented=self._extreme_rows(self.splits.in_x, 1),
        )

    def _one_kernel(self) -> tuple[float, np.ndarray]:
        basis = self.kernels[0].basis(self.rows, self._dtype)
        (statistics,) = self.splits.mmd2(
            lambda first, second: [basis.block(basis.rows[first], basis.rows[second])], self._dtype
        )
        if not np.isfinite(statistics).all():
            raise InvalidInput("The values are too large for this kernel. Rescale them.")
        return float(statistics[0]), statistics

    def _fused(self) -> tuple[float, np.ndarray]:
        scores, columns = self._ranked
        by_kernel = fusion.ladder_mmd2(self.rows, self._ladder, self.splits)
        if len(scores) == MAX_SPARSE_OUTPUTS < self.samples.columns.widths.size:
            by_kernel = np.concatenate([by_kernel, self._on_all_sparse_columns()])
        fused = fusion.fuse(scores, columns, self.splits, self._column_tests, by_kernel)
        return float(by_kernel[0, 0]), fused

    def _on_all_sparse_columns(self) -> np.ndarray:
        """Rarely filled columns get no test of their own, but a kernel sees which are filled."""
        rows = sparse.csr_array(self._pooled() != 0, dtype=np.float32)
        return fusion.ladder_mmd2(rows, fusion.bandwidth_ladder(rows)[:1], self.splits)

    def _features(self) -> list[ColumnShift]:
        return column_shifts(*self._ranked, self.splits, self._column_tests, self.options.alpha)

    def _extreme_rows(self, side: np.ndarray, sign: int) -> list[ExtremeRow]:
        if not self.options.extreme_rows:
            return []
        positions, values = self.positions[side], self.witness[side]
        best = np.argsort(-sign * values, kind="stable")[: self.options.extreme_rows]
        return [ExtremeRow(int(positions[i]), float(values[i])) for i in best]
