from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from kernelshift.evaluate.impact import ModelImpact
from kernelshift.model.reference import Domain
from kernelshift.shift import ColumnShift
from kernelshift.shift.pictures import Histogram, Projection
from kernelshift.shift.two_sample import ShiftOptions
from kernelshift_server.http.bounds import Listed
from kernelshift_server.jobs.schemas import EXAMPLE_SOURCE, EXAMPLE_TARGET, Id

MAX_SAMPLES = 50

Seed = Annotated[int, Field(ge=0, lt=2**32)]
Ignore = Annotated[Listed[str], Field(description="Columns to leave out.")]


class Sample(BaseModel):
    """One of `{dataset}`, `{rows}` and `{model, domain}`."""

    model_config = ConfigDict(extra="forbid")

    dataset: Id | None = None
    rows: list[Any] | None = Field(None, description="Objects, or arrays in the columns' order.")
    model: str | None = Field(None, description="A version, for the rows that its file holds.")
    domain: Domain | None = Field(None, description="By default the target, if it has one.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(part is not None for part in (self.dataset, self.rows, self.model)) != 1:
            raise ValueError("give exactly one of `dataset`, `rows` and `model`")
        if self.domain and self.model is None:
            raise ValueError("`domain` goes with `model`")
        return self


def _mixes_sent_and_stored(samples: list[Sample]) -> bool:
    """Exact statistics against rows of the caller's choice narrow down the stored values."""
    return len({sample.rows is None for sample in samples}) > 1


class MMDRequest(ShiftOptions):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"a": {"dataset": EXAMPLE_SOURCE}, "b": {"dataset": EXAMPLE_TARGET}},
                {"a": {"rows": [[1, 5], [2, 4], [3, 6]]}, "b": {"rows": [[8, 5], [9, 6], [7, 4]]}},
            ]
        }
    )

    a: Sample
    b: Sample
    seed: Seed = 0
    ignore: Ignore = Field(default_factory=list)
    projection: bool = Field(False, description="Also draw both samples in two dimensions.")
    histograms: int = Field(0, ge=0, le=100, description="Of this many most shifted columns.")

    @property
    def samples(self) -> list[Sample]:
        return [self.a, self.b]

    @property
    def reveals_stored_rows(self) -> bool:
        """A kernel of the caller's choice does too: a narrow one tells whether a row is there."""
        details = self.extreme_rows or self.projection or self.histograms
        stored = any(sample.rows is None for sample in self.samples)
        return _mixes_sent_and_stored(self.samples) or (
            stored and bool(details or self.kernel_name)
        )


class ExtremeRowRead(BaseModel):
    row: int = Field(description="The position in its sample, from 0.")
    witness: float = Field(description="Above 0 where `a` has more rows, below where `b` has.")
    values: dict[str, Any] | None = Field(description="Null for a row of a model's reference.")


class MMDDetails(BaseModel):
    """Given on request. They show rows, so of stored samples they need the scope `data`."""

    over_represented: list[ExtremeRowRead] | None = Field(
        None, description="Rows of `b`, of a kind that `a` has least of."
    )
    under_represented: list[ExtremeRowRead] | None = Field(
        None, description="Rows of `a`, of a kind that `b` has least of."
    )
    projection: Projection | None = None
    histograms: list[Histogram] | None = None


class MMDSummary(BaseModel):
    mmd2: float = Field(description="The unbiased estimate, so it can be slightly negative.")
    p_value: float
    shifted: bool
    separability: float = Field(description="The effect size, from 0.5 (none) to 1 (no overlap).")
    test: str = Field(description="`fused` or a kernel; `_blocks` marks the linear-cost form.")
    rows_used: int = Field(description="Of both samples together.")
    copies_ignored: int = Field(description="Rows left out as copies of others in their sample.")
    block_rows: int = Field(1, description="Neighbouring rows that were permuted as one.")
    features: list[ColumnShift] = Field(description="Most shifted first.")
    impact: ModelImpact | None = Field(description="When rows are compared with a model's.")


class MMDRead(MMDDetails, MMDSummary):
    pass


class MatrixRequest(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        json_schema_extra={
            "examples": [{"samples": [{"dataset": EXAMPLE_SOURCE}, {"dataset": EXAMPLE_TARGET}]}]
        },
    )

    samples: Listed[Sample] = Field(min_length=2, max_length=MAX_SAMPLES)
    seed: Seed = 0
    ignore: Ignore = []

    @property
    def reveals_stored_rows(self) -> bool:
        return _mixes_sent_and_stored(self.samples)


class MatrixRead(BaseModel):
    names: list[str]
    mmd2: list[list[float]] = Field(description="Between every two samples, under one kernel.")
    rows_used: list[int]
