from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, computed_field, model_validator

from kernelshift.evaluate.ranges import Estimate
from kernelshift.shift import ColumnAlarm
from kernelshift.shift.monitoring.monitor import DEFAULT_RUN_LENGTH
from kernelshift.shift.monitoring.reference import MAX_RUN_LENGTH, MAX_WINDOW, MIN_WINDOW
from kernelshift_server.datasets.schemas import Name
from kernelshift_server.http.bounds import Listed
from kernelshift_server.jobs.schemas import Id
from kernelshift_server.jobs.tables import State
from kernelshift_server.registry.refs import ModelName

MAX_OBSERVED_ROWS = 100_000
MAX_RETRAIN_ROWS = 20_000
MIN_RETRAIN_ROWS = 20

RetrainRows = Annotated[int, Field(ge=MIN_RETRAIN_ROWS, le=MAX_RETRAIN_ROWS)]


class MonitorCreate(BaseModel):
    model_config = ConfigDict(
        extra="forbid", json_schema_extra={"examples": [{"name": "watch", "model": "digits"}]}
    )

    name: ModelName
    model: str | None = Field(
        None, max_length=200, description="Watch this version's or alias's live predictions."
    )
    dataset: Id | None = Field(None, description="Or watch observed rows against this dataset.")
    window: int | None = Field(
        None,
        ge=MIN_WINDOW,
        le=MAX_WINDOW,
        description="Rows compared at a time: 50, or a quarter of a small reference.",
    )
    expected_run_length: int = Field(
        DEFAULT_RUN_LENGTH,
        ge=2 * MIN_WINDOW,
        le=MAX_RUN_LENGTH,
        description="Rows until a false alarm, on average.",
    )
    ignore: Listed[str] = Field([], description="Columns not to watch.")
    retrain: bool = Field(False, description="After an alarm, train a `candidate` version.")
    retrain_rows: RetrainRows = Field(200, description="Rows to collect before retraining.")
    identifier: Name | None = Field(
        None,
        description="The column that joins an answer to its outcome: by default the only `id` "
        "column. Null turns the log of answers off.",
    )
    answer: Name | None = Field(None, description="The column of your own model's answers.")
    probability: Name | None = Field(None, description="The column of its probabilities.")

    @model_validator(mode="after")
    def _one_reference(self) -> Self:
        if (self.model is None) == (self.dataset is None):
            raise ValueError("give exactly one of `model` and `dataset`")
        if self.retrain and self.model is None:
            raise ValueError("`retrain` needs a `model`")
        if (self.answer and self.model) or (self.probability and not self.answer):
            raise ValueError("`answer` goes with `dataset`, and `probability` with `answer`")
        return self


class MonitorUpdate(BaseModel):
    """What is left out stays as it is."""

    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{"retrain": True}]})

    retrain: bool | None = None
    retrain_rows: RetrainRows | None = None
    identifier: Name | None = Field(None, description="Starts a log, if there is none.")


class OutcomesRequest(BaseModel):
    rows: list[dict[str, Any]] = Field(
        description="Each has the monitor's identifier and the label.",
        examples=[[{"id": "A7", "fault": "yes"}]],
    )


class OutcomesRead(BaseModel):
    matched: int = Field(description="Outcomes whose identifier has a logged answer.")
    unmatched: int = Field(description="The others. They are kept, as their answer may yet come.")
    incomplete: int = Field(
        description="Rows without an identifier or a label, which are left out."
    )


class ObserveRequest(BaseModel):
    model_config = ConfigDict(
        extra="forbid", json_schema_extra={"examples": [{"rows": [{"length": 1.2, "site": "A"}]}]}
    )

    rows: list[Any] = Field(
        min_length=1,
        max_length=MAX_OBSERVED_ROWS,
        description="In the order in which they occurred, written as for a prediction.",
    )


