from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from kernelshift.tables import Label


class EvaluationRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: str = Field(max_length=64, description="Id of a labelled dataset.")
    positive: Label | None = Field(
        default=None,
        description="For two classes. By default the one that training named, or the rarer.",
    )
    against: str | None = Field(
        default=None, max_length=200, description="Another version, to score on the same rows."
    )


class ClassResult(BaseModel):
    label: Label
    support: int
    precision: float | None = Field(description="Null if the class was never predicted.")
    recall: float | None = Field(description="Null if the dataset lacks the class.")
    f1: float | None


class ThresholdResult(BaseModel):
    """What choosing the positive class from this probability on would give."""

    threshold: float
    flagged: int
    precision: float | None
    recall: float | None


class VersionResult(BaseModel):
    model: str
    version: int
    rows: int = Field(description="The rows that the figures are about.")
    trained_on: int = Field(description="Rows left out because a version was trained on them.")
    look_alikes: int = Field(description="Rows kept, though their values equal a training row's.")
    unlabelled: int = Field(description="Rows left out because they have no label.")
    unknown_labels: int = Field(description="Rows of a class that the model lacks; all are errors.")
    unfamiliar: int
    accuracy: float
    balanced_accuracy: float
    classes: list[Label]
    confusion: list[list[int]] = Field(description="[true][predicted], in the order of `classes`.")
    by_class: list[ClassResult]
    positive: Label | None = None
    pr_auc: float | None = Field(default=None, description="Average precision.")
    roc_auc: float | None = None
    thresholds: list[ThresholdResult] | None = None


class Difference(BaseModel):
    """This version's figure less the other's, with a range that is right nine times in ten."""

    metric: Literal["accuracy"] = "accuracy"
    estimate: float
    low: float
    high: float


class EvaluationRead(VersionResult):
    against: VersionResult | None = Field(default=None, description="On the same rows.")
    difference: Difference | None = None
