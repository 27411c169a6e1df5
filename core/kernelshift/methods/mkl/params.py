"""The parameters of multiple kernel learning."""

from collections.abc import Sequence
from math import isqrt
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, model_validator

from kernelshift.errors import InvalidInput
from kernelshift.kernels.bandwidth import KernelName
from kernelshift.kernels.composite import MAX_KERNELS
from kernelshift.methods.mkl import ALGORITHMS
from kernelshift.methods.mkl.columns import paired_positions, positions
from kernelshift.params import Label, NonNegative, Params, Positive, SVMParams
from kernelshift.tables import Column

MAX_ROWS = 100_000
MAX_CUBIC_ROWS = 2000
# A cubic algorithm holds every kernel's matrix.
MAX_CUBIC_VALUES = 2**27
MAX_COLUMN_GROUPS = 32
DEFAULT_WIDTHS = [0.25, 0.5, 1.0, 2.0, 4.0]

if TYPE_CHECKING:
    AlgorithmName = str
else:
    AlgorithmName = Literal[tuple(ALGORITHMS)]
ColumnList = Annotated[list[NonNegativeInt | str], Field(min_length=1)]


class KernelSpec(BaseModel):
    """One entry of a bank: a type of kernel on some columns, at one or more bandwidths."""

    model_config = Params.model_config

    kernel: KernelName = "rbf"
    columns: ColumnList | None = None
    """Names, or positions from 0. All columns by default."""
    each_column: bool = False
    """A kernel for each of those columns; past 32 columns, for each of 32 runs of them."""
    gamma: Positive | None = None
    """The kernel's scale. By default, from the median distance between rows on its columns."""
    widths: Annotated[list[Annotated[float, Field(ge=1e-3, le=1e3)]], Field(min_length=1)] = [1.0]
    """Multiples of the bandwidth, each of which gives an "rbf" or "laplace" kernel."""
    degree: Annotated[int, Field(ge=1, le=10)] = 3
    """The degree of the polynomial kernel."""
    coef0: NonNegative = 1.0
    """The constant term of the polynomial kernel."""
    name: Annotated[str, Field(min_length=1, max_length=100)] | None = None
    """What the report calls it."""

    @model_validator(mode="after")
    def _widths_need_a_bandwidth(self) -> Self:
        if self.widths != [1.0] and self.kernel not in ("rbf", "laplace"):
            raise ValueError(f"widths is for 'rbf' and 'laplace' kernels, not for {self.kernel!r}")
        return self

    @property
    def most_kernels(self) -> int:
        groups = len(self.columns or range(MAX_COLUMN_GROUPS)) if self.each_column else 1
        return min(groups, MAX_COLUMN_GROUPS) * len(self.widths)


