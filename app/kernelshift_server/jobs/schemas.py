from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from kernelshift.tables.task import Task
from kernelshift_server.http.bounds import Listed
from kernelshift_server.jobs.tables import Job, State
from kernelshift_server.registry.refs import ModelName

MAX_SOURCES = 100
EXAMPLE_SOURCE, EXAMPLE_TARGET = "0664103d00653fceece901b8", "0664103d0071a2c4be07d3f5"

Id = Annotated[str, Field(max_length=64)]


class JobCreate(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        json_schema_extra={
            "examples": [{"model": "digits", "sources": [EXAMPLE_SOURCE], "target": EXAMPLE_TARGET}]
        },
    )

    model: ModelName = Field(description="The model that gets the new version.")
    sources: Listed[Id] = Field(
        min_length=1, max_length=MAX_SOURCES, description="Ids of labelled datasets."
    )
    target: Id | None = Field(None, description="Id of a dataset from where the model will work.")
    task: Task | None = Field(
        None, description="By default that of the model's versions, or else inferred."
    )
    method: str = Field("auto", description="`GET /v1/methods` lists them with their `params`.")
    params: dict[str, Any] = {}
    ignore: Listed[str] = Field([], description="Columns that are not features.")
    weight: str | None = Field(None, description="A source column of row weights.")
    group: str | None = Field(None, description="A column whose rows stay together in validation.")
    seed: int = Field(0, ge=0, lt=2**32)
    promote: bool = Field(False, description="Move `production` to the new version.")
    force: bool = Field(False, description="Promote it even if its verdict is `unreliable`.")


class JobRead(BaseModel):
    id: str
    kind: str
    model: str | None = Field(description="The model that a training job is for.")
    state: State
    progress: float = Field(description="From 0 to 1.")
    stage: str
    error: str | None
    result: dict[str, Any] | None = Field(description="`{model, version}` after training.")
    attempts: int = Field(description="How often it has started; more than 1 after a fault.")
    datasets: list[str]
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @classmethod
    def of(cls, job: Job) -> "JobRead":
        return cls.model_validate(job, from_attributes=True)


class MethodRead(BaseModel):
    name: str
    description: str
    needs_target: bool
    has_regression: bool
    learns_target_labels_with: list[dict[str, Any]] = Field(
        description="The `params` under which it learns from a target's labels: `[{}]` for any."
    )
    params: dict[str, Any] = Field(description="The JSON Schema of a job's `params`.")
