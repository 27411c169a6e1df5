from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, computed_field, model_validator

from kernelshift.shift import ColumnAlarm
from kernelshift.shift.monitoring.monitor import DEFAULT_RUN_LENGTH
from kernelshift.shift.monitoring.reference import MAX_RUN_LENGTH, MAX_WINDOW, MIN_WINDOW
from kernelshift_server.jobs.schemas import Id
from kernelshift_server.registry.refs import ModelName

MAX_OBSERVED_ROWS = 100_000
MAX_RETRAIN_ROWS = 20_000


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
    ignore: list[str] = Field([], description="Columns not to watch.")
    retrain: bool = Field(False, description="After an alarm, train a `candidate` version.")
    retrain_rows: int = Field(
        200, ge=20, le=MAX_RETRAIN_ROWS, description="Rows to collect before retraining."
    )

    @model_validator(mode="after")
    def _one_reference(self) -> Self:
        if (self.model is None) == (self.dataset is None):
            raise ValueError("give exactly one of `model` and `dataset`")
        if self.retrain and self.model is None:
            raise ValueError("`retrain` needs a `model`")
        return self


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


class AlarmRead(PointRead):
    id: str
    features: list[ColumnAlarm] = Field(description="Each with its cause, most shifted first.")
    job: str | None = Field(description="The retraining that it started.")
    dataset: str | None = Field(description="The rows collected for that, until they expire.")
    note: str | None = Field(description="Why it started no retraining.")
    webhook: Literal["pending", "delivered", "failed"] | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def columns(self) -> list[str]:
        """The names in `features`."""
        return [feature.name for feature in self.features]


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
    created_at: datetime