class MKLParams(SVMParams):
    algorithm: AlgorithmName = "lp"
    """How the kernels are weighed and combined."""
    kernels: Annotated[list[KernelSpec], Field(min_length=1)] | None = None
    """The bank. By default `kernel` at five bandwidths around `gamma`, and the linear kernel."""
    adapt: bool = False
    """Add the MMD constraint: mean scores must agree between the domains."""
    strength: Annotated[float, Field(ge=0, le=1)] = 1.0
    """How strongly `adapt` constrains: 1 enforces, and values below penalise a violation."""
    target_proportions: dict[Label, NonNegative] | None = None
    """The target's class shares, for `adapt` and dtmkl, if they are not the source's."""
    weight_tol: Annotated[float, Field(ge=1e-9, le=0.1)] = 1e-3
    """The weights are final when the objective is within this share of its least value."""
    max_rounds: Annotated[int, Field(ge=1, le=10_000)] = 100
    """The most updates of the weights."""
    pair: tuple[ColumnList, ColumnList] | None = None
    """pairwise: the columns of each member. By default the first half and the second half."""
    delta: Annotated[float, Field(ge=0, lt=1)] | None = None
    """accuracy: a kernel weighs as much as its accuracy exceeds this; else the worst's - 0.01."""
    p: Annotated[float, Field(ge=1, le=100)] = 2.0
    """lp: the norm of the weights. 1 keeps few kernels, and large values weigh all alike."""
    l1_ratio: Annotated[float, Field(ge=0, le=1)] = 0.5
    """elastic_net: 1 is p = 1, and 0 is p = 2."""
    regularizer: Literal["l1", "l2"] = "l1"
    """gmkl: the penalty on the weights."""
    penalty: Positive | None = None
    """gmkl and s3mkl: the weight of the penalty that drops kernels. By default from the data."""
    lam: Annotated[float, Field(ge=1e-4, lt=1)] = 0.1
    """easy_mkl: near 0 the closest rows of two classes count, and near 1 their means."""
    theta: Positive | None = None
    """dtmkl: the weight of the SVM's objective beside the MMD. By default they start level."""
    sweeps: Annotated[int, Field(ge=10, le=10_000)] = 500
    """bayesian: the length of the Markov chain, of which the first half is discarded."""
    max_columns: Annotated[int, Field(ge=1, le=1000)] = 100
    """mark: the most kernel columns in the model."""
    consensus: NonNegative | None = None
    """s3mkl: how strongly unlabelled rows count. Cross-validated by default."""
    locality: NonNegative = 0.1
    """unsupervised: the cost of distant neighbours."""
    neighbor_cost: NonNegative = 0.0
    """unsupervised: the cost of each neighbour."""
    _matrices: list[np.ndarray] | None = None  # The estimator's precomputed kernels.

    @model_validator(mode="after")
    def _fits_the_algorithm(self) -> Self:
        if self.adapt and not ALGORITHMS[self.algorithm].ends_in_svm:
            raise ValueError(
                f"adapt constrains an SVM, and {self.algorithm!r} fits none; "
                "use 'lp' or 'simple_mkl' with it"
            )
        if self.pair and len(self.pair[0]) != len(self.pair[1]):
            raise ValueError("both members of pair need the same number of columns")
        if self.most_kernels > MAX_KERNELS:
            raise ValueError(f"a bank holds at most {MAX_KERNELS} kernels, not {self.most_kernels}")
        return self

    @property
    def uses_target_labels(self) -> bool:
        return ALGORITHMS[self.algorithm].reads_target_labels

    @property
    def specs(self) -> list[KernelSpec]:
        """The bank, as given or by default."""
        if self.kernels:
            return self.kernels
        layout = ALGORITHMS[self.algorithm].default_bank
        spec = KernelSpec(
            kernel=self.kernel, gamma=self.gamma, degree=self.degree, coef0=self.coef0
        )
        if layout == "columns" and self.kernel in ("rbf", "laplace"):
            return [spec.model_copy(update={"each_column": True})]
        if layout == "bandwidths" and self.kernel in ("rbf", "laplace"):
            spec.widths = DEFAULT_WIDTHS
        return [spec] if self.kernel == "linear" else [spec, KernelSpec(kernel="linear")]

    @property
    def most_kernels(self) -> int:
        return sum(spec.most_kernels for spec in self.specs)

    def check_rows(self, rows: int) -> None:
        if rows > MAX_ROWS:
            raise InvalidInput(
                f"Multiple kernel learning takes at most {MAX_ROWS:,} source rows, and there are "
                f"{rows:,}. The methods 'auto', 'svm' and 'svm_mmd' take that many."
            )
        limit = min(MAX_CUBIC_ROWS, isqrt(MAX_CUBIC_VALUES // self.most_kernels))
        if ALGORITHMS[self.algorithm].cubic and rows > limit:
            raise InvalidInput(
                f"The cost of {self.algorithm!r} is cubic, so with this bank it takes at most "
                f"{limit:,} source rows, and there are {rows:,}. The algorithms 'lp' and "
                f"'centered_alignment' take up to {MAX_ROWS:,}."
            )

    def check_columns(self, columns: Sequence[Column]) -> None:
        for spec in self.kernels or ():
            positions(spec.columns, columns, "kernels")
        if self.algorithm == "pairwise":
            paired_positions(self.pair, columns)
