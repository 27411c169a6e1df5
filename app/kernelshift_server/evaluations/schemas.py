from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field

from kernelshift.evaluate.metrics import Metrics, ValueMetrics
from kernelshift.evaluate.ranges import Estimate
from kernelshift.tables import Label
from kernelshift_server.datasets.schemas import Name
from kernelshift_server.evaluations.tables import Evaluation


class OwnAnswers(BaseModel):
    model_config = ConfigDict(extra="forbid")

    column: Name = Field(description="The dataset's column that holds your own model's answers.")


class EvaluationRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: str = Field(max_length=64, description="Id of a labelled dataset.")
    positive: Label | None = Field(
        default=None,
        description="For two classes. By default the one that training named, or the rarer.",
    )
    against: Annotated[str, Field(max_length=200)] | OwnAnswers | None = Field(
        default=None, description="Another version or your own answers, to score on the same rows."
    )
    by: Name | None = Field(
        default=None, description="A column to break the figures down by. Needs the scope `data`."
    )


class Scope(BaseModel):
    model: str | None = Field(description="Null for your own answers, which have a `column`.")
    version: int | None
    column: str | None = None
    trained_on: int = Field(description="Rows left out because a version was trained on them.")
    look_alikes: int = Field(description="Rows kept, though their values equal a training row's.")
    unlabelled: int = Field(description="Rows left out because they have no label.")
    unanswered: int = Field(description="Rows left out because your own model gave no answer.")
    unfamiliar: int


class VersionResult(Scope, Metrics):
    pass


class ValueResult(Scope, ValueMetrics):
    pass


class Group(Estimate):
    """The figure on the rows with one level of a column, or with a range of its numbers."""

    level: str | None = Field(description="Null for the rows without a value.")
    rows: int
    against: Estimate | None
    difference: Estimate | None


class Comparison(BaseModel):
    difference: Estimate | None = Field(
        default=None, description="This version's less the other's."
    )
    groups: list[Group] | None = Field(default=None, description="With `by`.")


class EvaluationRead(Comparison, VersionResult):
    against: VersionResult | None = Field(default=None, description="On the same rows.")


class ValueEvaluationRead(Comparison, ValueResult):
    against: ValueResult | None = Field(default=None, description="On the same rows.")


AnyEvaluation = EvaluationRead | ValueEvaluationRead


class KeptEvaluation(BaseModel):
    id: str
    dataset: str = Field(description="It may since have been deleted.")
    dataset_name: str
    by: str | None
    result: AnyEvaluation = Field(description="Its `groups` need the scope `data`.")
    created_at: datetime

    @classmethod
    def of(cls, kept: Evaluation, *, with_groups: bool) -> Self:
        fields: dict[str, Any] = {name: getattr(kept, name) for name in cls.model_fields}
        return cls(**fields | {"result": kept.result | ({} if with_groups else {"groups": None})})