class PointRead(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    at: datetime
    seen: int
    version: int | None = Field(description="The version whose reference was in use.")
    mmd2: float
    threshold: float


@dataclass(frozen=True)
class ShiftedColumn(ColumnAlarm):
    importance: float | None = None
    """Its share in the version's report."""


class Measured(Estimate):
    version: int | None = Field(description="Null for your own model.")
    rows: int = Field(description="Answers that have an outcome.")
    at: datetime = Field(description="When the last of them was given.")


class Fall(Measured):
    """The figure since the fall began."""

    expected: float = Field(description="What the model expected of those answers.")


class Comparison(BaseModel):
    """Two versions on the same outcomes."""

    against: int = Field(description="The other version.")
    rows: int
    metric: str
    ours: float
    theirs: float
    difference: Estimate = Field(description="Ours less theirs.")


class RetrainingRead(BaseModel):
    job: str
    alarm: str | None = Field(description="Null if it was asked for.")
    state: State | None = Field(description="The job's; null once that has expired.")
    error: str | None
    version: int | None = Field(description="The candidate, once it has been compared.")
    verdict: str | None
    comparison: Comparison | None = Field(description="On outcomes that it was not trained on.")


class AlarmRead(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    kind: Literal["shift", "performance"]
    at: datetime
    seen: int
    version: int | None = Field(description="The version that was being watched.")
    mmd2: float | None = Field(description="Null for an alarm on performance, as is `threshold`.")
    threshold: float | None
    features: list[ShiftedColumn] = Field(description="Each with its cause, most shifted first.")
    matters: bool | None = Field(description="Whether the version leans on those columns.")
    performance: Fall | None
    job: str | None = Field(description="The retraining that it started.")
    retraining: RetrainingRead | None = Field(None, description="What became of that.")
    dataset: str | None = Field(description="The rows collected for it, until they expire.")
    note: str | None = Field(description="Why it started no retraining.")
    webhook: Literal["pending", "delivered", "failed"] | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def columns(self) -> list[str]:
        """The names in `features`."""
        return [feature.name for feature in self.features]


class Unlabelled(BaseModel):
    """What the model itself expects of its answers that have no outcome yet."""

    rows: int
    estimate: float


class VersionPerformance(BaseModel):
    version: int | None = Field(description="Null for your own model.")
    answers: int = Field(description="Its answers in the log, as a shadow too.")
    rows: int = Field(description="Those that have an outcome.")
    share: float = Field(
        description="`rows` over `answers`. Figures on a small share may be biased."
    )
    metric: str
    estimate: float | None = Field(description="Measured on `rows`; null without any.")
    low: float | None
    high: float | None
    comparison: Comparison | None = Field(
        description="As a shadow, with the version that answered."
    )
    unlabelled: Unlabelled | None


class Performance(BaseModel):
    versions: list[VersionPerformance]
    history: list[Measured] = Field(description="Runs of each version's answers, oldest first.")
    waiting: int = Field(description="Outcomes that no logged answer matches.")
    skipped: int = Field(description="Answers that came faster than they could be logged.")
    unidentified: int = Field(
        description="Answers that were not logged, for lack of an identifier."
    )
    is_current: bool = Field(description="False while the latest outcomes are being joined.")


class MonitorRead(BaseModel):
    name: str
    model: str | None
    version: int | None
    dataset: str | None
    window: int
    expected_run_length: int
    ignore: list[str]
    retrain: bool
    retrain_rows: int
    identifier: str | None
    answer: str | None
    probability: str | None
    state: Literal["ok", "alarm", "blind"] = Field(
        description="An alarm stands until a reset or promotion. If blind, `problem` says why."
    )
    seen: int = Field(description="Rows since the monitor was created.")
    dropped: int = Field(description="Predicted rows that came faster than they could be watched.")
    collected: int | None = Field(description="Rows so far, while gathering them to retrain on.")
    mmd2: float | None = Field(description="Of the latest window; null until one is full.")
    threshold: float | None
    problem: str | None = Field(description="Why live rows are not being watched.")
    history: list[PointRead] = Field(description="Oldest first; about one for each window.")
    alarms: list[AlarmRead] = Field(description="Oldest first.")
    retrainings: list[RetrainingRead] = Field(description="The latest few, oldest first.")
    performance: Performance | None = Field(description="Null without an identifier.")
    created_at: datetime
